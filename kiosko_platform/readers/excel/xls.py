"""The sheets of an .xls workbook, as Excel saved them until 2007."""

import io
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from struct import unpack_from

import xlrd

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import UnreadableError
from kiosko_platform.readers.excel.book import Book, Row, put
from kiosko_platform.readers.excel.numbers import Spelling, built_in_format, spelling
from kiosko_platform.readers.excel.xlsx import UNCOMPUTED

MAX_XLS_BYTES = 64 << 20
"""xlrd holds a whole sheet in memory, at several times its size."""
_BY_XLWT = re.compile(rb"\x5c\x00\x70\x00[ -~]{112}")
"""The author's record as only xlwt writes it, with no length before the name. xlwt computes no formula."""
_EMPTY_TEXT = 0xFFFF_0000_0000_0003
_FORMULA, _BEGIN, _END, _RECALCULATE = 0x0006, 0x0809, 0x000A, 0b11
_EMOJI = "is damaged, or has text such as an emoji. Save it again as .xlsx."


class XlsBook(Book):
    def __init__(self, path: Path, encoding: str, limit: int) -> None:
        super().__init__(limit)
        if path.stat().st_size > MAX_XLS_BYTES:
            raise UnreadableError(f"is larger than the limit of {MAX_XLS_BYTES >> 20} MiB for .xls. Send it as CSV.")
        options = {"formatting_info": True, "ragged_rows": True, "on_demand": True, "logfile": io.StringIO()}
        options["ignore_workbook_corruption"] = True  # It only lets two streams share sectors, as PHPExcel's do.
        content = path.read_bytes()
        self.is_by_xlwt = bool(_BY_XLWT.search(content))
        try:
            self.book = xlrd.open_workbook(file_contents=content, **options)
        except UnicodeDecodeError:  # xlrd can't join a character that was split between two records.
            raise UnreadableError(_EMOJI) from None
        if self.book.codepage is None:  # Before Excel 97, a file needn't name its encoding. xlrd would guess.
            try:
                options |= {"encoding_override": encoding, "on_demand": False}
                self.book = xlrd.open_workbook(file_contents=content, **options)
            except UnicodeDecodeError:
                fix = "If the store exports Windows text, set source.encoding: cp1252."
                raise UnreadableError(f"names no encoding, and is not {encoding}. {fix}") from None
        self.sheets = self.book.sheet_names()

    def rows(
        self, title: str, contract: Contract | None = None, names: Sequence[str | None] = ()
    ) -> Iterator[tuple[int, Row]]:
        try:
            sheet = self.book.sheet_by_name(title)
        except xlrd.XLRDError:  # It also miscounts such a character in a formula's result.
            raise UnreadableError(_EMOJI) from None
        named, room, hidden = dict(enumerate(names)), self.limit, 0
        uncomputed = self._uncomputed(sheet)

        @cache
        def spelled(place: int, style: int) -> Spelling:
            key = self.book.xf_list[style].format_key if self.book.xf_list else 0  # A bare sheet may have no styles.
            own = self.book.format_map[key].format_str if key in self.book.format_map else None
            return spelling(own or built_in_format(key), self.book.datemode == 1, contract, named.get(place))

        for n in range(sheet.nrows):
            cells: Row = []
            for place, (kind, value) in enumerate(zip(sheet.row_types(n), sheet.row_values(n), strict=True)):
                if (n, place) in uncomputed:
                    value = UNCOMPUTED
                elif kind in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
                    value = spelled(place, sheet.cell_xf_index(n, place)).text_of(repr(value).removesuffix(".0"))
                elif kind == xlrd.XL_CELL_BOOLEAN:
                    value = "true" if value else "false"
                elif kind == xlrd.XL_CELL_ERROR:
                    value = xlrd.error_text_from_code.get(value, "#VALUE!")
                if value:
                    put(cells, place + 1, value)
                    room -= len(value)
            if room < 0:
                raise self.too_large()
            if cells:
                hidden += n in sheet.rowinfo_map and sheet.rowinfo_map[n].hidden
                yield n + 1, cells
        self.hidden_rows[title] = hidden

    def _uncomputed(self, sheet: xlrd.sheet.Sheet) -> set[tuple[int, int]]:
        """The row and column of each formula that has no result. Some writers save 0, and ask to be recalculated."""
        formulas = list(self._formulas(sheet))
        if all(result == 0 and flags & _RECALCULATE for _, _, result, flags in formulas):
            return {(row, place) for row, place, _, _ in formulas}
        return {(row, place) for row, place, result, _ in formulas if self.is_by_xlwt and result == _EMPTY_TEXT}

    def _formulas(self, sheet: xlrd.sheet.Sheet) -> Iterator[tuple[int, int, int, int]]:
        """Each one's row, column, result's bits and flags, from the sheet's records. xlrd gives only the result."""
        stream, at = self.book.mem, sheet._position
        depth = 1 if stream else 0  # xlrd has closed the stream of a file from before Excel 97.
        while depth:
            code, size = unpack_from("<HH", stream, at)
            if code == _FORMULA:
                yield unpack_from("<HH2xQH", stream, at + 4)
            depth += (code == _BEGIN) - (code == _END)  # A chart is a part within the sheet.
            at += 4 + size
