"""Zip files in the landing folder."""

import gzip
import random
import struct
from contextlib import suppress
from itertools import product
from zipfile import ZIP_BZIP2, ZIP_STORED, ZipFile, ZipInfo
from zlib import crc32

import pytest

from kiosko_platform.errors import UnreadableError
from kiosko_platform.sources import zip_file
from kiosko_platform.sources.zip_file import open_archive
from kiosko_platform_tests.sources.conftest import EMAIL, ID, ago, declare, ids, zipped

NAME = f"sales/{ago(2)}.zip"


def rows(*numbers):
    return "id,email\n" + "".join(f"{n},person{n}@example.org\n" for n in numbers)


@pytest.fixture
def sales(shop):
    declare(shop, {"files": "sales/{date}.csv"}, ID, EMAIL)


def members_of(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_each_data_file_is_a_delivery_whatever_it_is_called(shop, sales, tmp_path):
    names = ["a.csv", "a.csv", "North/Ñ.CSV", r"win\b.txt", "../../../out.csv", f"{tmp_path}/out.csv"]
    members = [(name, rows(n)) for n, name in enumerate(names)] + [("c.csv.gz", gzip.compress(rows(6).encode()))]
    members += [(name, "no data") for name in ("North/", "README.txt", "logo.png", "__MACOSX/._a.csv", ".DS_Store")]
    shop.deliver(NAME.upper().replace("SALES", "sales"), zipped(members))
    assert shop.settle().verdict.passed
    assert ids(shop) == list(range(7))
    assert list(tmp_path.parent.rglob("out.csv")) == []
    assert "Not read" not in shop.kiosko("run").output


def test_a_zip_sent_again_replaces_its_members_and_one_can_be_withdrawn(shop, sales):
    shop.deliver(NAME, zipped({"a.csv": rows(1), "b.csv": rows(2)}), received_at=f"{ago(1)}T05:00:00")
    assert {file.arrival.hour for file in shop.settle().latest.files} == {5}
    shop.kiosko("withdraw", "sales", f"data/landing/{NAME}/b.csv", "--reason=tests", "--apply")
    shop.deliver(NAME, zipped({"a.csv": rows(3), "b.csv": rows(2)}))
    shop.settle()
    assert ids(shop) == [3]


def encrypted():
    content = bytearray(zipped({"a.csv": rows(2)}))
    content[content.rindex(b"PK\x01\x02") + 8] |= 1
    return bytes(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: zipped({"ñ.csv": rows(2)}).replace("ñ".encode(), b"\xf1o"), "marked as UTF-8, and isn't"),
        (lambda: zipped({"a.csv": rows(2)})[:-30], "is not a whole zip file"),
        (lambda: zipped({"a.csv": rows(2)}, compression=ZIP_STORED).replace(b"2,p", b"3,p"), "not a whole zip file"),
        (lambda: zipped({"readme.txt": "hello"}), "holds no data file"),
        (lambda: zipped({"a.zip": zipped({"a.csv": rows(2)})}), "inside a zip file"),
        (lambda: zipped({"a.ods": "PK"}), "a format that Kiosko doesn't read"),
        (lambda: zipped({"a.csv": rows(2)}, compression=ZIP_BZIP2), "zipped with Deflate"),
        (lambda: zipped({"a.csv": bytes(100 << 20)}), "unpacks to more than its limit"),
        (lambda: zipped({f"{n}.csv": "" for n in range(10_001)}), "more than the limit of 10,000 files"),
        (encrypted, "protected by a password"),
    ],
)
def test_a_bad_zip_says_why_and_loses_nothing(shop, sales, content, cause):
    shop.deliver(NAME, zipped({"a.csv": rows(1)}))
    shop.settle()
    shop.deliver(NAME, content())
    assert cause in shop.settle().verdict["validity"].detail
    assert ids(shop) == [1]


def test_damage_anywhere_gives_the_right_content_or_a_refusal(tmp_path):
    whole, chance = zipped({"a.csv": rows(*range(20))}), random.Random(0)
    for _ in range(500):
        content = bytearray(whole)
        content[chance.randrange(len(whole))] = chance.randrange(256)
        (tmp_path / "day.zip").write_bytes(content)
        try:
            (copy,) = zip_file.unpacked(tmp_path / "day.zip", tmp_path).values()
        except UnreadableError:
            continue
        assert copy.read_text() == rows(*range(20))


def test_erasure_rewrites_a_zip_and_names_what_it_cannot(shop, sales):
    path = shop.deliver(NAME, zipped({"a.csv": rows(1, 2), "b.csv": rows(3, 2), "readme.txt": "hello"}))
    shop.settle()
    shop.deliver("backup.zip", zipped({"old.csv": rows(2)}))
    said = shop.kiosko("forget", "sales", "id=2", "--reason=asked", "--apply", status=1).output
    assert "backup.zip/old.csv" in said
    assert members_of(path) == {"a.csv": rows(1) + "\n", "b.csv": rows(3) + "\n", "readme.txt": "hello"}
    shop.settle()
    assert ids(shop) == [1, 3]
    assert shop.files_holding("person2@") == []


def test_datasets_share_a_zip_and_retention_deletes_only_what_has_expired(shop):
    for name, days in (("sales", 5), ("returns", 30)):
        declare(shop, {"files": f"drop/{{date}}.zip/{name}*.csv"}, ID, EMAIL, name=name, retention={"days": days})
    shared = shop.deliver(
        f"drop/{ago(9)}.zip", zipped({"sales1.csv": rows(1), "sales2.csv": rows(2), "returns.csv": rows(3)})
    )
    own = shop.deliver(f"drop/{ago(8)}.zip", zipped({"sales1.csv": rows(4), "sales2.csv": rows(5), "readme.txt": ""}))
    shop.settle()
    assert (ids(shop), ids(shop, "returns")) == ([1, 2, 4, 5], [3])
    shop.kiosko("retention", "--apply")
    shop.settle()
    assert (ids(shop), ids(shop, "returns")) == ([], [3])
    assert (list(members_of(shared)), own.exists()) == (["returns.csv"], False)


