"""Masks: what a role without `raw_pii` sees in place of a personal value. A missing value stays missing."""

import marshal
import os
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from kiosko_platform.contracts.access.protection import Keep, Mask
from kiosko_platform.contracts.declared import digest
from kiosko_platform.contracts.extensions import extensions
from kiosko_platform.errors import KioskoError
from kiosko_platform.readers.json.lines import JsonObject, decode, encode
from kiosko_platform.storage.tokens import hmac_hex
from kiosko_platform.storage.workspace import Workspace

Strategy = Callable[[pl.Expr], pl.Expr]

REDACTED = "[redacted]"
_FEWEST_HIDDEN = 3
_registered: dict[str, Strategy] = {}


def register_mask(name: str, strategy: Strategy) -> None:
    """Make `mask: NAME` mean this function from a Polars text expression to another."""
    if name in ("token", "redact"):
        raise KioskoError(f"The mask {name} is built in. Register yours under another name.")
    _registered[name] = strategy


def is_custom(mask: Mask | None) -> bool:
    return isinstance(mask, str) and mask not in ("token", "redact")


def mask_version(mask: Mask, root: Path) -> str | None:
    """Changes when the mask's results may. None for a name that nobody has registered."""
    if not is_custom(mask):
        return str(mask)
    module, strategy = extensions(root), _registered.get(str(mask))
    if getattr(strategy, "__module__", None) != "extensions":
        return strategy and digest(marshal.dumps(getattr(strategy, "__code__", str(mask)), 2))
    # What an earlier text of the file registered in this process no longer counts.
    current = module and getattr(strategy, "__globals__", vars(module)) is vars(module)
    return digest((root / "extensions.py").read_bytes()) if current else None


def masked(text: pl.Expr, mask: Mask, key: str) -> pl.Expr:
    if isinstance(mask, Keep):
        ends = text.str.head(mask.keep_prefix) + "****" + text.str.tail(mask.keep_suffix)
        long_enough = text.str.len_chars() >= mask.keep_prefix + mask.keep_suffix + _FEWEST_HIDDEN
        hidden = pl.when(long_enough).then(ends).otherwise(pl.lit("****"))
    elif mask == "token":
        return hmac_hex(text, key).str.head(20)
    else:
        hidden = pl.lit(REDACTED) if mask == "redact" else _registered[mask](text).cast(pl.String)
    return pl.when(text.is_not_null()).then(hidden)


def masked_paths(documents: pl.Series, paths: Mapping[str, Mask | None], key: str) -> pl.Series:
    """JSON documents with only these paths left, each raw or masked. A path passes through arrays."""
    parsed = dict.fromkeys(documents.drop_nulls().unique())
    for text in parsed:
        with suppress(ValueError):  # Text from before the column was json is withheld, until its day has run again.
            parsed[text] = decode(text)
    parents = {path[:n] for path in paths for n, char in enumerate(path) if char == "."} | {""}
    found: dict[str, dict[str, str]] = {path: {} for path, mask in paths.items() if mask}

    def pruned(value: Any, path: str) -> Any:
        if path in paths:
            if path not in found or value is None:
                return value
            return found[path].setdefault(str(value) if isinstance(value, str) else encode(value), "")
        if isinstance(value, JsonObject):
            inner = ((name, f"{path}.{name}" if path else name, each) for name, each in value)
            return JsonObject(
                (name, pruned(each, at)) for name, at, each in inner if at and (at in paths or at in parents)
            )
        return [pruned(each, path) for each in value] if isinstance(value, list) else None

    for document in parsed.values() if found else ():  # Gather the values, to mask them all at once.
        pruned(document, "")
    for path, values in found.items():
        hidden = pl.Series(list(values), dtype=pl.String).to_frame().select(masked(pl.first(), paths[path] or "", key))
        values.update(zip(list(values), hidden.to_series(), strict=True))
    served = {text: encode(pruned(document, "")) for text, document in parsed.items()}
    return documents.replace_strict(served, default=None, return_dtype=pl.String) if served else documents


def token_key(workspace: Workspace, create: bool = True) -> str:
    """`KIOSKO_TOKEN_KEY`, or else the project's own random key. A new one would silently change every token."""
    path, given = workspace.path("token_key"), os.environ.get("KIOSKO_TOKEN_KEY")
    used = workspace.load(str, "records", "token_key_source.json")
    source = "KIOSKO_TOKEN_KEY" if given else "data/keys/token.key"
    if not given and (used not in (None, source) or (used and not path.exists())):
        raise KioskoError(
            f"The token key is lost: the role views' tokens were made with {used}. Restore it. To change every token "
            "instead, set KIOSKO_TOKEN_KEY to a new secret, or delete data/records/token_key_source.json."
        )
    if not create:
        return given or (path.read_text().strip() if path.exists() else secrets.token_hex(32))
    if used != source:
        with workspace.disk.lock("kiosko.token_key"):
            if not given and not path.exists():
                workspace.disk.write(workspace.target("token_key"), secrets.token_hex(32).encode())
            workspace.save(str, source, "records", "token_key_source.json")
    if not (key := given or path.read_text().strip()):
        raise KioskoError("The token key is lost: data/keys/token.key is empty. Restore it from a backup.")
    return key
