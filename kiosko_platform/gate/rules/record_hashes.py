"""Hash whole records, though an export may gain or lose a column.

A value that a file lacks is unknown, not different. So it is taken from a record that is otherwise the same.
"""

from collections.abc import Callable, Collection, Sequence

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.gate.rules.uniqueness import HASHES, hashed
from kiosko_platform.readers.header import match_header

_NTH, _ALIKE, _FOUND = "__nth", "__alike", "__found"


def lacking_columns(header: Sequence[str], contract: Contract) -> set[str]:
    """Only an optional one counts, as a JSON file also leaves out a column that is missing in every record."""
    found = match_header(header, contract).names
    return {column.name for column in contract.columns if column.optional and column.name not in found}


class RecordHasher:
    def __init__(self, columns: Sequence[str], lacking: Collection[str]) -> None:
        """`lacking` has the columns that some file lacks. The first column is compared all the same."""
        self._apart = {name: f"__hash:{name}" for name in columns[1:] if name in lacking}
        self._shared = [name for name in columns if name not in self._apart]

    def hashes(self, is_lacking: Callable[[str], pl.Expr]) -> list[pl.Expr]:
        """Those of the columns that all files have, and one for each other column, which is null where unknown."""
        apart = (
            pl.when(pl.col(name).is_not_null() | ~is_lacking(name)).then(pl.col(name).hash()).alias(own)
            for name, own in self._apart.items()
        )
        return [*hashed(self._shared), *apart]

    def completed(self, records: pl.DataFrame) -> pl.DataFrame:
        """With hashes that are equal only for the same record. Each has `hashes`, and the number of its `file`."""
        if not self._apart:
            return records
        has_twin, in_file = records["high"].is_duplicated(), ["file", *HASHES]
        rows = records.filter(has_twin).with_columns(
            pl.int_range(pl.len()).over(in_file).alias(_NTH), pl.len().over(in_file).alias(_ALIKE)
        )
        for own in self._apart.values():
            # Of several records that are otherwise alike, a file's second stands for the second of the fullest file.
            known = rows.drop_nulls(own).sort(_ALIKE, descending=True, maintain_order=True)
            for key in ([*HASHES, _NTH], HASHES):
                found = known.unique(key, keep="first").select(*key, pl.col(own).alias(_FOUND))
                rows = rows.join(found, on=key, how="left", maintain_order="left")
                rows = rows.with_columns(pl.coalesce(own, _FOUND)).drop(_FOUND)
        rows = rows.with_columns(hashed([*HASHES, *self._apart.values()]))
        return pl.concat([records.filter(~has_twin), rows.drop(_NTH, _ALIKE)])
