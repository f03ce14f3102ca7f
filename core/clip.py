"""The element that flows between the public transforms."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soundshard.core.drops import Drop
from soundshard.core.row import Row

Samples = NDArray[np.float32]


@dataclass(slots=True)
class Audio:
    """Decoded sound: `samples` is (frames,) or (frames, channels), with full scale at ±1.

    `pcm16` and `flac` are the very same sound in forms that a record can store without
    converting it again. Each is given only where it came for free.
    """

    samples: Samples
    sample_rate: int
    pcm16: NDArray[np.int16] | None = None
    flac: bytes | None = None
    source_rate: int | None = None
    unended: bool = False


@dataclass(slots=True)
class Lineage:
    """Where a clip came from. A user's step passes it on untouched."""

    row: Row
    seconds: float = 0.0  # before padding, tiling, cropping or segmenting
    digest: int = 0  # of the decoded samples, to find the same audio in two splits
    parts: int = 1  # how many clips the row was cut into
    part: int = 0  # which of those this is
    decoded: Audio | None = None
    place: tuple[float, float] | None = None  # its start and end, in seconds into the row's file
    length: float = 0.0  # the seconds that our last stage gave it; any others are a step's doing
    speed: float = 1.0
    source_rate: int | None = None
    unended: bool = False
    loudness_shortfall: float | None = None
    drop: Drop | None = None  # found while its row's other clips were made; the encoder raises it


@dataclass(slots=True, kw_only=True)
class Clip:
    """A piece of audio on its way to becoming a record.

    A step may change a clip or derive others with `dataclasses.replace`. `samples` is float32
    with full scale at ±1, shaped (frames,) or (frames, channels), or None for precomputed arrays.
    """

    id: str
    samples: Samples | None
    sample_rate: int = 0  # in a Clip made by hand, 0 stands for the recipe's
    labels: tuple[str, ...] = ()
    text: str | None = None
    speaker: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    features: NDArray[np.float32] | None = None
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    lineage: Lineage = field(repr=False, default_factory=lambda: Lineage(Row("", "", "")))

    @property
    def split(self) -> str:
        return self.lineage.row.split

    @property
    def path(self) -> str:
        return self.lineage.row.path

    @property
    def seconds(self) -> float:
        return 0.0 if self.samples is None else len(self.samples) / self.sample_rate


def current_lineage(clip: Clip) -> Lineage:
    """Where a step has changed a clip's length, its place in the recording is no longer known."""
    if clip.seconds == clip.lineage.length:
        return clip.lineage
    return replace(clip.lineage, seconds=clip.seconds, length=clip.seconds, place=None)
