"""Rows that an erasure leaves, though they may be the person's too: those that refer to theirs, or share their keys."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, product

import polars as pl

from kiosko_platform.contracts.column_types import schema_of
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.project import Project
from kiosko_platform.contracts.sql.lineage import ColumnRef
from kiosko_platform.contracts.tables import quarantine_name
from kiosko_platform.deletion.person import Found, matching
from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.failure_reasons import looks_like_an_id
from kiosko_platform.gate.quarantine import FAILED_CHECKS
from kiosko_platform.gate.rules.foreign_keys import known_keys
from kiosko_platform.governance.table_access import project_access
from kiosko_platform.ingest import replay
from kiosko_platform.ingest.intake.erasure_matcher import ErasureMatcher
from kiosko_platform.ingest.write_modes.combining import PublishedDay, published_days, row_count
from kiosko_platform.ingest.write_modes.remains import Remains
from kiosko_platform.personal_text import shown_file_name
from kiosko_platform.readers.casting.values import typed
from kiosko_platform.readers.chunks import FILE, LINE, RECORD, Cells, shaped
from kiosko_platform.record.partition import Partition
from kiosko_platform.storage.parquet import scan
from kiosko_platform.storage.tables import current_partitions, partition_path
from kiosko_platform.storage.workspace import Workspace, partition_name
from kiosko_platform.wording import listed, plural

_MOST_KEYS = 20


def _copied_from(project: Project, ref: ColumnRef) -> set[ColumnRef]:
    table = project.tables[ref.table]
    if table.contract or not (column := table.columns.get(ref.column)) or not column.copied:
        return {ref}
    return {root for source in column.sources for root in _copied_from(project, source)}


def published_rows(workspace: Workspace, matcher: ErasureMatcher) -> pl.DataFrame:
    """The person's rows in the dataset's table."""
    table = workspace.project.tables[matcher.contract.dataset]
    paths = [partition_path(workspace, table.name, day) for day in current_partitions(workspace, table)]
    places = {path: matching(matcher, path).arg_true() for path in paths if path.exists()}
    found = [scan(path).select(pl.all().gather(at)) for path, at in places.items() if len(at)]
    return pl.concat([schema_of(matcher.contract).to_frame().lazy(), *found], how="diagonal_relaxed").collect()


def referring(workspace: Workspace, dataset: str, own: pl.DataFrame) -> Iterator[Found]:
    """Published rows of other datasets whose `references` lead to the person's rows."""
    project = workspace.project
    for contract in project.contracts.values() if own.height else ():
        for link in contract.links:
            copies = [
                [root.column for root in _copied_from(project, ColumnRef(link.table, to)) if root.table == dataset]
                for to in link.targets
            ]
            renamed = (link.model_copy(update={"to": to}) for to in product(*copies))
            if keys := [known_keys(each, contract, own.lazy()) for each in renamed]:
                yield from _rows_with(workspace, contract, pl.concat(keys))


def other_versions(workspace: Workspace, matcher: ErasureMatcher, known: list[str]) -> tuple[list[Found], list[str]]:
    """A row that had another e-mail address last year may be the same person's, or may have been someone else's.

    Also returns the hashes of those rows' keys. They are `known` to the next search, when the person's own are gone.
    """
    contract, dataset = matcher.contract, Partition(workspace, matcher.contract.dataset, None)
    if not contract.combined or not (key := contract.primary_key):
        return [], []
    remains, days = Remains(dataset), published_days(dataset)
    published = pl.concat([remains.rows().lazy(), *(each.rows() for each in days)])
    held = _held_rows(workspace, contract, pl.col(RECORD).is_null())
    rows = pl.concat(each.select(*contract.by_name) for each in (published, held.lazy()))
    key_hash = remains.key_hash()
    keys = rows.filter(matcher.matches() | (key_hash.is_in(known) if known else False)).select(key).unique().collect()
    others = rows.join(keys.lazy(), on=key, how="semi").unique().collect()
    personal = {
        *matcher.erased_by,
        *project_access(workspace).sensitive_columns(workspace.project.tables[contract.dataset]),
    }
    may_identify = pl.any_horizontal(pl.col(personal & contract.by_name.keys()).is_not_null())  # A delete may not.
    if (others := others.filter(~matcher.in_values(others), may_identify)).is_empty():
        return [], []
    place = f"{plural(others.height, 'other version')} of their rows in {contract.dataset}"
    advice = _forget_by(workspace, contract, key, others)
    if not _keys_text(workspace, contract, others) and (lines := [*_lines_of(days, key, others, held)]):
        advice += f" (see {listed(lines, _MOST_KEYS)})"
    found = Found(place, others.height, f"the {matcher.erased_by[0]} differs there; {advice}, or else add --exact")
    return [found], others.select(key_hash.unique().sort()).to_series().to_list()


