"""Builds that are started from threads, from unguarded scripts and from daemonic processes."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import apache_beam as beam

from soundshard.pipeline import build
from tests.support import Corpus, dataset_json, examples_by_id, run


def test_two_builds_with_workers_run_at_the_same_time_and_keep_apart(tmp_path):
    def build_one(name, other, count):
        corpus = Corpus(tmp_path / name, count=count)

        def wait_for_the_other_build(clip):
            (tmp_path / f"{name}.running").touch()
            deadline = time.monotonic() + 60
            while not (tmp_path / f"{other}.running").exists():
                assert time.monotonic() < deadline, "the other build is being held up"
                time.sleep(0.02)
            clip.speaker = name
            return clip

        out = tmp_path / f"{name}.out"
        build(corpus.manifest, out, step=beam.Map(wait_for_the_other_build), workers=1)
        return out

    with ThreadPoolExecutor(2) as threads:
        outs = list(threads.map(build_one, "ab", "ba", [3, 5]))

    speakers = [[record["speaker"][0] for record in examples_by_id(out).values()] for out in outs]
    assert speakers == [[b"a"] * 3, [b"b"] * 5]


def test_a_script_with_no_main_guard_runs_once_even_in_a_daemonic_process(tmp_path, out):
    corpus = Corpus(tmp_path / "corpus", count=65)  # enough to be sampled in a child process
    script = tmp_path / "script.py"
    script.write_text(
        "import multiprocessing, sys\n"
        "from soundshard.pipeline import build\n"
        "print('started', flush=True)\n"
        "fork = multiprocessing.get_context('fork')\n"
        "worker = fork.Process(target=build, args=sys.argv[1:], daemon=True)\n"
        "worker.start()\n"
        "worker.join()\n"
    )

    result = run(script, corpus.manifest, out, command=[sys.executable])

    assert (result.stdout + result.stderr).count("started") == 1
    assert dataset_json(out)["counts"]["kept"] == 65
