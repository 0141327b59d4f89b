"""Say what a step reads and writes, under the names that OpenLineage gives to files and database tables.

Other tools give the same file or table the same name, and that is how a collector joins their lineage to Kiosko's.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple
from urllib.parse import urlsplit

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.sql.lineage import WHOLE_TABLE
from kiosko_platform.contracts.tables import Table, quarantine_name, raw_name
from kiosko_platform.destinations.csv_rows import postgres_type
from kiosko_platform.gate.quarantine import quarantine_schema
from kiosko_platform.gate.verdict import CheckResult
from kiosko_platform.governance.shown_sql import shown_formula, shown_query
from kiosko_platform.governance.table_access import project_access
from kiosko_platform.readers.header import match_header
from kiosko_platform.record.days import DayRecord, record_of
from kiosko_platform.serving.columns import served_columns
from kiosko_platform.serving.views import RoleView, plan_views
from kiosko_platform.sources.connecting import SourceError, secret
from kiosko_platform.sources.database.url import parse_url
from kiosko_platform.storage.tables import metadata_of
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.tables.model_checks import model_results


class FieldRef(NamedTuple):
    namespace: str
    dataset: str
    field: str


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    description: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    sources: Sequence[FieldRef] = ()
    formula: str | None = None
    """None if it is a plain copy."""
    masking: bool = False


@dataclass(frozen=True)
class Dataset:
    namespace: str
    name: str
    fields: Sequence[Field]
    description: str | None = None
    owner: str | None = None

    def ref(self, name: str) -> FieldRef:
        return FieldRef(self.namespace, self.name, name)

    def copied_to(self, namespace: str, name: str) -> "Dataset":
        fields = [replace(each, sources=[self.ref(each.name)], formula=None, masking=False) for each in self.fields]
        return replace(self, namespace=namespace, name=name, fields=fields)


@dataclass(frozen=True)
class Step:
    kind: str
    inputs: Sequence[Dataset] = ()
    output: Dataset | None = None
    filters: Sequence[FieldRef] = ()
    """The columns that decide which rows the output has."""
    sql: str | None = None
    rows: int | None = None
    checks: list[CheckResult] = field(default_factory=list)


def describe_step(workspace: Workspace, asset: str, day: date | None) -> Step:
    workspace = workspace.acting_as("steward")  # It names paths in every zone, whichever the step itself may open.
    project, views = workspace.project, plan_views(workspace)
    for name, contract in project.contracts.items():
        if asset in (raw_name(name), name, quarantine_name(name)):
            return _dataset_step(workspace, contract, asset, day)
    if asset in project.tables:
        return _model_step(workspace, project.tables[asset], day)
    if asset in views:
        return _view_step(workspace, views[asset])
    destination, _, view = asset.partition("/")
    if destination in project.policy.destinations and view in views:
        return _destination_step(workspace, project.policy.destinations[destination].url_env, views[view])
    return Step("task")


def _table(workspace: Workspace, name: str) -> Dataset:
    table, fields = workspace.project.tables[name], []
    for column in table.columns.values():
        protection = project_access(workspace).tables[name].protections[column.name].protection
        tags = {"classification": protection.classification, "pii": str(protection.pii).lower()} if protection else {}
        fields.append(Field(column.name, column.sql_type, column.description, tags))
    declared = table.declared
    return Dataset("file", str(workspace.path("tables", name)), fields, declared.description, declared.owner)


def _dataset_step(workspace: Workspace, contract: Contract, asset: str, day: date | None) -> Step:
    name, record = contract.dataset, record_of(workspace, contract.dataset, day)
    published = _table(workspace, name)
    texts = replace(published, fields=[replace(each, type="VARCHAR") for each in published.fields])
    namespace, address = _source_name(workspace, contract)
    source = replace(texts, namespace=namespace, name=address)
    raw = source.copied_to("file", str(workspace.path("deliveries", workspace.dataset_ids.get(name, name))))
    if contract.source.database:  # A collector would put the contract's schema and owner in place of the table's own.
        source, own = Dataset(namespace, address, ()), _source_columns(contract, record)
        fields = [replace(f, sources=[source.ref(own[f.name])] if f.name in own else []) for f in raw.fields]
        raw = replace(raw, fields=fields)
    if asset == raw_name(name):
        referenced = [_table(workspace, other) for other in workspace.project.tables[name].upstream]
        step = Step("gate", [source, *referenced], raw)
        return replace(step, rows=record.verdict.rows, checks=record.verdict.results) if record else step
    if asset == name:
        fields = [replace(each, sources=[raw.ref(each.name)]) for each in published.fields]
        return Step("dataset", [raw], replace(published, fields=fields), rows=_rows(workspace, name, day))
    held = raw.copied_to("file", str(workspace.path("tables", asset)))
    extras = [Field(extra, str(kind)) for extra, kind in quarantine_schema(contract).items()][len(held.fields) :]
    rows = record.verdict.quarantined if record else None
    return Step("quarantine", [raw], replace(held, fields=[*held.fields, *extras]), rows=rows)


def _source_columns(contract: Contract, record: DayRecord | None) -> dict[str, str]:
    """The table's name for each of the contract's columns, as of the day's extract."""
    files = record.latest.files if record else []
    header = match_header(files[-1].header if files else [], contract)
    return {name: cell for name, cell in zip(header.names, header.cells, strict=True) if name}


