"""Measure soundshard against its rivals, in whole processes that take turns.

    python -m benchmarks.run LIBRISPEECH [NAME...] [--lhotse PYTHON] [--hours 20] [--rounds 3]

docs/performance.md has the method and the figures.
"""

import argparse
import functools
import json
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import corpus
from benchmarks.measure import Measured, measure
from soundshard.pipeline.cores import usable_cores

SOUNDSHARD = Path(sys.executable).with_name("soundshard")
RIVALS = Path(__file__).with_name("rivals")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_WARMED_MB_AN_HOUR = 250

Round = dict[str, float]


class Bench:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.source, self.hours, self.lhotse = arguments.source, arguments.hours, arguments.lhotse
        self.scratch, self.out = scratch, scratch / "out"

    @functools.cached_property
    def speech(self) -> Path:
        return corpus.linked_corpus(self.source, self.hours, self.scratch / "speech")

    @functools.cached_property
    def more_speech(self) -> Path:
        return corpus.linked_corpus(self.source, self.hours * 1.01, self.scratch / "more")

    @functools.cached_property
    def ten_times(self) -> Path:
        return corpus.linked_corpus(self.source, self.hours * 10, self.scratch / "ten-times")

    @functools.cached_property
    def short_clips(self) -> Path:
        return corpus.one_second_clips(self.source, 100_000, self.scratch / "short")

    def ours(self, source: Path, recipe: str, *flags: str, fresh: bool = True) -> Measured:
        if fresh:
            shutil.rmtree(self.out, ignore_errors=True)
        self._warm_memory()
        command = [SOUNDSHARD, "build", source, "-o", self.out, "--recipe", recipe, "--json"]
        return measure([*command, *flags])

    def rival(self, script: str, *more: object, python: object = sys.executable) -> Measured:
        shutil.rmtree(self.out, ignore_errors=True)
        self._warm_memory()
        command = [python, RIVALS / script, self.speech, self.out, usable_cores(), *more]
        return measure(command, ONE_THREAD)

    def _warm_memory(self) -> None:
        """Start each run with as much memory just freed.

        A virtual machine may hand idle pages back to its host, and then pay several times as much
        to write to them. Whoever ran after the larger writer would have an advantage.
        """
        with tempfile.TemporaryFile(dir=self.scratch) as file:
            for _ in range(round(self.hours * _WARMED_MB_AN_HOUR)):
                file.write(bytes(10**6))


def about_ours(run: Measured) -> Round:
    return {
        "ours, s": run.seconds,
        "cores busy": run.cpu_seconds / run.seconds,
        "driver, MB": run.first_mb,
        "largest worker, MB": run.others_mb,
    }


def against_floor(bench: Bench, recipe: str) -> Round:
    ours = bench.ours(bench.speech, recipe)
    size = sum(split["bytes"] for split in json.loads(ours.stdout)["splits"].values())
    floor = bench.rival("floor.py", size, "float32" if recipe == "wav2vec2" else "int16").seconds
    return about_ours(ours) | {"floor, s": floor, "ours / floor": ours.seconds / floor}


def against_lhotse(bench: Bench, recipe: str, task: str) -> Round:
    ours = bench.ours(bench.speech, recipe)
    return about_ours(ours) | _rival(ours, bench.rival("with_lhotse.py", task, python=bench.lhotse))


def against_script(bench: Bench) -> Round:
    ours = bench.ours(bench.speech, "voxforge-ctc")
    return about_ours(ours) | _rival(ours, bench.rival("plain_mfcc.py"))


def _rival(ours: Measured, theirs: Measured) -> Round:
    return {
        "rival, s": theirs.seconds,
        "rival's largest, MB": max(theirs.first_mb, theirs.others_mb),
        "rival / ours": theirs.seconds / ours.seconds,
    }


def short_clips(bench: Bench) -> Round:
    ours = bench.ours(bench.short_clips, "waveform")
    return about_ours(ours) | {"CPU a clip, ms": ours.cpu_seconds / _counts(ours)["rows"] * 1000}


