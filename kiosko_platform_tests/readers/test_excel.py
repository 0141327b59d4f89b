import struct
import zipfile
from datetime import date, datetime, time
from decimal import Decimal

import polars as pl
import pytest
import xlwt
from openpyxl.utils.datetime import MAC_EPOCH

from kiosko_platform import KioskoError, run_full_gate
from kiosko_platform.readers.excel.writing import write_sheet
from kiosko_platform.readers.registry import read_text
from kiosko_platform_tests.gate.making import contract, web_page, write_xls
from kiosko_platform_tests.readers.test_formats import NOTED, workbook

ROWS = [["id", "note", "qty"], ["A", "x", 1]]
LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "f.xlsx"


def by_hand(path, rows, strings="", space="http://schemas.openxmlformats.org/spreadsheetml/2006/main", after=""):
    """A workbook whose column x holds what openpyxl can't write."""

    def links(**parts):
        each = (f'<Relationship Id="{kind}" Type="{LINKS}/{kind}" Target="{to}"/>' for kind, to in parts.items())
        return f"<Relationships>{''.join(each)}</Relationships>"

    sheets = f'<sheets><sheet xmlns:r="{LINKS}" name="S" r:id="worksheet"/>'
    sheets += (
        f'<sheet xmlns:r="{LINKS}" name="Module1" state="veryHidden" r:id=""/></sheets><calcPr fullCalcOnLoad="1"/>'
    )
    data = f'<sheetData><row><c t="str"><v>x</v></c></row>{"".join(f"<row>{row}</row>" for row in rows)}</sheetData>'
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("_rels/.rels", links(officeDocument="xl/book.xml"))
        book.writestr("xl/book.xml", f'<workbook xmlns="{space}">{sheets}</workbook>')
        book.writestr("xl/_rels/book.xml.rels", links(worksheet="/xl/s.xml", sharedStrings="t.xml"))
        book.writestr("xl/s.xml", f'<worksheet xmlns="{space}">{data}{after}</worksheet>')
        book.writestr("xl/t.xml", f'<sst xmlns="{space}">{strings}</sst>')
    return path


def texts(path):
    return pl.concat(read_text(path, contract({"name": "x", "type": "string"})))["x"].to_list()


@pytest.mark.parametrize(
    "rows",
    [
        [["B", "y", 2]],
        [["B", "y"], ["C", "z", 3]],
        [["Page 2"], [], ["B", None, "$2"]],
        [["B", "y", "N/A"], ["C", "z", 3]],
    ],
)
def test_rows_that_go_on_in_another_sheet_are_not_lost(rows, path):
    workbook(path, Data=ROWS, More=rows)
    with pytest.raises(KioskoError, match="seems to go on in sheet More"):
        run_full_gate(path, NOTED)
    assert run_full_gate(path, contract(*NOTED.columns, source={"sheet": "Data"})).rows == 1


def test_naming_a_sheet_does_not_hide_its_overflow(path):
    workbook(path, Data=ROWS, Data_2=[["B", "y", 2]])
    with pytest.raises(KioskoError, match="seems to go on in sheet Data_2"):
        run_full_gate(path, contract(*NOTED.columns, source={"sheet": "Data"}))


def test_notes_and_other_tables_are_skipped(path):
    other = [["Store", "City", "Staff"], ["S1", "Lima", 4]]
    workbook(path, Notes=[["Sales of 2026"], ["Author", "Ana"]], Data=ROWS, Stores=other)
    result = run_full_gate(path, NOTED)
    assert (result.accepted, "sheet Stores skipped" in result["validity"].detail) == (1, True)


def test_a_record_above_the_header_stops_the_file_though_its_last_cell_is_empty(path):
    workbook(path, Data=[["B", 2], ["id", "qty", "note"], ["A", 1, "x"]])
    with pytest.raises(KioskoError, match="record above its header"):
        run_full_gate(path, NOTED)


