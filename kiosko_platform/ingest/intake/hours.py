"""A dataset with `{hour}` in its pattern: which of a day's hours are due, and which have no file."""

from collections.abc import Iterable
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from kiosko_platform.contracts.sources.file_pattern import hour_of
from kiosko_platform.gate.inputs import CheckNote
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.zip_file import split_name

_DUE_AFTER = timedelta(hours=2)
"""From an hour's start. So its file has a whole hour to come."""


def hour_of_file(partition: Partition, name: str) -> int:
    """0 if the pattern has no hour. A zip's member goes by the zip's name, unless the pattern names the members."""
    return _named_hour(partition, name) or 0


def _named_hour(partition: Partition, name: str) -> int | None:
    hours = (hour_of(partition.contract.source.files or "", each) for each in (name, split_name(name)[0]))
    return next((hour for hour in hours if hour is not None), None)


def due_hours(partition: Partition) -> list[int]:
    """In the source's time zone, where a day may lack an hour."""
    source = partition.contract.source
    if not source.hourly or not partition.day or not source.expects(partition.day):
        return []
    zone, now = ZoneInfo(source.timezone), datetime.now(UTC)
    starts = {hour: datetime.combine(partition.day, time(hour), zone).astimezone(UTC) for hour in range(24)}
    return [hour for hour, start in starts.items() if start.astimezone(zone).hour == hour and start + _DUE_AFTER <= now]


def missing_hours(partition: Partition, names: Iterable[str]) -> list[CheckNote]:
    """Without `source.start`, nothing is due before the dataset's first file."""
    source, day = partition.contract.source, partition.day
    if not source.hourly or not day:
        return []
    came = {_named_hour(partition, name) for name in names}
    if not came or None in came:  # A file with no hour is from before the dataset was hourly.
        return []
    is_first_day = not source.start and not any(other and other < day for other in partition.log.state().partitions)
    first = min(hour or 0 for hour in came) if is_first_day else 0
    if missing := [f"{hour:02}" for hour in due_hours(partition) if hour >= first and hour not in came]:
        return [CheckNote("volume", f"no file for the hour {', '.join(missing)}", True, "an hour has no file")]
    return []
