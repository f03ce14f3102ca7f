"""Compute the features of each clip."""

from collections.abc import Iterator

from soundshard.core.clip import Clip
from soundshard.transforms.support.stage import ClipFn, Stage


class _ExtractFeaturesFn(ClipFn):
    def apply(self, clip: Clip) -> Iterator[Clip]:
        yield self.setting.stages(clip.split).extract_features(clip)


class ExtractFeatures(Stage):
    """Clips → clips with the recipe's `features`, if it has any."""

    _fn = _ExtractFeaturesFn
