"""What each piece of our process management saves, and how libraries compare.

    python benchmarks/processes.py builds      a build with one piece switched off at a time
    python benchmarks/processes.py children    ways to try a file in a child process
    python benchmarks/processes.py small       a build of 12 clips, with and without `CachedOptions`

The second needs `pip install loky pebble`.
"""

import argparse
import contextlib
import importlib
import multiprocessing
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
from measure import measure

ROUNDS = 3
QUESTIONS = 32

COMMAND = """
import contextlib
from soundshard.pipeline import beam_import, children, cli
from soundshard.pipeline.runners import local
{change}
cli.script()
"""
NO_WARM_POOL = "local.LocalRunner.warming_up = lambda _: contextlib.nullcontext()"
WORKERS = ["--workers", "2"]
# Each is a change to the command, and its flags.
BUILDS = {
    "with workers": ("", WORKERS),
    "  without the warm pool": (NO_WARM_POOL, WORKERS),
    "  without forking the trial": ("children.can_fork = lambda: False", WORKERS),
    "in one process, with the watcher": ("", []),
    "  without spare_pandas": ("beam_import.spare_pandas = lambda: None", []),
}


def write_corpus(folder, clips=100):
    """By default, there are enough clips that a build decodes a sample of them first."""
    folder.mkdir()
    random = np.random.default_rng(0)
    names = [f"{number}.wav" for number in range(clips)]
    for name in names:
        soundfile.write(folder / name, random.uniform(-0.3, 0.3, 16_000), 16_000)
    (folder / "clips.csv").write_text("\n".join(["path", *names]))
    return folder / "clips.csv"


def compare_builds():
    results = {name: [] for name in BUILDS}
    with tempfile.TemporaryDirectory() as folder:
        manifest, out = write_corpus(Path(folder, "corpus")), Path(folder, "out")
        for _ in range(ROUNDS):
            for name, (change, flags) in BUILDS.items():
                command = [sys.executable, "-c", COMMAND.format(change=change)]
                results[name].append(measure([*command, "build", manifest, "-o", out, *flags]))
                shutil.rmtree(out)
    for name, runs in results.items():
        seconds = ", ".join(f"{run.seconds:.2f}" for run in runs)
        print(f"{name:34} {seconds} s, {max(run.first_mb for run in runs):.0f} MB")


def compare_options():
    from apache_beam.options.pipeline_options import PipelineOptions

    from soundshard.pipeline import build
    from soundshard.pipeline.runners.local import in_process

    results = {PipelineOptions: [], in_process.CachedOptions: []}
    with tempfile.TemporaryDirectory() as folder:
        manifest, out = write_corpus(Path(folder, "corpus"), clips=12), Path(folder, "out")
        for _ in range(3 * ROUNDS):
            for options, seconds in results.items():
                in_process.CachedOptions = options
                started = time.perf_counter()
                build(manifest, out, quiet=True)
                seconds.append(time.perf_counter() - started)
                shutil.rmtree(out)
    for options, seconds in results.items():
        print(f"{options.__name__:16} {statistics.median(seconds):.3f} s")


def answer(question):
    """Takes the place of a trial, which first has to import the code that makes records."""
    importlib.import_module("soundshard.dataset.encoding.stages_with_encoder")
    return question


def serve(connection):
    with contextlib.suppress(EOFError):
        while True:
            connection.send(answer(connection.recv()))


def ask_our_child(may_fork):
    from soundshard.pipeline import children

    children.can_fork = lambda: may_fork
    child = children.Child(serve)
    for question in range(QUESTIONS):
        child.connection.send(question)
        child.connection.recv()
    child.stop()


def ask_executor(executor):
    with executor:
        for question in range(QUESTIONS):
            executor.submit(answer, question).result()


def ask_pebble(context):
    import pebble

    with pebble.ProcessPool(1, context=context) as pool:
        for question in range(QUESTIONS):
            pool.schedule(answer, [question], timeout=120).result()


def works_in_a_daemon(ask):
    """The workers of schedulers such as Celery are daemonic processes."""

    def quietly():
        try:
            ask()
        except AssertionError:
            sys.exit(1)

    process = multiprocessing.get_context("fork").Process(target=quietly, daemon=True)
    process.start()
    process.join()
    return process.exitcode == 0


def compare_children():
    import loky

    import soundshard.pipeline.building  # noqa: F401  (a fork inherits what a build has imported)

    fork = multiprocessing.get_context("fork")
    # multiprocessing's "spawn" and "forkserver" are left out: they run the user's script again.
    ways = {
        "ours, forked": lambda: ask_our_child(may_fork=True),
        "concurrent.futures, forked": lambda: ask_executor(ProcessPoolExecutor(1, fork)),
        "pebble, forked": lambda: ask_pebble(fork),
        "ours, new interpreter": lambda: ask_our_child(may_fork=False),
        "loky, new interpreter": lambda: ask_executor(loky.ProcessPoolExecutor(1)),
    }
    for name, ask in ways.items():
        seconds = []
        for _ in range(ROUNDS):
            started = time.perf_counter()
            ask()
            seconds.append(time.perf_counter() - started)
        line = f"{name:28} {statistics.median(seconds):.2f} s"
        if "new interpreter" in name:
            line += f", works in a daemonic process: {works_in_a_daemon(ask)}"
        print(line)


if __name__ == "__main__":
    import processes  # under its real name, so that a child can import its functions

    comparisons = {
        "builds": processes.compare_builds,
        "children": processes.compare_children,
        "small": processes.compare_options,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=comparisons)
    comparisons[parser.parse_args().what]()
