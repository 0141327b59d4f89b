"""Awkward values, from real databases through the gate."""

import random
import socket
import threading
from datetime import date
from pathlib import Path

import pytest

from kiosko_platform import run_full_gate
from kiosko_platform.contracts.sources.connections import DatabaseConfig
from kiosko_platform.errors import UnreadableError
from kiosko_platform.sources.connecting import SourceError
from kiosko_platform.sources.database.opening import open_database
from kiosko_platform_tests.gate.making import AS_OF, contract
from kiosko_platform_tests.servers.processes import HOST, PASSWORD
from kiosko_platform_tests.sources.conftest import only

HELD = "held"


def reading(tmp_path, timezone="UTC", **keys):
    keys = keys if "query" in keys else {"table": "t", **keys}
    return open_database(DatabaseConfig(url_env="SHOP_DB", **keys), timezone, tmp_path)


def gated(tmp_path, *columns, day=None, timezone="UTC", **keys):
    terms = contract(*columns, source={"timezone": timezone, "database": {"url_env": "SHOP_DB", "table": "t"}})
    numbers = [column.name for column in terms.columns if column.type in ("integer", "decimal", "float")]
    with reading(tmp_path, timezone, **keys) as reader:
        reader.extract(day, tmp_path / "t.csv", numbers.__contains__)
    return run_full_gate(tmp_path / "t.csv", terms, as_of=AS_OF)


CASES = {
    "postgres": [
        ("numeric", "decimal", {"'NaN'": HELD, "1.205": HELD, "1.990": "1.99", "-1.100000000000": "-1.10"}),
        ("numeric(18,2)", "decimal", {"9999999999999999.99": "9999999999999999.99", "null": "None"}),
        ("numeric(38,18)", ("decimal", 18), {"1.123456789012345678": "1.123456789012345678"}),
        ("numeric(9,3)", "integer", {"2": "2", "2.5": HELD}),
        ("numeric(9,3)", "string", {"2": "2.000"}),
        ("float8", "float", {"'NaN'": HELD, "'Infinity'": HELD, "1e20": "1e+20", "0.1::float8 + 0.2": str(0.1 + 0.2)}),
        ("money", "decimal", {"1234.5": "1234.50"}),
        ("bigint", "integer", {"9223372036854775807": "9223372036854775807"}),
        ("date", "date", {"'infinity'": HELD, "'0044-03-15 BC'": HELD, "'2026-08-04'": "2026-08-04"}),
        ("timestamptz", "timestamp", {"'2026-08-04 23:30:00.12-05'": "2026-08-05 04:30:00.120000+00:00"}),
        ("timestamp", "timestamp", {"'2026-08-04 23:30'": "2026-08-05 04:30:00+00:00", "'-infinity'": HELD}),
        ("boolean", "boolean", {"true": "True", "false": "False"}),
        ("bytea", "string", {r"'\xdead'": r"\xdead"}),
        ("text[]", "json", {"""'{a,"b c",NULL}'""": '["a","b c",null]'}),
        ("json", "json", {"""'{"a": 1}'""": '{"a": 1}'}),
    ],
    "mariadb": [
        ("decimal(18,2)", "decimal", {"9999999999999999.99": "9999999999999999.99", "null": "None"}),
        ("decimal(38,18)", ("decimal", 18), {"1.123456789012345678": "1.123456789012345678"}),
        ("decimal(9,3)", "decimal", {"1.990": "1.99", "1.205": HELD}),
        ("float", "float", {"1234567.89": "1234567.9", "0.1": "0.1", "1.125": "1.125"}),
        ("double", "float", {"0.1e0 + 0.2e0": str(0.1 + 0.2)}),
        ("bigint unsigned", "integer", {"18446744073709551615": HELD, "7": "7"}),
        ("date", "date", {"'0000-00-00'": HELD, "'2026-08-00'": HELD, "'2026-08-04'": "2026-08-04"}),
        ("datetime", "timestamp", {"'0000-00-00'": HELD, "'2026-08-04 23:30'": "2026-08-05 04:30:00+00:00"}),
        ("timestamp null", "timestamp", {"0": HELD, "from_unixtime(1785886200)": "2026-08-04 23:30:00+00:00"}),
        ("boolean", "boolean", {"1": "True", "2": HELD}),
        ("bit(1)", "boolean", {"b'1'": "True", "b'0'": "False"}),
        ("varbinary(9)", "string", {"x'dead'": r"\xdead"}),
        ("time", "string", {"'-30:00:00'": "-30:00:00"}),
        ("json", "json", {"""'{"a": "ñ"}'""": '{"a": "ñ"}'}),
        ("enum('a', 'b')", "string", {"'b'": "b"}),
    ],
    "sqlite": [
        ("numeric", "decimal", {"'N/A'": HELD, "1.5": "1.50", "1.205": HELD, "9e999": HELD, "x'01'": HELD}),
        ("text", "decimal", {"'9999999999999999.99'": "9999999999999999.99", "null": "None"}),
        ("real", "integer", {"2": "2", "2.5": HELD}),
        ("real", "float", {"0.1 + 0.2": str(0.1 + 0.2)}),
        ("date", "date", {"'0000-00-00'": HELD, "'2026-08-04'": "2026-08-04"}),
        ("blob", "string", {"x'dead'": r"\xdead"}),
    ],
}


