"""A map on disk, for millions of entries.

It does not use SQLite, because conda's build of that fails to load after pip's pyarrow.
"""

import bisect
import functools
import itertools
import os
import tempfile
import weakref
from array import array
from collections.abc import Iterator
from typing import Generic

import msgspec
import numpy as np

from soundshard.transforms.work.blocks import Value

_encode = msgspec.msgpack.Encoder().encode


class Lookup(Generic[Value]):
    """A map from numbers to lists of values, kept on disk. Add every entry before the first lookup.

    An entry takes 24 bytes of memory.
    """

    def __init__(self, kind: type[Value]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._keys, self._ends = array("q"), array("q", [0])

    def add(self, key: int, value: Value) -> None:
        self._keys.append(key)
        self._ends.append(self._ends[-1] + self._file.write(_encode(value)))

    def __getitem__(self, key: int) -> list[Value]:
        """The values of this key, in the order in which they were added."""
        keys, positions = self._sorted
        at, values = bisect.bisect_left(keys, key), []
        while at < len(keys) and keys[at] == key:
            start, end = self._ends[positions[at]], self._ends[positions[at] + 1]
            values.append(self._decode(os.pread(self._file.fileno(), end - start, start)))
            at += 1
        return values

    def repeated_keys(self) -> Iterator[int]:
        """The keys that have more than one value."""
        repeats = (a for a, b in itertools.pairwise(self._sorted[0]) if a == b)
        return (key for key, _ in itertools.groupby(repeats))

    @functools.cached_property
    def _sorted(self) -> tuple[memoryview, memoryview]:
        self._file.flush()
        keys = np.frombuffer(self._keys, np.int64)
        del self._keys  # a value that is added now must fail, and not be lost
        positions = np.argsort(keys, kind="stable")
        return keys[positions].data, positions.data
