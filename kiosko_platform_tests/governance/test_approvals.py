"""What an approval covers, what waits for one, and approvals that are kept in the repository."""

import shutil

import pytest

from kiosko_platform.governance.table_access import project_access
from kiosko_platform_tests.governance.crm import (
    CONTRACT,
    EMAIL,
    ME,
    PEOPLE,
    POLICY,
    RAW,
    ROLES,
    access,
    approve,
    change,
    is_served,
    open_crm,
    seen,
    status,
    tokens,
)
from kiosko_platform_tests.shop import Shop

PLAIN = "{name: contact, type: string, classification: internal}"
OPENED = [{"name": "n", "classification": "internal"}]
APPROVED = "with t as (select store, contact from people) select store, max(length(contact)) as n from t group by 1"
SAME_COLUMN = [
    APPROVED.replace("select", "SELECT\n ") + " order by n /* tidied */",
    APPROVED.replace(" as n", " as n, count(*) as people"),
    APPROVED.replace("select store, contact", "select id * 2 as twice, store, contact"),
    APPROVED.replace("with t", "with unused as (select 1 as x), staff").replace("from t", "from staff s"),
    APPROVED.replace("group by 1", "group by store"),
]
OTHER_COLUMN = [
    APPROVED.replace("length", "ascii"),
    APPROVED.replace("from people", "from people where id = 1"),
    APPROVED.replace("select store, contact", "select id as store, contact"),
    APPROVED.replace("select store, contact", "select store, contact[:1] as contact"),
    APPROVED.replace("select store, max", "select store = 'A' as a, max"),
    APPROVED + " order by store limit 1",
]


def is_open(shop, model, query):
    shop.model(model, query, columns=OPENED if " as n" in query else [])
    return not project_access(shop.workspace).tables["m"].protections["n"].pii


def test_an_approval_lapses_only_if_its_own_column_changes(shop):
    assert not is_open(open_crm(shop), "m", APPROVED)
    shop.kiosko("source", "approve", "m", "--lowering")
    expected = dict.fromkeys(SAME_COLUMN, True) | dict.fromkeys(OTHER_COLUMN, False)
    assert {query: is_open(shop, "m", query) for query in expected} == expected


def test_an_approval_follows_the_columns_that_it_reads_in_other_models(shop):
    open_crm(shop).model("staff", "select store, contact from people")
    is_open(shop, "m", "select store, max(length(contact)) as n from staff group by all")
    shop.kiosko("source", "approve", "m", "--lowering")
    assert is_open(shop, "staff", "select id, store, contact from people")
    assert not is_open(shop, "staff", "select id as store, contact from people")
    assert not is_open(shop, "staff", "select store, contact from people where id = 1")
    assert is_open(shop, "staff", "select id, store, contact from people")
    assert not is_open(shop, "m", "select store, id, max(length(contact)) as n from staff group by all")


@pytest.mark.parametrize("target", ["people.contact", "contacts.who"])
def test_a_reference_inherits_the_mask_and_keeps_it_until_a_lowering_is_approved(shop, target):
    shop.model("contacts", "select contact as who from people")
    buyer = {"name": "contact", "type": "string", "classification": "public", "references": target}
    shop.contract("sales", [{"name": "id", "type": "integer"}, buyer])
    shop.deliver("sales.csv", "id,contact\n1,ann-secret\n2,bob-secret\n3,\n")
    open_crm(shop, policy="roles: {analyst: {tables: {sales: all}}}")
    assert seen(shop, table="sales") == tokens(shop)
    change(shop, "contracts/sales.yaml", f"references: {target}", "")
    assert seen(shop, table="sales") == tokens(shop)
    approve(shop, "sales", "--lowering")
    assert seen(shop, table="sales") == RAW


def test_each_column_of_a_foreign_key_inherits_from_its_own_counterpart(shop):
    columns = [{"name": "id", "type": "integer"}, {"name": "buyer", "type": "string", "classification": "internal"}]
    shop.contract(
        "sales", columns, foreign_keys=[{"columns": ["id", "buyer"], "table": "people", "to": ["id", "contact"]}]
    )
    expected = {"id": "internal", "buyer": "confidential, pii, mask token"}
    assert access(open_crm(shop), "sales")["protection"] == expected


@pytest.fixture
def guarded(shop):
    """The CRM, with approvers listed."""
    return open_crm(shop, policy=f"approvers: [{ME}]\n{POLICY}")


