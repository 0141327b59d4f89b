"""Who can read a destination, what leaves it when the policy tightens, and what Kiosko leaves alone."""

import re
import shutil
from contextlib import closing

import pytest
from psycopg2.errors import InsufficientPrivilege

from kiosko_platform_tests.destinations.warehouse import Warehouse
from kiosko_platform_tests.till import D1, D2, D3

pytestmark = pytest.mark.server
RAW = ["ann@example.org", "bob@example.org"]


def test_a_member_reads_its_own_masked_rows_and_nothing_else(bi):
    bi.sql("alter default privileges for role loader grant all on tables to public")
    bi.sql("alter default privileges for role loader grant all on schemas to public")
    assert bi.send() == ""

    tokens = sorted(row["email"] for row in bi.query("analyst", "from people"))
    assert bi.values("select email from analyst.people", "ana") == tokens != RAW
    assert bi.values("select email from finance.people", "fin") == RAW
    refused = ["select from finance.people", "delete from analyst.people", "create table analyst.mine ()"]
    for sql in [*refused, "select from analyst._kiosko_tables"]:
        with pytest.raises(InsufficientPrivilege):
            bi.sql(sql, "ana")


def test_a_missing_group_is_made_and_cannot_log_in(bi):
    roles = {"Stores": {"tables": {"people": ["id"]}}}
    bi.declare("policy", roles=roles, destinations={"bi": {"url_env": "BI_DB", "roles": ["Stores"]}})
    assert bi.send() == ""
    assert bi.values("select rolcanlogin from pg_roles where rolname = 'kiosko_Stores'") == [False]
    assert bi.values('set role "kiosko_Stores"; select * from "Stores".people') == [1, 2]


def test_revoking_a_column_a_table_a_role_and_the_destination_each_arrive(bi):
    bi.send()
    bi.policy(analyst={"people": ["id"]}, raw_pii=False)
    assert bi.send() == ""
    assert (bi.tables("analyst"), bi.columns("analyst.people")) == (["people"], ["id"])
    assert not {*bi.values("select email from finance.visits")} & {*RAW}

    schemas = "select nspname from pg_namespace where nspname in ('analyst', 'finance')"
    bi.policy(sent=["analyst"])
    assert bi.send() == ""
    assert bi.values(schemas) == ["analyst"]

    bi.policy(sent=[])
    assert bi.send() == ""
    assert bi.values(schemas) == []
    assert not any((bi.data / "records/destinations").iterdir())


def test_a_view_survives_a_revoked_grant_but_loses_the_data_and_is_named(bi):
    bi.send()
    bi.sql("create view public.ages as select id, age from analyst.people")
    bi.sql("create view public.seen as select * from analyst.visits")
    bi.people(pii=True)
    bi.policy(analyst={"people": "all"})

    problems = bi.send()
    assert "view public.ages" in problems and "view public.seen" in problems
    assert bi.sql("select * from ages order by id") == [(1, None), (2, None)]
    assert bi.sql("select * from seen") == []
    assert [len(token) for token in bi.values("select age from analyst.people", "ana")] == [20, 20]
    assert bi.sql("select attname from pg_stats where histogram_bounds is not null and attname ~ 'kiosko_old'") == []
    with pytest.raises(InsufficientPrivilege):
        bi.sql("select from analyst.visits", "ana")

    bi.sql("drop view ages, seen")
    assert bi.send() == ""
    assert (bi.tables("analyst"), bi.columns("analyst.people")) == (["people"], ["age", "email", "id"])


def test_rows_that_show_too_much_go_even_if_the_new_ones_cannot_be_sent(bi):
    bi.send()
    bi.sql("alter table finance.people add check (email like '%@%')")
    bi.policy(raw_pii=False)
    assert "constraint people_email_check" in bi.send()
    assert bi.sql("select * from finance.people") == []


