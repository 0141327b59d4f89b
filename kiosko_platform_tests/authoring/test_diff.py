import shutil

import pytest
import yaml

from kiosko_platform.authoring.diff import JUDGED_TOGETHER, JUDGES, check_changes, compare
from kiosko_platform.contracts.checks import SqlCheck
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.loading import keys_of, sections
from kiosko_platform_tests.commands import REPOSITORY, kiosko, kiosko_json

RULE, METRIC = "name: r, sql: a > 0", "name: m, metric: select 1"
HOLD = "legal_hold: {owner: a, reason: b, approver: c, review_date: 2030-01-01}"


def keys(text):
    return yaml.load(f"{{{text}}}", yaml.BaseLoader)


def contract(text):
    columns = [{"name": "a", "type": "integer"}, {"name": "b", "type": "timestamp"}]
    return Contract.model_validate({"dataset": "d", "owner": "o", "schema": columns} | keys(text))


def with_column(text):
    return Contract.model_validate(
        {"dataset": "d", "owner": "o", "schema": [keys("name: a, type: string") | keys(text)]}
    )


def gravest(old, new):
    return next((change.kind for change in compare(old, new).changes), None)


def test_every_key_that_a_contract_can_have_is_classified():
    found = dict(sections(Contract))
    every = {f"{path}.{key}".lstrip(".") for path, model in found.items() for key in keys_of(model)}
    classified = JUDGES.keys() | JUDGED_TOGETHER
    assert every - found.keys() - classified == set(), "Say in authoring/diff.py how a change of these is judged."
    assert classified - every == set()


@pytest.mark.parametrize(
    ("old", "new", "forth", "back"),
    [
        ("", "description: x, purpose: y", "wording", "wording"),
        ("", "type: json", "breaking", "breaking"),
        ("", "nullable: false", "breaking", "breaking"),
        ("", "unique: true", "breaking", "breaking"),
        ("", "optional: true", "compatible", "breaking"),
        ("", "aliases: [x]", "compatible", "breaking"),
        ("aliases: [Item No]", "aliases: [item_no]", "compatible", "compatible"),
        ("", "allowed: [x]", "breaking", "compatible"),
        ("allowed: [x]", "allowed: [x, y]", "compatible", "breaking"),
        ("", "pattern: x+", "breaking", "compatible"),
        ("", "max_length: 0", "breaking", "compatible"),
        ("min_length: 9", "min_length: 10", "breaking", "compatible"),
        ("", "references: t.c", "breaking", "compatible"),
        ("type: integer, minimum: 9", "type: integer, minimum: 10", "breaking", "compatible"),
        ("type: integer, minimum: 0", "type: integer, exclusive_minimum: 0", "breaking", "compatible"),
        ("type: float, maximum: 5", "type: float, exclusive_maximum: 5", "breaking", "compatible"),
        ("type: float, maximum: 5", "type: float, maximum: 5.0", "wording", "wording"),
        ("type: date", "type: date, maximum: 2026-01-01", "breaking", "compatible"),
        ("type: date, maximum: 2026-01-01", "type: float, maximum: 5", "breaking", "breaking"),
        ("", "baseline: {by: a, learn_days: 9}", "breaking", "compatible"),
        ("baseline: {by: a, from: t.c}", "baseline: {by: a, from: t.c, tolerance: 0.1}", "breaking", "compatible"),
        ("classification: public", "classification: internal", "compatible", "lowered"),
        ("classification: confidential", "pii: true", "compatible", "lowered"),
        ("", "pii: true", "compatible", "lowered"),
        ("", "classification: public", "compatible", "breaking"),
        ("type: date", "type: date, classification: public", "lowered", "compatible"),
        ("pii: true", "mask: token", None, None),
        ("pii: true", "mask: redact", "compatible", "lowered"),
        ("mask: {keep_suffix: 4}", "mask: {keep_suffix: 2}", "compatible", "lowered"),
        ("mask: token", "mask: custom", "lowered", "lowered"),
        ("classification: restricted", "pii: true", "lowered", "lowered"),
        ("paths: {p: {pii: false}}", "paths: {p: {pii: true}}", "compatible", "lowered"),
        ("paths: {p: {pii: true}}", "paths: {p: {pii: true}, q: {pii: false}}", "compatible", "breaking"),
        ("paths: {p.q: {pii: true}}", "paths: {p: {pii: false}}", "lowered", "breaking"),
        ("pii: false, paths: {p: {pii: false}}", "pii: false", "lowered", "breaking"),
    ],
)
def test_a_change_of_a_column_is_judged_in_both_directions(old, new, forth, back):
    old, new = with_column(old), with_column(new)
    assert (gravest(old, new), gravest(new, old)) == (forth, back)


