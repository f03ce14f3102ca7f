"""What a layout is given, and what it must declare."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from soundshard.configs.recipe import Recipe
from soundshard.core.clip import Audio, Clip, Samples
from soundshard.core.drops import reject
from soundshard.dataset.records.builder import RecordBuilder
from soundshard.processing.audio import pcm


@dataclass(slots=True)
class RecordContent:
    """A clip with its labels and text resolved to ids."""

    clip: Clip
    recipe: Recipe
    classes: int
    label_ids: Sequence[int]
    text: str | None
    tokens: Sequence[int] | None

    def samples(self) -> Samples:
        if self.clip.samples is None:
            raise reject("no_audio", "This recipe stores audio, and the row has only arrays.")
        return self.clip.samples

    def features(self) -> NDArray[np.float32]:
        if self.clip.features is None:
            raise reject("no_features", "This recipe stores features, and the row has none.")
        return self.clip.features

    def check_size(self, size: int) -> None:
        if size > (most := self.recipe.limits.record_bytes):
            raise reject(
                "too_large",
                f"The record would take {size:,} bytes, over the limit of {most:,}. Cut long "
                "clips (fit.long: segment), or raise it: --set limits.record_bytes=1GB.",
            )

    def unchanged_audio(self) -> Audio | None:
        """The decoder's output, if no step has changed the samples since."""
        decoded = self.clip.lineage.decoded
        return decoded if decoded and decoded.samples is self.clip.samples else None

    def pcm16(self) -> NDArray[np.int16]:
        if (audio := self.unchanged_audio()) and audio.pcm16 is not None:
            return audio.pcm16
        self.check_size(self.samples().size * 2)
        return pcm.to_int16(self.samples())

    def flac(self) -> bytes:
        if (audio := self.unchanged_audio()) and audio.flac is not None:
            return audio.flac
        return pcm.encode_flac(self.pcm16(), self.clip.sample_rate)


# What a layout can require.
# labels_if_any: either every record of the dataset has a label, or none has.
Need = Literal["mono", "labels", "labels_if_any", "tokens", "features", "segment_samples"]


@dataclass(frozen=True)
class Layout:
    """One way to turn a clip into records, and what the recipe must provide for it."""

    build: Callable[[RecordContent], Iterator[RecordBuilder]]
    needs: frozenset[Need] = frozenset()
    stores_labels: bool = False
    stores_text: bool = False
