"""Keep erased people out when a delivery lacks the optional column that they are known by."""

from collections.abc import Iterable, Sequence

from kiosko_platform.ingest.intake.erasure_matcher import matcher_for
from kiosko_platform.ingest.intake.receive import store_copy, stored_copy
from kiosko_platform.readers.header import match_header
from kiosko_platform.record.contracts import StoredContract
from kiosko_platform.record.days import ValidatedFile
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.source import Fetched


def _found_in(partition: Partition, header: Sequence[str], contract: StoredContract) -> set[str]:
    """The ids of the columns that someone was erased by, and that the contract finds in this header."""
    if not (erased_by := {erasure.column for erasure in partition.log.state().erasures}):
        return set()
    names = set(match_header(header, contract.contract).names) - {None}
    return {column for column in erased_by if contract.name_of(column) in names}


def lost_column(partition: Partition, header: Sequence[str], earlier: Iterable[ValidatedFile]) -> str | None:
    """A column that someone was erased by, which this header lacks though the files that it follows had it."""
    now = partition.contract_with_ids
    had = {column for file in earlier for column in _found_in(partition, file.header, now)}
    lost = had - _found_in(partition, header, now)
    return now.name_of(min(lost)) if lost else None


def search_newly_matched_columns(partition: Partition) -> None:
    """A new alias can make a stored file's column readable. Whoever was erased must go before it is published."""
    record, now = partition.record, partition.contract_with_ids
    versions = filter(None, (record.published, record.latest) if record else ())
    for file in partition.live([file for version in versions for file in version.files]):
        if _found_in(partition, file.header, now) - _found_in(partition, file.header, partition.contract_of(file)):
            copy, matcher = Fetched(stored_copy(partition, file.file, file.sha256), file.sha256), matcher_for(partition)
            delivery = partition.state.deliveries[file.file, file.sha256]
            store_copy(partition, delivery, copy, matcher and matcher.for_content(partition, file.sha256))
