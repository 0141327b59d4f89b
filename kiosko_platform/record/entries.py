"""The entries of a dataset's log. They hold names, counts, lines and hashes, and never a delivered value.

Datasets, columns and files each have an id that outlasts a rename. It is the first name that they had.
"""

from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from kiosko_platform.storage.access import current_account
from kiosko_platform.stored_model import StoredModel


class Renamed(StoredModel):
    entry: Literal["renamed"] = "renamed"
    name: str


class ContractApplied(StoredModel):
    """The contract that is in force from here on."""

    entry: Literal["contract_applied"] = "contract_applied"
    declared: str
    """A hash of the contract as its file gives it."""
    contract: str
    """Names the stored contract. That keeps some old types while there are `unfit_days`."""
    source: str
    columns: dict[str, list[str]]
    """Each column's name and aliases, by its id."""
    unfit_days: dict[str, str] = {}
    """The partitions whose published rows don't fit the declared types, each with a fingerprint of those rows."""


class FirstRun(StoredModel):
    """The files that were there at the first run. Their modification times say only when they were copied."""

    entry: Literal["first_run"] = "first_run"
    sizes: dict[str, int]


class Received(StoredModel):
    """A delivery: one content of one file. It supersedes the file's earlier deliveries."""

    entry: Literal["received"] = "received"
    day: date | None
    file: str
    name: str
    sha256: str
    """Of the content as it first came, also after records have been erased from it."""
    suffix: str
    version: str
    """What the source reported. While that stays the same, the file isn't fetched again."""
    time: datetime
    fresh_at: datetime | None = None
    """The arrival for freshness alone, where that is earlier."""
    note: str | None = None
    """Why it is earlier."""


class Moved(StoredModel):
    entry: Literal["moved"] = "moved"
    day: date | None
    file: str
    name: str


class Redacted(StoredModel):
    """Records were blanked in a delivery. Every other record keeps its line."""

    entry: Literal["redacted"] = "redacted"
    day: date | None
    sha256: str
    lines: list[int]
    checksums: list[str]
    """Of the rewritten files. They are still the same delivery."""


class Decision(StoredModel):
    who: str = Field(default_factory=current_account)
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    reason: str


class Withdrawn(Decision):
    entry: Literal["withdrawn"] = "withdrawn"
    day: date | None
    sha256: str


class Erased(Decision):
    """A person, known only by keyed hashes of one value."""

    entry: Literal["erased"] = "erased"
    column: str
    read_as: dict[str, Any]
    """The column's type and format at the time. A hash can't be converted, so later values are read this way too."""
    tokens: dict[str, str]
    """The hash of the value, for each SQL type that it can be read as."""
    other_versions: list[str] = []
    """Hashes of the keys whose other versions stayed, and may be the person's. Nothing else leads to them."""


class Expired(Decision):
    entry: Literal["expired"] = "expired"
    day: date | None
    versions: list[str] = []
    """For a snapshot, what the source reported for its files. A later snapshot hasn't expired."""


class Retired(Decision):
    """All the dataset's data was deleted. What was erased, withdrawn or has expired stays out if it comes back."""

    entry: Literal["retired"] = "retired"
    landed: list[str]
    """The delivered files that go with it."""


class Purged(StoredModel):
    """The first so many removals have reached every stored copy, table and view."""

    entry: Literal["purged"] = "purged"
    removals: int


Removal = Withdrawn | Erased | Expired | Retired
Entry = Annotated[
    Renamed | ContractApplied | FirstRun | Received | Moved | Redacted | Removal | Purged, Field(discriminator="entry")
]
