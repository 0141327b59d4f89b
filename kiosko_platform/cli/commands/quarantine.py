"""`kiosko quarantine`."""

from datetime import date
from pathlib import Path

import click

from kiosko_platform.cli.options import DAY, json_option, project_option, reason_option
from kiosko_platform.cli.printing import print_table, say

_TABLE_ROWS = 500


@click.group()
def quarantine() -> None:
    """List, export and correct quarantined rows.

    \b
    Example:
      kiosko quarantine list orders
    """


@quarantine.command("list")
@click.argument("dataset")
@click.option("--day", type=DAY, help="Only this day.")
@json_option
@project_option
def list_rows(dataset: str, day: date | None, as_json: bool, root: Path) -> None:
    """Show quarantined rows and their reasons. Personal values are masked.

    \b
    Example:
      kiosko quarantine list orders --day 2026-08-14
    """
    from kiosko_platform.operations.quarantine import listed
    from kiosko_platform.pipeline.opening import open_workspace
    from kiosko_platform.serving.masks import REDACTED

    workspace = open_workspace(root)
    rows, names = listed(workspace, dataset, day), list(workspace.project.contract(dataset).by_name)
    workspace.audit("list", f"{dataset}_quarantine", workspace.project.tables[dataset].path, rows=rows.height)
    if as_json:
        click.echo(rows.write_json())
    elif rows.is_empty():
        say("Nothing is quarantined.")
    else:
        shown = rows.tail(_TABLE_ROWS).iter_rows(named=True)
        table = [[f"{Path(r['_file']).name}:{r['_line']}", *map(r.get, names), "; ".join(r["_reasons"])] for r in shown]
        print_table(["where", *names, "reasons"], table, wrap=False)
        if any(REDACTED in row for row in table):
            say(
                f"{REDACTED} may be personal, whatever its column's class, as a value can slide into the wrong column. "
                "That covers long numbers, and all text in a row whose personal value failed. "
                "An export shows it. To have a column's values shown here, give it a pattern or allowed values.",
                err=True,
            )
        if rows.height > _TABLE_ROWS:
            say(f"These are the last {_TABLE_ROWS} of {rows.height:,} rows. For all of them, add --json.", err=True)


@quarantine.command()
@click.argument("dataset")
@click.option("--day", type=DAY, help="The day, for a daily dataset.")
@click.option("--out", required=True, type=click.Path(path_type=Path, dir_okay=False), help="A .csv or .xlsx file.")
@project_option
def export(dataset: str, day: date | None, out: Path, root: Path) -> None:
    """Write a day's quarantined rows to a sheet, for correction.

    Its values are unmasked, so only you can read the file. Edit its cells, or set _action to discard or waive.
    Then pass it to `kiosko quarantine submit`.

    \b
    Example:
      kiosko quarantine export orders --day 2026-08-14 --out fix.xlsx
    """
    from kiosko_platform.operations import correction_sheet
    from kiosko_platform.pipeline.opening import open_workspace
    from kiosko_platform.wording import plural

    rows, earlier = correction_sheet.export(open_workspace(root), dataset, day, out)
    say(f"Wrote {plural(rows, 'row')} to {out}." + (f" The file that was there is now {earlier}." if earlier else ""))
    if rows:
        say(f"When it is edited: kiosko quarantine submit {dataset} {out} --reason TEXT")


@quarantine.command()
@click.argument("dataset")
@click.argument("sheet", type=click.Path(path_type=Path, exists=True, dir_okay=False), metavar="FILE")
@reason_option
@json_option
@project_option
def submit(dataset: str, sheet: Path, reason: str, as_json: bool, root: Path) -> None:
    """Record an edited sheet's corrections, and run its day.

    \b
    Example:
      kiosko quarantine submit orders fix.xlsx --reason "Prices confirmed by the store"
    """
    from kiosko_platform.cli.progress import run_with_progress
    from kiosko_platform.cli.run_report import report_run
    from kiosko_platform.operations import correction_sheet
    from kiosko_platform.pipeline.opening import open_workspace
    from kiosko_platform.pipeline.tasks import RunRequest
    from kiosko_platform.wording import plural

    workspace = open_workspace(root)
    new = correction_sheet.submit(workspace, dataset, sheet, reason)
    count = sum(new.values())
    say(f"Recorded {plural(count, 'new correction')}.", err=True)
    if not count:
        say("Each row is as delivered, or as corrected before. To undo a correction, set _action to edit.", err=True)
    request = RunRequest([day for day in new if day])
    raise SystemExit(report_run(workspace, request, run_with_progress(workspace, request), as_json))
