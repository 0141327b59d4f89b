"""Recognise a file of a snapshot or a dump that was cut short. It would delete the rows that it lacks."""

import os
from collections.abc import Sequence
from pathlib import Path

from kiosko_platform.gate.inputs import CheckNote, file_failure
from kiosko_platform.gate.validate import FileOutcome
from kiosko_platform.ingest.write_modes.senders import matchings, sender_of
from kiosko_platform.readers.registry import format_of
from kiosko_platform.readers.text import is_gzip
from kiosko_platform.record.days import PartitionVersion
from kiosko_platform.record.entries import Received
from kiosko_platform.record.partition import Partition

_FEWEST_ROWS = 100
"""A smaller table may well halve from one day to the next."""


def cut_files(
    partition: Partition, files: Sequence[tuple[Received, FileOutcome]], earlier: Partition, version: PartitionVersion
) -> dict[str, CheckNote]:
    """By name. `version` has the rows that these files would replace, and is that of `earlier`."""
    before = {sender_of(earlier, file.file): file for file in earlier.live(version.files)}
    now = {sender_of(partition, each.file): (each, outcome.rows) for each, outcome in files}
    lost_in_all = sum(file.accepted for file in before.values()) - sum(rows for _, rows in now.values())
    limits, found = partition.contract.sla.row_count, {}
    for sender, earlier_sender in max(matchings(before, now), key=len).items():
        (new, rows), old = now[sender], before[earlier_sender]
        has_moved_rows = lost_in_all < (old.accepted - rows) / 2  # As when an export is split into more parts.
        if old.accepted < _FEWEST_ROWS or not rows or has_moved_rows or old.sha256 == new.sha256:
            continue
        old_path = earlier.copy_path(earlier.state.deliveries[old.file, old.sha256])
        if rows < 0.9 * old.accepted and _ends_a_line(old_path) and _ends_a_line(partition.copy_path(new)) is False:
            sign, remedy = "stops in the middle of a line", "end it with a line break"
        elif rows < 0.5 * old.accepted and limits.min is None and not limits.learn_weeks:
            sign, remedy = "has lost over half of its rows", "set sla.row_count.min"
        else:
            continue
        name = partition.state.names[new.file]
        text = f"{name} {sign}, so it seems cut short and replaces nothing. If it is whole, {remedy}"
        found[name] = file_failure("volume", name, text)
    return found


def _ends_a_line(path: Path) -> bool | None:
    """None for a format that can't be read at all once it is cut."""
    if not path.is_file() or is_gzip(path) or format_of(path) in ("excel", "parquet"):
        return None
    with path.open("rb") as file:
        file.seek(-2, os.SEEK_END)
        return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))
