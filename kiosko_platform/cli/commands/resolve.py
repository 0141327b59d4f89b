"""`kiosko resolve`."""

from datetime import date
from pathlib import Path

import click

from kiosko_platform.cli.options import DAY, project_option, reason_option
from kiosko_platform.cli.printing import say


@click.command()
@click.argument("dataset")
@click.option("--day", type=DAY, help="Close only this day's. By default, all of the dataset's.")
@click.option("--kind", help='Close only those of this kind, such as "lost references".')
@reason_option
@project_option
def resolve(dataset: str, day: date | None, kind: str | None, reason: str, root: Path) -> None:
    """Close an incident that will never clear. It opens again if it gets a new cause.

    DATASET is what `kiosko status` lists the incident under. No row is published or removed.

    \b
    Example:
      kiosko resolve orders --day 2026-08-14 --reason "The store closed early"
    """
    from kiosko_platform.cli.progress import command_batch
    from kiosko_platform.operations.resolving import resolve_incidents
    from kiosko_platform.pipeline.opening import open_workspace

    with command_batch(open_workspace(root)) as workspace:
        for incident in resolve_incidents(workspace, dataset, day, reason, kind):
            say(f"Resolved: {incident.title}.")
