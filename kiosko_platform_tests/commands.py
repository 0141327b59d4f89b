"""Calling `kiosko` from a test, in this process."""

import json
from pathlib import Path

from click.testing import CliRunner

from kiosko_platform.cli.main import kiosko as command

REPOSITORY = Path(__file__).parent.parent


def kiosko(*args, project=None, status=0, input=None):
    """Run a command, and insist on its exit status unless that is None."""
    words = [*(["--project", project] if project else []), *args]
    result = CliRunner().invoke(command, [str(word) for word in words], input=input, catch_exceptions=False)
    assert status is None or result.exit_code == status, result.output
    return result


def kiosko_json(*args, **options):
    return json.loads(kiosko(*args, "--json", **options).stdout)
