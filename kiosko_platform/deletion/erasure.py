"""Erasure: log that a person is to be forgotten. `purging` then removes their records from wherever they are."""

import re

import polars as pl

from kiosko_platform.contracts.contract import Column
from kiosko_platform.deletion.legal_hold import refuse_under_hold
from kiosko_platform.deletion.retirement import removed_datasets
from kiosko_platform.errors import KioskoError
from kiosko_platform.ingest.intake.erasure_matcher import ErasureMatcher, erasure_key, token_of
from kiosko_platform.ingest.write_modes import write_mode_of
from kiosko_platform.readers.casting.values import read_values
from kiosko_platform.record.contracts import keys_of, with_ids
from kiosko_platform.record.entries import Erased
from kiosko_platform.record.log import log_of
from kiosko_platform.record.partition import Partition
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.wording import suggest


def erasure_of(
    workspace: Workspace, dataset: str, name: str, value: str, reason: str, apply: bool
) -> tuple[Erased, ErasureMatcher]:
    """The log's entry for the person with this value in this column, and what finds their records."""
    if dataset in removed_datasets(workspace):
        raise KioskoError(
            f"{dataset} has stored data, but no contract. Put its contract back to erase one person, "
            f"or delete all of it: kiosko source retire {dataset}"
        )
    contract = workspace.project.contract(dataset)
    if name not in contract.by_name:
        raise KioskoError(f'{dataset} has no column "{name}". {suggest(name, contract.by_name)}')
    column, zone = contract.by_name[name], contract.source.timezone
    if read_values(pl.Series([value]), column, zone).null_count():
        raise KioskoError(f"The value is empty, or not of the type {column.type}.")
    refuse_under_hold(workspace, contract, "forget")
    key, stored = erasure_key(workspace, create=apply), with_ids(workspace, dataset, contract)
    # An id that is text today may be a number tomorrow, and then 0042 comes as 42.
    readings = [column, Column(name=name, type="integer")] if column.is_text else [column]
    values = {each.sql_type: read_values(pl.Series([value]), each, zone).to_frame() for each in readings}
    tokens = {sql_type: frame.select(token_of(pl.first(), key)).item() for sql_type, frame in values.items()}
    entry = Erased(
        column=stored.column_ids[name],
        read_as=reading_of(column),
        tokens={sql_type: token for sql_type, token in tokens.items() if token},
        reason=re.sub(re.escape(value.strip()), "[the person]", reason, flags=re.IGNORECASE),
    )
    return entry, ErasureMatcher(stored, key, [entry])


def reading_of(column: Column) -> dict[str, object]:
    """The column's keys that say how its text becomes a value."""
    return {key: value for key, value in keys_of(column).items() if key in ("type", "scale", "format", "unit")}


def log_erasure(workspace: Workspace, dataset: str, entry: Erased) -> None:
    """Logged again for a known person too, as their records may have come back to the landing folder."""
    with workspace.disk.lock(dataset):
        whole = Partition(workspace, dataset, None)
        person = ErasureMatcher(whole.contract_with_ids, erasure_key(workspace), [entry])
        write_mode_of(whole.contract).before_erasure(whole, person)
        log_of(workspace, dataset).append([entry])
