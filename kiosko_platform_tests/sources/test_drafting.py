"""Drafts from a database's table and from a zip file."""

import pytest

from kiosko_platform.sources.discovery import polled_sources
from kiosko_platform_tests.sources.conftest import ago, ids, only, zipped


def draft(shop, table, *options, status=0):
    return shop.kiosko("source", "draft", "--database=SHOP_DB", f"--table={table}", *options, status=status).output


def test_a_draft_has_the_declared_keys_and_publishes_the_table(shop, database):
    database("create table shops (code varchar(9) primary key)")
    database("create table staff (id int primary key)")
    database("create table tills (shop varchar(9), number int, primary key (shop, number))")
    database("""create table sales (
        id int, line int, shop varchar(9), till int, clerk int, SoldAt timestamp not null, price decimal(12, 3),
        email varchar(50) not null, primary key (line, id), foreign key (shop) references shops (code),
        foreign key (clerk) references staff (id), foreign key (shop, till) references tills (shop, number))""")
    database("insert into shops values ('10')")
    database("insert into staff values (7)")
    database("insert into tills values ('10', 1)")
    rows = (f"({n}, 1, '10', 1, 7, '{ago(1)} 12:00:00', 1.125, 'ana{n}@example.org')" for n in range(20))
    database(f"insert into sales values {', '.join(rows)}")
    draft(shop, "shops", "--name=stores")
    draft(shop, "tills")
    draft(shop, "sales", f"--day-column={'soldat' if database.kind == 'postgres' else 'SoldAt'}", "--set=lag_days=9")

    contract, text = shop.workspace.project.contract("sales"), (shop.root / "contracts/sales_contract.yaml").read_text()
    columns = contract.by_name
    assert (contract.daily, contract.source.database.lag_days, contract.keys) == (True, 9, [("line", "id")])
    assert columns["shop"].references == "stores.code"
    assert "# references: staff.id" in text
    assert [(key.table, key.pairs) for key in contract.foreign_keys] == [
        ("tills", [("shop", "shop"), ("till", "number")])
    ]
    assert (columns["price"].type, columns["price"].scale, columns["price"].nullable) == ("decimal", 3, True)
    assert columns["email"].pii
    assert "example.org" not in text
    assert columns["shop"].type == "string"
    assert shop.settle().verdict.passed
    assert ids(shop) == list(range(20))
    assert "has a contract already" in draft(shop, "sales", "--name=again", status=2)


