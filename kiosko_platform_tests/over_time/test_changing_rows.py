"""Random deliveries and deletions on merged and replaced datasets, compared with the reference after each.

Appended datasets are played by `test_sequences`. For a long run, set CHANGING_SEEDS to a number such as 500.
"""

import os
import shutil
from datetime import UTC, date, datetime, timedelta
from itertools import count, pairwise
from random import Random

import polars as pl
import pytest

from kiosko_platform.deletion.retention import expired, log_expiry
from kiosko_platform.ingest.write_modes import merge
from kiosko_platform.tables.combined import changes_by_day
from kiosko_platform_tests.dying import dying_at
from kiosko_platform_tests.over_time.changing_reference import File, Merged, Replaced, Row
from kiosko_platform_tests.shop import Shop

DAYS = [date(2026, 3, 2) + timedelta(n) for n in range(7)]
KEPT_FOR = 3650
KINDS = ("sequenced", "replaced", "by arrival", "sequenced with event time", "replaced")
EVENTS = (
    ["next_day"] * 5 + ["last_day", "any_day"] * 3 + ["repeat", "send_again", "withdraw", "forget", "expire", "rebuild"]
)
SEEDS = int(os.environ.get("CHANGING_SEEDS", "20"))


class Changing:
    def __init__(self, root, seed):
        self.random, self.shop, self.serial, self.erased = Random(seed), Shop(root), count(1), set()
        self.kind, self.has_history, self.by_day = KINDS[seed % len(KINDS)], seed % 4 < 3, seed % 3 == 0
        keys = {"write_mode": "replace"}
        self.reference = Replaced()
        if self.kind != "replaced":
            self.reference = Merged(sequenced=self.kind != "by arrival", keeps_current="event" not in self.kind)
            keys = {"write_mode": "merge", "delete_when": "op = 'D'"}
            keys |= {"sequence_by": "version"} if self.reference.sequenced else {}
            keys |= {} if self.reference.keeps_current else {"event_time": "at"}
        text = {"type": "string", "classification": "internal"}
        schema = [
            *({"name": name, "type": "integer"} for name in ("id", "version")),
            {"name": "status", "nullable": False, **text},
            {"name": "email", "type": "string", "pii": True},
            {"name": "op", **text},
            {"name": "at", "type": "timestamp", "optional": True},
        ]
        (root / "contracts/models").mkdir(parents=True)
        keys |= {"primary_key": ["id"], "history": self.has_history, "retention": {"days": KEPT_FOR}}
        self.shop.contract("s", schema, "in/{date}_*.csv", **keys)
        self.shop.model("m", "select id, _day from s" if self.by_day else "select id from s", daily=True)
        self.shop.declare("policy", roles={"staff": {"raw_pii": True, "tables": {"s": "all"}}})

    def step(self):
        command = getattr(self, self.random.choice(EVENTS) if self.reference.files else "next_day")() or (lambda: None)
        if self.random.random() < 0.2:
            with dying_at(self.random.randint(1, 60)):
                command()
                self.shop.settle()
        command()
        self.shop.settle()
        self.compare()

    def rows(self, sender):
        """The first is unlike any other, so that no two files have the same content."""
        random, newest = self.random, 1 if self.kind == "replaced" else 5
        ids = random.choices(range(1, 6), k=4)
        if self.kind == "replaced":  # Mostly, a sender has keys of its own.
            ids = [key + (10 if sender == "b" and random.random() < 0.9 else 0) for key in {*ids}] + ids[
                : random.random() < 0.2
            ]
        ops = "U" if self.kind == "replaced" else "UUUD"
        statuses = ["new"] * 5 + ["paid", None]
        rows = [
            Row(key, random.randint(1, newest), random.choice(statuses), self.email(key), random.choice(ops))
            for key in ids
        ]
        return [Row(100 + next(self.serial), 1, "new", "other@example.org", "U"), *rows]

    def email(self, key):
        return f"person{key}{self.random.choice('aaaaab')}@example.org"

    def deliver(self, day, rows=None):
        taken = {file.sender for file in self.reference.files if file.day == day}
        senders = "ab" if self.kind == "replaced" else [f"f{next(self.serial)}"]
        for sender in [each for each in senders if each not in taken][: self.random.choice([1, 2, 2])]:
            new = [*self.rows(sender), *(rows or ())]
            if self.kind == "replaced":  # Within its day a dump is a snapshot, where a published row holds its key.
                there = {row.id for file in self.reference.files if file.day == day for row in file.rows}
                new = [row for row in new if row.id not in there]
            self.write(File(day, sender, new, 0))

    def write(self, file):
        file.arrival = next(self.serial)
        lines = [",".join(str(cell or "") for cell in row) for row in file.rows]
        arrival = datetime(2026, 3, 20, tzinfo=UTC) + timedelta(minutes=file.arrival)
        self.shop.deliver(file.name, "\n".join([",".join(Row._fields), *lines, ""]), arrival.isoformat())
        file.rows = [row for row in file.rows if row.email not in self.erased]
        self.reference.files = [each for each in self.reference.files if each.name != file.name] + [file]

    def open_days(self):
        return [day for day in DAYS if day > max(self.reference.expired, default=date.min)]

    def next_day(self):
        last = max((file.day for file in self.reference.files), default=date.min)
        self.deliver(next((day for day in self.open_days() if day > last), DAYS[-1]))

    def last_day(self):
        self.deliver(max(file.day for file in self.reference.files))

    def any_day(self):
        self.deliver(self.random.choice(self.open_days()))

    def repeat(self):
        rows = self.random.choice(self.reference.files).rows
        self.deliver(self.random.choice(self.open_days()), None if self.kind == "replaced" else rows)

    def send_again(self):
        """For a dump that is a new snapshot, which `test_sequences` plays."""
        file = self.random.choice(self.reference.files)
        if self.kind != "replaced":
            self.write(File(file.day, file.sender, [*self.rows(file.sender), *file.rows[1:3]], 0))

    def withdraw(self):
        self.reference.files.remove(file := self.random.choice(self.reference.files))
        return lambda: self.shop.kiosko("withdraw", "s", file.name, "--reason", "wrong", "--apply")

    def forget(self):
        self.erased.add(email := self.email(self.random.randint(1, 5)))
        self.reference.forget(email)
        return lambda: self.shop.kiosko("forget", "s", f"email={email}", "--reason", "asked", "--apply", "--exact")

    def expire(self):
        if (day := min(file.day for file in self.reference.files)) == DAYS[-1]:
            return None
        self.reference.expire(day)
        then = datetime.combine(day + timedelta(KEPT_FOR + 1), datetime.min.time(), UTC) + timedelta(hours=12)
        return lambda: log_expiry(self.shop.workspace, expired(self.shop.workspace, then))

    def rebuild(self):
        shutil.rmtree(self.shop.data / "warehouse")

    def stored(self, name, *columns):
        table = self.shop.table(name)
        return sorted(table.select(columns).rows(), key=str) if table.width else []

    def compare(self):
        reference, expected = self.reference, self.reference.table()
        table = self.stored("s", *Row._fields)
        assert table == sorted(map(tuple, expected), key=str)
        served = pl.read_parquet(self.shop.data / "serving/staff/s/*.parquet")
        assert served.columns == [*Row._fields, "at"] and sorted(served.drop("at").rows(), key=str) == table
        assert self.shop.table("s_quarantine").height == reference.held()
        days = [(row.id, day) if self.by_day else (row.id,) for row, day in expected.items()]
        assert self.stored("m", pl.all()) == sorted(days, key=str)
        if self.has_history:
            self.compare_history(table)
        if not reference.expired and not self.erased:
            self.compare_changes()
        for email in self.erased:
            folders = [path.name for path in self.shop.data.iterdir() if path.name != "landing"]
            assert not self.shop.files_holding(email, *folders)

    def compare_history(self, table):
        history = self.stored("s_history", *Row._fields, "valid_from", "valid_to")
        assert history == sorted(self.reference.history(), key=str)
        assert sorted((row[:-2] for row in history if row[-1] is None), key=str) == table
        assert all(row[-1] is None or row[-2] < row[-1] for row in history)
        for one, following in pairwise(sorted(history, key=lambda row: (row[0], row[-2]))):
            if one[0] == following[0]:
                assert one[-1] <= following[-2]
                assert one[-1] == following[-2] or self.is_deleted(one[0], at=one[-1])

    def is_deleted(self, key, at):
        if self.kind == "replaced":
            return key not in self.reference.dumps()[at]
        return any(sequence == at and row.op == "D" for sequence, _, row in self.reference.versions()[key])

    def compare_changes(self):
        before, expected = {}, {}
        for day in self.reference.by_day():
            now = {row.id: row for row in self.reference.table(until=day)}
            updated = sum(key in before and before[key] != row for key, row in now.items())
            expected[day], before = (len(now.keys() - before.keys()), updated, len(before.keys() - now.keys())), now
        found = changes_by_day(self.shop.workspace, "s")
        assert {day: (each.inserted, each.updated, each.deleted) for day, each in found.items()} == expected


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(n, marks=pytest.mark.slow) for n in sorted({*range(2, SEEDS), 31}))]
)
def test_after_any_events_the_table_and_its_history_are_those_of_the_reference(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(merge, "SHARD_CELLS", 90)  # A day fits in one shard, and a rebuild takes several.
    playing = Changing(tmp_path, seed)
    for _ in range(12):
        playing.step()
