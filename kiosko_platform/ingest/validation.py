"""Validate a day's deliveries, and store the verdict. Saving the day's record is the one step that makes it count."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.column_types import schema_of
from kiosko_platform.errors import UnfitError
from kiosko_platform.gate.inputs import CheckNote, Delivery, ValidationContext, file_failure
from kiosko_platform.gate.quarantine import quarantine_schema
from kiosko_platform.gate.validate import FileOutcome, ValidationResult, validate
from kiosko_platform.gate.verdict import CHECKS, Verdict
from kiosko_platform.ingest.cache import key_sets_of, remove_unneeded_files, store_rows
from kiosko_platform.ingest.context import context_of, other_days, without_later_days_that_yield
from kiosko_platform.ingest.dependencies import dependencies
from kiosko_platform.ingest.edits.rereading import contract_as_published, require_same_values
from kiosko_platform.ingest.intake.receive import Receipt, receive
from kiosko_platform.ingest.intake.stored_copies import search_after_edit, search_as_reread
from kiosko_platform.ingest.rechecking import checked_tables
from kiosko_platform.ingest.references import looked_up_rows, waits_on_references
from kiosko_platform.ingest.replay import published_marks, write_held_lines
from kiosko_platform.ingest.selection import Selection, Selector
from kiosko_platform.ingest.unusable_files import unusable_files
from kiosko_platform.ingest.write_modes import write_mode_of
from kiosko_platform.ingest.write_modes.kept_rows import KeptRows
from kiosko_platform.personal_text import by_shown_name
from kiosko_platform.readers.chunks import FILE, LINE
from kiosko_platform.record.contracts import save_contract
from kiosko_platform.record.days import DayRecord, PartitionVersion, ValidatedFile, is_expected, save_record
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.source import Files
from kiosko_platform.storage.parquet import parquet_writer, scan
from kiosko_platform.wording import listed


def ingest(
    partition: Partition,
    files: Files,
    sensitive: frozenset[str],
    as_of: datetime | None = None,
    rejudge: bool = False,
    before_commit: Callable[[DayRecord | None], None] = lambda _: None,
) -> DayRecord | None:
    """Receive the day's files, validate them and store the result. None if nothing is due and nothing is there.

    No detail quotes the `sensitive` columns. The caller holds the dataset's lock.
    """
    workspace, before = partition.workspace, partition.record
    receipt = receive(partition, files, as_of)
    search_after_edit(partition)
    has_input = receipt.present or receipt.unreadable or (before and partition.has_rows(before.published))
    if not has_input and not is_expected(workspace, partition.dataset, partition.day):
        before_commit(None)
        if before:
            workspace.audit("withdraw", str(partition), workspace.project.tables[partition.dataset].path)
            partition.delete()
        return None
    record = _validated_as_it_fits(partition, receipt, sensitive, as_of, rejudge)
    if search_as_reread(partition, record.latest):
        record = _validated_as_it_fits(partition, receipt, sensitive, as_of, rejudge)
    before_commit(record)
    if not before or before.model_copy(update={"run_id": workspace.run_id}) != record:
        _audit(partition, record, rejudge)
        save_record(workspace, partition.dataset, partition.day, record)
    remove_unneeded_files(partition)
    return record


def _validated_as_it_fits(
    partition: Partition, receipt: Receipt, sensitive: frozenset[str], as_of: datetime | None, rejudge: bool
) -> DayRecord:
    """By today's contract or, if the published files don't fit that, read as they were published."""
    selector = Selector(partition, partition.contract_with_ids, partition.record, other_days(partition), rejudge, as_of)
    with partition.workspace.disk.scratch() as folder:
        try:
            return _validated(selector, receipt, sensitive, folder)
        except UnfitError as error:
            if not (earlier := contract_as_published(selector, receipt, error)):
                raise
            return _validated(replace(selector, contract=earlier), receipt, sensitive, folder)


def _validated(selector: Selector, receipt: Receipt, sensitive: frozenset[str], folder: Path) -> DayRecord:
    partition, output = selector.partition, (folder / "accepted", folder / "quarantine")
    workspace, contract, mode = partition.workspace, partition.contract, write_mode_of(partition.contract)
    # Taken before they are read, so that a change in the meantime has the day run again.
    versions = dependencies(partition, receipt.unreadable, workspace.project.tables[partition.dataset].inputs)
    context = replace(
        context_of(partition, selector.others), sensitive=sensitive, scratch=folder, key_sets=key_sets_of(partition)
    )
    if selector.rejudge:
        published = without_later_days_that_yield(partition, selector.others, context.published, receipt.seen)
        context = replace(context, published=published)
    unusable = {name: file_failure("validity", name, cause) for name, cause in receipt.unreadable.items()}
    displaced, compared_days = mode.displaced_files(partition, selector.others), set[date | None]()
    while True:  # Once more, with its last good version, for each file that turns out to be unusable.
        chosen = selector.select(receipt, unusable)
        result = _run_gate(selector, context, chosen, output)
        found, more_days = unusable_files(selector, chosen, result, displaced)
        compared_days |= more_days
        if found.keys() <= unusable.keys():
            break
        unusable |= found
    verdict, kept = result.verdict, None
    if verdict.published:
        require_same_values(selector, chosen, output[0])
    replaces_rows = any(_is_replaced(file, chosen) for file in selector.published.values())
    if verdict.published and (refusal := mode.refusal(contract, verdict, replaces_rows)):
        verdict = _with_note(verdict, refusal).model_copy(update={"published": False})
    if verdict.published and selector.version:
        kept = mode.kept_rows(partition, selector.version, chosen.inputs, receipt.present, output)
    if kept and kept.note:
        verdict = _with_note(verdict, kept.note)
    latest = _stored_version(selector, chosen, result, kept, output, verdict.published)
    # A day that has lost all its files is missing. A snapshot stays, empty, so that what reads it goes on.
    earlier = selector.version if partition.has_rows(selector.version) or not partition.day else None
    conflicting_days = result.conflicting_days | {each.copy_of for each in chosen.deliveries.values() if each.copy_of}
    tables = versions.tables if chosen.deliveries and waits_on_references(contract, verdict) else {}
    if contract.combined:
        conflicting_days -= _overrule_later_days(partition, conflicting_days)
    days = dependencies(partition, days={*conflicting_days, *filter(None, compared_days)}).days
    looked_up = looked_up_rows(partition, verdict, latest, tables)
    checked = checked_tables(partition, verdict, versions.tables, versions.tables)
    depends_on = {"tables": tables, "looked_up": looked_up, "checked": checked, "days": days}
    return DayRecord(
        verdict=verdict,
        run_id=workspace.run_id,
        latest=latest,
        published=latest if verdict.published else earlier,
        seen=receipt.seen,
        copies=chosen.copies,
        unusable=[*unusable, *result.unreadable],
        depends_on=versions.model_copy(update={**depends_on, "sensitive": sorted(sensitive)}),
    )


def _overrule_later_days(partition: Partition, days: set[date]) -> set[date]:
    """Have those that come after this day validated again, so that it doesn't matter which was delivered first."""
    later = {day for day in days if partition.day and day > partition.day}
    for day in later:
        if record := partition.on(day).record:
            depends_on = record.depends_on.model_copy(update={"days": {**record.depends_on.days, partition.day: ""}})
            save_record(
                partition.workspace, partition.dataset, day, record.model_copy(update={"depends_on": depends_on})
            )
    return later


