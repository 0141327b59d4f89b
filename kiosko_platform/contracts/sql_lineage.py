"""Where each column of a query comes from. Masks follow this, so what can't be traced in full is refused."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope

from kiosko_platform.contracts.sql_parsing import UNNAMED, folded, is_parameter, refuse_untraceable, untraceable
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


def trace(query: exp.Query, inputs: Mapping[str, Sequence[str]]) -> Trace:
    """Trace a query on the given tables, each with its columns."""
    schema: dict[str, object] = {table: dict.fromkeys(columns, "unknown") for table, columns in inputs.items()}
    try:
        qualified = qualify(query.copy(), schema=schema, dialect="duckdb", quote_identifiers=False)
        refuse_untraceable(qualified)
        if any(not isinstance(star.parent, exp.Count) for star in qualified.find_all(exp.Star)):
            raise untraceable("this use of *")
        return _Tracer(qualified, inputs).result()
    except SqlglotError as error:
        fix = "Write columns as TABLE.COLUMN, and LATERAL before a subquery that reads its neighbours"
        raise untraceable(f"this query ({str(error).splitlines()[0]})", fix) from None
    except (RecursionError, AssertionError, AttributeError, LookupError, TypeError, ValueError):
        # sqlglot parses more of DuckDB's SQL than it can resolve, and gives up in many ways.
        raise untraceable("this query", "Split it into simpler CTEs, and name each column") from None


def conjuncts(condition: exp.Expr | None) -> Iterator[exp.Expr]:
    """The parts of a condition that AND joins."""
    if isinstance(condition, exp.And | exp.Paren | exp.Where | exp.Having | exp.Qualify):
        for part in condition.iter_expressions():
            yield from conjuncts(part)
    elif condition:
        yield condition


def source_of(scope: Scope, column: exp.Column) -> exp.Table | Scope:
    """What a qualified column is read from, in its own scope or an enclosing one."""
    outer: Scope | None = scope
    while outer:
        if column.table in outer.sources:
            return outer.sources[column.table]
        outer = outer.parent
    raise untraceable(f"the name {column.name}")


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
        """Where sqlglot sees only a name, as in `f(doc -> key)`, DuckDB may read a column."""
        identifiers = list(self.scopes[-1].expression.root().find_all(exp.Identifier))
        tables = {i.name for i in identifiers if isinstance(i.parent, exp.TableAlias) and i.arg_key == "this"}
        names = {name for key in self.refs for name in key}
        names |= {i.name for i in identifiers if isinstance(i.parent, exp.Alias | exp.TableAlias)}
        placed = exp.Column | exp.Alias | exp.Table | exp.TableAlias | exp.Window | exp.ColumnDef | exp.Join
        labels = (exp.Dot, "expression"), (exp.PropertyEQ, "this")
        for name in identifiers:
            if isinstance(name.parent, placed) or (type(name.parent), name.arg_key) in labels:
                continue
            if name.name in (tables if is_parameter(name) else names):
                fix = "Give a lambda's parameter a name of its own, and write json_extract for ->"
                raise untraceable(f"this use of {name.name}", fix)

    def filters(self, scope: Scope) -> Iterator[Ref]:
        query = scope.expression
        top_of_all = (order := query.args.get("order")) and order.find(exp.Var) and query.args.get("limit")
        if isinstance(query, exp.Except | exp.Intersect) or query.args.get("distinct") or top_of_all:
            yield from (ref for column in self.outputs(scope) for ref in column.sources)
        for condition in _join_conditions(scope):
            yield from self.sources(condition)
        if isinstance(query, exp.Unnest):  # A list's length decides how often its row is repeated.
            yield from self.sources(query)
        for clause in query.iter_expressions() if isinstance(query, exp.Select) else ():
            if clause.arg_key not in ("expressions", "from_", "with_", "joins"):
                yield from self.sources(clause)
            if isinstance(clause, exp.Group) and clause.args.get("all"):
                keys = [item for item in query.expressions if not item.find(exp.AggFunc)]
                yield from (ref for key in keys for ref in self.sources(key))

    def outputs(self, scope: Scope) -> list[Traced]:
        if id(scope) not in self.known:
            columns = self.project(scope)
            names = [*scope.outer_columns, *(column.name for column in columns[len(scope.outer_columns) :])]
            if twice := [name for name in names if names.count(name) > 1]:
                raise KioskoError(f"two columns are named {twice[0]}. Rename one with AS.")
            # DuckDB names a column that has no name after its SQL, which a quoted name may repeat.
            if any(n.startswith(UNNAMED) for n in names) and any(set(n) & set("([{'") for n in names):
                raise KioskoError("a computed column has no name of its own. Name each one with AS.")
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
        raise untraceable(query.key.upper())

    def projection(self, item: exp.Expr, select: exp.Select) -> Traced:
        value = item.unalias().unnest()
        if isinstance(value, exp.Column):
            column = self.resolve(value)
            return Traced(item.alias_or_name, column.sources, column.copied, column.sql)
        windows = select.args.get("windows", []) if value.find(exp.Window) else []
        sources = self.sources(value).union(*map(self.sources, windows))
        return Traced(item.alias_or_name, sources, False, value.sql("duckdb"))

    def sources(self, expression: exp.Expr) -> frozenset[Ref]:
        return _sources_of(map(self.resolve, expression.find_all(exp.Column)))

    def resolve(self, column: exp.Column) -> Traced:
        found = self.read(column)
        if found.sources or not column.table:
            return found
        # A generated value, such as one of range(), becomes a column's value once it is matched with that column.
        scope = self.home[id(column)]
        clauses = [*_join_conditions(scope), *map(scope.expression.args.get, ("where", "having", "qualify"))]
        tests = [list(part.find_all(exp.Column)) for clause in clauses for part in conjuncts(clause)]
        matched = (self.read(other) for test in tests if column in test for other in test if other.table)
        return Traced(found.name, _sources_of(matched), False, found.sql)

    def read(self, column: exp.Column) -> Traced:
        if not (scope := self.home.get(id(column))):
            raise untraceable(f"the name {column.name}")
        if not column.table:  # ORDER BY and its like may name one of the query's own results.
            own = [] if column.find_ancestor(exp.Alias, exp.Query) is not scope.expression else self.outputs(scope)
            return self.pick(column, own)
        source = source_of(scope, column)
        if isinstance(source, exp.Table):
            if not (ref := self.refs.get((source.name, column.name))):
                raise untraceable(f"the name {column.name}")
            return Traced(column.name, frozenset([ref]), True, str(ref))
        if isinstance(function := source.expression, exp.UDTF):
            return Traced(column.name, self.sources(function), False, function.sql("duckdb"))
        return self.pick(column, self.outputs(source))

    def pick(self, column: exp.Column, among: list[Traced]) -> Traced:
        for candidate in among:
            if candidate.name == column.name:
                return candidate
        raise untraceable(f"the name {column.name}")


def _join_conditions(scope: Scope) -> list[exp.Expr]:
    return [join.args["on"] for join in scope.find_all(exp.Join) if join.args.get("on")]


def _sources_of(columns: Iterable[Traced]) -> frozenset[Ref]:
    return frozenset(ref for column in columns for ref in column.sources)


def _either(name: str, branches: Sequence[Traced]) -> Traced:
    sql = " or ".join(dict.fromkeys(branch.sql for branch in branches))
    return Traced(name, _sources_of(branches), all(branch.copied for branch in branches), sql)
