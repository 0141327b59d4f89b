"""Keep erased people out of the stored copies, however the contract and the files' columns change."""

from collections.abc import Iterable, Sequence

from kiosko_platform.ingest.correcting import corrections_by_line
from kiosko_platform.ingest.intake.erasure_matcher import matcher_for
from kiosko_platform.ingest.intake.receive import store_copy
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


def blank_revealed_people(partition: Partition, validated: PartitionVersion) -> bool:
    """An edit, such as a new alias, can reveal an erased person in a stored file. Returns whether it has.

    It goes by how the gate has just read each file, as another reading could take someone else for them.
    """
    if not partition.log.state().erasures:
        return False
    record, erased = partition.record, dict(partition.state.erased_lines)
    versions = filter(None, (record.published, record.latest) if record else ())
    searched = {file.sha256: partition.contract_of(file) for version in versions for file in version.files}
    for file in validated.files:
        if (contract := partition.contract_of(file)) != searched.get(file.sha256, partition.contract_with_ids):
            redact_copy(partition, partition.state.deliveries[file.file, file.sha256], contract)
    return partition.state.erased_lines != erased


def lost_column(partition: Partition, header: Sequence[str], earlier: Iterable[ValidatedFile]) -> str | None:
    """A column that someone was erased by, which this header lacks though each file that it follows had it."""
    contract = partition.contract_with_ids
    if not (erased_by := {contract.name_of(erasure.column) for erasure in partition.log.state().erasures} - {None}):
        return None
    headers = [set(match_header(file.header, contract.contract).names) for file in earlier]
    lost = erased_by.intersection(*headers) - set(match_header(header, contract.contract).names)
    return min(map(str, lost), default=None) if headers else None
