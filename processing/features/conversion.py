"""Convert features that a user supplies to float32, the type that every later stage works in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from soundshard.core.drops import reject

_LARGEST_EXACT_INTEGER = 2**24


def to_float32(values: NDArray[Any]) -> NDArray[np.float32]:
    """Return a C-contiguous copy. Floats are rounded, but an integer must keep its value.

    A float that is too large becomes infinity, which the caller must check for.
    """
    if values.dtype.kind in "iu" and values.size:
        extreme = max(int(values.max()), int(values.min()), key=abs)
        if abs(extreme) > _LARGEST_EXACT_INTEGER:
            raise reject(
                "unencodable",
                f"The features hold the integer {extreme:,}, and float32 is exact only up to "
                f"{_LARGEST_EXACT_INTEGER:,}. If rounding does no harm, convert them to floats "
                "yourself. Otherwise store them as an array: in a .npy file, or in a step's "
                "clip.arrays.",
            )
    with np.errstate(over="ignore"):
        return np.array(values, np.float32, order="C")
