"""Recognise files that were cut short. In the place of whole ones, they would delete the rows that they lack."""

import re
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from kiosko_platform.contracts.contract import RowCount
from kiosko_platform.gate.inputs import CheckNote, file_failure
from kiosko_platform.ingest.write_modes.senders import present_names, sender_of
from kiosko_platform.readers.chunks import FAULT
from kiosko_platform.readers.registry import format_of, open_content
from kiosko_platform.readers.text import is_gzip
from kiosko_platform.record.entries import Received
from kiosko_platform.record.partition import Partition

_FEWEST_ROWS = 100
"""A smaller table may well halve from one day to the next."""
_UNFINISHED = re.compile(r"never closed|not a JSON object|has (?P<has>\d+) fields where the file has (?P<needs>\d+)")


class CountedFile(NamedTuple):
    partition: Partition
    delivery: Received
    rows: int
    held: int = 0
    """Of those rows. A published file counts only the rest."""

    @property
    def name(self) -> str:
        return self.partition.state.names[self.delivery.file]

    @property
    def sender(self) -> str:
        return sender_of(self.partition, self.delivery.file)

    @property
    def path(self) -> Path:
        return self.partition.copy_path(self.delivery)


def published_files(partition: Partition) -> list[CountedFile]:
    version, deliveries = partition.record and partition.record.published, partition.state.deliveries
    files = partition.live(version.files) if version else []
    return [CountedFile(partition, deliveries[file.file, file.sha256], file.accepted) for file in files]


def cut_short(files: list[CountedFile], earlier: list[CountedFile], limits: RowCount) -> dict[str, CheckNote]:
    """By name, those of the files that lack too many of the earlier ones' rows. An empty one is meant to."""
    before, now = ({each.sender: each for each in side} for side in (earlier, files))
    pairs = [(before[old], now[new]) for old, new in (present_names(before, now) or {}).items()]
    had = sum(old.rows for old, new in pairs if new.rows) if pairs else sum(each.rows for each in earlier)
    has, found = sum(each.rows for each in files), {}
    if had >= _FEWEST_ROWS and has < had / 2 and limits.min is None and not limits.learn_weeks:
        whole = {new.name for old, new in pairs if new.rows >= old.rows}
        halved = (each for each in files if each.rows and each.name not in whole)
        found = _failures(halved, f"leaves under half of the rows, {has:,} of {had:,}", "set sla.row_count.min")
    # Where the names tell nothing, all the files are compared with all the earlier ones.
    for group in [([old], [new]) for old, new in pairs] or [(earlier, files)]:
        found |= broken_off(*group)
    return found


def broken_off(earlier: list[CountedFile], files: list[CountedFile]) -> dict[str, CheckNote]:
    """An editor may drop the last line break too. So the last record must be torn as well, or many rows be gone."""
    had, has = (sum(each.rows for each in side) for side in (earlier, files))
    earlier, lacks_rows = [each for each in earlier if each.rows], has - sum(each.held for each in files) < had - 1
    broken = [each for each in files if lacks_rows and each.rows and _ends_a_line(each.path) is False]
    if had < _FEWEST_ROWS or has >= 0.9 * had or not all(_ends_a_line(each.path) for each in earlier):
        broken = [each for each in broken if _is_torn(each, earlier)]
    return _failures(broken, "stops in the middle of a line", "end it with a line break")


def _failures(files: Iterable[CountedFile], sign: str, remedy: str) -> dict[str, CheckNote]:
    text = f"{sign}, so it seems cut short. Its rows don't count, and it replaces nothing. If it is whole, {remedy}"
    return {each.name: file_failure("volume", each.name, f"{each.name} {text}") for each in files}


def _ends_a_line(path: Path) -> bool | None:
    """None for a format that can't be read at all once it is cut. A JSON array's bracket ends its last line."""
    if not path.is_file() or is_gzip(path) or format_of(path) in ("excel", "parquet"):
        return None
    end = _last_bytes(path)
    return end.endswith((b"\n", b"\r")) or (format_of(path) == "json_lines" and end.endswith(b"]"))


def _is_torn(file: CountedFile, earlier: list[CountedFile]) -> bool:
    """Whether the last record lacks its end, and is no footer."""
    if _last_lines(file.path)[-1] == b" " and file.delivery.sha256 in file.partition.state.erased_lines:
        return all(_ends_a_line(each.path) for each in earlier)  # An erasure has left no more of it.
    if _is_footer(file.path, [each.path for each in earlier if each.path.is_file()]):
        return False
    contract = file.partition.contract_for(file.delivery.sha256).contract
    with ExitStack() as opened:
        chunks = deque(open_content(file.path, contract, opened).chunks, maxlen=1)
        faults = [fault for chunk in chunks for fault in chunk(list(contract.by_name)).text[FAULT].tail(1)]
    found = _UNFINISHED.search("".join(filter(None, faults)))
    return bool(found and (not found["has"] or int(found["has"]) < int(found["needs"])))


def _is_footer(path: Path, earlier: list[Path]) -> bool:
    """Whether the last line starts unlike those before it, or has the first word and separators of an earlier one."""

    def start(line: bytes) -> bytes:
        return re.sub(rb"\d+", b"9", re.sub(rb"[A-Za-z\x80-\xff]+", b"a", re.split(rb"[,;|\t]", line)[0]))

    def form(line: bytes) -> tuple[list[bytes], list[bytes]]:
        return re.findall(rb"[A-Za-z]+", line)[:1], re.findall(rb'[,;|\t"{}]', line)

    *before, last = _last_lines(path)
    is_unlike = len(before) > 1 and not any(start(line).startswith(start(last)) for line in before[1:])
    return is_unlike or form(last) in (form(_last_lines(each)[-1]) for each in earlier)


def _last_lines(path: Path) -> list[bytes]:
    """The first is the header, or only the end of a line."""
    return re.split(rb"[\r\n]+", _last_bytes(path).rstrip(b"\r\n"))


def _last_bytes(path: Path) -> bytes:
    """Without the zeros of UTF-16."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4096, 0))
        return file.read().replace(b"\0", b"")