def test_a_value_arrives_exactly_or_is_held(database, tmp_path):
    for stored, declared, expected in CASES[database.kind]:
        rows = ", ".join(f"({n}, {value})" for n, value in enumerate(expected))
        for statement in (
            "drop table if exists t",
            f"create table t (n int, x {stored})",
            f"insert into t values {rows}",
        ):
            database(statement)
        keys = {"type": declared} if isinstance(declared, str) else {"type": declared[0], "scale": declared[1]}
        result = gated(tmp_path, {"name": "n", "type": "integer"}, {"name": "x", **keys}, timezone="America/Bogota")
        found = dict(result.clean.rows()) | {int(n): HELD for n in result.quarantine["n"]}
        assert {value: str(found[n]) for n, value in enumerate(expected)} == expected, stored


def test_any_text_comes_through_as_one_value(database, tmp_path):
    chance = random.Random(0)
    pieces = ["a", "ñ", "🛒", ",", ";", '"', '""', "\n", "\r\n", "\r", "\t", "\n7,b\n", "%s", "|", "\n\n", "NULL"]
    texts = ["x" + "".join(chance.choices(pieces, k=chance.randint(0, 6))) + "x" for _ in range(500)]
    database("create table t (n int, x text)")
    database("insert into t values " + ", ".join(f"({n}, '{text}')" for n, text in enumerate(texts)))
    result = gated(tmp_path, {"name": "n", "type": "integer"}, {"name": "x", "type": "string"})
    assert result.clean["x"].to_list() == texts


def test_a_time_belongs_to_its_day_in_the_contracts_zone(database, tmp_path):
    """Santiago's clocks went from 24:00 to 01:00 on 6 September 2026."""
    times = ["2026-09-05 03:59:59", "2026-09-05 04:00:00", "2026-09-06 03:59:59", "2026-09-06 04:00:00"]
    times += ["2026-09-07 02:59:59", "2026-09-07 03:00:00"]
    kind, offset = {"postgres": ("timestamptz", "+00"), "mariadb": ("timestamp", ""), "sqlite": ("text", "Z")}[
        database.kind
    ]
    database(f"create table t (n int, at {kind})")
    in_utc = "set time_zone = '+00:00'; " if database.kind == "mariadb" else ""
    database(in_utc + "insert into t values " + ", ".join(f"({n}, '{at}{offset}')" for n, at in enumerate(times)))
    expected = {4: [0], 5: [1, 2], 6: [3, 4], 7: [5]}

    with reading(tmp_path, "America/Santiago", day_column="at") as reader:
        assert {day.day: sums.rows for day, sums in reader.checksums(None).items()} == {4: 1, 5: 2, 6: 2, 7: 1}
        assert {day.day: sums.rows for day, sums in reader.checksums(date(2026, 9, 6)).items()} == {6: 2, 7: 1}
    columns = [{"name": "n", "type": "integer"}, {"name": "at", "type": "timestamp"}]
    for day, numbers in expected.items():
        result = gated(tmp_path, *columns, day=date(2026, 9, day), timezone="America/Santiago", day_column="at")
        assert result.clean["n"].to_list() == numbers


def test_a_time_with_no_offset_belongs_to_the_day_that_it_names(database, tmp_path):
    database(f"create table t (at {'datetime(6)' if database.kind == 'mariadb' else 'timestamp'})")
    database("insert into t values ('2026-08-04 00:00:00'), ('2026-08-04T23:59:59.999999'), ('2026-08-05 00:00:00')")
    column = {"name": "at", "type": "timestamp"}
    assert gated(tmp_path, column, day=date(2026, 8, 4), timezone="Asia/Kathmandu", day_column="at").rows == 2


