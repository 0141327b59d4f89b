"""Get sample rows from where a new source is, draft its contract, and add that to the project."""

import filecmp
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import polars as pl
from pydantic import ValidationError

from kiosko_platform.authoring.draft.drafting import draft_contract
from kiosko_platform.authoring.draft.patterns import file_pattern
from kiosko_platform.authoring.draft.table_definition import DeclaredTable
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.declared import NAME
from kiosko_platform.contracts.sources.address import overlap, plain_table_name, source_address
from kiosko_platform.contracts.sources.connections import DatabaseConfig, RemoteConfig
from kiosko_platform.contracts.sources.file_pattern import matches
from kiosko_platform.errors import ContractError, KioskoError, naming
from kiosko_platform.governance.review import reconcile
from kiosko_platform.operations.references import project_references
from kiosko_platform.pipeline.opening import open_workspace
from kiosko_platform.sources.connecting import SourceError
from kiosko_platform.sources.database.opening import open_database
from kiosko_platform.sources.duckdb_table import export_table
from kiosko_platform.sources.file_names import is_ignored
from kiosko_platform.sources.remote.server import download, open_server
from kiosko_platform.sources.zip_file import takes, unpacked
from kiosko_platform.storage.disk import private_folder
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.wording import suggest

SAMPLE_ROWS, SAMPLE_FILES = 200_000, 14
Config = TypeVar("Config", DatabaseConfig, RemoteConfig)


def draft_files(workspace: Workspace, name: str, owner: str, files: Sequence[Path], reading: Mapping[str, Any]) -> Path:
    """Files from outside `data/landing` are copied to `data/landing/NAME`, where runs look for them."""
    _require_free(workspace, name)
    landing = workspace.path("landing").resolve()
    inside = {path: path.resolve().is_relative_to(landing) for path in files}
    names = {
        path: path.resolve().relative_to(landing).as_posix() if own else f"{name}/{path.name}"
        for path, own in inside.items()
    }
    _require_unclaimed(workspace, names)
    copies = {path: workspace.target("landing", names[path]) for path in files if not inside[path]}
    if len(set(names.values())) < len(names) or any(target.exists() for target in copies.values()):
        raise KioskoError(f"Copying to data/landing/{name} would overwrite a file. Move the files there yourself.")
    source = _source_of(list(names.values()), reading)
    with workspace.disk.scratch() as folder:
        text = draft_contract(name, owner, _data_files(files, folder), source, _known_keys(workspace))
    contract = _add(workspace, name, text)
    for path, target in copies.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, target)
        target.chmod(target.stat().st_mode | 0o200)
    return contract


def _source_of(names: Sequence[str], reading: Mapping[str, Any]) -> dict[str, Any]:
    """`reading` has keys of `source`, and the `date_format` of the names."""
    keys = {key: value for key, value in reading.items() if key != "date_format"}
    return file_pattern(names, reading.get("date_format")) | keys


def _data_files(files: Sequence[Path], folder: Path) -> list[Path]:
    found: list[Path] = []
    for n, path in enumerate(files):
        own = folder.joinpath(str(n), *path.resolve().parts[1:][-4:])  # A member's day is in its zip file's path.
        own.mkdir(parents=True)
        with naming(path):
            found += unpacked(path, own).values()
    return found


def _require_unclaimed(workspace: Workspace, names: Mapping[Path, str]) -> None:
    """Refuse a file that a contract reads, or whose copy it reads. Each is given with its name under `data/landing`."""
    landing, files = workspace.path("landing"), {path.name: path for path in names}
    twins = [path for path in landing.rglob("*") if path.name in files and filecmp.cmp(path, files[path.name], False)]
    for file in [*names.values(), *(path.relative_to(landing).as_posix() for path in twins)]:
        for table in workspace.project.tables.values():
            if table.contract and table.contract.source.is_landing and takes(str(table.contract.source.files), file):
                raise KioskoError(f"{file} has a contract already, {table.path}. Edit it, or delete it and its files.")


def draft_duckdb_table(workspace: Workspace, name: str, owner: str, database: Path, table: str) -> Path:
    _require_free(workspace, name)
    root, database = workspace.project.root, database.resolve()
    for dataset, contract in workspace.project.contracts.items():
        same_name = plain_table_name(contract.source.table or "") == plain_table_name(table)
        if same_name and (root / str(contract.source.duckdb)).resolve() == database:
            raise KioskoError(
                f"{table} has a contract already, {workspace.project.tables[dataset].path}. Edit that one."
            )
    source = {
        "duckdb": os.path.relpath(database, root) if database.is_relative_to(root) else str(database),
        "table": table,
    }
    with workspace.disk.scratch() as folder:
        try:
            rows = export_table(database, table, folder)
        except KioskoError as error:
            raise KioskoError(f"{table} in {database.name} {error}") from None
        return _add(workspace, name, draft_contract(name, owner, [rows], source, _known_keys(workspace)))


