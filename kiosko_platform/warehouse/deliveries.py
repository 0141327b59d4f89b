"""Which files a day is judged on, and which of their rows are published already. What is published stays published."""

from dataclasses import dataclass, field
from datetime import date, datetime

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import KioskoError, UnreadableError
from kiosko_platform.gate.formats.chunks import LINE, RECORD
from kiosko_platform.gate.formats.opening import read_text
from kiosko_platform.gate.inputs import Delivery, Remark
from kiosko_platform.gate.split import FILE
from kiosko_platform.warehouse.arrivals import Arrival, known_arrival
from kiosko_platform.warehouse.corrections import Correction, as_frame, attached, corrections
from kiosko_platform.warehouse.days import DayRecord, JudgedFile, judged_path
from kiosko_platform.warehouse.intake import Intake, is_kept, raw_path
from kiosko_platform.warehouse.store import Store
from kiosko_platform.warehouse.surroundings import standing_editions
from kiosko_platform.warehouse.tables import scan


@dataclass
class Selection:
    arrivals: dict[str, Arrival] = field(default_factory=dict)
    copies: list[str] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)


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

    def select(self, intake: Intake, unusable: dict[str, Remark]) -> Selection:
        """The landed files, and the last good version of each that has vanished or can't be used."""
        chosen, before = Selection(remarks=list(unusable.values())), self.before
        landed = {name: arrival for name, arrival in intake.arrivals.items() if name not in unusable}
        # A snapshot is what is there now, so a file that has replaced another takes its place.
        replaced = self.day is None and bool(landed.keys() - self.standing.keys())
        for name in dict.fromkeys([*self.standing, *landed]):
            arrival = landed.get(name)
            if not arrival and replaced and name not in unusable:
                continue
            if not arrival:
                arrival = self.last_good(self.standing[name])
                if name not in unusable:
                    chosen.remarks.append(Remark("volume", f"{name} is gone, and its last good version stays"))
            original = next((other for other, a in chosen.arrivals.items() if a.sha256 == arrival.sha256), None)
            # A copy stays one when its original is corrected, or the old rows would come back.
            if before and name in before.copies and before.seen.get(name) == intake.seen.get(name) and chosen.arrivals:
                original = original or "an earlier file"
            if original:
                chosen.copies.append(name)
                chosen.remarks.append(Remark("volume", f"{name} is a copy of {original}, and counts once"))
            else:
                chosen.arrivals[name] = arrival
        notes = dict.fromkeys(arrival.note for arrival in chosen.arrivals.values() if not self.asked)
        chosen.remarks += [Remark("freshness", note) for note in notes if note]
        return chosen

    def last_good(self, file: JudgedFile) -> Arrival:
        arrival = known_arrival(self.store, self.contract.dataset, self.day, file.name, file.sha256)
        if not arrival or not is_kept(self.store, self.contract, self.day, file.name, file.sha256):
            raise KioskoError(f"{file.name} is unusable, and so is its stored copy. Nothing changed: deliver it again.")
        return arrival

    def deliveries(self, arrivals: dict[str, Arrival]) -> list[Delivery]:
        elsewhere = {}
        if self.day and self.contract.event_column:
            editions = standing_editions(self.store, self.contract.dataset).items()
            elsewhere = {f.sha256: day for day, e in editions for f in e.files if f.accepted and day != self.day}
        return [self.delivery(arrival, elsewhere.get(arrival.sha256)) for arrival in arrivals.values()]

    def delivery(self, arrival: Arrival, copy_of: date | None) -> Delivery:
        earlier = None if self.rejudge else self.standing.get(arrival.name)
        changed = bool(earlier and earlier.sha256 != arrival.sha256)
        try:
            fixes = self.corrections(arrival.name, arrival.sha256)
            unsettled = self.unsettled(earlier, arrival) if earlier and earlier.accepted else None
        except UnreadableError:  # The gate will say why.
            fixes, unsettled = {}, None
        return Delivery(
            arrival.name,
            raw_path(self.store, self.contract, self.day, arrival.name, arrival.sha256),
            self.asked or arrival.time,
            None if self.asked else arrival.fresh_at,
            unsettled,
            changed,
            as_frame(fixes, self.contract),
            None if unsettled is not None and not changed else copy_of,
            len(arrival.erased_lines),
        )

    def corrections(self, name: str, sha256: str) -> dict[int, Correction]:
        stored = corrections(self.store, self.contract.dataset, self.day)
        return attached(
            stored, self.contract, name, sha256, raw_path(self.store, self.contract, self.day, name, sha256)
        )

    def unsettled(self, earlier: JudgedFile, arrival: Arrival) -> pl.Series | None:
        """The lines of the records that were not published."""
        assert self.before and self.before.standing
        version = self.before.standing.quarantine
        path = judged_path(self.store, self.contract.dataset, self.day, version)
        if self.store.disk.checksum(path) != version:
            raise KioskoError(
                f"{self.store.label(path)} is damaged, so it is unknown which rows were published. Nothing changed. "
                f"Restore it, or judge every row afresh: kiosko run {f'--day {self.day} ' if self.day else ''}--rejudge"
            )
        # Every line of a held record, as those that a quote swallowed may yet become records of their own.
        lines = pl.int_ranges(LINE, pl.col(LINE) + 1 + pl.col(RECORD).str.count_matches("\r\n?|\n").fill_null(0))
        held = scan(path).filter(pl.col(FILE) == earlier.name).select(lines.explode().cast(pl.UInt32)).collect()[LINE]
        if earlier.sha256 == arrival.sha256:
            return held
        old, new = (raw_path(self.store, self.contract, self.day, f.name, f.sha256) for f in (earlier, arrival))
        if self.day is None or not old.exists():
            return None
        # In a corrected file, the records whose text is as it was.
        text = pl.struct(*self.contract.by_name, RECORD).hash()
        apart = pl.col(LINE).is_in(held.implode()) | pl.col(LINE).is_in(
            list(self.corrections(earlier.name, earlier.sha256))
        )
        none = pl.Series(dtype=pl.UInt64)
        published = pl.concat(
            [none, *(rows.filter(~apart).select(text).to_series() for rows in read_text(old, self.contract))]
        )
        now = [rows.select(LINE, text.alias("text")) for rows in read_text(new, self.contract)]
        return pl.concat(now).filter(~pl.col("text").is_in(published.implode()))[LINE] if now else None
