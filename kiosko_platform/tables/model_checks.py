"""Check a model's new version against its key and its `checks`, before it is published."""

from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

from kiosko_platform.contracts.checks import PRIMARY_KEY, SqlCheck, other_tables
from kiosko_platform.contracts.model import Model
from kiosko_platform.contracts.sql.dialect import quoted
from kiosko_platform.contracts.sql.lineage import ColumnRef
from kiosko_platform.contracts.tables import Table
from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.inputs import ParquetTable
from kiosko_platform.gate.named.sql_checks import NotEvaluatedError, SqlChecks, not_evaluated, sql_checks
from kiosko_platform.gate.verdict import CheckResult, failed_status, skipped
from kiosko_platform.ingest.context import parquet_table, published_tables
from kiosko_platform.ingest.dependencies import table_versions
from kiosko_platform.ingest.warnings import report_warnings
from kiosko_platform.storage.parquet import scan, scan_columns
from kiosko_platform.storage.workspace import Workspace, day_named, partition_name
from kiosko_platform.stored_model import StoredModel
from kiosko_platform.wording import plural

_OTHER_DAYS, _PATH = "__other_days", "__path"


class _Checked(StoredModel):
    results: list[CheckResult]
    sensitive: list[str]
    """The columns whose values the results leave out."""
    tables: dict[str, str] = {}
    """The version of each other table that the checks read."""


_Stored = dict[str, _Checked]


class FailedChecksError(KioskoError):
    def __init__(self, table: Table, results: list[CheckResult]) -> None:
        self.results = results
        failures = "; ".join(f"{each.check}: {each.detail}" for each in results if each.status == "FAIL")
        super().__init__(f"{table.path}: the new version fails its checks, and is not served. {failures}")


def model_results(workspace: Workspace, name: str) -> dict[date | None, list[CheckResult]]:
    """The results of each partition's last build, in order of day. Only of checks that the model still has."""
    table = workspace.project.tables[name]
    if not (declared := table.declared.named_checks):
        return {}
    stored = {day_named(day): each.results for day, each in sorted(_load(workspace, name).items())}
    return {
        day: [result for result in results if result.check in declared]
        for day, results in stored.items()
        if table.daily == bool(day)
    }


def has_failed(workspace: Workspace, name: str, day: date | None) -> bool:
    return any(result.status == "FAIL" for result in model_results(workspace, name).get(day, ()))


def days_to_check_again(workspace: Workspace, table: Table, sensitive: frozenset[str]) -> dict[date | None, str]:
    """Those whose results may be out of date though their rows aren't, and why."""
    stored, tables, reasons = _load(workspace, table.name), table_versions(workspace, table.check_inputs), {}
    reading_others = {check.name for check in table.declared.checks if other_tables([check], table.name)}
    for day, results in model_results(workspace, table.name).items():
        then = stored[partition_name(day)]
        if any("value" in each.figures for each in results) and sensitive - {*then.sensitive}:
            reasons[day] = "its checks may quote a column that is now protected"
        elif then.tables != tables and any(r.status != "PASS" and r.check in reading_others for r in results):
            reasons[day] = "a table that its checks read has changed"
    return reasons


def forget_results(workspace: Workspace, name: str, days: list[date | None]) -> None:
    stored, gone = _load(workspace, name), set(map(partition_name, days))
    if stored.keys() & gone:
        _save(workspace, name, {day: results for day, results in stored.items() if day not in gone})


def sharing_keys(table: Table, rows: Path, others: Sequence[Path]) -> list[Path]:
    """Those of the other files that have a key of these rows."""
    if not (key := table.declared.primary_key) or not others:
        return []
    own = scan(rows).select(key)
    shared = scan_columns(list(map(str, others)), own.collect_schema(), _PATH).join(own, on=key, how="semi")
    return list(map(Path, shared.select(_PATH).unique().collect()[_PATH]))


