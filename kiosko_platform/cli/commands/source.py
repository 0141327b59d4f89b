"""`kiosko source`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kiosko_platform.cli.commands.deletion import retire
from kiosko_platform.cli.commands.draft import draft
from kiosko_platform.cli.options import json_option, project_option
from kiosko_platform.cli.printing import plain, print_json, print_table, say

if TYPE_CHECKING:
    from kiosko_platform.storage.workspace import Workspace

_FILE = click.Path(path_type=Path, exists=True, dir_okay=False)
_CLASSES = ["public", "internal", "confidential", "restricted", "pii"]
_CLASS_HELP = """\
public, internal   not sensitive
confidential       served like those, but never quoted in a check's result or an alert
restricted         also served only to a role that names the column
pii                personal: masked for roles without raw_pii"""


@click.group()
def source() -> None:
    """Draft, review, approve or retire a dataset.

    \b
    Example:
      kiosko source status
    """


source.add_command(draft)
source.add_command(retire)


@source.command()
@click.argument("name")
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="COLUMN=CLASS",
    help=f"One of: {', '.join(_CLASSES)}. In json, COLUMN.PATH too.",
)
@click.option(
    "--scope", metavar="tenant=COLUMN", help="The column that says whom each row belongs to. Also owner or space."
)
@click.option("--shared", is_flag=True, help="Roles limited to certain rows may see the whole table.")
@project_option
def review(name: str, settings: tuple[str, ...], scope: str | None, shared: bool, root: Path) -> None:
    """Say how sensitive each column is.

    With no options, it asks about each text column that has no classification yet.

    \b
    Example:
      kiosko source review customers --set customer_id=internal --set customer_email=pii
    """
    from kiosko_platform.authoring import sources
    from kiosko_platform.governance.table_access import project_access
    from kiosko_platform.pipeline.opening import open_workspace

    if (scope and shared) or any("=" not in pair for pair in (*settings, scope or "=")):
        raise click.UsageError("Write --set COLUMN=CLASS, and either --scope tenant=COLUMN or --shared.")
    workspace = open_workspace(root)
    decisions, scopes = _pairs(settings), _pairs([scope] if scope else [])
    if len(decisions) < len(settings):
        raise click.UsageError("Set each column once. To make one both pii and restricted, use two commands.")
    if not (settings or scope or shared):
        decisions, scopes, shared = _ask(workspace, name)
    left = sources.review(workspace, name, decisions, scopes, shared)
    access = project_access(open_workspace(root)).tables[name]
    if left:
        say(f"{name} has these left to decide: {', '.join(left)}. Use --set COLUMN=CLASS, --scope or --shared.")
    elif access.blocked_reason:
        say(f"{name} is reviewed, and is served once an approver runs: kiosko source approve {name}")
    else:
        say(f"{name} is reviewed. The next run serves it to the roles that contracts/policy.yaml grants it to.")
    if not left and (personal := [column for column, in_force in access.protections.items() if in_force.pii]):
        say(f"Personal, and masked for roles without raw_pii: {', '.join(personal)}.")
    if access.pending:
        say(f"Lowering {', '.join(access.pending)} waits for: kiosko source approve {name} --lowering")


def _pairs(options: Iterable[str]) -> dict[str, str]:
    return {key.strip(): value.strip() for key, _, value in (option.rpartition("=") for option in options)}


def _ask(workspace: "Workspace", name: str) -> tuple[dict[str, str], dict[str, str], bool]:
    """The columns' classes, the scope, and whether the table is shared."""
    from kiosko_platform.governance.table_access import left_to_review, limits_on
    from kiosko_platform.governance.table_state import SCOPE

    contract, decisions = workspace.project.contract(name), {}
    left = left_to_review(workspace.project, contract)
    # A draft's proposals of what is personal are put to a person too, where one is there to ask.
    proposed = [c.name for c in contract.columns if c.pii and contract.status == "draft" and sys.stdin.isatty()]
    if left or proposed:
        say(
            _CLASS_HELP
            + ("\nWith no terminal to answer in, use --set COLUMN=CLASS." if not sys.stdin.isatty() else ""),
            err=True,
        )
    for column in (column for column in contract.columns if column.name in (*left, *proposed)):
        question = plain(f"{column.name} ({column.type})")
        decisions[column.name] = click.prompt(
            question, "pii" if column.pii else None, type=click.Choice(_CLASSES), err=True
        )
    if SCOPE not in left:
        return decisions, {}, False
    dimension, choices = limits_on(workspace.project, name)[0], click.Choice(["shared", *contract.by_name])
    answer = click.prompt(f"Which column names each row's {dimension}", type=choices, err=True)
    return (decisions, {}, True) if answer == "shared" else (decisions, {dimension: answer}, False)


