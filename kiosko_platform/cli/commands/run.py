"""`kiosko run`."""

from datetime import date, timedelta
from pathlib import Path

import click

from kiosko_platform.cli.options import DAY, json_option, project_option


@click.command()
@click.option("--day", "named", type=DAY, multiple=True, help="Run this day, out of date or not. It may be repeated.")
@click.option("--from", "first", type=DAY, help="The first of several days.")
@click.option("--to", "last", type=DAY, help="The last of them.")
@click.option("--as-of", metavar="TIME|due", help="When the files arrived. `due` is each day's scheduled run.")
@click.option("--rejudge", is_flag=True, help="Also check published rows again, and quarantine those that fail.")
@json_option
@project_option
def run(
    named: tuple[date, ...],
    first: date | None,
    last: date | None,
    as_of: str | None,
    rejudge: bool,
    as_json: bool,
    root: Path,
) -> None:
    """Materialize whatever is new or out of date, through Dagster.

    Exit status 1 means a rejected, unreadable or missing delivery, a failed step or a failed control.
    Quarantined rows alone are exit status 0.

    \b
    Examples:
      kiosko run
      kiosko run --from 2026-08-10 --to 2026-08-15 --as-of due
    """
    from kiosko_platform.cli.progress import run_with_progress
    from kiosko_platform.cli.run_report import report_run
    from kiosko_platform.operations.outages import open_or_alert
    from kiosko_platform.pipeline.tasks import RunRequest
    from kiosko_platform.record.calendar import first_day
    from kiosko_platform.sources.manifest import parse_time

    if (named and (first or last)) or bool(first) != bool(last) or (first and last and first > last):
        raise click.UsageError("Give either --day, or --from with a --to that isn't before it.")
    if as_of and as_of != "due":
        parse_time(as_of, "UTC")
    workspace, days = open_or_alert(root), sorted({*named, *filter(None, (first, last))})
    if days and (days[0] < first_day(workspace) or days[-1] > workspace.project.policy.schedule.today()):
        raise click.UsageError(f"The project's days run from {first_day(workspace)} to today. Pick among those.")
    if first and last:
        days = [first + timedelta(n) for n in range((last - first).days + 1)]
    request = RunRequest(days or None, force=True, as_of=as_of, rejudge=rejudge)
    raise SystemExit(report_run(workspace, request, run_with_progress(workspace, request), as_json))