def _rows(workspace: Workspace, table: str, day: date | None) -> int | None:
    metadata = metadata_of(workspace, table, day)
    return metadata.rows if metadata else None


def _source_name(workspace: Workspace, contract: Contract) -> tuple[str, str]:
    """A source is named by its pattern, as a delivered file's own name may be personal."""
    source = contract.source
    if source.database:
        # A query has no name of its own, and its text may hold values.
        table = source.database.table or f"query_of_{contract.dataset}"
        return _database_name(workspace, source.database.url_env, table)
    if source.remote:
        url = urlsplit(source.remote.url)
        host, path = url.netloc.rpartition("@")[2], f"{url.path.rstrip('/')}/{source.files}"
        return (f"s3://{host}", path.lstrip("/")) if url.scheme == "s3" else (f"file://{host}", path)
    if source.duckdb:
        return "file", f"{workspace.project.root / source.duckdb}/{source.table}"
    return "file", str(workspace.path("landing", source.files or ""))


def _database_name(workspace: Workspace, url_env: str, table: str) -> tuple[str, str]:
    try:
        url = parse_url(secret(url_env, "url_env"), url_env)
    except SourceError:  # The step fails for it, and that is still reported.
        return f"env://{url_env}", table
    if url.kind == "sqlite":
        return "file", f"{workspace.project.root / url.database}/{table}"
    if url.kind == "mysql":
        return f"mysql://{url.host}:{url.port or 3306}", table if "." in table else f"{url.database}.{table}"
    # What the URL leaves out, libpq takes from its own variables.
    port = url.port or os.environ.get("PGPORT") or 5432
    database = url.database or os.environ.get("PGDATABASE") or url.user
    return f"postgres://{url.host}:{port}", f"{database}.{table}" if "." in table else f"{database}.public.{table}"


def _model_step(workspace: Workspace, model: Table, day: date | None) -> Step:
    access, output = project_access(workspace), _table(workspace, model.name)
    inputs = {name: _table(workspace, name) for name in model.inputs}
    fields = []
    for each in output.fields:
        column = model.columns[each.name]
        sources = [inputs[ref.table].ref(ref.column) for ref in column.sources if ref.column != WHOLE_TABLE]
        formula = None if column.copied else shown_formula(model, each.name, access)
        fields.append(replace(each, sources=sources, formula=formula))
    filters = [inputs[ref.table].ref(ref.column) for ref in sorted(model.filters) if ref.column != WHOLE_TABLE]
    sql = None if model.history_of else shown_query(model, access)
    rows, checks = _rows(workspace, model.name, day), model_results(workspace, model.name).get(day, [])
    return Step("model", list(inputs.values()), replace(output, fields=fields), filters, sql, rows, checks)


def _view(workspace: Workspace, view: RoleView) -> Dataset:
    table, fields = _table(workspace, view.table.name), []
    tags = {each.name: each.tags for each in table.fields}
    for column in () if view.blocked_reason else served_columns(workspace, view):
        formula = f"masked: {', '.join(map(str, column.masks))}" if column.masks else None
        source = [table.ref(column.name)]
        fields.append(
            Field(column.name, column.sql_type, column.description, tags[column.name], source, formula, bool(formula))
        )
    return replace(table, name=str(workspace.path("serving", view.name)), fields=fields)


def _view_step(workspace: Workspace, view: RoleView) -> Step:
    table = _table(workspace, view.table.name)
    return Step("view", [table], _view(workspace, view), [table.ref(column) for column in view.rows])


def _destination_step(workspace: Workspace, url_env: str, view: RoleView) -> Step:
    served = _view(workspace, view)
    sent = served.copied_to(*_database_name(workspace, url_env, f"{view.role}.{view.table.name}"))
    fields = [replace(each, type=postgres_type(each.type)) for each in sent.fields]
    return Step("destination", [served], replace(sent, fields=fields))
