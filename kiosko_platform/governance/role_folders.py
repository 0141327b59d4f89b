"""The files in the roles' folders: replacing them, and knowing that only the publisher did."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from kiosko_platform.gate.checksum import sha256_of
from kiosko_platform.gate.fact import Fact
from kiosko_platform.warehouse.disk import private_folder
from kiosko_platform.warehouse.incidents import about, incident_key, report
from kiosko_platform.warehouse.store import Store


class Served(Fact):
    """One file of a role's folder."""

    recipe: str
    code_version: str | None = None
    source: str
    checksums: list[str]
    """The last is the file's. The others were, in case the publisher died before it replaced them."""
    blocked: str | None = None
    run_id: str | None = None


Index = dict[str, Served]


def served(store: Store, role: str) -> Index:
    """The role's files by their paths in its folder."""
    return store.load(Index, "records", "served", f"{role}.json") or {}


def roles_on_disk(store: Store) -> list[str]:
    known = {path.stem for path in store.path("records", "served").glob("*.json")}
    return sorted(known | {path.name for path in store.path("serving").glob("*/")})


def commit(store: Store, role: str, new: dict[str, tuple[Path, Served]], remove: list[str]) -> None:
    """Note the new checksums before the files move, so that no moment's state looks like someone else's writing."""
    index, folder = dict(served(store, role)), store.target("serving", role)
    for file in [*remove, *(file for file, (_, entry) in new.items() if entry.blocked)]:
        (folder / file).unlink(missing_ok=True)
        index.pop(file, None)
        with suppress(OSError):
            (folder / file.partition("/")[0]).rmdir()
    for file, (_, entry) in new.items():
        present = (
            [now] if file in index and (now := store.disk.checksum(folder / file)) in index[file].checksums else []
        )
        index[file] = entry.model_copy(update={"checksums": present + entry.checksums})
    store.save(Index, index, "records", "served", f"{role}.json")
    for file, (path, entry) in new.items():
        if not entry.blocked:
            store.disk.place(path, folder / file, entry.checksums[-1], like=private_folder(folder))
    store.save(Index, index | {file: entry for file, (_, entry) in new.items()}, "records", "served", f"{role}.json")


def _files_in(folder: Path | str, prefix: str = "") -> Iterator[tuple[str, bool]]:
    """Each file's path in the folder, and whether it is a link."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _files_in(entry.path, f"{prefix}{entry.name}/")
            # File managers and DuckDB readers leave these, and no view reads them.
            elif entry.name != ".DS_Store" and not entry.name.endswith(".wal"):
                yield prefix + entry.name, entry.is_symlink()


def intruders(store: Store, role: str, thorough: bool = False) -> list[str]:
    """The files in the role's folder that the publisher didn't write as they are."""
    if not store.path("serving", role).exists():
        return []
    checksum = sha256_of if thorough else store.disk.checksum
    with store.disk.lock(f"serving/{role}"):
        index = served(store, role)
        return sorted(
            file
            for file, link in _files_in(store.path("serving", role))
            if link or file not in index or checksum(store.path("serving", role, file)) not in index[file].checksums
        )


def vanished(store: Store, role: str) -> list[str]:
    """The files that the publisher wrote and that aren't there."""
    with store.disk.lock(f"serving/{role}"):
        written = [file for file, entry in served(store, role).items() if not entry.blocked]
        return [file for file in written if not store.path("serving", role, file).exists()]


def report_intruders(store: Store, role: str, files: list[str]) -> None:
    summary = f"{len(files)} of the files in data/serving/{role} were not written by the publisher"
    store.audit("write", f"serving/{role}", "publisher_only", "denied", files=len(files))
    report(
        store,
        incident_key("publisher_only", f"serving/{role}"),
        about(store, "failed control", f"serving/{role}", None, summary),
    )


def expel_intruders(store: Store, role: str) -> None:
    """Altered views are deleted, to be made again. Other files aren't ours to delete, and are moved away."""
    if files := intruders(store, role):
        report_intruders(store, role, files)
        store.save(list[str], files, "records", "intrusions", f"{role}.json")
        aside = store.disk.data / "intruders" / datetime.now(UTC).strftime("%Y-%m-%dT%H%M%S.%f") / role
        for file in files:
            if file in served(store, role):
                store.target("serving", role, file).unlink()
            else:
                store.target("serving", role, file).replace(private_folder((aside / file).parent) / Path(file).name)
