import re

import pytest

from kiosko_platform.authoring.odcs.importing import import_odcs
from kiosko_platform.contracts.loading import load_contract
from kiosko_platform_tests.commands import REPOSITORY, kiosko

EXAMPLES = REPOSITORY.parent / "shared" / "data" / "odcs"
HEAD = "apiVersion: v3.1.0\nkind: DataContract\nid: x\nversion: 2.1.0\nstatus: active\n"
SHOP = """
team: [{username: ana, role: Owner, dateIn: 2020-01-01}]
schema:
  - name: Sales 2026
    properties:
      - {name: id, logicalType: integer, primaryKey: true}
      - {name: shop, logicalType: string, relationships: [{to: shops.code}]}
      - {name: sold, logicalType: timestamp, logicalTypeOptions: {defaultTimezone: America/Lima}}
      - {name: parent, logicalType: integer, relationships: [{to: other.id}]}
    quality: [{metric: rowCount, mustBeGreaterThan: 10}, {metric: rowCount, mustBeLessThan: 100}]
  - name: shops
    properties: [{name: code, logicalType: string, relationships: [{to: shops.code}]}]
  - name: empty
slaProperties:
  - {property: latency, value: 2, unit: d, element: Sales 2026.sold}
  - {property: retention, value: 1, unit: y}
  - {property: frequency, value: 1, unit: d}
"""


@pytest.fixture
def odcs(tmp_path):
    def write(text, head=HEAD):
        (tmp_path / "odcs.yaml").write_text(head + text)
        return tmp_path / "odcs.yaml"

    return write


def table(keys):
    return f"schema:\n  - name: t\n    properties:\n      - {{name: a, {keys}}}\n"


def test_each_object_becomes_a_draft_and_together_they_are_a_project(odcs, tmp_path):
    output = kiosko("contract", "import", odcs(SHOP), "--out", tmp_path / "contracts").stdout
    assert (tmp_path / "contracts" / "Sales_2026_contract.yaml").read_text() == (
        "contract_version: 2.1.0\n"
        "dataset: Sales_2026\n"
        "owner: ana\n"
        "status: draft\n"
        "source: {files: Sales_2026.csv, timezone: America/Lima}\n"
        "event_time: sold\n"
        "schema:\n"
        "  - {name: id, type: integer}\n"
        "  - {name: shop, type: string, references: shops.code}\n"
        "  - {name: sold, type: timestamp}\n"
        "  - {name: parent, type: integer}\n"
        "primary_key: [id]\n"
        "sla:\n"
        "  freshness_hours: 48\n"
        "  row_count: {min: 11, max: 99}\n"
        "retention: {days: 365}\n"
    )
    for omitted in ("Not carried over: 4", "no properties", "to other.id", "in a circle", "frequency 1 d"):
        assert omitted in output
    kiosko("contract", "lint", project=tmp_path)


def test_nothing_is_written_if_one_file_would_be_replaced(odcs, tmp_path):
    (tmp_path / "shops_contract.yaml").write_text("mine")
    assert "would replace" in kiosko("contract", "import", odcs(SHOP), "--out", tmp_path, status=2).stderr
    assert [path.read_text() for path in tmp_path.glob("*_contract.yaml")] == ["mine"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("physicalType: varchar(5)", {"type": "string", "max_length": 5}),
        ("logicalType: number, physicalType: int4", {"type": "integer"}),
        ("logicalType: number, physicalType: 'numeric(9, 4)'", {"type": "decimal", "scale": 4}),
        ("logicalType: date, physicalType: timestamp", {"type": "timestamp"}),
        ("logicalType: date, logicalTypeOptions: {format: dd.MM.yyyy}", {"type": "date", "format": "%d.%m.%Y"}),
        ("logicalType: string, enum: [{value: NO}, {value: 010}]", {"type": "string", "allowed": ("NO", "010")}),
        ("tags: [PII], classification: Restricted", {"type": "string", "pii": True, "classification": "restricted"}),
        (
            "quality: [{metric: nullValues, mustBe: 0}, {metric: duplicateValues, mustBe: 0}]",
            {"type": "string", "nullable": False, "unique": True},
        ),
    ],
)
def test_a_property_becomes_a_column(odcs, keys, expected):
    imported = import_odcs(odcs(table(keys)))
    assert imported.contracts[0].columns[0].model_dump(exclude_defaults=True) == {"name": "a", **expected}
    assert imported.omissions == []


