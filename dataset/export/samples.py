"""Turn records into what both export formats need: an audio file, classes, and other keys."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from soundshard.core.errors import SoundshardError, quoted
from soundshard.core.unicode import letters_and_digits
from soundshard.dataset.model import Split
from soundshard.dataset.reading import media
from soundshard.dataset.reading.dataframe import label_names
from soundshard.dataset.reading.numpy_parse import Values, parse_values
from soundshard.dataset.reading.sample_rates import sample_rate_of
from soundshard.dataset.reading.stored_records import StoredRecords
from soundshard.dataset.records.parse import parse_example
from soundshard.dataset.records.schema import Schema, merge

_AUDIO_KEY_OF_LAYOUT = {
    "standard": "audio",
    "flac-labels": "audio",
    "tensors": "speech",
    "segments": "segment",
    "segment-sequence": "segments",
}


class AudioFile(NamedTuple):
    """The bytes of a WAV or FLAC file."""

    data: bytes
    extension: str


class Sample(NamedTuple):
    """One record, ready to be exported."""

    id: str
    split: str
    audio: AudioFile | None
    labels: list[int]
    label_names: list[str]
    values: Values  # the keys of `Samples.schema`


class Samples:
    """A dataset's records as samples.

    The columns are decided once for all records, so that every exported file has the same ones.
    """

    def __init__(self, stored: StoredRecords) -> None:
        self._stored = stored
        self._index = stored.index(["split", "labels", "label_names"]).table
        label_counts = self._index["labels"].combine_chunks().value_lengths().to_numpy()
        self.most_labels = int(label_counts.max(initial=0))
        self.classes = stored.dataset.labels

        splits = stored.splits.values()
        schema = merge(split.schema for split in splits)
        audio_keys = {_audio_key(split) for split in splits} - {None}
        self.has_audio = bool(audio_keys)
        rates = {split.recipe["audio"]["sample_rate"] for split in splits}
        rate = rates.pop()
        self.sample_rate = rate if isinstance(rate, int) and not rates else None

        # These keys are exported in another form, and so are not among the other keys.
        converted = {"id", *audio_keys, *(field.shape_key for field in schema.values())}
        # The export writes these itself, or its readers take them for what it writes.
        reserved = {"id", "split"}
        if self.has_audio:
            reserved.add("audio")
        if self.most_labels:
            converted.add("label")
            reserved |= {"label", "labels", "label_ids", "cls"}
        self._other_fields = {key: field for key, field in schema.items() if key not in converted}
        self.exported_names = _exported_names(self._other_fields, reserved)
        self.schema: Schema = {
            self.exported_names[key]: field for key, field in self._other_fields.items()
        }

    def of_shard(self, number: int) -> Iterator[Sample]:
        """The samples of one shard, in stored order."""
        stored = self._stored
        file, start = stored.files[number], int(stored.starts[number])
        rows = self._index.slice(start, file.shard.records)
        split_name = rows["split"][0].as_py()
        labels = rows["labels"].to_pylist()
        names = label_names(rows, self.classes).to_pylist()
        fields = self._other_fields | file.split.schema
        # FLAC is copied as it is, so it need not be decoded.
        parsed_fields = {key: field for key, field in fields.items() if field.encoding != "flac"}
        for row, frame in enumerate(stored.frames(number)):
            values = parse_values(frame.data, parsed_fields)
            yield Sample(
                id=values["id"],
                split=split_name,
                audio=_audio_file(frame.data, values, file.split, stored.seconds[start + row]),
                labels=labels[row],
                label_names=names[row],
                values={name: values[key] for key, name in self.exported_names.items()},
            )


def _exported_names(keys: Collection[str], reserved: set[str]) -> dict[str, str]:
    """A name for each key: its own, or `column_KEY` if it could be taken for another key."""
    # A build finds columns by name without regard to case or punctuation.
    taken = {letters_and_digits(name) for name in reserved}
    targets = {"text", "speaker"}.intersection(keys)
    in_use = {letters_and_digits(key) for key in keys}
    names = {}
    for key in keys:
        name = key
        resembles_a_target = letters_and_digits(key) in targets and key not in targets
        if letters_and_digits(key) in taken or resembles_a_target:
            while letters_and_digits(name) in in_use:
                name = f"column_{name}"
            in_use.add(letters_and_digits(name))
        names[key] = name
    return names


def _audio_key(split: Split) -> str | None:
    """The key that holds the split's audio. A user's column or array may have a similar name."""
    key = _AUDIO_KEY_OF_LAYOUT.get(split.recipe["output"]["layout"])
    field = split.schema.get(key or "")
    return key if field and field.dtype != "string" and split.seconds else None


def _audio_file(data: bytes, values: Values, split: Split, seconds: float) -> AudioFile | None:
    key = _audio_key(split)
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
