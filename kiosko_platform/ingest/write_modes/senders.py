"""Match a dump's files with those of an earlier day, by their names without the day or the time of day."""

import re
from collections.abc import Collection, Iterator

from kiosko_platform.contracts.sources.file_pattern import name_without_day
from kiosko_platform.record.partition import Partition

_TIME = re.compile(
    r"(?<![0-9])(?:(?:[01]?[0-9]|2[0-3])(?:[-_.:hm]?[0-5][0-9]){1,2}(?:\.?[0-9]{3,6})?|[0-9]{10,13})(?![0-9])"
)


def sender_of(partition: Partition, file: str) -> str:
    """The file's name without its day, which the same store's or system's file has on every day."""
    name, day = partition.state.names[file], partition.day
    return name_without_day(partition.contract.source.files or "", name, day) if day else name


def matchings(earlier: Collection[str], now: Collection[str]) -> Iterator[dict[str, str]]:
    """Each way to pair present names with earlier ones: as they are, and then without a number that may be a time.

    A store's number can look like a time too. So there may be several ways, each of which tells all files apart.
    """
    yield {name: name for name in now if name in earlier}
    for place in range(max((len(_TIME.findall(name)) for name in now), default=0)):
        known, present = ({_without_time(name, place): name for name in names} for names in (earlier, now))
        if len(known) == len(earlier) and len(present) == len(now):
            yield {name: known[bare] for bare, name in present.items() if bare in known}


def _without_time(name: str, place: int) -> str:
    times = list(_TIME.finditer(name))
    return name[: times[place].start()] + name[times[place].end() :] if place < len(times) else name
