"""Bring a clip to a recipe's length: pad, tile, stretch, crop or cut it into segments."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from soundshard.configs import recipe
from soundshard.core import drops
from soundshard.core.clip import Samples
from soundshard.processing.audio import spool


def to_samples(seconds: float, rate: int) -> int:
    """The nearest whole number of samples. Halves round up, despite floating-point error."""
    return math.floor(round(seconds * rate, 6) + 0.5)


@dataclass(slots=True)
class Fitted:
    """The windows of one clip, as (start sample, samples), each made when it is asked for."""

    count: int
    alters_content: bool  # if so, the clip's transcript does not match its windows
    _samples: Samples
    _length: int
    _hop: int = 0
    _short: str = "keep"

    def __iter__(self) -> Iterator[tuple[int, Samples]]:
        return map(self.window, range(self.count))

    def window(self, index: int) -> tuple[int, Samples]:
        start, window = index * self._hop, self._samples
        if len(window) > self._length:
            window = spool.excerpt(window, start, start + self._length)
        if len(window) < self._length and self._short != "keep":
            window = _EXTENDERS[self._short](window, self._length)
        return start, window


def fit(samples: Samples, sample_rate: int, settings: recipe.Fit) -> Fitted:
    """Plan the clip's windows. Samples that need no change come back as the same array."""
    frames = len(samples)
    if settings.seconds is None:
        return Fitted(1, False, samples, frames)
    length = max(1, to_samples(settings.seconds, sample_rate))
    action = settings.short if frames < length else settings.long
    if frames == length or action == "keep":
        return Fitted(1, False, samples, frames)
    if action == "drop":
        side = "short" if frames < length else "long"
        raise drops.filter_out(
            f"too_{side}",
            f"It lasts {frames / sample_rate:.6g} s; fit.seconds is {settings.seconds:g} "
            f"and fit.{side} is drop.",
        )
    if action == "segment":
        hop = max(1, to_samples(settings.hop_seconds or settings.seconds, sample_rate))
        count = _count_windows(frames, length, hop, whole_only=settings.short == "drop")
        return Fitted(count, True, samples, length, hop, settings.short)
    if frames == 0 and action != "pad":
        raise drops.reject("empty", f"There are no samples to {action}.")
    return Fitted(1, action != "pad", samples, length, _short=settings.short)


def _count_windows(frames: int, length: int, hop: int, whole_only: bool) -> int:
    whole = (frames - length) // hop + 1
    covered = (whole - 1) * hop + length == frames
    return whole if whole_only or covered or whole * hop >= frames else whole + 1


def _pad(samples: Samples, length: int) -> Samples:
    padded = np.zeros((length, *samples.shape[1:]), np.float32)
    padded[: len(samples)] = samples
    return padded


def _tile(samples: Samples, length: int) -> Samples:
    return np.resize(samples, (length, *samples.shape[1:]))


def _stretch(samples: Samples, length: int) -> Samples:
    """Repeat each sample, as SampleCNN's script did. Models trained on its records expect it."""
    return np.repeat(samples, length // len(samples) + 1, axis=0)[:length]


_EXTENDERS: dict[str, Callable[[Samples, int], Samples]] = {
    "pad": _pad,
    "tile": _tile,
    "stretch": _stretch,
}
