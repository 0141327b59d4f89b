"""Made-up deliveries, from the contracts alone: for a newcomer's first look, and for the benchmarks."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from random import Random
from tempfile import NamedTemporaryFile
from zoneinfo import ZoneInfo

import polars as pl

from kiosko_platform.contracts.access.policy import Schedule
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.sources.file_pattern import EXTENSIONS, day_of, filled_in
from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.standalone import run_full_gate
from kiosko_platform.gate.verdict import ROW_CHECKS, Check
from kiosko_platform.operations.simulation.rows import Rows
from kiosko_platform.sources.manifest import manifest_path

References = Mapping[str, pl.DataFrame | pl.LazyFrame]
_TRIED_ROWS = 200


@dataclass(frozen=True)
class Simulated:
    """A written delivery, and what the gate must say of it."""

    path: Path
    day: date
    rows: int
    quarantined: int
    failed: dict[Check, int]
    """The failing rows of each row check."""
    warning: str | None
    """Why the volume check will fail, if it will."""


@dataclass(frozen=True)
class Skipped:
    path: Path
    """The file that the day already has."""
    day: date


def simulate_dataset(
    contract: Contract,
    references: References,
    landing: Path,
    schedule: Schedule,
    days: int,
    *,
    rows: int | None = None,
    dirty: float = 0,
    seed: int = 0,
) -> Iterator[Simulated | Skipped]:
    """Deliver each of the days up to yesterday on which a daily dataset is due and has no file."""
    pattern, today = contract.source.files or "", schedule.today()
    files = sorted((path for path in landing.rglob("[!.]*") if path.is_file()), reverse=True)
    present = {day_of(pattern, path.relative_to(landing).as_posix()): path for path in files}
    for day in filter(contract.source.is_open, (today - timedelta(days=n) for n in range(days, 0, -1))):
        path, *later = [landing / _name(pattern, day, hour) for hour in range(24 if contract.source.hourly else 1)]
        needed = [each for file in (path, *later) for each in (file, manifest_path(file))]
        if taken := present.get(day) or next(filter(os.path.lexists, needed), None):
            yield Skipped(taken, day)
        else:
            due = schedule.due(contract.source.last_day(day))
            yield write_delivery(contract, references, path, day, due, rows=rows, dirty=dirty, seed=seed, later=later)


def write_delivery(
    contract: Contract,
    references: References,
    path: Path,
    day: date,
    due: datetime,
    *,
    rows: int | None = None,
    dirty: float = 0,
    seed: int = 0,
    later: Sequence[Path] = (),
) -> Simulated:
    """Write a CSV file that arrived shortly before `due`, and its manifest. It appears whole or not at all.

    An hourly dataset's rows are shared out among it and the files of the `later` hours.

    A `dirty` share of the rows fail one check each. Baselines and row counts that are learned from real days
    aren't known here, and rows aren't fitted to `checks`, so those may fail more.
    """
    random = Random(f"{seed} {contract.dataset} {day}")
    arrival = min(due - timedelta(minutes=random.randint(5, 20)), datetime.now(UTC).replace(microsecond=0))
    tables = {table: references[table].lazy() for table, _ in contract.references}
    maker = Rows(contract, tables, day, _window(contract, day, arrival, due))
    senders = maker.domains[contract.sla.expect_each].size if contract.sla.expect_each else 1
    fewest, most = max(contract.sla.row_count.min or 1, senders), contract.sla.row_count.max or maker.capacity()
    if rows is None:
        usual = min(most, maker.capacity(), max(2 * fewest, 100))
        rows = max(fewest, random.randint(usual * 2 // 3, usual))
    if rows > maker.capacity():
        raise maker.refusal(f"its keys leave room for {maker.capacity():,} rows a day, not {rows:,}")
    dealt = maker.deal(round(rows * dirty), random)
    with ExitStack() as cleanup:
        files = {}
        for each in (path, *later):
            each.parent.mkdir(parents=True, exist_ok=True)
            aside = NamedTemporaryFile("w", encoding=contract.source.encoding, newline="", dir=each.parent, prefix=".")  # noqa: SIM115
            files[each] = cleanup.enter_context(aside)
        for n, (text, clean) in enumerate(maker.slices(rows, dealt, random)):
            if n == 0 and (problem := _problem(text.filter(clean).head(_TRIED_ROWS), contract, tables, arrival)):
                raise maker.refusal(problem)
            for offset, file in enumerate(files.values()):
                file.write(_delimited(text.gather_every(len(files), offset), contract, first=n == 0))
        for each, file in files.items():
            file.flush()
            with manifest_path(each).open("x", encoding="utf-8") as manifest:
                print(json.dumps({"received_at": arrival.isoformat()}), file=manifest)
            os.link(file.name, each)  # Unlike a rename, it replaces nothing.
    failed = {check: sum(count for fault, count in dealt.items() if fault.check == check) for check in ROW_CHECKS}
    limit = f"at least {fewest:,}" if rows < fewest else f"at most {most:,}" if rows > most else None
    warning = limit and f"{contract.dataset} will fail the volume check: its contract expects {limit} rows a day."
    return Simulated(path, day, rows, sum(failed.values()), failed, warning)


def _delimited(text: pl.DataFrame, contract: Contract, first: bool) -> str:
    """As the contract says that its files are written."""
    header, quoting = first and contract.source.header, contract.source.quoting
    if quoting not in ("none", "backslash"):
        return text.write_csv(include_header=header)
    if quoting == "backslash":
        text = text.select(pl.all().str.replace_all(r'["\\\t\r\n]', r"\$0"))
    elif text.select(pl.any_horizontal(pl.all().str.contains(r"[\t\r\n]")).any()).item():
        raise KioskoError(f"Can't make up {contract.dataset}: with source.quoting: none, no value may hold a tab.")
    return text.write_csv(include_header=header, separator="\t", quote_style="never")


def _problem(clean: pl.DataFrame, contract: Contract, references: References, arrival: datetime) -> str | None:
    """What the gate has against rows that are meant to pass, such as a format that loses part of a value."""
    if clean.is_empty():
        return None
    by_row = contract.model_copy(update={"checks": ()})
    results = run_full_gate(clean, by_row, references=references, as_of=arrival).checks
    failures = [result for result in results if result.status == "FAIL" and result.check != "volume"]
    return next((f"clean rows would fail {result.check} ({result.detail})" for result in failures), None)


def _window(contract: Contract, day: date, arrival: datetime, due: datetime) -> tuple[datetime, datetime]:
    """When the day's events happen: within the day, unless freshness asks for later ones."""
    zone = ZoneInfo(contract.source.timezone)
    first, last = (datetime.combine(day, at, zone).astimezone(UTC) for at in (time.min, time(23, 59, 59)))
    last, span = min(last, arrival), timedelta(hours=float(contract.sla.freshness_hours or 48))
    first = max(first, due - span)
    return (first, last) if last - first >= timedelta(minutes=1) else (arrival - min(span / 2, timedelta(1)), arrival)


def _name(pattern: str, day: date, hour: int) -> str:
    """The plainest name that fits the pattern. A daily pattern takes CSV in place of any other format."""
    name = filled_in(pattern, day, f"{hour:02}").replace("**/", "").replace("?", "x")
    name = re.sub(rf"(?i)(?:{EXTENSIONS}|\.?\*)$", ".csv", name)
    name = re.sub(r"(?<![^/])\*+(?=[/.])", "simulated", name).replace("*", "")
    if day_of(pattern, name) != day or ".zip/" in name.lower():
        raise KioskoError(f"Can't make up a name that fits source.files: {pattern}. Write it like sales/{{date}}.csv.")
    return name
