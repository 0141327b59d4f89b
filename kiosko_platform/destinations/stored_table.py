"""What a destination holds of a table, and how that differs from what the role is served."""

from dataclasses import dataclass
from typing import Self

from kiosko_platform.contracts.declared import digest
from kiosko_platform.destinations.csv_rows import column_types
from kiosko_platform.destinations.tables import ServedTable

_OLD_SAMPLE = ", old sample"


@dataclass(frozen=True)
class StoredTable:
    """A table that Kiosko made, as it is in the database now."""

    columns: dict[str, str]
    """The type of each column that Kiosko made."""
    versions: dict[str, str]
    exposure: frozenset[str]
    comments: str | None
    """A hash of the descriptions. None once the table has been withdrawn."""
    has_old_sample: bool = False
    """Its statistics couldn't be refreshed after rows were deleted."""

    @classmethod
    def listed(
        cls, columns: dict[str, str], versions: dict[str, str], exposure: list[str], comments: str | None
    ) -> Self:
        """From its row in `_kiosko_tables`."""
        has_old_sample = str(comments).endswith(_OLD_SAMPLE)
        return cls(
            columns, versions, frozenset(exposure), comments and comments.removesuffix(_OLD_SAMPLE), has_old_sample
        )

    @property
    def is_withdrawn(self) -> bool:
        return self.comments is None

    def has_columns_of(self, table: ServedTable) -> bool:
        return column_types(table).items() <= self.columns.items() and self.exposure == table.exposure

    def unused_columns(self, table: ServedTable) -> list[str]:
        return sorted(self.columns.keys() - column_types(table).keys())

    def remasked_columns(self, table: ServedTable) -> list[str]:
        return [name for name, mask in table.masks.items() if name in self.columns and mask not in self.exposure]

    def outdated(self, table: ServedTable) -> tuple[list[str], list[str]]:
        """Return the partitions to delete, and those to send."""
        wanted = table.versions
        # Only a daily table's rows say which partition they are from, so any other is replaced whole.
        if not self.has_columns_of(table) or (not table.daily and self.versions != wanted):
            return list(self.versions), list(wanted)
        delete = [name for name, version in self.versions.items() if wanted.get(name) != version]
        return delete, [name for name, version in wanted.items() if self.versions.get(name) != version]

    def matches(self, table: ServedTable) -> bool:
        return self.has_columns_of(table) and (self.versions, self.comments) == (table.versions, comments_of(table))


def comments_of(table: ServedTable, has_old_sample: bool = False) -> str:
    comments = digest(table.description, [column.description for column in table.columns])
    return comments + _OLD_SAMPLE if has_old_sample else comments
