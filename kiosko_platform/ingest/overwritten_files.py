"""A published file that another's content has overwritten, such as another store's or yesterday's.

To replace it would add no row, and take its own away. But files that came under each other's names may be put right.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import PurePosixPath

from kiosko_platform.gate.content_fingerprint import mostly_overlap
from kiosko_platform.gate.validate import ValidationResult
from kiosko_platform.ingest.intake.receive import Receipt, versions_of
from kiosko_platform.ingest.intake.recurrence import may_recur
from kiosko_platform.ingest.selection import Selection, Selector
from kiosko_platform.record.entries import Received
from kiosko_platform.sources.discovery import source_for
from kiosko_platform.sources.source import Files


@dataclass
class Overwrites:
    selector: Selector
    receipt: Receipt

    def found(self, chosen: Selection, result: ValidationResult) -> Iterator[tuple[str, str, date | None]]:
        """Each such file's name, with the name and the day of the file that it now repeats."""
        partition, state, contract = self.selector.partition, self.selector.state, self.selector.partition.contract
        for file, earlier in () if self.selector.rejudge else self.selector.published.items():
            new, name = self.receipt.present.get(file), state.names[file]
            taken = chosen.copies[file][0] if file in chosen.copies else chosen.inputs.get(file, earlier).sha256
            if not new or not earlier.accepted or taken == earlier.sha256:
                continue
            old = state.deliveries[file, earlier.sha256]
            if not (original := self._original(old, new, chosen)):
                continue
            outcome, path = result.files.get(name), partition.copy_path(new)
            # A merge accepts a repeat, and counts it once.
            adds_rows = original[1] != partition.day and outcome and outcome.accepted and contract.write_mode != "merge"
            is_chance = contract.source.hourly and not contract.keys and may_recur(path, contract)
            if not (adds_rows or is_chance or mostly_overlap(partition.copy_path(old), path, contract)):
                yield name, *original

    def _original(self, old: Received, new: Received, chosen: Selection) -> tuple[str, date | None] | None:
        state, own_day = self.selector.state, self.selector.partition.day
        published = {file: each for file, each in self.selector.published.items() if each.accepted}
        resaved = published.get(chosen.copies.get(new.file, ("", ""))[1])
        content = resaved.sha256 if resaved else new.sha256
        found = [self._holders[content]] if content in self._holders and not self.will_go(content) else []
        found += [
            (own_day, file)
            for file, each in self.receipt.present.items()
            if each.sha256 == new.sha256 and file not in published and (file, old.sha256) not in state.deliveries
        ]
        for day, file in found:
            name = self.selector.partition.on(day).state.names[file]
            if day != own_day or not _is_named_after(name, state.names[new.file]):
                return name, day
        return None

    def will_go(self, content: str) -> bool:
        """Whether this published content is being replaced, by something new or in a ring of files that swap."""
        passed = set[str]()
        while content in self._holders and content not in passed:
            passed.add(content)
            if (offered := self._offered(*self._holders[content])) == content:
                return False
            content = offered or ""
        return bool(passed)

    @cached_property
    def _holders(self) -> dict[str, tuple[date | None, str]]:
        """The day and the file that have published each content."""
        partition = self.selector.partition
        days = {day: partition.on(day).live(version.files) for day, version in self.selector.others.items()}
        files = [*days.items(), (partition.day, self.selector.published.values())]
        return {each.sha256: (day, each.file) for day, own in files for each in own if each.accepted}

    def _offered(self, day: date | None, file: str) -> str | None:
        """The file's content now, though its day may not have run yet. A snapshot's vanished file has none."""
        partition = self.selector.partition.on(day)
        latest, name = partition.state.latest[file], partition.state.names[file]
        version = versions_of(partition, self._files.get(day, {})).get(name, latest.version if day else None)
        return latest.sha256 if version == latest.version else version

    @cached_property
    def _files(self) -> dict[date | None, Files]:
        partition, by_day = self.selector.partition, dict[date | None, Files]()
        for item in source_for(partition.workspace, partition.contract).discover():
            by_day.setdefault(item.day, {})[item.name] = item
        return by_day


def _is_named_after(name: str, other: str) -> bool:
    """As `stock_v2.csv` is after `stock.csv`. Such a file is that one's correction or backup."""
    longer, stem = (PurePosixPath(each).stem for each in (name, other))
    return longer != stem and bool(re.search(rf"(?<![^\W_]){re.escape(stem)}(?![^\W_])", longer))
