"""Opening a workbook by what it holds, as shops name .xlsx files and web pages .xls too."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from zipfile import ZipFile

from kiosko_platform.errors import KioskoError, UnreadableError
from kiosko_platform.readers.chunks import unpack_limit
from kiosko_platform.readers.excel.book import Book
from kiosko_platform.readers.excel.web_page import WebPage
from kiosko_platform.readers.excel.xls import XlsBook
from kiosko_platform.readers.excel.xlsx import XlsxBook
from kiosko_platform.readers.text import XLS_SIGNATURES, TextFile, is_markup

MAX_WORKBOOK_BYTES = 1 << 30


@contextmanager
def open_workbook(path: Path, encoding: str) -> Iterator[Book]:
    limit = min(unpack_limit(path.stat().st_size), MAX_WORKBOOK_BYTES)
    with path.open("rb") as file, ExitStack() as files:
        start = file.read(1024)
        try:
            if start.startswith(XLS_SIGNATURES):
                yield XlsBook(path, encoding, limit)
            elif is_markup(start):
                yield WebPage(TextFile(path, encoding, files), limit)
            else:
                yield XlsxBook(files.enter_context(ZipFile(file)), limit)
        except (KioskoError, MemoryError):
            raise
        except Exception:  # Damage shows as an error of the archive, of the XML, or of any value in it.
            kind = path.suffix.lower()
            raise UnreadableError(
                f"is not a whole {kind} workbook. Save it again as .xlsx, with no password."
            ) from None
