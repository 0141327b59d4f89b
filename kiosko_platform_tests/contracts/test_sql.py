"""Lineage and tenancy, held against what DuckDB itself computes when an input changes."""

from collections import Counter

import duckdb
import pytest
import sqlglot

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.model import Model
from kiosko_platform.contracts.sql.dialect import quoted
from kiosko_platform.contracts.sql.lineage import ColumnRef
from kiosko_platform.contracts.sql.literals import harmless_numbers, without_literals
from kiosko_platform.contracts.sql.parsing import folded, parse_query, tables_read
from kiosko_platform.contracts.sql.scope import SHARED, tenancy
from kiosko_platform.contracts.tables import dataset_table, model_table
from kiosko_platform.errors import KioskoError
from kiosko_platform.governance.column_fingerprints import ColumnFingerprints

DATA = {
    "people": {
        "id": [1, 2, 3, 4],
        "email": ["a@x", "b@x", "c@y", "d@z"],
        "Full Name": ["Al B", "Bo C", "Cy D", "Di E"],
        "doc": ['{"a": "p"}', '{"a": "q"}', '{"a": "r"}', '{"a": "s"}'],
        "age": [30, 41, 52, 63],
    },
    "sales": {
        "sale": [1, 2, 3, 4, 5, 6],
        "store": ["A", "B", "A", "B", "A", "B"],
        "id": [1, 1, 2, 3, 4, 2],
        "amount": [10, 25, 30, 45, 50, 65],
    },
    "refunds": {"store": ["A", "B", "B", "A"], "sale": [1, 2, 3, 9], "paid": [5, 6, 7, 8]},
    "shops": {"store": ["A", "B", "C"], "city": ["Lima", "Quito", "Cusco"]},
}
TENANTS = {"people": SHARED, "shops": SHARED, "sales": frozenset(["store"]), "refunds": frozenset(["store"])}

