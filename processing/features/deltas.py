"""Differences over time, as librosa.feature.delta gives them."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from soundshard.configs.features import TimeDeltas
from soundshard.core import drops
from soundshard.core.clip import Samples
from soundshard.processing.features.matrices import Floats
from soundshard.processing.features.spectra import Extract


def with_time_deltas(extract: Extract, settings: TimeDeltas) -> Extract:
    """Follow each frame's D values with D more for each order."""
    if not settings.deltas:
        return extract
    width, half = settings.delta_width, settings.delta_width // 2
    kernels = [_derivative_kernel(width, order + 1) for order in range(settings.deltas)]

    def extended(samples: Samples) -> Floats:
        static = extract(samples)
        if len(static) < width:
            raise drops.filter_out(
                "too_short", f"Its {len(static)} frames are too few for deltas over {width}."
            )
        result = np.empty((len(static), 1 + len(kernels), static.shape[1]), np.float32)
        result[:, 0] = static
        neighbours = sliding_window_view(static, width, axis=0)
        for order, kernel in enumerate(kernels, 1):
            delta = result[:, order]
            np.matmul(neighbours, kernel, out=delta[half:-half])
            # librosa fits one polynomial at each end, and this derivative of it is constant.
            delta[:half], delta[-half:] = delta[half], delta[-half - 1]
        return result.reshape(len(static), -1)

    return extended


def _derivative_kernel(width: int, order: int) -> Floats:
    """Savitzky-Golay weights for the highest derivative of a fit of order 1 or 2."""
    powers = (np.arange(width) - width // 2) ** order
    centred = powers - powers.mean()
    return np.asarray(math.factorial(order) * centred / (centred @ centred), np.float32)
