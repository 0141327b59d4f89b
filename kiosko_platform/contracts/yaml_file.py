"""YAML as people type it: every scalar stays the text that was written, and knows its line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from kiosko_platform.errors import ContractError

MAX_BYTES = 2 << 20
MAX_DEPTH = 32
MAX_VALUES = 200_000
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels. Flatten it."
_SQL_KEYS = ("query", "sql")
_CURLY = re.compile("[\u201c\u201e\u2018][^\u201c\u201d]*[\u201c\u201d\u2019]")

Location = tuple[str | int, ...]


@dataclass
class YamlFile:
    label: str
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def problem(self, location: Location, message: str) -> str:
        while location and location not in self.lines:
            location = location[:-1]
        return f"{self.label}:{self.lines.get(location, 1)}: {message}"


def read_yaml(path: Path, label: str, null_items: bool = False) -> YamlFile:
    """In a list `null` is text, as in `null_values`, unless `null_items` is set."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ContractError([f"{label}:1: is larger than the limit of {MAX_BYTES >> 20} MiB. Split it."])
        content = path.read_bytes()
    except OSError as error:
        raise ContractError([f"{label}: can't be read ({error.strerror}). Check the path."]) from None
    file = YamlFile(label)
    try:
        events = yaml.parse(content, Loader=yaml.CBaseLoader)
        builder = _Builder(file, events, null_items)
        for event in events:
            if isinstance(event, yaml.NodeEvent):
                document = builder.value(event, (), 0)
                if file.data and document:
                    raise builder.refuse(event, "a second YAML document starts here. Give it a file of its own.")
                file.data = file.data or document
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "Indent with spaces, close every bracket, and put quotes around text that holds : # { } * or %."
        for char, name in (("\t", "a tab"), ("\u00a0", "a non-breaking space")):
            if any(char.encode() in text for text in content.splitlines()[max(line - 2, 0) : line]):
                fix = f"There is {name} here or just above: type plain spaces."
        if any(text.startswith(b"```") for text in content.splitlines()[line - 1 : line]):
            fix = "Delete the lines of backticks that were copied with it."
        if "nesting depth" in str(error.problem):  # The parser looks ahead, and may meet its own limit first.
            raise ContractError([f"{label}:{line}: {_TOO_DEEP}"]) from None
        raise ContractError([f"{label}:{line}: not valid YAML ({error.problem}). {fix}"]) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise ContractError([f"{label}:{line}: is not UTF-8 text. Save it as UTF-8."]) from None
    return file


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _folds_a_comment(event: Any) -> bool:
    if not isinstance(event, yaml.ScalarEvent) or event.style == "|":
        return False
    # A block's marks take in the line of its ">" and the line after its last.
    lines = event.end_mark.line - event.start_mark.line - (event.style == ">")  # type: ignore[union-attr]
    return lines > 0 and "--" in re.sub("'[^']*'|\"[^\"]*\"", "", event.value)


class _Builder:
    """Builds from parser events, so that limits apply before anything deep or large exists."""

    def __init__(self, file: YamlFile, events: Iterator[Any], null_items: bool) -> None:
        self.file, self.events, self.null_items = file, events, null_items
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.count = 0

    def refuse(self, event: Any, message: str) -> ContractError:
        return ContractError([f"{self.file.label}:{_line(event)}: {message}"])

    def value(self, event: Any, location: Location, depth: int) -> Any:
        before = self.count
        self.count += 1
        self.file.lines.setdefault(location, _line(event))
        if depth > MAX_DEPTH:
            raise self.refuse(event, _TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.refuse(event, f"*{event.anchor} names no anchor. If it is text, put it in quotes.")
            value, size = self.anchors[event.anchor]
            self.count += size
        elif isinstance(event, yaml.ScalarEvent):
            value = None if self.null_items and not event.style and event.value in ("~", "null") else event.value
            if not event.style and _CURLY.fullmatch(event.value):
                advice = 'has curly quotes, which would be part of the text. Type straight ones: "like these".'
                self.file.problems.append(f"{self.file.label}:{_line(event)}: {value} {advice}")
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, (*location, n), depth + 1) for n, item in enumerate(self.children())]
        else:
            value = self.mapping(location, depth + 1)
        if self.count > MAX_VALUES:
            raise self.refuse(event, f"holds more than the limit of {MAX_VALUES:,} values. Use a reference table.")
        if event.anchor:
            self.anchors.setdefault(event.anchor, (value, self.count - before))
        return value

    def children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, location: Location, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self.children():
            if not isinstance(event, yaml.ScalarEvent):
                raise self.refuse(event, "a key must be plain text. Put quotes around text that holds { } or [ ].")
            key, here = event.value, (*location, event.value)
            self.file.lines[here] = _line(event)
            value = self.value(item := next(self.events), here, depth)
            bases = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(base, dict) for base in bases):
                merged |= {name: inner for base in reversed(bases) for name, inner in base.items()}
                continue
            if key in own:
                self.file.problems.append(self.file.problem(here, f'"{key}" is given twice. Keep one.'))
            if key in _SQL_KEYS and _folds_a_comment(item):
                advice = f'its lines are joined into one, so "--" would hide the rest. Start it with "{key}: |".'
                self.file.problems.append(self.file.problem(here, f"{key}: {advice}"))
            unquoted = isinstance(item, yaml.ScalarEvent) and not item.style
            own[key] = None if unquoted and value in ("", "~", "null") else value
        return merged | own
