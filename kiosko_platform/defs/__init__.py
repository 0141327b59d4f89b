"""The only package that imports Dagster: thin factories for assets, checks, automation and resources."""

import os
import warnings

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"  # The UI and the workers inherit it.
# Kiosko pins Dagster and tests these features, so their warnings tell its users nothing.
warnings.filterwarnings("ignore", message=r".*(is currently in (preview|beta)|partitions_def on an AssetCheckSpec).*")
