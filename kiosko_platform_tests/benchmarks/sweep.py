"""Every other command, each format and the Python API on each shape of input, with the slowest first."""

import json
import sys
from dataclasses import replace

import polars as pl

from kiosko_platform_tests.benchmarks.measuring import measure
from kiosko_platform_tests.benchmarks.orders import DAY
from kiosko_platform_tests.benchmarks.projects import KIOSKO, count, expect, scratch_project
from kiosko_platform_tests.benchmarks.shapes import shapes

_CONTRACT = "contracts/items.yaml"
# Each is timed from inside, after the imports and its first statement. Its value is the number of accepted rows.
_CALLS = {
    "run_full_gate(files)": ("pass", "run_full_gate(files, contract).accepted"),
    "run_full_gate(frame)": (
        "frame = pl.read_csv(files, infer_schema=False, glob=False)",
        "run_full_gate(frame, contract).accepted",
    ),
    "pandera schema": (
        "clean = run_full_gate(files, contract).clean",
        "len(contract_to_pandera_schema(contract).validate(clean))",
    ),
}
_CALLER = """
import sys, time, polars as pl
from kiosko_platform import contract_to_pandera_schema, load_contract, run_full_gate
contract, files = load_contract(sys.argv[1]), sys.argv[2:]
{}
start = time.perf_counter()
print({}, time.perf_counter() - start)
"""


class Tour:
    """One project, taken through the commands in an order in which each has work to do."""

    def __init__(self, shop, shape):
        self.shop, self.shape, self.files, self.times = shop, shape, shape.set_up(shop), {}
        self.accepted = shape.rows - shape.bad
        self.megabytes = sum(file.stat().st_size for file in self.files) / 1e6

    def time(self, name, *words, statuses=(0,)):
        """The command is the name up to its comma, and then the words."""
        command = [KIOSKO, *name.partition(",")[0].split(), *words]
        self.times[name], printed = measure(command, statuses, self.shop.root)
        print(f"  {name}: {self.times[name].wall:.2f} s", file=sys.stderr)
        return printed

    def judge(self):
        counts = {"rows": self.shape.rows, "quarantined": self.shape.bad}
        printed = self.time("check", *self.files, "--contract", _CONTRACT, "--out", "out", "--json", statuses=(1,))
        expect("check", json.loads(printed), counts)
        expect("run", json.loads(self.time("run", "--json"))[0], counts)
        self._expect_served(self.accepted)
        with scratch_project() as empty:
            files = [empty.deliver(f"items/{file.name}", file.read_bytes()) for file in self.files]
            self.time("source draft", *files, "--name", "items", "--project", empty.root)

    def call(self):
        for name, statements in _CALLS.items():
            command = [sys.executable, "-c", _CALLER.format(*statements), _CONTRACT, *self.files]
            measurement, printed = measure(command, cwd=self.shop.root)
            accepted, seconds = printed.split()
            expect(name, {"accepted": int(accepted)}, {"accepted": self.accepted})
            self.times[name] = replace(measurement, wall=float(seconds))

    def look(self):
        for name in ("run, nothing new", "lineage", "audit verify", "retention", "contract lint"):
            self.time(name)
        for name in ("status", "source status", "evidence"):
            self.time(name, statuses=(0, 1))
        self.time("source fingerprint", "items", self.files[0])
        self.time("query, a sum", "--role", "analyst", "select sum(twice) from doubled")
        for form, header in (("csv", 1), ("json", 0)):
            printed = self.time(f"query, all as {form}", "--role", "analyst", "select * from doubled", "--format", form)
            rows = len(printed.splitlines() if header else json.loads(printed)) - header
            expect("query", {"rows": rows}, {"rows": self.accepted})
        (self.shop.root / "odcs.yaml").write_text(self.time("contract export", "--odcs", _CONTRACT))
        self.time("contract import", "odcs.yaml", "--out", "imported")
        self.time("contract diff", _CONTRACT, _CONTRACT)
        self.time("contract schema")
        self.time("init", "another")

    def correct(self):
        held = json.loads(self.time("quarantine list", "items", "--json"))
        expect("quarantine list", {"rows": len(held)}, {"rows": self.shape.bad})
        for form in ("xlsx", "csv"):
            self.time(f"quarantine export, {form}", "items", "--day", DAY, "--out", f"fix.{form}")
        sheet = self.shop.root / "fix.csv"
        pl.read_csv(sheet, infer_schema=False).with_columns(amount=pl.lit("1.00")).write_csv(sheet)
        self.time("quarantine submit", "items", sheet, "--reason", "Confirmed")
        self._expect_served(self.shape.rows)

    def remove(self):
        person = ("items", "email=person1@example.com", "--reason", "Asked")
        self.time("forget", *person)
        self.time("forget --apply", *person)
        self._expect_served(self.shape.rows - 1)
        self.time("retention --apply", "--as-of", "2050-01-01")
        self._expect_served(0)

    def simulate(self):
        self.time("simulate", "--days", 1, "--rows", self.shape.rows)

    def _expect_served(self, rows):
        expect("The role view", {"rows": count(self.shop, "analyst", "doubled")}, {"rows": rows})


def sweep(settings):
    lines, failures = [], []
    for name, shape in shapes(settings).items():
        print(name, file=sys.stderr)
        with scratch_project() as shop:
            tour = Tour(shop, shape)
            legs = [tour.judge, tour.call, tour.look, tour.correct, tour.remove, tour.simulate]
            for leg in legs if shape.format == "csv" else legs[:1]:
                try:
                    leg()
                except SystemExit as failure:  # The other figures are still worth having.
                    failures.append(f"- {name}: {str(failure)[-600:]}")
                    print(failures[-1], file=sys.stderr)
        for work, m in tour.times.items():
            figures = (
                f"{m.wall:.2f} | {m.wall / tour.times['check'].wall:.1f} | {shape.rows / m.wall:,.0f} | "
                f"{tour.megabytes / m.wall:,.1f} | {m.peak_mb:,.0f}"
            )
            lines.append((m.wall, f"| {work} | {name}: {shape.rows:,} rows, {tour.megabytes:,.1f} MB | {figures} |"))
    yield "Each once, the slowest first. Commands are whole processes, and Python calls leave out the imports.\n"
    yield "| Work | Input | Wall s | Times `check` | Rows/s | MB/s | Peak MB |\n|---|---|---:|---:|---:|---:|---:|"
    yield from (line for _, line in sorted(lines, reverse=True))
    if failures:
        raise SystemExit("\n".join(["These failed:", *failures]))
