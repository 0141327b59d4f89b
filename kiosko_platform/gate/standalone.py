"""The gate with no project around it: for `kiosko check` and for Python."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path, PurePath

import polars as pl
from pydantic import ConfigDict, Field

from kiosko_platform.checksum import sha256_of
from kiosko_platform.contracts.checks import other_tables
from kiosko_platform.contracts.column_types import schema_of
from kiosko_platform.contracts.contract import Column, Contract, split_path
from kiosko_platform.contracts.declared import header_key
from kiosko_platform.contracts.loading import load_contract
from kiosko_platform.contracts.sources.file_pattern import day_in, hour_of
from kiosko_platform.errors import KioskoError, UnreadableError, naming
from kiosko_platform.gate.content_fingerprint import originals, outline
from kiosko_platform.gate.inputs import CheckNote, Delivery, ValidationContext
from kiosko_platform.gate.quarantine import quarantine_schema
from kiosko_platform.gate.validate import ValidationResult, validate
from kiosko_platform.gate.verdict import Verdict
from kiosko_platform.readers.casting.values import typed
from kiosko_platform.readers.chunks import Cells
from kiosko_platform.readers.registry import Content, format_of
from kiosko_platform.sources.manifest import modified_at, parse_time, stated_arrival
from kiosko_platform.sources.zip_file import split_name, unpacked
from kiosko_platform.storage.parquet import Write, parquet_writer, scan_parquet

Data = str | Content
_any_text = partial(Column, type="string", pattern="(?s).*")  # In a reference, "Total" is a key like any other.


class GateResult(Verdict):
    """The verdict, with both frames."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    clean: pl.DataFrame = Field(exclude=True, repr=False)
    quarantine: pl.DataFrame = Field(exclude=True, repr=False)

    def __repr__(self) -> str:
        counts = f"{self.dataset}: {self.rows:,} read, {self.accepted:,} accepted, {self.quarantined:,} quarantined"
        return "\n".join([counts, *(f"{each.check:13} {each.status}  {each.detail}" for each in self.results)])

    __str__ = __repr__


def run_full_gate(
    data: Data | Sequence[Data],
    contract: Contract | str | Path,
    *,
    references: Mapping[str, Data] | None = None,
    as_of: datetime | str | None = None,
) -> GateResult:
    """Judge a file, a Polars frame, or a list of them as one day.

    `references` gives a file or frame for each table that the contract refers to. `as_of` overrides the arrival,
    which for a frame is now. Raises KioskoError where it can't judge: bad rows are a verdict, not an error.
    """
    contract = contract if isinstance(contract, Contract) else load_contract(contract)
    clean, held = [schema_of(contract).to_frame()], [quarantine_schema(contract).to_frame()]
    contents = [data] if isinstance(data, Data) else data
    verdict = check(contents, contract, references or {}, as_of, clean.append, held.append).verdict
    return GateResult(**dict(verdict), clean=pl.concat(clean), quarantine=pl.concat(held))


def check(
    data: Sequence[Data],
    contract: Contract,
    references: Mapping[str, Data],
    as_of: datetime | str | None,
    accept: Write,
    hold: Write,
    sensitive: frozenset[str] = frozenset(),
) -> ValidationResult:
    contents = [Path(each) if isinstance(each, str) else each for each in data]
    paths = [content for content in contents if isinstance(content, Path)]
    if absent := [path for path in paths if not path.is_file()]:
        raise KioskoError(f"{absent[0]} is not a file. Check the path.")
    tables = _References({table: _given(table, references) for table in dict(contract.references)}, contract)
    with tempfile.TemporaryDirectory() as folder:
        given = sorted(_deliveries(contents, contract, as_of, Path(folder)), key=lambda each: each.sequence)
        names = [each.name for each in given]
        copies = {} if contract.delivers == "changes" else _copies([each.content for each in given], contract)
        notes = [CheckNote("volume", f"{names[n]} is a copy of {names[m]}, and counts once") for n, m in copies.items()]
        deliveries = [delivery for n, delivery in enumerate(given) if n not in copies]
        checked = {
            name: _checked(name, references, contract) for name in other_tables(contract.checks, contract.dataset)
        }
        context = ValidationContext(
            _day(paths, contract), tables, sensitive=sensitive, notes=notes, check_tables=checked
        )
        result = validate(contract, deliveries, context, accept, hold)
    if result.unreadable and not result.files:
        raise UnreadableError("\n".join(result.unreadable.values()))
    return result


def _deliveries(
    contents: Sequence[Content], contract: Contract, as_of: datetime | str | None, folder: Path
) -> Iterator[Delivery]:
    """One for each frame, file and data file in a zip file. Those are unpacked into the folder."""
    names = [content.name for content in contents if isinstance(content, Path)]
    has_namesakes = len(set(names)) < len(names)
    for content in contents:
        arrival = _arrival(content, contract, as_of)
        if not isinstance(content, Path):
            yield Delivery("frame", content, arrival)
            continue
        with naming(content):
            files = unpacked(content, folder, contract.source.files or "")
        sequence: tuple[float, ...] = ()
        if contract.delivers == "changes" and not contract.sequence_by:
            sequence = hour_of(PurePath(contract.source.files or "").name, content.name) or 0, arrival.timestamp()
        for name, path in files.items():
            yield Delivery(str(content.parent / name) if has_namesakes else name, path, arrival, sequence=sequence)


@contextmanager
def output_files(folder: Path | None, contract: Contract) -> Iterator[tuple[Write, Write]]:
    """Writers for `clean.parquet` and `quarantine.parquet`, which are owner-only and appear whole or not at all."""
    if folder is None:
        yield (lambda _: None), (lambda _: None)
        return
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as aside:
        clean, held = Path(aside, "clean.parquet"), Path(aside, "quarantine.parquet")
        with (
            parquet_writer(clean, schema_of(contract), statistics=False) as accept,
            parquet_writer(held, quarantine_schema(contract), statistics=False) as hold,
        ):
            yield accept, hold
        for path in (clean, held):
            path.chmod(0o600)
            path.replace(folder / path.name)