@pytest.mark.parametrize(
    ("old", "new", "forth", "back"),
    [
        ("", "contract_version: 2.0.0", None, None),
        ("", "owner: p", "wording", "wording"),
        ("", "dataset: e", "breaking", "breaking"),
        ("", "status: draft", "breaking", "compatible"),
        ("", "schema: [{name: a, type: integer}]", "breaking", "breaking"),
        ("", "schema: [{name: b, type: timestamp}, {name: a, type: integer}]", "compatible", "compatible"),
        (
            "schema: [{name: a, type: date}]",
            "schema: [{name: a, type: date}, {name: b, type: date, optional: true}]",
            "compatible",
            "breaking",
        ),
        ("", "primary_key: [a]", "breaking", "breaking"),
        ("", "rules: [{name: r, sql: a > 0}]", "breaking", "compatible"),
        ("rules: [{name: r, sql: a > 0}]", "rules: [{name: s, sql: a > 0}]", "wording", "wording"),
        ("", "rules: [{name: r, sql: a > 0, severity: warn}]", "compatible", "compatible"),
        (f"rules: [{{{RULE}, max_failed_share: 0.1}}]", f"rules: [{{{RULE}}}]", "breaking", "compatible"),
        (
            f"rules: [{{{RULE}, severity: warn}}]",
            f"rules: [{{{RULE}, max_failed_share: 0.1}}]",
            "breaking",
            "compatible",
        ),
        ("", "foreign_keys: [{columns: [a], table: t}]", "breaking", "compatible"),
        ("", f"checks: [{{{METRIC}}}]", "breaking", "compatible"),
        ("", f"checks: [{{{METRIC}, severity: warn}}]", "compatible", "compatible"),
        (f"checks: [{{{METRIC}, maximum: 2}}]", f"checks: [{{{METRIC}, maximum: 1}}]", "breaking", "compatible"),
        ("", "sla: {drift: {}}", "compatible", "compatible"),
        ("sla: {drift: {}}", "sla: {drift: {severity: error}}", "breaking", "compatible"),
        ("", "source: {days: [mon]}", "compatible", "breaking"),
        ("", "source: {timezone: Europe/Madrid}", "breaking", "breaking"),
        ("sla: {freshness_hours: 24}", "sla: {freshness_hours: 6}", "breaking", "compatible"),
        ("sla: {freshness_hours: 24}", "sla: {freshness_hours: 24}, event_time: b", None, None),
        ("", "sla: {row_count: {max: 9}}", "breaking", "compatible"),
        ("", "on_violation: alert", "breaking", "compatible"),
        ("", "scope: {tenant: a}", "compatible", "lowered"),
        ("scope: {tenant: a}", "scope: {tenant: b}", "lowered", "lowered"),
        ("", "shared: true", "lowered", "compatible"),
        ("retention: {days: 9}", "retention: {days: 5}", "breaking", "compatible"),
        ("", "retention: {days: 9, on_expiry: delete}", "breaking", "compatible"),
        ("retention: {days: 9}", f"retention: {{days: 9, {HOLD}}}", "compatible", "lowered"),
    ],
)
def test_a_change_of_a_dataset_is_judged_in_both_directions(old, new, forth, back):
    old, new = contract(old), contract(new)
    assert (gravest(old, new), gravest(new, old)) == (forth, back)


@pytest.mark.parametrize(
    ("change", "version", "due", "made"),
    [
        ("owner: p", "1.9.4", "1.9.4", True),
        ("owner: p", "1.9.3", "1.9.4", False),
        ("scope: {tenant: a}", "1.10", "1.10.0", True),
        ("scope: {tenant: a}", "1.9.9", "1.10.0", False),
        ("dataset: e", "v3", "2.0.0", True),
        ("dataset: e", "latest", "2.0.0", False),
    ],
)
def test_the_version_must_rise_as_far_as_the_gravest_change_asks(change, version, due, made):
    difference = compare(contract("contract_version: 1.9.3"), contract(f"contract_version: {version}, {change}"))
    assert (difference.version_due, difference.version_ok) == (due, made)