def test_with_approvers_a_role_of_a_new_name_waits_for_raw_values(guarded):
    change(guarded, ROLES, "analyst: {", "analysts: {raw_pii: true, ")
    assert (seen(guarded, "analysts"), status(guarded)["policy"]["pending"]) == (
        tokens(guarded),
        ["raw_pii for analysts"],
    )
    approve(guarded, "--policy")
    assert (seen(guarded, "analysts"), status(guarded)["policy"]["pending"]) == (RAW, [])


def test_with_approvers_each_new_raw_column_waits_and_the_others_stay_raw(guarded):
    guarded.model("m", "select id, store as contact from people")
    change(guarded, ROLES, "raw_pii: true, tables: {", "raw_pii: true, tables: {m: all, ")
    guarded.model("m", "select id, contact from people")
    guarded.settle()
    assert (seen(guarded, "finance", table="m"), seen(guarded, "finance")) == (tokens(guarded), RAW)
    assert status(guarded)["policy"]["pending"] == ["raw m.contact (from people.contact) for finance"]
    approve(guarded, "--policy")
    assert seen(guarded, "finance", table="m") == RAW
    change(guarded, ROLES, "m: all, ", "m: [id], ")
    change(guarded, ROLES, "m: [id], ", "m: all, ")
    assert seen(guarded, "finance", table="m") == tokens(guarded)


def test_a_column_that_a_role_had_raw_needs_no_approval_when_it_is_renamed_or_becomes_personal(guarded):
    guarded.edit(PEOPLE, "name: id, type: integer", "name: id, pii: true, type: integer")
    change(guarded, PEOPLE, "name: contact,", "name: reach, aliases: [contact],")
    assert (seen(guarded, "finance", "reach"), status(guarded)["policy"]["pending"]) == (RAW, [])


def test_approvals_in_the_repository_count_only_once_an_approver_has_turned_them_on(shop):
    open_crm(shop, policy=f"approvers: [someone_else]\n{POLICY}")
    shop.edit(ROLES, "roles:", "approvals: repository\nroles:")
    shop.edit(PEOPLE, EMAIL, PLAIN)
    written = checkout(shop)
    written.kiosko("source", "approve", "people", "--lowering", "contact")
    written.kiosko("source", "approve", "--policy")
    merge(written, shop)
    assert (seen(shop), status(shop)["policy"]["pending"]) == (tokens(shop), ["approvals: repository"])
    assert "Ask someone_else" in shop.kiosko("source", "approve", "--policy", status=1).output


def checkout(shop):
    """The same contracts, with no history."""
    other = Shop(shop.root.parent / "checkout")
    shutil.rmtree(other.root, ignore_errors=True)
    shutil.copytree(shop.root / "contracts", other.root / "contracts")
    return other


def merge(source, target):
    shutil.copytree(source.root / "contracts", target.root / "contracts", dirs_exist_ok=True)
    target.settle()


@pytest.fixture
def reviewed(shop):
    """The CRM, with its approvals in the repository."""
    return open_crm(shop, policy=f"approvers: [someone_else]\napprovals: repository\n{POLICY}")


def test_a_used_approval_stays_used_when_its_file_follows_a_rename(reviewed):
    change(reviewed, PEOPLE, EMAIL, PLAIN)
    (other := checkout(reviewed)).kiosko("source", "approve", "people", "--lowering", "contact")
    merge(other, reviewed)
    change(reviewed, PEOPLE, PLAIN, EMAIL)
    reviewed.edit(PEOPLE, "dataset: people", "dataset: crew")
    reviewed.edit(ROLES, "people:", "crew:")
    reviewed.edit("contracts/approvals/people.yaml", "table: people", "table: crew")
    change(reviewed, PEOPLE, EMAIL, PLAIN)
    assert seen(reviewed, table="crew") == tokens(reviewed)


def test_a_lowering_that_is_approved_in_another_checkout_applies_once(reviewed):
    change(reviewed, PEOPLE, EMAIL, PLAIN)
    assert seen(reviewed) == tokens(reviewed)
    other = checkout(reviewed)
    assert (
        "contracts/approvals/people.yaml" in other.kiosko("source", "approve", "people", "--lowering", "contact").output
    )
    merge(other, reviewed)
    assert seen(reviewed) == RAW
    change(reviewed, PEOPLE, PLAIN, EMAIL)
    change(reviewed, PEOPLE, EMAIL, PLAIN)
    assert seen(reviewed) == tokens(reviewed)
    approve(reviewed, "people", "--lowering")
    assert seen(reviewed) == RAW


