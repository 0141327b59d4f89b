"""A database's URL. It is taken apart here, because a driver's error about a malformed one quotes the password."""

import os
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from kiosko_platform.contracts.sources.connections import is_host
from kiosko_platform.sources.connecting import SourceError

_KINDS = {"postgresql": "postgres", "postgres": "postgres", "mysql": "mysql", "mariadb": "mysql", "sqlite": "sqlite"}


@dataclass(frozen=True)
class DatabaseUrl:
    kind: str
    database: str
    host: str = ""
    port: int | None = None
    user: str = ""
    password: str = field(default="", repr=False)
    options: dict[str, str] = field(default_factory=dict, repr=False)

    def scrubbed(self, message: str) -> str:
        """Return the first line of a driver's message, without the URL's passwords."""
        passwords = [self.password, *(value for key, value in self.options.items() if "password" in key)]
        # One that is part of a name would be given away by the gap in that name.
        for password in (each for each in passwords if each not in f"{self.user} {self.database} {self.host}"):
            message = message.replace(password, "***")
        return " ".join(message.strip().partition("\n")[0].split()).rstrip(".")


def parse_url(text: str, variable: str) -> DatabaseUrl:
    """A driver's name after the scheme, as in SQLAlchemy's `postgresql+psycopg2://`, is ignored."""
    scheme, _, rest = text.strip().partition("://")
    kind = _KINDS.get(scheme.lower().partition("+")[0])
    if kind == "sqlite" and rest.startswith("/"):
        return DatabaseUrl(kind, rest[1:].partition("?")[0])
    malformed = SourceError(
        f"{variable} holds no database URL that Kiosko can read. Write it like postgresql://USER:PASSWORD@HOST/DATABASE,"
        " mysql://USER:PASSWORD@HOST/DATABASE or sqlite:///PATH."
        " In a password, write % as %25, / as %2F, ? as %3F and # as %23. In an option, write @ as %40."
    )
    try:
        login, at, place = rest.rpartition("@")
        parts = urlsplit(f"//{login.replace('[', '%5B').replace(']', '%5D')}{at}{place}")  # Or it expects IPv6.
        query = parts.query.replace("+", "%2B")  # As for psql, a + is no space.
        options = dict(parse_qsl(query, keep_blank_values=True))
        port = int(options.pop("port")) if "port" in options else parts.port
    except ValueError:
        raise malformed from None
    if port is not None and not 0 < port < 1 << 16:
        raise malformed
    host = options.pop("host", None) or unquote(parts.hostname or ("localhost" if "unix_socket" in options else ""))
    if kind == "postgres":
        host = host or os.environ.get("PGHOST") or options.get("hostaddr", "")
    # An @ beyond the host means that the password was cut short, and that a part of it is taken for the host.
    if kind in (None, "sqlite") or not is_host(host) or "@" in parts.path + parts.query + parts.fragment:
        raise malformed
    if any(name.startswith("ssl") and not value for name, value in options.items()):
        raise SourceError(f"{variable} has an empty TLS option, which would turn TLS off. Fill it in, or remove it.")
    user = options.pop("user", None) or unquote(parts.username or "")
    password = options.pop("password", None) or unquote(parts.password or "")
    database = options.pop("dbname", None) or options.pop("database", None) or unquote(parts.path[1:])
    if kind == "postgres" and options.get("ssl") == "true":  # JDBC's spelling, which libpq takes only in a URL.
        options = {"sslmode": "require"} | {name: value for name, value in options.items() if name != "ssl"}
    return DatabaseUrl(str(kind), database, host, port, user, password, options)