ORDINARY = """
select * from people;
select id, email as contact from people; -- a comment
/* first */ select ID, "full name" as "Who", People.Email from PEOPLE -- last
from people
from people select email
select p.* from people p
select * exclude (email) from people
select * exclude ("Full Name") replace (upper(email) as doc) from people
select * rename (email as contact) from people
select * rename (email as doc, doc as email) from people
select contact: email, n: age + 1 from people
select email || '/' || "Full Name" as both_, length(email) as n from people
select case when email like 'a%' then 1 else 0 end as flag from people
select upper(email) as loud, loud || '!' as louder from people
select email as age, age + 1 as next from people
select age as email, email || 'x' as other from people
select email, amount from people join sales using (id)
select * from people join sales using (id)
select * from sales left join people using (id) left join shops using (store)
select * from people full join sales using (id)
select * from sales natural join shops
select p.email, s.amount from people p, sales s where p.id = s.id
select email, amount from (people p join sales s on p.id = s.id)
select email from people semi join sales using (id)
select * from people p anti join refunds r on p.id = r.sale
select s.sale, r.paid from sales s asof join refunds r on s.store = r.store and s.sale >= r.sale
select email, city from people positional join shops
with a as (select email as e, id from people), b as (select e as f, id from a) select * from b
with a(x, y) as (select email, age from people) select y, x from a
with a(email, age) as (select age, email from people) select age from a
with a(x) as (select * from people) select x, email from a
with people as (select email as id from people) select id from people
with a as materialized (select email from people) select l.email as x, r.email as y from a l, a r
select * from (with a as (select email from people) select * from a)
select x, y from (select email, age from people) t(x, y)
select x from (select email from people union select city from shops) t(x)
select * from (select * from (select email as e from people))
select count(*) as n from (select distinct lower(email) from people)
(select email from people)
(select email from people) order by 1 limit 2
select email from people union all select city from shops
select city, store from shops union select email, doc from people order by 1
(select city from shops) union all (select email from people) union all (select doc from people)
select email as a, doc as b from people union all by name select city as b, store as c from shops
select * from shops join refunds using (store) union all select email, doc, id, age from people
select * from refunds join shops using (store) union all select email, id, age, doc from people
select * from refunds right join shops using (store) union all select email, id, age, doc from people
select * exclude (store) from refunds natural join shops union all select id, age, doc from people
select id from people intersect select sale from sales
select id from people except select sale from refunds
select sale, (select max(email) from people p where p.id = s.id) as e from sales s
select (select email) as e from people
select (select city || email from shops order by 1 limit 1) as e from people
select sale, exists (from people p where p.id = s.id and age > 40) as old from sales s
select sale, id in (select id from people where age > 40) as old from sales
select sale from sales where id in (select id from people where email like '%x')
select sale, e from sales s, lateral (select email as e from people p where p.id = s.id)
select sale, t.e from sales s left join lateral (select email from people p where p.id = s.id) t(e) on true
select id, lag(email) over (order by age) as before from people
select id, rank() over w as r from people window w as (order by email desc)
select id, sum(age) over w2 as r from people window w as (partition by email), w2 as (w order by id)
select * from sales qualify row_number() over (partition by store order by amount desc) = 1
select sale, row_number() over (order by amount) as n from sales qualify n < 3
select store, sum(amount) as total, count(*) as n from sales group by all order by all
select store, sum(amount) as total from sales group by 1 having total > 5 order by total desc
select store, sum(amount) as total from sales group by rollup (store)
select upper(store) as s, count(distinct id) filter (where amount > 20) as n from sales group by s
select string_agg(email, ',' order by age) as every, arg_max(email, age) as e, list(doc order by id) as l from people
select percentile_cont(0.5) within group (order by age) as middle, count() as n from people
select distinct on (store) store, amount from sales order by store, amount
select list_transform(string_split(email, '@'), lambda x: upper(x)) as parts from people
select list_transform([1, 2], lambda x: email || x) as l from people
select list_transform([doc], lambda email: email || 'x') as l from people
select list_filter(string_split(email, '@'), lambda part: part <> 'x') as part from people
select list_reduce([age, id], lambda a, b: a + b) as a from people
select [upper(x) for x in string_split(email, '@') if x <> 'x'] as l from people
select id, unnest(string_split(email, '@')) as part from people
select id, part from people, unnest(string_split(email, '@')) t(part)
select id, t.* from people cross join unnest(string_split(email, '@')) as t(part)
select id, n from people, generate_series(1, age // 20) g(n)
select {'e': email, 'n': age} as s, struct_pack(email := doc) as t, [email, doc] as l from people
select s.e from (select {'e': email} as s from people)
select doc ->> 'a' as a, doc -> '$.a' as b, json_extract_string(doc, '$.a') as c from people
select upper(doc ->> 'a') as a, coalesce(doc -> 'a', '1') as b from people
select email.upper() as a, "Full Name".lower().replace(' ', '') as b, p.doc.length() as c from people p
select email[1:2] as a, substring(email from 2 for 1) as b, position('x' in email) as c from people
select trim(both 'a' from email) d from people
select age::varchar as a, try_cast(email as int) as b, date '2026-01-01' + interval (age) day as c from people
select extract(year from make_date(age::int, 1, 1)) as y, date_trunc('month', make_date(id::int, 1, 2)) as m from people
select format('{}', email) as a, md5(email) as b, if(age > 40, email, doc) as c, email collate nocase as d from people
select email, label from people join (values (1, 'one'), (2, 'two')) v(id, label) using (id)
select * from range(3), generate_series(1, 2)
select d::date as day from generate_series(date '2026-01-01', date '2026-01-03', interval 1 day) t(d)
select id, x from (select id, unnest([email, doc]) as x, 1 from people), range(2)
select n from range(200) r(n) join people on age = n
select n from (select unnest(range(200)) as n) where n in (select age from people)
select id as "select", email as "from" from people
with p as (select city as email from shops) select (select p.email) as x from people p
select x, n from people, unnest(string_split(email, '@')) with ordinality t(x, n)
select count(*) as n from (select unnest(range(age)) from people)
select count(*) as n from (select regexp_split_to_table(email, ' ') as part from people)
select id from (select id, email from people union all select id, doc from people order by email limit 1)
select id from (select email, id from people order by all offset 3)
select * from ((select city from shops) limit (select min(age) // 18 from people))
select sale, n from sales s, lateral (select row_number() over (order by age) as n from people p where p.id = s.id)
select sale, (select count(*) from refunds r where r.store = s.store and r.paid < s.amount) as n from sales s
select sale from sales s where (sale, store) not in (select sale, store from refunds)
select s.sale, paid from sales s left join refunds r on r.store = s.store and r.paid + s.amount > 20
select store, grouping(store) as g, median(amount) as m from sales group by grouping sets ((store), ())
select date_trunc('week', to_timestamp(age)) as a, strftime(to_timestamp(age) at time zone 'UTC', '%S') as b from people
select list_transform([1], lambda x: list_transform([2], lambda y: email || x || y)) as l from people
""".strip().splitlines()

