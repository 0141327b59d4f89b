"""What a write mode decides. The defaults are those of `append`."""

from collections.abc import Collection, Container, Mapping, Sequence
from datetime import date
from pathlib import Path

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.gate.inputs import CheckNote
from kiosko_platform.gate.verdict import Verdict
from kiosko_platform.ingest.intake.erasure_matcher import ErasureMatcher
from kiosko_platform.ingest.write_modes.combining import Build, Combined, PublishedDay
from kiosko_platform.ingest.write_modes.cut_files import CountedFile
from kiosko_platform.ingest.write_modes.kept_rows import KeptRows
from kiosko_platform.ingest.write_modes.remains import Remains
from kiosko_platform.ingest.write_modes.vanished_files import giving_way, renamed_members
from kiosko_platform.record.days import PartitionVersion
from kiosko_platform.record.entries import Received
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.file_names import extract_name


class WriteMode:
    """A day holds the accepted rows of all its files. A file replaces only its earlier self."""

    # How one day is validated.

    keeps_unchanged_records = True
    """Whether a published record stays published, unchecked, when its file is sent anew."""
    skips_copies = True
    """Whether a file that only repeats another of its day is left out."""

    def compares_with_other_days(self, contract: Contract) -> bool:
        """Whether the gate needs the other days' accepted rows."""
        return bool(contract.keys or contract.event_column)

    def sequence_of(self, partition: Partition, delivery: Received) -> tuple[float, ...]:
        """The delivery's place among those of its day, if that matters. The accepted rows are in this order."""
        return ()

    def replaced_files(
        self, partition: Partition, present: Sequence[Received], vanished: Sequence[Received]
    ) -> tuple[set[str], list[CheckNote]]:
        """The ids of the vanished files whose place the present ones take, and what the verdict should say.

        A day may come twice: in a zip file that is sent again with other names in it, or as files and as an extract.
        """
        names, from_database = partition.state.names, bool(partition.contract.source.database)
        other_kind = [each for each in vanished if (names[each.file] == extract_name(partition.day)) != from_database]
        return (
            giving_way(partition, present, other_kind) if other_kind else renamed_members(partition, present, vanished)
        )

    def displaced_files(self, partition: Partition, others: Mapping[date, PartitionVersion]) -> list[CountedFile]:
        """The files whose rows are deleted unless the partition's files have them too."""
        return []

    def refusal(self, contract: Contract, verdict: Verdict, replaces_rows: bool) -> CheckNote | None:
        """Why a delivery that the gate would publish must not be."""
        return None

    def kept_rows(
        self,
        partition: Partition,
        before: PartitionVersion,
        inputs: Mapping[str, Received],
        present: Container[str],
        output: tuple[Path, Path],
    ) -> KeptRows | None:
        """`output` is the gate's accepted and quarantined rows, for these inputs."""
        return None

    # How the days become one table, for a contract that is `combined`.

    def combine(self, build: Build) -> Combined:
        raise NotImplementedError("Each day is a partition of the table.")

    def recipe(self, dataset: Partition) -> object:
        """Changes with whatever `combine` reads besides the contract and the days."""
        return None

    def require_fit(self, day: PublishedDay) -> None:
        """Raise UnfitError if `combine` can't use a day that was validated under another contract."""

    def before_expiry(self, dataset: Partition, days: Collection[date]) -> None:
        """Store what the table needs of these days once they are deleted."""
        Remains(dataset).rows_path.unlink(missing_ok=True)  # From when the dataset was merged.

    def before_erasure(self, dataset: Partition, matcher: ErasureMatcher) -> None:
        """Store what the table needs of this person's records once they are blanked."""