def _copies(contents: Sequence[Content], contract: Contract) -> dict[int, int]:
    """The place in the list of each file that repeats an earlier one, and of that one."""
    paths = {n: content for n, content in enumerate(contents) if isinstance(content, Path)}
    sizes, first, copies = Counter(path.stat().st_size for path in paths.values()), dict[str, int](), {}
    for n, path in paths.items():
        with suppress(PermissionError):  # The gate will say so.
            if sizes[path.stat().st_size] > 1 and (original := first.setdefault(sha256_of(path), n)) != n:
                copies[n] = original
    if contract.keys or len(paths) < 2:
        return copies
    rest = {n: (path, outline(path, contract)) for n, path in paths.items() if n not in copies}
    return copies | originals(rest, contract)


def _arrival(content: Content, contract: Contract, as_of: datetime | str | None) -> datetime:
    if as_of:
        return parse_time(as_of, contract.source.timezone)
    if not isinstance(content, Path):
        return datetime.now(UTC)
    with naming(content):
        return stated_arrival(content, contract.source.timezone) or modified_at(content)


def _day(paths: Sequence[Path], contract: Contract) -> date | None:
    days = {day_in(split_name(contract.source.files or "")[0], path) for path in paths}
    return days.pop() if len(days) == 1 else None


def _given(table: str, references: Mapping[str, Data]) -> Data:
    for name, data in references.items():
        if name.lower() == table.lower():
            return data
    raise KioskoError(
        f"The contract refers to {table}. Give kiosko check --ref {table}=FILE or run it in the project, "
        f'and give run_full_gate references={{"{table}": FILE_OR_FRAME}}.'
    )


def _checked(table: str, references: Mapping[str, Data], contract: Contract) -> pl.LazyFrame:
    """A table that a check reads. A frame or a Parquet file keeps its types, and other files' are inferred."""
    from kiosko_platform.gate.named.reference_files import names_in_checks, with_types

    data = _given(table, references)
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy()
    if Path(data).suffix.lower() == ".parquet" and Path(data).is_file():
        return scan_parquet(data)
    columns = [_any_text(name=name, optional=True) for name in names_in_checks(contract)]
    text, header = _read_reference(table, data, columns, contract)
    present = set(map(header_key, header))
    own = {name: contract.by_header[key] for name in text.columns if (key := header_key(name)) in contract.by_header}
    text = _in_own_notation(text, own, data, contract)
    return with_types(text[[name for name in text.columns if header_key(name) in present]], contract).lazy()


def _in_own_notation(text: pl.DataFrame, columns: Mapping[str, str], data: Data, contract: Contract) -> pl.DataFrame:
    """A text file's column is likely written as the contract's own that it is compared with, if all of it can be."""
    if isinstance(data, Path | str) and format_of(Path(data)) in ("csv", "tsv"):
        for name in (name for name in columns if text[name].dtype == pl.String):
            column = contract.by_name[columns[name]].model_copy(update={"name": name})
            values = typed(Cells(text[[name]]), [column], contract.source)[name]
            if values.null_count() == text[name].null_count():
                text = text.with_columns(values)
    return text


class _References(dict[str, pl.LazyFrame]):
    """Each table is read when the rules first ask for it, which is while the delivery has its first reading."""

    def __init__(self, given: Mapping[str, Data], contract: Contract) -> None:
        self.given, self.contract = given, contract

    def __missing__(self, table: str) -> pl.LazyFrame:
        return self.setdefault(table, _reference(table, self.given[table], self.contract))


def _reference(table: str, data: Data, contract: Contract) -> pl.LazyFrame:
    """The needed columns of a reference table, read as strictly as a delivery is."""
    targets = (name for key in contract.foreign_keys if key.table == table for name in key.targets)
    columns = {name: _any_text(name=name) for name in targets}
    for column in contract.columns:
        if column.references and (path := split_path(column.references))[0] == table:
            columns[path[1]] = _any_text(name=path[1])
        if column.baseline and (path := split_path(column.baseline.from_ or ""))[0] == table:
            columns[column.baseline.by] = _any_text(name=column.baseline.by)
            columns[path[1]] = Column(name=path[1], type="decimal", scale=18)
    own = {to: name for key in contract.links if key.table == table for name, to in key.pairs}
    text = _read_reference(table, data, list(columns.values()), contract)[0]
    return _in_own_notation(text, own, data, contract).lazy()


def _read_reference(
    table: str, data: Data, columns: list[Column], contract: Contract
) -> tuple[pl.DataFrame, list[str]]:
    """Its rows and its header."""
    needed: dict[str, object] = {"dataset": table, "owner": contract.owner, "schema": columns}
    needed["source"] = {"null_values": contract.source.null_values}
    terms = Contract.model_validate(needed)
    rows = [schema_of(terms).to_frame()]
    try:
        read = check([data], terms, {}, None, rows.append, lambda _: None)
    except UnreadableError as error:
        if "source." not in str(error):  # Only advice to set a source key would mislead.
            raise
        raise UnreadableError(
            f"{error}\nThat is the reference table {table}, which this contract's source doesn't describe. "
            "Save it as plain UTF-8, or give it a contract of its own in a project."
        ) from None
    if read.verdict.quarantined:
        raise KioskoError(f"The reference table {table} has rows that can't be read: {read.verdict['validity'].detail}")
    return pl.concat(rows), [name for file in read.files.values() for name in file.header]
