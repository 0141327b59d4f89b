"""Following a column up to the delivered files, or down to the roles."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

from kiosko_platform.contracts.sql.lineage import WHOLE_TABLE, ColumnRef
from kiosko_platform.errors import KioskoError
from kiosko_platform.personal_text import by_shown_name, shown_file_name
from kiosko_platform.record.days import record_of
from kiosko_platform.reports.catalog import Listing
from kiosko_platform.serving.role_folders import served
from kiosko_platform.storage.tables import metadata_of
from kiosko_platform.storage.workspace import Workspace, partition_name
from kiosko_platform.tables.python_tables import made_of
from kiosko_platform.wording import suggest


class Lineage(NamedTuple):
    """What the picture of a table shows."""

    table: str
    columns: Mapping[str, Sequence[ColumnRef]]
    """The direct sources of each."""
    notes: Mapping[str, str]
    """What is written beside each protected column."""


def direct_sources(listing: Listing) -> dict[str, list[str]]:
    columns = ((table, column) for table in listing.values() for column in table.columns.values())
    return {f"{table.name}.{column.name}": [str(ref) for ref in column.sources] for table, column in columns}


def find_column(listing: Listing, text: str) -> ColumnRef:
    ref = ColumnRef(*text.partition(".")[::2])
    if ref.table not in listing or ref.column not in listing[ref.table].columns:
        raise KioskoError(f'There is no column "{text}". {suggest(text, direct_sources(listing))}')
    return ref


def upstream(listing: Listing, start: ColumnRef) -> list[ColumnRef]:
    """The column and all that it derives from, nearest first."""
    found = [start]
    for ref in found:
        if ref.table in listing and (column := listing[ref.table].columns.get(ref.column)):
            found += [source for source in column.sources if source not in found]
    return found


def downstream(listing: Listing, start: ColumnRef) -> dict[ColumnRef, str]:
    """Every column that a change to this one can reach, and how: by its `value`, or by deciding the `rows`."""
    uses: dict[ColumnRef, list[tuple[ColumnRef, str]]] = {}
    for table in listing.values():
        for column in table.columns.values():
            for refs, how in ((column.sources, "value"), (table.filters, "rows")):
                for ref in refs:
                    uses.setdefault(ref, []).append((ColumnRef(table.name, column.name), how))
    reached, queue = {start: "value"}, [start]
    for ref in queue:
        counted = uses.get(ColumnRef(ref.table, WHOLE_TABLE), []) if reached[ref] == "rows" else []
        for user, how in [*uses.get(ref, []), *counted]:
            how = "value" if how == reached[ref] == "value" else "rows"
            if user not in reached or (how, reached[user]) == ("value", "rows"):
                reached[user] = how
                queue.append(user)
    return {ref: how for ref, how in reached.items() if ref != start}


def provenance(workspace: Workspace, listing: Listing, start: ColumnRef, day: date) -> Iterator[dict[str, Any]]:
    """Each step that made the column's values on a day: its transformation, code, run and inputs."""
    steps = upstream(listing, start)
    for ref in steps:
        table = listing.get(ref.table)
        column = table.columns.get(ref.column) if table else None
        step: dict[str, Any] = {"column": str(ref), "transformation": column and column.transformation}
        step["sources"] = [str(source) for source in column.sources] if column else []
        if ref.column == WHOLE_TABLE and table:
            steps += [
                each for each in upstream(listing, ColumnRef(ref.table, next(iter(table.columns)))) if each not in steps
            ][1:]
        made = _made(workspace, ref.table, table.kind, day) if table else {}
        if ref == start and not made:
            raise KioskoError(f"{ref.table} has nothing for {day}. See which days there are: kiosko status")
        yield step | made


def _made(workspace: Workspace, name: str, kind: str, day: date) -> dict[str, Any]:
    if kind == "python":
        made = made_of(workspace, f"{name}/{day}") or made_of(workspace, f"{name}/all")
        return {"code": "Python", **made.model_dump()} if made else {}
    role, _, base = name.rpartition("/")
    base = {"raw": base.removeprefix("raw_"), "quarantine": base.removesuffix("_quarantine")}.get(kind, base)
    if not (table := workspace.project.tables.get(base)):
        return {}
    part = day if table.daily else None
    if kind == "view":
        entry = served(workspace, role).get(f"{base}/{partition_name(part)}.parquet")
        if not entry or entry.blocked:
            return {}
        inputs = {f"{base}/{partition_name(part)}": entry.source}
        return entry.model_dump(include={"run_id", "code_version"}) | {"inputs": inputs, "version": entry.checksums[-1]}
    if kind in ("raw", "quarantine"):
        record = record_of(workspace, base, day if table.declared.daily else None)
        if not record or not (edition := record.published if kind == "raw" else record.latest):
            return {}
        files = [
            file.model_dump(mode="json", include={"name", "sha256", "arrival"}) | {"name": shown_file_name(file.name)}
            for file in edition.files
        ]
        return {"run_id": record.run_id if edition == record.latest else None, "files": files}
    stamp = metadata_of(workspace, base, part)
    if not stamp:
        return {}
    facts = stamp.model_dump(mode="json", exclude={"origins"})
    return {"code": table.path, **facts, "inputs": by_shown_name(stamp.inputs)}
