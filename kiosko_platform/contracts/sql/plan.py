"""What a query does with its inputs' columns, read from DuckDB's own plan of it, in which every name is resolved."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import duckdb

from kiosko_platform.contracts.sql.lineage import ColumnRef
from kiosko_platform.contracts.sql.parsing import untraceable

_Node = dict[str, Any]
_KEEP_WHOLE = {"lower", "upper", "trim", "__cast", "OPERATOR_COALESCE"}
_ASK_IF_MISSING = {"OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL", "count"}
_COUNTS = {"count", "approx_count_distinct"}
_EQUALITIES = {"COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_NOT_DISTINCT_FROM", "COMPARE_DISTINCT_FROM"}
_ADDS_COLUMNS = dict.fromkeys(("INNER", "LEFT", "RIGHT", "FULL", "SINGLE"), True) | {"SEMI": False, "ANTI": False}
# A body counts in its lambda's parameters. The columns that it captures are among the call's arguments.
_LAMBDA_BODIES = ("function_data", "lambda_expr")
_READ_APART = ("children", "partitions", "orders", "order_bys", *_LAMBDA_BODIES)


class Disclosure(NamedTuple):
    """Something that a query's result reveals about an input column's values."""

    about: ColumnRef
    equal_to: ColumnRef | None = None
    """The other column, if all that is learnt is where the two are equal."""
    via: str | None = None
    """The model that is read, if it was for that model that the rows were chosen."""
    use: Literal["value", "identity", "partition"] = "value"
    """`identity` if the column only tells rows apart, as a tie-breaker does. `partition` if a window's key is computed
    from it, as in `PARTITION BY customer_id = 7`."""


@dataclass(frozen=True)
class ColumnFlow:
    """A column at some step of the plan."""

    sources: frozenset[ColumnRef] = frozenset()
    disclosures: frozenset[Disclosure] = frozenset()
    """What it reveals beyond which values are missing and which are repeated. A token shows those two as well."""
    whole: bool = False
    """Each value is one of its sources' values, but for type, letter case and spaces."""
    is_count: bool = field(default=False, compare=False)
    """It is computed from a count, such as `count(*)`, and so varies even if it has no source."""


@dataclass(frozen=True)
class Plan:
    columns: list[ColumnFlow]
    rows: ColumnFlow
    """What decides which rows there are: filters, joins, groups and orderings."""


def plan_of(sql: str, binder: duckdb.DuckDBPyConnection) -> Plan:
    """The binder has each input as an empty table."""
    [(text,)] = binder.execute("select json_serialize_plan(?, skip_null := true)", [sql]).fetchall()
    reader = _Reader()
    try:
        columns = reader.outputs(json.loads(text.replace('"value":NAN', '"value":NaN'))["plans"][0])
    except (LookupError, RecursionError):
        raise untraceable("this query", "Split it into simpler CTEs, and name each column") from None
    # The final order of the rows is let pass where it is that of a result, as in ORDER BY ALL.
    order = [use for key, use in zip(reader.order, _tie_broken(reader.order), strict=True) if key not in columns]
    rows = _merged([*reader.deciding, *order])
    # For the choice of rows, PARTITION BY counts as GROUP BY does, whatever its keys are.
    return Plan(columns, replace(rows, disclosures=frozenset(d for d in rows.disclosures if d.use != "partition")))


