"""A folder in an S3 bucket. An object is listed only once its upload is complete."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import chain
from typing import Any
from uuid import uuid4

from obstore import exceptions
from obstore.store import S3Store

from kiosko_platform.contracts.sources.connections import RemoteConfig, is_endpoint
from kiosko_platform.contracts.sources.file_pattern import top_folder
from kiosko_platform.sources.connecting import CONNECT_SECONDS, ChangedError, FileError, SourceError, secret, silent_for
from kiosko_platform.sources.remote.server import RemoteFile

_ADVICE = {
    "NoSuchBucket": "Correct source.remote.url.",
    "InvalidAccessKeyId": "Check the access key.",
    "SignatureDoesNotMatch": "Check the secret key.",
    "AccessDenied": "The key needs s3:ListBucket and s3:GetObject, and kms:Decrypt for what KMS has encrypted.",
    "InvalidObjectState": "Restore the object from the archive.",
    "InvalidRequest": "One cause is an object that is encrypted with a customer's key, which Kiosko can't read.",
    "InvalidRange": "An object changed while it was fetched. Run again.",
}
_BAD_SETTING = (
    "A setting for S3 is not valid. Look for quotes, spaces and line breaks in source.remote, the keys and the "
    "AWS_ variables. An endpoint is written like https://s3.example.org."
)


@contextmanager
def open_s3(config: RemoteConfig) -> Iterator["S3Folder"]:
    yield S3Folder(config)


def _setting(*variables: str) -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), None)


class S3Folder:
    shows_unfinished_uploads = False
    downloads_at_once = 8

    def __init__(self, config: RemoteConfig) -> None:
        self.config = config
        for name in [name for name, value in os.environ.items() if name.startswith("AWS_") and not value]:
            del os.environ[name]  # The client reads them all, and can't be told that an empty one isn't set.
        bucket, _, prefix = config.url.removeprefix("s3://").partition("/")
        # With keys of its own, the client never asks a cloud machine's metadata service for others.
        keys: Any = {
            "access_key_id": secret(config.access_key_env, "source.remote.access_key_env").strip(),
            "secret_access_key": secret(config.secret_key_env, "source.remote.secret_key_env").strip(),
            "token": _setting("AWS_SESSION_TOKEN") if config.access_key_env == "AWS_ACCESS_KEY_ID" else None,
            "expires_at": None,
        }
        region = config.region or _setting("AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1"
        amazon = f"https://s3.{region}.amazonaws.com" + (".cn" if region.startswith("cn-") else "")
        endpoint = config.endpoint or _setting("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL") or amazon
        if not is_endpoint(endpoint):
            raise SourceError(_BAD_SETTING)
        # What isn't given here, the client takes from the environment.
        place: Any = {"region": region, "endpoint": endpoint, "aws_endpoint_url_s3": endpoint}
        place |= {"virtual_hosted_style_request": False, "skip_signature": False, "checksum_algorithm": "SHA256"}
        patience = timedelta(seconds=config.timeout_seconds)
        try:
            self.store = S3Store(
                bucket,
                prefix=prefix.strip("/") or None,
                config=place,
                credential_provider=lambda: keys,
                client_options={
                    "allow_http": endpoint.startswith("http://"),
                    "connect_timeout": min(patience, timedelta(seconds=CONNECT_SECONDS)),
                    "read_timeout": patience,
                    "timeout": timedelta(hours=1),
                },
                retry_config={"max_retries": 3, "retry_timeout": patience},
            )
        except (exceptions.BaseError, ValueError):
            raise SourceError(_BAD_SETTING) from None

    def list(self, pattern: str) -> Iterator[RemoteFile]:
        folder, depth = top_folder(pattern)
        with self._explaining():
            if depth == 0:
                pages: Any = [self.store.list_with_delimiter(folder or None)["objects"]]
            else:
                pages = self.store.list(folder or None, chunk_size=1000)
            entry = None
            for entry in chain.from_iterable(pages):
                if entry["size"] and not entry["e_tag"]:
                    raise SourceError("The service lists no ETags, so Kiosko can't tell what has changed.")
                yield RemoteFile(entry["path"], entry["size"], entry["last_modified"], entry["e_tag"] or "")
        if entry is None and self._answers_anything():  # The client takes a web page for an empty listing.
            raise SourceError("It did not answer as an S3 service. Check source.remote.endpoint.")

    def _answers_anything(self) -> bool:
        """Whether it claims to have an object that can't exist."""
        with suppress(exceptions.BaseError, OSError):
            return self.store.get(uuid4().hex) is not None
        return False

    def read(self, file: RemoteFile, start: int, size: int) -> bytes:
        with self._explaining():
            try:
                answer = self.store.get(file.name, options={"if_match": file.version, "range": (start, start + size)})
                return bytes(answer.bytes())
            except (exceptions.PreconditionError, FileNotFoundError):
                raise ChangedError(file.name) from None
            except exceptions.BaseError as error:
                if not re.search(
                    "<Code>(AccessDenied|InvalidObjectState|InvalidRequest|KMS[.])|non UTF-8 characters", str(error)
                ):
                    raise
                raise FileError(f"Can't read {file.name}. {self._cause(str(error))}") from None

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """The client's own messages run to dozens of lines, and differ each time."""
        try:
            yield
        except (exceptions.InvalidPathError, ValueError):
            raise SourceError(
                "The folder's name, or an object's, has //, /./, /../ or a control character in it. Rename that."
            ) from None
        except (exceptions.BaseError, OSError) as error:
            raise SourceError(self._cause(str(error))) from None
        except BaseException as error:
            if type(error).__name__ != "PanicException":  # As for a line break in a key. It has no class to import.
                raise
            raise SourceError(_BAD_SETTING) from None

    def _cause(self, message: str) -> str:
        if code := re.search(r"<Code>([\w.]+)</Code>", message):
            return f"S3 says: {code[1]}. {_ADVICE.get(code[1], '')}".strip()
        if "non UTF-8 characters" in message:
            return "Its metadata, such as its Content-Disposition, is not ASCII. Upload it again without that."
        if "NotPartial" in message:
            return "The service ignores the Range header, which Kiosko needs."
        if "Received redirect without LOCATION" in message:
            return "The bucket is in another region. Set source.remote.region."
        if status := re.search(r"status code: (\d+ [\w ]+)", message):
            return f"S3 says: {status[1]}."
        if re.search("TimedOut|Timeout", message):
            return silent_for(self.config.timeout_seconds, "remote")
        if "InvalidCertificate" in message:
            return "The service's certificate isn't trusted. If a private authority signed it, set SSL_CERT_FILE."
        if cause := re.search(r'message: "([\w ]+)"|(dns error)', message):
            return f"The connection to S3 failed: {cause[cause.lastindex or 0]}."
        return "The connection to S3 failed, or broke off."