@pytest.fixture
def edit(tmp_path):
    """Edit a contract in a copy of the sample, and give the words of the command that compares the versions."""
    folder = shutil.copytree(REPOSITORY / "contracts", tmp_path / "contracts")

    def edited(dataset, before, after):
        new = folder / f"{dataset}_contract.yaml"
        old = shutil.copy(new, tmp_path / "old.yaml")
        new.write_text(new.read_text().replace(before, after))
        return "contract", "diff", old, new, "--project", tmp_path

    return edited


def test_unmasking_a_column_fails_and_names_only_the_roles_that_have_it(edit):
    assert kiosko_json(*edit("customers", "pii: true, purpose: Calls", "pii: false, purpose: Calls"), status=1) == {
        "changes": [
            {
                "kind": "lowered",
                "column": "customer_phone",
                "key": "protection",
                "old": "confidential, pii, mask token",
                "new": "internal",
            }
        ],
        "bump": "major",
        "version_due": "2.0.0",
        "version_ok": False,
        "affected": {"tables": ["customers"], "roles": ["finance", "support"]},
    }


def test_protection_reaches_the_tables_that_derive_from_the_column(edit):
    words = edit("products", "public}\n  - {name: category", "internal}\n  - {name: category")
    assert kiosko_json(*words)["affected"]["tables"] == ["products", "dim_product"]


def test_a_change_that_breaks_a_model_still_names_what_it_reaches(edit):
    lines = kiosko(*edit("orders", "name: quantity", "name: units"), status=1).stdout.splitlines()
    assert lines[-3:] == [
        "Affected tables: orders, fact_orders, daily_sales",
        "Affected roles: analyst, finance, support, store_s01",
        "A major version bump is due, and 1.0.0 to 1.0.0 doesn't make it. Set contract_version to 2.0.0.",
    ]


def test_a_looser_rule_passes_and_needs_no_project(edit, tmp_path):
    words = edit("orders", "max: 20", "max: 30")[:4]
    result = kiosko_json(*words, project=tmp_path / "elsewhere")
    assert (result["bump"], result["affected"]) == ("minor", None)


def test_equal_contracts_have_no_changes(edit):
    assert kiosko(*edit("orders", "sla:", "sla:  # Agreed with the stores.")).stdout == "No changes.\n"


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [("ab", "ba", "breaking"), ("ab", "acb", "breaking"), ("ab", "abc", "compatible")],
)
def test_without_a_header_the_order_of_columns_is_how_a_file_is_read(old, new, kind):
    def headerless(names):
        columns = ", ".join(f"{{name: {name}, type: integer, optional: {name == 'c'}}}" for name in names)
        return contract(f"source: {{header: false}}, schema: [{columns}]")

    assert gravest(headerless(old), headerless(new)) == kind


def test_rules_that_share_their_sql_are_each_compared():
    def rules(share):
        warning = "name: w, sql: a > 0, severity: warn, max_failed_share: 0.01"
        return contract(f"rules: [{{{RULE}, max_failed_share: {share}}}, {{{warning}}}]")

    assert (gravest(rules(0.5), rules(0.1)), gravest(rules(0.1), rules(0.5))) == ("breaking", "compatible")


def test_a_percent_unit_changes_a_workbooks_values_and_days_that_become_due_may_be_missed():
    assert gravest(with_column("type: float"), with_column("type: float, unit: '%'")) == "breaking"
    open_ended, ended = (
        contract(f"source: {{files: 'd/{{date}}.csv'{end}}}") for end in ("", ", due_until: 2026-01-01")
    )
    assert (gravest(open_ended, ended), gravest(ended, open_ended)) == ("compatible", "breaking")


def test_without_a_key_the_event_time_is_what_holds_a_repeated_record():
    columns = "schema: [{name: a, type: date}], source: {files: '{date}.csv'}"
    assert gravest(contract(f"{columns}, event_time: a"), contract(columns)) == "breaking"


@pytest.mark.parametrize(("sql", "kind"), [("from d  where  a = 'x  y'", None), ("from d where a = 'x y'", "breaking")])
def test_space_in_a_checks_sql_counts_only_in_quotes(sql, kind):
    old, new = (contract(f'checks: [{{name: c, failing_rows: "{each}"}}]') for each in ("from d where a = 'x  y'", sql))
    assert gravest(old, new) == kind


def test_a_condition_that_a_joined_line_comments_out_is_a_change():
    sql = "from d where a > 9 -- isn't all\n or a < 0"
    old, new = ([SqlCheck(name="c", failing_rows=each)] for each in (sql, sql.replace("\n", "")))
    assert [change.kind for change in check_changes(old, new)] == ["breaking"]
