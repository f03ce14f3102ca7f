"""Mel scales and triangular filters."""

import math
from typing import Literal

import numpy as np

from soundshard.configs.features import MelBand
from soundshard.core.errors import UsageError
from soundshard.processing.features.matrices import Doubles, Floats, product

MelScale = Literal["slaney", "htk"]

_BAND_FILTERS = 16
# Slaney's scale is linear up to 1 kHz, which is 15 mel, and logarithmic from there.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, math.log(6.4) / 27


class Filterbank:
    """A (filters, bins) matrix. It is mostly zeros, so only its non-zero bands are multiplied."""

    def __init__(self, weights: Doubles) -> None:
        self.size = len(weights)
        self._bands = []
        for first in range(0, self.size, _BAND_FILTERS):
            filters = slice(first, first + _BAND_FILTERS)
            used = np.flatnonzero(weights[filters].any(axis=0))
            bins = slice(used[0], used[-1] + 1) if len(used) else slice(1)
            band = np.ascontiguousarray(weights[filters, bins].T, np.float32)
            self._bands.append((filters, bins, band))

    def apply(self, spectra: Floats, out: Floats) -> None:
        for filters, bins, band in self._bands:
            product(spectra[:, bins], band, out[:, filters])


def band_limits(settings: MelBand, sample_rate: int) -> tuple[float, float]:
    nyquist = sample_rate / 2
    high = settings.max_hz or nyquist
    if high > nyquist or settings.min_hz >= high:
        key, value = ("max_hz", high) if high > nyquist else ("min_hz", settings.min_hz)
        raise UsageError(
            f"features.{key} is {value:g}, but audio at {sample_rate:,} Hz ends at "
            f"{nyquist:,g} Hz. Lower it, or raise audio.sample_rate."
        )
    return settings.min_hz, high


def to_mel(hertz: Doubles, scale: MelScale) -> Doubles:
    if scale == "htk":
        return 2595 * np.log10(1 + hertz / 700)
    above = np.log(np.maximum(hertz, _KNEE_HZ) / _KNEE_HZ) / _LOG_STEP
    return np.where(hertz < _KNEE_HZ, hertz * _KNEE_MEL / _KNEE_HZ, _KNEE_MEL + above)


def to_hertz(mels: Doubles, scale: MelScale) -> Doubles:
    if scale == "htk":
        return 700 * (10 ** (mels / 2595) - 1)
    above = _KNEE_HZ * np.exp(_LOG_STEP * (mels - _KNEE_MEL))
    return np.where(mels < _KNEE_MEL, mels * _KNEE_HZ / _KNEE_MEL, above)


def mel_edges(filters: int, limits: tuple[float, float], scale: MelScale) -> Doubles:
    """The corners of the filters in hertz, evenly spaced in mel."""
    low, high = to_mel(np.array(limits, np.float64), scale)
    return to_hertz(np.linspace(low, high, filters + 2), scale)


def triangles(edges: Doubles, positions: Doubles) -> Doubles:
    """A triangle on every three edges in a row, sampled at `positions`. Edges may coincide."""
    left, centre, right = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    weights = np.zeros((len(centre), len(positions)))
    rising = (left < positions) & (positions < centre)
    falling = (centre <= positions) & (positions < right)
    np.divide(positions - left, centre - left, out=weights, where=rising)
    np.divide(right - positions, right - centre, out=weights, where=falling)
    return weights


def bin_hertz(fft_size: int, sample_rate: int) -> Doubles:
    return np.arange(fft_size // 2 + 1, dtype=np.float64) * sample_rate / fft_size


def mel_weights(edges: Doubles, fft_size: int, sample_rate: int, *, equal_area: bool) -> Doubles:
    """Triangles that are straight in hertz, as librosa's are."""
    weights = triangles(edges, bin_hertz(fft_size, sample_rate))
    if equal_area:
        weights *= 2 / (edges[2:] - edges[:-2])[:, None]
    return weights
