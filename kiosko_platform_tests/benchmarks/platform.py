"""The whole product's speed, as ratios within one run. Every measured command's results are checked."""

import argparse
import os
from pathlib import Path

from kiosko_platform_tests.benchmarks import (
    backfill,
    checks,
    corrections,
    drift,
    extract,
    history,
    overhead,
    sending,
    sweep,
    ui,
    volume,
    workbook,
)
from kiosko_platform_tests.benchmarks.gate import PEERS_PYTHON
from kiosko_platform_tests.benchmarks.orders import CACHE, REPOSITORY
from kiosko_platform_tests.benchmarks.projects import Settings

# Each takes the settings, and yields the lines of its report.
USUAL = {
    "day": volume.large_day,
    "workbook": workbook.workbook,
    "corrections": corrections.sent_again,
    "checks": checks.checks,
    "drift": drift.accuracy,
    "history": history.late_day,
    "backfill": backfill.backfill,
    "masks": volume.masks,
    "small-run": overhead.small_run,
    "files": overhead.many_files,
    "reference": overhead.new_reference,
    "loading": overhead.loading,
    "roles": overhead.many_roles,
    "postgres": extract.from_postgres,
    "sending": sending.sending,
    "idle": history.nothing_new,
}
JOBS = USUAL | {"long-gate": volume.long_gate, "sweep": sweep.sweep, "ui": ui.ui}


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The data is cached in {CACHE}.")
    parser.add_argument("--only", nargs="+", choices=JOBS, metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--long", action="store_true", help="also the gate on 100M rows, which needs 10 GB of disk")
    parser.add_argument("--scale", type=float, default=1, help="a share of the full sizes, which the targets are for")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers-python", type=Path, default=PEERS_PYTHON, metavar="PATH")
    parser.add_argument("--dbt", type=Path, default=REPOSITORY / ".venv-dbt/bin/dbt", metavar="PATH")
    parser.add_argument("--retail", type=Path, default=REPOSITORY.parent / "shared/data/online_retail", metavar="DIR")
    options = parser.parse_args()
    if options.scale <= 0 or options.repeats < 1:
        parser.error("--scale must be above 0, and --repeats at least 1")
    # A user's own key, instance, cluster or alerts have no part in a measurement.
    for name in [name for name in os.environ if name.startswith("KIOSKO_") or name == "DAGSTER_HOME"]:
        del os.environ[name]
    settings = Settings(options.scale, options.repeats, options.peers_python, options.dbt, options.retail.resolve())
    print(f"{os.cpu_count()} cores, scale {options.scale:g}, median of {options.repeats}.")
    for name in dict.fromkeys([*(options.only or USUAL), *["long-gate"] * options.long]):
        print(f"\n## {name}\n", flush=True)
        for line in JOBS[name](settings):
            print(line, flush=True)


if __name__ == "__main__":
    main()
