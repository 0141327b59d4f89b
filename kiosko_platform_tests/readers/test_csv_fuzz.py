"""The CSV reader against a character-by-character statement of the format. For a long run, set FUZZ_ROUNDS."""

import os
import random
import re
from itertools import product

import pytest

from kiosko_platform.readers import chunks
from kiosko_platform.readers.csv import marks as csv_marks
from kiosko_platform.readers.csv import records as csv_records
from kiosko_platform.readers.registry import read_text
from kiosko_platform_tests.gate.making import contract

PIECES = ["a", "b7", "é", " ", ",", ",", '"', '"', '""', "\n", "\n", "\r\n", "\r", "x^", "\ufeff", "\0", "\t", "#"]
PIECES += ["\\", "\\", '\\"']


def plain_records(text, quoting):
    """Each record's line, its fields, and whether its quotes are sound."""

    def up_to(stops):
        nonlocal at
        value = ""
        while at < len(text):
            if quoting == "backslash" and (escape := re.compile(r'\\(\r\n|["\\,\r\n])').match(text, at)):
                value, at = value + escape[1], escape.end()
            elif stops == '"' and text[at : at + 2] == '""':
                value, at = value + '"', at + 2
            elif text[at] in stops:
                break
            else:
                value, at = value + text[at], at + 1
        return value

    at, line = 0, 2
    while at < len(text):
        start, fields, sound = at, [], True
        while True:
            if quoting != "none" and (opening := re.compile(' *"').match(text, at)):
                at = opening.end()
                fields.append(up_to('"'))
                sound &= at < len(text)
                at += 1
                sound &= not up_to(",\r\n").strip(" ")
            else:
                fields.append(up_to(",\r\n"))
            at += 1
            if text[at - 1 : at] != ",":
                break
        at += text[at - 1 : at + 1] == "\r\n"
        yield line, fields, sound
        line += len(re.findall("\r\n?|\n", text[start:at]))


def assert_read_exactly(body, width, path, quoting="standard"):
    names = [f"c{n}" for n in range(width)]
    # One whole record first, so that the file's width is beyond doubt.
    body = ",".join("z" * width) + "\n" + body
    path.write_bytes(f"{','.join(names)}\n{body}".encode())
    terms = contract(*({"name": name, "type": "string"} for name in names), source={"quoting": quoting})
    found = [
        (row[width], "malformed" if row[width + 1] else [cell or "" for cell in row[:width]])
        for text in read_text(path, terms)
        for row in text.rows()
    ]
    expected = [
        (line, fields if sound and len(fields) == width else "malformed")
        for line, fields, sound in plain_records(body, quoting)
        if not sound or any(field.strip() for field in fields)
    ]
    if quoting is None:  # A record of several lines may be held as swallowing others, and no other may.
        spread = {line for line, fields, _ in plain_records(body, quoting) if re.search("[\r\n]", "".join(fields))}
        held = {line for line, fields in found if fields == "malformed"} & spread
        expected = [(line, "malformed" if line in held else fields) for line, fields in expected]
    assert found == expected, repr(body)


def untidy(rng, width):
    def field():
        text = "".join(rng.choices(PIECES, k=rng.randrange(3)))
        return rng.choice(["a", "b", "", '"' + text.replace('"', '""') + '"', text if rng.random() < 0.3 else "c"])

    if rng.random() < 0.3:
        return "".join(rng.choices(PIECES, k=rng.randrange(30)))
    ending = rng.choice(["\n", "\n", "\r\n", "\r"])
    lines = [",".join(field() for _ in range(width + rng.choice([0] * 8 + [-1, 1]))) for _ in range(rng.randrange(14))]
    return ending.join(lines) + rng.choice(["", ending])


@pytest.mark.parametrize("quoting", [None, "standard", "none", "backslash"])
def test_any_text_is_read_as_the_plain_statement_reads_it(quoting, tmp_path, monkeypatch):
    rng = random.Random(str(quoting))
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 60))):
        monkeypatch.setattr(chunks, "BLOCK_BYTES", rng.choice([16, 50, 1 << 20]))
        monkeypatch.setattr(csv_records, "SLAB_BYTES", rng.choice([1, 12, 1 << 20]))
        monkeypatch.setattr(csv_marks, "PART_BYTES", rng.choice([1, 1 << 20]))
        width = rng.choice([1, 2, 3])
        assert_read_exactly(untidy(rng, width), width, tmp_path / "f.csv", quoting)


@pytest.mark.parametrize("part_bytes", [1, 1 << 20])
@pytest.mark.slow
def test_every_short_line_of_quotes_and_separators_among_quoted_ones(part_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(csv_marks, "PART_BYTES", part_bytes)
    for characters in product('",a', repeat=5):
        assert_read_exactly(f'"a",""\n{"".join(characters)}\nb,"c"\n', 2, tmp_path / "f.csv")


@pytest.mark.parametrize(
    "body",
    [
        "x^a,b\n",
        "\ufeffa,b\n",
        "a,\rb\r\n",
        "a,b\rc\n\n",
        "a,b\n" * 3 + "\ufeffa,b\n",
        '"a\r\nb",c\r',
        '"""",\n',
        'a,"\n\n',
    ],
)
def test_texts_that_trouble_csv_readers(body, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "BLOCK_BYTES", 16)
    assert_read_exactly(body, 2, tmp_path / "f.csv")
