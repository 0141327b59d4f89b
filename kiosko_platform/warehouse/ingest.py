"""From the landing folder to a stored verdict. Writing the day's record is the one step that makes it count."""

from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

from kiosko_platform.contracts.column_types import schema_of
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.file_pattern import expected_path
from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.checksum import sha256_of
from kiosko_platform.gate.inputs import Remark, Surroundings
from kiosko_platform.gate.judge import Judgement, judge
from kiosko_platform.gate.quarantine import quarantine_schema
from kiosko_platform.gate.streaming import parquet_writer
from kiosko_platform.warehouse.arrivals import override
from kiosko_platform.warehouse.days import (
    DayRecord,
    Edition,
    JudgedFile,
    is_retired,
    judged_path,
    record_of,
    save_record,
    store_part,
)
from kiosko_platform.warehouse.deliveries import Day, Selection
from kiosko_platform.warehouse.intake import Intake, raw_path, take_in
from kiosko_platform.warehouse.landing import Files
from kiosko_platform.warehouse.publishing import withdraw
from kiosko_platform.warehouse.staleness import dependencies, is_awaited, needs_judging, waits_on_references
from kiosko_platform.warehouse.store import Store, part_name
from kiosko_platform.warehouse.surroundings import surroundings


def ingest(
    store: Store,
    dataset: str,
    day: date | None,
    files: Files,
    guarded: frozenset[str],
    as_of: str | None = None,
    rejudge: bool = False,
) -> DayRecord | None:
    """Judge the day and store the result. None if nothing is due and nothing came."""
    contract = store.project.contract(dataset)
    with store.disk.lock(dataset), store.disk.scratch() as folder:
        before = record_of(store, dataset, day)
        if is_retired(store, dataset, day):
            return None
        if not (files or (before and before.standing) or is_awaited(store, contract, day)):
            if before:
                withdraw(store, dataset, day)
            return None
        if before and day is None and not (as_of or rejudge or needs_judging(store, contract, day, files)):
            return before
        past = Day(store, contract, day, before, rejudge, override(store, contract, day, as_of))
        record = _judged(past, take_in(store, contract, day, files, past.asked, before), guarded, folder)
        if not before or before.model_copy(update={"run_id": store.run_id}) != record:
            _audit(past, record)
            save_record(store, dataset, day, record)
        clear_superseded(store, contract, day, record)
        return record


def _judged(past: Day, intake: Intake, guarded: frozenset[str], folder: Path) -> DayRecord:
    store, contract, day = past.store, past.contract, past.day
    # Taken before they are read, so that a change in the meantime has the day run again.
    versions = dependencies(store, contract, day, intake.unreadable, store.project.tables[contract.dataset].inputs)
    around = replace(surroundings(store, contract, day, past.others, past.damaged), guarded=guarded)
    unusable = {name: Remark("validity", cause, fails=True) for name, cause in intake.unreadable.items()}
    while True:  # Judged again, with its last good version, for each file that turns out to be spoiled.
        chosen = past.select(intake, unusable)
        judgement = _judge(contract, around, chosen, intake, folder)
        if not (spoiled := _spoiled(past, chosen, judgement)):
            break
        unusable |= spoiled
    _refuse_if_in_doubt(past, folder / "accepted")
    edition, verdict = _store_edition(past, chosen, judgement, folder), judgement.verdict
    holders = judgement.holders | {delivery.copy_of for delivery in chosen.deliveries if delivery.copy_of}
    tables = versions.tables if chosen.deliveries and waits_on_references(contract, verdict) else {}
    days = dependencies(store, contract, day, days=holders).days
    return DayRecord(
        verdict=verdict,
        run_id=store.run_id,
        latest=edition,
        standing=edition if verdict.published else past.before and past.before.standing,
        seen=intake.seen,
        copies=chosen.copies,
        unusable=[*unusable, *judgement.unreadable],
        depends_on=versions.model_copy(update={"tables": tables, "days": days}),
    )


def _refuse_if_in_doubt(past: Day, accepted: Path) -> None:
    """A judgement made without some stored file counts only if it accepts just what was accepted before."""
    standing = past.before and past.before.standing
    if past.damaged and not (standing and standing.accepted == sha256_of(accepted)):
        path, day = next(iter(past.damaged.items()))
        command = f"kiosko run{f' --day {day}' if day else ''}{' --rejudge' * (day == past.day)}"
        raise KioskoError(
            f"{past.store.label(path)} is damaged, and this verdict depends on it. Nothing changed. "
            f"Restore it from a backup, or make it again with: {command}"
        )


