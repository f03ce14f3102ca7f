"""Whenever a run is cut off, OUT is the old dataset or the new one, whole."""

import itertools
import os
import resource
import signal
import time

import apache_beam as beam
import pytest

from soundshard import storage
from soundshard.dataset.model import open_dataset
from soundshard.pipeline import SoundshardError, build, graph, prepare, read, verify
from soundshard.pipeline.graph import add_graph
from soundshard.pipeline.publishing import claim
from soundshard.pipeline.publishing.publish import publish
from tests.support import (
    Corpus,
    dataset_json,
    everything,
    jsonl,
    leftovers,
    restore,
    run,
    start,
    wait_until,
)

OPTIONS = {"seed": 1, "num_shards": 2, "allow_shrink": True, "quiet": True}


def shards_in(place):
    files = (entry.path for entry in storage.children(place).files)
    return {os.path.basename(p): storage.read(p) for p in files if p.endswith(".tfrecord")}


def state_of(place, old, new):
    found = shards_in(place)
    # Even a reader that only globs sees no mixture.
    assert found.items() <= old.items() or found.items() <= new.items()
    verify(place)
    listed = open_dataset(place).splits["train"].shards
    whole = {shard.path: storage.read(shard.location(place)) for shard in listed}
    assert len(list(read(place))) == sum(shard.records for shard in listed)
    return "old" if whole == old else "new" if whole == new else "a part, taken as valid"


class Fuse:
    """Lets so many changes to storage through, and then none at all."""

    def __init__(self, patch, allowed):
        self.is_blown, self._allowed, self._count = False, allowed, itertools.count()
        for name in ("create", "delete", "delete_tree", "move", "copy", "swap"):
            patch.setattr(storage, name, self._guarded(getattr(storage, name)))

    def _guarded(self, operation):
        def guarded(target, *arguments):
            if isinstance(target, list) and len(target) > 2:  # a cut may come between files
                guarded(target[:1])
                guarded(target[1:2])
                target = target[2:]
            if next(self._count) >= self._allowed:
                self.is_blown = True
                raise storage.StorageError("cut off")
            return operation(target, *arguments)

        return guarded


@pytest.mark.parametrize("where", ["local", "s3_bucket", "gcs_bucket"])
def test_a_fault_at_any_step_of_publishing_is_survived(where, request, tmp_path, monkeypatch):
    root = str(tmp_path) if where == "local" else request.getfixturevalue(where).url
    monkeypatch.setattr(claim, "LEASE_SECONDS", -1)  # the run that is cut off is this process
    options = {**OPTIONS, "overrides": ["output.compression=gzip"]}  # fewer files, so fewer steps
    corpus = Corpus(tmp_path / "in", count=4)
    build(corpus.manifest, tmp_path / "old", **options)
    corpus.add(2)
    build(corpus.manifest, tmp_path / "new", **options)
    old, new = shards_in(f"{tmp_path}/old"), shards_in(f"{tmp_path}/new")

    place, states, before_publishing = f"{root}/out", [], []
    for file in (tmp_path / "old").glob("[!.]*"):
        storage.write(f"{place}/{file.name}", file.read_bytes())
    with monkeypatch.context() as patch:
        patch.setattr(
            graph,
            "publish",
            lambda job: before_publishing.extend([job, everything(place)]) or publish(job),
        )
        build(corpus.manifest, place, **options)
    job, files = before_publishing

    for step in itertools.count():
        restore(place, files)
        with monkeypatch.context() as patch:
            fuse = Fuse(patch, step)
            try:
                publish(job)
            except SoundshardError:
                assert fuse.is_blown
        if not fuse.is_blown:
            break
        states.append(state_of(place, old, new))

        assert build(corpus.manifest, place, **options).counts.decoded == 0
        assert state_of(place, old, new) == "new"
        assert leftovers(place) == []
    assert [state for state, _ in itertools.groupby(states)] == ["old", "new"]


def test_sigkill_at_twenty_moments_of_a_real_run_is_survived(tmp_path):
    corpus = Corpus(tmp_path / "in", count=20, samples=80_000)
    first = corpus.manifest.rename(corpus.folder / "first.csv")
    corpus.add(200)
    manifest = corpus.manifest
    build(first, tmp_path / "old", **OPTIONS)

    def begin(out):
        """Start the update, and return once it has begun to take records from the old dataset."""
        for entry in storage.walk(f"{tmp_path}/old"):
            storage.copy(entry.path, entry.path.replace(f"{tmp_path}/old", str(out)))
        process = start("build", manifest, "-o", out, "--seed=1", "--num-shards=2", "--workers=2")
        wait_until(lambda: any(out.glob(".soundshard/work/*/reused")))
        return process

    unharmed = begin(tmp_path / "new")
    started = time.monotonic()
    wait_until(lambda: not (tmp_path / "new/.soundshard/claim.json").exists())
    span = time.monotonic() - started
    unharmed.communicate()
    old, new = shards_in(f"{tmp_path}/old"), shards_in(f"{tmp_path}/new")

    states = []
    for moment in range(20):
        out = tmp_path / f"out{moment}"
        process = begin(out)
        if moment < 16:
            time.sleep(span * moment / 15)
        else:  # the swap is too brief to hit by the clock
            while process.poll() is None and b"waiting" not in (out / "dataset.json").read_bytes():
                pass
        if process.poll() is None:
            (os.killpg if moment % 2 else os.kill)(process.pid, signal.SIGKILL)
        process.communicate()  # until the workers, who hold its stderr, are gone too
        states.append(state_of(str(out), old, new))

        build(manifest, out, **OPTIONS)
        assert state_of(str(out), old, new) == "new"
        assert leftovers(out) == []
    assert "old" in states
    assert set(states) <= {"old", "new"}


def test_a_full_disk_fails_the_run_with_the_cause_and_the_same_command_carries_on(tmp_path, out):
    corpus = Corpus(tmp_path / "in", count=40, samples=16_000)
    arguments = ["build", corpus.manifest, "-o", out, "--workers", 2, "--num-shards", 1]

    def room_for_work_files_but_not_the_shard():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    full = run(*arguments, preexec_fn=room_for_work_files_but_not_the_shard)

    assert full.returncode == 1
    assert full.stderr.endswith("Free some space or name another --work-dir, then run again.\n")
    assert "Traceback" not in full.stderr
    assert run(*arguments).returncode == 0
    assert dataset_json(out)["counts"]["reused"] == 40


def test_a_file_on_which_a_cluster_failed_twice_is_tried_in_a_child(corpus, out, s3_bucket):
    crash = {
        "kind": "custom",
        "function": "tests.pipeline.steps:crash",
        "options": {"length": 1607},
    }
    options = {"work_dir": s3_bucket / "work", "max_rejects": 1, "num_shards": 1}

    def die_on_the_bad_file(clip):
        assert clip.id != "07.wav"
        return clip

    def attempt(job):
        with beam.Pipeline("FnApiRunner") as pipeline:
            add_graph(pipeline, job, beam.Map(die_on_the_bad_file))

    def fail_twice():
        # Prepared as for a cluster, whose workers have no status boards, and retried as one would.
        with prepare(corpus.manifest, out, runner="flink", **options) as job:
            with pytest.raises(AssertionError):
                attempt(job)
            attempt(job)

    with pytest.raises(AssertionError):
        fail_twice()
    build(corpus.manifest, out, recipe={"features": crash}, **options)

    assert [(r["id"], r["reason"]) for r in jsonl(out / "rejects.jsonl")] == [("07.wav", "crashed")]