UNTRACEABLE = """
select to_json(p) as j from people p
select people as j from people
select x from (select p as x from people p)
select #2 as x from people
select struct_pack(*columns(*)) as s from people
select columns('e.*') from people
select [p.*] as l from people p
select * from read_parquet('data/x.parquet')
select * from 'people.csv'
select * from query_table('people')
select * from query('from people')
select * from main.people
select * from people t(a, b)
select upper(email) from people
select email, email from people
select * from people join sales on true
select u from (select unnest({'u': email}), 1 as u from people)
select y from (select unnest({'a': 1, 'b': email}) as z, 2 as w from people) t(x, y)
select "upper(email)" as x from (select upper(email), 1 as "upper(email)" from people)
with recursive r as (select 1 as n union all select n + 1 from r where n < 3) select * from r
select y from (select unlist({'a': 1, 'b': email}) as z, 2 as w from people) t(x, y)
select current_user as x from (select email as current_user from people)
select date_trunc(unit, date '2026-03-04') as x from (select if(age > 40, 'year', 'month') as unit from people)
select b from (select * from shops union all by name select email as city, doc as store from people) t(a, b)
select store from (select email as store from people) a, shops b join refunds c using (store)
with p as (select city as email from shops) select x from people p, lateral (select p.email as x)
pivot people on email using count(*)
select * from (unpivot people on email, doc)
select * from (summarize people)
select $1 as x from people
select 1 as a from people; select email from people
select email into copied from people
delete from people
with x as (copy people to 'people.csv') select 1 as a from x
with x as (delete from people returning email) select email from x
select nothing from people
select from where
-- nothing
""".strip().splitlines()

# Either answer is safe for these, as long as what loads is traced truly.
ODD = """
select * like '%mail' from people
select * ilike 'E%' from people
select * similar to 'e.*' from people
select (select email from (select email::varchar from (select city as email from shops)) limit 1) as x from people
select p.email as x from (select {'email': doc} as p, email from people) p
select p.doc as x from (select {'doc': email} as p from people) p
select list_transform([{'email': 'x'}], lambda p: p.email) as l from people p
select list_transform([{'z': 'x'}], lambda p: p.email) as l from people p
select list_transform([1], x -> email) as l from people
select (select e) as x from (select email as e from people)
select email as e, (select e) as x from people
select 1 as email, (select email) as x from people
select unnest as x from people, unnest([email])
select t as x from people, unnest([email]) t
select * from people, unnest([email])
select * from (values (1)) v(a), lateral (select email from people)
select x from people, (values (email)) v(x)
select x from people, lateral (values (email)) v(x)
select x from (values ((select max(email) from people))) v(x)
select x from unnest((select list(email) from people)) t(x)
select n from range((select max(age) from people)) t(n)
select email_1 as x from (select * from people a, people b)
select doc.a as x from people
select count(p) as n, max(p.email) as m from people p
select * replace (email as id) from people join sales using (id)
select s.* from (select {'e': email} as s from people)
select e'a\\'' || email as x, $$'$$ || doc as y from people
select 1 /* /* */ as a, 2 */ as b, email from people
select a from (select 1 as a) t, people order by email limit (select min(id) from people)
with a as (select * from b), b as (select email from people) select * from a
select sale, e from sales s, (select email as e from people p where p.id = s.id)
select list_transform([doc], lambda x: x.upper() || email.lower()) as l from people
select list_transform([1], lambda doc: doc) || [doc.length()] as l from people
select coalesce(doc -> ('$.' || email), '1') as x from people
select alias.e as x, email as e from people
""".strip().splitlines()

