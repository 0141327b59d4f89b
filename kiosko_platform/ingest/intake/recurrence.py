"""Tell a file whose content may well come twice, such as an hour's count of visitors, from one that was sent twice."""

from contextlib import suppress
from pathlib import Path

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import UnreadableError
from kiosko_platform.readers.registry import read_text

_FEW_VALUES = 3


def may_recur(path: Path, contract: Contract) -> bool:
    """True unless two of its columns vary. One does even at night, where a file lists every store with a 0."""
    with suppress(UnreadableError):
        for text in read_text(path, contract):
            return sum(text[name].n_unique() > _FEW_VALUES for name in contract.by_name) < 2
    return True