def test_any_checkout_honours_a_models_approval_until_its_file_is_deleted(reviewed):
    assert not is_open(reviewed, "m", APPROVED)
    reviewed.kiosko("source", "approve", "m", "--lowering")
    other = checkout(reviewed)
    assert (is_open(other, "m", SAME_COLUMN[1]), is_open(other, "m", OTHER_COLUMN[0])) == (True, False)
    reviewed.settle()
    assert not access(reviewed, "m")["pending"]
    (reviewed.root / "contracts/approvals/m.yaml").unlink()
    assert list(access(reviewed, "m")["pending"]) == ["n"]


def test_the_policy_and_a_source_are_approved_in_another_checkout(reviewed):
    reviewed.edit(ROLES, "analyst: {", "analyst: {raw_pii: true, ")
    reviewed.edit(ROLES, "rows: {tenant: [A]}, ", "")
    change(reviewed, ROLES, "roles:", "require_approval: true\nroles:")
    assert not is_served(reviewed)
    other = checkout(reviewed)
    other.kiosko("source", "approve", "people")
    other.kiosko("source", "approve", "--policy")
    merge(other, reviewed)
    assert (seen(reviewed), seen(reviewed, "manager", "id"), status(reviewed)["policy"]["pending"]) == (
        RAW,
        [1, 2, 3],
        [],
    )
    change(reviewed, ROLES, "analyst: {raw_pii: true, ", "analyst: {")
    change(reviewed, ROLES, "analyst: {", "analyst: {raw_pii: true, ")
    assert seen(reviewed) == tokens(reviewed)
    approve(reviewed, "--policy")
    assert seen(reviewed) == RAW


def test_the_repositorys_approvals_stop_counting_when_the_policy_stops_saying_so(reviewed):
    is_open(reviewed, "m", APPROVED)
    reviewed.kiosko("source", "approve", "m", "--lowering")
    reviewed.edit(ROLES, "approvals: repository\n", "")
    assert not is_open(reviewed, "m", APPROVED)
    assert "count only with `approvals: repository`" in reviewed.kiosko("source", "status").output


def test_a_damaged_approval_names_its_file_and_line(reviewed):
    (reviewed.root / "contracts/approvals").mkdir(exist_ok=True)
    (reviewed.root / "contracts/approvals/m.yaml").write_text("approvals:\n- {allow: all}\n")
    assert 'approvals/m.yaml:2: unknown key "allow"' in reviewed.kiosko("source", "status", status=2).output


def test_approvals_outlast_the_renaming_of_a_dataset(guarded):
    is_open(guarded, "m", APPROVED)
    approve(guarded, "m", "--lowering")
    guarded.contract("visits", [{"name": "id", "type": "integer", "references": "people.id"}], status="reviewed")
    approve(guarded, "visits")
    guarded.edit("contracts/visits.yaml", "people.id", "folk.id")
    guarded.edit(PEOPLE, "dataset: people", "dataset: folk")
    guarded.edit(ROLES, "people", "folk")
    assert is_open(guarded, "m", APPROVED.replace("people", "folk"))
    guarded.settle()
    assert (seen(guarded, "finance", table="folk"), status(guarded)["policy"]["pending"]) == (RAW, [])
    assert access(guarded, "visits")["state"] == "approved"
    (guarded.root / "contracts/others.yaml").write_text(CONTRACT.replace("people.csv", "others.csv"))
    assert not is_open(guarded, "m", APPROVED)


@pytest.mark.parametrize("in_repository", [False, True])
def test_an_approver_opens_a_column_that_its_model_doesnt_declare(shop, in_repository):
    open_crm(shop, policy=f"approvals: repository\n{POLICY}" if in_repository else POLICY).model("m", APPROVED)
    assert (
        "leave out --as"
        in shop.kiosko("source", "approve", "people", "--lowering", "contact", "--as", "public", status=2).output
    )
    shop.kiosko("source", "approve", "m", "--lowering", "n", "--as", "confidential")
    assert access(shop, "m")["protection"]["n"] == "confidential"
    shop.model("m", APPROVED, columns=OPENED)
    assert access(shop, "m")["pending"] == {"n": "confidential -> internal"}
    shop.model("m", OTHER_COLUMN[0])
    assert "pii" in access(shop, "m")["protection"]["n"]


def test_the_denial_of_an_undecided_column_gives_the_command_that_opens_it(shop):
    shop.model("m", "select id, length(store) as n from people")
    open_crm(shop, CONTRACT.replace(", classification: internal", ""), "roles: {analyst: {tables: {m: all}}}")
    denial = shop.kiosko("query", "--role", "analyst", "select n from m", status=1).output
    assert "m.n derives from people.store, which has no classification or pii" in denial
    shop.kiosko(*denial.partition("kiosko ")[2].split())
    shop.settle()
    assert seen(shop, column="n", table="m") == [1, 1, 1]