class _Reader:
    """Raises LookupError on a step that it doesn't know."""

    def __init__(self) -> None:
        self.numbered: dict[int, list[ColumnFlow]] = {}
        """The columns that each step or CTE has made, by the number that DuckDB gave them."""
        self.deciding: list[ColumnFlow] = []
        self.order: list[ColumnFlow] = []
        """The keys of a sort that nothing has built on yet."""

    def made(self, number: int, columns: list[ColumnFlow]) -> list[ColumnFlow]:
        self.numbered[number] = columns
        return columns

    def outputs(self, step: _Node) -> list[ColumnFlow]:
        kind = step["type"].removeprefix("LOGICAL_")
        if kind == "MATERIALIZED_CTE":
            self.made(step["table_index"], self.outputs(step["children"][0]))
            return self.outputs(step["children"][1])
        sides = [self.outputs(child) for child in step.get("children", ())]
        row = [column for side in sides for column in side]
        if kind != "PROJECTION":
            self.deciding, self.order = self.deciding + _tie_broken(self.order), []
        results = [self.value(each, row) for each in step.get("expressions", ())]
        match kind:
            case "CROSS_PRODUCT" | "POSITIONAL_JOIN" | "SAMPLE":
                return row
            case "COMPARISON_JOIN" | "ASOF_JOIN" | "ANY_JOIN":
                return self.joined(step, *sides)
            case "FILTER":
                self.deciding += results
                return _kept(row, step["projection_map"])
            case "LIMIT":
                self.deciding.append(self.value([step["limit_val"], step["offset_val"]], row))
                return row
            case "ORDER_BY":
                self.order = [self.value(key["expression"], row) for key in step["orders"]]
                return _kept(row, step["projections"])
            case "DISTINCT":
                keys = [self.value(key, row) for key in step["distinct_targets"]]
                self.deciding += [*map(_as_key, keys), self.sorting(step.get("order_by", {}), row, within=keys)]
                return row
            case "WINDOW":
                return row + self.made(step["window_index"], results)
            case "UNNEST":
                self.spread([each["child"] for each in step["expressions"]], results)
                return row + self.made(step["unnest_index"], results)
            case "AGGREGATE_AND_GROUP_BY":
                groups = self.made(step["group_index"], [self.value(key, row) for key in step["groups"]])
                self.deciding += map(_as_key, groups)
                levels = self.made(step["groupings_index"], [ColumnFlow() for _ in step["grouping_functions"]])
                return groups + self.made(step["aggregate_index"], results) + levels
            case "EMPTY_RESULT":
                return [ColumnFlow() for _ in step["bindings"]]
            case "GET":
                return self.made(step["table_index"], self.read(step, row)) + [row[n] for n in step["projected_input"]]
            case "PROJECTION":
                columns = results
            case "DUMMY_SCAN":
                columns = [ColumnFlow()]
            case "CTE_REF":
                columns = self.numbered[step["cte_index"]]
            case "EXPRESSION_GET":
                columns = [self.value(list(cells), row) for cells in zip(*step["expressions"], strict=True)]
            case "UNION":
                columns = [_merged(branches, whole=True) for branches in zip(*sides, strict=True)]
            case "EXCEPT" | "INTERSECT":
                self.deciding += map(_compared, *sides)
                columns = sides[0]
            case _:
                raise LookupError(kind)
        return self.made(step["table_index"], columns)

    def read(self, step: _Node, row: list[ColumnFlow]) -> list[ColumnFlow]:
        """From a table, or from a function such as `range`, whose arguments come first in the row."""
        picked, names = [column["index"] for column in step["column_indexes"]], step["names"]
        if _name(step) == "seq_scan":  # An index past the names is the row's number.
            refs = [ColumnRef(step["function_data"]["table"], names[n]) if n < len(names) else None for n in picked]
            return [
                ColumnFlow(frozenset([ref]), frozenset([Disclosure(ref)]), True) if ref else ColumnFlow()
                for ref in refs
            ]
        if arguments := row[: len(step["input_table_types"])]:
            self.spread(step["children"][0]["expressions"], arguments)
        return [_merged(arguments) for _ in picked]

    def spread(self, lists: list[_Node], flows: list[ColumnFlow]) -> None:
        """A list's length decides how often its row is repeated, unless it is written out, as in `[a, b]`."""
        self.deciding += [flow for each, flow in zip(lists, flows, strict=False) if _name(each) != "list_value"]

    def joined(self, step: _Node, left: list[ColumnFlow], right: list[ColumnFlow]) -> list[ColumnFlow]:
        tests = [self.value(step.get("condition"), left + right)]
        for test in step.get("conditions", ()):
            if "right" in test:
                pair = self.value(test["left"], left), self.value(test["right"], right)
                tests.append(_compared(*pair) if test["comparison"] in _EQUALITIES else _merged(pair))
            else:
                tests.append(self.value(test, left + right))
        left, right = _kept(left, step["left_projection_map"]), _kept(right, step["right_projection_map"])
        if step["join_type"] == "MARK":  # IN and EXISTS keep every row, and add their answer to it.
            return left + self.made(step["mark_index"], [_merged(tests)])
        self.deciding += tests
        return left + right if _ADDS_COLUMNS[step["join_type"]] else left

    def value(self, node: Any, row: list[ColumnFlow]) -> ColumnFlow:
        """An expression on the row, or any part of a step that holds expressions."""
        if not isinstance(node, dict) or "expression_class" not in node:
            parts = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
            return _merged(self.value(part, row) for part in parts)
        if node["type"] == "BOUND_REF":
            return row[node["index"]]
        if node["type"] == "BOUND_COLUMN_REF":
            return self.numbered[node["binding"]["table_index"]][node["binding"]["column_index"]]
        if node["type"] == "VALUE_CONSTANT":
            return ColumnFlow(whole=node["value"]["is_null"])
        name, children = _name(node), node.get("children", ())
        arguments = [self.value(child, row) for child in children]
        if name in _KEEP_WHOLE and not node.get("function_data", {}).get("try_cast"):
            return _merged(arguments, whole=True)
        if node["type"] in _EQUALITIES:
            return _compared(*arguments)
        if name in _COUNTS:
            arguments = [self.counted(child, row) for child in children]
        if name in _ASK_IF_MISSING:
            arguments = [_as_key(argument) if argument.whole else argument for argument in arguments]
        partitions = [self.value(key, row) for key in node.get("partitions", ())]
        keys = [_as_key(key) if key.whole else _used_as(key, "partition") for key in partitions]
        orders = [self.sorting(node, row, within=partitions), self.sorting(node.get("order_bys", {}), row)]
        rest = [part for key, part in node.items() if key not in _READ_APART]
        flow = _merged([*arguments, *keys, *orders, self.value(rest, row)])
        return replace(flow, is_count=True) if name in ("count", "count_star") else flow

    def counted(self, node: _Node, row: list[ColumnFlow]) -> ColumnFlow:
        """The argument of a count, such as `CASE WHEN amount > 5 THEN customer_id END` or `(store, customer_id)`."""
        if node["type"] == "CASE_EXPR":
            conditions = [self.value(check["when_expr"], row) for check in node["case_checks"]]
            results = [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
            return _merged([*conditions, *(self.counted(result, row) for result in results)])
        if _name(node) == "row":
            return _merged(self.counted(part, row) for part in node["children"])
        flow = self.value(node, row)
        return _used_as(flow, "identity") if flow.whole else flow

    def sorting(self, node: _Node, row: list[ColumnFlow], within: Sequence[ColumnFlow] = ()) -> ColumnFlow:
        """The `ORDER BY` of a window, an aggregate or a `DISTINCT ON`, which sorts within these keys."""
        return _merged(_tie_broken([self.value(key["expression"], row) for key in node.get("orders", ())], within))


def _name(node: _Node) -> str:
    return node["qname"]["path"][-1] if "qname" in node else node["type"]


def _kept(row: list[ColumnFlow], indexes: Sequence[int]) -> list[ColumnFlow]:
    return [row[n] for n in indexes] if indexes else row


def _merged(flows: Iterable[ColumnFlow], whole: bool = False) -> ColumnFlow:
    flows = list(flows)
    return ColumnFlow(
        frozenset(ref for flow in flows for ref in flow.sources),
        frozenset(disclosure for flow in flows for disclosure in flow.disclosures),
        whole=whole and all(flow.whole for flow in flows),
        is_count=any(flow.is_count for flow in flows),
    )


def _as_key(flow: ColumnFlow) -> ColumnFlow:
    return ColumnFlow(flow.sources)


def _used_as(flow: ColumnFlow, use: Literal["identity", "partition"]) -> ColumnFlow:
    disclosures = frozenset(each._replace(use=use) if each.use == "value" else each for each in flow.disclosures)
    return replace(flow, disclosures=disclosures)


def _tie_broken(keys: Sequence[ColumnFlow], within: Sequence[ColumnFlow] = ()) -> list[ColumnFlow]:
    """The keys of a sort. A plain column only breaks ties if an earlier key varies among the sorted rows."""
    fixed, is_sorted, marked = _merged(within).sources, False, []
    for key in keys:
        marked.append(_used_as(key, "identity") if key.whole and is_sorted else key)
        is_sorted = is_sorted or key.is_count or not key.sources <= fixed
    return marked


def _compared(left: ColumnFlow, right: ColumnFlow) -> ColumnFlow:
    both = _merged([left, right])
    if not (left.whole and right.whole):
        return both
    pairs = [(a, b) for a in left.sources for b in right.sources if a != b]
    return replace(
        both, disclosures=frozenset(disclosure for a, b in pairs for disclosure in (Disclosure(a, b), Disclosure(b, a)))
    )
