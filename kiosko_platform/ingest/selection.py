"""Choose the deliveries that a day is validated on, and mark the rows of theirs that are published already."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property, partial

import polars as pl

from kiosko_platform.errors import UnreadableError
from kiosko_platform.gate.inputs import CheckNote, Delivery
from kiosko_platform.ingest.correcting import corrected_cells, corrections_by_line
from kiosko_platform.ingest.duplicate_files import (
    TEXT,
    copies_of_other_days,
    copies_within_day,
    has_had_own_content,
    record_hashes,
    was_alike_by_chance,
)
from kiosko_platform.ingest.intake.hours import hour_of_file, missing_hours
from kiosko_platform.ingest.intake.receive import Receipt, stored_copy
from kiosko_platform.ingest.intake.recurrence import may_recur
from kiosko_platform.ingest.replay import held_lines, published_marks
from kiosko_platform.ingest.write_modes import write_mode_of
from kiosko_platform.readers.chunks import LINE
from kiosko_platform.readers.whole_file import as_published
from kiosko_platform.record.contracts import StoredContract
from kiosko_platform.record.corrections import Correction, corrections
from kiosko_platform.record.days import DayRecord, PartitionVersion, ValidatedFile
from kiosko_platform.record.entries import Received
from kiosko_platform.record.partition import Partition

_NO_LINES = pl.Series(LINE, dtype=pl.UInt32)


@dataclass
class Selection:
    """Files go by their ids."""

    inputs: dict[str, Received]
    deliveries: dict[str, Delivery]
    """The same, as the gate takes them."""
    copies: dict[str, tuple[str, str]]
    notes: list[CheckNote]


@dataclass
class Selector:
    partition: Partition
    contract: StoredContract
    """What the files are read by."""
    before: DayRecord | None
    others: Mapping[date, PartitionVersion]
    rejudge: bool
    as_of: datetime | None

    def __post_init__(self) -> None:
        self.state = self.partition.state
        self.version = self.before.published if self.before else None
        files = self.partition.live(self.version.files) if self.version else []
        self.published = {file.file: file for file in files if file.accepted or not file.copy_of}
        self.stored = corrections(self.partition)
        self._corrected = {each for correction in self.stored for each in (correction.file, correction.sha256)}

    def select(self, receipt: Receipt, unusable: Mapping[str, CheckNote]) -> Selection:
        """The present files, and the last good version of each that has vanished or can't be used."""
        names, notes = self.state.names, list(unusable.values())
        present = {file: each for file, each in receipt.present.items() if names[file] not in unusable}
        last_good = {file: self._last_good(each) for file, each in self.published.items() if file not in present}
        vanished = [each for file, each in last_good.items() if names[file] not in unusable]
        mode = write_mode_of(self.partition.contract)
        replaced, doubts = mode.replaced_files(self.partition, list(present.values()), vanished)
        notes += doubts
        notes += [
            CheckNote("volume", f"{names[each.file]} is gone, and its last good version stays")
            for each in vanished
            if each.file not in replaced
        ]
        offered = last_good | present
        files = {file: offered[file] for file in dict.fromkeys([*self.published, *present]) if file not in replaced}
        files = dict(sorted(files.items(), key=lambda item: mode.sequence_of(self.partition, item[1])))
        notes += missing_hours(self.partition, [*receipt.seen, *(names[file] for file in files)])
        copies = {}
        if mode.skips_copies:
            known, doubts = self._known_copies(files)
            copies = copies_within_day(self.partition, files, known, self.published, self._settled(files))
            notes += doubts
        notes += [self._about_copy(files[file], of) for file, of in copies.items()]
        inputs = {file: each for file, each in files.items() if file not in copies}
        if not self.as_of:
            notes += [CheckNote("freshness", text) for text in dict.fromkeys(e.note for e in inputs.values()) if text]
        elsewhere = copies_of_other_days(self.partition, inputs, self.others)
        if not self.partition.contract.event_column:  # A refused copy may be its own last good version.
            inputs = {file: each for file, each in inputs.items() if file not in elsewhere or file in present}
        deliveries = {file: self._delivery(each, elsewhere.get(file)) for file, each in inputs.items()}
        return Selection(inputs, deliveries, {file: (files[file].sha256, of) for file, of in copies.items()}, notes)

    def _about_copy(self, copy: Received, original: str) -> CheckNote:
        """An exporter that is stuck sends its last file again, and then that hour's own rows are missing."""
        partition, names = self.partition, [self.state.names[file] for file in (copy.file, original)]
        note = CheckNote("volume", f"{names[0]} is a copy of {names[1]}, and counts once")
        is_of_another_hour = hour_of_file(partition, names[0]) != hour_of_file(partition, names[1])
        if is_of_another_hour and not may_recur(partition.copy_path(copy), partition.contract):
            return replace(note, fails=True, cause="an hour's file is a copy of another hour's")
        return note

    def _known_copies(self, files: Mapping[str, Received]) -> tuple[dict[str, str], list[CheckNote]]:
        """The copies that stay copies, and what the verdict should say about a file that may have been one."""
        known, doubts, names = {}, [], self.state.names
        for file, (sha256, original) in self.before.copies.items() if self.before else ():
            if original in files and file in files and files[file].sha256 == sha256:
                was = self.published.get(original)
                has_changed = was and was.sha256 == sha256 != files[original].sha256
                if not (has_changed and was_alike_by_chance(self.partition, files[file], files[original])):
                    known[file] = original
                elif not has_had_own_content(self.partition, file, original):
                    text = (
                        f"{names[file]} was a copy of {names[original]}, which now has none of its keys, so its rows "
                        "are published. If it is a backup and no part of the snapshot, withdraw it"
                    )
                    doubts.append(CheckNote("validity", text, True, "a file that was a copy now has rows of its own"))
        return known, doubts

    def _settled(self, files: Mapping[str, Received]) -> set[str]:
        published = {(file, each.sha256) for file, each in self.published.items() if each.accepted and not self.rejudge}
        return {file for file, each in files.items() if (file, each.sha256) in published}

    def _last_good(self, file: ValidatedFile) -> Received:
        stored_copy(self.partition, file.file, file.sha256)
        return self.state.deliveries[file.file, file.sha256]

    def _delivery(self, received: Received, copy_of: date | None) -> Delivery:
        afresh = self.rejudge or bool(self.version and self.version.drops_unfit_rows)
        earlier, path = None if afresh else self.published.get(received.file), self.partition.copy_path(received)
        changed = bool(earlier and earlier.sha256 != received.sha256)
        try:
            fixes = corrected_cells(self._corrections(received), self.contract, path)
            unpublished = self._unpublished_lines(earlier, received) if earlier and earlier.accepted else None
        except UnreadableError:  # The gate will say why.
            fixes, unpublished = None, None
        published_as_it_is = unpublished is not None and not changed
        marks = published_marks(self.partition, earlier, self.contract) if earlier else {}
        return Delivery(
            name=self.state.names[received.file],
            content=path,
            arrival=self.as_of or received.time,
            fresh_at=None if self.as_of else received.fresh_at,
            unpublished_lines=unpublished,
            outliers=self._outliers(earlier, fixes) if earlier and not changed else None,
            changed=changed,
            rekeyed=bool(earlier and self.partition.contract_of(earlier).version_key != self.contract.version_key),
            corrections=fixes,
            sequence=write_mode_of(self.partition.contract).sequence_of(self.partition, received),
            copy_of=None if published_as_it_is else copy_of,
            erased=len(self.state.erased_lines.get(received.sha256, ())),
            as_published=partial(as_published, contract=self.contract.contract, marks=marks),
        )

    def _corrections(self, received: Received) -> dict[int, Correction]:
        if self._corrected.isdisjoint((received.file, received.sha256)):
            return {}
        path = self.partition.copy_path(received)
        return corrections_by_line(self.stored, self.contract, received.file, received.sha256, path)

    def _outliers(self, file: ValidatedFile, fixes: pl.DataFrame | None) -> pl.Series | None:
        lines = self._outlier_lines.get(file.name)
        return lines if lines is None or fixes is None else lines.filter(~lines.is_in(fixes[LINE].implode()))

    @cached_property
    def _outlier_lines(self) -> dict[str, pl.Series]:
        """There are none unless a day that the baselines were learned from has expired."""
        day, window = self.partition.day, self.contract.contract.learning_days
        expired = (other for other in self.partition.log.state().expired if other)
        if window and day and self.version and any(0 < (day - other).days <= window for other in expired):
            return held_lines(self.partition, self.version, "accuracy")
        return {}

    @cached_property
    def _held_lines(self) -> dict[str, pl.Series]:
        return held_lines(self.partition, self.version) if self.version else {}

    def _unpublished_lines(self, earlier: ValidatedFile, received: Received) -> pl.Series | None:
        """The lines of the records that were not published. None if all are to be validated afresh."""
        held = self._held_lines.get(earlier.name, _NO_LINES)
        if earlier.sha256 == received.sha256:
            return held
        old, contract = self.state.deliveries[earlier.file, earlier.sha256], self.contract.contract
        if not write_mode_of(self.partition.contract).keeps_unchanged_records or not self.partition.has_copy(old):
            return None
        try:
            fixed = self._corrections(old)
            published = record_hashes(self.partition.copy_path(old), contract)
        except UnreadableError:  # The file was sent anew because the contract no longer fits the old one.
            return None
        # In a corrected file, a published record is one whose text is as it was, or whose correction still holds.
        published = published.filter(~pl.col(LINE).is_in([*held, *fixed]))
        applied = {id(fixed[line]) for line in fixed.keys() - set(held) if fixed[line].action != "discard"}
        now_fixed = self._corrections(received)
        records = record_hashes(self.partition.copy_path(received), contract)
        unchanged = _first_occurrences(records.filter(~pl.col(LINE).is_in(list(now_fixed))), published)
        still = [line for line, correction in now_fixed.items() if id(correction) in applied]
        return records.filter(~pl.col(LINE).is_in(unchanged.implode()) & ~pl.col(LINE).is_in(still))[LINE]


def _first_occurrences(records: pl.DataFrame, published: pl.DataFrame) -> pl.Series:
    """The lines of the records that are among the published, each text only as often as it was published."""
    found = records.join(published.group_by(TEXT).len(), on=TEXT, maintain_order="left")
    if found[TEXT].n_unique() < found.height:
        found = found.filter(pl.int_range(pl.len()).over(TEXT) < pl.col("len"))
    return found[LINE]