def test_a_nested_personal_property_becomes_a_protected_path(odcs):
    inner = "{name: buyer, logicalType: object, properties: [{name: phone, logicalType: string, tags: [pii]}]}"
    column = import_odcs(odcs(table(f"logicalType: object, properties: [{inner}]"))).contracts[0].columns[0]
    assert {path: each.pii for path, each in column.paths.items()} == {"buyer.phone": True}


@pytest.mark.parametrize("pattern", ["b", "^a", "^abc$", "^a|c$", "^(?:a)|(?:c)$"])
def test_a_pattern_accepts_the_values_that_it_accepted(odcs, pattern):
    path = odcs(table(f"logicalType: string, logicalTypeOptions: {{pattern: '{pattern}'}}"))
    whole = import_odcs(path).contracts[0].columns[0].pattern
    for value in ("abc", "ax", "xc", "x"):
        assert bool(re.fullmatch(whole, value)) == bool(re.search(pattern, value))


def sql(query):
    return f"logicalType: integer, quality: [{{type: sql, query: '{query}', mustBe: 0}}]"


def test_a_count_of_bad_rows_becomes_a_row_rule(odcs):
    (rule,) = import_odcs(odcs(table(sql("SELECT COUNT(*) FROM {object} WHERE {property} < 0;")))).contracts[0].rules
    assert rule.sql == 'not ("a" < 0)'


@pytest.mark.parametrize(
    ("keys", "rule"),
    [
        ("logicalType: integer, logicalTypeOptions: {multipleOf: 5}", "multipleOf 5"),
        ("logicalType: string, logicalTypeOptions: {pattern: '^(?=a).$'}", "pattern ^(?=a).$"),
        ("logicalType: date, logicalTypeOptions: {minimum: soon}", "minimum soon"),
        ("logicalType: date, logicalTypeOptions: {format: QQQ}", "format QQQ"),
        ("classification: secret", "classification secret"),
        ("quality: [{metric: nullValues, mustNotBe: 5}]", "library check nullValues mustNotBe 5"),
        ("quality: [{type: text, description: Looks right}]", "text check Looks right"),
        (sql("select count(*) from other where a < 0"), "sql check select count(*) from other where a < 0"),
        (sql("select count(*) from t where b < 0"), "sql check not (b < 0)"),
        (sql("select count(*) from t where a > avg(a)"), "sql check not (a > avg(a))"),
        (sql("select a, count(*) from t group by a"), "sql check select a, count(*) from t group by a"),
    ],
)
def test_a_rule_that_cant_be_carried_over_is_listed(odcs, keys, rule):
    assert [omission.rule for omission in import_odcs(odcs(table(keys))).omissions] == [rule]


@pytest.mark.parametrize(
    ("head", "text", "cause"),
    [
        (HEAD, table("requird: true"), r"odcs.yaml:9: schema.0.properties.0 breaks ODCS v3\.1: .*'requird'"),
        (HEAD, table("logicalType: text"), "'text' is not one of"),
        (HEAD, table("description: !env X"), "is not plain YAML"),
        (HEAD, "schema: []", "has no schema object with properties"),
        (HEAD, table("") + "      - {name: A}", "would match the same header"),
        (HEAD, table("") + "  - {name: T, properties: [{name: a}]}", "two objects would be named T"),
        (HEAD, table("customProperties: [{property: kiosko, value: {mask: [x]}}]"), "mask in column a"),
        (HEAD.replace("v3.1.0", "v2.2.2"), table(""), "is not ODCS v3"),
        ("", "", "is not ODCS v3"),
    ],
)
def test_a_file_is_refused_with_the_cause(odcs, tmp_path, head, text, cause):
    assert re.search(cause, kiosko("contract", "import", odcs(text, head), "--out", tmp_path / "out", status=2).stderr)
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not EXAMPLES.is_dir(), reason="needs the standard's examples")
def test_each_of_the_standards_examples_imports_or_has_no_columns(tmp_path):
    for path in EXAMPLES.rglob("*.odcs.yaml"):
        result = kiosko("contract", "import", path, "--out", tmp_path / path.name, status=None)
        statuses = {load_contract(each).status for each in (tmp_path / path.name).glob("*")}
        assert statuses == {"draft"} or "has no schema object with properties" in result.stderr, path


