"""Find where one person's rows are."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import polars as pl

from kiosko_platform.checksum import sha256_of
from kiosko_platform.contracts.tables import quarantine_name
from kiosko_platform.errors import UnreadableError
from kiosko_platform.ingest.correcting import by_name
from kiosko_platform.ingest.intake.erasure_matcher import ErasureMatcher
from kiosko_platform.ingest.intake.redaction import is_rewritable
from kiosko_platform.ingest.intake.shared_files import held_by, legal_holds, sharing_files, sheets_of
from kiosko_platform.ingest.write_modes.remains import Remains
from kiosko_platform.readers.chunks import FILE, LINE, RECORD
from kiosko_platform.readers.header import match_header
from kiosko_platform.readers.registry import header_of
from kiosko_platform.record.corrections import Correction, corrections
from kiosko_platform.record.days import PartitionVersion, records
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.discovery import source_for
from kiosko_platform.sources.file_names import copy_path, is_ignored
from kiosko_platform.sources.manifest import MANIFEST_SUFFIX
from kiosko_platform.sources.zip_file import is_zip, open_archive
from kiosko_platform.storage.parquet import scan
from kiosko_platform.storage.tables import current_partitions, partition_path
from kiosko_platform.storage.workspace import Workspace, day_named, partition_name


@dataclass(frozen=True)
class Found:
    place: str
    rows: int | None
    """None where the place couldn't be searched."""
    note: str = ""
    """Why Kiosko can't remove them, or for referring rows, their keys."""


def in_quarantine(matcher: ErasureMatcher, held: pl.DataFrame, version: PartitionVersion | None) -> pl.Series:
    found = matcher.in_text(held) & held[RECORD].is_null()
    headers = {file.name: file.header for file in version.files} if version else {}
    for (file,), malformed in held.filter(pl.col(RECORD).is_not_null()).group_by(FILE):
        lines = matcher.in_malformed(malformed, headers.get(file, list(matcher.contract.by_name)))[LINE]
        found |= (held[FILE] == file) & held[LINE].is_in(lines.implode())
    return found


def in_corrections(partition: Partition, matcher: ErasureMatcher, stored: Sequence[Correction]) -> list[Correction]:
    """Those that hold the person, as delivered or as corrected."""
    if not stored:
        return []
    record, names = partition.record, partition.state.names
    version = record.latest if record else None
    schema = dict.fromkeys([*matcher.contract.by_name, RECORD, FILE], pl.String)
    texts = [
        by_name(cells, partition.contract_with_ids) | {FILE: names.get(each.file, each.file)}
        for each in stored
        for cells in (each.place.delivered, each.values)
    ]
    lines = pl.col(RECORD).str.count_matches("[\r\n]").fill_null(0) + 1
    rows = pl.DataFrame(texts, schema=schema).with_columns((lines.cum_sum() - lines).alias(LINE))
    found = in_quarantine(matcher, rows, version)
    return list(compress(stored, found.gather_every(2) | found.gather_every(2, offset=1)))


def search(workspace: Workspace, matcher: ErasureMatcher) -> list[Found]:
    """The places that hold the person's rows of the dataset."""
    searches = _in_files, _in_others_copies, _in_strays, _in_warehouse
    return [place for each in searches for place in each(workspace, matcher) if place.rows != 0]


def _in_files(workspace: Workspace, matcher: ErasureMatcher) -> Iterator[Found]:
    contract, dataset = matcher.contract, Partition(workspace, matcher.contract.dataset, None)
    note = "rewriting it would lose its formulas, formats or types: delete it, as Kiosko keeps its other rows"
    holds = legal_holds(dataset)
    with source_for(workspace, contract) as source:
        for item in source.discover() if contract.source.is_landing else ():
            place, partition = workspace.label(workspace.path("landing", item.name)), dataset.on(item.day)
            with workspace.disk.scratch() as folder:
                try:
                    path = source.fetch(item, folder).path if is_zip(str(item.path)) else Path(str(item.path))
                    sha256 = partition.state.original_checksum(item.name, _checksum(path))
                    count = _count_in_file(matcher.for_content(partition, sha256), path)
                    why = "" if is_rewritable(path) else note
                    if holder := held_by(holds, item.name):
                        why = f"the legal hold of {holder} keeps it"
                    yield Found(place, count, why)
                except UnreadableError as error:
                    yield _unsearched(place, error)
    for path in sorted(workspace.path("deliveries", workspace.dataset_ids[contract.dataset]).glob("*/*")):
        try:
            own = matcher.for_content(dataset.on(day_named(path.parent.name)), path.name.partition(".")[0])
            yield Found(workspace.label(path), _count_in_file(own, path))
        except UnreadableError as error:
            yield _unsearched(workspace.label(path), error)


def _count_in_file(matcher: ErasureMatcher, path: Path) -> int:
    return len(matcher.spans_in(path)) + matcher.count_on(path, sheets_of(path, matcher.contract)[1])