def test_a_failed_load_keeps_the_old_rows_and_quotes_no_value(bi):
    bi.send()
    bi.sql("alter table finance.people add check (age < 100)")
    bi.deliver("people.csv", "id,email,age\n1,ann@example.org,31\n3,old@example.org,120\n")
    problems = bi.send()
    assert "constraint people_age_check" in problems and "old@" not in problems
    assert bi.values("select age from finance.people") == [30, 40]


def test_objects_of_others_are_left_alone(bi):
    bi.sql("create schema finance; create table finance.people as select 42 as id")
    assert "The schema finance exists, and this project didn't make it" in bi.send()
    bi.sql("drop table analyst.people; create table analyst.people as select 43 as id; create table analyst.mine ()")
    assert "taken by an object that Kiosko didn't make" in bi.send()

    bi.policy(sent=[])
    assert bi.send() == ""
    assert (bi.tables("analyst"), bi.tables("finance")) == (["mine", "people"], ["people"])
    assert bi.values("table analyst.people union table finance.people") == [42, 43]


def test_another_project_cannot_replace_the_tables(bi, tmp_path):
    other = Warehouse(shutil.copytree(bi.root, tmp_path / "other"), bi.server)
    other.deliver("people.csv", "id,email,age\n9,,\n")
    bi.send()
    assert "this project didn't make it" in other.send()
    assert bi.values("select id from analyst.people") == [1, 2]


def test_renaming_a_destination_or_its_variable_sends_nothing_again(bi, monkeypatch):
    bi.send()
    before = bi.sql("select xmin::text from analyst.people")
    bi.policy(name="reporting")
    bi.edit("contracts/policy.yaml", "BI_DB", "REPORTING_DB")
    monkeypatch.setenv("REPORTING_DB", bi.server.url(bi.database, "loader"))
    assert bi.send() == ""
    assert bi.sql("select xmin::text from analyst.people") == before


@pytest.mark.parametrize("privilege", ["update", "update (age)"])
def test_a_privilege_that_someone_adds_to_a_table_is_revoked(bi, privilege):
    bi.send()
    bi.sql(f"grant {privilege} on analyst.people to kiosko_analyst")
    bi.sql("update analyst.people set age = age", "ana")
    assert bi.send() == ""
    assert len(bi.values("select age from analyst.people", "ana")) == 2
    with pytest.raises(InsufficientPrivilege):
        bi.sql("update analyst.people set age = age", "ana")


def test_a_key_that_someone_added_does_not_hold_up_a_revoked_grant(bi):
    bi.send()
    bi.sql("alter table analyst.people add primary key (id)")
    bi.policy(analyst={"visits": "all"})
    assert bi.send() == ""
    assert bi.tables("analyst") == ["visits"]


def test_a_grant_option_is_taken_back(bi):
    bi.send()
    bi.sql("grant select on analyst.people to kiosko_analyst with grant option")
    bi.send()
    sql = "select has_table_privilege('kiosko_analyst', 'analyst.people', 'select with grant option')"
    assert bi.values(sql) == [False]


@pytest.mark.parametrize("on_delete", ["no action", "cascade"])
def test_a_foreign_key_loses_no_rows_and_keeps_no_revoked_table_open(bi, on_delete):
    bi.send()
    bi.sql("alter table finance.people add primary key (id)")
    bi.sql(f"create table notes (id bigint references finance.people on delete {on_delete})")
    bi.sql("insert into notes values (1)")
    bi.policy(raw_pii=False)
    for _ in range(2):
        assert "drop the foreign key notes_id_fkey" in bi.send()
        with pytest.raises(InsufficientPrivilege):
            bi.sql("select email from finance.people", "fin")
    assert bi.values("select id from notes") == [1]
    bi.sql("drop table notes")
    assert bi.send() == ""
    assert [email for email in bi.values("select email from finance.people", "fin") if "@" not in email] != []


