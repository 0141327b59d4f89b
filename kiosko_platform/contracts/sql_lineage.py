"""Where each column of a query comes from. Masks follow this, so what can't be traced in full is refused."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope

from kiosko_platform.errors import KioskoError

WHOLE_TABLE = "*"


class Ref(NamedTuple):
    table: str
    column: str

    def __str__(self) -> str:
        return f"{self.table}.{self.column}"


@dataclass(frozen=True)
class Traced:
    name: str
    sources: frozenset[Ref]
    copied: bool
    """Each value is one of its sources' values, unchanged."""
    sql: str


@dataclass(frozen=True)
class Trace:
    columns: list[Traced]
    filters: frozenset[Ref]
    """Columns that decide which rows there are: those in filters, joins, groups and orderings."""
    root: Scope


_UNTRACEABLE: dict[type[exp.Expr], str] = {
    exp.TableColumn: "a whole-row reference",
    exp.PositionalColumn: "a column picked by position",
    exp.Columns: "COLUMNS(...)",
    exp.Pivot: "PIVOT or UNPIVOT",
    exp.Describe: "DESCRIBE",
    exp.Summarize: "SUMMARIZE",
    exp.Placeholder: "a parameter",
}


def parse_query(sql: str) -> exp.Query:
    try:
        statements = [s for s in sqlglot.parse(sql, read="duckdb") if s and not isinstance(s, exp.Semicolon)]
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        raise KioskoError(f"the query is not valid SQL ({str(error).splitlines()[0]}). Correct it.") from None
    if len(statements) != 1 or not isinstance(statements[0], exp.Query):
        raise KioskoError("the query must be a single SELECT.")
    query = normalize_identifiers(statements[0], dialect="duckdb")
    for node in query.walk():
        if isinstance(node, exp.With) and node.args.get("recursive"):
            raise _untraceable("a recursive CTE")
        if isinstance(node, exp.Table) and not _is_series(node):
            if node.db or not isinstance(node.this, exp.Identifier):
                raise _untraceable(f"{node.sql('duckdb')}, which is no table of the project")
            if node.alias_column_names:
                raise _untraceable("columns renamed by position")
    return query


def _is_series(table: exp.Table) -> bool:
    return isinstance(table.this, exp.GenerateSeries)


def _untraceable(what: str) -> KioskoError:
    return KioskoError(f"lineage can't be traced through {what}. Read tables by name, and name the columns you need.")


def tables_read(query: exp.Query) -> list[str]:
    """The names, in lower case, of the tables that the query reads."""
    sources = [source for scope in traverse_scope(query) for source in scope.sources.values()]
    return list(dict.fromkeys(s.name for s in sources if isinstance(s, exp.Table) and not _is_series(s)))


def trace(query: exp.Query, inputs: Mapping[str, Sequence[str]]) -> Trace:
    """Trace a query on the given tables, each with its columns."""
    _refuse_untraceable(query, stars=False)
    schema: dict[str, object] = {table: dict.fromkeys(columns, "unknown") for table, columns in inputs.items()}
    try:
        qualified = qualify(query.copy(), schema=schema, dialect="duckdb", quote_identifiers=False)
    except sqlglot.errors.SqlglotError as error:
        raise _untraceable(f"this query ({str(error).splitlines()[0]})") from None
    _refuse_untraceable(qualified, stars=True)
    return _Tracer(qualified, inputs).result()


def _refuse_untraceable(query: exp.Expr, stars: bool) -> None:
    for node in query.walk():
        if what := _UNTRACEABLE.get(type(node)):
            raise _untraceable(what)
        if stars and isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count):
            raise _untraceable("this use of *")


def source_of(scope: Scope, column: exp.Column) -> exp.Table | Scope:
    """What a qualified column is read from, in its own scope or an enclosing one."""
    outer: Scope | None = scope
    while outer:
        if column.table in outer.sources:
            return outer.sources[column.table]
        outer = outer.parent
    raise _untraceable(f"the name {column.name}")


