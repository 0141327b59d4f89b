"""From a YAML file to its pydantic model, with every mistake reported at once: file, line and fix."""

import json
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from kiosko_platform.contracts.contract import ColumnType, Contract
from kiosko_platform.contracts.declared import Declared
from kiosko_platform.contracts.validation import contract_problems
from kiosko_platform.contracts.yaml_file import Location, YamlFile, read_yaml
from kiosko_platform.errors import ContractError
from kiosko_platform.wording import suggest

D = TypeVar("D", bound=Declared)

_SHAPES = {
    "tuple_type": "must be a list, such as [a, b]",
    "dict_type": "must be keys with values, such as {a: b}",
    "model_type": "must be keys with values, such as {a: b}",
    "string_type": "must be one piece of text. Put it in quotes",
    "bool_parsing": "must be true or false",
    "int_parsing": "must be a whole number, such as 20",
    "decimal_parsing": "must be a number, such as 0.5",
    "date_from_datetime_parsing": "must be a date, such as 2026-08-03",
    "date_from_datetime_inexact": "must be a date, such as 2026-08-03",
    "time_parsing": 'must be a time of day, such as "09:00"',
}


def load_contract(path: str | Path) -> Contract:
    """Read one contract. Raises ContractError with all of its problems."""
    file = read_yaml(Path(path), str(path))
    contract = parse_contract(file)
    if contract is None or file.problems:
        raise ContractError(file.problems)
    return contract


def parse_contract(file: YamlFile) -> Contract | None:
    if contract := parse(file, Contract):
        # A key that was left out for its mistake must not be asked for as well.
        left_out = (file.data.keys() & Contract.model_fields.keys()) - contract.model_fields_set
        found = [(at, text) for at, text in contract_problems(contract) if not any(key in text for key in left_out)]
        file.problems += [file.problem(*problem) for problem in found]
    return contract


def parse(file: YamlFile, kind: type[D]) -> D | None:
    """Add the file's problems to it, and return what is sound in it, so that later checks can add theirs."""
    data = json.loads(json.dumps(file.data or {}))  # Parts that YAML anchors share become separate.
    try:
        return kind.model_validate(data)
    except ValidationError as failure:
        errors = failure.errors()
    # A value that fits no branch of a union gives one error for each: the deepest says the most.
    placed = {_place(error, data): error for error in reversed(errors)}
    placed = {at: e for at, e in placed.items() if not any(other[: len(at)] == at != other for other in placed)}
    for at, error in reversed(placed.items()):
        file.problems.append(file.problem(at, _explain(error, at, data, kind)))
    for at, error in placed.items():
        if at and isinstance(parent := _at(data, at[:-1]), dict):
            wrong = str(parent.pop(at[-1], None))
            # What can't be left out gets a stand-in, so that the mistakes behind it are found too.
            stand_ins = {"owner": ["?"], "type": get_close_matches(wrong.lower(), get_args(ColumnType), n=1)}
            if error["type"] != "extra_forbidden" and (stand_in := stand_ins.get(str(at[-1]))):
                parent[at[-1]] = stand_in[0]
    try:
        return kind.model_validate(data)
    except ValidationError:
        return None


def _at(data: Any, location: Location) -> Any:
    for part in location:
        data = data[part]
    return data


def _place(error: ErrorDetails, data: Any) -> Location:
    """The error's location without the names that pydantic gives to a union's branches."""
    location: Location = ()
    for part in error["loc"]:
        here = _at(data, location)
        if (isinstance(here, dict) and part in here) or (isinstance(here, list) and isinstance(part, int)):
            location += (part,)
    return (*location, error["loc"][-1]) if error["type"] == "missing" else location


def _explain(error: ErrorDetails, at: Location, data: Any, kind: type[BaseModel]) -> str:
    if not at:
        return "must be keys with values, such as owner: team@example.org."
    key = next(part for part in reversed(at) if isinstance(part, str))
    where = _where(at[: len(at) - at[::-1].index(key) - 1], data)
    if error["type"] == "extra_forbidden":
        return f'unknown key "{key}"{where}. {_key_advice(key, at, kind)}'
    if error["type"] == "missing":
        return f'"{key}" is required{where}. Add it.'
    if error["input"] is None and key == "tables":
        return f"{key}{where} has no value. Give it one, or write {key}: {{}} for none."
    if error["input"] is None:
        return f"{key}{where} has no value. Give it one, or remove the key."
    if error["type"] == "literal_error":
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        advice = "Write all, or a list such as [a, b]." if choices == ["all"] else suggest(str(error["input"]), choices)
        if (key, error["input"]) == ("classification", "pii"):
            advice = "For personal data, write pii: true."
        return f'{key}{where} can\'t be "{error["input"]}". {advice}'
    if error["type"] == "string_type" and isinstance(error["input"], dict) and any(error["input"].values()):
        return f"{key}{where} must be one piece of text, not keys with values. If that is text, put it in quotes."
    if error["type"] in _SHAPES:
        return f"{key}{where} {_SHAPES[error['type']]}."
    return f"{key}{where}: {error['msg'].removeprefix('Value error, ').rstrip('.')}."


def _where(parents: Location, data: Any) -> str:
    if len(parents) >= 2 and parents[0] in ("schema", "columns") and isinstance(column := _at(data, parents[:2]), dict):
        return f" in column {column.get('name', int(parents[1]) + 1)}"
    return f" in {'.'.join(part for part in parents if isinstance(part, str))}" if parents else ""


def _key_advice(key: str, at: Location, kind: type[BaseModel]) -> str:
    homes = dict(sections(kind))
    owner = kind
    for part in at[:-1]:
        fields = {field.alias or name: field for name, field in owner.model_fields.items()}
        if part in fields:
            owner = next(_models_in(fields[str(part)].annotation), owner)
    if key == "unique_key" and "primary_key" in keys_of(owner):  # dbt's name for it.
        return "Write primary_key: [COLUMN]."
    advice = suggest(key, keys_of(owner))
    elsewhere = [path or "the top level" for path, model in homes.items() if key in keys_of(model)]
    return f"It belongs under {elsewhere[0]}." if elsewhere and advice.startswith("Choose") else advice


def keys_of(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def sections(model: type[BaseModel], path: str = "") -> Iterator[tuple[str, type[BaseModel]]]:
    """The model and every model inside it, each with its dotted path."""
    yield path, model
    for name, field in model.model_fields.items():
        for inner in _models_in(field.annotation):
            yield from sections(inner, f"{path}.{field.alias or name}".lstrip("."))


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
