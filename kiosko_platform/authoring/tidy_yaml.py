"""Writing YAML that reads well, and that gives back the very same text when Kiosko loads it."""

import re
from typing import Any

import yaml

_WIDTH = 110


class Number(str):
    """A number that is written as it was typed, so 1.50 stays 1.50."""


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    style = '"' if not text.replace("\n", "").isprintable() else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _number(dumper: _Dumper, text: Number) -> yaml.Node:
    kind = "int" if re.fullmatch(r"[-+]?(0|[1-9][0-9]*)", text) else "float"
    return dumper.represent_scalar(f"tag:yaml.org,2002:{kind}", str(text))


def _collection(dumper: _Dumper, items: dict[str, Any] | list[Any]) -> yaml.Node:
    """On one line if it is short, and holds no other collection."""
    inner = items.values() if isinstance(items, dict) else items
    short = len(str(items)) < _WIDTH and not any(isinstance(each, dict | list) or "\n" in str(each) for each in inner)
    if isinstance(items, dict):
        return dumper.represent_mapping("tag:yaml.org,2002:map", items, short)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, short)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(Number, _number)
_Dumper.add_representer(dict, _collection)
_Dumper.add_representer(list, _collection)


def tidy_yaml(document: dict[str, Any]) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_WIDTH)
