"""Set a clip's level, in place and a block at a time. All channels share one gain."""

import math

import numpy as np

from soundshard.configs import recipe
from soundshard.core.clip import Samples
from soundshard.processing.audio import loudness, spool

_VARIANCE_FLOOR = 1e-5  # wav2vec 2.0's; it keeps quiet audio below unit variance
_SQUARES_AT_ONCE = 2**16
_CEILING = 0.99  # under what the index counts as clipped
_GAIN_ROUNDS = 3


def level(samples: Samples, rate: int, settings: recipe.Audio) -> float | None:
    """Apply `settings.normalize`. For loudness, returns by how many LU the result falls short."""
    if settings.normalize == "loudness":
        return to_loudness(samples, rate, settings.loudness, min(settings.peak, _CEILING))
    if settings.normalize == "peak":
        to_peak(samples, settings.peak)
    elif settings.normalize == "standard":
        standardize(samples)
    return None


def to_loudness(samples: Samples, rate: int, target: float, ceiling: float) -> float:
    """One gain, which stops where the peak meets the ceiling. Silence stays as it is."""
    powers = loudness.block_powers(samples, rate)
    if loudness.gated(powers) <= loudness.QUIETEST:
        return target - loudness.QUIETEST
    wanted = 1.0
    for _ in range(_GAIN_ROUNDS):  # a gain moves blocks across the absolute gate
        wanted *= 10 ** ((target - loudness.gated(powers * wanted**2)) / 20)
    gain = min(wanted, ceiling / float(_highest(samples)))
    for block in spool.blocks(samples):
        block *= np.float32(gain)
    return 20 * math.log10(wanted / gain)


def _highest(samples: Samples) -> np.float32:
    return np.float32(max(max(block.max(), -block.min()) for block in spool.blocks(samples)))


def to_peak(samples: Samples, peak: float) -> None:
    """Silence stays silent."""
    highest = _highest(samples)
    if highest > 0:
        for block in spool.blocks(samples):
            block /= highest  # not one gain, which could overflow or miss the peak by a bit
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