def _is_replaced(file: ValidatedFile, chosen: Selection) -> bool:
    return file.accepted > 0 and (file.file not in chosen.inputs or chosen.inputs[file.file].sha256 != file.sha256)


def _run_gate(
    selector: Selector, context: ValidationContext, chosen: Selection, output: tuple[Path, Path]
) -> ValidationResult:
    contract, notes = selector.contract.contract, chosen.notes
    if not chosen.deliveries and not notes:
        source = selector.partition.contract.source
        absent = f"no rows in {source.database}" if source.database else f"no file at {source.place(context.day)}"
        text, state = absent, selector.state
        if withdrawn := [state.names[file] for file, last in state.latest.items() if last.sha256 in state.withdrawn]:
            text = f"no delivery but {listed(withdrawn)}, whose content was withdrawn and is never read again"
        cause = f"{absent}, besides what was withdrawn" if state.withdrawn else absent
        notes = [CheckNote(check, text, True, cause) for check in ("volume", "freshness")]
    # A file with no header may be read with its own order of columns, which the stored rows don't have.
    schemas = schema_of(selector.partition.contract), quarantine_schema(selector.partition.contract)
    with parquet_writer(output[0], schemas[0]) as accept, parquet_writer(output[1], schemas[1]) as hold:
        return validate(contract, list(chosen.deliveries.values()), replace(context, notes=notes), accept, hold)


