"""The layouts of a record. docs/format.md gives the keys of each."""

from soundshard.configs.recipe import LayoutName
from soundshard.dataset.records.layouts import (
    ctc,
    flac_labels,
    segments,
    stacked,
    standard,
    tensors,
)
from soundshard.dataset.records.layouts.base import Layout

LAYOUTS: dict[LayoutName, Layout] = {
    "standard": standard.LAYOUT,
    "flac-labels": flac_labels.LAYOUT,
    "tensors": tensors.LAYOUT,
    "segments": segments.ONE_EACH,
    "segment-sequence": segments.ALL_IN_ONE,
    "stacked": stacked.LAYOUT,
    "ctc": ctc.LAYOUT,
}