UNDATED = {
    "postgres": {"timestamptz": "'infinity', '-infinity', '0044-03-15 BC'", "date": "'infinity', '0001-01-01'"},
    "mariadb": {"timestamp null": "0", "datetime": "0, '0001-01-01'", "date": "'2026-08-00'"},
    "sqlite": {"text": "'14/08/2026', '', '0000-00-00', '2026-02-30', '2026-08-04 24:30'", "int": "1785886200"},
}


@pytest.mark.parametrize("since", [None, date(2026, 7, 1)])
def test_rows_with_no_day_are_counted(database, tmp_path, since):
    for kind, values in UNDATED[database.kind].items():
        rows = [value for value in ["null", *values.split(", ")] if not (since and "02-30" in value)]
        database("drop table if exists t")
        database(f"create table t (at {kind})")
        database("insert into t values " + ", ".join(f"({value})" for value in rows))
        with reading(tmp_path, day_column="at") as reader:
            assert {day: sums.rows for day, sums in reader.checksums(since).items()} == {None: len(rows)}, kind


def test_the_checksum_changes_with_any_value_and_not_with_the_order(database, tmp_path):
    database("create table t (n int, amount decimal(9,2), a text, b text)")
    one, two = "(1, 1.5, 'a', null)", "(2, 2.5, 'b', null)"
    changes = ["(1, -1.5, 'a', null)", "(1, 1.5, 'A', null)", "(1, 1.5, 'a', '')", "(1, 1.5, null, 'a')"]
    tables = [f"{two}, {one}", f"{one}, {two}", "(1, 2.5, 'a', null), (2, 1.5, 'b', null)", f"{one}, {one}, {two}"]
    found = []
    for rows in [*tables, *(f"{change}, {two}" for change in changes)]:
        database("delete from t")
        database(f"insert into t values {rows}")
        with reading(tmp_path) as reader:
            found.append(reader.checksums(None)[None])
    assert found[0] == found[1]
    assert len(set(found)) == len(found) - 1


def test_odd_names_and_a_query_as_people_type_it(database, tmp_path):
    q = "`" if database.kind == "mariadb" else '"'
    database(f"create table {q}Sales 100%{q} ({q}it's, 5%{q} int, {q}select{q} date)")
    database(f"insert into {q}Sales 100%{q} values (1, '2026-08-04')")
    columns = [{"name": "it's, 5%", "type": "integer"}, {"name": "select", "type": "date"}]
    queries = [f"select * from {q}Sales 100%{q} where 'a' like 'a%'{end}" for end in (";\n", " -- all")]
    for keys in ({"table": "Sales 100%"}, *({"query": query} for query in queries)):
        assert gated(tmp_path, *columns, day=date(2026, 8, 4), day_column="select", **keys).accepted == 1
    with reading(tmp_path, table="Sales 100%") as reader:
        assert reader.definition().primary_key == []


@only("postgres", "mariadb")
def test_a_query_cannot_write(database, tmp_path):
    database("create table t (n int)")
    if database.kind == "postgres":
        database("create function bump() returns int language sql as 'insert into t values (1) returning 1'")
    else:
        database("create function bump() returns int begin insert into t values (1); return 1; end")
    with pytest.raises(SourceError, match=r"read.only|1792"):
        gated(tmp_path, {"name": "n", "type": "integer"}, query="select bump() as n")
    assert database("select count(*) from t") == [(0,)]


@only("postgres")
def test_a_row_policy_is_an_error_and_hides_no_row(database, tmp_path, monkeypatch):
    database("create table t (n int); insert into t values (1); alter table t enable row level security")
    database("create user clerk password 'for-the-clerk'; grant select on t to clerk")
    monkeypatch.setenv("SHOP_DB", database.server.url(database.name, "clerk", "for-the-clerk"))
    with pytest.raises(SourceError, match="row-level security"):
        gated(tmp_path, {"name": "n", "type": "integer"})


@only("postgres", "sqlite")
def test_an_error_quotes_no_value(database, tmp_path):
    database("create table t (email text); insert into t values ('ana@example.org')")
    value = "email::int" if database.kind == "postgres" else "json_extract('{}', email)"
    with pytest.raises(SourceError, match="says") as failure:
        gated(tmp_path, {"name": "n", "type": "integer"}, query=f"select {value} as n from t")
    assert "example.org" not in str(failure.value)


@pytest.fixture
def server_in_santiago(database):
    """Its sessions start four hours behind UTC, in August 2026."""
    if database.kind == "postgres":
        database(f"alter database {database.name} set timezone = 'America/Santiago'")
        yield
    else:
        database("set global time_zone = '-04:00'")
        yield
        database("set global time_zone = 'SYSTEM'")


