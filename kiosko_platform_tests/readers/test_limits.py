"""Input past a limit is refused by a process that may use little memory."""

import gzip
import json
import subprocess
import sys
import zipfile

import pytest

from kiosko_platform.readers.text import OLE_SIGNATURE
from kiosko_platform_tests.gate.making import write_xls

CONTRACT = "dataset: things\nowner: a@b.org\nschema: [{name: id, type: string}, {name: note, type: string}]\n"
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
from kiosko_platform.cli.main import main
main()
"""


def packed_zeros(path):
    path.write_bytes(gzip.compress(b"id,note\n") + gzip.compress(b"A,x\n" * (4 << 20)) * 200)


def packed_sheet(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", b" " * (100 << 20))


def sparse(start, size):
    def write(path):
        with path.open("wb") as file:
            file.write(start)
            file.truncate(size)

    return write


def shared_text(path):
    write_xls(path, [["id", "note"], *[["x" * 30_000] * 20] * 500])


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
INPUTS = {
    "a long record": (
        "f.csv",
        sparse(b"id,note\nA,x\nB,", 3 << 30),
        "longer than the limit of 16 MiB, which starts on line 3",
    ),
    "a quote that swallows too much": ("f.csv", 'id,note\nA,"x\n' + f"B,{'y' * 99}\n" * 200_000, "starts on line 2"),
    "many columns": ("f.csv", "id,note" + ",c" * 100_000 + "\n", "limit of 2,000 columns"),
    "many keys": ("f.jsonl", "".join(f'{{"k{n}": 1}}\n' for n in range(50_000)), "limit of 2,000 columns"),
    "a gzip bomb": ("f.csv.gz", packed_zeros, "unpacks to more than its limit"),
    "a workbook bomb": ("f.xlsx", packed_sheet, "unpacks to more than its limit"),
    "a long element": ("f.json", sparse(b'[{"id": "', 3 << 30), "longer than the limit of 16 MiB"),
    "a deep element": ("f.json", "[" * 1_000_000, "is not valid JSON"),
    "many keys in an array": ("f.json", json.dumps([{f"k{n}": 1} for n in range(50_000)]), "limit of 2,000 columns"),
    "a large xls": ("f.xls", sparse(OLE_SIGNATURE, 3 << 30), "limit of 64 MiB"),
    "an xls that shares its text": ("f.xls", shared_text, "unpacks to more than its limit"),
    "a long row of a web page": ("f.xls", sparse(b"<table><tr><td>", 900 << 20), "limit of 16 MiB"),
    "a wide web page": ("f.xls", "<table><tr><td colspan=999999999 rowspan=9>a<td>b</table>", "limit of 2,000 columns"),
    "a large contract": ("c.yaml", CONTRACT + "#" * (3 << 20), "larger than the limit of 2 MiB"),
    "a deep contract": ("c.yaml", CONTRACT + "x: " + "[" * 100_000, "deeper than the limit of 32"),
    "a contract that multiplies": ("c.yaml", LAUGHS, "limit of 200,000 values"),
}


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.slow
def test_it_is_refused(name, tmp_path):
    file, content, message = INPUTS[name]
    (tmp_path / "c.yaml").write_text(CONTRACT)
    (tmp_path / file).write_text(content) if isinstance(content, str) else content(tmp_path / file)
    command = [sys.executable, "-c", CAPPED, "check", file, "--contract", "c.yaml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
