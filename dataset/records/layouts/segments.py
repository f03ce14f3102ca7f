"""Equal float32 segments and a byte for each class: what SampleCNN reads."""

from collections.abc import Iterator

import numpy as np

from soundshard.core.clip import Samples
from soundshard.core.drops import filter_out
from soundshard.dataset.records.builder import RecordBuilder
from soundshard.dataset.records.layouts.base import Layout, Need, RecordContent


def _one_each(content: RecordContent) -> Iterator[RecordBuilder]:
    segments = _cut(content)
    for number, segment in enumerate(segments):
        suffix = f"#{number}" if len(segments) > 1 else ""
        record = _labelled(content.clip.id + suffix, content)
        record.raw("segment", segment, segment.shape)
        yield record


def _all_in_one(content: RecordContent) -> Iterator[RecordBuilder]:
    record = _labelled(content.clip.id, content)
    record.raw_steps("segments", _cut(content))
    yield record


def _cut(content: RecordContent) -> Samples:
    samples, size = content.samples(), content.recipe.output.segment_samples
    assert size is not None
    if len(samples) < size:
        raise filter_out(
            "too_short", f"{len(samples):,} samples do not fill a segment of {size:,}."
        )
    return samples[: len(samples) // size * size].reshape(-1, size)


def _labelled(record_id: str, content: RecordContent) -> RecordBuilder:
    multi_hot = np.zeros(content.classes, np.uint8)
    multi_hot[list(content.label_ids)] = 1
    record = RecordBuilder(record_id)
    record.raw("label", multi_hot, multi_hot.shape)
    return record


_NEEDS: frozenset[Need] = frozenset({"mono", "labels", "segment_samples"})
ONE_EACH = Layout(_one_each, _NEEDS, stores_labels=True)
ALL_IN_ONE = Layout(_all_in_one, _NEEDS, stores_labels=True)
