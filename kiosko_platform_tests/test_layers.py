import re

from kiosko_platform_tests.commands import REPOSITORY

LAYERS = ["contracts", "gate", "warehouse", "governance", "operations", "authoring", "defs", "cli"]


def test_a_package_imports_only_from_those_before_it_and_only_defs_imports_dagster():
    for n, layer in enumerate(LAYERS):
        for path in (REPOSITORY / "kiosko_platform" / layer).rglob("*.py"):
            imported = re.findall(r"^\s*(?:from|import) ([\w.]+)", path.read_text(), re.MULTILINE)
            own = {name.split(".")[1] for name in imported if name.startswith("kiosko_platform.")}
            assert own <= {"errors", "wording", *LAYERS[: n + 1]}, path
            assert layer == "defs" or not any(name.startswith("dagster") for name in imported), path
