import shutil

import pytest

from kiosko_platform_tests.commands import REPOSITORY, kiosko


@pytest.fixture
def contracts(tmp_path):
    return shutil.copytree(REPOSITORY / "contracts", tmp_path / "contracts")


def test_the_sample_needs_no_advice():
    assert kiosko("contract", "lint", project=REPOSITORY).stdout == "No mistakes in the project.\n"


def test_named_files_are_read_as_their_kind(contracts):
    assert kiosko("contract", "lint", *contracts.rglob("*.yaml")).stdout.startswith("No mistakes")


def test_a_broken_project_shows_the_mistakes_of_every_file(contracts):
    (contracts / "a.yaml").write_text("dataset: a\nowner: o\nschema: [{name: x, type: date, nullible: false}]")
    (contracts / "models" / "b.yaml").write_text("query: select x from nowhere")
    errors = kiosko("contract", "lint", project=contracts.parent, status=2).stderr
    assert 'contracts/a.yaml:3: unknown key "nullible" in column x. Did you mean "nullable"?' in errors
    assert 'contracts/models/b.yaml:1: there is no table "nowhere"' in errors


def test_an_unreadable_file_doesnt_hide_the_mistakes_of_the_next(tmp_path):
    (tmp_path / "b.yaml").write_text("dataset: b\nschema: [{name: x, type: date}]")
    errors = kiosko("contract", "lint", tmp_path / "a.yaml", tmp_path / "b.yaml", status=2).stderr
    assert "a.yaml: can't be read" in errors
    assert 'b.yaml:1: "owner" is required' in errors


def test_advice_gives_the_line_and_is_no_failure(contracts):
    (contracts / "a.yaml").write_text(
        "dataset: a\nowner: o\nstatus: draft\nsource: {files: a.csv}\nsla: {freshness_hours: 1}\nschema:\n"
        "  - {name: note, type: string}\n"
        "  - {name: city, type: string, pii: false}\n"
        "  - {name: extra, type: json, paths: {phone: {pii: true}, memo: {}}}\n"
    )
    (contracts / "models" / "b.yaml").write_text("query: select city from a")
    lines = kiosko("contract", "lint", project=contracts.parent).stdout.splitlines()
    assert [line.partition(". ")[0] for line in lines] == [
        "contracts/a.yaml:3: a draft is served to nobody",
        "contracts/a.yaml:7: column note is undecided, so nobody sees it",
        "contracts/a.yaml:9: path memo of extra is undecided, so nobody sees it",
        "contracts/a.yaml:5: freshness can't be judged",
        "contracts/models/b.yaml:1: a model with no owner is neither served nor listed",
        "No mistakes in the project, but see the advice above.",
    ]


@pytest.mark.parametrize(
    ("file", "text", "advice"),
    [
        ("models/m.yaml", "query: select * from {{ ref('orders') }}", "can't use Jinja"),
        ("a.yaml", "dataset: a\nowner: o\nschema: [{name: x, type: date}]\nunique_key: x", "primary_key: [COLUMN]"),
        (
            "a.yaml",
            'dataset: a\nowner: o\nschema: [{name: x, type: string}]\nrules: [{name: r, sql: x = "D"}]',
            "single quotes",
        ),
    ],
)
def test_a_habit_from_another_tool_gets_its_translation(contracts, file, text, advice):
    (contracts / file).write_text(text)
    assert advice in kiosko("contract", "lint", project=contracts.parent, status=2).stderr


def test_a_source_s_time_zone_needs_the_project_to_name_one(shop):
    shop.contract("s", [{"name": "at", "type": "timestamp"}], "s.csv", {"timezone": "Europe/Berlin"})
    shop.declare("policy", roles={})
    assert "Under schedule in policy.yaml, add timezone: Europe/Berlin" in shop.kiosko("contract", "lint").stdout
    shop.declare("policy", schedule={"timezone": "UTC"})
    assert shop.kiosko("contract", "lint").stdout == "No mistakes in the project.\n"