def test_a_row_count_in_percent_is_not_carried_over(odcs, tmp_path):
    counts = (
        "{metric: rowCount, mustBeLessThan: 5, unit: percent}, {metric: rowCount, mustBeGreaterThan: 9, unit: rows}"
    )
    file = odcs(table("logicalType: string") + f"    quality: [{counts}]\n")
    output = kiosko("contract", "import", file, "--out", tmp_path / "contracts").stdout
    assert "row_count: {min: 10}" in (tmp_path / "contracts" / "t_contract.yaml").read_text()
    assert "Not carried over: 1" in output
    assert "percentage" in output


V3_0 = """
team: [{role: Owner, comment: on leave}, {username: ana, role: Owner, name: Ana}]
roles: [{role: reader, note: any}]
support: [{channel: chat, url: "https://example.org", hours: 9-17}]
customProperties: [{property: flagged}]
servers: [{server: s, type: local, path: a.csv, format: csv, delimiter: ";"}]
slaProperties: [{property: retention, value: 1, unit: y, note: law}]
schema:
  - name: t
    customProperties: [{value: 1}]
    quality:
      - {type: library, rule: rowCount, mustBeGreaterThan: 10, mustBeLessThan: 100}
      - {type: sql, query: select 1}
    properties:
      - name: n
        logicalType: integer
        logicalTypeOptions: {minimum: 0, exclusiveMinimum: true, maximum: 9, exclusiveMaximum: false}
        quality: [{rule: duplicateCount, mustBe: 0}, {rule: outliers, mustBe: 0, sigma: 3}]
      - {name: size, logicalType: string, quality: [{rule: validValues, validValues: [S, M]}]}
"""


def test_a_contract_that_is_valid_in_v3_0_keeps_its_rules(odcs):
    imported = import_odcs(odcs(V3_0, HEAD.replace("v3.1.0", "v3.0.2")))
    (contract,) = imported.contracts
    assert [column.model_dump(exclude_defaults=True) for column in contract.columns] == [
        {"name": "n", "type": "integer", "unique": True, "exclusive_minimum": "0", "maximum": "9"},
        {"name": "size", "type": "string", "allowed": ("S", "M")},
    ]
    assert (contract.owner, contract.sla.row_count.min, contract.sla.row_count.max) == ("ana", 11, 99)
    assert "library check outliers mustBe 0" in [each.rule for each in imported.omissions]


def test_between_leaves_out_both_ends(odcs):
    text = table("logicalType: integer") + "    quality: [{metric: rowCount, mustBeBetween: [0, 100]}]\n"
    counts = import_odcs(odcs(text)).contracts[0].sla.row_count
    assert (counts.min, counts.max) == (1, 99)


def test_a_duckdb_table_is_read_from_its_servers_schema(odcs):
    text = table("logicalType: integer") + "servers: [{server: s, type: duckdb, database: a.duckdb, schema: crm}]\n"
    assert import_odcs(odcs(text)).contracts[0].source.table == "crm.t"


def test_a_measure_is_no_column_that_a_file_must_have(odcs):
    imported = import_odcs(odcs(table("logicalType: integer") + "      - {name: total, semanticType: measure}\n"))
    assert (list(imported.contracts[0].by_name), [each.where for each in imported.omissions]) == (["a"], ["t.total"])


def test_null_in_a_list_is_no_value(odcs):
    rule = "quality: [{metric: invalidValues, arguments: {validValues: [a, null, 'null']}, mustBe: 0}]"
    assert import_odcs(odcs(table(f"logicalType: string, {rule}"))).contracts[0].columns[0].allowed == ("a", "null")


def test_a_second_retention_is_listed_as_left_out(odcs):
    promises = "slaProperties: [{property: retention, value: 7, unit: y}, {property: retention, value: 30, unit: d}]\n"
    imported = import_odcs(odcs(table("logicalType: string") + promises))
    assert (imported.contracts[0].retention.days > 2500, len(imported.omissions)) == (True, 1)
