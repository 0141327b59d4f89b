"""`kiosko status` hides no open problem, however old it is."""

from kiosko_platform_tests.till import Till

DAYS = [f"2026-03-{n:02}" for n in range(2, 20)]


def test_an_old_day_with_held_rows_is_in_the_table(shop):
    till = Till(shop.root)
    till.terms(source={"end": DAYS[8]})
    for day in DAYS[:9]:
        till.sell(day, f"{day},{'soup' if day == DAYS[0] else 'tea'},2")
    till.settle()
    table, _, rest = till.kiosko("status").stdout.partition("Open incidents")
    assert [day for day in DAYS if day in table] == [DAYS[0], *DAYS[2:9]]
    assert f"1 quarantined row ({DAYS[0]})" in rest


def test_many_incidents_hide_none_and_each_has_a_next_step(shop):
    till = Till(shop.root)
    till.terms(source={"end": DAYS[-1]})
    for day in DAYS:
        till.sell(day, day, at="2026-04-01T00:00:00")
    till.settle()
    table, _, rest = till.kiosko("status").stdout.partition("Open incidents: 18")
    assert f"more days with a problem: {', '.join(DAYS[8:11])}" in table
    assert f"18 days from {DAYS[0]} to {DAYS[-1]}  failed checks" in rest
    assert "sales fails freshness with no row held" in rest
    assert "Nothing needs doing" not in rest


def test_a_withdrawn_file_that_is_there_again_is_listed_as_not_read(shop):
    till = Till(shop.root)
    till.terms(source={"end": DAYS[0]})
    till.sell(DAYS[0], "a")
    wrong = till.sell(DAYS[0], "b", part="_test")
    till.settle()
    wrong.unlink()
    till.kiosko("withdraw", "sales", wrong.name, "--reason", "A test", "--apply")
    assert "Files that aren't read" not in till.kiosko("status").stdout
    till.sell(DAYS[0], "b", part="_test")
    till.settle()
    unread = till.kiosko("status").stdout.partition("Files that aren't read: 1")[2]
    assert f"{wrong.name}  its content was withdrawn from sales" in unread


def test_one_run_settles_a_withdrawn_file_that_comes_again_as_it_was_before_an_erasure(shop):
    shop.contract("s", [{"name": "id", "type": "integer"}], "s_{date}.csv", {"end": "2026-03-02"})
    shop.deliver("s_2026-03-01.csv", "id\n1\n3\n")
    shop.deliver(name := "s_2026-03-02.csv", "id\n1\n2\n")
    shop.settle()
    shop.kiosko("withdraw", "s", name, "--reason=wrong", "--apply")
    shop.kiosko("forget", "s", "id=1", "--reason=asked", "--apply")
    shop.deliver(name, "id\n1\n2\n")
    shop.kiosko("run", status=None)
    assert "out of date" not in shop.kiosko("status", status=None).stdout
