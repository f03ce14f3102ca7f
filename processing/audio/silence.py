"""Silence: the 20 ms frames whose power is far below that of a clip's loudest."""

import numpy as np
from numpy.typing import NDArray

from soundshard.core.clip import Samples
from soundshard.processing.audio import spool

_FRAME_SECONDS = 0.02
_MARGIN_FRAMES = 3  # a word may begin or end more softly than the threshold
_FRAMES_AT_ONCE = 1024


def share(samples: Samples, rate: int, decibels: float) -> float:
    """The share of the frames that are silent."""
    audible = _audible(samples, _frame(rate), decibels)
    return 1 - int(np.count_nonzero(audible)) / len(audible)


def audible_range(samples: Samples, rate: int, decibels: float) -> tuple[int, int] | None:
    """The start and stop of the clip without its outer silence. None if every sample is zero."""
    frame = _frame(rate)
    audible = np.flatnonzero(_audible(samples, frame, decibels))
    if not len(audible):
        return None
    first, last = int(audible[0]) - _MARGIN_FRAMES, int(audible[-1]) + _MARGIN_FRAMES
    return max(0, first * frame), min(len(samples), (last + 1) * frame)


def _frame(rate: int) -> int:
    return max(1, round(rate * _FRAME_SECONDS))


def _audible(samples: Samples, frame: int, decibels: float) -> NDArray[np.bool_]:
    width, step = frame * (samples.size // len(samples)), frame * _FRAMES_AT_ONCE
    energy = np.empty(-(-len(samples) // frame), np.float32)
    for start in range(0, len(samples), step):
        values = spool.excerpt(samples, start, start + step).reshape(-1)
        whole, rest = divmod(len(values), width)
        frames = values[: whole * width].reshape(whole, width)
        np.einsum("ij,ij->i", frames, frames, out=energy[start // frame :][:whole])
        if rest:
            energy[-1] = np.einsum("i,i->", values[-rest:], values[-rest:])
    return energy > float(energy.max()) * 10 ** (-decibels / 10)
