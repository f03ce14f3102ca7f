"""Features as a float list, CTC targets, the frame count and the text."""

from collections.abc import Iterator

from soundshard.dataset.records.builder import RecordBuilder
from soundshard.dataset.records.layouts.base import Layout, RecordContent


def _build(content: RecordContent) -> Iterator[RecordBuilder]:
    record = RecordBuilder(content.clip.id)
    record.floats("features", content.features())
    record.integers("targets", content.tokens or ())
    record.integer("seq_len", len(content.features()))
    record.text("original", content.text or "")
    yield record


LAYOUT = Layout(_build, needs=frozenset({"mono", "features", "tokens"}), stores_text=True)