SCOPED = """
select * from sales
select store as shop, amount * 2 as twice from sales where amount > 10 order by 2
select store, sum(amount) as total from sales group by all
select store, id, count(*) as n from sales group by 1, 2 having count(*) > 0
select distinct store, id from sales
select distinct on (store) store, amount from sales order by store, amount
select * from sales join people using (id)
select * from sales left join shops using (store)
select * from sales join refunds using (store, sale)
select * from sales left join refunds using (store, sale)
select * from sales right join refunds using (store, sale)
select * from sales full join refunds using (store, sale)
select s.store, r.store as a, paid from sales s left join refunds r on s.store = r.store and s.sale = r.sale
select s.store, paid from sales s, refunds r where s.store = r.store
select store, count(sale) as n from shops left join sales using (store) group by store
select h.store, city, sum(amount) as total from sales s join shops h on h.store = s.store group by all
select * from sales semi join refunds using (store, sale)
select * from sales s anti join refunds r on s.store = r.store and s.sale = r.sale
select * from sales semi join people using (id)
select s.store, r.paid from sales s asof join refunds r on s.store = r.store and s.sale >= r.sale
select store, sum(amount) over (partition by store order by sale) as running from sales
select store, sum(amount) over w as running from sales window w as (partition by store order by sale)
select * from sales qualify row_number() over (partition by store order by amount) = 1
select * from sales where id in (select id from people where age > 35)
with t as (select store, sum(amount) as total from sales group by store) select * from sales join t using (store)
with t(id, store) as (select store, id from sales) select * from t
select * from (select store, id from sales) t(id, store)
select store, amount from sales union all select store, -paid from refunds
(select store, amount from sales) union (select store, paid from refunds) union (select store, 0 from sales)
select store, amount from sales union all by name select paid, store from refunds
select store, sale from sales except select store, sale from refunds
select store, n from sales, unnest([amount, id]) t(n)
(select * from sales)
""".strip().splitlines()

MIXED = """
select sum(amount) as total from sales
select id, sum(amount) as total from sales group by id
select 'A' as store, sum(amount) as total from sales
select min(store) as store, sum(amount) as total from sales
select store, sum(amount) as total from sales group by cube (store)
select store, amount / sum(amount) over () as share from sales
select store, sum(sum(amount)) over () as total from sales group by store
select store, rank() over w as r from sales window w as (order by amount)
select * from sales qualify rank() over (order by amount) < 3
select store, (select sum(amount) from sales) as total from sales
select * from sales where amount > (select avg(amount) from sales)
select * from sales order by amount limit 2
select * from ((select * from sales) order by amount limit 2)
(select * from sales) order by amount limit 2
select * from sales using sample 2
with t as (from sales) select * from t tablesample (2 rows)
with t as (from sales) select store, n from shops, lateral (select sum(amount) as n from t)
select * from shops h asof join sales s on h.city >= s.store
select * from (select * from sales) t tablesample (2 rows)
select distinct on (id) store, amount from sales order by id, amount
select s.store, paid from sales s join refunds r using (sale)
select s.store, paid from sales s join refunds r on s.store = r.store or s.sale = r.sale
select s.store, paid from sales s positional join refunds r where s.store = r.store
select s.store, paid from sales s asof join refunds r on s.sale >= r.sale where s.store = r.store
select * from sales anti join refunds using (sale)
select * from shops semi join sales on amount > 60
select * from shops semi join (select sum(amount) as n from sales) on n > 60
select * from sales, (shops h semi join refunds r on paid > 7)
select * from sales semi join (from refunds) r using (sale)
select store, total from sales, (select sum(amount) as total from sales)
select store, total from sales, lateral (select sum(paid) as total from refunds)
select store, total from shops, lateral (select sum(paid) as total from refunds)
select store, n from shops, unnest((select list(paid) from refunds)) t(n)
select store, n from shops, range((select max(paid) from refunds)) t(n)
select store, n from shops, (values ((select max(paid) from refunds))) t(n)
select store, paid from shops, (sales s join refunds r using (store, sale)) j
select h.store, amount from shops h, sales
select s.store, sum(amount) over (partition by r.store) as t from sales s left join refunds r using (store, sale)
select coalesce(s.store, h.store) as store from shops h left join sales s on s.amount > 60
select store, amount from sales union all select 'A', sum(amount) from sales
select store, amount from sales union all select store, paid from refunds order by 2 limit 3
select * replace ('A' as store) from sales
select city from shops order by (select sum(amount) from sales) limit 1
select store from shops union select store from shops limit (select count(*) from sales)
""".strip().splitlines()