def _judge(contract: Contract, around: Surroundings, chosen: Selection, intake: Intake, folder: Path) -> Judgement:
    remarks = chosen.remarks
    if not chosen.deliveries and not intake.seen:
        absent = f"no file at {expected_path(contract.source.files or '', around.day)}"
        remarks = [Remark("volume", absent, fails=True), Remark("freshness", absent, fails=True)]
    with (
        parquet_writer(folder / "accepted", schema_of(contract)) as accept,
        parquet_writer(folder / "quarantine", quarantine_schema(contract)) as hold,
    ):
        return judge(contract, chosen.deliveries, replace(around, remarks=remarks), accept, hold)


def _spoiled(past: Day, chosen: Selection, judgement: Judgement) -> dict[str, Remark]:
    """Files that would take the place of published rows, and are unreadable or have no well-formed record."""
    spoiled = {}
    displaced = any(file.accepted and name not in chosen.arrivals for name, file in past.standing.items())
    for name, arrival in chosen.arrivals.items():
        earlier, outcome = past.standing.get(name), judgement.files.get(name)
        if not (earlier.accepted if earlier else displaced):
            continue
        if earlier and earlier.sha256 == arrival.sha256:
            if cause := judgement.unreadable.get(name):
                raise KioskoError(f"The contract no longer fits a published file, so nothing changed: {cause}")
        elif not outcome:
            spoiled[name] = Remark("validity", f"{judgement.unreadable[name]} Its last good version stays", fails=True)
        elif outcome.rows == outcome.malformed:
            what = "no well-formed record" if outcome.rows else "no rows"
            text = f"{name} now has {what}, and its last good version stays"
            spoiled[name] = Remark("validity" if outcome.rows else "volume", text, fails=True)
    return spoiled


def _store_edition(past: Day, chosen: Selection, judgement: Judgement, folder: Path) -> Edition:
    store, dataset = past.store, past.contract.dataset
    stored = partial(store_part, store, dataset, past.day)
    observed = {}
    for name, frame in judgement.observed.items():
        frame.sort("key", "value", "passed").write_parquet(folder / "observed", compression="lz4")
        observed[name] = stored(folder / "observed")
    files = [
        JudgedFile(
            name=delivery.name,
            sha256=chosen.arrivals[delivery.name].sha256,
            arrival=delivery.arrival,
            header=outcome.header,
            accepted=outcome.accepted,
            fresh=outcome.fresh,
            copy_of=delivery.copy_of,
            outline=chosen.outlines.get(delivery.name),
        )
        for delivery in chosen.deliveries
        if (outcome := judgement.files.get(delivery.name))
    ]
    return Edition(
        files=files,
        accepted=stored(folder / "accepted"),
        quarantine=stored(folder / "quarantine"),
        observed=observed,
        rows=judgement.verdict.rows,
        origins=store.project.tables[dataset].origins,
        strict=not judgement.spared and (past.contract.on_violation != "alert" or judgement.verdict.passed),
    )


def _audit(past: Day, record: DayRecord) -> None:
    verdict = record.verdict
    past.store.audit(
        "ingest",
        f"{verdict.dataset}/{part_name(past.day)}",
        past.store.project.tables[verdict.dataset].path,
        "failure" if record.trouble else "success",
        files=record.latest.checksums,
        failed=[result.check for result in verdict.failures],
        rejudged=past.rejudge,
        **verdict.counts,
    )


def clear_superseded(store: Store, contract: Contract, day: date | None, record: DayRecord) -> None:
    """Delete the day's stored files that its record doesn't name."""
    editions = [edition for edition in (record.latest, record.standing) if edition]
    needed = {judged_path(store, contract.dataset, day, part) for edition in editions for part in edition.parts}
    needed |= {raw_path(store, contract, day, file.name, file.sha256) for edition in editions for file in edition.files}
    raw, judged = (store.target(zone, contract.dataset, part_name(day)) for zone in ("raw", "judged"))
    for path in {*raw.glob("*"), *judged.glob("*.parquet")} - needed:
        path.unlink()
