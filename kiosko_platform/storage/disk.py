"""The data folder as files: owner-only, locked across processes, and written aside and renamed into place."""

import os
import shutil
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cache, lru_cache, partial
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from kiosko_platform.checksum import sha256_of
from kiosko_platform.errors import KioskoError

FORMAT_VERSION = 2
_LARGE_CACHE = 4 << 20
# A soft lock is a marker file, which a killed holder would leave behind for ever.
_lock = partial(FileLock, mode=0o600, fallback_to_soft=False)


def private_folder(path: Path) -> Path:
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)
        _hand_over(path)
    return path


def _hand_over(path: Path) -> None:
    """What root makes in someone's project is theirs, or one `sudo kiosko` would lock them out."""
    if os.geteuid() == 0 and (owner := path.parent.stat().st_uid):
        with suppress(OSError):  # A network file system may not let root do that.
            os.chown(path, owner, -1, follow_symlinks=False)


def signature(path: Path) -> tuple[int, int, int]:
    """Changes whenever the file does, even if its modification time is set back."""
    return file_identity(str(path))[:3]


def file_identity(path: str) -> tuple[int, int, int, int]:
    """The signature and the inode, which also tells apart two files that replace each other within one clock tick."""
    stat = os.stat(path)
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino


class Disk:
    def __init__(self, data: Path) -> None:
        self.data, self.work = data, data / "work"
        self._checksums: dict[str, str] = {}
        self._checksums_read = 0
        self._shared = threading.local()

    def format_version(self) -> int | None:
        """The version of the stored layout, if the folder says. Raises KioskoError if it is newer than this code."""
        try:
            found = (self.data / "format_version").read_text().strip()
        except FileNotFoundError:
            return None
        if found not in map(str, range(1, FORMAT_VERSION + 1)):
            raise KioskoError(
                f"The data folder has format version {found[:20]}, and this Kiosko knows up to {FORMAT_VERSION}. "
                "Nothing was changed. Upgrade Kiosko."
            )
        return int(found)

    def lock(self, name: str) -> BaseFileLock:
        """Excludes other threads and processes, and is released if its holder dies. A holder may take it again."""
        self.data.mkdir(0o700, exist_ok=True)
        path = private_folder(self.work / "locks") / name.replace("/", ".")
        if os.geteuid() == 0 and path.parent.stat().st_uid:
            os.close(owner_only(str(path), os.O_WRONLY | os.O_CREAT))
        return _lock(path, is_singleton=True)

    def is_held(self, name: str) -> bool:
        """Whether a living process has this lock."""
        try:
            with _lock(path, timeout=0) if (path := self.work / "locks" / name).exists() else nullcontext():
                return False
        except Timeout:
            return True

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for unfinished files. If this process dies, the next `sweep` removes it."""
        with ExitStack() as stack:
            if outer := getattr(self._shared, "folder", None):
                folder = outer / uuid.uuid4().hex
            else:
                self.data.mkdir(0o700, exist_ok=True)
                folder = private_folder(self.work / "scratch") / uuid.uuid4().hex
                stack.callback(Path(f"{folder}.lock").unlink, missing_ok=True)
                stack.enter_context(_lock(f"{folder}.lock"))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            yield private_folder(folder)

    @contextmanager
    def many_writes(self) -> Iterator[None]:
        """This thread's scratch folders share one lock meanwhile, as taking it costs more than a small write."""
        before = getattr(self._shared, "folder", None)
        with self.scratch() as self._shared.folder:
            try:
                yield
            finally:
                self._shared.folder = before

    def sweep(self) -> None:
        """Remove what killed processes left, and the checksums of files that have changed since."""
        if (cache := self.work / "checksums").exists() and cache.stat().st_size > _LARGE_CACHE:
            lines = cache.read_bytes().split(b"\n")
            if len(newest := {line[64:].rpartition(b"(")[0]: line for line in lines}) < len(lines) / 2:
                self.write(cache, b"\n".join(newest.values()))
                self._checksums_read = 0
        for folder in (self.work / "scratch").glob("*/"):
            with suppress(Timeout), _lock(f"{folder}.lock", timeout=0):
                shutil.rmtree(folder, ignore_errors=True)
                Path(f"{folder}.lock").unlink(missing_ok=True)

    def place(self, finished: Path, target: Path, checksum: str | None = None, like: Path | None = None) -> None:
        """Rename a file into place. It is owner-only, or as open to a group as the folder `like` is."""
        if not (marker := self.data / "format_version").exists() and target != marker:
            self.write(marker, f"{FORMAT_VERSION}\n".encode())
        private_folder(target.parent)
        finished.chmod(0o600)
        _hand_over(finished)
        if like and (folder := like.stat()).st_mode & 0o040:
            for path, mode in ((finished, 0o640), (target.parent, 0o750)):
                os.chown(path, -1, folder.st_gid)
                path.chmod(mode)
        flush(finished)
        finished.replace(target)
        flush(target.parent)
        if checksum:
            self._note(target, signature(target), checksum)

    def link(self, path: Path, target: Path, checksum: str | None = None) -> None:
        """Give a stored file a second name, at no cost where the file system has hard links."""
        with self.scratch() as folder:
            self.place(twin(path, folder), target, checksum)
        if checksum:
            self.remember(path, checksum)

    def remember(self, path: Path, checksum: str) -> None:
        """Spare the next reader hashing a file whose signature has changed only because it was linked."""
        self._note(path, signature(path), checksum)

    def write(self, target: Path, content: bytes) -> None:
        """Leaves the file alone if it already has this content."""
        if not target.exists() or target.read_bytes() != content:
            shared = getattr(self._shared, "folder", None)
            with nullcontext(shared) if shared else self.scratch() as folder:
                (new := folder / uuid.uuid4().hex).write_bytes(content)
                self.place(new, target)

    def checksum(self, path: Path) -> str | None:
        """The file's SHA-256, or None if it is gone. It is read again only when its signature has changed."""
        try:
            key = f"{path}{(before := signature(path))}"
            if key not in self._checksums:
                self._catch_up()
            if key not in self._checksums:
                self._note(path, before, sha256_of(path))
        except FileNotFoundError:
            return None
        return self._checksums[key]

    def _note(self, path: Path, seen: tuple[int, int, int], checksum: str) -> None:
        self._checksums[key := f"{path}{seen}"] = checksum
        # Only a cache: a line that is lost or garbled costs one more reading of the file.
        with suppress(OSError), open(self.work / "checksums", "ab", opener=owner_only) as file:
            file.write(b"\n" + os.fsencode(f"{checksum}{key}"))

    def _catch_up(self) -> None:
        with suppress(FileNotFoundError), (self.work / "checksums").open("rb") as file:
            file.seek(self._checksums_read)
            self._checksums |= {line[64:]: line[:64] for line in os.fsdecode(file.read()).split("\n")}
            self._checksums_read = file.tell()


@cache
def disk_at(data: Path) -> Disk:
    return Disk(data)


@lru_cache(maxsize=1 << 16)
def joined(disk: Disk, *parts: str) -> Path:
    """A run looks at every stored day several times, and making a path costs more than looking."""
    return (joined(disk, *parts[:-1]) if len(parts) > 1 else disk.data) / parts[-1]


def twin(path: Path, folder: Path) -> Path:
    """The same content in another folder: a hard link, or else a copy."""
    try:
        os.link(path, folder / path.name)
    except OSError:
        shutil.copyfile(path, folder / path.name)
    return folder / path.name


def owner_only(path: str, flags: int) -> int:
    is_new = not os.path.lexists(path)
    descriptor = os.open(path, flags, 0o600)
    if is_new:
        _hand_over(Path(path))
    return descriptor


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
