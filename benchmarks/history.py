"""The disk and the time that the history of versions costs, over a month of nights with --append.

    python -m benchmarks.history LIBRISPEECH [--hours 20] [--nights 30]

Each night adds 1% of new clips to two datasets in turn. One keeps versions by the default rule, and
the other keeps none.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from benchmarks.corpus import linked_corpus
from benchmarks.measure import measure
from benchmarks.scale import SOUNDSHARD

FLAGS = {"history": [], "none": ["--keep-versions=0"]}


def write_manifest(clips: list[Path], path: Path) -> Path:
    texts = dict(
        line.split(" ", 1)
        for transcript in {clip.parent / f"{clip.stem[:-5]}.trans.txt" for clip in clips}
        for line in transcript.read_text().splitlines()
    )
    rows = ({"id": clip.stem, "path": str(clip), "text": texts[clip.stem]} for clip in clips)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def megabytes(paths) -> float:
    return sum(path.stat().st_size for path in paths if path.is_file()) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="LibriSpeech clips, repeated to fill the hours")
    parser.add_argument("--hours", type=float, default=20, help="needs 0.35 GB of disk for each")
    parser.add_argument("--nights", type=int, default=30)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        scratch, growth = Path(folder), 1 + arguments.nights / 100
        corpus = linked_corpus(arguments.source, arguments.hours * growth, scratch / "corpus")
        clips = sorted(corpus.rglob("*.flac"))
        ratios = []
        for night in range(arguments.nights + 1):
            count = round(len(clips) * (1 + night / 100) / growth)
            manifest = write_manifest(clips[:count], scratch / "clips.jsonl")
            seconds = {}
            for name in sorted(FLAGS, reverse=night % 2 == 1):  # they take turns to go first
                command = [*SOUNDSHARD, "build", manifest, "-o", scratch / name, "--append"]
                seconds[name] = measure([*command, *FLAGS[name]]).seconds
            if night:
                ratios.append(seconds["history"] / seconds["none"])

        out = scratch / "history"
        versions = json.loads(measure([*SOUNDSHARD, "history", out, "--json"]).stdout)
        dataset, history = megabytes(out.glob("*")), megabytes(out.glob(".soundshard/history/*/*"))
        low, median, high = statistics.quantiles(ratios, n=4)
        print(f"{len(versions)} versions kept: {history:,.0f} MB beside {dataset:,.0f} MB")
        print(f"a night takes {median:.2f} times as long (quartiles {low:.2f} and {high:.2f})")
        print(f"the last night: {seconds['history']:.1f} s, and {seconds['none']:.1f} s with none")


if __name__ == "__main__":
    main()
