"""Which columns a role's grants cover, and which of them it would get raw."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kiosko_platform.contracts.access.policy import Role
from kiosko_platform.contracts.access.protection import Protection
from kiosko_platform.contracts.declared import header_key
from kiosko_platform.contracts.project import Project
from kiosko_platform.contracts.sql.lineage import WHOLE_TABLE, ColumnRef
from kiosko_platform.contracts.write_modes import history_name
from kiosko_platform.governance.column_protection import ColumnProtection, ColumnProtections, disclosed_columns


@dataclass(frozen=True)
class RawColumn:
    """A column, or a path of one, that is granted to a role with `raw_pii`."""

    ref: ColumnRef
    keys: list[str]
    """What it is recorded under, and then what it may have been recorded under before a rename."""
    sources: dict[str, bool]
    """For a model, the key of each dataset column that it derives from, and whether that one is personal."""
    is_personal: bool
    change: str
    """How it is put to an approver."""


def granted_parts(role: Role, table: str, columns: Mapping[str, ColumnProtection]) -> dict[str, dict[str, Protection]]:
    """For each granted column, the json paths that the role gets, or "" for all of it. Empty if it is withheld."""
    grant = role.tables[table]
    named = () if grant == "all" else grant
    everything = grant == "all" or ("all" in named and "all" not in columns)
    granted = {}
    for name, in_force in columns.items():
        if everything or name in named:
            parts = in_force.paths or ({"": in_force.protection} if in_force.protection else {})
            granted[name] = {path: p for path, p in parts.items() if name in named or p.classification != "restricted"}
    return granted


@dataclass(frozen=True)
class RawColumns:
    project: Project
    dataset_ids: Mapping[str, str]
    protections: ColumnProtections
    blocked: frozenset[str]
    """The tables that are served to nobody."""

    def of(self, name: str) -> Iterator[RawColumn]:
        role = self.project.policy.roles[name]
        for table in (self.project.tables[granted] for granted in role.tables):
            for column, parts in granted_parts(role, table.name, self.protections[table.name]).items():
                ref = ColumnRef(table.name, column)
                aliases = table.contract.by_name[column].aliases if table.contract else ()
                roots = {} if table.contract else {root: self._is_personal(root) for root in sorted(self.roots(ref))}
                personal = ", ".join(str(root) for root, is_personal in roots.items() if is_personal)
                for path, protection in parts.items():
                    suffix, origin = f".{path}" if path else "", f" (from {personal})" if personal else ""
                    yield RawColumn(
                        ref,
                        [self._key(ColumnRef(table.name, each)) + suffix for each in (column, *aliases)],
                        {self._key(root): is_personal for root, is_personal in roots.items()},
                        protection.pii,
                        f"raw {ref}{suffix}{origin} for {name}",
                    )

    def _key(self, ref: ColumnRef) -> str:
        # A model may take the former name of a dataset, which is still that dataset's id.
        table, name = self.project.tables[ref.table], f"models/{ref.table}"
        if table.contract:
            name = self.dataset_ids.get(ref.table, ref.table)
        elif table.history_of:
            name = f"models/{history_name(self.dataset_ids.get(table.history_of, table.history_of))}"
        return f"{name}.{header_key(ref.column)}"

    def _is_personal(self, ref: ColumnRef) -> bool:
        return self.protections[ref.table][ref.column].pii

    def roots(self, start: ColumnRef) -> set[ColumnRef]:
        """The dataset columns that a model's column derives from, or whose values choose its rows."""
        reached, queue = {start}, [start]
        while queue:
            ref = queue.pop()
            if not self.project.tables[ref.table].contract:
                column = self.project.tables[ref.table].columns[ref.column]
                inputs = {*column.sources, *disclosed_columns(column.disclosures, self.protections)}
                queue += (new := {each for each in inputs - reached if each.column != WHOLE_TABLE})
                reached |= new
        return {ref for ref in reached if self.project.tables[ref.table].contract}
