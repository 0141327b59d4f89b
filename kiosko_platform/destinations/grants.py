"""Who may use a role's schema and tables in PostgreSQL: its group, and nobody else."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal

from psycopg2 import errors

from kiosko_platform.contracts.access.destinations import group_of
from kiosko_platform.contracts.sql.dialect import quoted
from kiosko_platform.errors import KioskoError

Kind = Literal["schema", "table"]
# Each object's lists of privileges, with its owner. A table's columns have lists of their own, with their name.
_ACCESS_LISTS = {
    "schema": "select nspacl, nspowner, null::name from pg_namespace where oid = %s::regnamespace",
    "table": """select acl, relowner, attname from pg_class, lateral (
                    select relacl, null::name
                    union all select attacl, attname from pg_attribute where attrelid = oid and not attisdropped
                ) lists (acl, attname) where oid = %s::regclass""",
}


@dataclass(frozen=True)
class Grants:
    run: Callable[..., list[Any]]
    """Runs a statement in the caller's transaction."""
    group: str

    def create_group(self) -> None:
        """Groups belong to the server, so another database or an administrator may have made this one already."""
        if not self.run("select from pg_roles where rolname = %s", self.group):
            try:
                self.run(f"create role {quoted(self.group)} nologin")
            except errors.InsufficientPrivilege:
                fix = f"Give it CREATEROLE, or have an administrator run: create role {quoted(self.group)} nologin"
                raise KioskoError(f"Kiosko's account may not create groups. {fix}") from None
        if self.run("select pg_has_role(%s, current_user, 'USAGE')", self.group)[0][0]:
            raise KioskoError(
                f"The role's group {self.group} has the rights of Kiosko's own account, so its members could read "
                "every role's tables. Rename the role, or give Kiosko another account."
            )

    def schemas_of_the_group(self, mark: str) -> list[str]:
        """Those whose comment starts with the mark, and that are open to the group and to no group of their name."""
        sql = """select nspname, array_agg(rolname::text)
                 from pg_namespace, aclexplode(nspacl) join pg_roles on pg_roles.oid = grantee
                 where starts_with(obj_description(pg_namespace.oid, 'pg_namespace'), %s) group by 1"""
        return [name for name, groups in self.run(sql, mark) if self.group in groups and group_of(name) not in groups]

    def require_owner(self, schema: str, tables: Collection[str]) -> None:
        """For anybody but an owner, REVOKE and ANALYZE do nothing and raise no error. It needs no privilege to ask."""
        found = self.run(
            """select format('alter schema %%I owner to %%I', nspname, current_user) from pg_namespace
               where oid = %s::regnamespace and not pg_has_role(nspowner, 'USAGE')
               union all
               select format('alter table %%s owner to %%I', oid::regclass, current_user) from pg_class
               where relnamespace = %s::regnamespace and relname = any(%s) and not pg_has_role(relowner, 'USAGE')""",
            *(schema, schema, list(tables)),
        )
        if found:
            fix = "; ".join(statement for (statement,) in found)
            raise KioskoError(f"Kiosko's account must own its schema and tables. Have an administrator run: {fix}")

    def has_only(self, kind: Kind, name: str, privilege: str | None) -> bool:
        """Whether the group has this privilege, and there is no other but the owner's."""
        return self._granted(kind, name) == ([(self.group, privilege, False, None)] if privilege else [])

    def restrict(self, kind: Kind, name: str, privilege: str | None) -> None:
        """Make that so. The database's default privileges, or a person, may have given more."""
        if not self.has_only(kind, name, privilege):
            for grantee in {quoted(who) if who else "public" for who, *_ in self._granted(kind, name)}:
                self.run(f"revoke all on {kind} {name} from {grantee} cascade")
            # That misses what was passed on for single columns, or by someone whose group had the grant option too.
            for column, grantor in self._grantors(kind, name):
                on = f"all ({quoted(column)}) on {name}" if column else f"all on {kind} {name}"
                self.run(f"grant {on} to {grantor} with grant option; revoke {on} from {grantor} cascade")
            if privilege:
                self.run(f"grant {privilege} on {kind} {name} to {quoted(self.group)}")

    def require_no_other_grantor(self, kind: Kind, name: str) -> None:
        """After `restrict`. REVOKE raises no error for a grant that it can't reach."""
        for _, grantor in self._grantors(kind, name):
            raise KioskoError(
                f"{grantor} has passed on a privilege on {name}, which can't be revoked while {grantor} is a superuser "
                "or a member of Kiosko's account. Take that away for one run, or drop the schema."
            )

    def _grantors(self, kind: Kind, name: str) -> list[Any]:
        """Who has passed on a privilege besides the owner, each with the column if it is on one."""
        return self.run(
            f"""select distinct attname, grantor::regrole::text
                from ({_ACCESS_LISTS[kind]}) object (acl, owner, attname), aclexplode(acl) where grantor <> owner""",
            name,
        )

    def _granted(self, kind: Kind, name: str) -> list[Any]:
        return self.run(
            f"""select rolname, privilege_type, is_grantable, attname
                from ({_ACCESS_LISTS[kind]}) object (acl, owner, attname), aclexplode(acl)
                left join pg_roles on pg_roles.oid = grantee where grantee <> owner""",
            name,
        )
