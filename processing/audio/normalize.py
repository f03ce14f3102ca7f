"""Set a clip's normalize, in place and a block at a time. All channels share one gain."""

import math

import numpy as np

from soundshard.configs import recipe
from soundshard.core.clip import Samples
from soundshard.processing.audio import loudness, spool

_VARIANCE_FLOOR = 1e-5  # wav2vec 2.0's; it keeps quiet audio below unit variance
_SQUARES_AT_ONCE = 2**16
_CEILING = 0.99  # just below the level that the index counts as clipped
_GAIN_ROUNDS = 3


def normalize(samples: Samples, rate: int, settings: recipe.Audio) -> float | None:
    """Apply `settings.normalize`. For loudness, return how many LU too quiet the result is."""
    if settings.normalize == "loudness":
        return to_loudness(samples, rate, settings.loudness, min(settings.peak, _CEILING))
    if settings.normalize == "peak":
        to_peak(samples, settings.peak)
    elif settings.normalize == "standard":
        standardize(samples)
    return None


def to_loudness(samples: Samples, rate: int, target: float, ceiling: float) -> float:
    """Apply one gain, limited so that the peak stays within `ceiling`. Silence is left alone."""
    powers = loudness.block_powers(samples, rate)
    if loudness.gated(powers) <= loudness.QUIETEST:
        return target - loudness.QUIETEST
    wanted = 1.0
    for _ in range(_GAIN_ROUNDS):  # a gain moves blocks across the absolute gate
        wanted *= 10 ** ((target - loudness.gated(powers * wanted**2)) / 20)
    gain = min(wanted, ceiling / float(_peak_of(samples)))
    for block in spool.blocks(samples):
        block *= np.float32(gain)
    return 20 * math.log10(wanted / gain)


def _peak_of(samples: Samples) -> np.float32:
    return np.float32(max(max(block.max(), -block.min()) for block in spool.blocks(samples)))


def to_peak(samples: Samples, peak: float) -> None:
    """Scale so that the largest magnitude is `peak`. Silence is left alone."""
    highest = _peak_of(samples)
    if highest > 0:
        for block in spool.blocks(samples):
            block /= highest  # dividing first cannot overflow, and hits the peak exactly
            if peak != 1:
                block *= np.float32(peak)


def standardize(samples: Samples) -> None:
    """(x - mean) / sqrt(variance + 1e-5), with the population variance."""
    total = squares = 0.0
    for block in spool.blocks(samples):
        values = block.reshape(-1)
        for start in range(0, len(values), _SQUARES_AT_ONCE):
            wide = values[start : start + _SQUARES_AT_ONCE].astype(np.float64)
            total += np.einsum("i->", wide)  # faster than sum(), and free of BLAS's threads
            squares += np.einsum("i,i->", wide, wide)
    mean = total / samples.size
    variance = max(0.0, squares / samples.size - mean**2)
    gain = np.float32(1 / math.sqrt(variance + _VARIANCE_FLOOR))
    for block in spool.blocks(samples):
        block -= np.float32(mean)
        block *= gain
