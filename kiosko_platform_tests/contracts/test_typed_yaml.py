"""Slips that YAML itself takes without a word."""

import pytest

from kiosko_platform.contracts.access.policy import Policy
from kiosko_platform.contracts.loading import parse
from kiosko_platform.contracts.model import Model
from kiosko_platform.contracts.yaml_file import read_yaml
from kiosko_platform.errors import ContractError


@pytest.fixture
def loaded(tmp_path):
    def load(kind, text):
        (tmp_path / "f.yaml").write_text(text)
        file = read_yaml(tmp_path / "f.yaml", "f.yaml")
        return parse(file, kind), "\n".join(file.problems)

    return load


@pytest.mark.parametrize("start", ["", ">", ">-"])
def test_a_comment_may_not_swallow_the_rest_of_a_query(start, loaded):
    _, problems = loaded(Model, f"query: {start}\n  select * from sales -- paid only\n  where paid\n")
    assert 'Start it with "query: |"' in problems


@pytest.mark.parametrize("query", ["|\n  select 1 -- one\n  from t", "select 1 -- one", ">\n  select '--'\n  from t"])
def test_other_dashes_in_a_query_are_harmless(query, loaded):
    assert loaded(Model, f"query: {query}\n")[1] == ""


@pytest.mark.parametrize("key", ["users", "environments"])
def test_a_limit_left_empty_does_not_open_a_role_to_all(key, loaded):
    _, problems = loaded(Policy, f"roles:\n  a:\n    tables: {{t: all}}\n    {key}:\n    # - ana\n")
    assert problems.startswith(f"f.yaml:4: {key} in roles.a has no value")


def test_all_may_be_in_capitals(loaded):
    assert loaded(Policy, "roles: {a: {tables: {t: ALL}}}")[0].roles["a"].tables == {"t": "all"}


def test_curly_quotes_are_not_taken_for_part_of_a_value(loaded):
    assert "curly quotes" in loaded(Policy, "roles: {a: {tables: {t: all}, rows: {tenant: [“S01”]}}}")[1]


def test_a_policy_that_was_copied_with_its_markdown_fence_says_so(loaded):
    with pytest.raises(ContractError, match="Delete the lines of backticks"):
        loaded(Policy, "```yaml\nroles: {}\n```\n")
