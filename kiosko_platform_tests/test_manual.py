"""The commands and examples that the manual and the help show."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from kiosko_platform.cli.main import kiosko as command
from kiosko_platform_tests.commands import REPOSITORY, kiosko

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in found if language in languages]


def commands(group=command, words=()):
    for name in group.list_commands(click.Context(group)):
        yield (*words, name)
        if isinstance(inner := group.get_command(click.Context(group), name), click.Group):
            yield from commands(inner, (*words, name))


def assert_is_a_command(line):
    """Its subcommands and options exist."""
    words, found = shlex.split(line, comments=True)[1:], command
    while isinstance(found, click.Group) and words:
        found = found.get_command(click.Context(found), words.pop(0))
        assert found, line
    known = {"--help", *(option for parameter in found.params for option in parameter.opts)}
    assert {word.partition("=")[0] for word in words if re.match("--[a-z]", word)} <= known, line


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh", "python")], ids=lambda page: page.name)
def test_a_pages_examples_run_in_the_sample(page, sample):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    notebook = ""  # A page's Python goes on from block to block.
    for language, code in blocks(page, "sh", "python"):
        if language == "python":
            code = notebook = notebook + code
        runner = ["bash", "-e", "-c"] if language == "sh" else [sys.executable, "-c"]
        done = subprocess.run([*runner, code], cwd=sample.root, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_and_commands_exist(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists() or target == "data/site/index.html", target
    for _, code in blocks(page, "sh", "console"):
        for line in re.findall(r"^(?:\$ )?(kiosko [^|&>\\\n]*)$", code, re.MULTILINE):
            if line.count('"') % 2 == 0:
                assert_is_a_command(line)


@pytest.mark.parametrize("words", list(commands()), ids=" ".join)
def test_every_command_has_help_with_an_example(words):
    examples = re.findall(r"^ +(kiosko .*)$", kiosko(*words, "--help").stdout.partition("Example")[2], re.MULTILINE)
    assert examples
    for example in examples:
        assert example.startswith(f"kiosko {' '.join(words)}")
        assert_is_a_command(example)