def _in_others_copies(workspace: Workspace, matcher: ErasureMatcher) -> Iterator[Found]:
    """Each dataset that reads a file has a copy of all of it, with the columns and sheets that it doesn't read."""
    for other in sharing_files(Partition(workspace, matcher.contract.dataset, None)):
        for path in sorted(workspace.path("deliveries", other.log.id).glob("*/*")):
            contract = other.on(day_named(path.parent.name)).contract_for(path.name.partition(".")[0]).contract
            place, note = workspace.label(path), f"{other.dataset} reads those rows too, so forget them there"
            with suppress(UnreadableError):  # It is no file of this dataset.
                read, unread = sheets_of(path, contract)
                if read or unread:
                    yield Found(place, matcher.count_on(path, read), note)
                    yield Found(place, matcher.count_on(path, unread))
                else:
                    yield Found(place, len(matcher.spans_in(path)), note)


def _checksum(path: Path) -> str:
    try:
        return sha256_of(path)
    except OSError:  # Reading it will say why.
        return ""


def _unsearched(place: str, error: UnreadableError) -> Found:
    return Found(place, None, f"couldn't be searched, as it {str(error).rstrip('.')}")


def _in_strays(workspace: Workspace, matcher: ErasureMatcher) -> Iterator[Found]:
    """Backups, unfinished transfers and misnamed files that read as this dataset. They aren't Kiosko's to rewrite."""
    sources = [source_for(workspace, contract) for contract in workspace.project.contracts.values()]
    taken = {workspace.path("landing", item.name) for source in sources for item in source.discover() if item.path}
    note = "it fits no contract's source.files: delete it, or remove the rows by hand"
    for folder in (workspace.path("landing"), workspace.disk.data / "intruders"):
        for path in sorted(set(folder.rglob("*")) - taken):
            if path.is_file() and not path.name.endswith(MANIFEST_SUFFIX):
                for place, content in _contents(workspace, path, taken):
                    try:
                        yield Found(workspace.label(place), len(matcher.spans_in(content)), note)
                    except UnreadableError as error:
                        if not is_ignored(place.name) and _resembles(content, matcher):
                            why = f"couldn't be searched, as it {str(error).partition('. ')[0]}, and {note}"
                            yield Found(workspace.label(place), None, why)


def _resembles(path: Path, matcher: ErasureMatcher) -> bool:
    """Whether a file that the contract can't read may be the dataset's, in another encoding or from before a column.

    It then has the person's column, and half of the required ones. Any bytes read as Latin-1.
    """
    contract = matcher.contract
    columns = tuple(each.model_copy(update={"optional": each.name not in matcher.columns}) for each in contract.columns)
    is_encoded = False
    for encoding in (contract.source.encoding, "latin-1"):
        source = contract.source.model_copy(update={"encoding": encoding})
        try:
            header = header_of(path, contract.model_copy(update={"columns": columns, "source": source}))
            return 2 * len(match_header(header, contract).missing) <= sum(
                not each.optional for each in contract.columns
            )
        except UnreadableError as error:  # Latin-1 can't show a heading in another script.
            headings = "".join(heading for each in columns for heading in (each.name, *each.aliases))
            is_encoded = "source.encoding" in str(error) or (is_encoded and not headings.isascii())
    return is_encoded


def _contents(workspace: Workspace, path: Path, taken: Container[Path]) -> Iterator[tuple[Path, Path]]:
    """Yield a file, or each member of a zip file that is no delivery: where it is, and a path to read it from."""
    if not is_zip(path.name):
        yield path, path
        return
    with suppress(UnreadableError), open_archive(path) as archive:
        for member in (member for member in archive.names if path / member not in taken):
            with suppress(UnreadableError), workspace.disk.scratch() as folder:
                archive.unpack(member, copy := copy_path(folder, member))
                yield path / member, copy


def _in_warehouse(workspace: Workspace, matcher: ErasureMatcher) -> Iterator[Found]:
    name = matcher.contract.dataset
    remains = Remains(Partition(workspace, name, None))
    yield Found(workspace.label(remains.rows_path), remains.count(matcher))
    for day in current_partitions(workspace, workspace.project.tables[name]):
        yield Found(workspace.label(path := partition_path(workspace, name, day)), count_in(matcher, path))
    for day, record in records(workspace, name).items():
        partition = Partition(workspace, name, day)
        if (path := partition_path(workspace, quarantine_name(name), day)).exists():
            held = in_quarantine(matcher, scan(path).collect(), record.latest)
            yield Found(f"quarantine of {partition_name(day)}", int(held.sum()))
        own = in_corrections(partition, matcher, corrections(partition))
        yield Found(f"corrections of {partition_name(day)}", len(own))


def count_in(matcher: ErasureMatcher, path: Path) -> int:
    return int(matching(matcher, path).sum()) if path.exists() else 0


def matching(matcher: ErasureMatcher, path: Path) -> pl.Series:
    """For each row of a table's partition, whether it is the person's."""
    rows = scan(path)
    names = rows.collect_schema().names()
    return matcher.in_values(rows.select([name for name in matcher.columns if name in names] or names[:1]).collect())
