"""Run a contract's SQL checks on a day's staged rows, and decide which rows they hold."""

from collections.abc import Sequence

import polars as pl

from kiosko_platform.contracts.checks import SqlCheck
from kiosko_platform.contracts.sql.lineage import ColumnRef
from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.batches import PIECE, Piece
from kiosko_platform.gate.inputs import ParquetTable
from kiosko_platform.gate.named.rule_checks import lines_text
from kiosko_platform.gate.named.sql_checks import NotEvaluatedError, SqlChecks, not_evaluated, sql_checks
from kiosko_platform.gate.named.staging import StagedRows
from kiosko_platform.gate.quarantine import FAILED_CHECKS, REASONS
from kiosko_platform.gate.rules.rule_set import RuleSet
from kiosko_platform.gate.stats import Counts, ValidationStats
from kiosko_platform.gate.verdict import CheckResult, failed_status, skipped
from kiosko_platform.readers.chunks import LINE
from kiosko_platform.wording import plural

_NO_ROWS = pl.DataFrame(schema={PIECE: pl.UInt32, LINE: pl.UInt32, FAILED_CHECKS: pl.String, REASONS: pl.String})
_PUBLISHED = "__published"


def run_checks(rules: RuleSet, staged: StagedRows, stats: ValidationStats) -> tuple[list[CheckResult], pl.DataFrame]:
    """Each check's result, and the piece, line, checks and reasons of each row to hold."""
    contract, context = rules.contract, rules.context
    if not stats.files:
        return [skipped(check.name, "no file could be read") for check in contract.checks], _NO_ROWS
    tables = {
        name: table if isinstance(table, ParquetTable) else staged.add_table(table)
        for name, table in context.check_tables.items()
    }
    tables[contract.dataset] = staged.table

    protected = {name.lower() for name in context.sensitive}

    def may_show(ref: ColumnRef) -> bool:
        return rules.may_show(ref.column) if ref.table == contract.dataset else str(ref).lower() not in protected

    results, found = [], [_NO_ROWS.with_columns(pl.lit(False).alias(_PUBLISHED))]
    with sql_checks(tables, contract.source.timezone, staged.folder, list(contract.by_name)) as checks:
        for check in contract.checks:
            if absent := checks.absent_tables(check):
                results.append(skipped(check.name, f"{absent[0]} isn't published yet"))
            elif check.metric:
                results.append(checks.metric(check, may_show))
            elif not stats.total.accepted:
                results.append(skipped(check.name))
            else:
                result, rows = _failing_rows(check, checks, staged, holds=contract.on_violation != "alert")
                results.append(result)
                found.append(rows.select(found[0].columns))
    failing = pl.concat(found).group_by(PIECE, LINE, _PUBLISHED).agg(FAILED_CHECKS, REASONS)
    stats.published_but_failing += int(failing[_PUBLISHED].sum())
    held = failing.filter(~pl.col(_PUBLISHED)).drop(_PUBLISHED)
    for piece, rows in held.group_by(PIECE).len().rows():
        stats.count(staged.pieces[piece].delivery, Counts(accepted=-rows, quarantined=rows))
    return results, held


def _failing_rows(
    check: SqlCheck, checks: SqlChecks, staged: StagedRows, holds: bool
) -> tuple[CheckResult, pl.DataFrame]:
    """The result, and the rows that the check holds or, were they not published, would hold."""
    nothing = _NO_ROWS.with_columns(pl.lit(False).alias(_PUBLISHED))
    try:
        results, matches = checks.failing_rows(check, staged.identified_rows, (PIECE, LINE))
    except NotEvaluatedError as error:
        if check.severity == "warn":
            return not_evaluated(check, str(error)), nothing
        # Nobody knows which rows it would hold, so none may be published.
        raise KioskoError(f'In the check "{check.name}", {error}. Nothing changed. Use TRY_CAST for CAST.') from None
    holds, reason = holds and check.severity == "error", f"the row fails check {check.name}"
    matches = _marked_if_published(matches.sort(PIECE, LINE), staged.pieces)
    failing = matches.filter(~pl.col(_PUBLISHED)) if holds else matches
    parts = [f"{plural(failing.height, 'row')}: {lines_text(failing, failing.height, staged.files)}"]
    is_unmatched = bool(results) and matches.is_empty()
    if is_unmatched:
        parts = [f"the query gives {plural(results, 'result')}, and no row of the delivery matches"]
    elif failing.is_empty():
        parts = ["no new row fails" if results else "no row fails"]
    if matches.height > failing.height:
        parts.append(f"{plural(matches.height - failing.height, 'published row')} would fail today: see run --rejudge")
    severity = check.severity if failing.height or is_unmatched else "warn"  # Published rows stay published.
    result = CheckResult(
        check=check.name,
        status=failed_status(severity) if results else "PASS",
        failed_rows=failing.height,
        detail="; ".join(parts),
        reasons={reason: failing.height} if holds and failing.height else {},
        figures={"failed_rows": failing.height},
    )
    why = pl.lit(check.name).alias(FAILED_CHECKS), pl.lit(reason).alias(REASONS)
    return result, matches.with_columns(why) if holds else nothing


def _marked_if_published(rows: pl.DataFrame, pieces: Sequence[Piece]) -> pl.DataFrame:
    marked = [rows.clear().with_columns(pl.lit(False).alias(_PUBLISHED))]
    for own in rows.partition_by(PIECE):
        settled = pieces[own[PIECE][0]].delivery.settled
        marked.append(own.with_columns((pl.lit(False) if settled is None else settled).alias(_PUBLISHED)))
    return pl.concat(marked)
