"""All the rules that one day's rows face, with the reference data that they need."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

import polars as pl

from kiosko_platform.contracts.access.protection import Protection
from kiosko_platform.contracts.contract import Column, Contract, split_path
from kiosko_platform.gate.inputs import ValidationContext
from kiosko_platform.gate.rules.baselines import ranges
from kiosko_platform.gate.rules.foreign_keys import foreign_key_rule
from kiosko_platform.gate.rules.key_index import KeyIndex
from kiosko_platform.gate.rules.row_rules import DELETED, Rule, is_delete, reading_rules, sql_rules, value_rules
from kiosko_platform.readers.casting.values import read_values, text_of
from kiosko_platform.readers.chunks import FAULT

ARRIVAL, REPEAT, WAIVED, WAS_OUTLIER = "__arrival", "__repeat", "__waived", "__was_outlier"
CLOCK_SKEW = timedelta(minutes=5)
# Past this many keys, one index that every chunk shares beats hashing the keys again for each.
_INDEXED_FROM = 20_000
_NO_BOUNDS = (("low", -(1 << 63)), ("high", (1 << 63) - 1))
"""For a value whose key is in no table."""


class RuleSet:
    def __init__(self, contract: Contract, context: ValidationContext) -> None:
        self.contract, self.context = contract, context
        self.known = {c.name: self._referenced(c, c.references) for c in contract.columns if c.references}
        self.bounds = {
            c.name: ranges(c, c.baseline, contract, context).drop_nulls() for c in contract.columns if c.baseline
        }
        self.indexes: dict[str, pl.Series] = {}
        """For a column that values are looked up by, every key of the tables that it is looked up in."""
        for name, keys in self.known.items():
            if len(keys) >= _INDEXED_FROM:
                self.indexes[name] = keys
        for column in contract.columns:
            if column.baseline:
                by, keys = column.baseline.by, self.bounds[column.name]["key"]
                known = self.indexes.get(by, self.known.get(by, keys))
                self.indexes[by] = pl.concat([known.alias("key"), keys]).unique(maintain_order=True)
        self.lookups = [
            pl.col(name).map_batches(KeyIndex(keys).places, pl.UInt32).alias(_place(name))
            for name, keys in self.indexes.items()
        ]
        """Columns to add before the rules are evaluated."""
        self.lookups += [is_delete(contract).alias(DELETED)] if contract.delete_when else []
        self.unjudged: dict[str, pl.Expr] = {}
        """For each column with a baseline, the rows whose key has none."""
        self.inaccurate: dict[str, pl.Expr] = {}
        self.event_time = self._event_time()
        self.rules = {f"__rule:{n}": rule for n, rule in enumerate(self._sparing_deletes(self._rules()))}
        """By the name of the column that flags the rows that fail each."""
        self.tests = [rule.fails.fill_null(False).alias(flag) for flag, rule in self.rules.items()]

    def may_show(self, name: str) -> bool:
        """Whether a detail may show this column's values."""
        column = self.contract.by_name[name]
        protection = column.protection_or_default
        return (
            bool(protection and Protection().covers(protection))
            and not column.paths
            and name not in self.context.sensitive
        )

    def _sparing_deletes(self, rules: Iterator[Rule]) -> Iterator[Rule]:
        """A row that deletes its key needs only that and its sequence, and to be readable."""
        if not self.contract.delete_when:
            yield from rules
            return
        deletes = pl.col(DELETED).fill_null(False)
        yield from (rule if rule.blocking else replace(rule, fails=rule.fails & ~deletes) for rule in rules)
        yield Rule("validity", "delete_when raises an error on the row", pl.col(DELETED).is_null(), blocking=True)

    def _rules(self) -> Iterator[Rule]:
        contract = self.contract
        yield Rule("validity", "the record is malformed", pl.col(FAULT).is_not_null(), pl.col(FAULT), blocking=True)
        yield Rule("uniqueness", "the key is repeated", pl.col(REPEAT).is_not_null(), pl.col(REPEAT), blocking=True)
        yield from reading_rules(contract, pl.col(ARRIVAL))
        for column in contract.columns:
            yield from value_rules(column, contract.source.timezone)
            if column.references:
                absent = pl.col(column.name).is_not_null() & ~self._among(column.name, self.known[column.name])
                yield Rule("consistency", f"{column.name} is not in {column.references}", absent)
            yield from self._accuracy(column)
        for key in contract.foreign_keys:
            yield foreign_key_rule(key, contract, self.context.references[key.table])
        if self.event_time is not None:
            ahead = self.event_time > pl.col(ARRIVAL) + CLOCK_SKEW
            yield Rule("validity", f"{contract.event_column} is after the file's arrival", ahead)
        for rule in sql_rules(contract):
            used = [name for name in rule.fails.meta.root_names() if contract.by_name[name].type != "string"]
            readable = [pl.col(name).is_not_null() | pl.col(text_of(name)).is_null() for name in used]
            yield replace(rule, fails=pl.all_horizontal(rule.fails, *readable))

    def _event_time(self) -> pl.Expr | None:
        if not (name := self.contract.event_column):
            return None
        if self.contract.by_name[name].type == "timestamp":
            return pl.col(name)
        midnight = pl.col(name).cast(pl.Datetime("us"))
        zone = self.contract.source.timezone
        return midnight.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").dt.convert_time_zone(
            "UTC"
        )

    def _referenced(self, column: Column, path: str) -> pl.Series:
        table, name = split_path(path)
        values = self.context.references[table].select(pl.col(name).unique()).collect().to_series()
        return read_values(values, column, self.contract.source.timezone).drop_nulls().unique()

    def _accuracy(self, column: Column) -> Iterator[Rule]:
        if not (baseline := column.baseline):
            return
        bounds = (
            self.indexes[baseline.by]
            .to_frame("key")
            .join(self.bounds[column.name], "key", "left", maintain_order="left")
        )
        value, at = pl.col(column.name), pl.col(_place(baseline.by))
        low, high = (pl.lit(bounds[end]).gather(at) for end in ("low", "high"))
        judged = pl.lit(bounds["low"].is_not_null()).gather(at) if bounds["low"].has_nulls() else at.is_not_null()
        self.unjudged[column.name] = value.is_not_null() & ~judged.fill_null(False)
        number, least, most = value, low, high
        if column.type == "decimal" and column.precision == 18:  # As 64-bit integers they compare twice as fast.
            number = value.to_physical().cast(pl.Int64, wrap_numerical=True)
            ends = (bounds[end].to_physical().cast(pl.Int64).extend_constant(fill, 1) for end, fill in _NO_BOUNDS)
            least, most = (pl.lit(end.rechunk()).gather(at.fill_null(bounds.height)) for end in ends)
        self.inaccurate[column.name] = ((number < least) | (number > most)) & ~pl.col(WAIVED)
        if baseline.learn_days:  # Having nothing left to judge a held row by doesn't release it.
            self.inaccurate[column.name] |= self.unjudged[column.name] & pl.col(WAS_OUTLIER)
        reason = f"{column.name} is far from its baseline"
        wording = pl.lit(reason) + pl.format(": expected {} to {}", low, high).fill_null("")
        shown = self.may_show(column.name) and str(baseline.from_) not in self.context.sensitive
        yield Rule("accuracy", reason, self.inaccurate[column.name], wording if shown else None)

    def _among(self, name: str, known: pl.Series) -> pl.Expr:
        if name in self.indexes:  # The known values come first in it.
            return (pl.col(_place(name)) < len(known)).fill_null(False)
        if known.dtype == pl.String:  # A third of the time. An unknown text passes with odds below 1 in 10^14.
            return pl.col(name).hash().is_in(known.hash().implode())
        return pl.col(name).is_in(known.implode())


def _place(name: str) -> str:
    return f"__place:{name}"
