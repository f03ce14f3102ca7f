"""A record as other tools like it: an audio file, the names of its classes, and its other keys."""

from collections.abc import Iterator
from typing import NamedTuple

from soundshard.core.errors import SoundshardError, quoted
from soundshard.dataset.model import Split
from soundshard.dataset.reading import media
from soundshard.dataset.reading.frame import label_names
from soundshard.dataset.reading.shown import sample_rate_of
from soundshard.dataset.reading.stored import Stored
from soundshard.dataset.reading.values import Values, parse_values
from soundshard.dataset.records.parse import parse_example
from soundshard.dataset.records.schema import merge


class AudioFile(NamedTuple):
    data: bytes
    extension: str


class Sample(NamedTuple):
    id: str
    split: str
    audio: AudioFile | None
    labels: list[int]
    label_names: list[str]
    values: Values  # the keys of `Samples.schema`


class Samples:
    """What is the same for all records, so that every file of an export has the same columns."""

    def __init__(self, stored: Stored) -> None:
        self._stored = stored
        self._index = stored.index(["split", "labels", "label_names"]).table
        labels = self._index["labels"].combine_chunks().value_lengths().to_numpy()
        self.most_labels = int(labels.max(initial=0))
        self.classes = stored.dataset.labels

        splits = stored.splits.values()
        schema = merge(split.schema for split in splits)
        self._audio_keys = [
            key for key in media.AUDIO_KEYS if key in schema and stored.seconds.any()
        ]
        self.has_audio = bool(self._audio_keys)
        rates = {split.recipe["audio"]["sample_rate"] for split in splits}
        rate = rates.pop()
        self.sample_rate = rate if isinstance(rate, int) and not rates else None

        taken = {"id", *self._audio_keys, *(field.shape_key for field in schema.values())}
        taken |= {"label"} if self.most_labels else set()
        self.schema = {key: field for key, field in schema.items() if key not in taken}

    def of_shard(self, number: int) -> Iterator[Sample]:
        stored, start = self._stored, int(self._stored.starts[number])
        split, count = stored.files[number].split, stored.files[number].shard.records
        rows = self._index.slice(start, count)
        name = rows["split"][0].as_py()
        labels, names = rows["labels"].to_pylist(), label_names(rows, self.classes).to_pylist()
        schema = {key: f for key, f in (self.schema | split.schema).items() if f.encoding != "flac"}
        for row, frame in enumerate(stored.frames(number)):
            values = parse_values(frame.data, schema)
            audio = self._audio(frame.data, values, split, stored.seconds[start + row])
            others = {key: values[key] for key in self.schema}
            yield Sample(values["id"], name, audio, labels[row], names[row], others)

    def _audio(self, data: bytes, values: Values, split: Split, seconds: float) -> AudioFile | None:
        key = next((key for key in self._audio_keys if key in split.schema), None)
        if key is None or not seconds:
            return None
        if split.schema[key].encoding == "flac":
            return AudioFile(bytes(parse_example(data).features[key][0]), "flac")
        samples = values[key].reshape(-1) if key == "segments" else values[key]
        rate = sample_rate_of(values, split, seconds)
        if rate is None:
            raise SoundshardError(
                f"The record {quoted(values['id'])} does not state its sample rate. "
                "Build with --set audio.sample_rate=HZ."
            )
        return AudioFile(media.wav(samples, rate), "wav")
