"""Integrated loudness as ITU-R BS.1770 defines it, a block of samples at a time."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from soundshard.core.clip import Samples
from soundshard.processing.audio import spool

QUIETEST = -70.0  # LUFS. This is the absolute gate, and anything quieter is reported as this

Powers = NDArray[np.float64]

_OFFSET = -0.691
_STEPS_PER_SECOND, _STEPS_PER_BLOCK, _STEPS_AT_ONCE = 10, 4, 100
# By the number of channels, in WAV's order: surround channels count more, and the LFE not at all.
_WEIGHTS = {5: (1, 1, 1, 1.41, 1.41), 6: (1, 1, 1, 0, 1.41, 1.41)}


def measure(samples: Samples, rate: int) -> float:
    """The integrated loudness in LUFS."""
    return gated(block_powers(samples, rate))


def gated(powers: Powers) -> float:
    """The LUFS of the blocks that pass both gates."""
    audible = powers[powers > 10 ** ((QUIETEST - _OFFSET) / 10)]
    if not len(audible):
        return QUIETEST
    return _OFFSET + 10 * math.log10(audible[audible > audible.mean() / 10].mean())


def block_powers(samples: Samples, rate: int) -> Powers:
    """The K-weighted power in each 400 ms, every 100 ms. A shorter clip is one block."""
    from scipy.signal import sosfilt

    channels = samples.size // len(samples)
    weights = np.array(_WEIGHTS.get(channels, (1,) * channels), float)
    step = max(1, round(rate / _STEPS_PER_SECOND))
    state, energies = np.zeros((2, channels, 2)), []
    for start in range(0, len(samples), step * _STEPS_AT_ONCE):
        block = spool.excerpt(samples, start, start + step * _STEPS_AT_ONCE).reshape(-1, channels)
        weighted, state = sosfilt(_k_weighting(rate), block.T, zi=state)
        weighted *= weighted
        sums = np.add.reduceat(weighted, np.arange(0, len(block), step), axis=1)
        energies.append(np.einsum("c,cs->s", weights, sums))
    steps = np.concatenate(energies)
    if len(samples) < step * _STEPS_PER_BLOCK:
        return np.array([steps.sum() / len(samples)])
    steps = steps[: round(len(samples) / step)]
    return np.convolve(steps, np.full(_STEPS_PER_BLOCK, 1 / (step * _STEPS_PER_BLOCK)), "valid")


@functools.lru_cache(maxsize=8)
def _k_weighting(rate: int) -> NDArray[np.float64]:
    """The standard gives its two filters for 48 kHz only; these have their shape at any rate."""
    from scipy.signal import bilinear

    def section(top: list[float], bottom: list[float], hertz: float) -> NDArray[np.float64]:
        """An analogue filter with its corner at 1, with that corner moved to `hertz`."""
        warped = math.tan(math.pi * min(hertz / rate, 0.45))
        return np.concatenate(bilinear(top, bottom, fs=0.5 / warped))

    gain = 10 ** (4 / 40)  # the square root of the shelf's 4 dB
    slope = math.sqrt(2 * gain)
    shelf = section([gain * gain, gain * slope, gain], [1, slope, gain], 1500)
    return np.array([shelf, section([1, 0, 0], [1, 2, 1], 38)])
