"""Write the partitions of a role's view: filter the rows, mask the columns, and search them for identifiers."""

import shlex
import shutil
from collections.abc import Container
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import polars as pl

from kiosko_platform.checksum import sha256_of
from kiosko_platform.contracts.contract import Column
from kiosko_platform.contracts.tables import Table
from kiosko_platform.parallel import WORKERS
from kiosko_platform.personal_text import columns_with_candidates, has_card_numbers, identifier_in
from kiosko_platform.readers.casting.values import read_values
from kiosko_platform.readers.parquet import as_text
from kiosko_platform.serving.masks import is_custom, masked, masked_paths
from kiosko_platform.serving.views import ColumnMasking, RoleView
from kiosko_platform.storage.disk import Disk, flush
from kiosko_platform.storage.parquet import scan


class RenderedFile(NamedTuple):
    path: Path
    checksum: str
    blocked: str | None
    """The reason not to serve it, if there is one."""


class Renderer(ExitStack):
    """Renders files in the background, each once. Those that aren't moved away are deleted when it is closed."""

    def __init__(self, disk: Disk) -> None:
        super().__init__()
        self._folder, self._threads = self.enter_context(disk.scratch()), ThreadPoolExecutor(WORKERS)
        self.callback(self._threads.shutdown, cancel_futures=True)
        self._started: dict[object, Future[RenderedFile]] = {}

    def start(self, view: RoleView, source: Path, version: str, key: str) -> Future[RenderedFile]:
        if (job := (view, source, version, key)) not in self._started:
            self._started[job] = self._threads.submit(_render, *job, self._folder / f"{len(self._started)}.parquet")
        return self._started[job]


def _render(view: RoleView, source: Path, version: str, key: str, out: Path) -> RenderedFile:
    rows = scan(source)
    schema = rows.collect_schema()
    columns = {name: masking for name, masking in view.columns.items() if name in schema}
    if (
        not view.rows
        and list(columns) == schema.names()
        and all(masking == ColumnMasking() for masking in columns.values())
    ):
        shutil.copyfile(source, out)  # Not a link: a role's files get permissions of their own.
        checksum = version
    else:
        own = [_among(name, values, schema) for name, lists in view.rows.items() for values in lists]
        served = [_served(name, masking, schema[name], key).alias(name) for name, masking in columns.items()]
        rows.filter(True, *own).select(served).sink_parquet(out, compression="lz4")
        checksum = sha256_of(out)
    if view.scanned:
        raw = tuple(name for name, masking in columns.items() if masking == ColumnMasking())
        with _searching(source):
            clean = _clean_columns(source, version, raw)
        for name in (name for name in columns if name not in clean):
            if found := exposed_identifier(out, name, columns[name]):
                return RenderedFile(out, checksum, f"{name} holds {found}. {_how_to_mask(view.table, name)}")
    flush(out)  # Here, as the files are put in place one by one.
    return RenderedFile(out, checksum, None)


def _how_to_mask(table: Table, name: str) -> str:
    if table.contract:
        return f"To mask it: kiosko source review {table.name} --set {shlex.quote(f'{name}=pii')}"
    return f"Mark it pii, in {table.path} or in the contract that it comes from"


def exposed_identifier(path: Path, name: str, masking: ColumnMasking) -> str | None:
    """What kind of identifier a served file's column holds, if any. The built-in masks leave none."""
    return _identifier_in(path, name) if not masking.mask or is_custom(masking.mask) else None


def _among(name: str, values: tuple[str, ...], schema: pl.Schema) -> pl.Expr:
    if name not in schema:
        return pl.lit(False)
    kind = "integer" if schema[name].is_integer() else "string"
    wanted = read_values(pl.Series(values, dtype=pl.String), Column.model_validate({"name": name, "type": kind}))
    return pl.col(name).cast(wanted.dtype).is_in(wanted.implode())


def _served(name: str, masking: ColumnMasking, dtype: pl.DataType, key: str) -> pl.Expr:
    if masking.paths:
        return pl.col(name).map_batches(
            partial(masked_paths, paths=masking.paths, key=key), pl.String, is_elementwise=True
        )
    return masked(_text(name, dtype), masking.mask, key) if masking.mask else pl.col(name)


def _text(name: str, dtype: pl.DataType) -> pl.Expr:
    """A model's bytes, such as a hash, needn't be UTF-8, which Polars insists on."""
    if dtype != pl.Binary:
        return as_text(pl.col(name), dtype)
    return pl.col(name).map_batches(_decoded, pl.String, is_elementwise=True)


def _decoded(values: pl.Series) -> pl.Series:
    return pl.Series(
        [None if each is None else each.decode(errors="backslashreplace") for each in values], dtype=pl.String
    )


@lru_cache(maxsize=64)
def _searching(_source: Path) -> AbstractContextManager[object]:
    """Roles are rendered at once. With this lock, the others wait for the first one's search and reuse it."""
    return Lock()


@lru_cache(maxsize=4096)
def _clean_columns(source: Path, _version: str, names: tuple[str, ...]) -> frozenset[str]:
    """Those that hold no identifier. Several roles share one search, and one query settles most columns."""
    types = scan(source).collect_schema()
    suspects = [*columns_with_candidates(_texts(source, names)), *(name for name in names if types[name] == pl.Int64)]
    return frozenset(name for name in names if name not in suspects or not _identifier_in(source, name))


def _identifier_in(path: Path, name: str) -> str | None:
    if (column := scan(path).select(name)).collect_schema()[name] == pl.Int64:
        return "a card number" if has_card_numbers(column) else None
    text = _texts(path, [name])
    return identifier_in(text) if text.collect_schema() else None


def _texts(path: Path, names: Container[str]) -> pl.LazyFrame:
    """Those of the columns that can hold any kind of identifier, as text."""
    rows = scan(path)
    types = {name: dtype for name, dtype in rows.collect_schema().items() if name in names}
    return rows.select(
        _text(name, dtype).alias(name)
        for name, dtype in types.items()
        if not (dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean)
    )
