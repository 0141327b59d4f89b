"""A dataset that isn't daily: what a new snapshot does to the rows of the one before."""

from collections.abc import Container, Mapping, Sequence
from datetime import date
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.gate.inputs import CheckNote
from kiosko_platform.gate.verdict import Verdict
from kiosko_platform.ingest.replay import accepted_rows, published_rows
from kiosko_platform.ingest.write_modes.cut_files import CountedFile, published_files
from kiosko_platform.ingest.write_modes.interface import WriteMode
from kiosko_platform.ingest.write_modes.kept_rows import KeptRows, has_held_key, keep_unless_replaced, superseded_files
from kiosko_platform.ingest.write_modes.vanished_files import giving_way
from kiosko_platform.readers.chunks import FILE
from kiosko_platform.record.days import PartitionVersion
from kiosko_platform.record.entries import Received
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.zip_file import takes
from kiosko_platform.storage.parquet import scan
from kiosko_platform.wording import plural


class Snapshot(WriteMode):
    """The present files are the whole table. But a bad or partial snapshot destroys no good row."""

    keeps_unchanged_records = False

    def replaced_files(
        self, partition: Partition, present: Sequence[Received], vanished: Sequence[Received]
    ) -> tuple[set[str], list[CheckNote]]:
        if not present:
            return set(), []
        elsewhere = {each.file for each in vanished if not _fits_source(partition, each.file)}
        replaced, doubts = giving_way(partition, present, [each for each in vanished if each.file not in elsewhere])
        return elsewhere | replaced, doubts

    def displaced_files(self, partition: Partition, others: Mapping[date, PartitionVersion]) -> list[CountedFile]:
        return [each for each in published_files(partition) if _fits_source(partition, each.delivery.file)]

    def refusal(self, contract: Contract, verdict: Verdict, replaces_rows: bool) -> CheckNote | None:
        of_the_whole = {"volume", *(check.name for check in contract.checks if check.metric)}
        if replaces_rows and (failed := [each.check for each in verdict.failures if each.check in of_the_whole]):
            return CheckNote(failed[0], "so it replaces nothing, and the previous snapshot stays")
        return None

    def kept_rows(
        self,
        partition: Partition,
        before: PartitionVersion,
        inputs: Mapping[str, Received],
        present: Container[str],
        output: tuple[Path, Path],
    ) -> KeptRows | None:
        """A key keeps its last good row while its new row is held, or while its file is gone and no other has it."""
        contract, (accepted, quarantine) = partition.contract, output
        earlier = superseded_files(partition, before, inputs)
        if not contract.keys or not earlier:
            return None
        held = scan(quarantine).collect()
        gone = [file for file in earlier if file.file not in inputs and file.file not in present]
        gone = [file for file in gone if _fits_source(partition, file.file)]
        files = earlier if held.height else gone
        is_gone = pl.col(FILE).is_in([place for place, file in enumerate(files) if file in gone])
        is_held = has_held_key(held, contract, lambda: scan(accepted_rows(partition, before).path), scan(accepted))
        wanted = (rows.filter(is_gone | is_held) for rows in published_rows(partition, before, files))
        if not (kept := keep_unless_replaced(files, wanted, scan(accepted), contract.keys)):
            return None
        names = ", ".join(list(dict.fromkeys(partition.state.names[file.file] for file in kept.files))[:5])
        note = f"the last good row stays for {plural(kept.rows.height, 'key')}, from {names}"
        return kept._replace(note=CheckNote("volume", note))


def _fits_source(partition: Partition, file: str) -> bool:
    """False once the contract has been pointed elsewhere. Then the file hasn't vanished, but is replaced on purpose."""
    pattern = partition.contract.source.files
    return bool(pattern and takes(pattern, partition.state.names[file]))
