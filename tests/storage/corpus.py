"""A small corpus whose records are known, and an outside reader for the dataset made of it."""

import io
import json
import random
import wave

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from soundshard import storage


def add_clips(folder, numbers, samples=4000):
    """Write WAV files into class folders, and return the audio that each record must hold."""
    clips = {}
    for number in numbers:
        name = f"{('cat', 'dog')[number % 2]}/{number:03}.wav"
        clips[name] = random.Random(number).randbytes(2 * (samples + 10 * number))
        with wave.open(file := io.BytesIO(), "wb") as writer:
            writer.setparams((1, 2, 16_000, 0, "NONE", ""))
            writer.writeframes(clips[name])
        storage.write(f"{folder}/{name}", file.getvalue())
    return clips


def write_manifest(folder, names):
    rows = "".join(f"{name},{name.partition('/')[0]}\n" for name in names)
    storage.write(f"{folder}/clips.csv", f"path,label\n{rows}".encode())
    return f"{folder}/clips.csv"


def description(out):
    return json.loads(storage.read(f"{out}/dataset.json"))


def shards(out):
    names = [shard["path"] for shard in description(out)["splits"]["train"]["shards"]]
    return {name: storage.read(f"{out}/{name}") for name in names}


def published_audio(out):
    """Each record's audio by its id."""
    file, records = io.BytesIO(b"".join(shards(out).values())), []
    while header := file.read(12):
        example = file.read(int.from_bytes(header[:8], "little") + 4)[:-4]
        features = dict(map(_fields, _fields(*_fields(example))))
        name, audio = (_fields(*_fields(features[key]))[0] for key in (b"id", b"audio"))
        records.append((name.decode(), audio))
    assert len(records) == len(dict(records))
    return dict(records)


def _fields(message):
    """Read by protobuf itself, which spares these tests the import of TensorFlow."""
    return [field.data for field in UnknownFieldSet(Empty.FromString(message))]
