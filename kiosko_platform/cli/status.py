"""`kiosko status`."""

from pathlib import Path

import click

from kiosko_platform.cli.options import json_option, project_option
from kiosko_platform.cli.printing import print_days, print_json, print_table, say

_LINES = 8


@click.command()
@json_option
@project_option
def status(as_json: bool, root: Path) -> None:
    """Show recent days, open incidents and what to do next.

    \b
    Example:
      kiosko status
    """
    from kiosko_platform.operations.status import project_status
    from kiosko_platform.warehouse.store import open_store

    state = project_status(open_store(root))
    if as_json:
        print_json(state.model_dump(mode="json"))
        return
    if recent := [verdict for dataset in state.datasets for verdict in dataset.recent]:
        print_days(recent)
    if incidents := state.incidents:
        rows = [(each.dataset, each.day, each.kind, each.summary, each.owner) for each in incidents[-_LINES:]]
        say("")
        title = f"Open incidents: {len(incidents)}" + f", of which the last {_LINES}" * (len(incidents) > _LINES)
        print_table(["of", "day", "kind", "what", "owner"], rows, title)
    say("\nNext:" if state.next else "\nNothing needs doing.")
    for step in state.next:
        say(f"  - {step}")
