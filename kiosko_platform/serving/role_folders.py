"""The files in the roles' folders: replacing them, and knowing that only the publisher did."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from kiosko_platform.checksum import sha256_of
from kiosko_platform.serving.views import RoleView
from kiosko_platform.storage.disk import private_folder
from kiosko_platform.storage.incidents import about, incident_key, report
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.stored_model import StoredModel


class Served(StoredModel):
    """One file of a role's folder."""

    recipe: str
    code_version: str | None = None
    source: str
    checksums: list[str]
    """The last is the file's. The others were, in case the publisher died before it replaced them."""
    blocked: str | None = None
    run_id: str | None = None


Index = dict[str, Served]


def served(workspace: Workspace, role: str) -> Index:
    """The role's files by their paths in its folder."""
    return workspace.load(Index, "records", "served", f"{role}.json") or {}


def served_files(workspace: Workspace, view: RoleView) -> dict[str, Served]:
    folder = f"{view.table.name}/"
    return {file: entry for file, entry in served(workspace, view.role).items() if file.startswith(folder)}


def blocked_parts(workspace: Workspace, view: RoleView) -> dict[str, str]:
    blocked = ((Path(file), entry.blocked) for file, entry in served(workspace, view.role).items() if entry.blocked)
    return {path.stem: why for path, why in blocked if path.parent.name == view.table.name}


def roles_on_disk(workspace: Workspace) -> list[str]:
    known = {path.stem for path in workspace.path("records", "served").glob("*.json")}
    return sorted(known | {path.name for path in workspace.path("serving").glob("*/")})


def commit(workspace: Workspace, role: str, new: dict[str, tuple[Path, Served]], remove: list[str]) -> None:
    """Note the new checksums before the files move, so that no moment's state looks like someone else's writing."""
    index, folder = dict(served(workspace, role)), workspace.target("serving", role)
    for file in [*remove, *(file for file, (_, entry) in new.items() if entry.blocked)]:
        (folder / file).unlink(missing_ok=True)
        index.pop(file, None)
        with suppress(OSError):
            (folder / file.partition("/")[0]).rmdir()
    for file, (_, entry) in new.items():
        present = (
            [now] if file in index and (now := workspace.disk.checksum(folder / file)) in index[file].checksums else []
        )
        index[file] = entry.model_copy(update={"checksums": present + entry.checksums})
    workspace.save(Index, index, "records", "served", f"{role}.json")
    for file, (path, entry) in new.items():
        if not entry.blocked:
            workspace.disk.place(path, folder / file, entry.checksums[-1], like=private_folder(folder))
    workspace.save(
        Index, index | {file: entry for file, (_, entry) in new.items()}, "records", "served", f"{role}.json"
    )


def _files_in(folder: Path | str, prefix: str = "") -> Iterator[tuple[str, bool]]:
    """Each file's path in the folder, and whether it is a link."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _files_in(entry.path, f"{prefix}{entry.name}/")
            # File managers and DuckDB readers leave these, and no view reads them.
            elif entry.name != ".DS_Store" and not entry.name.endswith(".wal"):
                yield prefix + entry.name, entry.is_symlink()


def unexpected_files(workspace: Workspace, role: str, thorough: bool = False) -> list[str]:
    """The files in the role's folder that the publisher didn't write as they are."""
    if not workspace.path("serving", role).exists():
        return []
    checksum = sha256_of if thorough else workspace.disk.checksum
    with workspace.disk.lock(f"serving/{role}"):
        index = served(workspace, role)
        return sorted(
            file
            for file, link in _files_in(workspace.path("serving", role))
            if link or file not in index or checksum(workspace.path("serving", role, file)) not in index[file].checksums
        )


def has_unlisted_files(workspace: Workspace, role: str) -> bool:
    """The part of `unexpected_files` that the files' names tell."""
    index, folder = served(workspace, role), workspace.path("serving", role)
    return folder.exists() and any(link or file not in index for file, link in _files_in(folder))


def vanished(workspace: Workspace, role: str) -> list[str]:
    """The files that the publisher wrote and that aren't there."""
    with workspace.disk.lock(f"serving/{role}"):
        written = [file for file, entry in served(workspace, role).items() if not entry.blocked]
        return [file for file in written if not workspace.path("serving", role, file).exists()]


def report_unexpected_files(workspace: Workspace, role: str, files: list[str]) -> None:
    summary = f"{len(files)} of the files in data/serving/{role} were not written by the publisher"
    workspace.audit("write", f"serving/{role}", "publisher_only", "denied", files=len(files))
    report(
        workspace,
        incident_key("publisher_only", f"serving/{role}"),
        about(workspace, "failed control", f"serving/{role}", None, summary),
    )


def remove_unexpected_files(workspace: Workspace, role: str) -> None:
    """Altered views are deleted, to be made again. Other files aren't ours to delete, and are moved away."""
    if files := unexpected_files(workspace, role):
        report_unexpected_files(workspace, role, files)
        workspace.save(list[str], files, "records", "intrusions", f"{role}.json")
        aside = workspace.disk.data / "intruders" / datetime.now(UTC).strftime("%Y-%m-%dT%H%M%S.%f") / role
        for file in files:
            if file in served(workspace, role):
                workspace.target("serving", role, file).unlink()
            else:
                workspace.target("serving", role, file).replace(private_folder((aside / file).parent) / Path(file).name)
