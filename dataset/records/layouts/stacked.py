"""Features as a float list, their three dimensions and token ids: what the LAS trainer reads."""

from collections.abc import Iterator

from soundshard.dataset.records.builder import RecordBuilder
from soundshard.dataset.records.layouts.base import Layout, RecordContent


def _build(content: RecordContent) -> Iterator[RecordBuilder]:
    features = content.features()
    stacked = features.reshape(*features.shape[:2], -1)
    record = RecordBuilder(content.clip.id)
    record.floats("feat", stacked, shape_key="shape")
    record.shape("shape", stacked.shape)
    record.integers("token", content.tokens or ())
    yield record


LAYOUT = Layout(_build, needs=frozenset({"mono", "features", "tokens"}), stores_text=True)
