"""Whether a query keeps tenants apart: each result row must come from the rows of one tenant alone."""

from collections.abc import Iterator, Mapping

from sqlglot import exp
from sqlglot.optimizer.scope import Scope

from kiosko_platform.contracts.sql_lineage import folded

# The columns that name a row's tenant. Empty where the rows are everyone's, and None where tenants are mixed.
Tenancy = frozenset[str] | None
SHARED: Tenancy = frozenset()

_Field = tuple[str, str]
_ROW_BY_ROW = {"expressions", "from_", "joins", "where", "group", "having", "qualify", "order", "with_", "distinct"}


def tenancy(scope: Scope, inputs: Mapping[str, Tenancy]) -> Tenancy:
    """The tenancy of a qualified query, given that of each table, by its folded name."""
    query = scope.expression
    parts = [*scope.set_operation_scopes, *(source for _, source in scope.selected_sources.values())]
    parts += [scope.sources[name] for name in scope.semi_or_anti_join_tables]
    if any(tenancy(inner, inputs) != SHARED for inner in scope.subquery_scopes):
        return None
    found = [_of_source(part, inputs) for part in parts]
    if all(part == SHARED for part in found):
        return SHARED
    if None in found or scope.semi_or_anti_join_tables:
        return None
    if isinstance(query, exp.SetOperation):
        return _of_branches(scope, found)
    if not isinstance(query, exp.Select) or any(value and key not in _ROW_BY_ROW for key, value in query.args.items()):
        return None
    by_alias = dict(zip(scope.selected_sources, found, strict=True))
    fields = _joined(query, {alias: names for alias, names in by_alias.items() if names})
    if not fields or not _stays_within(query, fields):
        return None
    return frozenset(item.alias_or_name for item in query.selects if _field(item.unalias()) in fields) or None


def _of_source(source: exp.Table | Scope, inputs: Mapping[str, Tenancy]) -> Tenancy:
    if isinstance(source, Scope):
        return tenancy(source, inputs)
    names = None if source.args.get("sample") else inputs.get(source.name, SHARED)
    return names and frozenset(map(folded, names))


def _of_branches(scope: Scope, found: list[Tenancy]) -> Tenancy:
    query = scope.expression
    if any(query.args.get(key) for key in ("limit", "offset", "by_name")) or scope.outer_columns:
        return None
    left, right = (branch.expression.named_selects for branch in scope.set_operation_scopes)  # type: ignore[attr-defined]
    pairs = zip(left, right, strict=True)
    return frozenset(a for a, b in pairs if a in (found[0] or ()) and b in (found[1] or ())) or None


def _field(node: exp.Expr) -> _Field | None:
    # A USING join's column is the COALESCE of columns that the join makes equal.
    if isinstance(node, exp.Coalesce) and all(isinstance(part, exp.Column) for part in node.iter_expressions()):
        return node.sql(), ""
    return (node.table, node.name) if isinstance(node, exp.Column) else None


def _equalities(condition: exp.Expr | None) -> Iterator[tuple[_Field | None, _Field | None]]:
    condition = condition and condition.unnest()
    if isinstance(condition, exp.And):
        yield from _equalities(condition.left)
        yield from _equalities(condition.right)
    elif isinstance(condition, exp.EQ):
        yield _field(condition.left), _field(condition.right)
        yield _field(condition.right), _field(condition.left)


def _joined(select: exp.Select, scoped: dict[str, frozenset[str]]) -> set[_Field | None]:
    """The fields that name a joined row's tenant, or none if the joins can pair two tenants' rows."""
    where = select.args.get("where")
    steps = [(select.args["from_"].this, None), *((join.this, join) for join in select.args.get("joins", []))]
    fields: set[_Field | None] = set()
    for source, join in steps:
        if join and join.method in ("POSITIONAL", "ASOF"):
            return set()
        own: set[_Field | None] = {(source.alias_or_name, name) for name in scoped.pop(source.alias_or_name, ())}
        pairs = [*_equalities(join and join.args.get("on")), *_equalities(where and where.this)]
        if own and fields and not any(a in own and b in fields for a, b in pairs):
            return set()
        fields |= own
        if join and not join.side:  # Whatever an inner join makes equal to a tenant names it too.
            fields |= {b for a, b in pairs if a in fields and b}
        for merged in select.find_all(exp.Coalesce):
            first, *others = (_field(part) for part in merged.iter_expressions())
            kept = join and join.side == "LEFT" and all((first, other) in pairs for other in others)
            if first in fields and (kept or fields.issuperset(others)):
                fields |= {_field(merged)} - {None}
    return set() if scoped else fields


def _stays_within(select: exp.Select, fields: set[_Field | None]) -> bool:
    """No group, window or DISTINCT ON reaches across tenants."""

    def splits(keys: list[exp.Expr]) -> bool:
        return any(_field(key.unalias()) in fields for key in keys)

    # Without GROUP BY an aggregate can't select a tenant column, so only explicit groups need a look.
    if group := select.args.get("group"):
        if group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
            return False
        if not splits(select.selects if group.args.get("all") else group.expressions):
            return False
    on = (distinct := select.args.get("distinct")) and distinct.args.get("on")
    windows = [w for w in select.find_all(exp.Window) if w.parent_select is select]
    return (not on or splits(on.expressions)) and all(splits(w.args.get("partition_by") or []) for w in windows)