@pytest.mark.parametrize("source", [{}, {"decimal_mark": ","}])
@pytest.mark.parametrize(
    ("cell", "shown", "column", "value"),
    [
        (1.5, "General", {"type": "string"}, "1.5"),
        (1.1, "0.00", {"type": "string"}, "1.10"),
        (0.00001, "General", {"type": "string"}, "0.00001"),
        (123456789012345, "General", {"type": "string"}, "123456789012345"),
        (-7, "000", {"type": "string"}, "-007"),
        (501, "00000;@", {"type": "string"}, "00501"),
        (5011234, r"00000\-0000", {"type": "string"}, "00501-1234"),
        (1234567890, r"000\.000\.000\-00", {"type": "string"}, "012.345.678-90"),
        (42, '"SKU-"0000', {"type": "string"}, "SKU-0042"),
        (5551234, r"[<=9999999]###\-####;\(###\)\ ###\-####", {"type": "string"}, "555-1234"),
        (2125551234, r"[<=9999999]###\-####;\(###\)\ ###\-####", {"type": "string"}, "(212) 555-1234"),
        (5011234, r"00000\-0000", {"type": "integer"}, 5011234),
        (1.23456789012345e17, "0", {"type": "string"}, "123456789012345000"),
        (12.125, "General", {"type": "float"}, 12.125),
        (2, "0.000", {"type": "integer"}, 2),
        (1.234, "0.00", {"type": "decimal", "scale": 3}, Decimal("1.234")),
        (0.155, "0.0%", {"type": "decimal", "unit": "%"}, Decimal("15.5")),
        (0.1, "0%", {"type": "string"}, "10%"),
        (0.15, "0%", {"type": "decimal"}, Decimal("0.15")),
        (15, '0"%"', {"type": "decimal", "unit": "%"}, 15),
        (date(2026, 8, 3), "d/m/yy", {"type": "date", "format": "%Y-%d-%m"}, date(2026, 8, 3)),
        (date(2026, 8, 3), "d/m/yy", {"type": "date", "format": "%m/%d/%Y"}, date(2026, 8, 3)),
        (time(9, 30), "h:mm", {"type": "string"}, "09:30:00"),
        (1.5, "[h]:mm", {"type": "string"}, "36:00:00"),
        (-0.5, "[h]:mm:ss", {"type": "string"}, "-12:00:00"),
        (1, "h:mm", {"type": "string"}, "24:00:00"),
        (100.25, "h:mm AM/PM", {"type": "string"}, "2406:00:00"),
        (datetime(2026, 8, 3, 9, 30), "h:mm", {"type": "string"}, "2026-08-03T09:30:00"),
        (1.5, "[H]", {"type": "string"}, "36:00:00"),
        (46000, '[=0]"";dd/mm/yyyy', {"type": "date"}, date(2025, 12, 9)),
        (46000, "[<1]-;dd/mm/yyyy", {"type": "date"}, date(2025, 12, 9)),
        (12, r'0.0\"\ "diam"', {"type": "integer"}, 12),
        (46000, "#,##0.00 USD", {"type": "integer"}, 46000),
        (0.5, "h:mm:ss.000 AM/PM", {"type": "string"}, "12:00:00"),
        (5, '0 "days;x"', {"type": "integer"}, 5),
    ],
)
def test_a_typed_cell_means_what_it_shows(cell, shown, column, value, source, path):
    book = workbook(path, Data=[["x"], [cell]])
    book["Data"]["A2"].number_format = shown
    book.save(path)
    write_xls(path.with_suffix(".xls"), [["x"], [(cell, shown)]])
    for each in (path, path.with_suffix(".xls")):
        assert run_full_gate(each, contract({"name": "x", **column}, source=source)).clean.rows() == [(value,)]


@pytest.mark.parametrize("setting", [{"epoch": MAC_EPOCH}, {"iso_dates": True}])
def test_dates_are_the_same_however_the_workbook_counts_them(setting, path):
    book = workbook(path, Data=[["x"], [datetime(2026, 8, 3, 10, 5, 7)], [date(2026, 8, 3)]])
    for key, value in setting.items():
        setattr(book, key, value)
    book.save(path)
    assert texts(path) == ["2026-08-03T10:05:07", "2026-08-03"]


def test_cells_as_other_programs_write_them(path):
    strings = "<si><r><t>a</t></r><r><rPr><b/></rPr><t>&amp;b</t></r></si><si><t>東</t><rPh><t>ヒ</t></rPh></si>"
    cells = {
        '<c t="s"><v>0</v></c>': "a&b",
        '<c t="s"><v>1</v></c>': "東",
        '<c t="inlineStr"><is><t>a_x000D__xD83D__xDE00_ _x005F_x0041_</t></is></c>': "a\r😀 _x0041_",
        '<c t="inlineStr"><is><t>cut _xD83D_</t></is></c>': "cut \ufffd",
        "<c><f>1+1</f><v>2</v></c>": "2",
        '<c t="e"><f>1/0</f><v>#DIV/0!</v></c>': "#DIV/0!",
        "<c><v>40000000000000000001</v></c>": "40000000000000000001",
    }
    rows = [*cells, '<c t="str"><f>""</f><v></v></c>']
    assert texts(by_hand(path, rows, strings, "http://purl.oclc.org/ooxml/spreadsheetml/main")) == [*cells.values()]


@pytest.mark.parametrize("cell", ["<c><f>1+1</f></c>", "<c><f>1+1</f><v>0</v></c>", '<c t="str"><f>A1</f></c>'])
def test_a_formula_that_was_never_computed_stops_the_file(cell, path):
    with pytest.raises(KioskoError, match="no saved result, in row 2"):
        texts(by_hand(path, [cell]))


