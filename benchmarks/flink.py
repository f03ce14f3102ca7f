"""Time one build of the `wav2vec2` recipe on the local runner and on a private Flink cluster.

    python -m benchmarks.flink LIBRISPEECH [--hours 20] [--workers N] [--scratch DIR]

Each time is of the whole command, so Flink's includes starting and stopping the cluster, whose
TaskManagers have 1 GB heaps. Flink is fetched beforehand.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.corpus import linked_corpus
from benchmarks.measure import Measured, measure
from soundshard.core.cpus import usable_cores
from soundshard.pipeline.runners.flink import jars


def build(runner: str, corpus: Path, out: Path, workers: int) -> tuple[Measured, int, int]:
    """What it took, and the numbers of records and bytes that it wrote."""
    command = [sys.executable, "-m", "soundshard.pipeline.cli", "build", corpus, "-o", out]
    took = measure([*command, "--recipe=wav2vec2", f"--runner={runner}", f"--workers={workers}"])
    splits = json.loads((out / "dataset.json").read_text())["splits"].values()
    shards = [shard for split in splits for shard in split["shards"]]
    shutil.rmtree(out)
    return took, sum(shard["records"] for shard in shards), sum(shard["bytes"] for shard in shards)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="LibriSpeech clips, repeated to fill the hours")
    parser.add_argument("--hours", type=float, default=20)
    parser.add_argument("--workers", type=int, default=usable_cores())
    parser.add_argument("--scratch", type=Path, help="needs 0.5 GB for each hour")
    arguments = parser.parse_args()

    jars.flink_jars()
    jars.beam_jars()
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
        corpus = linked_corpus(arguments.source, arguments.hours, Path(scratch, "corpus"))
        results = {
            runner: build(runner, corpus, Path(scratch, runner), arguments.workers)
            for runner in ("local", "flink")
        }

    print(f"{arguments.hours:g} hours, {arguments.workers} workers\n")
    print("| Runner | Time | Records | Written | Largest process |\n|---|---|---|---|---|")
    for runner, (took, records, size) in results.items():
        sizes = f"{size / 1e9:.2f} GB | {max(took.first_mb, took.others_mb):.0f} MB"
        print(f"| {runner} | {took.seconds:.0f} s | {records:,} | {sizes} |")
    if results["local"][1:] != results["flink"][1:]:
        raise SystemExit("The two datasets differ.")


if __name__ == "__main__":
    main()
