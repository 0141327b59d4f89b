"""What changed between two versions of a contract, and how much each change matters.

A change is breaking if a delivery that passed may now fail, or if a reader loses a column or a guarantee on keys
or missing values.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from kiosko_platform.contracts.access.protection import Protection
from kiosko_platform.contracts.checks import DriftConfig, ForeignKey, SqlCheck
from kiosko_platform.contracts.column_types import declared_value
from kiosko_platform.contracts.contract import BOUNDS, Column, Contract, SqlRule
from kiosko_platform.contracts.declared import header_key
from kiosko_platform.contracts.sources.connections import RemoteConfig

Kind = Literal["breaking", "lowered", "compatible", "wording"]
Bump = Literal["major", "minor", "patch"]
Judge = Callable[[Any, Any], Kind]
BUMPS: dict[Kind, Bump] = {"breaking": "major", "lowered": "major", "compatible": "minor", "wording": "patch"}
_WORDS = re.compile(r"""--.*|(?:'[^']*'|"[^"]*"|(?!--)\S)+""")
"""Of SQL. Space between them means nothing, and space in quotes or the end of a comment does."""


@dataclass(frozen=True)
class Change:
    kind: Kind
    column: str | None
    key: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Difference:
    old: Contract
    new: Contract
    changes: tuple[Change, ...]
    """The gravest first."""

    @property
    def bump(self) -> Bump | None:
        return BUMPS[self.changes[0].kind] if self.changes else None

    @property
    def version_due(self) -> str | None:
        """The lowest version that makes the bump, if the old one is numbered."""
        if not self.bump or not (old := _numbers(self.old.contract_version)):
            return None
        at = ("major", "minor", "patch").index(self.bump)
        return ".".join(map(str, (*old[:at], old[at] + 1, 0, 0)[:3]))

    @property
    def version_ok(self) -> bool:
        due, new = _numbers(self.version_due or ""), _numbers(self.new.contract_version)
        return not self.bump or bool(due and new and new >= due)


def _numbers(version: str) -> tuple[int, ...] | None:
    found = re.fullmatch(r"v?(\d+)(?:\.(\d+))?(?:\.(\d+))?(?:[-+].*)?", version)
    return tuple(int(part or 0) for part in found.groups()) if found else None


def _always(kind: Kind) -> Judge:
    return lambda old, new: kind


def _breaks_if(test: Callable[[Any, Any], object]) -> Judge:
    return lambda old, new: "breaking" if test(old, new) else "compatible"


_BREAKING, _COMPATIBLE, _WORDING = _always("breaking"), _always("compatible"), _always("wording")
_FLOOR = _breaks_if(lambda old, new: new is not None and (old is None or new > old))
_CEILING = _breaks_if(lambda old, new: new is not None and (old is None or new < old))
_UNLESS_DROPPED = _breaks_if(lambda old, new: new is not None)
_IF_ANY_LOST = _breaks_if(lambda old, new: set(old) - set(new))

