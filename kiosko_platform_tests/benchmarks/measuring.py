"""Timing whole processes, and reporting the figures."""

import operator
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

NO_TELEMETRY = {"SODA_CORE_TELEMETRY_ENABLED": "false", "DAGSTER_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
# A child's peak memory starts from its parent's, and ours has made the data. So a bare interpreter is the parent.
_STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""
_RELATIONS = {"at least": operator.ge, "at most": operator.le, "above": operator.gt}


@dataclass(frozen=True)
class Measurement:
    wall: float
    cpu: float
    peak_mb: float


def measure(command, statuses=(0,), cwd=None):
    """Run a command to its end. Returns its measurement and its standard output."""
    words = [str(word) for word in command]
    with TemporaryDirectory() as folder:
        figures = Path(folder, "figures")
        timed = [sys.executable, "-S", "-c", _STOPWATCH, figures, *words]
        done = subprocess.run(timed, capture_output=True, text=True, cwd=cwd, env=os.environ | NO_TELEMETRY)
        if done.returncode not in statuses or not figures.exists() or "Traceback" in done.stderr:
            raise SystemExit(f"{' '.join(words)} ended with status {done.returncode}:\n{done.stderr[-3000:]}")
        wall, cpu, peak = map(float, figures.read_text().split())
    return Measurement(wall, cpu, peak * (1 if sys.platform == "darwin" else 1024) / 1e6), done.stdout


def medians(jobs, repeats):
    """Each job is a function that returns a measurement. They take turns, so that a busy spell hits all alike."""
    runs = {name: [] for name in jobs}
    for turn in range(1, repeats + 1):
        for name, job in jobs.items():
            runs[name].append(job())
            print(f"{turn}/{repeats} {name}: {runs[name][-1].wall:.2f} s", file=sys.stderr)
    return {
        name: Measurement(median(m.wall for m in own), median(m.cpu for m in own), median(m.peak_mb for m in own))
        for name, own in runs.items()
    }


def table(measurements):
    rows = [f"| {name} | {m.wall:.2f} | {m.cpu:.2f} | {m.peak_mb:,.0f} |" for name, m in measurements.items()]
    return "\n".join(["| Run | Wall s | CPU s | Peak MB |", "|---|---:|---:|---:|", *rows])


def target(what, measured, relation, limit, unit="x"):
    """One line of a markdown list. `relation` is "at least", "at most" or "above"."""
    met = _RELATIONS[relation](measured, limit)
    return f"- {what}: {measured:,.2f}{unit} (target: {relation} {limit:,g}{unit}): {'met' if met else 'MISSED'}"
