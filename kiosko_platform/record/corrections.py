"""What people decided about quarantined rows. A correction belongs to the delivered record, on every run."""

import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from functools import lru_cache
from typing import Literal

from kiosko_platform.contracts.declared import digest
from kiosko_platform.record.partition import Partition
from kiosko_platform.storage.workspace import day_named, partition_name
from kiosko_platform.stored_model import StoredModel

Row = dict[str, str | None]
Action = Literal["edit", "discard", "waive"]


class RecordLocator(StoredModel):
    """A record, described so that it can be found again in a file that was sent anew."""

    delivered: Row
    occurrence: int
    of: int
    """How many records of the file have that very text."""
    sheet: str | None = None
    """The one that the contract named."""


class Correction(StoredModel):
    """The file and the columns go by their ids."""

    file: str
    sha256: str
    line: int
    place: RecordLocator
    action: Action
    values: Row
    who: str
    time: datetime
    reason: str
    waived: list[str] = ["accuracy", "uniqueness"]
    """For a waiver, the checks that its record failed when someone looked at it. It passes only those."""


def corrections(partition: Partition) -> list[Correction]:
    return partition.workspace.load(list[Correction], "records", *_path(partition)) or []


def save_corrections(partition: Partition, stored: list[Correction]) -> None:
    if stored:
        partition.workspace.save(list[Correction], stored, "records", *_path(partition))
    else:
        partition.workspace.target("records", *_path(partition)).unlink(missing_ok=True)


def _path(partition: Partition) -> tuple[str, str, str]:
    return "corrections", partition.log.id, f"{partition_name(partition.day)}.json"


def row_id(day: date | None, file: str, sha256: str, line: int) -> str:
    """A letter, so that no spreadsheet takes it for a number, then the day, the line, the file's tag and a check."""
    return f"r{partition_name(day).replace('-', '')}-{line}-{_tag(file, sha256)}{digest(file, sha256, line)[:4]}"


@lru_cache(maxsize=64)
def _tag(file: str, sha256: str) -> str:
    return digest(file, sha256)[:6]


def day_in_row_id(text: str) -> date | Literal[False] | None:
    """False if the text is no row id."""
    found = re.fullmatch(r"r(all|[0-9]{8})-[0-9]{1,10}-[0-9a-f]{10}", text)
    try:
        return day_named(found[1]) if found else False
    except ValueError:
        return False


def lines_in_row_ids(ids: Iterable[str], day: date | None, checksums: Mapping[str, str]) -> dict[str, list[int]]:
    """The lines that the ids stand for in each of these files. An id of any other content is left out."""
    by_tag: dict[str, dict[str, int]] = {}
    for text in ids:
        by_tag.setdefault(text[-10:-4], {})[text] = int(text.split("-")[1])
    return {
        file: [line for text, line in by_tag.get(_tag(file, sha), {}).items() if text == row_id(day, file, sha, line)]
        for file, sha in checksums.items()
    }
