"""Corpora of each kind that spreads its texts or its audio over many files.

Each function writes `count` clips into a folder, with `each` in one tar or Parquet file, and
returns the path to build from.
"""

import gzip
import io
import json
import random
import wave

import pyarrow as pa
import pyarrow.parquet as pq

from soundshard.storage.ahead import in_groups
from tests.sources.archives.packing import pack

SAMPLES = 1600
SECONDS = SAMPLES / 16_000


def text_of(number):
    return f"this is sentence {number}"


def _sound(number):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 16_000, 0, "NONE", ""))
        writer.writeframes(random.Random(number).randbytes(2 * SAMPLES))
    return file.getvalue()


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def _json_lines(objects):
    return "".join(json.dumps(each) + "\n" for each in objects).encode()


def speaker_folders(folder, count, each):
    for speaker, numbers in enumerate(in_groups(range(count), each)):
        for n in numbers:
            _write(folder / f"s{speaker}/{n}.wav", _sound(n))
            _write(folder / f"s{speaker}/{n}.txt", text_of(n))
    return folder


def manifest_with_text_files(folder, count, each):
    speaker_folders(folder, count, each)
    stems = (f"s{n // each}/{n}" for n in range(count))
    rows = ({"audio_filepath": f"{stem}.wav", "text_filepath": f"{stem}.txt"} for stem in stems)
    return _write(folder / "clips.jsonl", _json_lines(rows))


def subtitles(folder, count, each):
    for n in range(count):
        _write(folder / f"s{n // each}/{n}.wav", _sound(n))
        _write(
            folder / f"s{n // each}/{n}.srt", f"1\n00:00:00,000 --> 00:00:00,100\n{text_of(n)}\n"
        )
    return folder


def webdataset(folder, count, each):
    for shard, numbers in enumerate(in_groups(range(count), each)):
        members = {}
        for n in numbers:
            members[f"{n:06}.wav"] = _sound(n)
            members[f"{n:06}.json"] = _json_lines([{"text": text_of(n)}])
        pack(folder / f"train-{shard:06}.tar", members)
    return folder


def nemo_tars(folder, count, each):
    for shard, numbers in enumerate(in_groups(range(count), each)):
        pack(folder / f"audio_{shard}.tar", {f"{n}.wav": _sound(n) for n in numbers})
    rows = (
        {"audio_filepath": f"{n}.wav", "shard_id": n // each, "text": text_of(n)}
        for n in range(count)
    )
    _write(folder / "tarred_audio_manifest.json", _json_lines(rows))
    return folder


def manifest_of_tar_members(folder, count, each):
    for shard, numbers in enumerate(in_groups(range(count), each)):
        pack(folder / f"part{shard}.tar", {f"{n}.wav": _sound(n) for n in numbers})
    rows = ({"path": f"part{n // each}.tar/{n}.wav", "text": text_of(n)} for n in range(count))
    return _write(folder / "clips.jsonl", _json_lines(rows))


def lhotse_shar(folder, count, each):
    for shard, numbers in enumerate(in_groups(range(count), each)):
        pack(folder / f"recording.{shard:06}.tar", {f"{n}.wav": _sound(n) for n in numbers})
        cuts = _json_lines(map(_cut, numbers))
        _write(folder / f"cuts.{shard:06}.jsonl.gz", gzip.compress(cuts))
    return folder


def _cut(number):
    span = {"id": str(number), "start": 0, "duration": SECONDS}
    source = {"type": "shar", "channels": [0], "source": ""}
    return {
        **span,
        "type": "MonoCut",
        "supervisions": [{**span, "recording_id": str(number), "text": text_of(number)}],
        "recording": {**span, "sources": [source], "sampling_rate": 16_000},
    }


def parquet(folder, count, each):
    groups = list(in_groups(range(count), each))
    folder.mkdir(parents=True)
    for shard, numbers in enumerate(groups):
        audio = [{"bytes": _sound(n), "path": f"{n}.wav"} for n in numbers]
        table = pa.table({"audio": audio, "text": list(map(text_of, numbers))})
        pq.write_table(table, folder / f"train-{shard:05}-of-{len(groups):05}.parquet")
    return folder


KINDS = (
    speaker_folders,
    manifest_with_text_files,
    subtitles,
    webdataset,
    nemo_tars,
    manifest_of_tar_members,
    lhotse_shar,
    parquet,
)
