"""Precomputed arrays, in place of audio. docs/corpora.md describes the files."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soundshard.configs.recipe import Limits
from soundshard.core.drops import reject
from soundshard.core.errors import quoted
from soundshard.core.row import Row
from soundshard.processing.arrays import containers, numpy_files, pickles
from soundshard.processing.arrays.containers import mark_arrays

__all__ = ["Arrays", "load_arrays", "mark_arrays"]


class Arrays(NamedTuple):
    """What a row's file holds: the features of one utterance, or arrays by name."""

    features: NDArray[np.float32] | None
    named: dict[str, NDArray[Any]]


def load_arrays(row: Row, limits: Limits, data: bytes | None = None) -> Arrays:
    """The arrays of a row that has a `container`. `data` is its file, if that was fetched already.

    A faulty file raises DropError; one that needs an unpickling not allowed raises UsageError.
    """
    if row.member is not None:
        features = pickles.member(row, limits, data)
        if features.ndim == 2:  # saved with CMVN off, in a shape that the LAS reader refuses
            from soundshard.processing.features.speechpy import stack

            features = stack(features, cmvn=False)
        _require_finite(features, "The features")
        return Arrays(features, {})
    allow_pickle = row.container.endswith(containers.PICKLES_ALLOWED)
    named = numpy_files.read(row.path, limits.clip_bytes, allow_pickle, data)
    for key, array in named.items():
        _require_finite(array, f"The values of {quoted(key)}")
    return Arrays(None, named)


def _require_finite(array: NDArray[Any], what: str) -> None:
    if array.dtype.kind in "fc" and not np.isfinite(array).all():
        raise reject("non_finite", f"{what} include NaN or infinity. Compute them again.")
