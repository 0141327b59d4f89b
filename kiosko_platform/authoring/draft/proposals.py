"""The rules that a draft proposes. What tomorrow's file might fairly break is only offered, commented out."""

import re
from collections.abc import Mapping

import polars as pl

from kiosko_platform.authoring.draft import vocabulary as words
from kiosko_platform.authoring.draft.inference import MANY, MOSTLY, Proposal, percent, read_as, share_of, written
from kiosko_platform.authoring.draft.profile import Prescan, Profile
from kiosko_platform.contracts.contract import NUMBERS, Column, split_path
from kiosko_platform.contracts.declared import header_key
from kiosko_platform.readers.casting.values import read_values

FEW = 0.05
"""The largest share of rows that may break a likely rule, and be taken for faults."""

# Neither has a space or a capital before small letters, as a person's name would.
_CODE = re.compile(r"[a-z][a-z0-9_-]{0,23}|[A-Z][A-Z0-9_-]{0,23}")


def key_column(dataset: str, columns: Mapping[str, Proposal], found: Prescan) -> str | None:
    """The table's own id. An id of something else may be unique by chance, unless it leads a fair number of rows."""
    ids = [name for name in columns if words.ID.search(name) and columns[name].keys["type"] in ("string", "integer")]
    for name in sorted(ids, key=lambda name: name != "id"):
        profile, sample = found.columns[name], found.columns[name].sample
        own = words.ID.sub("", name) in ("", words.subject_of(dataset))
        faults = sample.repeats / max(sample.rows, 1) + profile.missing / profile.rows
        leads = name == next(iter(columns)) and sample.rows >= MANY and faults <= 0.001
        if leads or (own and faults <= max(FEW, min(1 / profile.rows, 1 - MOSTLY))):
            return name
    return None


def propose_key_pair(top: Proposal, found: Prescan) -> None:
    """Two columns are a key if no pair of values repeats, though chance would have repeated many."""
    for pair, sample in found.pairs.items():
        profiles = [found.columns[name] for name in pair]
        if sample.repeats or not sample.rows or any(p.missing or not p.sample.repeats for p in profiles):
            continue
        one, other = (sum(n * (n - 1) for n in p.sample.counts.values()) / p.sample.rows**2 for p in profiles)
        if one * other * sample.rows**2 / 2 >= 10:
            top.offers.clear()
            top.set("primary_key", list(pair), "No two rows share both.")
            return
        if not top.offers:
            top.offers.append(("primary_key", list(pair), "No two rows share both, which may be chance."))


def propose_presence(column: Proposal, profile: Profile, is_key: bool) -> None:
    name, share, sample = column.keys["name"], profile.missing / profile.rows, profile.sample
    if column.keys.get("optional"):
        return
    if is_key or (not share and profile.rows >= 10 and not words.REMARK.search(name)):
        column.set("nullable", False, f"Missing in {percent(share)} of rows, which will be held." if share else "")
    elif share <= FEW:
        seen = f"Missing in {percent(share)} of rows." if share else "Never missing so far."
        column.offers.append(("nullable", False, seen))
    if is_key:
        repeats = f"{percent(sample.repeats / sample.rows)} of rows repeat a value, and will be held."
        column.set("unique", True, repeats * bool(sample.repeats))
    elif words.ID.search(name) and sample.rows > 1 and not sample.repeats:
        column.offers.append(("unique", True, "No value repeats, which may be chance."))


def propose_values(column: Proposal, profile: Profile, mark: str) -> None:
    """Bounds and lists, which must not be asked of a personal column. No bound is ever a delivered value."""
    name, kind, counts = column.keys["name"], column.keys["type"], profile.sample.counts
    if kind in NUMBERS and counts and not words.ID.search(name):
        numbers = read_as(written(profile), mark, type="float", unit=column.keys.get("unit"))
        limit = next((limit for word, limit in words.RANGES.items() if word.search(name)), None)
        negative = share_of(profile, (numbers < 0).head(len(counts)))
        if limit and (numbers.abs() <= limit).all():
            column.keys |= {"minimum": -limit, "maximum": limit}
        elif words.SIGNED.search(name):
            if (numbers >= 0).all():
                column.offers.append(("minimum", 0, "Never negative so far, but its name suggests that it can be."))
        elif (numbers >= 0).all():
            column.set("minimum", 0)
        elif negative <= FEW:
            column.offers.append(("minimum", 0, f"Negative in {percent(negative)} of values: refunds, or faults?"))
    elif kind == "string" and words.CATEGORY.search(name) and 2 <= len(counts) <= 12:
        repeated = counts.total() >= max(MANY, 10 * len(counts)) and min(counts.values()) > 1
        if repeated and profile.sample.whole and all(map(_CODE.fullmatch, counts)):
            column.set("allowed", sorted(counts), "All that were seen. Add any that are yet to come.")


def propose_reference(column: Proposal, profile: Profile, dataset: str, known: Mapping[str, pl.Series]) -> None:
    name, kind = column.keys["name"], column.keys["type"]
    if kind not in ("string", "integer") or name == "id" or not profile.sample.counts:
        return
    values = read_as(profile.sample.counts, ".", type=kind)
    named, unnamed = {}, []
    for path, keys in known.items():
        table, key = split_path(path)
        if table == dataset:
            continue
        fit = share_of(profile, values.is_in(read_values(keys, Column(name=key, type=kind)).drop_nulls().implode()))
        subject, bare = words.subject_of(table), words.snake_case(key)
        generic = bare == "name" or not words.ID.sub("", bare)
        spellings = {
            header_key(each) for each in (subject, subject + bare, bare if bare == "sku" or not generic else "")
        }
        parts = name.split("_")
        if any(header_key("".join(parts[n:])) in spellings for n in range(len(parts))):
            # Of the tables that share a key, the one that is named after it is its home.
            named[path] = (fit >= MOSTLY, subject in name, fit)
        elif fit == 1 and not column.keys.get("unique") and (kind == "string" or words.ID.search(name)):
            unnamed.append((not (words.PEOPLE.search(name) and words.PEOPLE.search(subject)), len(keys), path))
    if best := max(named, key=named.__getitem__, default=None):
        fits, _, fit = named[best]
        absent = f"{percent(1 - fit)} of values are not there"
        if fits:
            column.set("references", best, f"{absent.capitalize()}, and their rows will be held." if fit < 1 else "")
            return
        if fit:
            column.offers.append(("references", best, f"The name fits, but {absent}."))
    for *_, path in sorted(unnamed)[:2]:
        column.offers.append(("references", path, "Every value is there, but the name doesn't say so."))
