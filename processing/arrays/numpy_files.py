"""`.npy` and `.npz` files. Every size they claim is checked before memory is set aside for it."""

import io
import math
import zipfile
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from soundshard.core.drops import reject
from soundshard.core.errors import quoted
from soundshard.processing.arrays.containers import pickle_refusal
from soundshard.processing.arrays.files import damaged, open_array_file, require_within

BARE_NAME = "array"

_HEADER_BYTES = 2**14  # NumPy itself refuses a header of more than 10,000
# What one byte can unpack to. NumPy writes no other method, and zipfile inflates them unbounded.
_MOST_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}


def read(
    path: str, limit: int, allow_pickle: bool, data: bytes | None = None
) -> dict[str, NDArray[Any]]:
    """Every array of a file, by key. The format is judged by content."""
    with open_array_file(path, data) as file:
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        start = file.read(len(npy.MAGIC_PREFIX))
        file.seek(0)
        if start == npy.MAGIC_PREFIX:
            return {BARE_NAME: _read_array(file, size, limit, path, allow_pickle)}
        if not start.startswith(b"PK"):
            raise damaged("it is not in NumPy's format" if start else "it is empty")
        with zipfile.ZipFile(file) as archive:
            return _read_archive(archive, size, limit, path, allow_pickle)


def _read_archive(
    archive: zipfile.ZipFile, size: int, limit: int, path: str, allow_pickle: bool
) -> dict[str, NDArray[Any]]:
    members = archive.infolist()
    if not members:
        raise reject("empty", "The file holds no arrays. Save it again.")
    if sum(member.compress_size for member in members) > size:
        raise damaged("its members claim more bytes than it has")
    require_within(sum(member.file_size for member in members), limit)
    arrays: dict[str, NDArray[Any]] = {}
    for member in members:
        key = member.filename.removesuffix(".npy")
        if key in arrays:
            raise damaged(f"it holds {quoted(key)} twice")
        if member.file_size > member.compress_size * _MOST_EXPANSION.get(member.compress_type, 0):
            raise damaged(f"{quoted(key)} is not packed as NumPy packs arrays")
        with archive.open(member) as file:
            what = f"{quoted(key)} in {path}"
            arrays[key] = _read_array(file, member.file_size, limit, what, allow_pickle)
            if file.read(1):  # reaching the end is what checks the CRC
                raise damaged(f"{quoted(key)} is longer than its header says")
    return arrays


def _read_array(
    file: IO[bytes], size: int, limit: int, what: str, allow_pickle: bool
) -> NDArray[Any]:
    shape, dtype, start = _read_header(file)
    if dtype.hasobject:
        if not allow_pickle:
            raise pickle_refusal(what)
        require_within(size, limit)
        return _without_objects(npy.read_array(file, allow_pickle=True))
    needed = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or needed > size - start:
        raise damaged(f"it is too short for the shape {shape} that its header claims")
    require_within(math.prod(shape) * max(dtype.itemsize, 1), limit)
    return npy.read_array(file)


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any], int]:
    """The shape, the type and the offset of the values. Leaves the file at its start."""
    head = io.BytesIO(file.read(_HEADER_BYTES))
    file.seek(0)
    major, _ = npy.read_magic(head)
    parse = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, _, dtype = parse(head)
    return shape, dtype, head.tell()


def _without_objects(array: NDArray[Any]) -> NDArray[Any]:
    """Pickled numbers and strings become an ordinary array. Nothing else fits in a record."""
    values = array.tolist()
    try:
        plain = np.array(values)
    except ValueError:  # ragged
        plain = array
    # NumPy would quietly turn numbers that stand among strings into strings.
    mixed = plain.dtype.kind in "SU" and len(set(map(type, np.array(values, object).flat))) > 1
    if plain.dtype.hasobject or mixed:
        raise reject(
            "unsupported",
            "A pickled array is ragged or holds other objects than numbers or strings alone. "
            "Save each part as an array of its own.",
        )
    return plain