# How a change of each key is judged, by its dotted path. A key of a section that is absent counts as None.
JUDGES: dict[str, Judge] = {
    "dataset": _BREAKING,
    "renamed_from": _WORDING,
    "owner": _WORDING,
    "description": _WORDING,
    "status": _breaks_if(lambda old, new: new == "draft"),
    "source.files": _breaks_if(lambda old, new: old),
    **{f"source.database.{key}": _breaks_if(lambda old, new: old) for key in ("url_env", "table", "query")},
    "source.database.day_column": _BREAKING,
    **{f"source.database.{key}": _COMPATIBLE for key in ("lag_days", "full_check_days")},
    **{f"source.database.{key}": _COMPATIBLE for key in ("poll_minutes", "timeout_seconds")},
    **{f"source.remote.{key}": _COMPATIBLE for key in RemoteConfig.model_fields},
    "source.remote.url": _BREAKING,
    "source.duckdb": _breaks_if(lambda old, new: old),
    "source.table": _breaks_if(lambda old, new: old),
    "source.start": _FLOOR,
    "source.end": _CEILING,
    "source.due_until": _breaks_if(lambda old, new: old and (not new or new > old)),
    "source.timezone": _BREAKING,
    "source.days": _breaks_if(lambda old, new: set(new) - set(old)),
    "source.closed": _IF_ANY_LOST,
    "source.encoding": _BREAKING,
    "source.header": _BREAKING,
    "source.quoting": _BREAKING,
    "source.locale": _BREAKING,
    "source.decimal_mark": _BREAKING,
    "source.null_values": _BREAKING,
    "source.sheet": _BREAKING,
    "write_mode": _BREAKING,
    "sequence_by": _BREAKING,
    "delete_when": _BREAKING,
    "history": _breaks_if(lambda old, new: old),
    "event_time": _UNLESS_DROPPED,
    "primary_key": lambda old, new: "wording" if set(old) == set(new) else "breaking",
    "sla.freshness_hours": _CEILING,
    "sla.row_count.min": _FLOOR,
    "sla.row_count.max": _CEILING,
    "sla.row_count.learn_weeks": _UNLESS_DROPPED,
    "sla.row_count.factor": _CEILING,
    "sla.expect_each": _UNLESS_DROPPED,
    "sla.max_quarantined_share": _CEILING,
    "sla.drift": _breaks_if(lambda old, new: new and new.severity == "error"),
    "foreign_keys": _breaks_if(lambda old, new: set(new) - set(old)),
    "on_violation": _breaks_if(lambda old, new: new != "quarantine"),
    "scope": lambda old, new: "compatible" if old.items() <= new.items() else "lowered",
    "shared": lambda old, new: "lowered" if new else "compatible",
    "retention.days": _breaks_if(lambda old, new: old and new and new < old),
    "retention.purpose": _WORDING,
    "retention.on_expiry": _breaks_if(lambda old, new: new == "delete"),
    "retention.legal_hold.owner": _WORDING,
    "retention.legal_hold.reason": lambda old, new: "wording" if old and new else "compatible" if new else "lowered",
    "retention.legal_hold.approver": _WORDING,
    "retention.legal_hold.review_date": _COMPATIBLE,
    "schema.type": _BREAKING,
    "schema.scale": _BREAKING,
    "schema.aliases": lambda old, new: _IF_ANY_LOST(map(header_key, old), map(header_key, new)),
    "schema.format": _BREAKING,
    "schema.unit": _breaks_if(lambda old, new: old or new == "%"),
    "schema.optional": _breaks_if(lambda old, new: old),
    "schema.nullable": _BREAKING,
    "schema.unique": _BREAKING,
    "schema.allowed": _breaks_if(lambda old, new: new and (not old or set(old) - set(new))),
    "schema.pattern": _UNLESS_DROPPED,
    "schema.min_length": _FLOOR,
    "schema.max_length": _CEILING,
    "schema.references": _UNLESS_DROPPED,
    "schema.baseline.by": _UNLESS_DROPPED,
    "schema.baseline.values": _breaks_if(lambda old, new: new and not new.items() <= (old or {}).items()),
    "schema.baseline.from": _UNLESS_DROPPED,
    "schema.baseline.learn_days": _UNLESS_DROPPED,
    "schema.baseline.tolerance": _CEILING,
    "schema.purpose": _WORDING,
    "schema.description": _WORDING,
}
_PROTECTION = ("classification", "pii", "mask", "mask.keep_prefix", "mask.keep_suffix")
# Keys that mean something only together with others. The functions below judge them.
JUDGED_TOGETHER = {
    "contract_version",
    "rules.name",
    "rules.sql",
    "rules.severity",
    "rules.max_failed_share",
    *(f"foreign_keys.{key}" for key in ForeignKey.model_fields),
    *(f"checks.{key}" for key in SqlCheck.model_fields),
    *(f"sla.drift.{key}" for key in DriftConfig.model_fields),
    *(f"schema.{key}" for key in ("name", *BOUNDS, *_PROTECTION)),
    *(f"schema.paths.{key}" for key in _PROTECTION),
}


