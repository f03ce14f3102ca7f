"""`mix`: several datasets, splits or views in one epoch, by weight."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from soundshard.core.errors import UsageError, quoted
from soundshard.dataset.reading import options
from soundshard.dataset.reading.batches import Batchable, Part
from soundshard.dataset.reading.media import AUDIO_KEYS
from soundshard.dataset.reading.padding import FRAME_KEYS
from soundshard.dataset.reading.records import Records
from soundshard.dataset.records.schema import Schema


def mix(sources: Sequence[Records], weights: Sequence[float] | None = None) -> "Mix":
    """An epoch as long as all `sources` together, of whose records each gives its weight's share.

    Without weights, every record comes once.
    """
    return Mix(sources, weights)


class Mix(Batchable):
    def __init__(self, sources: Sequence[Records], weights: Sequence[float] | None) -> None:
        is_list = isinstance(sources, Sequence) and len(sources) > 0
        if not is_list or not all(isinstance(each, Records) and len(each) for each in sources):
            raise UsageError("mix takes a list of what read() gives, none of it empty.")
        self._sources = list(sources)
        weights = list(map(len, sources) if weights is None else weights)
        if len(weights) != len(sources):
            raise UsageError(f"mix needs one weight for each source, not {weights!r}.")
        for weight in weights:
            options.check_positive("A weight", weight)
        reached = np.cumsum([0, *weights]) / sum(weights) * sum(map(len, sources))
        self._per_epoch = np.diff(reached.round().astype(int)).tolist()

    def _parts(self) -> list[Part]:
        return [
            source._parts()[0]._replace(per_epoch=records)
            for source, records in zip(self._sources, self._per_epoch, strict=True)
        ]

    def _check_keys(self, schema: Schema) -> None:
        seen: dict[tuple[str, str], tuple[str, Any]] = {}
        for source in self._sources:
            for key, name, setting in _settings(source):
                folder, other = seen.setdefault((key, name), (source.folder, setting))
                if key in schema and setting != other:
                    raise UsageError(
                        f"{folder} and {source.folder} have different {name}, so {quoted(key)} "
                        "would mean two things. Build them alike, or leave it out of keys."
                    )


def _settings(records: Records) -> Iterator[tuple[str, str, Any]]:
    """Each key whose values mean nothing without a setting, with that setting's name and value."""
    for split in records.splits.values():
        files = [f for f in records.dataset.files if f.path.startswith(f"{split.vocabulary}/")]
        rate = split.recipe["audio"]["sample_rate"]
        for key in split.schema:
            if key in AUDIO_KEYS:
                yield key, "sample rates", rate
            elif key in FRAME_KEYS:
                yield key, "features", (split.recipe["features"], rate)
            elif key == "label" and records.dataset.labels:
                yield key, "label maps", records.dataset.labels
            elif key in ("label", "targets", "token", "tokens"):
                yield key, "vocabularies", sorted(file.sha256 for file in files)
