"""Propose a write mode, from how the rows of one key recur in a source's files.

A wrong merge would hide rows. So where keys may recur for another reason, such as ticket numbers that start anew each
day, the mode is only offered.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from statistics import median

import polars as pl

from kiosko_platform.authoring.draft import vocabulary as words
from kiosko_platform.authoring.draft.inference import MANY, MOSTLY, Proposal, percent
from kiosko_platform.authoring.draft.patterns import day_of_sample
from kiosko_platform.authoring.draft.profile import Prescan, text_records
from kiosko_platform.authoring.draft.proposals import FEW
from kiosko_platform.contracts.contract import TIMES, Contract
from kiosko_platform.contracts.sql.dialect import literal, quoted
from kiosko_platform.contracts.write_modes import DAY

_SAMPLE_CELLS = 2_000_000
_ROW = "__row"
_DELETES = ("d", "del", "delete", "deleted")
_LONGEST_KEY, _COMPARED_DAYS = 3, 4
_Keys = dict[str, tuple[object, str]]
"""Contract keys, each with its value and why."""
_Mode = tuple[_Keys, bool]
"""With whether it is sure."""


def propose_write_mode(top: Proposal, contract: Contract, columns: Mapping[str, Proposal], found: Prescan) -> bool:
    """Return whether a mode and its key were set. `contract` reads every column as text."""
    if not contract.daily:
        return False
    days = {path: day for path in found.rows if (day := day_of_sample(contract.source.files, path))}
    keys, is_sure = _by_id(contract, columns, found, days) or ({}, False)
    if not is_sure and (key := _key_of_lists(contract, columns, found, days)):
        why = "Most rows come again the next day, so the files can be read two ways: as new rows, which is set, or as"
        keys = {"primary_key": (key, ""), "write_mode": ("replace", f"{why} full dumps. For dumps, remove the #.")}
    for name, (value, note) in keys.items():
        if is_sure:
            top.set(name, value, note)
        else:
            top.offers.append((name, value, note))
    if keys:
        top.offers.append(("history", True, f"Keeps every version, in the table {contract.dataset}_history."))
    return is_sure


def _by_id(
    contract: Contract, columns: Mapping[str, Proposal], found: Prescan, days: Mapping[Path, date]
) -> _Mode | None:
    ids = [name for name in columns if words.ID.search(name) and columns[name].keys["type"] in ("string", "integer")]
    own = [name for name in ids if words.ID.sub("", name) in ("", words.subject_of(contract.dataset))]
    key = next(iter(own or [name for name in ids if name == next(iter(columns))]), None)
    if not key or not found.columns[key].sample.repeats or (rows := _sample(contract, [key], found, days)).is_empty():
        return None
    return _as_dumps(rows, [key]) or _as_changes(rows, key, columns, is_own=bool(own))


def _key_of_lists(
    contract: Contract, columns: Mapping[str, Proposal], found: Prescan, days: Mapping[Path, date]
) -> list[str] | None:
    """The first columns, if they are a key of files that are mostly the same each day.

    Nothing tells a stock list from a timesheet, whose rows are new though they repeat.
    """
    last = sorted(set(days.values()))[-_COMPARED_DAYS:]
    recent, key = {path: day for path, day in days.items() if day in last}, list[str]()
    for name in [name for name, each in columns.items() if each.keys["type"] not in TIMES][:_LONGEST_KEY]:
        profile, kind = found.columns[name], columns[name].keys["type"]
        if len(last) < 2 or kind not in ("string", "integer") or profile.missing or not profile.sample.repeats:
            break
        rows = _sample(contract, key := [*key, name], found, recent)
        if rows.height >= MANY and not _share_repeated(rows, *key, DAY):
            _, is_unchanged = _as_dumps(rows, key) or ({}, False)
            return key if is_unchanged else None
    return None


def _sample(contract: Contract, key: list[str], found: Prescan, days: Mapping[Path, date]) -> pl.DataFrame:
    """All rows of some keys, each with its day and a hash of its text."""
    one_in = 1 + sum(found.rows[path] for path in days) * len(contract.columns) // _SAMPLE_CELLS
    frames = [
        text.drop_nulls(key)
        .filter(pl.struct(key).hash() % one_in == 0)
        .with_columns(pl.struct(pl.all()).hash().alias(_ROW), pl.lit(day).alias(DAY))
        for path, day in days.items()
        for text in text_records(path, contract, Prescan({}, {}))
    ]
    return pl.concat(frames).sort(DAY, maintain_order=True) if frames else pl.DataFrame()


def _as_dumps(rows: pl.DataFrame, key: list[str]) -> _Mode | None:
    """Each day has nearly all keys of the day before. It is sure if most of their rows are unchanged, too."""
    days = rows.partition_by(DAY)
    if len(days) < 2 or _share_repeated(rows, *key, DAY) > FEW:
        return None

    def returning(names: list[str], of: Sequence[pl.DataFrame]) -> float:
        found = (a[names].hash_rows().is_in(b[names].hash_rows().implode()) for a, b in zip(of, days[1:], strict=False))
        return median(float(each.sum()) / max(len(each), 1) for each in found)

    share, is_sure = returning(key, days), returning([_ROW], _without_usual_values(days, key)) > 0.5
    if share < (2 / 3 if is_sure else MOSTLY):
        return None
    why = f"{percent(share)} of a day's keys are in the next day's files too, so each looks like a full dump."
    why += " Check that only the latest day is wanted."
    return {"primary_key": (key, ""), "write_mode": ("replace", why)}, is_sure


def _without_usual_values(days: Sequence[pl.DataFrame], key: list[str]) -> Sequence[pl.DataFrame]:
    """A row whose changing columns have their commonest values, such as 0 units sold, is unchanged by chance."""
    rows = pl.concat(days)
    changes = rows.group_by(key).agg(pl.exclude(_ROW, DAY).n_unique() > 1).drop(key)
    if not (changing := [column.name for column in changes if column.any()]):
        return days
    values = pl.struct(changing).hash()
    commonest = rows.select(values.mode().min()).item()
    return [each.filter(values != commonest) for each in days]


def _as_changes(rows: pl.DataFrame, key: str, columns: Mapping[str, Proposal], is_own: bool) -> _Mode | None:
    """Keys return with other values. It is sure if something shows that those rows are about the same thing."""
    versions = rows.unique(_ROW, keep="first", maintain_order=True)
    changed = versions.filter(pl.len().over(key) > 1)
    ordered = [name for name, each in columns.items() if each.keys["type"] in ("integer", "date", "timestamp")]
    sequences = [name for name in ordered if words.SEQUENCE.search(name) and name != key]
    sequence = next((name for name in sequences if _share_repeated(changed, key, name) <= FEW), None)
    if changed.is_empty() or not (sequence or _share_repeated(changed, key, DAY) <= FEW):
        return None
    share = changed[key].n_unique() / versions[key].n_unique()
    keys: _Keys = {
        "primary_key": ([key], ""),
        "write_mode": (
            "merge",
            f"{percent(share)} of the keys come again with other values. Check that only the last is wanted.",
        ),
    }
    if sequence:
        keys["sequence_by"] = sequence, "A key's row with the highest value is the current one."
    if deletes := _delete_condition(versions, columns):
        keys["delete_when"] = deletes, "Such a row removes its key from the table."
    # A few values, such as the stores of ticket numbers that start anew, stay the same by chance.
    varied = [
        name for name in columns if name != key and versions[name].n_unique() > max(versions[key].n_unique() / 4, 2)
    ]
    stays = (changed.group_by(key).agg(pl.col(name).n_unique() == 1)[name] for name in varied)
    is_same_thing = any(each.sum() >= MOSTLY * len(each) for each in stays)
    # Where most keys have several rows a day, those may be an order's lines, or a product's stores.
    is_mostly_single = 2 * (versions.group_by(key, DAY).len()["len"] == 1).sum() > versions.n_unique([key, DAY])
    is_shown = deletes or (is_mostly_single and (sequence or (is_same_thing and share > FEW)))
    return keys, is_own and bool(is_shown) and not _has_second_part(versions, key, columns.keys() - {key, sequence})


def _has_second_part(versions: pl.DataFrame, key: str, names: Iterable[str]) -> bool:
    """Whether a day's rows of one key mostly differ in another id, as an order's lines do."""
    others = [name for name in names if words.ID.search(name) or words.LINE.search(name)]
    repeated = versions.filter(pl.len().over(key, DAY) > 1).group_by(key, DAY).agg(pl.col(others).n_unique() > 1)
    return any(2 * repeated[name].sum() > repeated.height for name in others)


def _share_repeated(rows: pl.DataFrame, *names: str) -> float:
    return 1 - rows.n_unique(names) / rows.height if rows.height else 0


def _delete_condition(rows: pl.DataFrame, columns: Mapping[str, Proposal]) -> str | None:
    for name, column in columns.items():
        if words.OPERATION.search(name) and column.keys["type"] == "string":
            if marks := [value for value in rows[name].drop_nulls().unique().sort() if value.lower() in _DELETES]:
                return f"{quoted(name)} in ({', '.join(map(literal, marks))})"
        elif words.DELETED.search(name) and column.keys["type"] == "boolean":
            return quoted(name)
    return None
