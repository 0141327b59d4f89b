"""Say where a contract's data comes from, so that two contracts on one source can be recognised."""

import posixpath
from datetime import date
from functools import lru_cache

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.declared import digest
from kiosko_platform.contracts.sources.file_pattern import filled_in, matches


def plain_table_name(name: str) -> str:
    return name.lower().removeprefix("main.")


def source_address(contract: Contract) -> str:
    """`PATH#PART`, where the part is a workbook's sheet or a database's table."""
    source = contract.source
    if database := source.database:
        table = plain_table_name(database.table or digest(database.query)).removeprefix("public.")
        return f"${database.url_env}#{table}"
    if source.remote:
        return f"{source.remote}/{source.files}#{plain_table_name(source.sheet or '')}"
    part = plain_table_name(source.sheet or source.table or "")
    return f"{posixpath.normpath(source.files or source.duckdb or '')}#{part}"


def overlap(one: str, other: str) -> bool:
    """Whether two sources may read the same rows."""
    part, other_part = one.rpartition("#")[2], other.rpartition("#")[2]
    return (part == other_part or not (part and other_part)) and same_files(one, other)


@lru_cache(maxsize=1 << 14)
def same_files(one: str, other: str) -> bool:
    """Whether they may read the same file, though perhaps different parts of it."""
    path, other_path = one.rpartition("#")[0], other.rpartition("#")[0]

    def takes(pattern: str, example: str) -> bool:
        return bool(matches(pattern, filled_in(example, date(2000, 1, 1)).replace("*", "")))

    return path == other_path or takes(path, other_path) or takes(other_path, path)
