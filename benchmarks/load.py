"""Time load() against a hand-tuned tf.data pipeline on a dataset of the `waveform` recipe.

    python benchmarks/load.py OUT [--split train] [--runs 7]

Both give the same tensors in the same order. Each run builds its pipeline and drains one epoch
inside TensorFlow, so that a Python loop does not hide the difference.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import tensorflow as tf

from soundshard.dataset.reading import load


def hand_tuned(folder: Path, split: str) -> tf.data.Dataset:
    described = json.loads((folder / "dataset.json").read_text())["splits"][split]
    specs = {
        "id": tf.io.FixedLenFeature([], tf.string),
        "audio": tf.io.FixedLenFeature([], tf.string),
        "sample_rate": tf.io.FixedLenFeature([], tf.int64),
        "num_samples": tf.io.FixedLenFeature([], tf.int64),
        "label": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
        "text": tf.io.FixedLenFeature([], tf.string, ""),
        "speaker": tf.io.FixedLenFeature([], tf.string, ""),
    }
    specs = {key: specs[key] for key in described["schema"]}

    def parse(serialized: tf.Tensor) -> dict[str, tf.Tensor]:
        record = tf.io.parse_single_example(serialized, specs)
        return {**record, "audio": tf.io.decode_raw(record["audio"], tf.int16)}

    files = [str(folder / shard["path"]) for shard in described["shards"]]
    records = tf.data.TFRecordDataset(files, buffer_size=2**20)
    return records.map(parse, num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def count_samples(records: tf.data.Dataset) -> int:
    def add(total: tf.Tensor, record: dict[str, tf.Tensor]) -> tf.Tensor:
        return total + tf.size(record["audio"], tf.int64)

    return int(records.reduce(tf.constant(0, tf.int64), add))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path, help="a local, uncompressed `waveform` dataset")
    parser.add_argument("--split", default="train")
    parser.add_argument("--runs", type=int, default=7)
    arguments = parser.parse_args()

    pipelines = {"load()": load, "hand-tuned": hand_tuned}
    seconds: dict[str, list[float]] = {name: [] for name in pipelines}
    totals = set()
    for run in range(arguments.runs + 1):
        for name in sorted(pipelines, reverse=run % 2 == 1):
            start = time.perf_counter()
            totals.add(count_samples(pipelines[name](arguments.out, arguments.split)))
            if run:  # the first warms the page cache and TensorFlow
                seconds[name].append(time.perf_counter() - start)
    if len(totals) != 1:
        raise SystemExit(f"The pipelines read different numbers of samples: {sorted(totals)}")

    for name, times in seconds.items():
        print(f"{name:<11} {statistics.median(times):.3f} s")
    ratios = [ours / theirs for ours, theirs in zip(*seconds.values(), strict=True)]
    print(f"ratio       {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
