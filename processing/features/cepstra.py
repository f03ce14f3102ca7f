"""From filter outputs to cepstral coefficients."""

import numpy as np

from soundshard.processing.features.filterbank import Filterbank
from soundshard.processing.features.matrices import Doubles, Floats, product

_EPSILON = np.finfo(np.float64).eps


def dct_matrix(bins: int, coefficients: int) -> Doubles:
    """The orthonormal DCT-II, to multiply rows of `bins` values by."""
    angles = np.outer(np.arange(bins) + 0.5, np.arange(coefficients)) * (np.pi / bins)
    matrix: Doubles = np.cos(angles) * np.sqrt(2 / bins)
    matrix[:, 0] /= np.sqrt(2)
    return matrix


def without_zeros(energies: Floats) -> Floats:
    energies[energies == 0] = _EPSILON
    return energies


class EnergyCepstra:
    """MFCCs whose first coefficient is the log of the frame's energy.

    The energy is one more filter, which the DCT's matrix passes through.
    """

    def __init__(self, weights: Doubles, dct: Doubles) -> None:
        self.filterbank = Filterbank(np.vstack([weights, np.ones(weights.shape[1])]))
        self._matrix = np.zeros((len(dct) + 1, dct.shape[1]), np.float32)
        self._matrix[:-1, 1:] = dct[:, 1:]
        self._matrix[-1, 0] = 1

    def __call__(self, energies: Floats) -> Floats:
        logs = np.log(without_zeros(energies), out=energies)
        # The other coefficients ignore a frame's level. Taking it out first makes them exactly 0
        # in silence, where normalising would otherwise blow round-off up to unit variance.
        logs[:, :-1] -= logs[:, :1].copy()
        return product(logs, self._matrix)
