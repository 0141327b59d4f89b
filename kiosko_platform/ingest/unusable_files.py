"""Files that the gate has read, but that must stay out whole. Where one has a last good version, that stays."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import UnfitError
from kiosko_platform.gate.content_fingerprint import mostly_overlap
from kiosko_platform.gate.inputs import CheckNote, Delivery, file_failure
from kiosko_platform.gate.validate import ValidationResult
from kiosko_platform.ingest.duplicate_files import is_being_replaced
from kiosko_platform.ingest.intake.receive import Receipt
from kiosko_platform.ingest.intake.recurrence import may_recur
from kiosko_platform.ingest.intake.stored_copies import unsearchable_files
from kiosko_platform.ingest.selection import Selection, Selector
from kiosko_platform.ingest.write_modes.cut_files import CountedFile, broken_off, cut_short


def unusable_files(
    selector: Selector, receipt: Receipt, chosen: Selection, result: ValidationResult, displaced: list[CountedFile]
) -> tuple[dict[str, CheckNote], set[date | None]]:
    """The cause for each file, by its name, and the other days that these causes rest on."""
    partition, days = selector.partition, set[date | None]()
    found = _unusable_replacements(selector, chosen, result) | unsearchable_files(selector, chosen, result)
    if cut := _cut_short(selector, chosen, result, displaced):
        found = cut | found
        days |= {each.partition.day for each in displaced}
    for name, cause, day in _overwritten_by_copies(selector, receipt, chosen, result):
        found[name] = cause
        days.add(day)
    for copy in (each for each in chosen.deliveries.values() if each.copy_of and not partition.contract.event_column):
        found[copy.name] = _published_elsewhere(copy)
        days.add(copy.copy_of)
    return found, days - {partition.day}


def _overwritten_by_copies(
    selector: Selector, receipt: Receipt, chosen: Selection, result: ValidationResult
) -> Iterator[tuple[str, CheckNote, date | None]]:
    """As when another store's file, or yesterday's, comes under a file's name. It would only take rows away.

    Yields the file's name, the cause, and the day of the file that it repeats.
    """
    partition, state, contract = selector.partition, selector.state, selector.partition.contract
    for file, earlier in selector.published.items():
        new, name = receipt.present.get(file), state.names[file]
        is_offered = file in chosen.copies or chosen.inputs.get(file) == new
        if not new or not earlier.accepted or new.sha256 == earlier.sha256 or not is_offered:
            continue
        originals = [
            (f"{state.names[other]}. If that is meant, delete the second", partition.day)
            for other, each in receipt.present.items()
            if each.sha256 == new.sha256 and other != file and (other, earlier.sha256) not in state.deliveries
        ]
        outcome = result.files.get(name)
        if outcome and (contract.write_mode == "merge" or not outcome.accepted):  # A merge accepts a repeat.
            originals += [
                (each.name, day)
                for day, version in selector.others.items()
                for each in partition.on(day).live(version.files)
                if each.sha256 == new.sha256 and each.accepted and not is_being_replaced(partition.on(day), each)
            ]
        paths = partition.copy_path(state.deliveries[file, earlier.sha256]), partition.copy_path(new)
        if originals and not mostly_overlap(*paths, contract) and not _may_be_alike_by_chance(paths[1], contract):
            original, day = originals[0]
            text = f"{name} keeps its last good version, as it is now a copy of {original}"
            yield name, file_failure("volume", name, text), day


def _may_be_alike_by_chance(path: Path, contract: Contract) -> bool:
    return contract.source.hourly and not contract.keys and may_recur(path, contract)


def _unusable_replacements(selector: Selector, chosen: Selection, result: ValidationResult) -> dict[str, CheckNote]:
    """Files that would take the place of published rows, and are unreadable, empty or broken off."""
    found = {}
    for file, delivery in chosen.deliveries.items():
        name, earlier, outcome = delivery.name, selector.published.get(file), result.files.get(delivery.name)
        if not earlier or not earlier.accepted:
            continue
        if earlier.sha256 == chosen.inputs[file].sha256:
            if cause := result.unreadable.get(name):
                raise UnfitError(f"A published file can't be read with the new contract, so nothing changed: {cause}")
        elif not outcome:
            found[name] = file_failure("validity", name, f"{result.unreadable[name]} Its last good version stays")
        elif outcome.rows == outcome.malformed and (outcome.rows or not selector.partition.contract.rows_move):
            what = "no well-formed record" if outcome.rows else "no rows"
            text = f"{name} now has {what}, and its last good version stays"
            found[name] = file_failure("validity" if outcome.rows else "volume", name, text)
        elif selector.partition.contract.source.files:
            before = CountedFile(selector.partition, selector.state.deliveries[file, earlier.sha256], earlier.accepted)
            found |= broken_off([before], [CountedFile(selector.partition, chosen.inputs[file], outcome.rows)])
    return found


def _cut_short(
    selector: Selector, chosen: Selection, result: ValidationResult, earlier: list[CountedFile]
) -> dict[str, CheckNote]:
    partition, names = selector.partition, selector.state.names
    if not earlier or not partition.contract.source.files:  # An extract is whole, or fails.
        return {}
    read = {file: each for file, each in chosen.inputs.items() if names[file] in result.files}
    files = [CountedFile(partition, each, result.files[names[file]].rows) for file, each in read.items()]
    found = cut_short(files, earlier, partition.contract.sla.row_count)
    for file, published in selector.published.items():
        if file in read and read[file].sha256 == published.sha256:
            found.pop(names[file], None)
    return found


def _published_elsewhere(copy: Delivery) -> CheckNote:
    """With no key and no event time there is no uniqueness check to hold its rows, so the whole file stays out."""
    text = (
        f"{copy.name} is the file that was published on {copy.copy_of}, and counts once. Send this day's own. "
        "If each day's file is a full list, which may be unchanged, set write_mode: replace"
    )
    return file_failure("volume", copy.name, text)
