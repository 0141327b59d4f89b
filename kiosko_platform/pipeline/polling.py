"""Ask the databases and remote folders what they offer, and open or clear the incidents with them."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date

from kiosko_platform.record.log import log_of
from kiosko_platform.record.state import PartitionState
from kiosko_platform.sources.discovery import polled_sources
from kiosko_platform.sources.polled import OlderCheck, PolledSource
from kiosko_platform.storage.incidents import Incident, about, incident_key, incidents, open_on, report
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.wording import listed, plural

_AT_ONCE = 8


def poll_sources(workspace: Workspace, days: Collection[date] = (), when_due: bool = False) -> None:
    """They are polled side by side, so that several that are down take no longer than one."""
    sources = [each for each in polled_sources(workspace.acting_as("extractor")) if not when_due or each.is_due]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(lambda source: _poll(workspace, source, days), sources))
    report_sources(workspace)


def _poll(workspace: Workspace, source: PolledSource, days: Collection[date]) -> None:
    dataset, before = source.contract.dataset, source.inventory.older
    states = log_of(workspace, dataset).state().partitions.items()
    source.days_with_removals = frozenset(day for day, each in states if day and _lost_rows(each))
    older = source.poll(days).older
    for day, summary in _unextracted(str(source.contract.source.database), older) if older != before else ():
        notice = about(workspace, "warning", dataset, day, summary)
        report(workspace, incident_key("warning", dataset, day), notice, lasting=False)


def _lost_rows(state: PartitionState) -> bool:
    return any(each.sha256 in state.withdrawn or state.erased_lines.get(each.sha256) for each in state.latest.values())


def _unextracted(database: str, older: OlderCheck) -> Iterator[tuple[date, str]]:
    """What to tell the owner of the older days that changed, and were left as they are."""
    if days := older.passed_over:
        why = "That wasn't extracted, as rows that were erased or withdrawn could come back with it"
        command = " --day ".join(["kiosko run", *map(str, days)])
        yield (
            days[0],
            f"{database} has changed for {plural(len(days), 'older day')}. {why}. If those are gone: {command}",
        )
    if days := older.seem_purged:
        why = f"{database} seems to have purged {listed(list(map(str, days)))}, so the published rows stay as they are"
        yield days[0], f"{why}. If it was no purge, extract each such day: kiosko run --day {days[0]}"


def report_sources(workspace: Workspace) -> None:
    found = {}
    for source in polled_sources(workspace):
        if incident := _incident(workspace, source):
            found[incident_key("source", source.contract.dataset)] = incident
    resolved = [key for key in incidents(workspace).resolved if key.startswith("source:")]
    for key in dict.fromkeys([*open_on(workspace, "source"), *resolved, *found]):
        report(workspace, key, found.get(key))


def _incident(workspace: Workspace, source: PolledSource) -> Incident | None:
    inventory, database = source.inventory, source.contract.source.database
    if inventory.failure:
        incident = about(workspace, "failed source", source.contract.dataset, None, inventory.failure)
    elif database and inventory.undated_rows:
        summary = (
            f"{database} has {plural(inventory.undated_rows, 'row')} whose {database.day_column} is missing or is no "
            "date, and that no day can deliver. Correct them there, or give them a day in a source.database.query."
        )
        incident = about(workspace, "undated rows", source.contract.dataset, None, summary)
    elif inventory.older.failure:
        summary = (
            f"The days of {database} before lag_days couldn't be checked for changes. {inventory.older.failure} "
            "Recent days are still extracted. To stop such checks, set full_check_days: 0."
        )
        return about(workspace, "failed source", source.contract.dataset, None, summary)
    else:
        return None
    return incident.model_copy(update={"blocks": True})