def test_a_revoked_table_that_a_foreign_key_refers_to_is_closed_and_then_dropped(bi):
    bi.send()
    bi.sql("alter table analyst.people add primary key (id); create table notes (id bigint references analyst.people)")
    bi.sql("insert into notes values (1)")
    bi.policy(analyst={"visits": "all"})
    assert "notes_id_fkey" in bi.send()
    with pytest.raises(InsufficientPrivilege):
        bi.sql("select id from analyst.people", "ana")
    bi.sql("drop table notes")
    assert (bi.send(), bi.tables("analyst")) == ("", ["visits"])


def test_a_deferred_foreign_key_lets_its_rows_be_replaced(bi):
    bi.send()
    bi.sql("alter table finance.people add primary key (id)")
    bi.sql("create table notes (id bigint references finance.people deferrable initially deferred)")
    bi.sql("insert into notes values (1)")
    bi.sql("create index on finance.people (age)")
    bi.people(type="float")
    assert bi.send() == ""


def test_a_foreign_key_on_a_column_that_changes_type_is_named(bi):
    bi.send()
    bi.sql("alter table finance.people add unique (age); create table notes (n bigint references finance.people (age))")
    bi.people(type="float")
    assert "notes_n_fkey" in bi.send()


def test_an_index_that_does_not_fit_a_new_mask_goes_with_an_alert(bi):
    bi.send()
    bi.sql("create index by_decade on analyst.people ((age / 10))")
    bi.people(pii=True)
    assert bi.send() == ""
    assert "by_decade didn't fit" in (bi.data / "alerts/alerts.jsonl").read_text()


def test_indexes_and_constraints_outlast_a_change_of_type(bi):
    bi.send()
    bi.sql("alter table analyst.people add primary key (id, age), add check (age > 0)")
    bi.sql("create index by_age on analyst.people (age) where age::text like '3%'")
    bi.people(type="float")
    assert bi.send() == ""
    indexes = "select indexname from pg_indexes where (schemaname, tablename) = ('analyst', 'people') order by 1"
    constraints = "select conname from pg_constraint where conrelid = 'analyst.people'::regclass order by 1"
    assert (bi.values(indexes), bi.values(constraints)) == (
        ["by_age", "people_pkey"],
        ["people_age_check", "people_pkey"],
    )


@pytest.mark.parametrize(
    "constraint",
    ["primary key (id) include (age)", "exclude (id with =) where (age > 0)", "exclude ((age + 1) with =)"],
)
def test_a_constraint_outlasts_a_change_of_type_in_a_column_beside_its_key(bi, constraint):
    bi.send()
    bi.sql(f"alter table analyst.people add constraint mine {constraint}")
    bi.people(type="float")
    assert bi.send() == ""
    assert bi.values("select conname from pg_constraint where conrelid = 'analyst.people'::regclass") == ["mine"]


def test_a_vacuum_holds_up_no_update_and_keeps_no_revoked_row_behind_a_view(bi, monkeypatch):
    monkeypatch.setattr("kiosko_platform.destinations.session.LOCK_TIMEOUT", "200ms")
    bi.send()
    bi.sql("create view public.seen as select email from finance.visits; grant select on public.seen to fin; analyze")
    sampled = "select most_common_vals::text from pg_stats where tablename = 'visits' and attname = 'email'"
    with closing(bi.server.connect(bi.database)) as connection, connection.cursor() as vacuum:
        vacuum.execute("begin; lock finance.visits in share update exclusive mode")
        bi.visit(D1, "1,ann@example.org", "4,bob@example.org")
        assert (bi.send(), bi.values("select id from finance.visits", "fin")) == ("", [1, 3, 4])
        bi.policy(sent=["analyst"])
        bi.send()
        assert bi.values("select email from public.seen", "fin") == []
    bi.policy(raw_pii=False)
    assert bi.send() == ""
    assert "bob" not in str(bi.values(sampled, "fin")) and len(bi.values("select email from public.seen", "fin")) == 3


def test_not_null_outlasts_a_change_of_type(bi):
    bi.send()
    bi.sql("alter table analyst.people alter age set not null")
    bi.people(type="float")
    bi.send()
    required = (
        "select attname from pg_attribute where attrelid = 'analyst.people'::regclass and attnum > 0 and attnotnull"
    )
    assert bi.values(required) == ["age"]


