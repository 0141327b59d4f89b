import os

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
for name in [name for name in os.environ if name.startswith("KIOSKO_") or name == "DAGSTER_HOME"]:
    del os.environ[name]