@only("sqlite")
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--table=sale"], "no such table: sale"),
        (["--day-column=dya"], 'Did you mean "day"'),
        (["--set=lag=3"], "no such key"),
        (["--database=postgresql://ana:hunter2@127.0.0.1/shop"], "the name of an environment variable"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(shop, database, options, cause):
    database("create table sales (day date)")
    said = draft(shop, "sales", *options, status=2)
    assert cause in said
    assert "hunter2" not in said
    assert not shop.workspace.project.contracts


def test_a_zip_file_is_drafted_from_its_members(shop):
    path = shop.deliver(f"sales/{ago(1)}.zip", zipped({"a.csv": "id,n\n1,2\n", "b.csv": "id,n\n2,2\n"}))
    shop.kiosko("source", "draft", path, "--name=sales")
    shop.settle()
    assert ids(shop) == [1, 2]


@only("mariadb")
def test_a_table_with_hidden_columns_is_drafted_without_them(shop, database):
    database("create table hidden (n int invisible auto_increment primary key, quantity int)")
    database("create table versioned (id int primary key, quantity int) with system versioning")
    database("insert into hidden values (5)")
    database("insert into versioned values (1, 5)")
    draft(shop, "hidden")
    draft(shop, "versioned")
    found = {name: (list(each.by_name), each.keys) for name, each in shop.workspace.project.contracts.items()}
    assert found == {"hidden": (["quantity"], []), "versioned": (["id", "quantity"], [("id",)])}


@only("mariadb")
@pytest.mark.parametrize("shown", ["", "invisible"])
def test_a_versioned_tables_own_period_is_no_part_of_its_key(shop, database, shown):
    period = f"since timestamp(6) as row start {shown}, until timestamp(6) as row end {shown}"
    columns = f"id int primary key, {period}, period for system_time(since, until)"
    database(f"create table versioned ({columns}) with system versioning")
    database("insert into versioned (id) values (1)")
    draft(shop, "versioned")
    assert shop.workspace.project.contract("versioned").keys == [("id",)]


@only("postgres")
def test_a_key_that_inheriting_tables_repeat_is_not_drafted(shop, database):
    database("create table sales (id int primary key, amount int); create table old_sales () inherits (sales)")
    database("insert into sales values (1, 5), (2, 5); insert into old_sales values (1, 5)")
    draft(shop, "sales")
    assert shop.settle().verdict.accepted == 3


def test_a_table_that_is_divided_by_the_time_of_its_updates_is_drafted_as_a_merge(shop, database):
    database("create table sales (id int primary key, amount int, updated_at date)")
    database(f"insert into sales values (1, 1, '{ago(2)}'), (2, 2, '{ago(1)}')")
    draft(shop, "sales", "--day-column=updated_at")
    shop.settle()
    database(f"update sales set amount = 3, updated_at = '{ago(0)}' where id = 1")
    shop.settle()
    assert sorted(shop.table("sales").select("id", "amount").rows()) == [(1, 3), (2, 2)]
    database("create table versions (id int, updated_at date, primary key (id, updated_at))")
    database(f"insert into versions values (1, '{ago(2)}'), (1, '{ago(1)}')")
    draft(shop, "versions", "--day-column=updated_at")
    assert shop.workspace.project.contract("versions").write_mode == "append"


@only("postgres", "mariadb")
def test_no_drafted_type_changes_a_value_in_silence(shop, database):
    text = "bit(4), notes jsonb" if database.kind == "postgres" else "longtext, notes json"
    database(f"create table sales (code {text}, word text, exact decimal(38, 20), big decimal(30, 0))")
    database(f"insert into sales values ('1010', 'null', 'null', 12345678901.123456789, {10**25})")
    database("""insert into sales values ('1110', '{"a": 1}', 'one', 1.5, 1)""")
    draft(shop, "sales")
    contract, text = shop.workspace.project.contract("sales"), (shop.root / "contracts/sales_contract.yaml").read_text()
    assert [contract.by_name[name].type for name in ("code", "notes")] == ["string", "json"]
    assert not contract.source.null_values
    assert "A float rounds its values" in text and "whose rows will be held" in text


@only("postgres")
def test_a_foreign_key_is_not_pointed_at_a_namesake_in_another_schema(shop, database):
    for schema in ("es", "pt"):
        database(f"create schema {schema}; create table {schema}.stores (id int primary key)")
        database(f"insert into {schema}.stores values (1)")
    database("create table pt.sales (store int references pt.stores); insert into pt.sales values (1)")
    draft(shop, "es.stores", "--name=stores")
    draft(shop, "pt.sales", "--name=sales")
    assert shop.workspace.project.contract("sales").references == []


@only("sqlite")
def test_a_nul_in_a_value_or_a_column_named_true_stops_no_draft_and_hides_no_row(shop, database):
    database('create table sales (id int, day date, note text, "true" int)')
    database(f"insert into sales values (1, '{ago(2)}', 'a' || char(0) || 'b', 0), (2, '{ago(1)}', 'c', 1)")
    draft(shop, "sales", "--day-column=day")
    assert shop.workspace.project.contract("sales").daily
    assert len(polled_sources(shop.workspace)[0].poll().items) == 2


@only("sqlite")
def test_a_draft_leaves_out_keys_that_only_sqlite_would_take(shop, database):
    database("create table kinds (code text collate nocase primary key)")
    database("create table prices (kind text references kinds, store int, day text, primary key (kind, store))")
    database("insert into kinds values ('FOOD')")
    database("insert into prices values ('food', null, '2026-03-02'), ('FOOD', 1, '2026-03-03')")
    draft(shop, "kinds")
    draft(shop, "prices")
    shop.settle()
    assert (shop.table("prices").height, str(shop.table("prices")["day"].dtype)) == (2, "Date")


@only("sqlite")
def test_a_query_that_repeats_a_name_is_asked_for_aliases(shop, database):
    database("create table sales (id int)")
    source = {"database": {"url_env": "SHOP_DB", "query": "select * from sales, sales again"}}
    shop.declare("sales", dataset="sales", owner="o", source=source, schema=[{"name": "id", "type": "integer"}])
    assert 'several columns the name "id"' in shop.kiosko("run", status=1).output


@only("sqlite")
def test_text_that_refers_to_an_integer_is_drafted_as_one(shop, database):
    database("create table stores (id integer primary key)")
    database("create table sales (id integer primary key, store text references stores)")
    database("insert into stores values (7)")
    database("insert into sales values (1, '007')")
    draft(shop, "stores")
    draft(shop, "sales")
    shop.settle()
    assert shop.table("sales")["store"].to_list() == [7]


@only("sqlite")
def test_text_keys_that_look_like_fractions_stay_text(shop, database):
    database("create table stores (code text primary key); insert into stores values ('1.1'), ('1.10')")
    database("create table sales (id integer primary key, store text references stores)")
    database("insert into sales values (1, '1.10')")
    draft(shop, "stores")
    draft(shop, "sales")
    shop.settle()
    assert (shop.table("stores").height, shop.table("sales")["store"].to_list()) == (2, ["1.10"])


def test_a_query_may_end_with_a_semicolon_and_a_comment(shop, database):
    database("create table sales (id int)")
    database("insert into sales values (1)")
    source = {
        "database": {
            "url_env": "SHOP_DB",
            "query": "select id /* Ana's */ from sales where ';' <> ''; /* x */ -- That's all.",
        }
    }
    shop.declare("sales", dataset="sales", owner="o", source=source, schema=[{"name": "id", "type": "integer"}])
    shop.settle()
    assert ids(shop) == [1]