def draft_database_table(workspace: Workspace, name: str, owner: str, keys: Mapping[str, str]) -> Path:
    """`keys` are those of `source.database`."""
    _require_free(workspace, name)
    config = _config(DatabaseConfig, keys)
    siblings = {
        database.table.lower(): contract
        for contract in workspace.project.contracts.values()
        if (database := contract.source.database) and database.table and database.url_env == config.url_env
    }
    _require_unread(workspace, {"database": keys})
    with workspace.disk.scratch() as folder:
        rows = folder / f"{name}.csv"
        try:
            with open_database(config, "UTC", workspace.project.root) as reader:
                if config.day_column:
                    reader.has_zoned_days()
                reader.extract(None, rows, lambda _: False, SAMPLE_ROWS)
                table = DeclaredTable(reader.definition(), siblings)
        except SourceError as error:
            raise SourceError(f"Can't read {config}. {error}") from None
        source = {"database": config.model_dump(exclude_unset=True)}
        text = draft_contract(name, owner, [rows], source, _known_keys(workspace), table)
    return _add(workspace, name, text)


def draft_remote_files(
    workspace: Workspace, name: str, owner: str, keys: Mapping[str, str], pattern: str, reading: Mapping[str, object]
) -> Path:
    """Draft from the newest files that fit the pattern. `keys` are those of `source.remote`."""
    _require_free(workspace, name)
    config = _config(RemoteConfig, keys)
    with workspace.disk.scratch() as folder, open_server(config) as server:
        files = [file for file in server.list(pattern) if matches(pattern, file.name) and not is_ignored(file.name)]
        if not files:
            raise KioskoError(f"{config} has no file that fits {pattern}. Check the URL, and --match.")
        source = _source_of(sorted(file.name for file in files), reading)
        source["remote"] = config.model_dump(exclude_unset=True)
        _require_unread(workspace, source)
        copies = []
        for n, file in enumerate(sorted(files, key=lambda file: (file.modified, file.name))[-SAMPLE_FILES:]):
            copies.append(private_folder(folder / str(n)) / PurePosixPath(file.name).name)
            download(server, file, copies[-1])
        text = draft_contract(name, owner, _data_files(copies, folder), source, _known_keys(workspace))
    return _add(workspace, name, text)


def _config(kind: type[Config], keys: Mapping[str, str]) -> Config:
    """Pydantic's own message would quote a secret that was given in the wrong place."""
    try:
        return kind.model_validate(keys)
    except ValidationError as failure:
        error = failure.errors()[0]
        key = "".join(f"{part}: " for part in error["loc"])
        if error["type"] == "extra_forbidden":
            raise KioskoError(f"{key}no such key. {suggest(str(error['loc'][0]), kind.model_fields)}") from None
        raise KioskoError(f"The source can't be drafted: {key}{error['msg'].removeprefix('Value error, ')}.") from None


def _require_unread(workspace: Workspace, source: Mapping[str, object]) -> None:
    keys = {"dataset": "new", "owner": "new", "source": source, "schema": [{"name": "any", "type": "string"}]}
    address = source_address(Contract.model_validate(keys))
    for table in workspace.project.tables.values():
        if table.contract and overlap(address, source_address(table.contract)):
            raise KioskoError(f"That source has a contract already, {table.path}. Edit that one.")


def _require_free(workspace: Workspace, name: str) -> None:
    if not re.fullmatch(NAME, name):
        raise KioskoError(f'"{name}" won\'t do as a name. Use letters, digits and _, and start with a letter.')
    if taken := [table for table in workspace.project.tables.values() if table.name.lower() == name.lower()]:
        raise KioskoError(f"{name} has a contract already, {taken[0].path}. Edit that one, or pick another --name.")


def _known_keys(workspace: Workspace) -> dict[str, pl.Series]:
    known: dict[str, pl.Series] = {}
    for name, contract in workspace.project.contracts.items():
        if keys := [key[0] for key in contract.keys if len(key) == 1]:
            with suppress(KioskoError):  # A table that has no rows yet can't be proposed.
                rows = project_references([workspace.project.root], [name])[name].select(keys).collect()
                known |= {f"{name}.{key}": rows[key] for key in keys}
    return known


def _add(workspace: Workspace, name: str, text: str) -> Path:
    path = workspace.project.root / "contracts" / f"{name}_contract.yaml"
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    try:
        workspace = open_workspace(workspace.project.root)
    except ContractError:
        path.unlink()
        raise
    reconcile(workspace)
    workspace.audit("draft", name, workspace.project.tables[name].path)
    return path