def test_a_column_privilege_that_a_third_party_passed_on_is_revoked(bi):
    bi.send()
    bi.sql("grant usage on schema analyst to fin; grant update on analyst.people to fin with grant option")
    bi.sql("grant update (age) on analyst.people to kiosko_analyst", "fin")
    assert bi.send() == ""
    with pytest.raises(InsufficientPrivilege):
        bi.sql("update analyst.people set age = 99", "ana")


def test_a_dropped_table_leaves_no_oid_on_the_list_for_a_restore_to_reuse(bi):
    bi.send()
    bi.policy(analyst={"people": "all"})
    bi.send()
    assert bi.values("select relation::text from analyst._kiosko_tables") == ["analyst.kiosko_status", "analyst.people"]


def test_a_materialized_view_is_named_when_what_it_keeps_becomes_masked(bi):
    bi.send()
    bi.sql("create materialized view public.kept as table finance.people")
    bi.policy(raw_pii=False)
    bi.send()
    assert "the materialized view public.kept keeps" in (bi.data / "alerts/alerts.jsonl").read_text()


def passed_on_to_ana(bi, name):
    """By an account that has the grant option, as has a group of its."""
    own, group = f"{name}_{bi.database}", f"{name}_group_{bi.database}"
    bi.sql(f"create role {group}; create role {own} in role {group}")
    for privilege in ("usage on schema finance", "select on finance.people"):
        bi.sql(f"grant {privilege} to {own}, {group} with grant option; set role {own}; grant {privilege} to ana")
    return own


def test_a_privilege_is_revoked_though_its_grantors_group_could_pass_it_on_too(bi):
    bi.send()
    for name in "abcdefgh":
        passed_on_to_ana(bi, name)
    assert bi.send() == "" and bi.is_current()
    assert bi.values("select has_table_privilege('ana', 'finance.people', 'select')") == [False]


def test_a_privilege_that_cannot_be_revoked_stops_the_tables_until_it_can(bi):
    bi.send()
    grantor = passed_on_to_ana(bi, "a")
    bi.sql(f"grant loader to {grantor}")
    bi.visit(D3, "9,eva@example.org")
    assert f"{grantor} has passed on a privilege" in bi.send()
    assert 9 not in bi.values("select id from finance.visits")
    bi.sql(f"revoke loader from {grantor}")
    assert bi.send() == ""
    assert bi.values("select has_table_privilege('ana', 'finance.people', 'select')") == [False]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("execute $q$select upper('$q$ || new.email || $q$')$q$", "error 42601"),
        ("perform new.email::int", "trigger or"),
    ],
)
def test_a_trigger_that_fails_on_a_value_does_not_quote_it(bi, body, said):
    bi.send()
    bi.sql(f"create function public.f() returns trigger language plpgsql as $$begin {body}; return new; end$$")
    bi.sql("create trigger t before insert on finance.visits for each row execute function public.f()")
    bi.visit(D3, "9,o'brien@example.org")
    assert said in (error := bi.send()) and "brien" not in error


def test_a_key_on_a_revoked_column_goes_with_it(bi):
    bi.send()
    bi.sql("alter table analyst.people add primary key (age)")
    bi.policy(analyst={"people": ["id", "email"]})
    assert (bi.send(), len(bi.values("select id from analyst.people", "ana"))) == ("", 2)


def test_a_revoked_column_that_a_foreign_key_refers_to_is_emptied(bi):
    bi.send()
    bi.sql("alter table analyst.people add unique (age); create table notes (n bigint references analyst.people (age))")
    bi.policy(analyst={"people": ["id", "email"]})
    assert "notes_n_fkey" in bi.send()
    assert bi.values("select age from analyst.people", "ana") == [None, None]