def test_a_formula_may_come_to_zero_where_others_were_computed(path):
    assert texts(by_hand(path, ["<c><f>2*0</f><v>0</v></c>", "<c><f>2*3</f><v>6</v></c>"])) == ["0", "6"]


def test_a_date_cell_keeps_its_zone_and_time(path):
    saved = ["2026-08-15T10:00:00.000Z", "2026-08-15 10:30:00", "2026-08-15T00:00:00-05:00"]
    by_hand(path, [f'<c t="d"><v>{text}</v></c>' for text in saved])
    found = run_full_gate(path, contract({"name": "x", "type": "timestamp"}, source={"timezone": "Europe/Madrid"}))
    assert found.clean["x"].dt.to_string("%d %R").to_list() == ["15 10:00", "15 08:30", "15 05:00"]


def test_parts_may_be_named_with_backslashes(path):
    with zipfile.ZipFile(by_hand(path.with_name("a.xlsx"), ["<c><v>1</v></c>"])) as a, zipfile.ZipFile(path, "w") as b:
        for name in a.namelist():
            b.writestr(name.replace("/", "\\"), a.read(name).replace(b"xl/", b"xl\\"))
    assert texts(path) == ["1"]


def test_hidden_rows_are_read_and_reported_and_a_merged_value_is_in_its_first_cell(path):
    rows = [*ROWS, ["B", None, 2]]
    book = workbook(path, Data=rows)
    book["Data"].row_dimensions[3].hidden = True
    book["Data"].merge_cells("B2:B3")
    book.save(path)
    old = write_xls(path.with_suffix(".xls"), rows)
    old.get_sheet(0).row(2).hidden = True
    old.save(path.with_suffix(".xls"))
    for each in (path, path.with_suffix(".xls")):
        result = run_full_gate(each, NOTED)
        assert result.clean.rows() == [("A", "x", 1), ("B", None, 2)]
        assert "1 hidden row read" in result["validity"].detail


def test_an_error_in_an_xls_cell_is_no_number(tmp_path):
    book = write_xls(tmp_path / "f.xls", [ROWS[0], ["A", True]])
    book.get_sheet(0).row(1).set_cell_error(2, "#N/A!")
    book.save(tmp_path / "f.xls")
    assert run_full_gate(tmp_path / "f.xls", NOTED).quarantine.select("note", "qty").rows() == [("true", "#N/A")]


def test_a_whole_number_in_an_xls_cell_keeps_every_digit_that_is_stored(tmp_path):
    write_xls(tmp_path / "f.xls", [["x"], [4111111111111111], [-9007199254740991], [7], [1e20], [0.1 + 0.2]])
    assert texts(tmp_path / "f.xls") == ["4111111111111111", "-9007199254740991", "7", "1" + "0" * 20, "0.3"]


def test_a_web_page_named_xls_is_read_as_excel_shows_it(tmp_path):
    page = """<!DOCTYPE html><style>td {color: red}</style><table><tr><td colspan=3>Sales
    <tr><th>id<th>note<th>qty <tr><td>A<td rowspan="2"><b>x</b> &amp;
      y<br>z<td>1</tr><tr><td>B</td><td>2</td></tr><tr><td colspan=2>C<td>&nbsp;</table>"""
    (tmp_path / "f.xls").write_text(page)
    assert run_full_gate(tmp_path / "f.xls", NOTED).clean.rows() == [
        ("A", "x & y\nz", 1),
        ("B", None, 2),
        ("C", None, None),
    ]
    (tmp_path / "f.xls").write_bytes(web_page([["id", "note", "qty"], ["A", "x", "12"]])[:-27])
    with pytest.raises(KioskoError, match="no whole table"):
        run_full_gate(tmp_path / "f.xls", NOTED)


def test_a_cut_xls_workbook_is_refused(tmp_path, capsys):
    write_xls(path := tmp_path / "f.xls", ROWS + [[f"K{n}", "x", n] for n in range(300)])
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(KioskoError, match=r"is not a whole \.xls workbook"):
        run_full_gate(path, NOTED)
    assert capsys.readouterr() == ("", "")


def test_every_row_of_a_long_sheet_is_read_once(path):
    links = "<hyperlinks>" + '<hyperlink ref="A1"/>' * 5000 + "</hyperlinks>"
    assert texts(by_hand(path, [f"<c><v>{n}</v></c>" for n in range(5000)], after=links)) == [*map(str, range(5000))]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (['<c r="XFD2"><v>1</v></c>'], "limit of 2,000 columns"),
        (['<c t="s"><v>0</v></c>'] * 5000, "unpacks to more than its limit"),
        ([f'<c t="str"><v>{"x" * (17 << 20)}</v></c>'], "limit of 16 MiB"),
        (["<c><v>1</v>"], "is not a whole .xlsx"),
    ],
    ids=["columns", "shared text", "row", "damage"],
)
def test_a_sheet_past_a_limit_is_refused(rows, message, path):
    with pytest.raises(KioskoError, match=message):
        texts(by_hand(path, rows, f"<si><t>{'x' * 30_000}</t></si>"))


