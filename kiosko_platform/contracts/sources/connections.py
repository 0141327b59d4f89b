"""`source.database` and `source.remote`: where a source is, and which environment variables hold its secrets."""

import re
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from kiosko_platform.contracts.declared import Declared, Text

_HOST_KEY = re.compile(r"(?:ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+) AAAA[A-Za-z0-9+/]+=*")
_KEYS_BY_SCHEME = {
    "s3": ("endpoint", "region", "access_key_env", "secret_key_env"),
    "sftp": ("host_key", "private_key_env", "password_env", "quiet_seconds"),
}

# These messages never repeat what was typed, because a common mistake is to paste the secret itself.


def _variable_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
        raise ValueError("write the name of an environment variable, such as SHOP_DB, and put the secret in that")
    return text


def _remote_url(text: str) -> str:
    if re.match(r"\w+://[^/@]*:.*@", text):
        raise ValueError("keep the password out of it, and name the variable that holds it in password_env")
    if not re.fullmatch(
        r"(?:s3://[\w.-]+|sftp://[^/]+@(?:[\w.-]+|\[[\da-f:]+\])(?::\d+)?)(?:/[^?#]*)?", text
    ) or _has_bad_address(text):
        raise ValueError("write it like s3://bucket/folder or sftp://user@host/folder")
    return text


def is_host(text: str) -> bool:
    """A name with an empty part, as `db..example.org`, is none. A socket's path counts as one."""
    try:
        return text.startswith("/") or bool(text.encode("idna"))
    except UnicodeError:
        return False


def _has_bad_address(url: str) -> bool:
    try:
        return urlsplit(url).port == 0 or not is_host(urlsplit(url).hostname or "")
    except ValueError:
        return True


def is_endpoint(text: str) -> bool:
    shape = r"https?://(?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d+)?(?:/[\w./~%-]*)?"
    return bool(re.fullmatch(shape, text, re.ASCII)) and not _has_bad_address(text)


def _endpoint(text: str) -> str:
    if not is_endpoint(text):
        raise ValueError("write it like https://s3.example.org, with no keys in it")
    return text


def _host_key(text: str) -> str:
    """Take the key from a line of a .pub file, of known_hosts or of ssh-keyscan's output."""
    found = _HOST_KEY.search(" ".join(text.split()))
    if not found:
        raise ValueError('write the whole public key, such as "ssh-ed25519 AAAAC3Nz...", and not its fingerprint')
    return found[0]


VariableName = Annotated[str, AfterValidator(_variable_name)]
_POLLING = "How often the sensor looks for changes. `kiosko run` always does."
_TIMEOUT = "How long the source may stay silent before it counts as down."


class DatabaseConfig(Declared):
    url_env: VariableName = Field(description="The variable with a `postgresql://`, `mysql://` or `sqlite:///` URL.")
    table: Text | None = Field(None, description="A table or view, as `NAME` or `SCHEMA.NAME`.")
    query: Text | None = Field(None, description="In place of `table`: a `select` in the database's own SQL.")
    day_column: Text | None = Field(None, description="A date or timestamp column. Without it, it is a snapshot.")
    lag_days: NonNegativeInt = Field(3, le=36_500, description="How many past days each run checks for late commits.")
    full_check_days: NonNegativeInt = Field(1, le=36_500, description="Days between checks of all days. 0 is never.")
    poll_minutes: PositiveInt = Field(15, le=525_600, description=_POLLING)
    timeout_seconds: PositiveInt = Field(300, le=86_400, description=_TIMEOUT)

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if bool(self.table) == bool(self.query):
            raise ValueError("give either table or query")
        for key in ("lag_days", "full_check_days"):
            if key in self.model_fields_set and not self.day_column:
                raise ValueError(f"{key} needs a day_column. Without one, each run checks the whole table")
        return self

    def __str__(self) -> str:
        return f"{self.table or 'a query'} in ${self.url_env}"


class RemoteConfig(Declared):
    url: Annotated[str, AfterValidator(_remote_url)] = Field(
        description="`s3://bucket/folder` or `sftp://user@host:port/folder`. `source.files` is relative to it."
    )
    endpoint: Annotated[str, AfterValidator(_endpoint)] | None = Field(
        None, description="S3: the service's URL. By default `AWS_ENDPOINT_URL`, or else Amazon's."
    )
    region: Text | None = Field(None, description="S3: by default `AWS_REGION`, or else `us-east-1`.")
    access_key_env: VariableName = Field("AWS_ACCESS_KEY_ID", description="S3: the variable with the access key.")
    secret_key_env: VariableName = Field("AWS_SECRET_ACCESS_KEY", description="S3: the variable with the secret key.")
    host_key: Annotated[str, AfterValidator(_host_key)] | None = Field(
        None, description="SFTP, required: the server's public key. A server with another key is refused."
    )
    private_key_env: VariableName | None = Field(None, description="SFTP: the variable with a private key's path.")
    password_env: VariableName | None = Field(
        None, description="SFTP: the variable with the password, or with that key's passphrase."
    )
    quiet_seconds: NonNegativeInt = Field(60, description="SFTP: how long a file must be unchanged to count as whole.")
    poll_minutes: PositiveInt = Field(1, le=525_600, description=_POLLING)
    timeout_seconds: PositiveInt = Field(60, le=86_400, description=_TIMEOUT)

    @model_validator(mode="after")
    def _keys_fit_the_scheme(self) -> Self:
        for scheme, keys in _KEYS_BY_SCHEME.items():
            misplaced = [key for key in keys if key in self.model_fields_set]
            if misplaced and scheme != self.scheme:
                raise ValueError(f"{misplaced[0]} is only for an {scheme}:// url. Remove it")
        if self.scheme == "sftp" and not self.host_key:
            raise ValueError("SFTP needs host_key. Ask the server's owner for its public key, or see ssh-keyscan")
        if self.scheme == "sftp" and not (self.private_key_env or self.password_env):
            raise ValueError("SFTP needs private_key_env or password_env, to log in")
        return self

    @property
    def scheme(self) -> str:
        return urlsplit(self.url).scheme

    def __str__(self) -> str:
        return self.url.rstrip("/")
