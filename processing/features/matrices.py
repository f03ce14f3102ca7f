"""Matrix products whose bytes do not depend on the number of BLAS threads."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]

# OpenBLAS shares a product of more multiplications between threads, which changes its rounding.
_ONE_THREAD = 2**18


def product(rows: Floats, matrix: Floats, out: Floats | None = None) -> Floats:
    if out is None:
        out = np.empty((len(rows), matrix.shape[1]), np.float32)
    step = max(1, _ONE_THREAD // matrix.size)
    for first in range(0, len(rows), step):
        np.matmul(rows[first : first + step], matrix, out=out[first : first + step])
    return out
