"""A folder on an SFTP server whose host key is pinned."""

import io
import logging
import posixpath
import socket
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, cast
from urllib.parse import unquote, urlsplit

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
    load_ssh_private_key,
)
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from kiosko_platform.contracts.sources.connections import RemoteConfig
from kiosko_platform.contracts.sources.file_pattern import may_be_under, top_folder
from kiosko_platform.sources.connecting import CONNECT_SECONDS, ChangedError, FileError, SourceError, secret, silent_for
from kiosko_platform.sources.remote.server import RemoteFile

# Folders that link to each other would be listed for ever.
_MAX_DEPTH = 20

# paramiko prefers the pinned key's type by only one of RSA's two algorithms. These would come before the other.
_BEFORE_RSA = ["ssh-ed25519", *paramiko.ECDSAKey.identifiers()]

# paramiko logs a traceback for each failure that it also raises.
logging.getLogger("paramiko").setLevel(logging.CRITICAL)


class _Unattended(paramiko.Transport):
    def auth_interactive_dumb(self, *_: Any, **__: Any) -> NoReturn:
        """paramiko would ask at the terminal."""
        raise SourceError("The server wants a password or a code as well as the key. Ask for a login by key alone.")


@contextmanager
def open_sftp(config: RemoteConfig) -> Iterator["SftpFolder"]:
    url = urlsplit(config.url)
    host, port, seconds = str(url.hostname), url.port or 22, min(CONNECT_SECONDS, config.timeout_seconds)
    pinned, login = _pinned_key(config), _login(config)
    with paramiko.SSHClient() as client:
        client.get_host_keys().add(host if port == 22 else f"[{host}]:{port}", pinned.get_name(), pinned)
        with _explaining(config):
            client.connect(
                host,
                port,
                unquote(url.username or ""),
                **login,
                sock=_connect(host, port, seconds),
                allow_agent=False,
                look_for_keys=False,
                transport_factory=cast(Any, _Unattended),
                timeout=seconds,
                banner_timeout=seconds,
                auth_timeout=config.timeout_seconds,
                disabled_algorithms={"keys": _BEFORE_RSA if isinstance(pinned, paramiko.RSAKey) else []},
            )
            if not (transport := client.get_transport()) or not transport.is_authenticated():
                raise SourceError(
                    "The server wants a second key or step. Ask for a login by one key or password alone."
                )
            session = _start_sftp(transport, config.timeout_seconds)
        # As in curl's URLs, /~/ starts at the account's home folder.
        path = unquote(url.path) or "/~"
        yield SftpFolder(session, config, f".{path[2:]}" if path.split("/")[1] == "~" else path)


def _connect(host: str, port: int, seconds: int) -> socket.socket:
    """paramiko would give up at the first of the host's addresses that is silent."""
    try:
        return socket.create_connection((host, port), seconds)
    except TimeoutError:
        raise SourceError(
            f"It took no connection within {seconds} s. Check the host, the port and firewalls."
        ) from None


def _start_sftp(transport: Any, seconds: int) -> paramiko.SFTPClient:
    channel = transport.open_session(timeout=seconds)
    channel.settimeout(seconds)
    # That timeout doesn't cover the wait for the subsystem.
    timed_out = threading.Event()

    def give_up() -> None:
        timed_out.set()
        transport.close()

    timer = threading.Timer(seconds, give_up)
    timer.start()
    try:
        channel.invoke_subsystem("sftp")
    except (EOFError, paramiko.SSHException):
        if timed_out.is_set():
            raise TimeoutError from None
        raise
    finally:
        timer.cancel()
    return paramiko.SFTPClient(channel)


def _pinned_key(config: RemoteConfig) -> paramiko.PKey:
    try:
        entry: Any = HostKeyEntry.from_line(f"host {config.host_key}")
        return entry.key
    except (InvalidHostKey, paramiko.SSHException, ValueError, AttributeError):
        raise SourceError("source.remote.host_key is not a whole public key. Copy it again.") from None


def _login(config: RemoteConfig) -> dict[str, Any]:
    password = secret(config.password_env, "source.remote.password_env") if config.password_env else None
    if not config.private_key_env:
        return {"password": password}
    path = secret(config.private_key_env, "source.remote.private_key_env")
    try:
        key = _private_key(Path(path.removesuffix("-cert.pub")).expanduser().read_bytes(), password)
        if path.endswith("-cert.pub"):
            key.load_certificate(str(Path(path).expanduser()))
        return {"pkey": key}
    except UnsupportedAlgorithm:
        raise SourceError(
            f"The key in {config.private_key_env} has a cipher that Kiosko can't open. "
            "Change it with: ssh-keygen -p -Z aes256-ctr -f KEY"
        ) from None
    except (OSError, ValueError, TypeError, paramiko.SSHException):
        raise SourceError(
            f"{config.private_key_env} is not the path of a private key that can be opened, in OpenSSH's format."
            " If the key has a passphrase, and only then, name the variable that holds it in password_env."
            " A KEY-cert.pub must be a whole certificate, with its key beside it."
        ) from None


def _private_key(content: bytes, passphrase: str | None) -> paramiko.PKey:
    """paramiko's own parser refuses some keys whose comment is empty or doesn't end in ASCII."""
    load = load_ssh_private_key if b"OPENSSH PRIVATE KEY" in content else load_pem_private_key
    match key := load(content, passphrase.encode() if passphrase else None):
        case rsa.RSAPrivateKey():
            return paramiko.RSAKey(key=key)
        case ec.EllipticCurvePrivateKey():
            return paramiko.ECDSAKey(vals=(key, key.public_key()))
        case ed25519.Ed25519PrivateKey():
            text = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()
            return paramiko.Ed25519Key(file_obj=io.StringIO(text))
    raise ValueError("SSH has no such kind of key")


