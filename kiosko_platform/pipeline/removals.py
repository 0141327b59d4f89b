"""Finish erasures, expiries, withdrawals and retirements: purge the record's files, then all that was made from them.

The log says which are unfinished, so the next run completes one that was cut short.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date

from kiosko_platform.contracts.tables import quarantine_name
from kiosko_platform.deletion.erasure import erasure_of, log_erasure
from kiosko_platform.deletion.near_matches import misplaced, other_spellings
from kiosko_platform.deletion.person import Found, search
from kiosko_platform.deletion.purging import purge
from kiosko_platform.deletion.related_rows import held_repeats, other_versions, published_rows, referring
from kiosko_platform.deletion.retirement import purge_retired, removed_twins
from kiosko_platform.destinations.sync import holds_outdated_rows, materialized_views
from kiosko_platform.destinations.targets import targets, was_written
from kiosko_platform.errors import KioskoError
from kiosko_platform.ingest.dependencies import dependencies
from kiosko_platform.pipeline.housekeeping import keep_house
from kiosko_platform.pipeline.opening import apply_contracts, reopened
from kiosko_platform.pipeline.planner import pending_removals, why_validate
from kiosko_platform.pipeline.runner import execute_directly, run
from kiosko_platform.pipeline.tasks import RunRequest, Task
from kiosko_platform.record.days import records
from kiosko_platform.record.entries import Erased, Expired, Purged, Removal, Retired, Withdrawn
from kiosko_platform.record.log import log_of, state_of
from kiosko_platform.record.partition import Partition
from kiosko_platform.serving.sync import is_current, serve_all
from kiosko_platform.serving.views import RoleView, plan_views
from kiosko_platform.sources.discovery import files_of
from kiosko_platform.storage.duckdb_views import refresh_warehouse_database
from kiosko_platform.storage.tables import current_partitions, drop, partition_path
from kiosko_platform.storage.workspace import Workspace, day_named, partition_name
from kiosko_platform.tables.last_good import discard_last_good
from kiosko_platform.tables.models import drop_abandoned_tables, drop_partitions, stale_days
from kiosko_platform.tables.publishing import is_published, quarantine_is_published
from kiosko_platform.tables.python_tables import drop_python_parts


@dataclass(frozen=True)
class Erasure:
    found: list[Found]
    derived: list[str]
    """The models and role views that are made again."""
    referring: list[Found]
    same_keys: list[Found]
    """Rows that are held for repeating one of the person's keys, and have another value in the column."""
    left: list[Found]
    """What Kiosko couldn't rewrite."""
    deleted: list[str]
    """The partitions of Python assets that were deleted, and wait to be materialized again."""
    was_erased: bool
    """An earlier command has erased the same person."""
    unsearched: str | None
    """The source, unless it is `data/landing`."""


class UnfinishedRemovalError(KioskoError):
    """Everything but these destinations is rid of the rows."""

    def __init__(self, left: list[Found], deleted: list[str]) -> None:
        self.left, self.deleted = left, deleted
        places = "; ".join(f"{place.place}: {place.note}" for place in left)
        super().__init__(f"The deletion isn't finished in {places}.")


def forget(
    workspace: Workspace,
    dataset: str,
    column: str,
    value: str,
    reason: str,
    apply: bool,
    confirm_absent: Callable[[], None] = lambda: None,
    exact: bool = False,
) -> Erasure:
    """Find a person's rows. With `apply`, erase them and search again.

    `confirm_absent` is called before a value that no row has is kept out for good. With `exact`, other spellings
    of the value, and other versions of the person's rows, are other people's.
    """
    workspace = apply_contracts(workspace) if apply else workspace
    entry, matcher = erasure_of(workspace, dataset, column, value, reason, apply)
    places, own = search(workspace, matcher), published_rows(workspace, matcher)
    found = [place for place in places if place.rows is not None]
    # Once the person's rows are gone, nothing leads to these.
    others = list(referring(workspace, dataset, own))
    same_keys = list(held_repeats(workspace, matcher, own))
    logged = (each for each in log_of(workspace, dataset).state().removals if isinstance(each, Erased))
    earlier = [each for each in logged if (each.column, each.tokens) == (entry.column, entry.tokens)]
    known, was_erased = earlier[-1].other_versions if earlier else [], bool(earlier)
    versions, hashes = ([], []) if exact else other_versions(workspace, matcher, known)
    left, deleted = [place for place in places if place.note], []
    if apply:
        if not found and not was_erased:
            confirm_absent()
        log_erasure(workspace, dataset, entry.model_copy(update={"other_versions": hashes}))
        try:
            deleted, unreached = finish_removals(workspace), []
        except UnfinishedRemovalError as error:
            deleted, unreached = error.deleted, error.left
        left = [replace(place, note=place.note or "couldn't be rewritten") for place in search(workspace, matcher)]
        advice = ". Then drop any materialized view of its tables, and make it again"
        left += [replace(place, note=f"{place.note}{advice}") for place in unreached]
        left += _materialized_views(workspace, dataset, unreached) if places else []
        left += misplaced(workspace, dataset, column, value)
    left += () if exact else (*versions, *other_spellings(workspace, dataset, column, value))
    for twin in removed_twins(workspace, dataset):
        note = f"it read the same source, and can't be searched. Delete it: kiosko source retire {twin}"
        left.append(Found(f"the removed dataset {twin}", None, note))
    source = matcher.contract.source
    unsearched = None if source.is_landing else source.duckdb or source.place()
    if unsearched and found:
        left.append(Found(unsearched, None, "Kiosko never writes to it: delete the rows there"))
    if apply:
        detail = {"places_left": len(left), "source_searched": not unsearched}
        workspace.audit("verify_erasure", dataset, "erasure", "failure" if left else "success", **detail)
    return Erasure(found, derived_from(workspace, dataset), others, same_keys, left, deleted, was_erased, unsearched)