@only("postgres", "mariadb")
def test_a_view_gives_the_times_that_it_gives_to_other_clients(database, server_in_santiago, tmp_path):
    instant = "to_timestamp" if database.kind == "postgres" else "from_unixtime"
    kind = "timestamptz" if database.kind == "postgres" else "timestamp(2) null"
    database(f"create table sales (at {kind}); insert into sales values ({instant}(1785895200.25))")
    database("create view t as select at, cast(at as date) as day from sales")
    assert database("select day from t") == [(date(2026, 8, 4),)]
    columns = [{"name": "at", "type": "timestamp"}, {"name": "day", "type": "date"}]
    for timezone, day in (("UTC", date(2026, 8, 5)), ("America/Santiago", date(2026, 8, 4))):
        result = gated(tmp_path, *columns, day=day, timezone=timezone, day_column="at")
        assert [tuple(map(str, row)) for row in result.clean.rows()] == [
            ("2026-08-05 02:00:00.250000+00:00", "2026-08-04")
        ]


@only("postgres", "mariadb")
def test_the_servers_time_zone_moves_no_instant(database, server_in_santiago, tmp_path):
    test_a_value_arrives_exactly_or_is_held(database, tmp_path)
    database("drop table t")
    test_a_time_belongs_to_its_day_in_the_contracts_zone(database, tmp_path)
    test_rows_with_no_day_are_counted(database, tmp_path, date(2026, 7, 1))


@only("postgres")
def test_a_change_that_the_columns_collation_ignores_changes_the_checksum(database, tmp_path):
    database("create collation loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false)")
    database("create table t (a text collate loose, b char(4) collate loose); insert into t values ('pena', 'pena')")
    found = set()
    for change in ("a = a", "a = 'Peña'", "b = 'Peña'"):
        database(f"update t set {change}")
        with reading(tmp_path) as reader:
            found.add(reader.checksums(None)[None])
    assert len(found) == 3


@only("mariadb")
def test_the_servers_limit_on_a_select_cuts_no_extract(database, tmp_path):
    database("create table t (n int); insert into t values (1), (2), (3); set global sql_select_limit = 2")
    try:
        assert gated(tmp_path, {"name": "n", "type": "integer"}).rows == 3
    finally:
        database("set global sql_select_limit = default")


@only("mariadb")
def test_a_change_in_a_row_longer_than_a_packet_changes_the_checksum(database, tmp_path):
    """A function whose result would be longer gives NULL, with only a warning."""
    database("create table t (n int, a longblob, b longtext)")
    database("insert into t values (1, repeat('x', 600000), repeat('x', 600000))")
    database("set global max_allowed_packet = 1048576")
    try:
        found = set()
        for n in (1, 2):
            database(f"update t set n = {n}")
            with reading(tmp_path) as reader:
                found.add(reader.checksums(None)[None])
    finally:
        database("set global max_allowed_packet = default")
    assert len(found) == 2


@only("mariadb")
def test_text_that_only_mysql_takes_for_utf8_is_refused_with_its_cause(database, tmp_path):
    """Old Java clients stored an emoji as two surrogates."""
    database("create table t (x varchar(9) charset utf8mb3); insert into t values (x'EDA0BDEDB880')")
    with pytest.raises(UnreadableError, match="not valid UTF-8"):
        gated(tmp_path, {"name": "x", "type": "string"})


