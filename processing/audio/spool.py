"""Keep long recordings in a memory-mapped temporary file, so that they use little memory."""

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
_READ_AROUND_BYTES = 2 * 2**20  # touching one page can map this much around it


class _Mapping(mmap.mmap):
    """A mapping made by this module. It is backed by a file, so its pages can be released."""

    address: int


def gather(pieces: Iterable[Samples]) -> Samples:
    """Concatenate pieces in memory or, above `IN_MEMORY_BYTES`, in a mapped file."""
    rest = iter(pieces)
    held: list[Samples] = []
    size = 0
    for piece in rest:
        held.append(piece)
        size += piece.nbytes
        if size > IN_MEMORY_BYTES:
            return _write_and_map(itertools.chain(_pop_all(held), rest), piece.shape[1:])
    if len(held) == 1:
        return held[0]
    return np.concatenate(held) if held else np.empty(0, np.float32)


def blocks(samples: Samples) -> Iterator[Samples]:
    """Yield views of a few megabytes each, and release the mapped pages of each after use."""
    step = max(1, _BLOCK_BYTES * len(samples) // max(1, samples.nbytes))
    for start in range(0, len(samples), step):
        block = samples[start : start + step]
        yield block
        _release(block)


def excerpt(samples: Samples, start: int, stop: int) -> Samples:
    """`samples[start:stop]`. From a mapped file it is a copy, so that the pages can be released."""
    view = samples[start:stop]
    if _mapping_of(view) is None or view.nbytes > IN_MEMORY_BYTES:
        return view
    copy = view.copy()
    _release(view)
    return copy


def _pop_all(held: list[Samples]) -> Iterator[Samples]:
    held.reverse()
    while held:
        yield held.pop()


def _write_and_map(pieces: Iterable[Samples], frame_shape: tuple[int, ...]) -> Samples:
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
    """Free the view's mapped pages. Without madvise, the system frees them when it needs to."""
    mapping = _mapping_of(view)
    if mapping is None or not hasattr(mmap, "MADV_DONTNEED"):
        return
    low, high = (bound - mapping.address for bound in byte_bounds(view))
    start = max(0, low // _READ_AROUND_BYTES - 1) * _READ_AROUND_BYTES
    with contextlib.suppress(OSError):
        mapping.madvise(mmap.MADV_DONTNEED, start, high - start + _READ_AROUND_BYTES)
