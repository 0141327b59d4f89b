"""Files that the gate has read, but that must stay out whole. Where one has a last good version, that stays."""

from datetime import date

from kiosko_platform.errors import UnfitError
from kiosko_platform.gate.inputs import CheckNote, Delivery, file_failure
from kiosko_platform.gate.validate import FileOutcome, ValidationResult
from kiosko_platform.ingest.intake.stored_copies import unsearchable_files
from kiosko_platform.ingest.overwritten_files import is_swap, overwritten_files
from kiosko_platform.ingest.selection import Selection, Selector
from kiosko_platform.ingest.write_modes.cut_files import CountedFile, broken_off, cut_short
from kiosko_platform.record.entries import Received


def unusable_files(
    selector: Selector, chosen: Selection, result: ValidationResult, displaced: list[CountedFile]
) -> tuple[dict[str, CheckNote], set[date | None]]:
    """The cause for each file, by its name, and the other days that these causes rest on."""
    partition, days = selector.partition, set[date | None]()
    found = _unusable_replacements(selector, chosen, result) | unsearchable_files(selector, chosen, result)
    if cut := _cut_short(selector, chosen, result, displaced):
        found = cut | found
        days |= {each.partition.day for each in displaced}
    for name, original, day in overwritten_files(selector, chosen, result):
        text = f"{name} keeps its last good version, as it is now a copy of {original}"
        remedy = f"kiosko run --rejudge{f' --day {partition.day}' if partition.day else ''}"
        found.setdefault(name, file_failure("volume", name, f"{text}. If that is meant: {remedy}"))
        days.add(day)
    for file, copy in () if partition.contract.event_column else chosen.deliveries.items():
        if copy.copy_of and not is_swap(selector, chosen.inputs[file]):
            found[copy.name] = _published_elsewhere(copy)
            days.add(copy.copy_of)
    return found, days - {partition.day}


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
            found |= broken_off([before], [_counted(selector, chosen.inputs[file], outcome)])
    return found


def _cut_short(
    selector: Selector, chosen: Selection, result: ValidationResult, earlier: list[CountedFile]
) -> dict[str, CheckNote]:
    partition, names = selector.partition, selector.state.names
    if not earlier or not partition.contract.source.files:  # An extract is whole, or fails.
        return {}
    read = {file: each for file, each in chosen.inputs.items() if names[file] in result.files}
    files = [_counted(selector, each, result.files[names[file]]) for file, each in read.items()]
    found = cut_short(files, earlier, partition.contract.sla.row_count)
    for file, published in selector.published.items():
        if file in read and read[file].sha256 == published.sha256:
            found.pop(names[file], None)
    return found


def _counted(selector: Selector, delivery: Received, outcome: FileOutcome) -> CountedFile:
    return CountedFile(selector.partition, delivery, outcome.rows, outcome.rows - outcome.accepted)


def _published_elsewhere(copy: Delivery) -> CheckNote:
    """With no key and no event time there is no uniqueness check to hold its rows, so the whole file stays out."""
    text = (
        f"{copy.name} is the file that was published on {copy.copy_of}, and counts once. Send this day's own. "
        "If each day's file is a full list, which may be unchanged, set write_mode: replace"
    )
    return file_failure("volume", copy.name, text)