def compare(old: Contract, new: Contract) -> Difference:
    changes = [*_key_changes(_settled(old), _settled(new)), *_rule_changes(old, new), *_column_changes(old, new)]
    changes += check_changes(old.checks, new.checks)
    if old.daily and old.event_column and not (new.event_column or new.keys):  # Nothing then holds a repeated record.
        changes = [replace(each, kind="breaking") if each.key == "event_time" else each for each in changes]
    return Difference(old, new, gravest_first(changes))


def gravest_first(changes: Iterable[Change]) -> tuple[Change, ...]:
    return tuple(sorted(changes, key=lambda change: list(BUMPS).index(change.kind)))


def _settled(contract: Contract) -> Contract:
    """Naming the event column that applied anyway changes nothing."""
    return contract.model_copy(update={"event_time": contract.event_column})


def change_of(kind: Kind, column: str | None, key: str, old: Any, new: Any) -> Change:
    def shown(value: Any) -> str | None:
        plain = str(value) if isinstance(value, Protection) else to_jsonable_python(value)
        return plain if isinstance(plain, str | None) else json.dumps(plain, ensure_ascii=False)

    return Change(kind, column, key, shown(old), shown(new))


def _key_changes(old: Any, new: Any, path: str = "", column: str | None = None) -> Iterator[Change]:
    for name, field in type(old or new).model_fields.items():
        key, was, now = path + (field.alias or name), getattr(old, name, None), getattr(new, name, None)
        if was == now or key in JUDGED_TOGETHER:
            continue
        if key in JUDGES:
            yield change_of(JUDGES[key](was, now), column, key.removeprefix("schema."), was, now)
        elif isinstance(was or now, BaseModel):
            yield from _key_changes(was, now, f"{key}.", column)


def _rule_changes(old: Contract, new: Contract) -> Iterator[Change]:
    was, now = _by_sql(old), _by_sql(new)
    for at, rule in (was | now).items():
        key, sql = f"rules.{rule.name}", at[0]
        if at not in was:
            yield change_of("compatible" if rule.severity == "warn" else "breaking", None, key, None, sql)
        elif at not in now:
            yield change_of("compatible", None, key, sql, None)
        else:
            if was[at].name != rule.name:
                yield change_of("wording", None, "rules.name", was[at].name, rule.name)
            kind: Kind = "breaking" if _strictness(rule) > _strictness(was[at]) else "compatible"
            yield from _field_changes(kind, key, was[at], rule, "severity", "max_failed_share")


def _by_sql(contract: Contract) -> dict[tuple[str, int], SqlRule]:
    """Rules may share their SQL, as one that warns and one that fails do. The strictest is number 0."""
    found: dict[tuple[str, int], SqlRule] = {}
    for rule in sorted(contract.rules, key=_strictness, reverse=True):
        sql = rule.sql.strip()
        found[sql, sum(other == sql for other, _ in found)] = rule
    return found


def _strictness(rule: SqlRule) -> tuple[bool, bool, Any]:
    is_error = rule.severity != "warn"
    return is_error, rule.holds_rows, -(rule.max_failed_share or 0) if is_error else 0


def check_changes(old: Sequence[SqlCheck], new: Sequence[SqlCheck]) -> Iterator[Change]:
    """A check that only warns breaks nothing. The SQL is left out, as its literals may be personal values."""
    before, after = ({check.name: check for check in checks} for checks in (old, new))
    for name in before | after:
        was, now, key = before.get(name), after.get(name), f"checks.{name}"
        stricter: Kind = "breaking" if now and now.severity == "error" else "compatible"
        if not (was and now):
            yield change_of(stricter, None, key, was and was.kind, now and now.kind)
            continue
        if (was.kind, _WORDS.findall(was.sql)) != (now.kind, _WORDS.findall(now.sql)):
            yield change_of(stricter, None, f"{key}.{now.kind}", None, "edited")
        yield from _field_changes(stricter, key, was, now, "severity")
        yield from _field_changes("wording", key, was, now, "description")
        for end, judge in (("minimum", _FLOOR), ("maximum", _CEILING)):
            is_tighter = judge(getattr(was, end), getattr(now, end)) == "breaking"
            yield from _field_changes(stricter if is_tighter else "compatible", key, was, now, end)