@contextmanager
def _explaining(config: RemoteConfig, name: str = "") -> Iterator[None]:
    try:
        yield
    except paramiko.BadHostKeyException as error:
        raise SourceError(
            f"The server's key ({error.key.fingerprint}) is not the pinned one, so Kiosko did not log in."
            " If its owner confirms the new key, put that in source.remote.host_key."
        ) from None
    except paramiko.BadAuthenticationType as error:
        kinds = ", ".join(error.allowed_types)  # paramiko tries a password as keyboard-interactive too.
        advice = "Check the user and the password." if "keyboard-interactive" in kinds else ""
        raise SourceError(f"The server refused the login. It takes only: {kinds}. {advice}".strip()) from None
    except paramiko.AuthenticationException as error:
        if "timeout" in str(error):
            raise SourceError(silent_for(config.timeout_seconds, "remote")) from None
        raise SourceError(
            "The server refused the login. Check the user, and the key or the password. An old server takes an RSA "
            "key only with SHA-1, which Kiosko doesn't use: try an ECDSA or Ed25519 key."
        ) from None
    except TimeoutError:
        raise SourceError(silent_for(config.timeout_seconds, "remote")) from None
    except FileNotFoundError:
        raise SourceError("The server has no such folder. Correct source.remote.url.") from None
    except PermissionError:
        raise SourceError(f"The account may not read {name or 'the folder'}. Check its permissions.") from None
    except UnicodeDecodeError:
        raise SourceError(f"A name in {name or 'the folder'} is not UTF-8. Rename that file.") from None
    except (OSError, EOFError, paramiko.SSHException, paramiko.SFTPError) as error:
        if "No existing session" in str(error):  # That is how paramiko says that the handshake timed out.
            raise SourceError("It did not answer as an SSH server. Check the server, and the port.") from None
        cause = getattr(error, "strerror", None) or str(error).rstrip(":. ") or "the connection broke off"
        raise SourceError(f"SFTP failed{f' at {name}' if name else ''}: {cause}.") from None


def _ask_quietly(remote: Any, *requests: object) -> None:
    """paramiko's own thread for this would print a lost connection's traceback. The reader reports the loss."""
    with suppress(OSError, EOFError, paramiko.SSHException):
        type(remote)._prefetch_thread(remote, *requests)


def _file(name: str, attributes: paramiko.SFTPAttributes) -> RemoteFile:
    size, modified = attributes.st_size or 0, attributes.st_mtime or 0
    return RemoteFile(name, size, datetime.fromtimestamp(modified, UTC), f"{size}@{modified}")


class SftpFolder:
    shows_unfinished_uploads = True
    downloads_at_once = 1

    def __init__(self, session: paramiko.SFTPClient, config: RemoteConfig, root: str) -> None:
        self.session, self.config, self.root = session, config, root

    def list(self, pattern: str) -> Iterator[RemoteFile]:
        folder, depth = top_folder(pattern)
        return self._files_under(folder, _MAX_DEPTH if depth is None else depth, pattern)

    def _files_under(self, folder: str, depth: int, pattern: str) -> Iterator[RemoteFile]:
        for entry in self._entries(folder, pattern):
            name = posixpath.join(folder, entry.filename)
            attributes = self._followed(name, entry) if stat.S_ISLNK(entry.st_mode or 0) else entry
            if not attributes or entry.filename.startswith("."):
                continue
            if not stat.S_ISDIR(attributes.st_mode or 0):
                yield _file(name, attributes)
            elif depth and entry.filename != "lost+found":
                yield from self._files_under(name, depth - 1, pattern)

    def _entries(self, folder: str, pattern: str) -> Iterator[paramiko.SFTPAttributes]:
        with _explaining(self.config, folder):
            try:
                return iter(self.session.listdir_attr(posixpath.join(self.root, folder)))
            except FileNotFoundError:
                # A folder under the URL may be made with its first file. The URL's own folder must be there.
                if not stat.S_ISDIR(self.session.stat(self.root).st_mode or stat.S_IFDIR):
                    raise SourceError(
                        "source.remote.url names a file. Give its folder, and its name in source.files."
                    ) from None
            except PermissionError:
                if not folder or may_be_under(pattern, folder):
                    raise
        return iter(())

    def _followed(self, name: str, link: paramiko.SFTPAttributes) -> paramiko.SFTPAttributes | None:
        with _explaining(self.config, name):
            try:
                return self.session.stat(posixpath.join(self.root, name))
            except FileNotFoundError:
                return None
            except PermissionError:  # That matters only if the contract takes it, and then reading it says so.
                return link

    def read(self, file: RemoteFile, start: int, size: int) -> bytes:
        with _explaining(self.config, file.name):
            try:
                with self.session.open(posixpath.join(self.root, file.name)) as remote:
                    vars(remote)["_prefetch_thread"] = partial(_ask_quietly, remote)
                    # readv asks for all pieces at once, which is many times as fast as read.
                    content = b"".join(remote.readv([(start, size)]))
                    version = _file(file.name, remote.stat()).version
            except FileNotFoundError:
                raise ChangedError(file.name) from None
            except PermissionError:
                raise FileError(f"The account may not read {file.name}. Check its permissions.") from None
            except OSError as error:
                # The protocol has no code for a locked file, and paramiko gives such a status no number.
                if error.errno or isinstance(error, TimeoutError) or self.session.sock.closed:
                    raise
                raise FileError(f"Can't read {file.name}. The server says: {str(error).rstrip('.')}.") from None
        if len(content) != size or version != file.version:
            raise ChangedError(file.name)
        return content
