"""The wave and its token ids as serialised tensors: what gsoc-wav2vec2 reads."""

from collections.abc import Iterator

import numpy as np

from soundshard.dataset.records.builder import RecordBuilder
from soundshard.dataset.records.layouts.base import Layout, RecordContent


def _build(content: RecordContent) -> Iterator[RecordBuilder]:
    record = RecordBuilder(content.clip.id)
    record.tensor("speech", content.samples())
    record.tensor("label", np.array(content.tokens, np.int32))
    yield record


LAYOUT = Layout(_build, needs=frozenset({"mono", "tokens"}), stores_text=True)
