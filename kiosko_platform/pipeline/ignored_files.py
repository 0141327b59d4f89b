"""Find the files that were probably meant for a dataset, and that no run reads."""

import math
import re
import time
from collections.abc import Iterator
from difflib import SequenceMatcher

from kiosko_platform.contracts.sources.file_pattern import matches, top_folder
from kiosko_platform.ingest.intake.receive import versions_of
from kiosko_platform.personal_text import by_shown_name
from kiosko_platform.record.first_runs import first_run_of
from kiosko_platform.record.log import state_of
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.discovery import Landing, scan_landing, source_for
from kiosko_platform.storage.incidents import Incident, about
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.wording import plural


def unread_files(workspace: Workspace, landing: Landing) -> dict[str, str]:
    """Each file that the sources offer and no run reads, with the reason."""
    unread = dict(landing.strays)
    for dataset, days in landing.deliveries.items():
        if source_for(workspace, workspace.project.contract(dataset)).outage:
            continue
        for day, files in days.items():
            partition = Partition(workspace, dataset, day)
            if partition.state.withdrawn and day not in partition.log.state().expired:
                withdrawn = sorted(files.keys() - versions_of(partition, files).keys())
                unread |= dict.fromkeys(withdrawn, f"its content was withdrawn from {dataset}")
    return by_shown_name(unread)


def ignored_file_incidents(workspace: Workspace, quiet_seconds: float) -> Iterator[Incident]:
    """One for each dataset whose folder has got such files. One newer than `quiet_seconds` may be an upload."""
    sources = {name: contract.source for name, contract in workspace.project.contracts.items()}
    patterns = {
        name: f"{each.remote}/{each.files}" if each.remote else each.files
        for name, each in sources.items()
        if each.files
    }
    found: dict[str, list[str]] = {}
    strays = scan_landing(workspace).strays
    received = _received_names(workspace) if strays else set()  # An earlier pattern fitted these.
    for file in (file for file in strays if file not in received):
        candidates = [name for name, pattern in patterns.items() if _is_in_folder(file, pattern)]
        if not candidates or (quiet_seconds and _age(workspace, file) < quiet_seconds):
            continue
        dataset = max(candidates, key=lambda name: SequenceMatcher(None, file, patterns[name]).ratio())
        if (first_run := first_run_of(workspace, dataset)) and not first_run.ignored_then(file):
            found.setdefault(dataset, []).append(file)
    for dataset, files in found.items():
        summary = (
            f"{plural(len(files), 'new file')} not read: a name must fit {patterns[dataset]}, and the contract's days"
        )
        yield about(workspace, "ignored file", dataset, None, summary).model_copy(
            update={"files": list(by_shown_name(dict.fromkeys(files, "")))}
        )


def _received_names(workspace: Workspace) -> set[str]:
    states = (state_of(workspace, dataset) for dataset in workspace.dataset_ids)
    return {name for state in states for partition in state.partitions.values() for name in partition.files}


def _is_in_folder(file: str, pattern: str) -> bool:
    """Whether it is under the pattern's folder. The landing folder's own subfolders may be for other datasets."""
    if folder := top_folder(pattern)[0]:
        return file.lower().startswith(f"{folder.lower()}/")
    folders, _, _ = re.sub(r"\{\w+\}", "*", pattern).rpartition("/")
    return "/" not in file or matches(f"{folders}/*", file)


def _age(workspace: Workspace, file: str) -> float:
    try:
        return time.time() - workspace.path("landing", file).lstat().st_ctime
    except FileNotFoundError:  # A remote folder lists only the files that have settled.
        return math.inf
