import json

import pytest
import yaml
from jsonschema import Draft202012Validator

from kiosko_platform_tests.commands import REPOSITORY, kiosko

CONTRACTS = REPOSITORY / "contracts"


def mistakes(text, *options):
    schema = json.loads(kiosko("contract", "schema", *options).stdout)
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)
    return [error.json_path for error in validator.iter_errors(yaml.safe_load(text))]


@pytest.mark.parametrize("path", sorted(CONTRACTS.rglob("*.yaml")), ids=lambda path: path.name)
def test_the_samples_files_are_valid_as_an_ordinary_loader_reads_them(path):
    kind = "model" if path.parent.name == "models" else "policy" if path.stem == "policy" else "contract"
    assert mistakes(path.read_text(encoding="utf-8"), "--kind", kind) == []


def test_what_yaml_turns_into_dates_numbers_and_booleans_is_valid():
    columns = "[{name: 2024, type: date, minimum: 2026-01-01}, {name: c, type: string, allowed: [NO, 1.5]}]"
    assert mistakes(f"{{contract_version: 1.0, dataset: d, owner: o, schema: {columns}}}") == []
    assert mistakes("schedule: {at: 12:30}", "--kind", "policy") == []


@pytest.mark.parametrize(
    ("keys", "where"),
    [
        ("schema: [{name: a, type: string, nullible: false}]", "$.schema[0]"),
        ("schema: [{name: a, type: text}]", "$.schema[0].type"),
        ("schema: [{name: [a], type: string}]", "$.schema[0].name"),
        ("schema: [{name: a, type: date}], source: {start: tomorrow}", "$.source.start"),
        ("description: no columns", "$"),
    ],
)
def test_mistakes_are_invalid(keys, where):
    assert mistakes(f"{{dataset: d, owner: o, {keys}}}") == [where]
