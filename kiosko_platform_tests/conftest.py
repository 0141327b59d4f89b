import os
import shutil
import signal

import pytest
from filelock import FileLock

from kiosko_platform_tests.commands import kiosko
from kiosko_platform_tests.shop import Shop
from kiosko_platform_tests.till import Till

# Started in the background, tests would pass an ignored Ctrl-C on to the servers that they stop with it.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
for name in [name for name in os.environ if name.startswith("KIOSKO_") or name == "DAGSTER_HOME"]:
    del os.environ[name]
# No test cuts the power, and waiting for the disk would take a tenth of the tests' time.
os.fsync = lambda descriptor: None


@pytest.fixture(scope="session")
def loaded_sample(tmp_path_factory):
    """The sample project after one `kiosko run`, made once and shared by all workers. Don't change it."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base
    with FileLock(base / "sample.lock"):
        if not (base / "sample.json").exists():
            kiosko("init", base / "sample")
            (base / "sample.json").write_text(kiosko("run", "--json", project=base / "sample").stdout)
    return base / "sample"


@pytest.fixture
def sample(loaded_sample, tmp_path):
    """A copy of the loaded sample, to change."""
    return Shop(shutil.copytree(loaded_sample, tmp_path / "sample"))


@pytest.fixture
def shop(tmp_path):
    """An empty project."""
    kiosko("init", tmp_path / "shop", "--empty")
    return Shop(tmp_path / "shop")


@pytest.fixture
def till(shop):
    """A small project: items, and daily sales that refer to them."""
    return Till(shop.root)
