"""The Open Data Contract Standard v3: its words for Kiosko's, and reading a file that obeys its JSON Schema."""

import json
import re
from decimal import Decimal
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft201909Validator

from kiosko_platform.authoring.odcs.earlier_versions import relax_for_v3_0, upgrade_from_v3_0
from kiosko_platform.contracts.yaml_file import YamlFile, read_yaml
from kiosko_platform.errors import ContractError

Node = dict[str, Any]

EXPORTED = {"property": "generator", "value": "kiosko"}
CUSTOM = "kiosko"
LANDING = "data/landing/"
OPTIONS = {
    "minimum": "minimum",
    "maximum": "maximum",
    "exclusive_minimum": "exclusiveMinimum",
    "exclusive_maximum": "exclusiveMaximum",
    "min_length": "minLength",
    "max_length": "maxLength",
}
# Kiosko's patterns match the whole value, and the standard's any part of it.
WHOLE_VALUE = ("^(?:", ")$")
RULE_QUERY = ("SELECT COUNT(*) FROM {object} WHERE NOT (\n", "\n)")
# The standard writes time formats as Java's DateTimeFormatter does.
_JAVA = {
    "%Y": "yyyy",
    "%y": "yy",
    "%m": "MM",
    "%b": "MMM",
    "%B": "MMMM",
    "%d": "dd",
    "%j": "DDD",
    "%a": "EEE",
    "%A": "EEEE",
    "%H": "HH",
    "%I": "hh",
    "%p": "a",
    "%M": "mm",
    "%S": "ss",
    "%3f": "SSS",
    "%6f": "SSSSSS",
    "%z": "Z",
    "%:z": "XXX",
    "T": "'T'",
    "Z": "'Z'",
    **{mark: mark for mark in " -/.:,_"},
}
_STRPTIME = {java: code for code, java in _JAVA.items()} | {"uuuu": "%Y", "M": "%m", "d": "%d", "H": "%H", "h": "%I"}


def java_format(strptime: str) -> str | None:
    """None unless it translates back exactly."""
    java = "".join(_JAVA.get(code, "?") for code in re.findall(r"%[:36]?.|.", strptime))
    return java if strptime_format(java) == strptime else None


def strptime_format(java: str) -> str | None:
    codes = [_STRPTIME.get(found[0], "") for found in re.finditer(r"'.'|([A-Za-z])\1*|.", java)]
    return "".join(codes) if all(codes) else None


class _Loader(yaml.CSafeLoader):
    """Leaves dates and times of day as text, as YAML 1.2 does."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_constructor("tag:yaml.org,2002:value", lambda _, node: node.value)
_Loader.add_constructor(
    "tag:yaml.org,2002:bool", lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value)
)


def read_odcs(path: Path) -> YamlFile:
    """The file with every scalar as text. Raises ContractError with each place where it breaks the standard."""
    file = read_yaml(path, str(path), null_items=True)
    if not isinstance(file.data, dict) or not str(file.data.get("apiVersion")).startswith("v3."):
        raise ContractError([file.problem(("apiVersion",), "is not ODCS v3. It needs an apiVersion such as v3.1.0.")])
    try:
        typed = yaml.load(path.read_bytes(), _Loader)
    except (yaml.YAMLError, ValueError) as failure:
        cause = str(failure).splitlines()[0]
        raise ContractError([file.problem((), f"is not plain YAML ({cause}). Remove the tag.")]) from None
    version = file.data["apiVersion"][:4]
    errors = [(tuple(error.absolute_path), error) for error in _validator(version == "v3.0").iter_errors(typed)]
    for at, error in errors:
        # A fault makes every key around it "unevaluated" too, so only the deepest says what is wrong.
        if not any(other[: len(at)] == at != other for other, _ in errors):
            cause = error.message.replace(repr(error.instance), "it") if len(error.message) > 200 else error.message
            where = ".".join(map(str, at)) or "the top level"
            file.problems.append(file.problem(at, f"{where} breaks ODCS {version}: {cause}. Correct or remove it."))
    if file.problems:
        raise ContractError(file.problems)
    if version == "v3.0":
        upgrade_from_v3_0(file.data)
    return file


@cache
def _validator(is_v3_0: bool) -> Draft201909Validator:
    """The package's pydantic model ignores misspelt keys, and its JSON Schema doesn't."""
    schema = json.loads((files("open_data_contract_standard") / "schema.json").read_bytes())
    # logicalType is optional, but as published the schema takes a property without one for a map and a vector.
    for branch in schema["$defs"]["SchemaBaseProperty"]["allOf"]:
        if branch.get("if", {}).get("properties", {}).get("logicalType", {}).get("const") in ("map", "vector"):
            branch["if"]["required"] = ["logicalType"]
    if is_v3_0:
        relax_for_v3_0(schema)
    return Draft201909Validator(schema)


def number(text: Any) -> Decimal | None:
    try:
        value = Decimal(str(text))
    except ArithmeticError:
        return None
    return value if value.is_finite() and abs(value.adjusted()) < 30 else None
