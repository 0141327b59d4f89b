"""Keep erased people out of the stored copies, however the contract and the files' columns change."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from kiosko_platform.errors import UnreadableError
from kiosko_platform.gate.inputs import CheckNote, file_failure
from kiosko_platform.gate.validate import ValidationResult
from kiosko_platform.ingest.correcting import corrections_by_line
from kiosko_platform.ingest.intake.erasure_matcher import matcher_for
from kiosko_platform.ingest.intake.receive import store_copy
from kiosko_platform.ingest.selection import Selection, Selector
from kiosko_platform.readers.header import match_header
from kiosko_platform.record.contracts import StoredContract
from kiosko_platform.record.corrections import Correction, corrections, save_corrections
from kiosko_platform.record.days import PartitionVersion, ValidatedFile
from kiosko_platform.record.entries import Received
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.source import Fetched


def redact_copy(
    partition: Partition, delivery: Received, contract: StoredContract, also: Sequence[Correction] = ()
) -> None:
    """Blank what was erased or has expired, and the records of the corrections in `also`. Their corrections go too."""
    path, stored = partition.copy_path(delivery), corrections(partition)
    matcher = matcher_for(partition, contract)
    lines = [*corrections_by_line(also, contract, delivery.file, delivery.sha256, path)]
    if stored and matcher:  # First, as a correction from an earlier content is found by its record's text.
        blanked = {start for start, _ in matcher.spans_in(path, lines)}
        by_line = corrections_by_line(stored, contract, delivery.file, delivery.sha256, path)
        gone = {(each.sha256, each.line) for line, each in by_line.items() if line in blanked and each not in also}
        save_corrections(partition, [each for each in stored if (each.sha256, each.line) not in gone])
    store_copy(partition, delivery, Fetched(path, delivery.sha256), matcher, lines)


def search_after_edit(partition: Partition) -> None:
    """An edit of the contract, such as a new alias, can reveal an erased person in a stored file."""
    if not (record := partition.record) or not partition.log.state().erasures:
        return
    published = [*record.published.files, *record.published.kept] if record.published else []
    for file in partition.live([*published, *(each for each in record.latest.files if each not in published)]):
        delivery = partition.state.deliveries[file.file, file.sha256]
        if partition.contract_of(file) != partition.contract_with_ids and partition.has_copy(delivery):
            with suppress(UnreadableError):  # The gate can't read it either.
                redact_copy(partition, delivery, partition.contract_for(file.sha256))


def search_as_reread(partition: Partition, validated: PartitionVersion) -> bool:
    """Search the files that the gate has just read in a new way. Returns whether an erased person was in one.

    Only the gate settles how a file is read, and under another reading someone else could be taken for them.
    """
    erased = dict(partition.state.erased_lines)
    for file in validated.files if partition.log.state().erasures else ():
        if (contract := partition.contract_of(file)) != partition.contract_for(file.sha256):
            redact_copy(partition, partition.state.deliveries[file.file, file.sha256], contract)
    return partition.state.erased_lines != erased


def unsearchable_files(selector: Selector, chosen: Selection, result: ValidationResult) -> dict[str, CheckNote]:
    """New files that deliver known rows again, but without a column that someone was erased by."""
    partition, found = selector.partition, {}
    if selector.rejudge:
        return {}
    day_before = []
    if partition.day and (partition.contract.source.database or partition.contract.delivers == "dumps"):
        last = max((day for day in selector.others if day < partition.day), default=None)
        day_before = selector.others[last].files if last else []
    for file, delivery in chosen.deliveries.items():
        own, outcome = selector.published.get(file), result.files.get(delivery.name)
        if not outcome or (own and own.sha256 == chosen.inputs[file].sha256):
            continue
        if name := _lost_column(partition, outcome.header, [own] if own else day_before):
            command = f"kiosko run --day {partition.day} --rejudge" if partition.day else "kiosko run --rejudge"
            found[delivery.name] = file_failure(
                "validity",
                delivery.name,
                f"{delivery.name} no longer has {name}, so someone who was erased by it could come back. If it was "
                f"renamed, list the new name under its aliases. If it is gone, erase them by another column, and then "
                f"accept the file with: {command}",
            )
    return found


def _lost_column(partition: Partition, header: Sequence[str], earlier: Iterable[ValidatedFile]) -> str | None:
    """A column that someone was erased by, which this header lacks though each file that it follows had it."""
    contract = partition.contract_with_ids
    if not (erased_by := {contract.name_of(erasure.column) for erasure in partition.log.state().erasures} - {None}):
        return None
    headers = [set(match_header(file.header, contract.contract).names) for file in earlier]
    lost = erased_by.intersection(*headers) - set(match_header(header, contract.contract).names)
    return min(map(str, lost), default=None) if headers else None
