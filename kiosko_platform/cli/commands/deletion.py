"""`kiosko withdraw`, `forget`, `retention` and `source retire`. Without --apply, each only shows what it would do."""

import sys
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kiosko_platform.cli.commands.governance import as_of_option, moment
from kiosko_platform.cli.options import json_option, project_option, reason_option
from kiosko_platform.cli.printing import print_json, print_table, say
from kiosko_platform.errors import KioskoError
from kiosko_platform.personal_text import shown_file_name
from kiosko_platform.wording import listed, plural

if TYPE_CHECKING:
    from kiosko_platform.deletion.person import Found
    from kiosko_platform.storage.workspace import Workspace


def _shown(places: "list[Found]") -> "list[Found]":
    return [replace(each, place=shown_file_name(each.place)) for each in places]


def _finish(workspace: "Workspace") -> None:
    from kiosko_platform.cli.progress import command_batch
    from kiosko_platform.pipeline.removals import finish_removals

    with command_batch(workspace) as in_batch:
        deleted = finish_removals(in_batch)
    if deleted:
        say(f"Deleted from Python assets, to be materialized again: {', '.join(deleted)}", err=True)


@click.command()
@click.argument("dataset")
@click.argument("file")
@reason_option
@click.option("--apply", is_flag=True, help="Withdraw it. Without this, only show what would go.")
@json_option
@project_option
def withdraw(dataset: str, file: str, reason: str, apply: bool, as_json: bool, root: Path) -> None:
    """Remove a wrong file's rows from every table, for good.

    FILE is its path under data/landing, where it may stay, or extract_DAY.csv for a database's day.
    A file with other content can take its name.

    \b
    Example:
      kiosko withdraw orders orders/orders_2026-08-15.csv --reason "A test file" --apply
    """
    from kiosko_platform.deletion.withdrawal import held_as_repeats, held_elsewhere, log_withdrawal, withdrawal_of
    from kiosko_platform.pipeline.opening import apply_contracts, open_workspace
    from kiosko_platform.pipeline.removals import derived_from

    workspace = apply_contracts(open_workspace(root)) if apply else open_workspace(root)
    found = withdrawal_of(workspace, dataset, file)
    held = held_elsewhere(workspace, found)
    if apply:
        log_withdrawal(workspace, found, reason)
        _finish(workspace)
    released = max(held - held_elsewhere(workspace, found), 0)
    found = replace(found, file=shown_file_name(found.file), same_files=[*map(shown_file_name, found.same_files)])
    derived, rows = derived_from(workspace, dataset), f"{plural(found.published_rows, 'published row')} of {found.file}"
    if found.same_files:
        rows += f" (and of {', '.join(found.same_files)}, with the same content)"
    tables = ", ".join([dataset, *derived])
    if as_json:
        print_json(asdict(found) | {"derived": derived, "released_rows": released, "applied": apply})
    elif not found.checksums:
        say(f"{found.file} has been withdrawn already.")
    elif apply:
        say(f"Withdrew {rows} from {tables}. They stay out, even if the file is still there.")
        if released:
            say(f"Published {plural(released, 'held row')} of other days, which it had kept out.")
    else:
        say(f"This would take {rows} out of {tables}. To do that, add --apply. It can't be undone.")
        if found.published_rows and (repeats := held_as_repeats(workspace, found)):
            say(f"It would publish up to {plural(repeats, 'held row')} of other days, now held for repeating it.")
    if found.checksums and found.held_rows and not as_json:
        say(f"The same goes for its {plural(found.held_rows, 'row')} in quarantine.")
    if found.staying_rows and not as_json:
        staying = plural(found.staying_rows, "row")
        say(f"That leaves {staying} of the file's last good version. To remove those too, withdraw it once more.")
    if found.published_rows and not as_json:
        contract = workspace.project.contract(dataset)
        if contract.source.database:
            say("Correct the rows in the database too: they come back when they or the table's columns change.")
        if contract.rows_move and not contract.history:
            say("Its keys may leave the table, as the older versions of a database's rows need history: true to stay.")
        elif contract.combined:
            say("Its keys go back to their other versions, so a row that it changed or deleted returns.")


@click.command()
@click.argument("name")
@reason_option
@click.option("--apply", is_flag=True, help="Delete it, delivered files included. This can't be undone.")
@json_option
@project_option
def retire(name: str, reason: str, apply: bool, as_json: bool, root: Path) -> None:
    """Delete the data of a dataset whose contract was removed.

    \b
    Example:
      kiosko source retire old_orders --reason "Replaced by the new tills' feed" --apply
    """
    from kiosko_platform.deletion.retirement import log_retirement, retirement_of
    from kiosko_platform.pipeline.opening import open_workspace

    workspace = open_workspace(root)
    found = retirement_of(workspace, name)
    if apply:
        log_retirement(workspace, name, reason)
        _finish(workspace)
    landed = [shown_file_name(file) for file in found.landed]
    what = (
        f"the rows, quarantine and corrections of {plural(found.deliveries, 'delivered file')} of {name}, "
        f"and {plural(len(landed), 'file')} in data/landing{f' ({listed(landed, 5)})' if landed else ''}"
    )
    if as_json:
        print_json(asdict(found) | {"landed": landed, "applied": apply})
    else:
        say(f"Deleted {what}." if apply else f"This would delete {what}. To do that, add --apply. It can't be undone.")