def scale(bench: Bench) -> Round:
    small, large = bench.ours(bench.speech, "audax"), bench.ours(bench.ten_times, "audax")
    return about_ours(large) | {
        "rows": _counts(large)["rows"],
        "large / small": large.seconds / small.seconds,
    }


def reruns(bench: Bench) -> Round:
    # Copied to one place, so that the corpus can grow while its files keep their paths.
    grown, nightly = bench.more_speech, bench.scratch / "nightly"
    shutil.rmtree(nightly, ignore_errors=True)
    shutil.copytree(bench.speech, nightly, symlinks=True)
    full = bench.ours(nightly, "log-mel")
    quiet = bench.ours(nightly, "log-mel", fresh=False)
    shutil.rmtree(nightly)
    shutil.copytree(grown, nightly, symlinks=True)
    update = bench.ours(nightly, "log-mel", fresh=False)
    return about_ours(full) | {
        "no change / full": quiet.seconds / full.seconds,
        "rows decoded, no change": _counts(quiet)["decoded"],
        "1% new / full": update.seconds / full.seconds,
        "share decoded, 1% new": _counts(update)["decoded"] / _counts(full)["rows"],
    }


def start_up(bench: Bench) -> Round:
    return {
        "the source itself, s": bench.ours(bench.source, "waveform", "--num-shards=8").seconds,
        "--help, s": measure([SOUNDSHARD, "--help"]).seconds,
    }


def manifest(bench: Bench) -> Round:
    path = corpus.long_manifest(bench.short_clips, 1_000_000, bench.scratch / "million.csv")
    shutil.rmtree(bench.out, ignore_errors=True)
    # All that `build` does before its graph runs, down to the normalised manifest on disk.
    script = "import os, sys; from soundshard.pipeline import prepare\n"
    script += "with prepare(*sys.argv[1:]): os._exit(0)"
    run = measure([sys.executable, "-P", "-c", script, path, bench.out])
    return {"a million rows, s": run.seconds, "MB": max(run.first_mb, run.others_mb)}


def _counts(run: Measured) -> dict[str, int]:
    return json.loads(run.stdout)["counts"]


BENCHMARKS: dict[str, Callable[[Bench], Round]] = {
    **{
        recipe: functools.partial(against_floor, recipe=recipe)
        for recipe in ("waveform", "audax", "wav2vec2")
    },
    "lhotse-shar": functools.partial(against_lhotse, recipe="audax", task="shar"),
    "lhotse-fbank": functools.partial(against_lhotse, recipe="kaldi-fbank", task="fbank"),
    "voxforge-ctc": against_script,
    "short-clips": short_clips,
    "reruns": reruns,
    "start-up": start_up,
    "manifest": manifest,
    "scale": scale,
}


def report(name: str, rounds: list[Round]) -> Iterator[str]:
    yield name
    for figure in rounds[0]:
        values = [one[figure] for one in rounds]
        spread = f"({min(values):.2f} to {max(values):.2f})"
        yield f"  {figure:26}{statistics.median(values):9.2f}   {spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="LibriSpeech clips, repeated to fill the hours")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--lhotse", type=Path, help="the Python of an environment with Lhotse")
    parser.add_argument("--hours", type=float, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scratch", type=Path, help="needs 2 GB for each hour")
    arguments = parser.parse_intermixed_args()
    names = arguments.names or [n for n in BENCHMARKS if arguments.lhotse or "lhotse" not in n]
    for name in names:
        if name not in BENCHMARKS or ("lhotse" in name and not arguments.lhotse):
            parser.error(f"{name} is no benchmark, or needs --lhotse")

    print(f"Medians of {arguments.rounds} on {usable_cores()} of {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
        bench = Bench(arguments, Path(scratch))
        for name in names:
            rounds = [BENCHMARKS[name](bench) for _ in range(arguments.rounds)]
            print(*report(name, rounds), sep="\n", flush=True)


if __name__ == "__main__":
    main()
