"""Why rows failed: counts for the checks, and reasons for the quarantine."""

import polars as pl

from kiosko_platform.contracts.column_types import regex
from kiosko_platform.gate.rules.row_rules import Rule
from kiosko_platform.gate.rules.rule_set import RuleSet
from kiosko_platform.gate.stats import NAMED_ROWS, Example, ValidationStats
from kiosko_platform.gate.verdict import CHECKS
from kiosko_platform.personal_text import MAY_HOLD_IDENTIFIER
from kiosko_platform.readers.chunks import FAULT, FILE, LINE

_FIRST, _ROWS = "__first", "__rows"


def explain(rules: RuleSet, failing: pl.DataFrame, stats: ValidationStats) -> pl.DataFrame:
    """Add the failing rows to the statistics, and return each row's failed checks and reasons.

    Rows are grouped by the way in which they fail: the rules that they break, and the values that the reasons quote.
    There are few such groups, so the reasons are written once for each.
    """
    in_order = sorted(rules.rules.items(), key=lambda item: CHECKS.index(item[1].check))
    broken = {flag: rule for flag, rule in in_order if failing[flag].any()}
    worded: dict[str, list[str]] = {}
    for flag, rule in broken.items():
        for name in rule.wording.meta.root_names() if rule.wording is not None else ():
            worded.setdefault(name, []).append(flag)
    way = [
        *map(pl.col, broken),
        *(pl.when(pl.any_horizontal(flags)).then(name).alias(name) for name, flags in worded.items()),
    ]
    rows = failing.select(way)
    rows = rows.hstack([rows.hash_rows().alias("__way")])
    ways = (
        rows.with_row_index(_FIRST)
        .group_by("__way", maintain_order=True)
        .agg(pl.col(_FIRST).head(NAMED_ROWS), pl.len().alias(_ROWS))
    )
    ways = rows[ways[_FIRST].list.first()].hstack(ways[[_FIRST, _ROWS]])
    said = {
        flag: pl.when(flag).then(pl.lit(rule.reason) if rule.wording is None else rule.wording)
        for flag, rule in broken.items()
    }
    ways = ways.with_columns(**said)
    checks = {
        check: pl.any_horizontal(pl.col(flags).is_not_null())
        for check in CHECKS
        if (flags := [flag for flag, rule in broken.items() if rule.check == check])
    }
    totals = ways.select(pl.col(_ROWS).filter(fails).sum().alias(check) for check, fails in checks.items()).row(0)
    stats.failed.update(dict(zip(checks, totals, strict=True)))
    _count(rules, failing, ways, broken, stats)
    lists = {"checks": [pl.when(fails).then(pl.lit(check)) for check, fails in checks.items()], "reasons": list(broken)}
    explained = ways.select(pl.concat_list(parts).list.drop_nulls().alias(name) for name, parts in lists.items())
    return explained[
        rows["__way"].replace_strict(ways["__way"], pl.int_range(ways.height, dtype=pl.UInt32, eager=True))
    ]


def _count(
    rules: RuleSet, failing: pl.DataFrame, ways: pl.DataFrame, broken: dict[str, Rule], stats: ValidationStats
) -> None:
    # Accuracy words a range for each key, which would be too many reasons to count apart.
    general = {
        flag: pl.when(pl.col(flag).is_not_null()).then(pl.lit(rule.reason))
        for flag, rule in broken.items()
        if rule.check == "accuracy"
    }
    reasons = ways.with_columns(**general).unpivot(list(broken), index=[_FIRST, _ROWS]).drop_nulls()
    reasons = reasons.group_by("variable", "value").agg(
        pl.col(_ROWS).sum(), pl.col(_FIRST).explode().sort().head(NAMED_ROWS)
    )
    key = _reported_key(rules)
    examples = failing[[*key, FAULT, FILE, LINE]][reasons[_FIRST].explode()]
    named = iter(examples.select(_row_name(rules, key).alias("__label"), FILE, LINE).rows())
    for flag, reason, count, firsts in reasons.iter_rows():
        stats.reasons[broken[flag].check, reason] += count
        stats.examples[broken[flag].check, reason] = [Example(*next(named)) for _ in firsts]


def _has_sensitive_columns(rules: RuleSet) -> bool:
    """Text that nobody has classified yet counts only if it references a sensitive column."""
    columns = rules.contract.columns
    decided = [column for column in columns if column.protection_or_default or column.paths]
    referenced = {f"{key.table}.{to}" for key in rules.contract.links for _, to in key.pairs}
    inherits = not referenced.isdisjoint(rules.context.sensitive)
    return inherits or not all(rules.may_show(column.name) for column in decided)


def _reported_key(rules: RuleSet) -> tuple[str, ...]:
    """The key that names failing rows in reports. With none, they are named by line.

    When a record's fields shift, a personal value can land in the key. Only a declared pattern tells the two apart.
    """
    contract = rules.contract
    keys = [key for key in contract.keys if all(map(rules.may_show, key))]
    if _has_sensitive_columns(rules):
        keys = [key for key in keys if all(contract.by_name[name].pattern for name in key)]
    return keys[0] if keys else ()


def looks_like_an_id(label: pl.Expr) -> pl.Expr:
    is_one_short_word = label.str.contains(r"^\w[\w./:#-]*$") & (label.str.len_chars() <= 40)
    return is_one_short_word & ~label.str.contains(MAY_HOLD_IDENTIFIER)


def _row_name(rules: RuleSet, key: tuple[str, ...]) -> pl.Expr:
    """A row's key as text, or null where it may be something else than an id."""
    if not key:
        return pl.lit(None, pl.String)
    label = pl.concat_str(pl.col(key).cast(pl.String), separator="/")
    is_an_id = [looks_like_an_id(label), pl.col(FAULT).is_null()]
    if _has_sensitive_columns(rules):
        patterns = {name: str(rules.contract.by_name[name].pattern) for name in key}
        is_an_id += [pl.col(name).str.contains(regex(pattern)) for name, pattern in patterns.items()]
    # A bare number would read as the value that failed.
    shown = pl.when(label.str.contains("^[0-9./-]+$")).then(pl.lit("/".join(key) + " ") + label).otherwise(label)
    return pl.when(is_an_id).then(shown)