@click.command()
@as_of_option
@click.option("--apply", is_flag=True, help="Delete it everywhere, delivered files included. This can't be undone.")
@json_option
@project_option
def retention(as_of: str | None, apply: bool, as_json: bool, root: Path) -> None:
    """List, or delete, what is past its retention.

    \b
    Example:
      kiosko retention --as-of 2040-01-01
    """
    from kiosko_platform.deletion.retention import expired, log_expiry
    from kiosko_platform.pipeline.opening import apply_contracts, open_workspace

    workspace = apply_contracts(open_workspace(root)) if apply else open_workspace(root)
    items = expired(workspace, moment(as_of, workspace.project.policy.schedule.timezone))
    if apply:
        for dataset in dict.fromkeys(item.dataset for item in items if item.kept_by == "legal hold"):
            workspace.audit("delete", dataset, "legal_hold", "denied")
        log_expiry(workspace, [item for item in items if not item.kept_by])
        _finish(workspace)
    if as_json:
        print_json([asdict(item) | {"deleted": apply and not item.kept_by} for item in items])
    elif items:
        fate = "deleted, and checked to be gone" if apply else "would be deleted by --apply"
        rows = [
            (i.dataset, i.day or "snapshot", i.expired_on, f"kept by {i.kept_by}" if i.kept_by else fate) for i in items
        ]
        print_table(["dataset", "day", "expired on", ""], rows)
    else:
        say("Nothing has expired.")


@click.command()
@click.argument("dataset")
@click.argument("person", metavar="COLUMN=VALUE")
@reason_option
@click.option("--apply", is_flag=True, help="Erase them. Without this, only show where they are.")
@click.option("--exact", is_flag=True, help="Other spellings, and other versions of their rows, are other people's.")
@json_option
@project_option
def forget(dataset: str, person: str, reason: str, apply: bool, exact: bool, as_json: bool, root: Path) -> None:
    """Erase one person's rows everywhere, and keep them out.

    If some file or destination still holds the rows, the command names it and exits with 1.

    \b
    Example:
      kiosko forget customers customer_id=C003 --reason "Request 2026-117" --apply
    """
    from kiosko_platform.cli.progress import command_batch
    from kiosko_platform.pipeline import removals
    from kiosko_platform.pipeline.opening import open_workspace

    if "=" not in person:
        raise click.UsageError("Name the person as COLUMN=VALUE.")
    column, _, value = person.partition("=")
    with command_batch(open_workspace(root)) if apply else nullcontext(open_workspace(root)) as workspace:
        done = removals.forget(workspace, dataset, column.strip(), value, reason, apply, _confirm_absent, exact)
    done = replace(done, found=_shown(done.found), left=_shown(done.left))
    if as_json:
        print_json(asdict(done))
    else:
        if done.found:
            print_table(["place", "rows"], [(place.place, place.rows) for place in done.found], f"Found in {dataset}")
            if done.derived:
                made = f"Made again without them{', unless named below' if done.left else ''}"
                say(f"{made if apply else 'Not searched, as --apply makes them again'}: {', '.join(done.derived)}")
        elif done.was_erased:
            say(f"That {column} was erased before, and no row of {dataset} has it now.")
        else:
            say(f"No row of {dataset} has that {column}. Text must match exactly, leading zeros included.")
        if done.referring:
            title = "Other rows that refer to them, which stay"
            print_table(["place", "rows", "their keys"], [(p.place, p.rows, p.note) for p in done.referring], title)
        for place in done.left:
            say(f"{'Not' if apply else 'Would not be'} erased from {place.place}: {place.note}.")
        if done.unsearched and not done.found:
            say(f"The source, {done.unsearched}, wasn't searched, and may still have them. Check there yourself.")
        if done.deleted:
            say(f"Deleted from Python assets, to be materialized again: {', '.join(done.deleted)}")
        if done.was_erased and not done.found:
            audit = (
                "The audit log has this search." if apply else "To have the audit log record this search, add --apply."
            )
            say(f"A file that brings them again is read without them. {audit}")
        elif not apply:
            what = (
                "To erase them, add --apply." if done.found else "With --apply, later rows that have it are discarded."
            )
            say(f"{what} It can't be undone.")
        elif not done.found:
            say("Nothing was found, so nothing was erased. Later rows with this value will be discarded, for good.")
        else:
            verified = "Erased from the rest of Kiosko." if done.left else "Erased, and checked to be gone."
            say(f"{verified} A file that brings them again is read without them.")
        for place in done.same_keys:
            say(f"That {'leaves' if apply else 'would leave'} {place.place}. The {column} differs there: {place.note}.")
    raise SystemExit(1 if apply and done.left else 0)


def _confirm_absent() -> None:
    """A mistyped id may be that of a future customer. A program isn't asked, as it may erase from every dataset."""
    question = "No row has that value. Discard every later row that has it? This can't be undone."
    if sys.stdin.isatty() and not click.confirm(question, err=True):
        raise KioskoError("Nothing was changed. Check the value, and run the command again.")
