"""What every connection to a source needs: its secrets, its driver, and an error that is safe to show."""

import os
from importlib.util import find_spec

from kiosko_platform.errors import KioskoError

CONNECT_SECONDS = 10
EXTRAS = {"postgres": "psycopg2", "mysql": "pymysql", "s3": "obstore", "sftp": "paramiko", "openlineage": "openlineage"}


class SourceError(KioskoError):
    """A source is down, refuses the login or lacks what the contract names. The text has no secret and no value."""


class FileError(SourceError):
    """One file can't be fetched now. The source's others can."""


class ChangedError(FileError):
    """A file is no longer what the listing said."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} changed while it was fetched. Nothing changed: run again once it is whole.")


def secret(variable: str, key: str) -> str:
    """Return the value of the environment variable that this key, such as `source.database.url_env`, names."""
    value = os.environ.get(variable)
    if not value:
        raise SourceError(f"The environment variable {variable} is not set. Set it, or correct {key}.")
    return value


def require_extra(extra: str) -> None:
    if not find_spec(EXTRAS[extra]):
        raise SourceError(f'The {extra} extra is not installed. In a clone of Kiosko, run: pip install ".[{extra}]"')


def silent_for(seconds: int, key: str) -> str:
    return f"It did not answer within {seconds} s. Check the server, or raise source.{key}.timeout_seconds."