@source.command()
@click.argument("name", required=False)
@click.argument("columns", nargs=-1, metavar="[COLUMN]...")
@click.option("--lowering", is_flag=True, help="Approve the pending lowerings of these columns, or of all.")
@click.option(
    "--as",
    "classification",
    type=click.Choice(_CLASSES[:3]),
    help="With --lowering, the class to serve these columns of a model as, if the model declares none.",
)
@click.option("--policy", is_flag=True, help="Approve the policy's pending changes.")
@click.option("--out", type=click.Path(path_type=Path), help="Write the approval to a file, for the data's owner.")
@click.option("--from", "approval_file", type=_FILE, help="Record the approval that an approver wrote to this file.")
@project_option
def approve(
    name: str | None,
    columns: tuple[str, ...],
    lowering: bool,
    classification: str | None,
    policy: bool,
    out: Path | None,
    approval_file: Path | None,
    root: Path,
) -> None:
    """Approve a dataset, weaker protection or a policy change.

    An approver who can't open the data folder adds --out FILE, and its owner passes that file to --from.
    With `approvals: repository` in the policy, the approval is a file under contracts/approvals/, to commit.

    \b
    Examples:
      kiosko source approve customers
      kiosko source approve customers --lowering
      kiosko source approve payroll --lowering total --as internal
      kiosko source approve --policy
    """
    from kiosko_platform.contracts.project import load_project
    from kiosko_platform.errors import DeniedError
    from kiosko_platform.governance.approvals import approval_files, approving
    from kiosko_platform.pipeline.opening import open_workspace
    from kiosko_platform.storage.access import current_account

    if (
        sum(map(bool, (name, policy, approval_file))) != 1
        or (columns and not lowering)
        or (lowering and not name)
        or (classification and not columns)
        or (out and approval_file)
    ):
        raise click.UsageError("Give NAME, NAME --lowering [COLUMN... [--as CLASS]], --policy, or --from FILE.")
    approval = approving.Approval.model_validate(
        {"table": name, "lowering": lowering, "columns": columns, "classification": classification}
    )
    if out:
        approval_files.write_approval_file(load_project(root), approval, out)
        say(f"Wrote {out}. It counts once the data folder's owner runs: kiosko source approve --from {out.resolve()}")
        return
    try:
        workspace = open_workspace(root)
        approved = (
            approval_files.redeem_approval_file(workspace, approval_file)
            if approval_file
            else approving.approve(workspace, approval, current_account())
        )
    except PermissionError as error:
        fix = "If you are an approver, add --out FILE, and tell the data folder's owner where that file is."
        raise DeniedError(f"{current_account()} can't open {error.filename}. {fix}") from None
    for what in approved:
        say(f"Approved {what}")
    say("It takes effect on the next run." if approved else "Nothing is pending.")


@source.command()
@json_option
@project_option
def status(as_json: bool, root: Path) -> None:
    """Show what waits for a review or an approval.

    \b
    Example:
      kiosko source status
    """
    from kiosko_platform.operations.status import governance_notes, source_status
    from kiosko_platform.pipeline.opening import open_workspace

    workspace = open_workspace(root)
    state = source_status(workspace)
    if as_json:
        print_json(state.model_dump(mode="json"))
        return
    rows = [
        (
            table.name,
            table.state or "model",
            "yes" if table.served else "no",
            ", ".join(table.undecided),
            "\n".join(f"{column}: {change}" for column, change in table.pending.items()),
        )
        for table in (*state.sources, *(model for model in state.models if model.pending))
    ]
    print_table(["source", "state", "may be served", "undecided", "pending"], rows)
    if notes := governance_notes(workspace):
        say("\n" + "\n".join(notes))


@source.command()
@click.argument("name")
@click.argument("file", type=_FILE)
@project_option
def fingerprint(name: str, file: Path, root: Path) -> None:
    """Print the fingerprint of a file's columns, for its manifest.

    \b
    Example:
      kiosko source fingerprint customers data/landing/customers.csv
    """
    from kiosko_platform.contracts.project import load_project
    from kiosko_platform.errors import naming
    from kiosko_platform.governance import producer
    from kiosko_platform.readers.registry import header_of

    contract = load_project(root).contract(name)
    with naming(file):
        header = header_of(file, contract)
    say(producer.fingerprint(header))
