"""What people have built on Kiosko's tables in PostgreSQL: views, foreign keys, indexes and constraints."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import psycopg2
from psycopg2 import errors

from kiosko_platform.contracts.sql.dialect import quoted
from kiosko_platform.errors import KioskoError

_IDENTITY = """select case when indisreplident then format('using index %%I', own.relname) else 'default' end
               from pg_index join pg_class own on own.oid = indexrelid join pg_class tbl on tbl.oid = indrelid
               where indrelid = %s::regclass and (indisreplident or (indisprimary and tbl.relreplident = 'd'))"""
_UNFIT = (
    psycopg2.ProgrammingError,
    psycopg2.DataError,
    psycopg2.IntegrityError,
    psycopg2.NotSupportedError,
    errors.ProgramLimitExceeded,
    errors.RaiseException,
)


@dataclass(frozen=True)
class Dependents:
    run: Callable[..., list[Any]]
    """Runs a statement in the caller's transaction."""

    def materialized_views(self, tables: list[str]) -> list[str]:
        """Those on these tables, directly or through other views or a parent table."""
        found = self.run(
            """with recursive reads (reader, source) as (
                   select ev_class, refobjid from pg_depend
                   join pg_rewrite on pg_rewrite.oid = objid and classid = 'pg_rewrite'::regclass
                   union all
                   select inhparent, inhrelid from pg_inherits),
               reached (oid) as (
                   select to_regclass(path)::oid from unnest(%s::text[]) path
                   union
                   select reader from reached join reads on source = oid)
               select oid::regclass::text from reached join pg_class using (oid) where relkind = 'm' order by 1""",
            tables,
        )
        return [name for (name,) in found]

    def readers(self, table: str, column: str | None) -> list[str]:
        """What keeps the table, or this column, from being dropped. To try that would make its readers wait."""
        found = self.run(
            """with dependent as (
                   select classid, objid, objsubid, deptype from pg_depend
                   left join pg_attribute on (attrelid, attnum) = (refobjid, refobjsubid)
                   where (refclassid, refobjid) = ('pg_class'::regclass, %s::regclass)
                       and coalesce(%s, '') in ('', attname))
               select distinct case when rulename = '_RETURN' then pg_describe_object('pg_class'::regclass, ev_class, 0)
                   else pg_describe_object(classid, objid, objsubid) end
               from dependent left join pg_rewrite on (classid, objid) = ('pg_rewrite'::regclass, oid)
               where (classid, objid) not in (select classid, objid from dependent where deptype <> 'n') order by 1""",
            table,
            column,
        )
        [(path,)] = self.run("select %s::regclass::text", table)
        dropped = f"column {column} of table {path}" if column else f"table {path}"
        return [f"{name} depends on {dropped}" for (name,) in found]

    def obstacle(self, table: str) -> str | None:
        """What would have a DELETE from the table change another table, or leave rows in silence."""
        sql = "select min(conname) from pg_constraint where confrelid = %s::regclass and confdeltype in ('c', 'n', 'd')"
        if key := self.run(sql, table)[0][0]:
            return f"the foreign key {key}"
        children = "select min(inhrelid::regclass::text) from pg_inherits where inhparent = %s::regclass"
        if child := self.run(children, table)[0][0]:  # Whoever reads the table gets its rows too.
            return f"the child table {child}"
        return "its forced row-level security" if self.has_row_security(table) else None

    def may_keep_rows(self, table: str) -> bool:
        """A trigger or a rule can cancel a DELETE with no error."""
        return bool(
            self.run("select relhastriggers or relhasrules from pg_class where oid = %s::regclass", table)[0][0]
        )

    def has_row_security(self, table: str) -> bool:
        return bool(self.run("select row_security_active(%s)", table)[0][0])

    @contextmanager
    def past_row_security(self, table: str) -> Iterator[None]:
        """No policy may keep rows that must go. After an error, the caller's rollback forces it again."""
        if is_forced := self.has_row_security(table):
            self.run(f"alter table {table} no force row level security")
        yield
        if is_forced:
            self.run(f"alter table {table} force row level security")

    def policy_on(self, table: str, column: str) -> str | None:
        """A row policy may let every row through once its column is masked, or emptied to make way for a new one."""
        sql = """with recursive reached (class, id, part) as (
                     select 'pg_class'::regclass::oid, attrelid, attnum::int from pg_attribute
                     where attrelid = %s::regclass and attname = %s
                     union  -- Through views, generated columns and SQL functions.
                     select case when coalesce(ev_class, adrelid) is null then classid else 'pg_class'::regclass end,
                         coalesce(ev_class, adrelid, objid), coalesce(adnum, objsubid)
                     from reached join pg_depend on (refclassid, refobjid) = (class, id) and part in (0, refobjsubid)
                     left join pg_rewrite r on (classid, objid, rulename) = ('pg_rewrite'::regclass, r.oid, '_RETURN')
                     left join pg_attrdef d on (classid, objid) = ('pg_attrdef'::regclass, d.oid))
                 select min(polname) from pg_policy
                 where ('pg_policy'::regclass, oid) in (select class, id from reached)
                     -- No dependency is recorded for the whole row, which is column 0 of a parsed expression.
                     or (polrelid = %s::regclass and strpos(polqual::text, ':varattno 0 ') > 0)"""
        return self.run(sql, table, column, table)[0][0]

    def is_required(self, table: str, column: str) -> bool:
        sql = "select from pg_attribute where attrelid = %s::regclass and attname = %s and attnotnull"
        return bool(self.run(sql, table, column))

    def lift_off(self, table: str, column: str) -> dict[str, str]:
        """Drop the indexes and constraints on a column. Return the statement that makes each again, by its name."""
        found = self.run(
            """with dependent as (
                   select attrelid as own, attnum, classid, objid from pg_attribute
                   join pg_depend on (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, attrelid, attnum)
                   where attrelid = %s::regclass and attname = %s)
               select conname::text, format('alter table %%s drop constraint %%I', own::regclass, conname),
                   format('alter table %%s add constraint %%I %%s', own::regclass, conname, pg_get_constraintdef(oid))
               from dependent join pg_constraint on conrelid = own and contype <> 'n' and conparentid = 0 and case
                   when contype = 'f' then oid = objid and attnum = any(conkey)
                   else (classid, objid) in (('pg_constraint'::regclass, oid), ('pg_class'::regclass, conindid)) end
               union
               select objid::regclass::text, 'drop index ' || objid::regclass, pg_get_indexdef(objid)
               from dependent join pg_index on indexrelid = objid and classid = 'pg_class'::regclass
               where not indisexclusion""",
            table,
            column,
        )
        identity = self.run(_IDENTITY, table)
        try:
            self.run("; ".join(["savepoint dependent", *(drop for _, drop, _ in found)]))
        except errors.DependentObjectsStillExist as error:
            self.run("rollback to savepoint dependent")
            raise KioskoError(
                f"{column} can't change its type or go, as {error.diag.message_detail}. Drop that."
            ) from None
        statements = {name: create for name, _, create in found}
        if self.is_required(table, column):
            alter = f"alter table {table} alter column {quoted(column)}"
            self.run(f"{alter} drop identity if exists; {alter} drop not null")
            statements[f"NOT NULL on {column}"] = f"{alter} set not null"
        if identity and not self.run(_IDENTITY, table):  # A table that is replicated needs one to be deleted from.
            self.run(f"alter table {table} replica identity full")
            statements["REPLICA IDENTITY"] = f"alter table {table} replica identity {identity[0][0]}"
        return statements

    def put_back(self, statements: dict[str, str], may_drop_broken: bool) -> list[str]:
        """Return the names of those that don't fit the new type. One may need another first, as a foreign key does."""
        self.run("set constraints all immediate")  # No index can be made while a foreign key waits for its check.
        unfit = {name: each for name, each in statements.items() if not self._fits(name, each, may_drop_broken)}
        return self.put_back(unfit, may_drop_broken) if 0 < len(unfit) < len(statements) else list(unfit)

    def keep_an_identity(self, table: str) -> None:
        """`replica identity default` is taken without a primary key too, and then refuses every DELETE."""
        if not self.run(_IDENTITY, table):
            self.run(f"alter table {table} replica identity full")

    def _fits(self, name: str, statement: str, may_drop_broken: bool) -> bool:
        try:
            self.run(f"savepoint dependent; {statement}")
        except errors.InsufficientPrivilege as error:
            cause = error.diag.message_primary
            raise KioskoError(
                f"{name} must be made again for a new type, but: {cause}. Grant that, or drop it."
            ) from None
        except _UNFIT as error:
            if isinstance(error, psycopg2.IntegrityError) and not may_drop_broken:
                raise
            self.run("rollback to savepoint dependent")
            return False
        return True