def _type(values):
    return "integer" if isinstance(values[0], int) else "string"


TABLES = {
    name: dataset_table(
        Contract(dataset=name, owner="a", schema=[{"name": c, "type": _type(v)} for c, v in columns.items()]), name
    )
    for name, columns in DATA.items()
}


def filled(data):
    connection = duckdb.connect(config={"threads": 1})
    for table, columns in data.items():
        cells = ", ".join(f"unnest({v!r})::{TABLES[table].columns[c].sql_type} {quoted(c)}" for c, v in columns.items())
        connection.execute(f"create table {table} as select {cells}")
    return connection


def changed(table, column, only=None):
    """The data with other values in one column, in the opposite order, and perhaps for one store only."""
    values = DATA[table][column]
    new = [100 - v if isinstance(v, int) else f'{{"a": "{99 - n} @ new"}}' for n, v in enumerate(values)]
    if only:
        new = [a if workspace == only else b for a, b, workspace in zip(new, values, DATA[table]["store"], strict=True)]
    return DATA | {table: DATA[table] | {column: new}}


@pytest.fixture(scope="module")
def worlds():
    """The data as it is, and with each column changed."""
    return {None: filled(DATA)} | {ColumnRef(t, c): filled(changed(t, c)) for t in DATA for c in DATA[t]}


@pytest.fixture(scope="module")
def other_tenants():
    """Worlds in which store B's rows are different or gone, and store A's are the same."""
    scoped = ("sales", "refunds")
    found = [filled(changed(t, c, only="B")) for t in scoped for c in DATA[t] if c != "store"]
    return [*found, *(filled(DATA).execute(f"delete from {table} where store = 'B'") for table in scoped)]


@pytest.fixture(scope="module")
def load():
    binder = duckdb.connect(config={"enable_external_access": False})

    def loaded(sql):
        query = parse_query(sql)
        if unknown := set(tables_read(query)) - set(TABLES):
            raise KioskoError(f"there is no table {unknown}")
        inputs = {name: TABLES[name] for name in tables_read(query)}
        return model_table("m", "m.yaml", Model(query=sql), query, inputs, binder)

    return loaded


def values_of(connection, sql):
    result = connection.sql(sql)
    rows = result.fetchall()
    return {name: Counter(repr(row[n]) for row in rows) for n, name in enumerate(result.columns)}


def assert_traced_truly(table, sql, worlds):
    before = values_of(worlds[None], sql)
    for ref, world in worlds.items():
        if not ref or ref.table not in table.inputs:
            continue
        for name, after in values_of(world, sql).items():
            if ref in table.columns[name].sources:
                continue
            if ref not in table.filters:
                assert after == before[name], f"{name} depends on {ref}"
            if ref in (disclosure.about for disclosure in table.disclosures):
                continue
            for value in after:  # What passes on no protection shows its own values nowhere.
                assert value not in map(repr, changed(*ref)[ref.table][ref.column]), f"{name} shows {ref}"


