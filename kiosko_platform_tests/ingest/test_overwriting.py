"""Whichever files overwrite each other, every row stays published once."""

import random

import pytest

from kiosko_platform.storage.incidents import incidents
from kiosko_platform_tests.till import D1, D2

COLUMNS = [{"name": "n", "type": "integer"}, {"name": "at", "type": "timestamp"}]
NAMES = [f"s/{day}_{store}.csv" for day in (D1, D2) for store in ("north", "south")]


@pytest.mark.parametrize("seed", [3, 5, 19])
@pytest.mark.parametrize("keys", [{}, {"primary_key": ["n"]}, {"event_time": "at"}])
@pytest.mark.slow
def test_no_sequence_of_misnamed_files_loses_or_doubles_a_row(shop, keys, seed):
    shop.contract("s", COLUMNS, "s/{date}_*.csv", **keys)
    contents = [f"n,at\n{2 * n},{name[2:12]} 10:00\n{2 * n + 1},{name[2:12]} 11:00\n" for n, name in enumerate(NAMES)]
    rng, sent = random.Random(seed), dict(zip(NAMES, contents, strict=True))
    for _ in range(6):
        for name, text in sent.items():
            shop.deliver(name, text)
        shop.settle()
        assert sorted(shop.table("s")["n"]) == list(range(8))
        sent = {name: rng.choice(contents) for name in rng.sample(NAMES, rng.randint(1, 3))}


@pytest.mark.parametrize("victim", NAMES[1:3], ids=["own day", "other day"])
@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_copy_that_was_saved_another_way_overwrites_no_rows_but_a_swap_is_taken(shop, mode, victim):
    shop.contract("s", COLUMNS[:1], "s/{date}_*.csv", primary_key=["n"], write_mode=mode)
    shop.deliver(NAMES[0], "n\n1\n2\n")
    shop.deliver(victim, "n\n3\n4\n")
    shop.settle()
    shop.deliver(victim, "n\r\n2\r\n1\r\n")
    assert f"is now a copy of {NAMES[0]}" in shop.settle().verdict["volume"].detail
    assert sorted(shop.table("s")["n"]) == [1, 2, 3, 4]
    shop.deliver(NAMES[0], "n\r\n3\r\n4\r\n")
    shop.settle()
    assert (sorted(shop.table("s")["n"]), incidents(shop.workspace).open) == ([1, 2, 3, 4], {})