def _lines_of(days: list[PublishedDay], key: tuple[str, ...], rows: pl.DataFrame, held: pl.DataFrame) -> Iterator[str]:
    """For each of these rows' keys, a line of a delivery that has one of the rows."""
    for delivered in chain([held], *(_delivered_rows(day, rows) for day in reversed(days))):
        found = delivered.join(rows, on=rows.columns, how="semi", nulls_equal=True).unique(key, maintain_order=True)
        yield from (f"line {line} of {shown_file_name(file)}" for file, line in found[[FILE, LINE]].rows())
        if (rows := rows.join(found, on=key, how="anti")).is_empty():
            return


def _delivered_rows(day: PublishedDay, wanted: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The day's rows with their files and lines, if any is wanted."""
    if row_count(day.rows().join(wanted.lazy(), on=wanted.columns, how="semi", nulls_equal=True)):
        for file in day.partition.live([*day.version.files, *day.version.kept]):
            with suppress(KioskoError):  # A stored copy that is gone must not stop an erasure.
                for rows in replay.published_rows(day.partition, day.version, [file]):
                    yield rows.with_columns(pl.lit(file.name).alias(FILE))


def held_repeats(workspace: Workspace, matcher: ErasureMatcher, own: pl.DataFrame) -> Iterator[Found]:
    """A row that is held for repeating one of the person's keys is published once their row is gone."""
    contract = matcher.contract
    if not contract.keys or (contract.combined and contract.primary_key):  # Those are among its other versions.
        return
    rows = _held_rows(workspace, contract, pl.col(FAILED_CHECKS).list.contains("uniqueness"))
    theirs = matcher.in_values(rows)
    for key in contract.keys:
        keys = pl.concat([rows.filter(theirs)[list(key)], own[list(key)]], how="vertical_relaxed")
        if (others := rows.filter(~theirs).join(keys, on=key, how="semi")).height:
            place = (
                f"{plural(others.height, 'row')} with the same {'/'.join(key)}, no longer held as a repeat of theirs"
            )
            yield Found(place, others.height, _forget_by(workspace, contract, key, others))


def _held_rows(workspace: Workspace, contract: Contract, wanted: pl.Expr) -> pl.DataFrame:
    """Typed, as far as they can be read, with their files and lines."""
    names = list(contract.by_name)
    if not (paths := sorted(workspace.path("tables", quarantine_name(contract.dataset)).glob("*.parquet"))):
        return pl.DataFrame(schema={**schema_of(contract), FILE: pl.String(), LINE: pl.Int64()})
    held = scan(*paths).filter(wanted).collect()
    return typed(Cells(shaped(held, names)), contract.columns, contract.source)[names].hstack(held[[FILE, LINE]])


def _forget_by(workspace: Workspace, contract: Contract, key: tuple[str, ...], rows: pl.DataFrame) -> str:
    shown = _keys_text(workspace, contract, rows.unique(key).sort(key))
    if len(key) > 1:  # A person is named by one column.
        return "if that is theirs too, forget that value as well" + (f". See {'/'.join(key)} {shown}" if shown else "")
    return f"if that is theirs too, forget them by {key[0]}" + (f" ({shown})" if shown else "")


def _keys_text(workspace: Workspace, contract: Contract, rows: pl.DataFrame) -> str:
    """The first rows' keys, if the dataset has one that isn't protected. A shifted field may not be a key."""
    protections = project_access(workspace).tables[contract.dataset].protections
    key = next((key for key in contract.keys if not any(protections[part].sensitive for part in key)), ())
    label = pl.concat_str(pl.col(key).cast(pl.String), separator="/")
    keys = rows.select(label.filter(looks_like_an_id(label))).to_series().head(_MOST_KEYS).to_list() if key else []
    return ", ".join(keys) + (" ..." if 0 < len(keys) < rows.height else "")


def _rows_with(workspace: Workspace, contract: Contract, keys_of_person: pl.DataFrame) -> Iterator[Found]:
    name = contract.dataset
    for day in current_partitions(workspace, workspace.project.tables[name]):
        rows = (
            scan(partition_path(workspace, name, day))
            .join(keys_of_person.lazy(), on=keys_of_person.columns, how="semi", maintain_order="left")
            .collect()
        )
        if rows.height:
            shown = _keys_text(workspace, contract, rows)
            yield Found(f"{name}.{'/'.join(keys_of_person.columns)} of {partition_name(day)}", rows.height, shown)
