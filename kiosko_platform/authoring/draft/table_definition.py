"""What a database declares about a table. In a draft, it takes the place of what a sample of the rows suggests."""

from collections.abc import Mapping
from dataclasses import dataclass

from kiosko_platform.authoring.draft import vocabulary as words
from kiosko_platform.authoring.draft.inference import Proposal, note_misfits
from kiosko_platform.authoring.draft.profile import Profile
from kiosko_platform.contracts.contract import NUMBERS, Contract
from kiosko_platform.contracts.declared import header_key
from kiosko_platform.sources.database.reader import DeclaredForeignKey, TableDefinition

_DECLARED = "As the database declares."


@dataclass(frozen=True)
class DeclaredTable:
    definition: TableDefinition
    contracts: Mapping[str, Contract]
    """The contracts on the database's other tables, by the table's name in lower case."""

    def set_types(self, columns: dict[str, Proposal], draft: Contract, profiles: Mapping[str, Profile]) -> None:
        for header, (kind, scale) in self.definition.types.items():
            name = _name_in(draft, header)
            seen, others = columns[name].keys["type"], self.definition.may_be.get(header, ())
            if seen in others:
                continue
            columns[name] = Proposal({"name": name, "type": kind} | ({"scale": scale} if scale else {}))
            if seen == "integer" and "decimal" in others:
                columns[name].set("type", kind, "The database declares text. If these are counts, write integer.")
            if kind in NUMBERS:
                note_misfits(columns[name], profiles[name], ".")

    def set_keys(self, top: Proposal, columns: Mapping[str, Proposal], draft: Contract) -> None:
        key = [_name_in(draft, header) for header in self.definition.primary_key]
        required = {*key, *(_name_in(draft, header) for header in self.definition.not_null)}
        for name, column in columns.items():
            declared = ("nullable", "unique") if key == [name] else ("nullable",)
            column.offers = [offer for offer in column.offers if offer[0] not in declared]
            column.keys.pop("nullable", None)
            # To a database, empty text is a value. To the gate it is missing.
            if name in key or (name in required and column.keys["type"] != "string"):
                column.set("nullable", False)
            elif name in required:
                column.offers.append(("nullable", False, "It is NOT NULL, but this would hold empty text too."))
            if key:
                column.keys.pop("unique", None)
        if key:
            top.offers = [offer for offer in top.offers if offer[0] != "primary_key"]
            top.set("primary_key", key, _DECLARED)
        sequence = _name_in(draft, (draft.source.database and draft.source.database.day_column) or "")
        if key and words.SEQUENCE.search(sequence) and sequence not in key:
            top.set("write_mode", "merge", f"A row that is updated comes again, on the day of its {sequence}.")
            top.set("sequence_by", sequence)
            for column in columns.values():  # Every version repeats such a column's value.
                column.offers = [offer for offer in column.offers if offer[0] != "unique"]
        for foreign_key in self.definition.foreign_keys.values():
            self._set_foreign_key(top, columns, draft, foreign_key)

    def _set_foreign_key(
        self, top: Proposal, columns: Mapping[str, Proposal], draft: Contract, key: DeclaredForeignKey
    ) -> None:
        plain = key.table.rpartition(".")[2]  # A contract may name its table without the schema.
        other = self.contracts.get(key.table.lower()) or self.contracts.get(plain.lower())
        table = other.dataset if other else plain
        own = [_name_in(draft, header) for header in key.columns]
        targets = [_name_in(other, header) if other else header for header in key.columns.values()]
        is_usable = other is not None and all(name in other.by_name for name in targets)
        later = f"{_DECLARED} It needs a contract for {key.table}."
        if len(own) == 1:
            column, path = columns[own[0]], f"{table}.{targets[0]}"
            column.offers = [offer for offer in column.offers if offer[0] != "references"]
            if is_usable:
                column.set("references", path, _DECLARED)
            elif table.lower() != str(draft.source.database and draft.source.database.table).lower().rpartition(".")[2]:
                column.offers.append(("references", path, later))
        elif is_usable:
            entry = {"columns": own, "table": table, "to": targets}
            top.set("foreign_keys", [*top.keys.get("foreign_keys", []), entry], _DECLARED)
        else:
            top.offers.append(("foreign_keys", [{"columns": own, "table": table, "to": targets}], later))


def _name_in(contract: Contract, header: str) -> str:
    return header if header in contract.by_name else contract.by_header.get(header_key(header), header)
