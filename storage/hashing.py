"""The SHA-256 of a file, taken in the pass that reads it."""

import hashlib
from typing import IO


class HashingReader:
    """Wraps a file, and hashes whatever is read through it."""

    def __init__(self, file: IO[bytes]) -> None:
        self.size = 0
        self._file = file
        self._sha256 = hashlib.sha256()

    def read(self, size: int, /) -> bytes:
        data = self._file.read(size)
        self.size += len(data)
        self._sha256.update(data)
        return data

    def finish(self) -> str:
        """Read what is left, and give the hash of the whole file."""
        while self.read(2**20):
            pass
        return self._sha256.hexdigest()
