"""The landing folder, `data/landing`, as a source."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path

from kiosko_platform.checksum import sha256_of
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import KioskoError, UnreadableError
from kiosko_platform.sources.file_names import copy_path, is_ignored
from kiosko_platform.sources.manifest import SentManifest, manifest_beside, manifest_path, modified_at
from kiosko_platform.sources.source import Fetched, Source, SourceItem
from kiosko_platform.sources.zip_file import Archive, is_zip, items_in, open_archive, split_name, takes
from kiosko_platform.storage.disk import signature
from kiosko_platform.storage.workspace import Workspace


def landed_files(workspace: Workspace) -> Iterator[tuple[str, Path]]:
    """Each file's name under the landing folder, and its path."""
    root = workspace.path("landing")
    for folder, inner, names in os.walk(root, followlinks=True):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        base = Path(folder)
        prefix = "" if base == root else f"{base.relative_to(root).as_posix()}/"
        for name in sorted(names):
            if not is_ignored(name):
                yield prefix + name, base / name


def _members(path: Path) -> dict[str, int]:
    """The size of each member, if it is a zip file that can be read."""
    try:
        return _read_members(path, signature(path)) if is_zip(path.name) else {}
    except (UnreadableError, OSError):
        return {}


@lru_cache(maxsize=1 << 12)
def _read_members(path: Path, _signature: object) -> dict[str, int]:
    with open_archive(path) as archive:
        return archive.sizes


def _file(item: SourceItem) -> Path:
    assert item.path
    return item.path


class LandingFolder(Source):
    def __init__(self, workspace: Workspace, contract: Contract, landed: Iterable[tuple[str, Path]] | None) -> None:
        """`landed` has the folder's files, if the caller has listed them already."""
        super().__init__(workspace, contract)
        self.landed, self.pattern = landed, contract.source.files or ""
        self._archive: tuple[object, Archive] | None = None
        self._closing_archive = self.enter_context(ExitStack())

    def discover(self) -> Iterator[SourceItem]:
        for name, path in landed_files(self.workspace) if self.landed is None else self.landed:
            if takes(self.pattern, name) and (is_zip(name) or not split_name(name)[1]):
                for each, day in items_in(self.pattern, name, _members(path)).items():
                    yield SourceItem(each, day, path)

    def version(self, item: SourceItem) -> str:
        """The checksum. A snapshot's retention counts from its last arrival, so there the arrival counts too."""
        try:
            checksum = self.workspace.disk.checksum(_file(item)) or "gone"
        except PermissionError:
            return "forbidden"
        if self.contract.retention and not self.contract.daily:
            with suppress(UnreadableError, FileNotFoundError):  # Receiving it will say what is wrong.
                return f"{checksum} {self.arrival(item).time.isoformat()}"
        return checksum

    def size(self, item: SourceItem) -> int:
        try:
            return _members(_file(item)).get(split_name(item.name)[1]) or _file(item).stat().st_size
        except FileNotFoundError:
            return 0

    def modified(self, item: SourceItem) -> datetime:
        return modified_at(_file(item))

    def manifest(self, name: str) -> SentManifest | None:
        return manifest_beside(self.workspace.path("landing", split_name(name)[0]))

    def fetch(self, item: SourceItem, folder: Path) -> Fetched:
        path, copy = _file(item), copy_path(folder, item.name)
        try:
            before, checksum = signature(path), self.workspace.disk.checksum(path)
        except (FileNotFoundError, PermissionError):
            raise UnreadableError("can't be opened. Check its permissions.") from None
        if is_zip(path.name):
            self._opened(path).unpack(split_name(item.name)[1], copy)
            checksum = sha256_of(copy)
        else:
            shutil.copyfile(path, copy)
        if not checksum or signature(path) != before:
            raise KioskoError(f"{item.name} changed while it was read. Nothing changed: run again once it is whole.")
        return Fetched(copy, checksum)

    def _opened(self, path: Path) -> Archive:
        """The last zip file stays open, as its other members are fetched next."""
        state = path, signature(path)
        if not self._archive or self._archive[0] != state:
            self._archive = None
            self._closing_archive.close()
            self._archive = state, self._closing_archive.enter_context(open_archive(path))
        return self._archive[1]

    def purge(self, changes: Mapping[SourceItem, Path | None], version: str) -> None:
        item = next(iter(changes))
        self.workspace.target("landing", item.name)
        path, members = _file(item), {split_name(each.name)[1]: content for each, content in changes.items()}
        _aside(path).unlink(missing_ok=True)  # What a killed erasure has left.
        # A zip file may also serve other days, or another dataset.
        if all(members) and (any(members.values()) or self._opened(path).has_data_besides(members)):
            self._replace(item, version, partial(self._opened(path).write_copy, changes=members))
        elif replacement := changes[item]:
            self._replace(item, version, partial(shutil.copyfile, replacement))
        elif self.version(item) == version:
            # After a kill, the next run finds the rest by the file. But a snapshot's version needs its manifest.
            for each in (manifest_path(path), path) if item.day else (path, manifest_path(path)):
                each.unlink(missing_ok=True)

    def _replace(self, item: SourceItem, version: str, write: Callable[[Path], object]) -> None:
        """The file keeps its owner, mode and times."""
        path, aside = _file(item).resolve(), _aside(_file(item))
        try:
            aside.touch(0o600)
            write(aside)
            shutil.copystat(path, aside)
            with suppress(PermissionError):
                os.chown(aside, path.stat().st_uid, path.stat().st_gid)
            if self.version(item) == version:
                aside.replace(path)
        finally:
            aside.unlink(missing_ok=True)


def _aside(path: Path) -> Path:
    return path.resolve().with_name(f".erasing-{path.resolve().name}")
