"""Retention: what has expired, and deleting it everywhere. Nothing is deleted unless someone asked."""

import shutil
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.tables import quarantine_name
from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.arrival import manifest_path
from kiosko_platform.governance.derived import lagging, rederive
from kiosko_platform.governance.person import delivered
from kiosko_platform.warehouse.days import record_of, records, retired_parts
from kiosko_platform.warehouse.incidents import report_verdict
from kiosko_platform.warehouse.landing import Files, state_of
from kiosko_platform.warehouse.store import Store, day_named, part_name
from kiosko_platform.warehouse.tables import drop, stamps


@dataclass(frozen=True)
class Expired:
    dataset: str
    day: date | None
    expired_on: date
    kept_by: str | None
    """The legal hold or exception that keeps it."""


def expired(store: Store, as_of: datetime) -> list[Expired]:
    policy, found = store.project.policy, []
    today = policy.schedule.day_of(as_of)
    for contract in store.project.contracts.values():
        if not contract.retention:
            continue
        for day, since in _stored_since(store, contract).items():
            if (today - since).days > contract.retention.days:
                resources = (contract.dataset, f"{contract.dataset}/{part_name(day)}")
                excepted = any(policy.excepts("retention", resource, today) for resource in resources)
                kept_by = "legal hold" if contract.retention.legal_hold else "exception" if excepted else None
                found.append(Expired(contract.dataset, day, since + timedelta(contract.retention.days + 1), kept_by))
    return found


def _landed(store: Store, contract: Contract) -> dict[date | None, Files]:
    """Also the files outside the dataset's start and end, which no run reads."""
    landed: dict[date | None, Files] = {}
    for name, path, day in delivered(store.acting_as("extractor"), contract):
        landed.setdefault(day, {})[name] = path
    return landed


def _stored_since(store: Store, contract: Contract) -> dict[date | None, date]:
    stored = {day: record for day, record in records(store, contract.dataset).items() if not record.missing}
    if contract.daily:
        days = {*stored, *_landed(store, contract), *stamps(store, contract.dataset)}
        return {day: day for day in sorted(day for day in days if day)}
    times = [file.arrival for record in stored.values() for file in (record.standing or record.latest).files]
    return {None: store.project.policy.schedule.day_of(max(times))} if times else {}


def due_for_deletion(store: Store, as_of: datetime) -> list[Expired]:
    """What runs delete by themselves: only where the contract says `on_expiry: delete`."""
    asked = {name for name, c in store.project.contracts.items() if c.retention and c.retention.on_expiry == "delete"}
    return [item for item in expired(store, as_of) if item.dataset in asked and not item.kept_by] if asked else []


def delete(store: Store, items: list[Expired]) -> None:
    """Write down what is to go, and then delete it. If this is cut short, the next run finishes it."""
    for dataset in dict.fromkeys(item.dataset for item in items):
        contract, days = store.project.contract(dataset), [item.day for item in items if item.dataset == dataset]
        with store.disk.lock(dataset):
            landed = _landed(store, contract)
            files = {part_name(day): _expired_files(store, contract, day, landed.get(day, {})) for day in days}
            unfinished = store.load(dict[str, list[str]], "records", "deleting", f"{dataset}.json") or {}
            store.save(dict[str, list[str]], unfinished | files, "records", "deleting", f"{dataset}.json")
    finish_deletions(store)


def _expired_files(store: Store, contract: Contract, day: date | None, landed: Files) -> list[str]:
    if day:
        return [state_of(store, contract, path) for path in landed.values()]
    record = record_of(store, contract.dataset, None)  # A newer snapshot that is yet to be judged hasn't expired.
    return list(record.seen.values()) if record else []


def unfinished_deletions(store: Store) -> list[str]:
    return [
        path.stem for path in store.path("records", "deleting").glob("*.json") if path.stem in store.project.contracts
    ]


def finish_deletions(store: Store) -> None:
    for dataset in unfinished_deletions(store):
        contract = store.project.contract(dataset)
        with store.disk.lock(f"{dataset}.deleting"):
            parts = store.load(dict[str, list[str]], "records", "deleting", f"{dataset}.json") or {}
            days = [day_named(part) for part in parts]
            with store.disk.lock(dataset):
                store.save(
                    dict[str, list[str]], retired_parts(store, dataset) | parts, "records", "retired", f"{dataset}.json"
                )
                landed = _landed(store, contract)
                drop(store, dataset, days)
                places = [path for day in days for path in _places(store, contract, day, landed.get(day, {}), parts)]
                for path in places:
                    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            for day in days:
                report_verdict(store, dataset, day, None)
            rederive(store, dataset)
            store.disk.sweep()
            _verify(store, dataset, days, places)
            store.audit("delete", dataset, "retention", days=list(parts), verified=True)
            if store.load(dict[str, list[str]], "records", "deleting", f"{dataset}.json") == parts:
                store.target("records", "deleting", f"{dataset}.json").unlink()


def _places(
    store: Store, contract: Contract, day: date | None, landed: Files, parts: dict[str, list[str]]
) -> list[Path]:
    dataset, part = contract.dataset, part_name(day)
    files = [
        store.target("landing", name) for name, path in landed.items() if state_of(store, contract, path) in parts[part]
    ]
    return [
        *map(manifest_path, files),
        *files,
        store.target("judged", dataset, part),
        store.target("raw", dataset, part),
        store.target("tables", quarantine_name(dataset), f"{part}.parquet"),
        store.target("records", "corrections", dataset, f"{part}.json"),
    ]


def _verify(store: Store, dataset: str, days: list[date | None], places: list[Path]) -> None:
    gone = {f"{dataset}/{part_name(day)}" for day in days}
    left = [store.label(path) for path in places if path.exists()]
    left += [store.label(path) for name in gone for path in store.path("serving").glob(f"*/{name}.parquet")]
    left += lagging(store, dataset)
    if left:
        store.audit("delete", dataset, "retention", "failure")
        raise KioskoError(f"Expired data of {dataset} is still in {', '.join(left[:5])}. Run the command again.")
