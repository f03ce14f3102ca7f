"""Give clips the length that the recipe asks for."""

from collections.abc import Iterator

from soundshard.core.clip import Clip
from soundshard.transforms.support.stage import ClipFn, Stage


class _PadOrTileFn(ClipFn):
    def apply(self, clip: Clip) -> Iterator[Clip]:
        return self.setting.stages(clip.split).pad_or_tile(clip)


class PadOrTile(Stage):
    """Clips → clips padded, tiled, cropped or segmented as the recipe's `fit` says."""

    _fn = _PadOrTileFn
