"""Rows that nearly match a forgotten value. They may be someone else's, so they are named and not erased."""

from collections.abc import Iterator

import polars as pl

from kiosko_platform.contracts.tables import quarantine_name
from kiosko_platform.contracts.write_modes import history_name
from kiosko_platform.deletion.person import Found
from kiosko_platform.readers.chunks import RECORD
from kiosko_platform.storage.parquet import scan
from kiosko_platform.storage.workspace import Workspace

_LONGEST_COMMON_VALUE = 6
"""One this short may be a quantity or a code in another column."""
_SHORTEST_PHONE_NUMBER = 8


def misplaced(workspace: Workspace, dataset: str, name: str, value: str) -> Iterator[Found]:
    """Held rows that have the value in another column, as when fields were swapped."""
    wanted, folder = value.strip().lower(), workspace.path("tables", quarantine_name(dataset))
    if len(wanted) <= _LONGEST_COMMON_VALUE:
        return
    has_it = {
        each: pl.col(each).str.strip_chars().str.to_lowercase() == wanted
        for each in workspace.project.contract(dataset).by_name
    }
    for path in sorted(folder.glob("*.parquet")):
        rows = scan(path).filter(pl.col(RECORD).is_null())  # A malformed record is erased for any of its fields.
        tests = {each: has_it[each] for each in rows.collect_schema() if each in has_it}
        found = rows.select(**tests).fill_null(False).collect()
        found = found.filter(~pl.col(name)) if name in tests else found
        if columns := [column.name for column in found if column.any()]:
            note = f"a held row has that value in {', '.join(columns)}. If it is theirs, forget it by one of its values"
            yield Found(workspace.label(path), found.filter(pl.any_horizontal(columns)).height, note)


def other_spellings(workspace: Workspace, dataset: str, name: str, value: str) -> Iterator[Found]:
    """Rows whose value differs only in letter case, spaces, punctuation or a country code."""
    wanted, column = pl.select(_bare(pl.lit(value))).item(), pl.col(name)
    contract = workspace.project.contract(dataset)
    if contract.by_name[name].type != "string" or len(wanted) <= _LONGEST_COMMON_VALUE or "@" in value:
        return
    bare = _bare(column)
    is_alike = bare == wanted
    if wanted.isdigit() and len(digits := wanted.lstrip("0")) >= _SHORTEST_PHONE_NUMBER:
        without_code = [digits[size:] for size in (1, 2, 3) if len(digits) - size >= _SHORTEST_PHONE_NUMBER]
        is_alike |= bare.str.contains(f"^0*(?:[0-9]{{0,3}}{'|'.join([digits, *without_code])})$")
    shape = (
        column.str.replace_all(r"[\w--[\p{Lu}\d_]]", "x").str.replace_all(r"\p{Lu}", "X").str.replace_all(r"\d", "#")
    )
    for table in (dataset, history_name(dataset), quarantine_name(dataset)):
        for path in sorted(workspace.path("tables", table).glob("*.parquet")):
            if (rows := scan(path)).collect_schema().get(name) != pl.String:
                continue
            if (found := rows.filter(is_alike, column.str.strip_chars() != value.strip()).collect()).height:
                shapes = " or ".join(found.select(shape).to_series().unique().sort())
                note = (
                    f"{name} has that value in another spelling, shaped like {shapes}. "
                    "If it is theirs, forget that spelling too, or else add --exact"
                )
                yield Found(workspace.label(path), found.height, note)


def _bare(text: pl.Expr) -> pl.Expr:
    """Also without the trunk prefix of `+44 (0)20`."""
    return text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\(0\)|[\W_]", "")
