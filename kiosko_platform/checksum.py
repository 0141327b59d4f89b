"""What tells one file's content from another's."""

import hashlib
import os
from pathlib import Path


def sha256_of(path: Path) -> str:
    """`hashlib.file_digest` reads so little at a time that, beside a busy thread, it mostly waits for the GIL."""
    checksum = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        block = memoryview(bytearray(min(os.fstat(file.fileno()).st_size + 1, 4 << 20)))
        while size := file.readinto(block):
            checksum.update(block[:size])
    return checksum.hexdigest()