def test_a_row_policy_that_would_keep_revoked_rows_does_not(bi):
    bi.send()
    bi.sql("alter table finance.people enable row level security, force row level security")
    bi.sql("create policy everyone on finance.people for select using (true)")
    bi.policy(raw_pii=False)
    assert "row-level security" in bi.send()
    with pytest.raises(InsufficientPrivilege):
        bi.sql("select email from finance.people", "fin")
    assert bi.values("select count(*) from finance.people") == [0]
    bi.sql("alter table finance.people no force row level security")
    assert (bi.send(), ["@" in each for each in bi.values("select email from finance.people", "fin")]) == (
        "",
        [False] * 2,
    )


def test_a_key_that_replication_goes_by_can_change_its_type(bi):
    bi.send()
    bi.sql("alter table analyst.people add primary key (age), replica identity default")
    bi.sql("create publication everything for table analyst.people")
    bi.people(type="float")
    assert bi.send() == ""
    assert bi.values("select relreplident from pg_class where oid = 'analyst.people'::regclass") == ["d"]
    bi.people(type="float", pii=True, mask="redact")  # Now the key can't be made again.
    bi.send()
    assert bi.values("select relreplident from pg_class where oid = 'analyst.people'::regclass") == ["f"]


@pytest.mark.parametrize("has_view", [False, True])
def test_an_open_reader_hides_no_outdated_view_and_only_puts_off_a_drop(bi, has_view):
    bi.send()
    if has_view:
        bi.sql("create view public.ages as select id, age from analyst.people")
    bi.policy(analyst={"people": ["id", "email"], "visits": "all"})
    with closing(bi.server.connect(bi.database, "ana")) as connection, connection.cursor() as reader:
        reader.execute("begin; select count(*) from analyst.people")
        assert ("view public.ages depends on column age of table analyst.people" in bi.send()) == has_view
    assert bool(bi.send()) == ("age" in bi.columns("analyst.people")) == has_view


@pytest.mark.parametrize("kind, name", [("table", "finance.visits"), ("schema", "finance")])
def test_an_object_of_another_owner_is_an_incident_and_no_erasure_is_done_there(bi, kind, name):
    bi.send()
    bi.sql(f"alter {kind} {name} owner to kiosko; grant all on {kind} {name} to loader")
    assert f"alter {kind} {name} owner to loader" in bi.send()
    bi.kiosko("forget", "visits", "email=bob@example.org", "--reason=asked", "--apply", status=1)
    bi.sql(f"alter {kind} {name} owner to loader")
    assert (bi.send(), bi.values("select email from finance.visits")) == ("", ["ann@example.org"])


def test_after_a_restore_by_another_account_one_incident_has_all_that_hands_it_back(bi):
    bi.policy(sent=["analyst"])
    bi.send()
    bi.sql("reassign owned by loader to kiosko")
    bi.sql(re.search("run: (alter .* owner to loader)", bi.send())[1])
    assert (bi.send(), bi.is_current()) == ("", True)


def test_statistics_that_could_not_be_refreshed_are_by_the_next_run(bi, monkeypatch):
    sample = "select 1 from pg_stats where tablename = 'visits' and pg_stats::text ~ 'cy@'"
    monkeypatch.setattr("kiosko_platform.destinations.session.LOCK_TIMEOUT", "200ms")
    bi.visit(D1, "1,ann@example.org", "9,cy@example.org")
    bi.send()
    bi.sql("analyze finance.visits")
    with closing(bi.server.connect(bi.database)) as connection, connection.cursor() as vacuum:
        vacuum.execute("begin; lock finance.visits in share update exclusive mode")
        bi.visit(D1, "1,ann@example.org")
        assert (bi.send(), bi.status("finance"), len(bi.sql(sample, "fin"))) == ("", {}, 1)
    assert (bi.send(), bi.sql(sample, "fin"), bi.is_current()) == ("", [], True)


