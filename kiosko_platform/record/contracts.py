"""The contracts that deliveries were validated under, kept so that they can be read the same way again."""

from collections.abc import Iterable
from functools import cached_property
from itertools import count
from typing import Any

from kiosko_platform.contracts.contract import Column, Contract
from kiosko_platform.contracts.declared import Declared, digest, header_key
from kiosko_platform.errors import KioskoError
from kiosko_platform.readers.header import match_header
from kiosko_platform.record.identity import column_ids
from kiosko_platform.record.log import state_of
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.stored_model import StoredModel


class StoredContract(StoredModel):
    keys: dict[str, Any]
    column_ids: dict[str, str]
    """By each column's name in this contract."""

    @cached_property
    def contract(self) -> Contract:
        return Contract.model_validate(self.keys)

    @cached_property
    def names(self) -> dict[str, str]:
        """By each column's id."""
        return {column_id: name for name, column_id in self.column_ids.items()}

    @property
    def key_ids(self) -> list[list[str]]:
        return [[self.column_ids[name] for name in key] for key in self.contract.keys]

    @property
    def version_key(self) -> list[tuple[str, str]]:
        """The id and the type of each column that tells a merged dataset's versions apart."""
        return [(self.column_ids[name], self.contract.by_name[name].type) for name in self.contract.version_key]

    def name_of(self, column_id: str) -> str | None:
        """The column's name in this contract. An id is a former name, so an alias may give it too."""
        if column_id in self.names:
            return self.names[column_id]
        return self.contract.by_header.get(header_key(column_id))

    @property
    def notation(self) -> object:
        """The options that give one text different values, as `1.250` or `03/08/2026` has, with no error."""
        columns = [(self.column_ids[column.name], column.format, column.unit) for column in self.contract.columns]
        return self.contract.source.locale, self.contract.source.decimal_mark, columns

    @property
    def _reading(self) -> object:
        """All that decides which values a file has, besides the types, the time zone and the null values."""
        options = self.contract.source.model_dump(include={"encoding", "header", "quoting", "sheet"})
        return self.notation, options, [column.aliases for column in self.contract.columns]

    def reads_otherwise_than(self, other: "StoredContract") -> bool:
        """Whether it may read other values than the other contract did from the same file."""
        return self.as_read_by(other)._reading != self._reading

    def as_read_by(self, other: "StoredContract") -> "StoredContract":
        """This contract, for files that are written as the other one says. The time zone stays its own."""
        theirs = {other.column_ids[column.name]: column for column in other.contract.columns}
        columns = {self.column_ids[column.name]: column for column in self.contract.columns}
        for each in columns.keys() & theirs.keys():
            if other.contract.source.header:
                columns[each] = self._with_headers(columns[each], (theirs[each].name, *theirs[each].aliases))
            if columns[each].type == theirs[each].type:
                columns[each] = columns[each].model_copy(update=theirs[each].model_dump(include={"format", "unit"}))
        if not other.contract.source.header:  # Its fields go by their order, so one that was dropped keeps its place.
            dropped = (Column(name=f"dropped_field_{n}", type="string", pii=True, optional=True) for n in count())
            columns = {each: columns.get(each) or next(dropped) for each in theirs} | columns
        source = other.contract.source.model_copy(update={"timezone": self.contract.source.timezone})
        if (source, list(columns.values())) == (self.contract.source, list(self.contract.columns)):
            return self
        keys = {"source": keys_of(source), "schema": list(map(keys_of, columns.values()))}
        return StoredContract(keys=self.keys | keys, column_ids={column.name: each for each, column in columns.items()})

    def _with_headers(self, column: Column, headers: Iterable[str]) -> Column:
        """If it has lost one of these headers to no other column, the column with them for its aliases."""
        owners = {each: match_header([each], self.contract).names[0] for each in headers if each != column.name}
        aliases = tuple(each for each, owner in owners.items() if owner in (None, column.name))
        return column.model_copy(update={"aliases": aliases}) if None in owners.values() else column


def keys_of(declared: Declared) -> dict[str, Any]:
    """What a contract, or a part of one, declares. Defaults are left out, so that new keys change nothing."""
    return declared.model_dump(mode="json", by_alias=True, exclude_defaults=True)


def with_ids(workspace: Workspace, dataset: str, contract: Contract) -> StoredContract:
    ids = column_ids(contract, state_of(workspace, dataset).columns)
    return StoredContract(keys=keys_of(contract), column_ids=ids)


def save_contract(workspace: Workspace, dataset: str, stored: StoredContract) -> str:
    """Return the name that it can be loaded by."""
    name = digest(stored.model_dump_json())
    workspace.save(StoredContract, stored, "records", *_path(workspace, dataset, name))
    return name


def load_stored_contract(workspace: Workspace, dataset: str, name: str) -> StoredContract:
    path = _path(workspace, dataset, name)
    if stored := workspace.load(StoredContract, "records", *path):
        return stored
    raise KioskoError(f"{workspace.label(workspace.path('records', *path))} is gone. Restore it from a backup.")


def applied_contract(workspace: Workspace, dataset: str) -> Contract | None:
    """The last one that was put into force, even if its file has been removed since."""
    applied = state_of(workspace, dataset).applied
    return load_stored_contract(workspace, dataset, applied.contract).contract if applied else None


def stored_contracts(workspace: Workspace, dataset: str) -> list[Contract]:
    """All that the dataset has had."""
    folder = workspace.path("records", *_path(workspace, dataset, "")).parent
    return [load_stored_contract(workspace, dataset, path.stem).contract for path in folder.glob("*.json")]


def _path(workspace: Workspace, dataset: str, name: str) -> tuple[str, ...]:
    return "datasets", workspace.dataset_ids[dataset], "contracts", f"{name}.json"
