"""What the record keeps of a merged dataset's versions once their deliveries are deleted or blanked.

- A key's current row outlives its day, unless the contract has an `event_time`.
- For each key that lost a version, a keyed hash and that version's sequence are kept. No version up to that sequence
  is ever published again, so a deletion can't make an older row current.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.column_types import dtype_of, schema_of
from kiosko_platform.contracts.contract import Column
from kiosko_platform.contracts.declared import digest
from kiosko_platform.contracts.write_modes import DAY
from kiosko_platform.errors import UnfitError
from kiosko_platform.gate.rules.row_rules import DELETED
from kiosko_platform.ingest.intake.erasure_matcher import ErasureMatcher, erasure_key
from kiosko_platform.ingest.write_modes.combining import published_days, sequence_type
from kiosko_platform.ingest.write_modes.versions import SEQUENCE, as_versions
from kiosko_platform.readers.casting.values import read_values
from kiosko_platform.record.partition import Partition
from kiosko_platform.storage.parquet import scan
from kiosko_platform.storage.tokens import hmac_hex
from kiosko_platform.storage.workspace import Workspace

_TOKEN, _REMOVED, _GOES, _HIGHEST = "__token", "__removed", "__goes", "__highest"


def outlived_rows_path(workspace: Workspace, dataset: str) -> Path:
    """The current rows of expired days. Its columns go by their ids."""
    return workspace.path("records", "datasets", workspace.dataset_ids[dataset], "outlived_rows.parquet")


@dataclass(frozen=True)
class Remains:
    dataset: Partition

    @property
    def version(self) -> object:
        checksums = [self.dataset.workspace.disk.checksum(path) for path in (self.rows_path, self._removed_path)]
        return checksums, len(self._expired_days) if checksums[0] else 0

    @property
    def rows_path(self) -> Path:
        return outlived_rows_path(self.dataset.workspace, self.dataset.dataset)

    @property
    def _removed_path(self) -> Path:
        """Hashes and sequences mean something only for the key and the sequence that they were taken of."""
        ids = [self.dataset.contract_with_ids.column_ids[name] for name in self.dataset.contract.version_key]
        return self.rows_path.with_name(f"removed_versions-{digest(ids)}.parquet")

    @property
    def _expired_days(self) -> list[date]:
        return [day for day in self.dataset.log.state().expired if day]

    def rows(self) -> pl.DataFrame:
        """With today's columns, and `_day`. Until a day's expiry is logged, its rows come from its deliveries."""
        contract, ids = self.dataset.contract, self.dataset.contract_with_ids.column_ids
        if not self.rows_path.exists():
            return pl.DataFrame(schema={**schema_of(contract), DAY: pl.Date()})
        stored = scan(self.rows_path).filter(pl.col(DAY).is_in(self._expired_days)).collect()
        missing = pl.repeat(None, stored.height, eager=True)
        columns = [self._as_type(stored.get_column(ids[each.name], default=missing), each) for each in contract.columns]
        rows = pl.DataFrame([*columns, stored[DAY]])
        if contract.delivers == "changes":
            distinct_keys = rows.drop_nulls(contract.version_key).n_unique(contract.primary_key)
            if distinct_keys < len(rows):
                raise self._unfit("key or sequence")
        return rows

    def _unfit(self, what: str) -> UnfitError:
        return UnfitError(
            f"{self.dataset.dataset} stays as it was, as rows that outlived their deliveries don't fit the new {what}. "
            "Undo that edit."
        )

    def _as_type(self, values: pl.Series, column: Column) -> pl.Series:
        if values.dtype == dtype_of(column):
            return values.alias(column.name)
        converted = read_values(values, column, self.dataset.contract.source.timezone)
        if converted.null_count() > values.null_count():
            raise self._unfit(f"type of {column.name}")
        return converted

    @cached_property
    def _removed(self) -> pl.DataFrame:
        contract = self.dataset.contract
        if not self._removed_path.exists():
            return pl.DataFrame(schema={_TOKEN: pl.String(), _REMOVED: sequence_type(contract)})
        removed = scan(self._removed_path).collect()
        if contract.sequence_by:
            sequence = self._as_type(removed[_REMOVED], contract.by_name[contract.sequence_by])
            return removed.with_columns(sequence.alias(_REMOVED))
        return removed

    def key_hash(self, create: bool = False) -> pl.Expr:
        workspace = self.dataset.workspace if create else self.dataset.workspace.acting_as("extractor")
        key = erasure_key(workspace, create, in_use=self._removed_path.exists())
        text = pl.concat_str(pl.col(self.dataset.contract.primary_key).cast(pl.String), separator="\x1f")
        return hmac_hex(text, key).str.head(24).alias(_TOKEN)

    def without_removed(self, versions: pl.DataFrame) -> pl.DataFrame:
        if self._removed.is_empty():
            return versions
        is_old = pl.col(SEQUENCE) <= pl.lit(self._removed[_REMOVED]).max()
        old = versions.filter(is_old).with_columns(self.key_hash()).join(self._removed, on=_TOKEN, how="left")
        old = old.filter(pl.col(_REMOVED).is_null() | (pl.col(SEQUENCE) > pl.col(_REMOVED)))
        return pl.concat([old.select(versions.columns), versions.filter(~is_old)])

    def _all_versions(self) -> pl.LazyFrame:
        rows = [self.rows().lazy(), *(each.rows() for each in published_days(self.dataset))]
        return as_versions(pl.concat(rows), self.dataset.contract)

    def superseded_days(self) -> list[date]:
        """The expired days with a row that was kept for being current, and is to be kept no longer."""
        if not self.rows_path.exists():
            return []
        contract, own = self.dataset.contract, self.rows().lazy()
        if contract.delivers == "changes" and not contract.event_column:
            sequence = pl.col(contract.sequence_by or DAY)
            later = [
                each.rows().select(*contract.primary_key, sequence.alias(_HIGHEST))
                for each in published_days(self.dataset)
            ]
            rows = own.with_columns(sequence.alias(SEQUENCE)).collect()
            standing = self.without_removed(rows).lazy()  # A version that was erased has superseded it too.
            if later:
                newer = standing.join(pl.concat(later), on=contract.primary_key).filter(pl.col(_HIGHEST) > sequence)
                standing = standing.join(newer, on=contract.primary_key, how="anti")
            own = own.join(standing, on=contract.primary_key, how="anti")
        return own.select(pl.col(DAY).unique().sort()).collect().to_series().to_list()

    def expire(self, days: Collection[date]) -> None:
        """Call it before the days' expiry is logged. A version that a later day repeats counts from that day."""
        contract, versions = self.dataset.contract, self._all_versions()
        key, expired = contract.primary_key, [*self._expired_days, *days]
        goes = pl.col(DAY).is_in(expired)
        if contract.event_column:
            goes |= ErasureMatcher(self.dataset.contract_with_ids, "", [], expired).matches()
        versions = versions.with_columns(goes.alias(_GOES))
        affected = versions.join(versions.filter(_GOES).select(key), on=key, how="semi")
        found = affected.group_by(*key, SEQUENCE).agg(pl.col(_GOES).all(), pl.col(DELETED).any()).collect()
        is_current = (pl.col(SEQUENCE) == pl.col(SEQUENCE).max().over(key)) & ~pl.col(DELETED)
        found = found.with_columns((is_current & pl.lit(not contract.event_column)).alias(_HIGHEST))
        current = found.lazy().filter(_HIGHEST).select(*key, SEQUENCE)
        staying = versions.filter(_GOES).join(current, on=[*key, SEQUENCE], how="semi", maintain_order="left")
        rows = staying.unique(key, keep="first" if contract.sequence_by else "last", maintain_order=True).collect()
        rows = self.without_removed(rows)
        self._remove(found.filter(pl.col(_GOES) & ~pl.col(_HIGHEST)))
        ids = self.dataset.contract_with_ids.column_ids
        self._save(rows.select(*(pl.col(name).alias(ids[name]) for name in contract.by_name), DAY), self.rows_path)

    def remove_versions_of(self, person: ErasureMatcher) -> None:
        """Call it before the person's records are blanked."""
        columns = (*self.dataset.contract.primary_key, SEQUENCE)
        self._remove(self._all_versions().filter(person.matches()).select(columns).collect())

    def count(self, person: ErasureMatcher) -> int:
        return int(person.in_values(self._stored_as_named(person)).sum()) if self.rows_path.exists() else 0

    def erase(self, person: ErasureMatcher) -> None:
        if self.count(person):
            theirs = person.in_values(self._stored_as_named(person))
            self._save(scan(self.rows_path).collect().filter(~theirs), self.rows_path)

    def _stored_as_named(self, person: ErasureMatcher) -> pl.DataFrame:
        stored, ids = scan(self.rows_path), self.dataset.contract_with_ids.column_ids
        known = [name for name in person.erased_by if ids[name] in stored.collect_schema()]
        return stored.select(DAY, *(pl.col(ids[name]).alias(name) for name in known)).collect()

    def _remove(self, versions: pl.DataFrame) -> None:
        if versions.height:
            new = versions.select(self.key_hash(create=True), pl.col(SEQUENCE).alias(_REMOVED))
            highest = pl.concat([self._removed, new]).group_by(_TOKEN).max().sort(_TOKEN)
            self._save(highest, self._removed_path)

    def _save(self, rows: pl.DataFrame, path: Path) -> None:
        if rows.is_empty():
            path.unlink(missing_ok=True)
            return
        with self.dataset.workspace.disk.scratch() as folder:
            rows.write_parquet(folder / "new", compression="lz4")
            self.dataset.workspace.disk.place(folder / "new", path)
