"""Tell a file whose content may well come twice, such as an hour's count of visitors, from one that was sent twice."""

from contextlib import suppress
from pathlib import Path

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import UnreadableError
from kiosko_platform.readers.registry import read_text

_FEW_RECORDS = 3


def may_recur(path: Path, contract: Contract) -> bool:
    """It is tiny, or has the same figure throughout, as the night's 0 for every store. A store's number may vary."""
    with suppress(UnreadableError):
        for text in read_text(path, contract):
            varies = [text[column.name].n_unique() > 1 for column in contract.columns if not column.is_text]
            return text.height <= _FEW_RECORDS or (not all(varies) and sum(varies) < 2)
    return True
