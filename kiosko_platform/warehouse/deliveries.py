"""Which files a day is judged on, and which of their rows are published already. What is published stays published."""

from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import KioskoError, UnreadableError
from kiosko_platform.gate.formats.chunks import FILE, LINE, RECORD
from kiosko_platform.gate.formats.opening import read_text
from kiosko_platform.gate.inputs import Delivery, Remark
from kiosko_platform.warehouse.arrivals import Arrival, arrivals, known_arrival
from kiosko_platform.warehouse.corrections import Correction, as_frame, attached, corrections
from kiosko_platform.warehouse.days import DayRecord, JudgedFile, judged_path
from kiosko_platform.warehouse.intake import Intake, is_kept, raw_path
from kiosko_platform.warehouse.store import Store
from kiosko_platform.warehouse.surroundings import damaged_parts, standing_editions
from kiosko_platform.warehouse.tables import scan

_TEXT = "text"


@dataclass
class Selection:
    arrivals: dict[str, Arrival]
    copies: dict[str, str]
    remarks: list[Remark]


@dataclass
class Day:
    """One dataset's day, as it was before this run."""

    store: Store
    contract: Contract
    day: date | None
    before: DayRecord | None
    rejudge: bool
    asked: datetime | None

    def __post_init__(self) -> None:
        standing = self.before and self.before.standing
        self.standing = {file.name: file for file in standing.files if not file.copy_of} if standing else {}
        self.damaged = damaged_parts(self.store, self.contract, self.day, self.rejudge)
        self.corrected: dict[str, list[Correction]] = {}
        for correction in corrections(self.store, self.contract.dataset, self.day):
            self.corrected.setdefault(correction.file, []).append(correction)

    def select(self, intake: Intake, unusable: dict[str, Remark]) -> Selection:
        """The landed files, and the last good version of each that has vanished or can't be used."""
        remarks = list(unusable.values())
        landed = {name: arrival for name, arrival in intake.arrivals.items() if name not in unusable}
        # A snapshot is what is there now, so a file that has replaced another takes its place.
        known = {file.sha256 for file in self.standing.values()}
        replaced = not self.day and any(n not in self.standing and a.sha256 not in known for n, a in landed.items())
        files = {}
        for name in dict.fromkeys([*self.standing, *landed]):
            if name in landed:
                files[name] = landed[name]
            elif name in unusable or not replaced:
                files[name] = self.last_good(self.standing[name])
                if name not in unusable:
                    remarks.append(Remark("volume", f"{name} is gone, and its last good version stays"))
        copies = self.copies_among(files, intake)
        remarks += [Remark("volume", f"{name} is a copy of {of}, and counts once") for name, of in copies.items()]
        chosen = {name: arrival for name, arrival in files.items() if name not in copies}
        notes = dict.fromkeys(arrival.note for arrival in chosen.values() if not self.asked)
        return Selection(chosen, copies, remarks + [Remark("freshness", note) for note in notes if note])

    def copies_among(self, files: dict[str, Arrival], intake: Intake) -> dict[str, str]:
        """Of files with one content, the original is the one that is published, or else the one that came first."""
        # A copy stays one when its original is corrected, or the old rows would come back.
        copies = {
            name: original
            for name, original in (self.before.copies if self.before else {}).items()
            if self.before and original in files and name in files and self.before.seen[name] == intake.seen.get(name)
        }
        originals: dict[str, str] = {}
        for file in sorted(files.values(), key=lambda f: (f.name not in self.standing, f.time, len(f.name), f.name)):
            if file.name not in copies and originals.setdefault(file.sha256, file.name) != file.name:
                copies[file.name] = originals[file.sha256]
        return dict(sorted(copies.items()))

    def last_good(self, file: JudgedFile) -> Arrival:
        arrival = known_arrival(self.store, self.contract.dataset, self.day, file.name, file.sha256)
        if not arrival or not is_kept(self.store, self.contract, self.day, file.name, file.sha256):
            raise KioskoError(f"{file.name} is unusable, and so is its stored copy. Nothing changed: deliver it again.")
        return arrival

    def deliveries(self, files: dict[str, Arrival]) -> list[Delivery]:
        elsewhere = self.published_elsewhere(files) if self.day and self.contract.event_column else {}
        return [self.delivery(arrival, elsewhere.get(arrival.sha256)) for arrival in files.values()]

    def published_elsewhere(self, files: dict[str, Arrival]) -> dict[str, date]:
        """The other day that has published each content, by its checksum."""
        dataset = self.contract.dataset
        found: dict[str, date] = {}
        own = {file.sha256: self.raw(file) for file in files.values()}
        for day, edition in standing_editions(self.store, dataset).items():
            published = [file for file in edition.files if file.accepted and day != self.day]
            found |= {file.sha256: day for file in published}
            # Its file may have been corrected since, and with no key nothing else would stop the other rows.
            for old in arrivals(self.store, dataset, day) if published and not self.contract.keys else ():
                if old.sha256 in own and old.sha256 not in found:
                    paths = [raw_path(self.store, self.contract, day, f.name, f.sha256) for f in published]
                    if self.shares_records(own[old.sha256], paths):
                        found[old.sha256] = day
        return found

    def shares_records(self, path: Path, others: list[Path]) -> bool:
        try:
            own = self.texts(path)
            return any(own.join(self.texts(other), on=_TEXT, how="semi").height for other in others if other.exists())
        except UnreadableError:
            return False

    def raw(self, file: Arrival | JudgedFile) -> Path:
        return raw_path(self.store, self.contract, self.day, file.name, file.sha256)

    def texts(self, path: Path) -> pl.DataFrame:
        """Each record's line, and a hash of its text."""
        text = pl.struct(*self.contract.by_name, RECORD).hash().alias(_TEXT)
        none = pl.DataFrame(schema={LINE: pl.UInt32, _TEXT: pl.UInt64})
        return pl.concat([none, *(rows.select(LINE, text) for rows in read_text(path, self.contract))])

    def delivery(self, arrival: Arrival, copy_of: date | None) -> Delivery:
        earlier = None if self.rejudge else self.standing.get(arrival.name)
        changed = bool(earlier and earlier.sha256 != arrival.sha256)
        try:
            fixes = self.corrections(arrival)
            unsettled = self.unsettled(earlier, arrival) if earlier and earlier.accepted else None
        except UnreadableError:  # The gate will say why.
            fixes, unsettled = {}, None
        published_as_it_is = unsettled is not None and not changed
        return Delivery(
            name=arrival.name,
            content=self.raw(arrival),
            arrival=self.asked or arrival.time,
            fresh_at=None if self.asked else arrival.fresh_at,
            unsettled=unsettled,
            changed=changed,
            corrections=as_frame(fixes, self.contract),
            copy_of=None if published_as_it_is else copy_of,
            erased=len(arrival.erased_lines),
        )

    def corrections(self, file: Arrival | JudgedFile) -> dict[int, Correction]:
        return attached(self.corrected.get(file.name, ()), self.contract, file.name, file.sha256, self.raw(file))

    @cached_property
    def held_lines(self) -> dict[str, pl.Series] | None:
        """For each file, the lines in the standing edition's quarantine. None if that is damaged."""
        assert self.before and self.before.standing
        path = judged_path(self.store, self.contract.dataset, self.day, self.before.standing.quarantine)
        if path in self.damaged:
            return None
        # Every line of a held record, as those that a quote swallowed may yet become records of their own.
        lines = pl.int_ranges(LINE, pl.col(LINE) + 1 + pl.col(RECORD).str.count_matches("\r\n?|\n").fill_null(0))
        held = scan(path).select(FILE, lines).explode(LINE).cast({LINE: pl.UInt32}).collect()
        return {own[FILE][0]: own[LINE] for own in held.partition_by(FILE)}

    def unsettled(self, earlier: JudgedFile, arrival: Arrival) -> pl.Series | None:
        """The lines of the records that were not published. None if all are to be judged afresh."""
        if self.held_lines is None:
            return None
        held = self.held_lines.get(earlier.name, pl.Series(LINE, dtype=pl.UInt32))
        if earlier.sha256 == arrival.sha256:
            return held
        if self.day is None or not is_kept(self.store, self.contract, self.day, earlier.name, earlier.sha256):
            return None
        try:
            fixed = self.corrections(earlier)
            published = self.texts(self.raw(earlier)).filter(~pl.col(LINE).is_in([*held, *fixed]))
        except UnreadableError:  # The file was sent anew because the contract no longer fits the old one.
            return None
        # In a corrected file, a published record is one whose text is as it was, or whose correction still holds.
        applied = [fixed[line] for line in fixed.keys() - set(held) if fixed[line].action != "discard"]
        still = [line for line, correction in self.corrections(arrival).items() if correction in applied]
        return (
            self.texts(self.raw(arrival)).join(published, on=_TEXT, how="anti").filter(~pl.col(LINE).is_in(still))[LINE]
        )