def test_a_key_to_another_table_is_named_for_what_it_stops(bi):
    bi.send()
    bi.sql("create table public.ages (age bigint primary key); insert into ages values (30), (40)")
    bi.sql("alter table analyst.people add constraint known foreign key (age) references ages initially deferred")
    bi.deliver("people.csv", "id,email,age\n1,ann@example.org,31\n")
    assert "Its rows break the constraint known" in bi.send()
    bi.people(type="decimal")
    assert "known must be made again for a new type, but: permission denied for table ages" in bi.send()


def test_an_index_that_fails_keeps_no_revoked_table_open(bi):
    bi.send()
    bi.sql("create function public.inner_one(text) returns text language sql immutable as 'select $1'")
    bi.sql("create function public.outer_one(text) returns text language sql immutable as 'select inner_one($1)'")
    bi.sql("create index on finance.people (public.outer_one(email))")
    bi.policy(raw_pii=False)
    assert "inner_one" in bi.send()
    with pytest.raises(InsufficientPrivilege):
        bi.sql("select email from finance.people", "fin")


@pytest.mark.parametrize(
    "keeper",
    [
        "create function keep() returns trigger language plpgsql as 'begin return new; end';"
        "create trigger keep before delete on finance.visits for each row execute function keep()",
        "create rule keep as on delete to finance.visits do instead nothing",
    ],
)
def test_rows_that_a_trigger_or_rule_keeps_are_not_doubled_and_not_left_open(bi, keeper):
    bi.send()
    bi.sql(keeper)
    bi.visit(D1, "1,ann@example.org")
    assert "the trigger or rule that keeps them" in bi.send()
    assert bi.values("select id from finance.visits", "fin") == [1, 2, 3]
    bi.policy(raw_pii=False)
    bi.send()
    with pytest.raises(InsufficientPrivilege):
        bi.sql("select email from finance.visits", "fin")


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("create policy mine on finance.people using (email <> 'bob@example.org')", "the row policy mine reads it"),
        (
            "create policy mine on finance.people using (to_jsonb(people)->>'email' > '')",
            "the row policy mine reads it",
        ),
        ("create table old_people () inherits (finance.people)", "the child table public.old_people"),
    ],
)
def test_a_table_is_closed_while_a_new_mask_would_miss_rows_or_open_a_policy(bi, sql, cause):
    bi.send()
    bi.sql(sql)
    bi.policy(raw_pii=False)
    assert cause in bi.send()
    with pytest.raises(InsufficientPrivilege):
        bi.sql("select email from finance.people", "fin")


def test_no_erasure_is_done_while_a_schema_has_another_name(bi):
    bi.send()
    bi.sql("alter schema finance rename to accounts")
    forget = ("forget", "visits", "email=bob@example.org", "--reason=asked", "--apply")
    assert "finance was renamed to accounts" in " ".join(bi.kiosko(*forget, status=1).stdout.split())
    bi.sql("alter schema accounts rename to finance")
    bi.kiosko(*forget)
    assert "bob@example.org" not in bi.values("select email from finance.visits")


@pytest.mark.parametrize(
    ("restore", "cause"),
    [("comment on schema finance is null", "has lost its comment"), ("delete from finance._kiosko_tables", "is empty")],
)
def test_a_schema_that_was_restored_in_part_does_not_count_as_removed(bi, restore, cause):
    bi.send()
    bi.sql(restore)
    bi.policy(sent=["analyst"])
    assert all(each in bi.send() for each in ("its tables were not removed", cause))


def test_someones_column_with_the_name_of_a_revoked_one_stays(bi):
    bi.send()
    bi.policy(analyst={"people": ["id"]})
    bi.send()
    bi.sql("alter table analyst.people add age int default 7")
    assert (bi.send(), bi.values("select age from analyst.people")) == ("", [7, 7])


def test_a_group_with_the_rights_of_kioskos_account_gets_no_schema(bi):
    bi.sql("grant loader to kiosko_analyst")
    try:
        assert "kiosko_analyst has the rights of Kiosko's own account" in bi.send()
    finally:
        bi.sql("revoke loader from kiosko_analyst")
    assert bi.tables("analyst") == []


