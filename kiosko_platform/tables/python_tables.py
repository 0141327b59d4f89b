"""The tables of assets written in Python. Each part notes the files that it was made from, for deletions to follow."""

from collections.abc import Iterable
from pathlib import Path

from kiosko_platform.checksum import sha256_of
from kiosko_platform.contracts.tables import quarantine_name, raw_name
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.stored_model import StoredModel

_NOTE = ".made.json"


class AssetMetadata(StoredModel):
    run_id: str | None
    code_version: str | None
    version: str
    inputs: dict[str, str]
    """The SHA-256 of each `TABLE/PART` that the asset could read."""


def folder_of(workspace: Workspace, asset: str) -> Path:
    """Where an asset's parts are: `ROLE/TABLE` in the role's folder, and any other in the warehouse."""
    role, _, table = asset.partition("/")
    granted = workspace.project.policy.roles.get(role)
    return workspace.path("serving" if granted and table in granted.tables else "tables", asset)


def versions_of(workspace: Workspace, asset: str, day: str | None = None) -> dict[str, str]:
    """The checksum of each part of an asset, or of those that bear on one day."""
    for dataset in workspace.project.contracts:
        if asset == raw_name(dataset):
            return versions_of(workspace, dataset, day) | versions_of(workspace, quarantine_name(dataset), day)
    folder = folder_of(workspace, asset)
    paths = [folder / f"{day}.parquet", folder / "all.parquet"] if day else sorted(folder.glob("*.parquet"))
    return {f"{asset}/{path.stem}": checksum for path in paths if (checksum := workspace.disk.checksum(path))}


def put_python_part(
    workspace: Workspace, name: str, finished: Path, code_version: str | None, inputs: dict[str, str]
) -> AssetMetadata:
    """Store a finished file as `TABLE/PART`."""
    made = AssetMetadata(run_id=workspace.run_id, code_version=code_version, version=sha256_of(finished), inputs=inputs)
    workspace.audit("publish", name, "python", version=made.version)
    # Until the new file is in place, the note vouches for no input, as the old file may be made from any.
    workspace.save(AssetMetadata, made.model_copy(update={"inputs": dict.fromkeys(inputs, "")}), "tables", name + _NOTE)
    workspace.disk.place(finished, workspace.target("tables", f"{name}.parquet"), made.version)
    workspace.save(AssetMetadata, made, "tables", name + _NOTE)
    return made


def made_of(workspace: Workspace, name: str) -> AssetMetadata | None:
    return workspace.load(AssetMetadata, "tables", name + _NOTE)


def drop_python_parts(workspace: Workspace, changed: Iterable[str], is_erasure: bool) -> list[str]:
    """Delete the parts made from an earlier version of these assets, or from such parts. Returns their names.

    An erasure also takes those made from an asset that is gone, as it may be one of these under an earlier name.
    """
    root, affected, dropped = workspace.target("tables"), set(changed), []
    notes = [path.relative_to(root).as_posix().removesuffix(_NOTE) for path in sorted(root.rglob(f"*{_NOTE}"))]
    left = {name: made for name in notes if (made := made_of(workspace, name))}
    inputs = {_asset(part) for made in left.values() for part in made.inputs}
    affected |= {asset for asset in inputs if is_erasure and not folder_of(workspace, asset).exists()}
    while more := {_asset(name) for name, made in left.items() if affected & set(map(_asset, made.inputs))} - affected:
        affected |= more

    def is_outdated(source: str, version: str) -> bool:
        path = folder_of(workspace, _asset(source)) / f"{source.rpartition('/')[2]}.parquet"
        return _asset(source) in affected and workspace.disk.checksum(path) != version

    while stale := [name for name, made in left.items() if any(is_outdated(*each) for each in made.inputs.items())]:
        for name in stale:
            (root / f"{name}.parquet").unlink(missing_ok=True)
            (root / f"{name}{_NOTE}").unlink(missing_ok=True)
            del left[name]
        dropped += stale
    return dropped


def _asset(part: str) -> str:
    return part.rpartition("/")[0]
