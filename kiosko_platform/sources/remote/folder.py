"""A folder on an S3 or SFTP server as a source. Its files are named as they would be under `data/landing`."""

from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cached_property
from pathlib import Path

from kiosko_platform.contracts.sources.connections import RemoteConfig
from kiosko_platform.contracts.sources.file_pattern import day_of
from kiosko_platform.errors import UnreadableError
from kiosko_platform.sources.connecting import ChangedError, FileError
from kiosko_platform.sources.file_names import copy_path, is_ignored
from kiosko_platform.sources.manifest import MANIFEST_SUFFIX, MAX_MANIFEST_BYTES, SentManifest
from kiosko_platform.sources.polled import Inventory, Listed, ListedFile, PolledSource
from kiosko_platform.sources.remote.server import FileServer, RemoteFile, download, open_file, open_server
from kiosko_platform.sources.source import SourceItem
from kiosko_platform.sources.zip_file import Archive, is_zip, items_in, split_name, takes


class RemoteFolder(PolledSource):
    _archive: tuple[str, Archive] | None = None
    _announced: Sequence[str] = ()

    @property
    def config(self) -> RemoteConfig:
        assert self.contract.source.remote
        return self.contract.source.remote

    @property
    def pattern(self) -> str:
        return self.contract.source.files or ""

    def _list(self, before: Inventory, now: datetime, days: Collection[date]) -> Inventory:
        items, files = dict[str, Listed](), dict[str, ListedFile]()
        with open_server(self.config) as server:
            listed = {file.name: file for file in server.list(split_name(self.pattern)[0])}
            folders = {name.rpartition("/")[0] for name in listed}  # S3 may list each as an empty file.
            for name, file in sorted(listed.items()):
                if is_ignored(name) or (name in folders and not file.size):
                    continue
                entry = files[name] = _entry(file, before, now)
                if not takes(self.pattern, name) or split_name(name)[1]:
                    continue
                if not self._is_for_its_days(name):  # It is never opened. Old files are often in an archive.
                    items |= self._items(name, entry)
                    continue
                manifest = listed.get(name + MANIFEST_SUFFIX)
                try:
                    if manifest:
                        files[manifest.name] = _with_text(server, manifest, _entry(manifest, before, now))
                    if not entry.is_whole and self._is_whole(server, entry, manifest, now):
                        files[name] = _with_members(server, file, entry).model_copy(update={"is_whole": True})
                except ChangedError:  # It is being written after all.
                    pass
                except FileError as error:
                    files[name] = entry.model_copy(update={"refusal": str(error)})
                if files[name].is_whole or files[name].refusal:
                    items |= self._items(name, files[name])
                else:  # Until the upload is complete, the earlier version stands.
                    items |= {each: old for each, old in before.items.items() if split_name(each)[0] == name}
        return Inventory(items=items, files=files)

    def _is_for_its_days(self, name: str) -> bool:
        day = day_of(split_name(self.pattern)[0], name)
        return not day or self.contract.source.spans(day)

    def _is_whole(self, server: FileServer, entry: ListedFile, manifest: RemoteFile | None, now: datetime) -> bool:
        """Only a manifest that came later shows that. The server's clock may run ahead, and then ours decides."""
        is_quiet = now - min(entry.modified, entry.first_seen) >= timedelta(seconds=self.config.quiet_seconds)
        return not server.shows_unfinished_uploads or is_quiet or bool(manifest and manifest.modified > entry.modified)

    def _items(self, name: str, file: ListedFile) -> dict[str, Listed]:
        """A refused file has a version of its own, so that its day is run, and fails with the cause."""
        modified, version = min(file.modified, file.first_seen), "refused" if file.refusal else file.version
        return {
            each: Listed(
                day=day, version=version, size=file.members.get(split_name(each)[1], file.size), modified=modified
            )
            for each, day in items_in(self.pattern, name, file.members).items()
        }

    def unmatched_files(self) -> list[str]:
        """Not the empty ones, which is how S3 lists a folder."""
        names = (name for name, file in self.inventory.files.items() if file.size)
        return [name for name in names if not is_ignored(name) and not takes(self.pattern, name)]

    def unfinished_files(self) -> list[str]:
        waiting = (name for name, file in self.inventory.files.items() if not file.is_whole and not file.refusal)
        wanted = (name for name in waiting if takes(self.pattern, name) and self._is_for_its_days(name))
        return [name for name in wanted if not is_ignored(name)]

    def manifest(self, name: str) -> SentManifest | None:
        file = self.inventory.files.get(split_name(name)[0] + MANIFEST_SUFFIX)
        return SentManifest(file.text.encode(), str(self.config)) if file and file.text is not None else None

    @cached_property
    def _server(self) -> FileServer:
        return self.enter_context(open_server(self.config))

    def _file(self, name: str) -> RemoteFile:
        entry = self.inventory.files[name]
        if entry.refusal:
            raise FileError(entry.refusal)
        if not entry.is_whole:
            raise ChangedError(name)
        return RemoteFile(name, entry.size, entry.modified, entry.version)

    def announce(self, items: Sequence[SourceItem]) -> None:
        self._announced = [item.name for item in items if not is_zip(split_name(item.name)[0])]

    @cached_property
    def _downloads(self) -> dict[str, tuple[Future[None], Path]]:
        """Start them all at the first fetch. A small file's time is mostly the wait for the server's answer."""
        server = self._server
        if server.downloads_at_once == 1 or len(self._announced) < 2:
            return {}
        folder, pool = self.enter_context(self.workspace.disk.scratch()), ThreadPoolExecutor(server.downloads_at_once)
        self.callback(pool.shutdown, cancel_futures=True)
        paths = {name: copy_path(folder, name) for name in self._announced}
        return {name: (pool.submit(download, server, self._file(name), path), path) for name, path in paths.items()}

    def _copy(self, item: SourceItem, target: Path) -> None:
        name, member = split_name(item.name)
        file = self._file(name)
        if name in self._downloads:
            started, path = self._downloads.pop(name)
            started.result()
            path.replace(target)
            return
        if not is_zip(name):
            download(self._server, file, target)
            return
        if not self._archive or self._archive[0] != name:
            self._archive = name, Archive(open_file(self._server, file), file.size)
        self._archive[1].unpack(member, target)


def _entry(file: RemoteFile, before: Inventory, now: datetime) -> ListedFile:
    known = before.files.get(file.name)
    if known and (known.version, known.modified) == (file.version, file.modified):
        return known.model_copy(update={"refusal": None}) if known.refusal else known
    return ListedFile(size=file.size, modified=file.modified, version=file.version, first_seen=now)


def _with_text(server: FileServer, file: RemoteFile, entry: ListedFile) -> ListedFile:
    if entry.text is not None:
        return entry
    return entry.model_copy(update={"text": open_file(server, file).read(MAX_MANIFEST_BYTES).decode(errors="replace")})


def _with_members(server: FileServer, file: RemoteFile, entry: ListedFile) -> ListedFile:
    """A zip file that can't be read is one item, and fetching it says why."""
    if is_zip(file.name):
        with suppress(UnreadableError):
            return entry.model_copy(update={"members": Archive(open_file(server, file), file.size).sizes})
    return entry