def test_text_that_looks_like_an_escape_survives_writing(path):
    cells = ["_x0041_", "_x0041\r", "a\x01_x005F_", "=1+1"]
    write_sheet(path, "S", [["x"], *([cell] for cell in cells)])
    assert texts(path) == cells


def test_an_xls_whose_emoji_xlrd_cannot_join_says_so(tmp_path):
    write_xls(tmp_path / "notes.xls", [["note"], *([f"gracias {n} 😀😀😀"] for n in range(2000))])
    with pytest.raises(KioskoError, match="such as an emoji"):
        run_full_gate(tmp_path / "notes.xls", contract({"name": "note", "type": "string"}))


@pytest.mark.parametrize(("result", "flags", "is_read"), [(0, 3, False), (0, 2, False), (0, 0, True), (20, 3, True)])
def test_an_xls_with_only_zeros_that_asks_to_be_recalculated_is_refused(tmp_path, result, flags, is_read):
    write_xls(path := tmp_path / "sums.xls", [["n", "total"], [2, xlwt.Formula("A2*10")]])
    saved = path.read_bytes().replace(b"None   ", b"\x04\0\0Anna")  # The author, as other writers save one.
    path.write_bytes(saved.replace(b"\x03\0\0\0\0\0\xff\xff\0\0", struct.pack("<dH", result, flags)))
    terms = contract(*({"name": name, "type": "integer"} for name in ("n", "total")))
    if is_read:
        assert run_full_gate(path, terms).clean.rows() == [(2, result)]
    else:
        with pytest.raises(KioskoError, match="a formula with no saved result, in row 2"):
            run_full_gate(path, terms)


def test_only_the_formulas_of_xlwt_lack_a_result_whoever_its_author(tmp_path):
    book = xlwt.Workbook()
    book.owner = "Shop"
    for row, cells in enumerate([("n", "note"), ("1", ""), ("2", xlwt.Formula("A3"))]):
        own = (book.get_sheet(0) if row else book.add_sheet("s")).row(row)
        for place, cell in enumerate(cells):
            (own.set_cell_text if isinstance(cell, str) else own.set_cell_formula)(place, cell)
    book.save(path := tmp_path / "notes.xls")
    with pytest.raises(KioskoError, match="no saved result, in row 3"):
        run_full_gate(path, contract(*({"name": name, "type": "string"} for name in ("n", "note"))))


def test_a_bare_sheet_as_old_scripts_write_it_is_read_in_the_contracts_encoding(tmp_path):
    def record(code, layout, *values, text=""):
        data = struct.pack(f"<{layout}", *values) + text.encode("cp1252")
        return struct.pack("<HH", code, len(data)) + data

    texts = [(0, 0, "note"), (0, 1, "n"), (1, 0, "“Ñu” 5€")]
    cells = [record(0x204, "4H", row, column, 0, len(text), text=text) for row, column, text in texts]
    parts = [record(0x809, "4H", 0, 0x10, 0, 0), *cells, record(0x203, "3Hd", 1, 1, 0, 4.5), record(10, "")]
    (path := tmp_path / "old.xls").write_bytes(b"".join(parts))
    columns = {"name": "note", "type": "string"}, {"name": "n", "type": "float"}
    with pytest.raises(KioskoError, match=r"set source\.encoding"):
        run_full_gate(path, contract(*columns))
    assert run_full_gate(path, contract(*columns, source={"encoding": "cp1252"})).clean.rows() == [("“Ñu” 5€", 4.5)]


def test_an_xls_formula_that_a_script_wrote_is_no_missing_value(tmp_path):
    write_xls(tmp_path / "sums.xls", [["n", "total"], [1, ""], [2, xlwt.Formula("A3*2")]])
    with pytest.raises(KioskoError, match="a formula with no saved result, in row 3"):
        run_full_gate(tmp_path / "sums.xls", contract(*({"name": name, "type": "integer"} for name in ("n", "total"))))


def test_an_xls_whose_streams_share_sectors_as_phpexcel_writes_them_is_read(tmp_path):
    write_xls(path := tmp_path / "f.xls", ROWS + [[f"K{n}", "x", n] for n in range(300)])
    content = bytearray(path.read_bytes())
    root_entry = 512 + 512 * struct.unpack_from("<i", content, 48)[0]
    struct.pack_into("<ii", content, root_entry + 116, 0, 512)  # Its stream starts where the workbook's does.
    path.write_bytes(content)
    assert sum(text.height for text in read_text(path, NOTED)) == 301