def test_check_reads_a_zip_as_a_run_does(shop, sales):
    path = shop.deliver(NAME, zipped({"a.csv": rows(1, 2), "b.csv": rows(2, 3)}))
    said = shop.kiosko("check", path, "--contract", shop.root / "contracts/sales.yaml", "--json", status=1).stdout
    assert '"rows": 4' in said


@pytest.mark.parametrize("key", [ID, ID | {"unique": False}])
def test_a_member_that_comes_again_under_another_name_replaces_itself(shop, key):
    declare(shop, {"files": "sales/{date}.zip"}, key, EMAIL)
    shop.deliver(NAME, zipped({"at_0800.csv": rows(1, 2)}))
    shop.settle()
    shop.deliver(NAME, zipped({"at_0900.csv": rows(1, 3)}))
    assert shop.settle().verdict.quarantined == 0
    assert ids(shop) == [1, 3]


@pytest.mark.parametrize("keys", [{}, {"write_mode": "merge"}])
def test_a_member_that_was_there_before_replaces_no_other(shop, keys):
    declare(shop, {"files": "sales/{date}.zip"}, ID | {"unique": False}, EMAIL, primary_key=["id"], **keys)
    shop.deliver(NAME, zipped({"am.csv": rows(1, 2), "pm.csv": rows(3)}))
    shop.settle()
    shop.deliver(NAME, zipped({"pm.csv": rows(1, 3)}))
    shop.settle()
    assert ids(shop) == [1, 2, 3]


def test_an_erasure_names_a_hidden_member_that_has_the_person(shop, sales):
    shop.deliver(NAME, zipped({"a.csv": rows(1, 2), ".a.csv": rows(2), "b.csv.tmp": rows(2), ".DS_Store": "\0"}))
    shop.deliver("sales/.DS_Store", b"\0\0\0\1Bud1\0")
    shop.settle()
    said = shop.kiosko("forget", "sales", "id=2", "--reason=asked", "--apply", status=1).output
    assert said.count("Not erased") == 2 and ".zip/.a.csv" in said and ".zip/b.csv.tmp" in said


def test_no_flipped_bit_in_the_directory_hides_a_member(tmp_path):
    content, path = zipped({f"{n}.csv": rows(n) for n in range(3)}), tmp_path / "day.zip"
    for at, bit in product(range(content.index(b"PK\x01\x02"), len(content)), range(8)):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :])
        with suppress(UnreadableError), open_archive(path) as archive:
            assert len(archive.names) == 3 or content[at : at + 1] in b"v.", (at, bit)  # Or a name now ends with /.


def test_a_name_in_utf8_that_doesnt_say_so_is_read_and_kept(shop):
    declare(shop, {"files": "sales/{date}.zip/año*.csv"}, ID, EMAIL)
    from_windows = ZipInfo("notes.txt")
    from_windows.create_system = 0
    content = zipped([("aXXo.csv", rows(1, 2)), (from_windows, "")]).replace(b"aXXo", "año".encode())
    path = shop.deliver(NAME, content)
    shop.settle()
    shop.kiosko("forget", "sales", "id=2", "--reason=asked", "--apply")
    assert (ids(shop), list(members_of(path))) == ([1], ["año.csv", "notes.txt"])
    with ZipFile(path) as archive:
        assert archive.getinfo("notes.txt").create_system == 0


def test_a_name_in_another_code_page_is_taken_from_its_unicode_field(shop):
    declare(shop, {"files": "sales/{date}.zip/ÁVILA*.csv"}, ID, EMAIL)
    name, member = "ÁVILA.csv", ZipInfo("XVILA.csv")
    member.extra = struct.pack("<HHBL", 0x7075, 5 + len(name.encode()), 1, crc32(name.encode("cp850"))) + name.encode()
    path = shop.deliver(NAME, zipped([(member, rows(1, 2))]).replace(b"XVILA.csv", name.encode("cp850")))
    shop.settle()
    shop.kiosko("forget", "sales", "id=2", "--reason=asked", "--apply")
    assert (ids(shop), list(members_of(path))) == ([1], [name])


def test_an_erasure_writes_a_zip_once_however_many_members_and_days_have_the_person(shop, monkeypatch):
    declare(shop, {"files": "all.zip/{date}_*.csv"}, ID | {"unique": False}, EMAIL)
    names = [f"{ago(day)}_{store}.csv" for day in (1, 2) for store in "ab"]
    path = shop.deliver("all.zip", zipped({name: rows(0, n) for n, name in enumerate(names, 1)}))
    shop.settle()
    written, write = [], zip_file.Archive.write_copy
    monkeypatch.setattr(zip_file.Archive, "write_copy", lambda *given, **keys: written.append(write(*given, **keys)))
    shop.kiosko("forget", "sales", "id=0", "--reason=asked", "--apply")
    assert (ids(shop), len(written), list(members_of(path))) == ([1, 2, 3, 4], 1, names)
    assert not any("person0@" in text for text in members_of(path).values())


def test_a_cut_zip_is_not_taken_for_the_workbook_in_it(tmp_path):
    with ZipFile(path := tmp_path / "day.zip", "w", ZIP_STORED) as archive:
        archive.writestr("north.xlsx", zipped([("xl/workbook.xml", "<workbook/>")]))
        archive.writestr("south.csv", "id\n1\n" * 100)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(UnreadableError, match="not a whole zip"), open_archive(path):
        pass
