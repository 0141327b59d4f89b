"""The IO manager: it loads the warehouse's tables into Python assets, and stores theirs beside them."""

import json
from pathlib import Path
from typing import Any

import dagster as dg
import polars as pl
from dagster_polars import PolarsParquetIOManager
from upath import UPath

from kiosko_platform.errors import KioskoError
from kiosko_platform.governance.derived import UPSTREAM
from kiosko_platform.warehouse.disk import Disk, disk_at, private_folder
from kiosko_platform.warehouse.tables import scan


class WarehouseIOManager(PolarsParquetIOManager):
    """Its parent can't read on Polars 2, destroys the previous file if killed, and logs sample rows."""

    data_dir: str

    @property
    def disk(self) -> Disk:
        return disk_at(Path(self.data_dir))

    def get_asset_relative_path(self, context: dg.InputContext | dg.OutputContext) -> UPath:
        folder = UPath(*context.asset_key.path)
        return folder if context.has_asset_partitions else folder / "all"

    def make_directory(self, path: UPath) -> None:
        private_folder(Path(str(path)))

    def scan_df_from_path(
        self, path: UPath, context: dg.InputContext, partition_key: str | None = None
    ) -> pl.LazyFrame:
        return scan(Path(str(path)))

    def load_partitions(self, context: dg.InputContext) -> Any:
        """Several days load as one frame, and a day with no delivery adds no rows."""
        paths = [Path(str(path)) for path in self._get_paths_for_partitions(context).values()]
        if not (present := [path for path in paths if path.exists()]):
            if not (other := next(paths[0].parent.glob("*.parquet"), None)):
                raise KioskoError(f"{context.asset_key.to_user_string()} has no stored table. Materialize it first.")
            rows = scan(other).clear()
        else:
            rows = scan(*present)
        return rows if context.dagster_type.typing_type is pl.LazyFrame else rows.collect()

    def write_df_to_path(self, context: dg.OutputContext, df: pl.DataFrame, path: UPath) -> None:
        self.sink_df_to_path(context, df.lazy(), path)

    def sink_df_to_path(self, context: dg.OutputContext, df: pl.LazyFrame, path: UPath) -> None:
        target = Path(str(path))
        if context.asset_spec.key.to_user_string() != "control_results":
            # So that retention and erasure can follow the data here.
            upstream = sorted(dep.asset_key.to_user_string() for dep in context.asset_spec.deps)
            self.disk.write(target.with_name(UPSTREAM), json.dumps(upstream).encode())
        with self.disk.scratch() as folder:
            df.sink_parquet(folder / "new.parquet", compression="lz4")
            self.disk.place(folder / "new.parquet", target)

    def get_metadata(
        self, context: dg.OutputContext, obj: pl.DataFrame | pl.LazyFrame | None
    ) -> dict[str, dg.MetadataValue]:
        return {"dagster/row_count": dg.MetadataValue.int(obj.height)} if isinstance(obj, pl.DataFrame) else {}
