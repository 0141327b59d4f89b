"""The tables of assets written in Python. Each part notes the files that it was made from, for deletions to follow."""

from collections.abc import Iterable
from pathlib import Path

from kiosko_platform.contracts.tables import quarantine_name, raw_name
from kiosko_platform.gate.checksum import sha256_of
from kiosko_platform.gate.fact import Fact
from kiosko_platform.warehouse.store import Store

_NOTE = ".made.json"


class Made(Fact):
    run_id: str | None
    code_version: str | None
    version: str
    inputs: dict[str, str]
    """The SHA-256 of each `TABLE/PART` that the asset could read."""


def folder_of(store: Store, asset: str) -> Path:
    """Where an asset's parts are: `ROLE/TABLE` in the role's folder, and any other in the warehouse."""
    role, _, table = asset.partition("/")
    granted = store.project.policy.roles.get(role)
    return store.path("serving" if granted and table in granted.tables else "tables", asset)


def versions_of(store: Store, asset: str, day: str | None = None) -> dict[str, str]:
    """The checksum of each part of an asset, or of those that bear on one day."""
    for dataset in store.project.contracts:
        if asset == raw_name(dataset):
            return versions_of(store, dataset, day) | versions_of(store, quarantine_name(dataset), day)
    folder = folder_of(store, asset)
    paths = [folder / f"{day}.parquet", folder / "all.parquet"] if day else sorted(folder.glob("*.parquet"))
    return {f"{asset}/{path.stem}": checksum for path in paths if (checksum := store.disk.checksum(path))}


def put_python_part(store: Store, name: str, finished: Path, code_version: str | None, inputs: dict[str, str]) -> Made:
    """Store a finished file as `TABLE/PART`."""
    made = Made(run_id=store.run_id, code_version=code_version, version=sha256_of(finished), inputs=inputs)
    store.audit("publish", name, "python", version=made.version)
    # Until the new file is in place, the note vouches for no input, as the old file may be made from any.
    store.save(Made, made.model_copy(update={"inputs": dict.fromkeys(inputs, "")}), "tables", name + _NOTE)
    store.disk.place(finished, store.target("tables", f"{name}.parquet"), made.version)
    store.save(Made, made, "tables", name + _NOTE)
    return made


def made_of(store: Store, name: str) -> Made | None:
    return store.load(Made, "tables", name + _NOTE)


def drop_python_parts(store: Store, changed: Iterable[str]) -> list[str]:
    """Delete the parts made from an earlier version of these assets, or from such parts. Returns their names."""
    root, affected, dropped = store.target("tables"), set(changed), []
    notes = [path.relative_to(root).as_posix().removesuffix(_NOTE) for path in sorted(root.rglob(f"*{_NOTE}"))]
    left = {name: made for name in notes if (made := made_of(store, name))}
    while more := {_asset(name) for name, made in left.items() if affected & set(map(_asset, made.inputs))} - affected:
        affected |= more

    def is_outdated(source: str, version: str) -> bool:
        path = folder_of(store, _asset(source)) / f"{source.rpartition('/')[2]}.parquet"
        return _asset(source) in affected and store.disk.checksum(path) != version

    while stale := [name for name, made in left.items() if any(is_outdated(*each) for each in made.inputs.items())]:
        for name in stale:
            (root / f"{name}.parquet").unlink(missing_ok=True)
            (root / f"{name}{_NOTE}").unlink(missing_ok=True)
            del left[name]
        dropped += stale
    return dropped


def _asset(part: str) -> str:
    return part.rpartition("/")[0]