def _field_changes(kind: Kind, path: str, old: BaseModel, new: BaseModel, *names: str) -> Iterator[Change]:
    for name in names:
        if getattr(old, name) != getattr(new, name):
            yield change_of(kind, None, f"{path}.{name}", getattr(old, name), getattr(new, name))


def _column_changes(old: Contract, new: Contract) -> Iterator[Change]:
    for name, column in (old.by_name | new.by_name).items():
        if name not in new.by_name:
            yield change_of("breaking", name, "column", column.type, None)
        elif name not in old.by_name:
            yield change_of("compatible" if column.optional else "breaking", name, "column", None, column.type)
        else:
            yield from _key_changes(old.by_name[name], column, "schema.", name)
            yield from _bound_changes(name, old, new)
            yield from _protection_changes(old.by_name[name], column)
    was, now = ([name for name in a.by_name if name in b.by_name] for a, b in ((old, new), (new, old)))
    if not new.source.header and list(old.by_name)[: len(new.columns)] != list(new.by_name)[: len(old.columns)]:
        yield change_of("breaking", None, "order of fields", list(old.by_name), list(new.by_name))
    elif was != now:
        yield change_of("compatible", None, "column order", was, now)


def _bound_changes(name: str, old: Contract, new: Contract) -> Iterator[Change]:
    was, now = old.by_name[name], new.by_name[name]
    for key in BOUNDS:
        if getattr(was, key) != getattr(now, key):
            end = key.removeprefix("exclusive_")
            before, after = _edge(was, end, old.source.timezone), _edge(now, end, new.source.timezone)
            judge = _FLOOR if end == "minimum" else _CEILING
            kind = "breaking" if was.type != now.type else "wording" if before == after else judge(before, after)
            yield change_of(kind, name, key, getattr(was, key), getattr(now, key))


def _edge(column: Column, end: str, timezone: str) -> tuple[Any, int] | None:
    """The tighter of one end's two bounds. An exclusive bound sorts just inside its value."""
    inward, tightest = (1, max) if end == "minimum" else (-1, min)
    bounds = ((getattr(column, end), 0), (getattr(column, f"exclusive_{end}"), inward))
    return tightest(((declared_value(text, column, timezone), step) for text, step in bounds if text), default=None)


def _protection_changes(old: Column, new: Column) -> Iterator[Change]:
    for path in (None, *(old.paths | new.paths)):
        was, now = _protection(old, path), _protection(new, path)
        if was == now:
            continue
        kind: Kind = "compatible"
        if was and not (now or Protection()).covers(was):
            kind = "lowered"
        elif not now:
            kind = "breaking"
        yield change_of(kind, new.name, f"protection of {path}" if path else "protection", was, now or "undecided")
    if old.paths and not new.paths and new.protection:
        yield change_of("lowered", new.name, "protection of unlisted paths", "withheld", new.protection)
    if new.paths and not old.paths and old.protection:
        yield change_of("breaking", new.name, "protection of unlisted paths", old.protection, "withheld")


def _protection(column: Column, path: str | None) -> Protection | None:
    """What is in force for the column, or for a path in it. None is undecided, and so withheld."""
    whole = column.protection_or_default
    if path is None or not column.paths:
        return whole
    own = next((each.protection for at, each in column.paths.items() if f"{path}.".startswith(f"{at}.")), None)
    return own.raised_to(whole) if own and whole else own
