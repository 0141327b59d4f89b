"""A project's tables as references for work outside a run. It stores nothing."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.standalone import run_full_gate
from kiosko_platform.warehouse.landing import survey_landing
from kiosko_platform.warehouse.models import run_query
from kiosko_platform.warehouse.store import Store, open_store
from kiosko_platform.warehouse.tables import own_stamps, readable_parts, scan


def project_references(roots: Sequence[Path], names: Iterable[str]) -> dict[str, pl.LazyFrame]:
    """The named tables of the first folder that is a project. Those that it lacks are left out."""
    if not (root := next((root for root in roots if (root / "contracts").is_dir()), None)):
        return {}
    store = open_store(root)
    return {name: _table(store, name) for name in dict.fromkeys(names) if name in store.project.tables}


def _table(store: Store, name: str) -> pl.LazyFrame:
    """As published or, before the first run, as that run would publish it."""
    table = store.project.tables[name]
    if parts := own_stamps(store, table):
        return scan(*readable_parts(store, table, parts))
    inputs = {source: _table(store, source) for source in table.inputs}
    if table.contract:
        files = survey_landing(store).deliveries[name].get(None) if table.contract.source.files else None
        result = run_full_gate(list(files.values()), table.contract, references=inputs) if files else None
        if not result or not result.published:
            raise KioskoError(f"{name} isn't published yet. Publish it first with: kiosko run")
        return result.clean.lazy()
    with tempfile.TemporaryDirectory() as folder:
        paths = {store.project.tables[source]: [Path(folder, f"{source}.parquet")] for source in inputs}
        for source, (path,) in paths.items():
            inputs[source.name].sink_parquet(path)
        run_query(table, paths, Path(folder, ".result"))
        return scan(Path(folder, ".result")).collect().lazy()
