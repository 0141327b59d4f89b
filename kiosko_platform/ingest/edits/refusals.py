"""Edits that can't be put into force without a loss, or without a guess. Nothing runs until they are settled."""

import polars as pl

from kiosko_platform.contracts.sources.address import overlap, source_address
from kiosko_platform.errors import UnfitError
from kiosko_platform.ingest.write_modes.combining import published_days, row_count
from kiosko_platform.ingest.write_modes.remains import Remains
from kiosko_platform.record.contracts import StoredContract, applied_contract
from kiosko_platform.record.corrections import corrections
from kiosko_platform.record.identity import lost_headers
from kiosko_platform.record.partition import Partition


def require_kept_hold(dataset: Partition) -> None:
    """A contract for another feed may have taken a removed one's name by chance."""
    applied, now = dataset.log.state().applied, dataset.contract
    if not applied or now.is_under_legal_hold or overlap(applied.source, source_address(now)):
        return
    then = applied_contract(dataset.workspace, dataset.dataset)
    if then and then.is_under_legal_hold:
        raise UnfitError(
            f"{dataset.dataset} is stored under a legal hold, and its contract has another source and no hold. Nothing "
            "runs until you keep the hold for one run or, if this is a new dataset, give it another name."
        )


def require_followed_rename(dataset: Partition) -> None:
    """A name that is in use passes to another dataset only along with its source."""
    state, now = dataset.log.state(), dataset.contract
    if now.renamed_from not in dataset.workspace.project.contracts or now.renamed_from in state.former_names:
        return
    then = applied_contract(dataset.workspace, dataset.dataset)
    if then and then.renamed_from != now.renamed_from and not overlap(source_address(then), source_address(now)):
        raise UnfitError(
            f"{now.dataset} says renamed_from: {now.renamed_from} and has a new source, while both names are in use. "
            "Nothing runs until you make this edit in two, with a run between: first the names, then the sources."
        )


def require_known_columns(dataset: Partition, now: StoredContract) -> None:
    """When an alias passes between two columns, either they were renamed or the sender has moved the field."""
    state = dataset.log.state()
    for name, heir in lost_headers(dataset.contract, state.applied.columns if state.applied else {}):
        is_erased_by = any(each.column == now.column_ids[name] for each in state.erasures)
        is_corrected = any(corrections(dataset.on(day)) for day in state.partitions)
        if is_erased_by or is_corrected or Remains(dataset).rows_path.exists():
            raise UnfitError(
                f"{dataset.dataset}: {heir} has the aliases that {name} had, so what is stored about {name} may be "
                f"about either. Nothing runs until you make this edit in two, with a run between. If {name} was "
                f"renamed, first give its name to no column. If the sender moved the field, first remove its aliases."
            )


def require_fitting_mode(dataset: Partition) -> None:
    """Unlike a type, a write mode can't wait while the rest goes on, as it gives the table another shape."""
    then, now = applied_contract(dataset.workspace, dataset.dataset), dataset.contract
    if not then or not then.combined or then.write_mode == now.write_mode:
        return
    cost = None
    if Remains(dataset).rows_path.exists():
        cost = "lose the rows that have outlived their deliveries"
    elif not now.combined and (days := [each.rows() for each in published_days(dataset)]):
        rows = pl.concat(days)
        if any(row_count(rows.select(key).unique()) < row_count(rows) for key in now.keys):
            cost = "keep one row of each key, not always its latest, and quarantine the others"
    if cost:
        raise UnfitError(
            f"{dataset.dataset} was loaded with write_mode: {then.write_mode}. With {now.write_mode} it would {cost}. "
            "Nothing runs until you undo that edit, or accept that with: kiosko run --rejudge"
        )