@pytest.mark.parametrize("sql", ORDINARY + SCOPED)
def test_ordinary_sql_loads_and_only_traced_outputs_change(sql, load, worlds):
    assert_traced_truly(load(sql), sql, worlds)


@pytest.mark.parametrize("sql", ODD)
def test_odd_sql_is_traced_truly_or_refused(sql, load, worlds):
    try:
        table = load(sql)
    except KioskoError:
        return
    assert_traced_truly(table, sql, worlds)
    tenancy(table.query, TENANTS)


@pytest.mark.parametrize("sql", UNTRACEABLE)
def test_what_cannot_be_traced_is_refused(sql, load):
    with pytest.raises(KioskoError):
        load(sql)


def test_a_column_has_no_more_sources_than_it_needs(load):
    table = load(
        "select id, upper(email) as loud, sum(amount) over (partition by store) as total, 1 as one, count(*) over () n "
        "from people p join (select * exclude (id), id as buyer from sales) on buyer = p.id where age > 3"
    )
    assert {name: list(map(str, column.sources)) for name, column in table.columns.items()} == {
        "id": ["people.id"],
        "loud": ["people.email"],
        "total": ["sales.amount", "sales.store"],
        "one": ["people.*", "sales.*"],
        "n": ["people.*", "sales.*"],
    }


@pytest.mark.parametrize("sql", SCOPED)
def test_a_tenants_rows_do_not_change_with_another_tenants_input(sql, load, worlds, other_tenants):
    table = load(sql)
    names = tenancy(table.query, TENANTS)
    assert names

    def own_rows(connection, name):
        result = connection.sql(sql)
        at = [folded(column) for column in result.columns].index(name)
        return Counter(repr(row) for row in result.fetchall() if row[at] == "A")

    seen = [own_rows(world, name) for name in names for world in (worlds[None], *other_tenants)]
    assert seen[0]
    assert all(rows == seen[0] for rows in seen)


@pytest.mark.parametrize("sql", MIXED)
def test_a_figure_across_tenants_is_no_tenants_own(sql, load):
    try:
        table = load(sql)
    except KioskoError:
        return
    assert tenancy(table.query, TENANTS) is None


@pytest.mark.parametrize("sql", ORDINARY)
def test_a_query_is_shared_just_when_all_its_tables_are(sql, load):
    table = load(sql)
    assert (tenancy(table.query, TENANTS) == SHARED) == all(TENANTS[name] == SHARED for name in table.inputs)


def test_a_constant_that_is_not_a_number_is_traced(load):
    assert list(load("select -(id * 'nan'::double) as x from sales").columns) == ["x"]


def test_a_stored_result_no_longer_fits_once_its_rows_are_chosen_otherwise(load):
    across, within = (
        load(f"select s.store, paid from sales s join refunds r on s.sale = r.sale {more}")
        for more in ("", "and s.store = r.store")
    )
    assert across.origins["paid"] != within.origins["paid"]
    assert load("select sale from sales").origins["sale"] == load("select sale, id from sales").origins["sale"]


@pytest.mark.parametrize("sql", ORDINARY + SCOPED)
def test_each_column_of_ordinary_sql_has_a_fingerprint_of_its_own_and_the_sql_can_be_shown(sql, load):
    model = load(sql)
    fingerprints = ColumnFingerprints(TABLES | {"m": model}, {})
    assert len({fingerprints.of("m", name) for name in (None, *model.columns)}) == len(model.columns) + 1
    inputs = {name: list(TABLES[name].columns) for name in model.inputs}
    harmless = harmless_numbers(sql, model.query.expression, inputs, ())
    assert sqlglot.parse_one(without_literals(sql, harmless.__contains__), read="duckdb")
