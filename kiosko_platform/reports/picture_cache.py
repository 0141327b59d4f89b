"""Keep the lineage pictures between loads of a project, as drawing them takes longer than all the rest of a load."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

import PIL

from kiosko_platform.checksum import sha256_of
from kiosko_platform.contracts.declared import digest
from kiosko_platform.reports import charts
from kiosko_platform.reports.charts import lineage_picture
from kiosko_platform.reports.lineage import Lineage
from kiosko_platform.storage.disk import Disk, owner_only

CACHE = "pictures.zip"


def lineage_pictures(disk: Disk, lineages: Collection[Lineage]) -> dict[str, bytes]:
    """Each table's PNG. One is stored under a hash of all that it shows and of the code that draws it."""
    code = sha256_of(Path(charts.__file__)), PIL.__version__
    wanted = {digest(code, lineage): lineage for lineage in lineages}
    pictures = _read(disk.work / CACHE)
    if pictures.keys() != wanted.keys():
        missing = [key for key in wanted if key not in pictures]
        with ThreadPoolExecutor(4) as threads:  # Compressing is most of the work, and doesn't hold Python's lock.
            pictures |= zip(missing, threads.map(lineage_picture, map(wanted.__getitem__, missing)), strict=True)
        with suppress(OSError):  # A project may be loaded where it can't be written.
            _write(disk, {key: pictures[key] for key in wanted})
    return {lineage.table: pictures[key] for key, lineage in wanted.items()}


def _read(path: Path) -> dict[str, bytes]:
    """Each member of a zip file has a checksum. A damaged file raises one of many errors, and counts as empty."""
    with suppress(Exception), ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}
    return {}


def _write(disk: Disk, pictures: Mapping[str, bytes]) -> None:
    with disk.scratch() as folder:
        with open(folder / CACHE, "wb", opener=owner_only) as stream, ZipFile(stream, "w") as file:
            for key, png in pictures.items():
                file.writestr(key, png)
        (folder / CACHE).replace(disk.work / CACHE)
