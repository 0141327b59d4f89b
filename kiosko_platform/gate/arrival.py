"""When a file came: what its manifest says, or else its modification time."""

from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from kiosko_platform.errors import KioskoError, UnreadableError
from kiosko_platform.gate.fact import Fact

MANIFEST_SUFFIX = ".manifest.json"


class Manifest(Fact):
    received_at: str | None = None
    fingerprint: str | None = None
    sensitivity: dict[str, str] = {}


def manifest_path(path: Path) -> Path:
    return path.with_name(path.name + MANIFEST_SUFFIX)


def read_manifest(path: Path) -> Manifest:
    """The manifest beside a delivered file, or an empty one."""
    try:
        with manifest_path(path).open(encoding="utf-8-sig") as file:
            return Manifest.model_validate_json(file.read(1 << 20))
    except FileNotFoundError:
        return Manifest()
    except (ValidationError, UnicodeError, OSError):
        example = '{"received_at": "2026-08-16T09:00:00"}'
        raise UnreadableError(f"has a manifest that can't be read. Write it as UTF-8 JSON: {example}") from None


def parse_time(text: str | datetime, timezone: str) -> datetime:
    try:
        moment = text if isinstance(text, datetime) else datetime.fromisoformat(text.strip())
        return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise KioskoError(f'"{text}" is not a time. Write it like 2026-08-16T09:00:00.') from None


def stated_arrival(path: Path, timezone: str) -> datetime | None:
    text = read_manifest(path).received_at
    try:
        return parse_time(text, timezone) if text else None
    except KioskoError:
        raise UnreadableError(
            "has a manifest whose received_at is no time. Write it like 2026-08-16T09:00:00."
        ) from None


def modified_at(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)
