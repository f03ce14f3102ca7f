"""Reject files that decode correctly, but would be stored as silence or as a square wave."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from soundshard.core import drops
from soundshard.core.clip import Samples
from soundshard.processing.audio.stream import Block

_OVERLOAD = 100  # times full scale. Real float audio goes a few times over at most
_FEWEST_FRAMES = 100  # a shorter clip has no sound worth rejecting it for


def checking_scale(blocks: Iterable[Block]) -> Iterator[Block]:
    """Reject 16-bit values that were saved in a wider type without being scaled to it."""
    peak, loudest = 0.0, None
    for block in blocks:
        is_wide = block.dtype == np.float32 and block.size
        if is_wide and (block_peak := max(float(block.max()), -float(block.min()))) > peak:
            peak, loudest = block_peak, block
        yield block
    if peak > _OVERLOAD or (loudest is not None and peak <= 2**-16 and _is_unscaled(loudest, peak)):
        raise drops.reject(
            "undecodable",
            f"Its peak is {peak:.3g} times full scale, as when 16-bit values are saved in another "
            "type unscaled. Save it again, or pass --set audio.normalize=peak.",
        )


def _is_unscaled(block: Block, peak: float) -> bool:
    """Whether these are small 32-bit or 64-bit integers, and not just very quiet audio."""
    values = block * np.float32(2**63 if peak <= 2**-48 else 2**31)
    return bool(np.abs(values).max() > 64 and not (values % 1).any() and (values % 256).any())


def mixed_down(
    blocks: Iterable[Samples], downmix: Callable[[Samples], Samples]
) -> Iterator[Samples]:
    """Mix the channels, and reject those that cancel each other."""
    first_energy = mix_energy = frames = 0.0
    for block in blocks:
        first, mix = block[::7, 0], downmix(block)  # every seventh value is enough
        first_energy += float(first @ first)
        mix_energy += float(mix[::7] @ mix[::7])
        frames += len(mix)
        yield mix
    if mix_energy < first_energy / 1000 and first_energy > 1e-3 and frames >= _FEWEST_FRAMES:
        raise drops.reject(
            "bad_channel",
            "Its channels cancel each other when they are mixed. Take one: --set audio.channels=0.",
        )
