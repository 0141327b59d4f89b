import re
import shutil
import subprocess

import pytest

from kiosko_platform_tests.commands import REPOSITORY, kiosko, kiosko_json
from kiosko_platform_tests.shop import Shop


@pytest.fixture
def new(tmp_path):
    """A copy of the sample's contracts to edit, beside the unchanged copy `old`."""
    for name in ("old", "new"):
        shutil.copytree(REPOSITORY / "contracts", tmp_path / name / "contracts")
    return Shop(tmp_path / "new")


def diff(new, status):
    return kiosko_json("contract", "diff", new.root.with_name("old"), new.root, status=status)


def access(found):
    return [(c["kind"], c["role"], c["table"], *c["columns"], c["old"], c["new"]) for c in found["access"]]


def changes(found):
    return [(t["table"], c["kind"], c["column"], c["key"]) for t in found["tables"] for c in t["changes"]]


def git(folder, *words):
    subprocess.run(["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.org", *words], check=True)


def test_equal_projects_have_no_changes(new):
    new.edit("contracts/policy.yaml", "roles:", "roles:  # Agreed.")
    assert kiosko("contract", "diff", new.root.with_name("old"), project=new.root).stdout == "No changes.\n"


def test_a_renamed_dataset_gives_no_role_anything_new(new):
    for path in (new.root / "contracts").rglob("*.yaml"):
        path.write_text(
            re.sub(r"(?<![/\w])(customers|shipments|products)(?=_history|\.(?!csv)|[:\s,])", r"\1_2", path.read_text())
        )
    found = diff(new, 1)
    assert access(found) == []
    assert {(table, key) for table, kind, _, key in changes(found) if kind == "breaking"} == {
        *((table, "dataset") for table in ("customers_2", "shipments_2", "products_2")),
        ("shipments_2_history", "table"),
        ("products_2", "checks.one product to a name.failing_rows"),
    }


def test_a_dropped_reference_shows_that_the_review_reopens(new):
    for project in (new, Shop(new.root.with_name("old"))):
        column = {"name": "sku", "type": "string", "classification": "internal"}
        column |= {} if project is new else {"references": "products.product_id"}
        project.contract("counts", [column], status="reviewed")
    assert changes(diff(new, 1)) == [
        ("counts", "breaking", None, "review"),
        ("counts", "compatible", "sku", "references"),
    ]


def test_raw_pii_names_the_columns_that_the_role_gains(new):
    new.edit("contracts/policy.yaml", "  analyst:\n", "  analyst:\n    raw_pii: true\n")
    found = diff(new, 1)
    assert access(found) == [("lowered", "analyst", "customers", "customer_email", "masked (token)", "raw (personal)")]
    assert [(c["kind"], c["key"]) for c in found["policy"]] == [("lowered", "roles.analyst.raw_pii")]


def test_a_grant_of_masked_values_passes(new):
    new.edit("contracts/policy.yaml", "[customer_id, customer_email]", "all")
    assert access(diff(new, 0)) == [("compatible", "analyst", "customers", "customer_phone", None, "masked (token)")]


@pytest.mark.parametrize(
    ("rows", "kind", "text"),
    [("{tenant: [S01, S02]}", "lowered", "store_id in S01, S02"), ("{}", "lowered", "all rows")],
)
def test_more_tenants_lower_protection(new, rows, kind, text):
    new.edit("contracts/policy.yaml", "{tenant: [S01]}", rows)
    assert (kind, "store_s01", "fact_orders", "store_id in S01", text) in access(diff(new, 1))


def test_a_model_that_unmasks_a_column_shows_who_would_see_it_once_approved(new):
    for shop in (new, Shop(new.root.with_name("old"))):
        shop.model("domains", "select split_part(customer_email, '@', 2) as domain from customers")
        shop.edit("contracts/policy.yaml", "      customers: [", "      domains: all\n      customers: [")
    new.edit("contracts/models/domains.yaml", "owner:", "columns: [{name: domain, pii: false}]\nowner:")
    found = diff(new, 1)
    assert changes(found) == [("domains", "lowered", "domain", "protection")]
    assert access(found) == [("lowered", "analyst", "domains", "domain", "masked (token)", "raw")]


def test_a_column_that_a_model_drops_breaks_its_readers(new):
    new.edit("contracts/models/dim_product.yaml", ", unit_cost", "")
    found = diff(new, 1)
    assert ("dim_product", "breaking", "unit_cost", "column") in changes(found)
    assert ("breaking", "finance", "dim_product", "unit_cost", "raw", None) in access(found)
    assert found["affected"]["tables"] == ["dim_product", "orders", "fact_orders", "daily_sales"]


def test_a_new_column_is_followed_through_a_star(new):
    new.edit(
        "contracts/orders_contract.yaml", "schema:\n", "schema:\n  - {name: till, type: integer, optional: true}\n"
    )
    found = diff(new, 0)
    assert changes(found) == [(table, "compatible", "till", "column") for table in ("orders", "fact_orders")]
    assert {role for _, role, *_ in access(found)} == {"analyst", "finance", "store_s01"}
    assert found["tables"][0]["version_due"] == "1.1.0"


def test_reformatted_sql_is_only_wording(new):
    new.edit("contracts/models/dim_product.yaml", "select", "SELECT ")
    assert changes(diff(new, 0)) == [("dim_product", "wording", None, "query")]


def test_markdown_keeps_users_text_as_text(new):
    new.edit("contracts/stores_contract.yaml", "The chain's stores.", '"@team `a` | ![x](y)"')
    printed = kiosko("contract", "diff", new.root.with_name("old"), new.root, "--format", "markdown").stdout
    assert "| wording | `stores` |  | `description` | `The chain's stores.` | `` @team `a` \\| ![x](y) `` |" in printed


def test_a_project_in_a_subfolder_is_compared_with_git_revisions(new):
    repository = new.root.parent
    git(repository, "init", "-q")
    git(repository, "commit", "-q", "--allow-empty", "-m", "Start")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Add the project")
    new.edit("contracts/orders_contract.yaml", "max: 20", "max: 10")
    found = kiosko_json("contract", "diff", "HEAD", project=new.root, status=1)
    assert changes(found) == [("orders", "breaking", None, "sla.row_count.max")]
    first = kiosko_json("contract", "diff", "HEAD~", "HEAD", project=new.root, status=1)
    assert {(kind, key) for _, kind, _, key in changes(first)} == {("compatible", "table")}
    assert "neither a project folder nor a git revision" in new.kiosko("contract", "diff", "nope", status=2).stderr


def test_a_version_that_does_not_load_is_named(new):
    new.edit("contracts/orders_contract.yaml", "nullable", "nullible")
    said = kiosko("contract", "diff", new.root.with_name("old"), new.root, status=2).stderr
    assert f"The project at {new.root} doesn't load" in said and "nullible" in said


def test_a_dropped_reference_lowers_the_protection_that_came_through_it(new):
    for shop, reference in ((Shop(new.root.with_name("old")), {"references": "people.email"}), (new, {})):
        shop.contract("people", [{"name": "email", "type": "string", "pii": True, "unique": True}])
        shop.contract("visits", [{"name": "who", "type": "string", "classification": "internal", **reference}])
    assert changes(diff(new, status=1))[0] == ("visits", "lowered", "who", "protection")
