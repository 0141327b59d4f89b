"""The `kiosko` command: finds the subcommand, and turns errors into a message and an exit status."""

import gc
import os
import sys
import warnings
from importlib import import_module
from io import TextIOWrapper

import click

from kiosko_platform.errors import DeniedError, safe_message
from kiosko_platform.interrupts import interruptible
from kiosko_platform.wording import suggest

# Each command, and its module in `commands`.
COMMANDS = {
    "init": "init",
    "run": "run",
    "status": "status",
    "resolve": "resolve",
    "ui": "ui",
    "check": "check",
    "query": "query",
    "lineage": "lineage",
    "quarantine": "quarantine",
    "source": "source",
    "contract": "contract",
    "export": "export",
    "simulate": "simulate",
    "evidence": "governance",
    "audit": "governance",
    "withdraw": "deletion",
    "retention": "deletion",
    "forget": "deletion",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f'There is no command "{cmd_name}". {suggest(cmd_name, COMMANDS)}')
        command: click.Command = getattr(import_module(f"{__package__}.commands.{COMMANDS[cmd_name]}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            with interruptible():
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except click.Abort:
            click.echo("\nNo answer, so nothing was changed.", err=True)
            ctx.exit(2)
        except Exception as error:
            if os.environ.get("KIOSKO_DEBUG"):
                raise
            click.echo(safe_message(error), err=True)
            ctx.exit(1 if isinstance(error, DeniedError) else 2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option("--project", metavar="DIR", help="The project folder. By default, the current one.")
@click.version_option(package_name="kiosko-platform")
def kiosko(project: str | None) -> None:
    """Check incoming data against contracts, publish the good rows, and show each role only what it may see.

    The exit status is 0 on success, 1 if the data or a control failed, and 2 if the command couldn't do its work.
    `run` exits with 0 even if it quarantined rows.

    \b
    Example:
      kiosko init demo && cd demo && kiosko run
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # It would search every installed package for them.
    # Polars' allocator has four arenas a core, and each would fault in pages that another has just freed.
    os.environ.setdefault("_RJEM_MALLOC_CONF", f"narenas:{max((os.cpu_count() or 1) // 2, 1)}")
    gc.set_threshold(700_000)  # Importing makes many objects and no garbage, and collecting would add a tenth to it.
    try:
        kiosko(prog_name="kiosko")
    finally:
        gc.freeze()  # Nor is there any need to collect on the way out.