class _Tracer:
    def __init__(self, query: exp.Expr, inputs: Mapping[str, Sequence[str]]) -> None:
        self.scopes = traverse_scope(query)
        self.inputs = inputs
        self.refs = {
            (folded(table), folded(column)): Ref(table, column) for table in inputs for column in inputs[table]
        }
        self.home = {id(node): scope for scope in self.scopes for node in scope.walk() if isinstance(node, exp.Column)}
        self.known: dict[int, list[Traced]] = {}

    def result(self) -> Trace:
        self.refuse_stray_names()
        whole = frozenset(Ref(table, WHOLE_TABLE) for table in self.inputs)
        root = self.scopes[-1]
        columns = [Traced(c.name, c.sources or whole, c.copied and bool(c.sources), c.sql) for c in self.outputs(root)]
        return Trace(columns, frozenset(ref for scope in self.scopes for ref in self.filters(scope)), root)

    def refuse_stray_names(self) -> None:
        """DuckDB reads `email.upper()` and `f(doc -> 'a')` as uses of a column, where sqlglot sees only a name."""
        names = {name for key in self.refs for name in key}
        identifiers = list(self.scopes[-1].expression.root().find_all(exp.Identifier))
        names |= {i.name for i in identifiers if isinstance(i.parent, exp.Alias | exp.TableAlias)}
        placed = exp.Column | exp.Alias | exp.Table | exp.TableAlias | exp.Window | exp.ColumnDef | exp.Join
        for name in identifiers:
            labels = (exp.Dot, "expression"), (exp.PropertyEQ, "this")
            if isinstance(name.parent, placed) or (type(name.parent), name.arg_key) in labels:
                continue
            if name.name in names:
                raise _untraceable(f"this use of {name.name} (write f(x) for x.f(), and json_extract for ->)")

    def filters(self, scope: Scope) -> Iterator[Ref]:
        query = scope.expression
        top_of_all = (order := query.args.get("order")) and order.find(exp.Var) and query.args.get("limit")
        if isinstance(query, exp.Except | exp.Intersect) or query.args.get("distinct") or top_of_all:
            yield from (ref for column in self.outputs(scope) for ref in column.sources)
        for clause in query.iter_expressions() if isinstance(query, exp.Select) else ():
            if clause.arg_key not in ("expressions", "from_", "with_"):
                conditions = clause.args.get("on") if isinstance(clause, exp.Join) else clause
                yield from self.sources(conditions) if conditions else ()
            if isinstance(clause, exp.Group) and clause.args.get("all"):
                keys = [item for item in query.expressions if not item.find(exp.AggFunc)]
                yield from (ref for key in keys for ref in self.sources(key))

    def outputs(self, scope: Scope) -> list[Traced]:
        if id(scope) not in self.known:
            columns = self.project(scope)
            names = [*scope.outer_columns, *(column.name for column in columns[len(scope.outer_columns) :])]
            if twice := [name for name in names if names.count(name) > 1]:
                raise KioskoError(f"two columns are named {twice[0]}. Rename one with AS.")
            renamed = zip(names, columns, strict=False)
            self.known[id(scope)] = [Traced(name, c.sources, c.copied, c.sql) for name, c in renamed]
        return self.known[id(scope)]

    def project(self, scope: Scope) -> list[Traced]:
        query = scope.expression
        if isinstance(query, exp.SetOperation):
            left, right = (self.outputs(branch) for branch in scope.set_operation_scopes)
            names = [column.name for column in left]
            if query.args.get("by_name"):
                names += [column.name for column in right if column.name not in names]
                return [_either(name, [c for c in left + right if c.name == name]) for name in names]
            return [_either(name, pair) for name, *pair in zip(names, left, right, strict=True)]
        if isinstance(query, exp.Subquery):
            return self.outputs(next(inner for inner in self.scopes if inner.expression is query.unnest()))
        if isinstance(query, exp.Select):
            return [self.projection(item, query) for item in query.selects]
        raise _untraceable(query.key.upper())

    def projection(self, item: exp.Expr, select: exp.Select) -> Traced:
        value = item.unalias().unnest()
        if isinstance(value, exp.Column):
            column = self.resolve(value)
            return Traced(item.alias_or_name, column.sources, column.copied, column.sql)
        windows = select.args.get("windows", []) if value.find(exp.Window) else []
        sources = self.sources(value).union(*map(self.sources, windows))
        return Traced(item.alias_or_name, sources, False, value.sql("duckdb"))

    def sources(self, expression: exp.Expr) -> frozenset[Ref]:
        return frozenset(ref for column in expression.find_all(exp.Column) for ref in self.resolve(column).sources)

    def resolve(self, column: exp.Column) -> Traced:
        if not (scope := self.home.get(id(column))):
            raise _untraceable(f"the name {column.name}")
        if not column.table:  # ORDER BY and its like may name one of the query's own results.
            own = [] if column.find_ancestor(exp.Alias, exp.Query) is not scope.expression else self.outputs(scope)
            return self.pick(column, own)
        source = source_of(scope, column)
        if isinstance(source, exp.Table) and not _is_series(source):
            if not (ref := self.refs.get((source.name, column.name))):
                raise _untraceable(f"the name {column.name}")
            return Traced(column.name, frozenset([ref]), True, str(ref))
        if isinstance(source, Scope) and not isinstance(source.expression, exp.UDTF):
            return self.pick(column, self.outputs(source))
        function = source.expression if isinstance(source, Scope) else source
        return Traced(column.name, self.sources(function), False, function.sql("duckdb"))

    def pick(self, column: exp.Column, among: list[Traced]) -> Traced:
        for candidate in among:
            if candidate.name == column.name:
                return candidate
        raise _untraceable(f"the name {column.name}")


def _either(name: str, branches: Sequence[Traced]) -> Traced:
    sources = frozenset(ref for branch in branches for ref in branch.sources)
    return Traced(name, sources, all(b.copied for b in branches), " or ".join(dict.fromkeys(b.sql for b in branches)))


def folded(name: str) -> str:
    """A name as DuckDB compares it."""
    return normalize_identifiers(exp.to_identifier(name), dialect="duckdb").name
