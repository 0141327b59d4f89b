"""A day's way in, under governance: judged with today's protection, then compared with what was reviewed."""

from datetime import date

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import UnreadableError
from kiosko_platform.gate.formats.header import match_header
from kiosko_platform.governance.clearance import clearances
from kiosko_platform.governance.ledger import TableState, read_ledger
from kiosko_platform.governance.producer import heard, said_to_be_sensitive
from kiosko_platform.governance.review import reconcile, update_state
from kiosko_platform.warehouse.days import DayRecord, records
from kiosko_platform.warehouse.duckdb_source import source_table
from kiosko_platform.warehouse.incidents import about, incident_key, report, report_verdict
from kiosko_platform.warehouse.ingest import ingest
from kiosko_platform.warehouse.landing import files_of
from kiosko_platform.warehouse.store import Store


def admit(
    store: Store, dataset: str, day: date | None, as_of: str | None = None, rejudge: bool = False
) -> DayRecord | None:
    reconcile(store)
    contract = store.project.contract(dataset)
    with store.disk.lock(dataset):
        guarded = clearances(store).guarded(store.project.tables[dataset])
        files = files_of(store, contract, day)  # Listed once, so that no file is judged without its manifest.
        guarded |= said_to_be_sensitive(contract, files.values())
        record = ingest(store, dataset, day, files, guarded, as_of, rejudge)
        if record:
            compare(store, contract, record, newest=record.verdict.day == _newest_day(store, dataset))
        if contract.source.duckdb:
            _compare_table(store, contract)
        report_verdict(store, dataset, day, record)
    return record


def _newest(store: Store, dataset: str) -> DayRecord | None:
    return next((record for record in reversed(records(store, dataset).values()) if record.latest.files), None)


def _newest_day(store: Store, dataset: str) -> date | None:
    return record.verdict.day if (record := _newest(store, dataset)) else None


def compare(store: Store, contract: Contract, record: DayRecord, newest: bool) -> None:
    with store.disk.lock("kiosko.ledger"):
        before = read_ledger(store).tables[contract.dataset]
        after = heard(store, contract, record, before, newest)
        if after != before:
            refused = after.word_refused and after.word_refused != before.word_refused
            action = (
                "word_refused" if refused else "word_withdrawn" if before.word and not after.word else "word_adopted"
            )
            update_state(store, action, contract.dataset, **dict(after))
        if newest and record.verdict.unknown_columns != before.new_columns:
            update_state(store, "drift", contract.dataset, new_columns=record.verdict.unknown_columns)


def unheard(store: Store) -> list[tuple[Contract, DayRecord]]:
    """The datasets whose newest delivery's manifests have changed since it was judged."""
    states, found = read_ledger(store).tables, []
    for name, contract in store.project.contracts.items():
        state = states.get(name, TableState())
        if (record := _newest(store, name)) and heard(store, contract, record, state, newest=True) != state:
            found.append((contract, record))
    return found


def _compare_table(store: Store, contract: Contract) -> None:
    name, state = contract.dataset, read_ledger(store).tables[contract.dataset]
    try:
        with source_table(store.project.root / str(contract.source.duckdb), str(contract.source.table)) as rows:
            columns = dict(zip(rows.columns, map(str, rows.types), strict=True))
    except UnreadableError:
        update_state(store, "table_missing", name, table_missing=True)  # The failed delivery raises the alert.
        return
    seen = state.table_columns or {}
    had, has = (match_header(list(names), contract).names for names in (seen, columns))
    if lost := [column for column in had if column and column not in has]:
        update_state(store, "reopen", name, reopened=f"its table lost the column {', '.join(lost)}")
    # ALTER TABLE adds its columns at the end. Any other difference means that this is not the table that was seen.
    known = list(seen.items())
    replaced = bool(known) and (state.table_missing or known != list(columns.items())[: len(known)])
    if replaced:
        summary = f"the table {contract.source.table} was replaced, or its columns were changed"
        report(store, incident_key("drift", name), about(store, "drift", name, None, summary), lasting=False)
    action = "table_replaced" if replaced else "table_seen"
    update_state(store, action, name, table_columns=columns, table_missing=False)
