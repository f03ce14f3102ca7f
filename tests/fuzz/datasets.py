"""Fuzz the readers of TFRecord files and of dataset.json. Needs atheris; CI does not run it.

python -m tests.fuzz.datasets records|dataset CORPUS_FOLDER -max_total_time=600
"""

import contextlib
import gzip
import io
import sys
import tempfile
import zlib
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["soundshard"]):
    from soundshard.core.errors import SoundshardError
    from soundshard.dataset.model import parse_dataset
    from soundshard.dataset.records import compression, framing, parse


def records(data):
    stream = compression.decompressed(io.BytesIO(data), compression.sniff(data[:12]))
    with contextlib.suppress(SoundshardError):
        for frame in framing.read_frames(stream):
            parse.parse_example(frame.data)
    # A fuzzer cannot forge checksums, so the parsers behind them are also fed directly.
    for parser in (parse.parse_example, parse.record_id, parse.parse_tensor):
        with contextlib.suppress(SoundshardError):
            parser(memoryview(data))


def dataset(data):
    with contextlib.suppress(SoundshardError):
        parse_dataset(data, "dataset.json").to_json()


def seeds():
    from soundshard.pipeline import build
    from tests.support import Corpus

    with tempfile.TemporaryDirectory() as folder:
        corpus = Corpus(Path(folder, "in"), count=2, samples=8, label=["a"], text=["HI"])
        for recipe in ("waveform", "wav2vec2"):
            build(corpus.manifest, Path(folder, recipe), recipe=recipe, quiet=True)
            shard = next(Path(folder, recipe).rglob("*.tfrecord")).read_bytes()
            yield from (shard, gzip.compress(shard), zlib.compress(shard))
            yield from (frame.data for frame in framing.read_frames(io.BytesIO(shard)))
            yield Path(folder, recipe, "dataset.json").read_bytes()


if __name__ == "__main__":
    target, folder = {"records": records, "dataset": dataset}[sys.argv.pop(1)], Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for number, seed in enumerate(seeds()):
        (folder / f"seed{number}").write_bytes(seed)
    atheris.Setup(sys.argv, target)
    atheris.Fuzz()
