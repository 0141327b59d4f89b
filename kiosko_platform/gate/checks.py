"""The seven checks, from a day's tally."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from statistics import median

import polars as pl

from kiosko_platform.gate.inputs import Delivery, Remark
from kiosko_platform.gate.rulebook import Rulebook
from kiosko_platform.gate.tally import Counts, Tally
from kiosko_platform.gate.verdict import CHECKS, ROW_CHECKS, Check, CheckResult, applicable_checks
from kiosko_platform.wording import plural

_NAMED_REASONS = 8
_NOTHING_TO_JUDGE: dict[Check, str] = {
    "completeness": "no column is required",
    "uniqueness": "no key is declared",
    "consistency": "no column references a table",
    "accuracy": "no column has a baseline",
    "freshness": "no sla.freshness_hours is declared",
}
_PASSED: dict[Check, str] = {
    "completeness": "no required value is missing",
    "uniqueness": "nothing is repeated",
    "validity": "every record is well formed and within its rules",
    "consistency": "every reference is known",
    "accuracy": "every value with a baseline is near it",
}


def results(book: Rulebook, tally: Tally, remarks: Sequence[Remark]) -> list[CheckResult]:
    """The seven, in order."""
    contract, found = book.contract, []
    ages = {delivery.name: age_of(delivery, counts) for delivery, counts in tally.files.items()}
    remarks = [*_freshness(book, ages), *_volume(book, tally), *remarks]
    known_ages = [age / timedelta(hours=1) for age in ages.values() if age is not None]
    figures: dict[Check, dict[str, float]] = {
        "freshness": {"age_hours": round(max(known_ages), 2)} if known_ages else {},
        "volume": {"rows": tally.total.rows},
    }
    for check in CHECKS:
        own = [remark for remark in remarks if remark.check == check]
        if check not in applicable_checks(contract):
            no_time = check == "freshness" and contract.sla.freshness_hours
            detail = "freshness_hours needs an event time: add a timestamp column" if no_time else None
            found.append(CheckResult(check=check, status="SKIP", detail=detail or _NOTHING_TO_JUDGE[check]))
        elif check in ROW_CHECKS:
            found.append(_row_check(check, tally, own))
        else:
            status = "FAIL" if any(remark.fails for remark in own) else "PASS"
            detail = "; ".join(remark.text for remark in own)
            found.append(CheckResult(check=check, status=status, detail=detail, figures=figures[check]))
    return found


def _row_check(check: Check, tally: Tally, remarks: list[Remark]) -> CheckResult:
    reasons = {reason: count for (own, reason), count in tally.reasons.items() if own == check}
    top = sorted(reasons, key=lambda reason: (-reasons[reason], reason))[:_NAMED_REASONS]
    parts = [f"{reason}{_named(check, reason, tally)}" for reason in top]
    if len(reasons) > len(top):
        parts.append(f"and {plural(len(reasons) - len(top), 'more reason')}")
    failed, rows = tally.failed[check], tally.total.accepted + tally.total.quarantined - tally.total.malformed
    unjudged = tally.unjudged if check == "accuracy" else 0
    status = "FAIL" if failed or any(remark.fails for remark in remarks) else "PASS" if rows > unjudged else "SKIP"
    if status != "FAIL":
        parts.append(_PASSED[check] if status == "PASS" else "no row could be judged")
    if unjudged:
        parts.append(f"{plural(unjudged, 'row')} with no baseline not judged")
    detail = "; ".join([*parts, *(remark.text for remark in remarks)])
    counts = {reason: reasons[reason] for reason in top}
    return CheckResult(check=check, status=status, failed_rows=failed, detail=detail, reasons=counts)


def _named(check: Check, reason: str, tally: Tally) -> str:
    count, several = tally.reasons[check, reason], len(tally.files) > 1
    names = [key or f"{f'{file} ' * several}line {line}" for key, file, line in tally.examples[check, reason]]
    more = f" and {count - len(names):,} more" if count > len(names) else ""
    return f": {', '.join(dict.fromkeys(names))}{more}" if names else ""


def age_of(delivery: Delivery, counts: Counts) -> timedelta | None:
    """How old the file's newest valid event was when the file came."""
    return max(timedelta(), (delivery.fresh_at or delivery.arrival) - counts.newest) if counts.newest else None


def is_fresh(book: Rulebook, age: timedelta | None) -> bool:
    hours = book.contract.sla.freshness_hours
    return age is not None and hours is not None and age <= timedelta(seconds=float(hours * 3600))


def _freshness(book: Rulebook, ages: dict[str, timedelta | None]) -> Iterator[Remark]:
    if not (hours := book.contract.sla.freshness_hours):
        return
    name, age = max(ages.items(), key=lambda item: timedelta.max if item[1] is None else item[1], default=("", None))
    text = "no valid event time" if age is None else f"{age / timedelta(hours=1):.2f}h of {hours:f}h SLA"
    yield Remark("freshness", f"{text} in {name}" if len(ages) > 1 else text, fails=not is_fresh(book, age))


def _volume(book: Rulebook, tally: Tally) -> Iterator[Remark]:
    sla, rows = book.contract.sla, tally.total.rows
    low, high, factor = sla.row_count.min, sla.row_count.max, sla.row_count.factor
    limits = " and ".join(f"{word} {n:,}" for word, n in (("at least", low), ("at most", high)) if n is not None)
    outside = rows < max(low or 0, 1) or (high is not None and rows > high)
    yield Remark("volume", plural(rows, "row") + f", expected {limits}" * bool(limits), outside)
    if weeks := sla.row_count.learn_weeks:
        if len(book.around.usual_rows) < min(weeks, 2):
            yield Remark("volume", "too few earlier weeks to compare with")
        else:
            usual = median(book.around.usual_rows)
            text = f"this weekday usually has {usual:,.0f}, so expected {usual / factor:,.0f} to {usual * factor:,.0f}"
            yield Remark("volume", text, not usual / factor <= rows <= usual * factor)
    if name := sla.expect_each:
        expected = book.known[name]
        sent = pl.concat([expected.clear(), *tally.senders])
        if len(silent := expected.filter(~expected.is_in(sent.implode())).sort().cast(pl.String)):
            names = ", ".join(silent.head(20)) + f" and {len(silent) - 20:,} more" * (len(silent) > 20)
            yield Remark(
                "volume", f"nothing from {name} {names if book.may_show(name) else plural(len(silent), 'value')}", True
            )
    if too_many_held(book, tally):
        share = tally.total.quarantined / rows
        yield Remark("volume", f"{share:.1%} of rows are bad, over max_quarantined_share: rejected", True)


def too_many_held(book: Rulebook, tally: Tally) -> bool:
    limit, held = book.contract.sla.max_quarantined_share, tally.total.quarantined
    return limit is not None and held > 0 and held / tally.total.rows > limit
