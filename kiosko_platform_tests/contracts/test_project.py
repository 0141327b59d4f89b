import pytest
from dagster._core.definitions.utils import DISALLOWED_NAMES

from kiosko_platform.contracts.project import RESERVED, load_project
from kiosko_platform.errors import ContractError

NUMBER = {"name": "n", "type": "integer"}


def problems(shop):
    with pytest.raises(ContractError) as failure:
        load_project(shop.root)
    return failure.value.problems


def test_a_broken_contract_model_and_policy_report_everything_at_once(shop):
    shop.contract("a", [NUMBER | {"nullible": False}, {"name": "t", "type": "string", "references": "b.x"}])
    shop.model("whole", "select to_json(a) as j from a", dayly=True)
    shop.model("typo", "select nn from a")
    shop.model("lost", "select * from aa join bb using (n)")
    shop.declare("policy", roles={"r": {"raw": True, "tables": {"a": ["m"], "hole": "all"}}})
    expected = [
        ("a.yaml:8", 'Did you mean "nullable"'),
        ("a.yaml:11", 'no table "b"'),
        ("models/whole.yaml:2", "whole-row reference"),
        ("models/whole.yaml:3", 'Did you mean "daily"'),
        ("models/typo.yaml:2", '"nn" not found'),
        ("models/lost.yaml:2", 'no table "aa"'),
        ("models/lost.yaml:2", 'no table "bb"'),
        ("policy.yaml:3", 'unknown key "raw"'),
        ("policy.yaml:6", 'no column "m"'),
        ("policy.yaml:7", 'Did you mean "whole"'),
    ]
    found = problems(shop)
    assert len(found) == len(expected)
    for place, text in expected:
        assert any(problem.startswith(f"contracts/{place}:") and text in problem for problem in found), found


def test_a_circle_and_a_second_policy_are_refused(shop):
    shop.model("a", "select * from b")
    shop.model("b", "select * from a")
    (shop.root / "contracts/policy.yml").write_text("roles: {}")
    circle, second = problems(shop)
    assert "in a circle" in circle
    assert "contracts/policy.yaml is the policy" in second


def test_keywords_of_sql_python_and_dagster_work_as_names(shop):
    columns = ["select", "class", "Group By", 'a"b', "x.y"]
    datasets, models, roles = ["order", "result", "Class"], ["table", "group", "self"], ["class", "output", "order"]
    for name in datasets:
        shop.contract(name, [{"name": column, "type": "integer"} for column in columns])
        shop.deliver(f"{name}.csv", 'select,class,Group By,"a""b",x.y\n1,2,3,4,5\n')
    for name, dataset in zip(models, datasets, strict=True):
        shop.model(name, f'select *, "select" + "a""b" as "from" from "{dataset}"; -- Done.')
    shop.declare("policy", roles={role: {"tables": dict.fromkeys(["order", *models], "all")} for role in roles})
    shop.run()
    for role, model in zip(roles, models, strict=True):
        assert shop.query(role, f'from "{model}"') == [dict(zip([*columns, "from"], [1, 2, 3, 4, 5, 5], strict=True))]


def test_the_reserved_names_are_dagsters():
    assert RESERVED == DISALLOWED_NAMES


def test_a_view_whose_step_would_have_a_tables_name_is_refused(shop):
    shop.contract("a", [NUMBER])
    shop.model("r__a", "select n from a")
    shop.declare("policy", roles={"r": {"tables": {"a": "all"}}})
    assert "r/a clashes with a name in contracts/models/r__a.yaml" in problems(shop)[0]


@pytest.mark.parametrize("name", ["catalog", "raw_a", "A_quarantine", "my model", "config", "return"])
def test_a_name_that_cannot_work_is_refused(shop, name):
    shop.contract("a", [NUMBER])
    shop.model(name, "select n from a")
    assert problems(shop)[0].startswith(f"contracts/models/{name}.yaml:1: ")