def derived_from(workspace: Workspace, dataset: str) -> list[str]:
    """The models, role views and tables in destinations that hold data of the dataset."""
    models, views = workspace.project.derived_from(dataset), _views(workspace, dataset)
    sent = [
        f"{target.destination}/{view.name}"
        for target in targets(workspace)
        for view in views
        if view.role == target.role
    ]
    return [*(model.name for model in models), *(view.name for view in views), *sent]


def _views(workspace: Workspace, dataset: str) -> list[RoleView]:
    names = {dataset, *(model.name for model in workspace.project.derived_from(dataset))}
    return [view for view in plan_views(workspace).values() if view.table.name in names]


def finish_removals(workspace: Workspace) -> list[str]:
    """Python assets can't be run here. Their affected partitions are deleted, and their names returned."""
    workspace, deleted, left = apply_contracts(workspace), [], []
    for dataset in pending_removals(workspace):
        with workspace.disk.lock(f"{dataset}.removing"):
            state = (log := log_of(workspace, dataset)).state()
            if any(isinstance(entry, Retired) for entry in state.pending_removals):
                purge_retired(workspace, dataset)
            drop_abandoned_tables(workspace.acting_as("transformer"))
            if dataset in workspace.project.contracts:
                purge(workspace, dataset)
                workspace = _rebuild(workspace, dataset)
            elif state.has_data:
                continue  # Its contract has gone since. Its retirement, or the contract's return, finishes this.
            deleted += _refresh_copies(workspace, dataset)
            workspace.disk.sweep()
            if lagging := _clear_destinations(workspace, dataset):
                left += lagging
                continue
            _audit(workspace, dataset, state.pending_removals)
            log.append([Purged(removals=len(state.removals))])
    if left:
        raise UnfinishedRemovalError(left, deleted)
    return deleted


def _rebuild(workspace: Workspace, dataset: str) -> Workspace:
    """An output that can't be made again may hold what was removed, so it is dropped.

    Returns the workspace as it is then: a new type that waited for the removed rows is now in force.
    """
    models = [model.name for model in workspace.project.derived_from(dataset)]
    for model in models:
        discard_last_good(workspace, model)
    request = RunRequest(_affected_days(workspace, dataset), tables=[dataset, *models], clock=None)
    if misled := _misled_days(workspace, dataset):
        run(workspace, replace(request, days=[*(request.days or ()), *misled], force=True), execute_directly)
    for _ in range(len(models) + 2):  # Dropping one table leaves those that read it out of date.
        run(workspace, request, execute_directly)
        workspace = reopened(workspace)
        if not _drop_stale_outputs(workspace.acting_as("transformer"), dataset):
            break
    return workspace


def _affected_days(workspace: Workspace, dataset: str) -> list[date]:
    """Those that lost records, and those whose held rows wait for one of them. New files wait for the next run."""
    partitions = {Partition(workspace, dataset, day): record for day, record in records(workspace, dataset).items()}
    changed = {
        partition.day
        for partition, record in partitions.items()
        if record.depends_on.own != dependencies(partition).own or not (record.missing or partition.state.deliveries)
    }
    waiting = {
        partition.day for partition, record in partitions.items() if changed.intersection(record.depends_on.days)
    }
    return sorted(day for day in changed | waiting if day)


