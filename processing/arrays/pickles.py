"""joblib pickles that hold the features of many utterances. Loading one can run any code."""

import itertools
import pickletools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soundshard.configs.recipe import Limits
from soundshard.core.drops import Drop, DropError, reject
from soundshard.core.errors import MissingExtraError
from soundshard.core.row import Row
from soundshard.processing.arrays.containers import PICKLES_ALLOWED, pickle_refusal
from soundshard.processing.arrays.files import damaged, open_array_file, require_within
from soundshard.processing.features.conversion import to_float32

_HEAD_BYTES = 512

_lock = threading.Lock()
# The last file that was loaded, by its path and stamp. A damaged file is remembered too, or each of
# its 30,000 rows would read it again.
_last_used: dict[tuple[str, str], Sequence[Any] | Drop] = {}


def member(row: Row, limits: Limits, data: bytes | None) -> NDArray[np.float32]:
    if not row.container.endswith(PICKLES_ALLOWED):
        raise pickle_refusal(row.path)
    utterances = _cached(row, data)
    if row.member is None or row.member >= len(utterances):
        raise damaged(f"it holds only {len(utterances):,} utterances")
    features = utterances[row.member]
    if not isinstance(features, np.ndarray) or features.dtype.kind not in "fiu":
        raise damaged("this utterance is not an array of numbers")
    if features.size == 0:
        raise reject("empty", "The utterance has no frames. Remove it, or compute it again.")
    if features.ndim < 2:
        raise damaged(f"this utterance has the shape {features.shape}, not frames by coefficients")
    require_within(features.size * 4, limits.clip_bytes)
    return to_float32(features)  # a copy, because a later step may change it


def count(path: str) -> int:
    """How many utterances a pickle holds. Real ones take gigabytes, so its head is asked first."""
    _joblib()
    with open_array_file(path, None) as file:
        stated = _stated_length(file.read(_HEAD_BYTES))
    return len(_load(path, None)) if stated is None else stated


def _stated_length(head: bytes) -> int | None:
    """joblib puts a wrapper that has a `shape` before an array's values."""
    values: list[Any] = []
    try:
        for opcode, value, _ in pickletools.genops(head):
            if opcode.name in ("EMPTY_LIST", "BUILD"):
                break
            if value is not None and opcode.name not in ("PROTO", "FRAME", "BINPUT"):
                values.append(value)
    except ValueError:  # compressed, or not a pickle
        return None
    if values and str(values[0]).startswith("joblib.numpy_pickle"):
        for key, value in itertools.pairwise(values):
            if key == "shape" and isinstance(value, int):
                return value
    return None


def _cached(row: Row, data: bytes | None) -> Sequence[Any]:
    key = (row.path, row.stamp)
    with _lock:
        if key not in _last_used:
            _last_used.clear()  # first, so that two are never in memory together
            try:
                _last_used[key] = _load(row.path, data)
            except DropError as error:
                if error.drop.reason != "corrupt":  # access may be restored with no new stamp
                    raise
                _last_used[key] = error.drop
        loaded = _last_used[key]
    if isinstance(loaded, Drop):
        raise DropError(loaded)
    return loaded


def _load(path: str, data: bytes | None) -> Sequence[Any]:
    joblib = _joblib()
    with open_array_file(path, data) as file:
        loaded = joblib.load(file)
        if not isinstance(loaded, list | np.ndarray):
            raise damaged(f"it holds a {type(loaded).__name__}, not a list of utterances")
        return list(loaded)


def _joblib() -> Any:
    try:
        import joblib
    except ImportError:
        raise MissingExtraError("Reading pickled features", "pickles") from None
    return joblib
