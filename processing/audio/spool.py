"""Samples too many for memory rest in an unlinked temporary file, mapped a piece at a time."""

import contextlib
import itertools
import mmap
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.array_utils import byte_bounds

from soundshard.core.clip import Samples
from soundshard.storage import StorageError

IN_MEMORY_BYTES = 64 * 2**20
_BLOCK_BYTES = 4 * 2**20
_NEIGHBOURHOOD = 2 * 2**20  # touching one page can map this much around it


class _Mapping(mmap.mmap):
    """Ours, and shared with its file, so that dropping a page loses nothing."""

    address: int


def gather(pieces: Iterable[Samples]) -> Samples:
    """Join pieces along time: in memory while they are few, else in a mapped file."""
    rest = iter(pieces)
    held: list[Samples] = []
    size = 0
    for piece in rest:
        held.append(piece)
        size += piece.nbytes
        if size > IN_MEMORY_BYTES:
            return _spooled(itertools.chain(_drained(held), rest), piece.shape[1:])
    if len(held) == 1:
        return held[0]
    return np.concatenate(held) if held else np.empty(0, np.float32)


def blocks(samples: Samples) -> Iterator[Samples]:
    """Walk any samples in views of a few megabytes, leaving no mapped page resident."""
    step = max(1, _BLOCK_BYTES * len(samples) // max(1, samples.nbytes))
    for start in range(0, len(samples), step):
        block = samples[start : start + step]
        yield block
        _release(block)


def excerpt(samples: Samples, start: int, stop: int) -> Samples:
    """`samples[start:stop]`, copied out of a mapped file so that its pages can go."""
    view = samples[start:stop]
    if _mapping_of(view) is None or view.nbytes > IN_MEMORY_BYTES:
        return view
    copy = view.copy()
    _release(view)
    return copy


def _drained(held: list[Samples]) -> Iterator[Samples]:
    held.reverse()
    while held:
        yield held.pop()


def _spooled(pieces: Iterable[Samples], frame_shape: tuple[int, ...]) -> Samples:
    try:
        with tempfile.TemporaryFile(prefix="soundshard-") as file:
            for piece in pieces:
                file.write(np.ascontiguousarray(piece).data)
            file.flush()
            mapping = _Mapping(file.fileno(), 0)
    except OSError as error:
        raise StorageError(
            f"Cannot hold a long recording in {tempfile.tempdir or 'a temporary folder'}: "
            f"{error.strerror}. Free some space or point TMPDIR elsewhere."
        ) from None
    samples = np.frombuffer(mapping, np.float32)
    mapping.address = byte_bounds(samples)[0]
    return samples.reshape(-1, *frame_shape)


def _mapping_of(samples: Samples) -> _Mapping | None:
    owner: object = samples
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, memoryview):
        owner = owner.obj
    return owner if isinstance(owner, _Mapping) else None


def _release(view: Samples) -> None:
    """Where madvise is missing or refused, the system evicts the pages when it needs them."""
    mapping = _mapping_of(view)
    if mapping is None or not hasattr(mmap, "MADV_DONTNEED"):
        return
    low, high = (bound - mapping.address for bound in byte_bounds(view))
    start = max(0, low // _NEIGHBOURHOOD - 1) * _NEIGHBOURHOOD
    with contextlib.suppress(OSError):
        mapping.madvise(mmap.MADV_DONTNEED, start, high - start + _NEIGHBOURHOOD)
