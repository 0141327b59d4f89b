"""Match a dump's files with those of an earlier day, by their names without the day or the time of day."""

import re
from collections.abc import Collection

from kiosko_platform.contracts.sources.file_pattern import name_without_day
from kiosko_platform.record.partition import Partition

_CLOCK, _SINCE_1970 = r"(?:[01]?\d|2[0-3])(?:[-_.:hm]?[0-5]\d){1,2}(?:\.?\d{3,6})?", r"\d{10,13}"
_TIME = re.compile(rf"(?<!\d)(?:{_CLOCK}|{_SINCE_1970})(?!\d)")


def sender_of(partition: Partition, file: str) -> str:
    """The file's name without its day, which the same store's or system's file has on every day."""
    name, day = partition.state.names[file], partition.day
    return name_without_day(partition.contract.source.files or "", name, day) if day else name


def present_names(earlier: Collection[str], now: Collection[str]) -> dict[str, str] | None:
    """The name that each earlier file has now, where that can be told. None if no name recurs.

    A store's number can look like a time. So each such number is left out in turn, and the most pairs win.
    """
    ways = [{name: name for name in earlier if name in now}]
    for place in range(max((len(_TIME.findall(name)) for name in now), default=0)):
        known, present = ({_without_time(name, place): name for name in names} for names in (earlier, now))
        if len(known) == len(earlier) and len(present) == len(now):
            ways.append({name: present[bare] for bare, name in known.items() if bare in present})
    best = max(ways, key=len)
    rivals = [way for way in ways if len(way) == len(best)]
    return {old: new for old, new in best.items() if all(way.get(old) == new for way in rivals)} if best else None


def _without_time(name: str, place: int) -> str:
    times = list(_TIME.finditer(name))
    return name[: times[place].start()] + name[times[place].end() :] if place < len(times) else name
