"""The Beam transforms, and the plain functions that they apply to a row.

    ReadFromText | ParseRows | Decode | PadOrTile | ExtractFeatures | Encode | Shuffle | sink

They are imported when first used, so that reading a dataset never imports Beam.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from soundshard.core.clip import Clip
    from soundshard.transforms.clips import Decode, Encode, ExtractFeatures, PadOrTile
    from soundshard.transforms.rows import ParseRows
    from soundshard.transforms.shuffle import Shuffle

__all__ = ["Clip", "Decode", "Encode", "ExtractFeatures", "PadOrTile", "ParseRows", "Shuffle"]

_HOMES = {"Clip": "core.clip", "ParseRows": "transforms.rows", "Shuffle": "transforms.shuffle"}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = importlib.import_module(f"soundshard.{_HOMES.get(name, 'transforms.clips')}")
        return getattr(home, name)