def check_model(
    workspace: Workspace,
    table: Table,
    day: date | None,
    new: Path,
    sensitive: frozenset[str],
    rivals: list[Path],
) -> None:
    """Store the results, and raise if one is a failure. The caller holds the table's lock.

    `rivals` are the files of other days whose keys it may not have.
    """
    tables = table_versions(workspace, table.check_inputs)
    results = list(_results(workspace, table, new, sensitive, rivals))
    report_warnings(workspace, table.name, day, results, lambda: model_results(workspace, table.name))
    checked = _Checked(results=results, sensitive=sorted(sensitive), tables=tables)
    _save(workspace, table.name, _load(workspace, table.name) | {partition_name(day): checked})
    if any(result.status == "FAIL" for result in results):
        raise FailedChecksError(table, results)


def would_pass(workspace: Workspace, table: Table, new: Path, rivals: list[Path]) -> bool:
    """As `check_model`, but nothing is stored or reported."""
    return all(result.status != "FAIL" for result in _results(workspace, table, new, frozenset(), rivals))


def _results(
    workspace: Workspace, table: Table, new: Path, sensitive: frozenset[str], rivals: list[Path]
) -> Iterator[CheckResult]:
    model = table.declared
    assert isinstance(model, Model)
    tables: dict[str, ParquetTable] = published_tables(workspace, table.check_inputs)
    tables[table.name] = parquet_table(table, [new])
    if model.primary_key:
        tables[_OTHER_DAYS] = parquet_table(table, rivals)

    def may_show(ref: ColumnRef) -> bool:
        return (ref.column if ref.table == table.name else str(ref)) not in sensitive

    with sql_checks(tables, table.timezone, new.parent) as checks:
        if model.primary_key:
            yield _key_result(checks, table.name, model.primary_key)
        for check in model.checks:
            if absent := checks.absent_tables(check):
                why = f"{absent[0]} isn't published yet"
                yield skipped(check.name, why) if check.severity == "warn" else not_evaluated(check, why)
            else:
                yield checks.metric(check, may_show) if check.metric else _failing_rows(checks, check)


def _key_result(checks: SqlChecks, name: str, key: tuple[str, ...]) -> CheckResult:
    own, columns = quoted(name), ", ".join(map(quoted, key))
    missing = " or ".join(f"{quoted(column)} is null" for column in key)
    groups = f"select count(*) as n from {own} where not ({missing}) group by {columns} having count(*) > 1"
    queries = {
        "with a missing key": f"select count(*) from {own} where {missing}",
        "sharing a key": f"select coalesce(sum(n), 0) from ({groups})",
        "with a key that another day has": f"select count(*) from {own} semi join {_OTHER_DAYS} using ({columns})",
    }
    counts = {what: checks.fetch(query)[0][0] for what, query in queries.items()}
    faults = ", ".join(f"{plural(rows, 'row')} {what}" for what, rows in counts.items() if rows)
    return CheckResult(
        check=PRIMARY_KEY,
        status="FAIL" if faults else "PASS",
        failed_rows=sum(counts.values()),
        detail=f"({', '.join(key)}) {f'has {faults}' if faults else 'is unique'}",
        figures={"failed_rows": sum(counts.values())},
    )


def _failing_rows(checks: SqlChecks, check: SqlCheck) -> CheckResult:
    try:
        rows = checks.count_results(check)
    except NotEvaluatedError as error:
        return not_evaluated(check, str(error))
    return CheckResult(
        check=check.name,
        status=failed_status(check.severity) if rows else "PASS",
        failed_rows=rows,
        detail=f"the query gives {plural(rows, 'row')}" if rows else "no row fails",
        figures={"failed_rows": rows},
    )


def _load(workspace: Workspace, name: str) -> _Stored:
    return workspace.load(_Stored, "records", "model_checks", f"{name}.json") or {}


def _save(workspace: Workspace, name: str, results: _Stored) -> None:
    workspace.save(_Stored, results, "records", "model_checks", f"{name}.json")
