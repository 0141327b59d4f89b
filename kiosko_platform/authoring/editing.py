"""Changing a few keys of a contract's text, and nothing else: its comments and layout are its author's."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

import yaml

from kiosko_platform.errors import KioskoError
from kiosko_platform.wording import suggest

Changes = Mapping[str, str | None]
Splice = tuple[int, int, str]


class _Values(yaml.SafeLoader):
    """Scalars stay text, and `<<` merges, as when a contract is loaded."""

    yaml_implicit_resolvers = {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}


class _Places(yaml.BaseLoader):
    """An alias is placed where it is written, not at its anchor."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if not self.check_event(yaml.AliasEvent):
            return super().compose_node(parent, index)
        alias = self.get_event()
        return yaml.ScalarNode("alias", "", alias.start_mark, alias.end_mark)


def edited(text: str, columns: Mapping[str, Changes], top: Changes) -> str:
    """Set keys of the named columns, and top-level keys, to YAML snippets. None removes a key."""
    try:
        wanted = _parsed(text)
        names = [column["name"] for column in wanted["schema"]]
        if unknown := [name for name in columns if name not in names]:
            raise KioskoError(f'The contract has no column "{unknown[0]}". {suggest(unknown[0], names)}')
        places = [names.index(name) for name in columns]
        for data, changes in zip(
            [*(wanted["schema"][n] for n in places), wanted], [*columns.values(), top], strict=True
        ):
            for key, snippet in changes.items():
                if snippet is None:
                    data.pop(key, None)
                else:
                    data[key] = _parsed(snippet)
        # Changes to different columns can't overlap, so one parse serves a change to each.
        for batch in zip_longest(*(changes.items() for changes in columns.values())):
            schema = next(value for key, value in _placed(text).value if key.value == "schema").value
            splices = [_splice(text, schema[n], *change) for n, change in zip(places, batch, strict=True) if change]
            text = _applied(text, splices)
        for change in top.items():
            text = _applied(text, [_splice(text, _placed(text), *change)])
        if _parsed(text) == wanted:
            return text
    except (yaml.YAMLError, LookupError, TypeError, ValueError, StopIteration):
        pass
    asked = [
        f"{f'remove {key}' if snippet is None else f'set {key}: {snippet}'} {where}"
        for where, changes in [*((f"in column {name}", keys) for name, keys in columns.items()), ("at the top", top)]
        for key, snippet in changes.items()
    ]
    raise KioskoError(
        "The contract can't be changed safely, as its YAML is not valid or shares these keys through an anchor. "
        f"Edit it by hand: {'; '.join(asked)}."
    )


def _parsed(text: str) -> Any:
    return json.loads(json.dumps(yaml.load(text, _Values)))  # Parts that anchors share become separate.


def _placed(text: str) -> Any:
    return yaml.compose(text, _Places)


def _applied(text: str, splices: list[Splice]) -> str:
    for start, end, new in sorted(splices, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _splice(text: str, mapping: yaml.MappingNode, key: str, snippet: str | None) -> Splice:
    indent = mapping.value[0][0].start_mark.column if isinstance(mapping, yaml.MappingNode) else 0
    next_line = ("\r\n" if "\r\n" in text else "\n") + " " * indent
    pair = next(((name, value) for name, value in mapping.value if name.value == key), None)
    if pair is None:
        if snippet is None:
            return 0, 0, ""
        end = _end(text, mapping.value[-1][1])
        if mapping.flow_style:
            return end, end, f", {key}: {snippet}"
        end = _past(rf"[^\r\n]*(?:\s*\n {{{indent},}}#[^\r\n]*)*", text, end)
        return end, end, f"{next_line}{key}: {snippet}"
    name, value = pair
    start, end = name.start_mark.index, _end(text, value)
    if snippet is not None and value.start_mark.index < end and "\n" not in text[start:end]:
        return value.start_mark.index, end, snippet
    comments = "".join(comment + next_line for comment in _comments(text, name, value))
    if snippet is not None:
        return start, end, f"{comments}{key}: {snippet}"
    if mapping.flow_style:
        after, before = _past(r"(?:\s*,)?", text, end), text[:start].rstrip(" ")
        if after == end and before.endswith(",") and not comments:
            return len(before) - 1, end, ""
        end = after
    end, line = _past(r"[ \t]*", text, end), text.rfind("\n", 0, start) + 1
    if text[end : end + 1] not in "\r\n":
        return start, end, comments
    if comments:
        return start, end, comments.removesuffix(next_line)
    if text[line:start].strip(" \ufeff"):  # The key follows a dash, and the next one moves up to it.
        return start, _past(r"\s*", text, end), ""
    return line + (text[line] == "\ufeff"), _past(r"\r?\n?", text, end), ""


def _past(pattern: str, text: str, start: int) -> int:
    found = re.compile(pattern).match(text, start)
    return found.end() if found else start


def _leaves(node: yaml.Node) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.ScalarNode):
        yield node
        return
    for item in node.value:
        for child in item if isinstance(item, tuple) else (item,):
            yield from _leaves(child)


def _end(text: str, node: yaml.Node) -> int:
    """Where a value's own text ends. PyYAML ends a block after the comments and blank lines that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return _end(text, last[1] if isinstance(last, tuple) else last)
    return node.start_mark.index + len(text[node.start_mark.index : node.end_mark.index].rstrip())


def _comments(text: str, name: yaml.Node, value: yaml.Node) -> list[str]:
    """The comments within a key and its value: any `#` that is in no scalar."""
    edges = [edge for leaf in _leaves(value) for edge in (leaf.start_mark.index, leaf.end_mark.index)]
    edges = [name.end_mark.index, *edges, _end(text, value)]
    gaps = (text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    return [comment for gap in gaps for comment in re.findall(r"#[^\r\n]*", gap)]