def _with_note(verdict: Verdict, note: CheckNote) -> Verdict:
    checks = [
        each.model_copy(update={"detail": f"{each.detail}; {note.text}"}) if each.check == note.check else each
        for each in verdict.results
    ]
    return verdict.model_copy(update={"checks": checks[: len(CHECKS)], "named_checks": checks[len(CHECKS) :]})


def _decimal_commas(selector: Selector, file: str, delivery: Delivery, outcome: FileOutcome) -> list[str]:
    names = set(outcome.decimal_commas)
    if delivery.unpublished_lines is not None and not selector.contract.contract.source.mark:
        marks = published_marks(selector.partition, selector.published[file], selector.contract)
        names |= {name for name, mark in marks.items() if mark == ","}
    return sorted(selector.contract.column_ids.get(name, name) for name in names)


def _stored_version(
    selector: Selector,
    chosen: Selection,
    result: ValidationResult,
    kept: KeptRows | None,
    output: tuple[Path, Path],
    published: bool,
) -> PartitionVersion:
    """Store what the record needs of the gate's output, and put that output into the cache."""
    partition, (accepted, quarantine) = selector.partition, output
    aside = accepted.with_name("attachment")
    observed, held, kept_lines = {}, None, None
    for name, frame in result.observed.items():
        frame.sort("key", "value", "passed").write_parquet(aside, compression="lz4")
        observed[selector.contract.column_ids.get(name, name)] = partition.attach(aside)
    profile = None
    if result.profile is not None:
        result.profile.write_parquet(aside, compression="lz4")
        profile = partition.attach(aside)
    if result.verdict.quarantined:
        write_held_lines(quarantine, aside)
        held = partition.attach(aside)
    if kept:
        kept.rows[[FILE, LINE]].write_parquet(aside)
        kept_lines = partition.attach(aside)
        pl.concat([scan(accepted), kept.rows.drop(FILE, LINE).lazy()]).sink_parquet(aside, compression="lz4")
        aside.replace(accepted)
    contract = save_contract(partition.workspace, partition.dataset, selector.contract)
    corrected_until = max((correction.time for correction in selector.stored), default=None)
    files = [
        ValidatedFile(
            file=file,
            name=delivery.name,
            sha256=chosen.inputs[file].sha256,
            contract=contract,
            arrival=delivery.arrival,
            header=outcome.header,
            accepted=outcome.accepted,
            erased=delivery.erased,
            fresh=outcome.fresh,
            copy_of=delivery.copy_of,
            corrected_until=corrected_until,
            decimal_commas=_decimal_commas(selector, file, delivery, outcome),
        )
        for file, delivery in chosen.deliveries.items()
        if (outcome := result.files.get(delivery.name))
    ]
    version = PartitionVersion(
        files=files,
        held=held,
        kept=kept.files if kept else [],
        kept_lines=kept_lines,
        observed=observed,
        profile=profile,
        rows=result.verdict.rows,
    )
    store_rows(partition, version, "quarantine", quarantine)
    if published:
        store_rows(partition, version, "accepted", accepted)
    return version


def _audit(partition: Partition, record: DayRecord, rejudge: bool) -> None:
    partition.workspace.audit(
        "ingest",
        str(partition),
        partition.workspace.project.tables[partition.dataset].path,
        "failure" if record.trouble else "success",
        files=by_shown_name(record.latest.checksums),
        failed=[result.check for result in record.verdict.failures],
        rejudged=rejudge,
        **record.verdict.counts,
    )
