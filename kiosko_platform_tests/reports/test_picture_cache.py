import random
from zipfile import ZipFile

import pytest

from kiosko_platform.contracts.sql.lineage import ColumnRef
from kiosko_platform.reports import picture_cache
from kiosko_platform.reports.charts import lineage_picture
from kiosko_platform.reports.lineage import Lineage
from kiosko_platform.reports.picture_cache import CACHE, lineage_pictures
from kiosko_platform.storage.disk import Disk

ORDERS = Lineage("orders", {"email": [ColumnRef("raw_orders", "email")]}, {})
STORES = Lineage("stores", {"city": [ColumnRef("raw_stores", "city")]}, {})


@pytest.fixture
def disk(tmp_path):
    lineage_pictures(disk := Disk(tmp_path / "data"), [ORDERS, STORES])
    return disk


def test_only_a_picture_that_has_changed_is_drawn_again(disk, monkeypatch):
    drawn, protected = [], ORDERS._replace(notes={"email": "personal"})
    monkeypatch.setattr(picture_cache, "lineage_picture", lambda each: drawn.append(each) or lineage_picture(each))
    expected = {"orders": lineage_picture(protected), "stores": lineage_picture(STORES)}
    assert lineage_pictures(disk, [protected, STORES]) == lineage_pictures(disk, [protected, STORES]) == expected
    assert drawn == [protected]


def test_the_picture_of_a_removed_table_is_not_kept(disk):
    lineage_pictures(disk, [STORES])
    with ZipFile(disk.work / CACHE) as file:
        assert list(map(file.read, file.namelist())) == [lineage_picture(STORES)]


def test_a_damaged_cache_changes_no_picture(disk):
    sound, expected = (disk.work / CACHE).read_bytes(), lineage_pictures(disk, [ORDERS, STORES])
    chance = random.Random(1)
    places = [*chance.sample(range(len(sound)), 5), *chance.sample(range(len(sound) - 150, len(sound)), 20)]
    for content in [b"", sound[:-30], *(sound[:at] + bytes([sound[at] ^ 0x55]) + sound[at + 1 :] for at in places)]:
        (disk.work / CACHE).write_bytes(content)
        assert lineage_pictures(disk, [ORDERS, STORES]) == expected


def test_a_folder_that_cannot_be_written_needs_no_cache(tmp_path):
    (tmp_path / "data").write_text("not a folder")
    assert lineage_pictures(Disk(tmp_path / "data"), [STORES]) == {"stores": lineage_picture(STORES)}