def _misled_days(workspace: Workspace, dataset: str) -> list[date]:
    """Those with rows that are held by a baseline that was learned from a withdrawn delivery.

    One that is out of date anyway waits for the next run, as it may have a new file.
    """
    contract, pending = workspace.project.contract(dataset), state_of(workspace, dataset).pending_removals
    withdrawn = [entry.day for entry in pending if isinstance(entry, Withdrawn) and entry.day]
    return [
        day
        for day, record in records(workspace, dataset).items()
        if day and record.verdict["accuracy"].failed_rows
        if any(0 < (day - other).days <= contract.learning_days for other in withdrawn)
        if not why_validate(Partition(workspace, dataset, day), files_of(workspace, contract, day))
    ]


def _drop_stale_outputs(workspace: Workspace, dataset: str) -> bool:
    """Returns whether there were any."""
    project, quarantine = workspace.project, quarantine_name(dataset)
    with workspace.disk.lock(dataset):
        held = (day_named(path.stem) for path in partition_path(workspace, quarantine, None).parent.glob("*.parquet"))
        stale = {
            dataset: [
                day
                for day in current_partitions(workspace, project.tables[dataset])
                if not is_published(Partition(workspace, dataset, day))
            ],
            quarantine: [day for day in held if not quarantine_is_published(Partition(workspace, dataset, day))],
        }
        for name, days in stale.items():
            drop(workspace, name, days)
    for model in project.derived_from(dataset):
        with workspace.disk.lock(model.name):
            stored = current_partitions(workspace, model)
            stale[model.name] = [day for day in stale_days(workspace, model) if day in stored]
            drop_partitions(workspace, model.name, stale[model.name])
    return any(stale.values())


def _refresh_copies(workspace: Workspace, dataset: str) -> list[str]:
    """The role views, the DuckDB file and Python assets."""
    publisher, views = workspace.acting_as("publisher"), _views(workspace, dataset)
    tables = {dataset, *(model.name for model in workspace.project.derived_from(dataset))}
    keep_house(workspace)
    serve_all(publisher, tables)
    refresh_warehouse_database(publisher)
    if lagging := [view.name for view in views if not is_current(publisher, view)]:
        raise KioskoError(f"Deleted data of {dataset} is still in {', '.join(lagging[:5])}. Run the command again.")
    names = [*tables, quarantine_name(dataset), *(view.name for view in views)]
    state = log_of(workspace, dataset).state()
    is_erasure = any(isinstance(entry, Erased) for entry in state.pending_removals)
    return drop_python_parts(workspace.acting_as("transformer"), [*names, *state.former_names], is_erasure)


def _clear_destinations(workspace: Workspace, dataset: str) -> list[Found]:
    """Send the changed tables, and return the schemas that may still have the rows.

    Every schema is asked, as one that was down when a grant was revoked still has that table.
    """
    tables, left = {dataset, *(model.name for model in workspace.project.derived_from(dataset))}, []
    for target in [target for target in targets(workspace) if was_written(workspace, target)]:
        assets = (target.asset, *(asset for table, asset in target.table_assets.items() if table in tables))
        ((_, failures),) = execute_directly(workspace, [Task(None, assets, "rows were deleted")], RunRequest())
        if target.asset in failures or holds_outdated_rows(workspace.acting_as("publisher"), target, tables):
            cause = " ".join(failures.values()) or "It still has older rows."
            left.append(Found(f"the destination {target.asset}", None, f"{cause} The next run tries again"))
    return left


def _materialized_views(workspace: Workspace, dataset: str, unreached: list[Found]) -> list[Found]:
    tables = {dataset, *(model.name for model in workspace.project.derived_from(dataset))}
    return [
        Found(
            f"the materialized view {name} in {target.destination}",
            None,
            "Kiosko didn't make it, so refresh and analyze it. If it is then empty, drop it",
        )
        for target in targets(workspace)
        if was_written(workspace, target) and not any(place.place.endswith(f" {target.asset}") for place in unreached)
        for name in materialized_views(workspace, target, tables)
    ]


def _audit(workspace: Workspace, dataset: str, finished: Sequence[Removal]) -> None:
    if days := [partition_name(entry.day) for entry in finished if isinstance(entry, Expired)]:
        workspace.audit("delete", dataset, "retention", days=list(dict.fromkeys(days)), verified=True)
    if any(isinstance(entry, Erased) for entry in finished):
        workspace.audit("forget", dataset, "erasure", people=len(log_of(workspace, dataset).state().erasures))
    if any(isinstance(entry, Retired) for entry in finished):
        workspace.audit("retire", dataset, "retirement")
