"""A FLAC file, its labels and its whole seconds: what audax reads."""

from collections.abc import Iterator

from soundshard.dataset.records.builder import RecordBuilder
from soundshard.dataset.records.layouts.base import Layout, RecordContent


def _build(content: RecordContent) -> Iterator[RecordBuilder]:
    record = RecordBuilder(content.clip.id)
    record.flac("audio", content.flac(), (None,))
    record.integers("label", content.label_ids)
    record.integer("duration", int(content.clip.lineage.unfitted_seconds))
    yield record


LAYOUT = Layout(_build, needs=frozenset({"mono", "labels_if_any"}), stores_labels=True)