@only("mariadb")
def test_a_missing_certificate_file_is_named(database, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_DB", f"{database.url}?ssl_ca={tmp_path}/gone.pem")
    with pytest.raises(SourceError, match="ssl_ca"):
        gated(tmp_path, {"name": "n", "type": "integer"})


@only("mariadb")
def test_a_full_disk_is_not_blamed_on_the_database(database, tmp_path):
    database("create table t (n int)")
    with pytest.raises(OSError, match="No space left"), reading(tmp_path) as reader:
        reader.extract(None, Path("/dev/full"), lambda _: False)


@only("postgres")
def test_libpqs_variables_give_what_the_url_leaves_out(database, tmp_path, monkeypatch):
    database("create table t (n int)")
    monkeypatch.setenv("SHOP_DB", f"postgresql://{HOST}:{database.server.port}/{database.name}")
    monkeypatch.setenv("PGUSER", "kiosko")
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    with reading(tmp_path) as reader:
        assert reader.column_names() == ["n"]


def test_a_refusal_in_the_servers_own_encoding_is_explained(tmp_path, monkeypatch):
    """Until the login succeeds, PostgreSQL ignores client_encoding. On Windows in Spanish it answers in Latin-1."""
    error = "SFATAL\0C28P01\0Mla autentificación password falló\0\0".encode("latin-1")

    def refuse(listener):
        with listener.accept()[0] as client:
            client.recv(1024)
            client.sendall(b"E" + (len(error) + 4).to_bytes(4) + error)

    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(target=refuse, args=[listener], daemon=True).start()
        address = f"{HOST}:{listener.getsockname()[1]}"
        monkeypatch.setenv("SHOP_DB", f"postgresql://ana:hunter2@{address}/shop?sslmode=disable&gssencmode=disable")
        with pytest.raises(SourceError, match="password fall"):
            gated(tmp_path, {"name": "n", "type": "integer"})


@only("postgres")
def test_bigints_whose_halves_are_equal_have_other_checksums_and_a_record_is_json(database, tmp_path):
    sums = []
    for number in (0, 4294967297):
        with reading(tmp_path, query=f"select {number}::bigint as n") as reader:
            sums.append(reader.checksums(None))
    assert sums[0] != sums[1]
    rows = gated(tmp_path, {"name": "r", "type": "json"}, query="select row(1, 'a') as r").clean
    assert rows["r"].to_list() == ['{"f1":1,"f2":"a"}']


@pytest.mark.parametrize("kind", ["real", "double precision", "int", "bigint", "decimal(9, 2)", "varchar(5)"])
def test_null_and_zero_have_other_checksums(database, tmp_path, kind):
    database(f"create table t (id int, x {kind})")
    database("insert into t values (1, null)")
    with reading(tmp_path) as reader:
        before = reader.checksums(None)
    database("update t set x = '0'")
    with reading(tmp_path) as reader:
        assert reader.checksums(None) != before


@only("postgres")
def test_a_lone_column_has_the_text_that_it_has_beside_others(database, tmp_path):
    rows = gated(tmp_path, {"name": "ip", "type": "string"}, query="select '10.0.0.1'::inet as ip").clean
    assert rows["ip"].to_list() == ["10.0.0.1"]


@only("mariadb")
def test_a_missing_timestamp_stays_missing_in_oracle_mode(database, tmp_path):
    database("create table t (id int, at timestamp null); insert into t values (1, null)")
    with reading(tmp_path) as reader:
        reader.rows("set sql_mode = 'ORACLE'")
        reader.extract(None, tmp_path / "t.csv", lambda _: False)
    assert (tmp_path / "t.csv").read_text().splitlines() == ['"id","at"', '"1",""']


@only("sqlite")
@pytest.mark.parametrize(
    "text", ["2026-08-04 10:00:00.000 +00:00", "2026-08-03 23:00:00.5 -02:00", "2026-08-04t10:00z"]
)
def test_a_time_has_its_day_however_its_zone_is_written(database, tmp_path, text):
    database(f"create table t (at text); insert into t values ('{text}')")
    assert gated(tmp_path, {"name": "at", "type": "string"}, day=date(2026, 8, 4), day_column="at").rows == 1


@only("mariadb")
def test_a_date_with_a_zero_day_is_in_no_days_extract(database, tmp_path):
    database("create table t (at date); insert into t values ('2026-01-31'), ('2026-02-00')")
    assert gated(tmp_path, {"name": "at", "type": "date"}, day=date(2026, 1, 31), day_column="at").rows == 1


@only("mariadb")
def test_a_day_that_its_month_lacks_is_in_no_days_extract(database, tmp_path):
    database("create table t (at date)")
    database("set statement sql_mode = 'ALLOW_INVALID_DATES' for insert into t values ('2026-02-28'), ('2026-02-30')")
    assert gated(tmp_path, {"name": "at", "type": "date"}, day=date(2026, 2, 28), day_column="at").rows == 1


@only("mariadb")
@pytest.mark.parametrize(
    ("query", "setting"),
    [
        (
            "with recursive r as (select 1 n union select n + 1 from r where concat(n, 'x') < 2000) select n from r",
            "iterations",
        ),
        ("select group_concat(repeat(a, 600000)) as n from t", "group_concat_max_len"),
    ],
)
def test_a_result_that_the_server_cuts_short_is_refused(database, tmp_path, query, setting):
    database("create table t (a text); insert into t values ('a'), ('b')")
    for read in (lambda reader: reader.checksums(None), lambda reader: reader.extract(None, tmp_path / "x", bool)):
        with pytest.raises(SourceError, match=setting), reading(tmp_path, query=query) as reader:
            read(reader)