def test_a_row_policy_blocks_a_new_type_of_its_column(bi):
    bi.send()
    bi.sql("alter table analyst.people enable row level security")
    bi.sql("create policy adults on analyst.people using (age is distinct from 30)")
    bi.people(type="float")
    assert "the row policy adults reads it" in bi.send()
    assert bi.values("select id from analyst.people", "ana") == [2]


@pytest.mark.parametrize("constraint", ["foreign key (id) references public.ids", "unique (id) initially deferred"])
def test_a_constraint_that_new_rows_break_is_named(bi, constraint):
    bi.send()
    bi.sql("create table public.ids (id bigint primary key); insert into public.ids values (1), (2), (3)")
    bi.sql(f"alter table finance.visits add constraint mine {constraint}")
    bi.visit("2026-03-04", "9,eva@example.org", "9,ida@example.org")
    assert "Its rows break the constraint mine" in bi.send()


def test_no_erasure_is_done_while_a_restored_copy_has_a_table_s_name(bi):
    bi.send()
    bi.sql("create table finance.copy as table finance.visits; drop table finance.visits")
    bi.sql("alter table finance.copy rename to visits")
    forget = ("forget", "visits", "email=bob@example.org", "--reason=asked", "--apply")
    assert "restored copy" in " ".join(bi.kiosko(*forget, status=1).stdout.split())
    bi.sql("drop table finance.visits")
    bi.kiosko(*forget)
    assert bi.values("select id from finance.visits") == [1]


@pytest.mark.parametrize(
    "policy",
    [
        "create view minors as select id from finance.people where age < 35; "
        "create policy adults on finance.visits using (id not in (table minors))",
        "alter table finance.people add minor boolean generated always as (age < 35) stored; "
        "create policy adults on finance.people using (minor is not true)",
    ],
)
def test_a_row_policy_blocks_the_new_type_of_a_column_that_it_reads_indirectly(bi, policy):
    bi.send()
    bi.sql(policy)
    bi.people(type="float")
    assert "the row policy adults reads it" in bi.send()


@pytest.mark.parametrize(
    "body",
    [
        "raise exception 'refused %', new.email using errcode = 'insufficient_privilege'",
        "raise exception 'refused %', new.email using errcode = 'check_violation'",
        "execute format('select %I', new.email)",
    ],
)
def test_a_trigger_s_error_quotes_no_value_under_any_code(bi, body):
    bi.send()
    bi.sql(
        f"""create function refuse() returns trigger language plpgsql as
            $$begin {body}; end$$;
            create trigger refuse before insert on finance.visits for each row execute function refuse()"""
    )
    bi.visit(D2, "3,secret@example.org")
    said = bi.send()
    assert "was not sent" in said and "secret" not in said and "None" not in said


def test_a_column_with_a_foreign_key_to_a_partitioned_table_can_be_revoked(bi):
    bi.send()
    bi.sql(
        """create table ages (age bigint primary key) partition by range (age);
           create table all_ages partition of ages default; insert into ages values (30), (40);
           alter table analyst.people add foreign key (age) references ages"""
    )
    bi.policy(analyst={"people": ["id"]})
    assert (bi.send(), bi.columns("analyst.people")) == ("", ["id"])


def test_no_erasure_is_done_while_row_security_hides_the_list_of_tables(bi):
    bi.send()
    bi.sql("alter table finance._kiosko_tables enable row level security, force row level security")
    bi.policy(sent=["analyst"])
    assert "no force row level security" in bi.send()
    bi.kiosko("forget", "visits", "email=bob@example.org", "--reason=asked", "--apply", status=1)


def test_a_revoked_primary_key_names_what_depends_on_it(bi):
    bi.send()
    bi.sql("alter table analyst.people add primary key (id); create table notes (id bigint references analyst.people)")
    bi.policy(analyst={"people": ["age"]})
    assert "notes_id_fkey" in bi.send()
