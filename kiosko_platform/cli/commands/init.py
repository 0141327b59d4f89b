"""`kiosko init`."""

import shutil
from pathlib import Path

import click

from kiosko_platform.cli.printing import say
from kiosko_platform.errors import KioskoError

_PACKAGE = Path(__file__).parents[2]
_IGNORED = """\
# Everything under data/ is generated, or holds personal data.
/data/
# So do exported correction sheets, sample files, and databases such as dbt's. No erasure reaches git's history.
*.[cC][sS][vV]
*.[xX][lL][sS][xX]
*.[xX][lL][sS]
*.parquet
*.duckdb
*.duckdb.wal
*.sqlite
*.db
# The evidence bundle is for auditors, not for everyone who can read the repository.
/bundle/
__pycache__/
"""
_EMPTY_POLICY = """\
schedule:
  at: "09:00"
  # timezone: Europe/Madrid  # Also for the times and dates of `kiosko query`. By default UTC.
# What isn't granted here is denied. For a first role, take the # off the lines below, and name your own tables.
#roles:
#  analyst:
#    tables:
#      orders: all
#      customers: [customer_id, email]
"""


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False), metavar="DIR")
@click.option("--empty", is_flag=True, help="Leave out the sample's contracts and deliveries.")
def init(folder: Path, empty: bool) -> None:
    """Make a project folder.

    \b
    Example:
      kiosko init demo
    """
    # A wheel carries the sample inside the package. In a checkout, the repository itself is the sample.
    sample = _PACKAGE / "sample" if (_PACKAGE / "sample/contracts").is_dir() else _PACKAGE.parent
    if taken := [name for name in ("contracts", "workspace.yaml") if (folder / name).exists()]:
        raise KioskoError(f"{folder / taken[0]} exists already, and nothing is overwritten. Pick another folder.")
    if not empty and any((folder / "data/landing").glob("*")):
        raise KioskoError(f"{folder / 'data/landing'} has files already. Add --empty to start a project around them.")
    had_landing = (folder / "data/landing").exists()
    (folder / "contracts/models").mkdir(parents=True)
    (folder / "data/landing").mkdir(parents=True, exist_ok=True)
    (folder / "data").chmod(0o700)
    shutil.copyfile(sample / "workspace.yaml", folder / "workspace.yaml")
    with (folder / ".gitignore").open("a") as file:
        file.write(f"\n{_IGNORED}" if file.tell() else _IGNORED)
    if empty:
        (folder / "contracts/policy.yaml").write_text(_EMPTY_POLICY)
    else:
        for part in ("contracts", "data/landing"):
            shutil.copytree(sample / part, folder / part, dirs_exist_ok=True, copy_function=shutil.copyfile)
    # Closed apart from data/, which is opened when other accounts are to read a role's folder.
    (folder / "data/landing").chmod(0o700)
    if empty:
        say(f"Made {folder}. Next: cd {folder} && kiosko source draft FILE... --name NAME")
    else:
        say(f"Made {folder}, with the sample. Next: cd {folder} && kiosko run")
    if had_landing:
        say("Only your account can open data/landing now. To let senders in, see File permissions in docs/access.md.")
