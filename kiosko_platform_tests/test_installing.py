"""Kiosko as its users install it: outside the checkout."""

import subprocess
import sys

import pytest

from kiosko_platform_tests.commands import REPOSITORY

pytestmark = pytest.mark.slow


def call(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_and_run_work_once_installed(source, tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    package = f"git+{REPOSITORY.as_uri()}"
    if source == "wheel":
        call(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, REPOSITORY, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    call(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    call(*pip, "--python", "venv/bin/python", "install", "-c", REPOSITORY / "requirements.txt", package, cwd=tmp_path)
    kiosko = tmp_path / "venv/bin/kiosko"

    call(kiosko, "init", "demo", cwd=tmp_path)
    done = call(kiosko, "run", cwd=tmp_path / "demo")

    assert "47.58h of 24h SLA" in done.stdout
    assert "Warning" not in done.stderr
    assert "<script" in (tmp_path / "demo/data/site/index.html").read_text()
    assert "17.55" in call(kiosko, "query", "--role=analyst", "from daily_sales", cwd=tmp_path / "demo").stdout
