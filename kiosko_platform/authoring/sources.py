"""Drafting and reviewing a source in its project: the contract's file, and the record of it."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from kiosko_platform.authoring.draft import draft_contract, file_pattern
from kiosko_platform.authoring.editing import edited
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.declared import NAME
from kiosko_platform.contracts.file_pattern import matches
from kiosko_platform.contracts.loading import parse_contract
from kiosko_platform.contracts.protection import Protection
from kiosko_platform.contracts.yaml_file import read_yaml
from kiosko_platform.errors import ContractError, DeniedError, KioskoError, suggest
from kiosko_platform.governance.ledger import TableState, read_ledger
from kiosko_platform.governance.producer import sensitivity_named
from kiosko_platform.governance.review import mark_reviewed, reconcile
from kiosko_platform.governance.standing import left_to_review
from kiosko_platform.warehouse.intake import export_table
from kiosko_platform.warehouse.references import project_references
from kiosko_platform.warehouse.store import Store, open_store


def draft_files(store: Store, name: str, owner: str, files: Sequence[Path], reading: Mapping[str, str]) -> Path:
    """Files from outside `data/landing` are copied to `data/landing/NAME`, where runs look for them."""
    _require_free(store, name)
    landing = store.path("landing").resolve()
    inside = {path: path.resolve().is_relative_to(landing) for path in files}
    names = {
        path: path.resolve().relative_to(landing).as_posix() if own else f"{name}/{path.name}"
        for path, own in inside.items()
    }
    for dataset, contract in store.project.contracts.items():
        if taken := [file for file in names.values() if matches(contract.source.files or "", file)]:
            raise KioskoError(
                f"{taken[0]} has a contract already, {store.project.tables[dataset].path}. Edit that one."
            )
    copies = {path: store.target("landing", names[path]) for path in files if not inside[path]}
    if len(set(names.values())) < len(names) or any(target.exists() for target in copies.values()):
        raise KioskoError(f"Copying to data/landing/{name} would overwrite a file. Move the files there yourself.")
    text = draft_contract(name, owner, files, {**file_pattern(list(names.values())), **reading}, _known_keys(store))
    for path, target in copies.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, target)
    return _add(store, name, text)


def draft_table(store: Store, name: str, owner: str, database: Path, table: str) -> Path:
    _require_free(store, name)
    root, database = store.project.root, database.resolve()
    for dataset, contract in store.project.contracts.items():
        if contract.source.table == table and (root / str(contract.source.duckdb)).resolve() == database:
            raise KioskoError(f"{table} has a contract already, {store.project.tables[dataset].path}. Edit that one.")
    source = {
        "duckdb": os.path.relpath(database, root) if database.is_relative_to(root) else str(database),
        "table": table,
    }
    with store.disk.scratch() as folder:
        try:
            rows = export_table(database, table, folder)
        except KioskoError as error:
            raise KioskoError(f"{table} in {database.name} {error}") from None
        return _add(store, name, draft_contract(name, owner, [rows], source, _known_keys(store)))


def _require_free(store: Store, name: str) -> None:
    if not re.fullmatch(NAME, name):
        raise KioskoError(f'"{name}" won\'t do as a name. Use letters, digits and _, and start with a letter.')
    if taken := [table for table in store.project.tables.values() if table.name.lower() == name.lower()]:
        raise KioskoError(f"{name} has a contract already, {taken[0].path}. Edit that one, or pick another --name.")


def _known_keys(store: Store) -> dict[str, pl.Series]:
    known: dict[str, pl.Series] = {}
    for name, contract in store.project.contracts.items():
        if keys := [key[0] for key in contract.keys if len(key) == 1]:
            with suppress(KioskoError):  # A table that has no rows yet can't be proposed.
                rows = project_references([store.project.root], [name])[name].select(keys).collect()
                known |= {f"{name}.{key}": rows[key] for key in keys}
    return known


def _add(store: Store, name: str, text: str) -> Path:
    path = store.project.root / "contracts" / f"{name}_contract.yaml"
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    try:
        store = open_store(store.project.root)
    except ContractError:
        path.unlink()
        raise
    reconcile(store)
    store.audit("draft", name, store.project.tables[name].path)
    return path


def review(store: Store, dataset: str, decisions: Mapping[str, str], top: Mapping[str, str | None]) -> list[str]:
    """Write the decisions into the contract, and return what is left to decide."""
    contract = store.project.contract(dataset)
    reconcile(store)
    word = read_ledger(store).tables.get(dataset, TableState()).word
    columns = {}
    for name, decision in decisions.items():
        if name not in contract.by_name:
            raise KioskoError(f'{dataset} has no column "{name}". {suggest(name, contract.by_name)}')
        columns[name], protection = _decided(contract, name, decision)
        if name in word and not protection.covers(word[name]):
            store.audit("review", f"{dataset}.{name}", "trusted_writers", "denied")
            raise DeniedError(
                f"The producer says that {name} is {word[name]}. A review can go above that, never below."
            )
    if columns or top:
        store = _edit(store, dataset, columns, top)
        store.audit("decide", dataset, store.project.tables[dataset].path, columns=dict(decisions))
    if not (left := left_to_review(store.project, store.project.contract(dataset))):
        store = _edit(store, dataset, {}, {"status": "reviewed"}) if contract.status == "draft" else store
        mark_reviewed(store, dataset)
    return left


def _decided(contract: Contract, name: str, decision: str) -> tuple[dict[str, str | None], Protection]:
    """The keys to write. A class below confidential says "not personal", and a higher one leaves that as it is."""
    said, column = sensitivity_named(decision), contract.by_name[name]
    keys: dict[str, str | None] = {"classification": said.classification}
    if said.pii:
        keys = {"pii": "true", "classification": "restricted" if column.classification == "restricted" else None}
    elif said.classification in ("public", "internal"):
        keys |= {"pii": None, "mask": None}
    protection = column.model_copy(
        update={key: value == "true" if key == "pii" else value for key, value in keys.items()}
    ).protection
    return keys, protection or Protection()


def _edit(
    store: Store, dataset: str, columns: Mapping[str, Mapping[str, str | None]], top: Mapping[str, str | None]
) -> Store:
    label = store.project.tables[dataset].path
    path = (store.project.root / label).resolve()
    aside = path.with_name(f".{path.name}")
    try:
        aside.write_bytes(edited(path.read_bytes().decode(), columns, top).encode())
        parse_contract(file := read_yaml(aside, label))
        if file.problems:
            raise ContractError(file.problems)
        shutil.copymode(path, aside)
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)
    reconcile(store := open_store(store.project.root))
    return store
