"""Publishing is one commit, however often it is attempted, and dataset.json vouches for itself."""

import errno
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest
from apache_beam.io.filebasedsink import FileBasedSink

from soundshard import storage
from soundshard.dataset import commit
from soundshard.pipeline import SoundshardError, build, graph, read, verify
from soundshard.pipeline.publishing.publish import publish
from tests.support import (
    Corpus,
    dataset_json,
    everything,
    jsonl,
    leftovers,
    restore,
    shard_bytes,
    snapshot,
)

OPTIONS = {"seed": 1, "num_shards": 2, "quiet": True, "overrides": ["output.compression=gzip"]}
CHANGES = ("create", "delete", "delete_tree", "move", "copy", "swap")


def ids(place, version=None):
    verify(place, version)
    return sorted(record["id"] for record in read(place, version=version))


def in_turn(function, items, ahead=0):
    """`map_ahead` without its threads, so that the steps have one order."""
    return map(function, items)


@pytest.mark.parametrize("where", ["local", "s3_bucket", "gcs_bucket"])
def test_two_attempts_interleaved_at_any_step_leave_a_whole_dataset(
    where, request, tmp_path, monkeypatch
):
    place = (str(tmp_path) if where == "local" else request.getfixturevalue(where).url) + "/out"
    corpus = Corpus(tmp_path / "in", count=4)
    build(corpus.manifest, place, **OPTIONS)
    old = sorted(corpus.audio)
    corpus.add(2)
    new, steps = sorted(corpus.audio), []

    def overtaken_at(step, job):
        """The first attempt stands still before one of its changes, while the second runs."""
        changes, is_inside = itertools.count(), False

        def pausing(operation):
            def paused(*arguments):
                nonlocal is_inside
                if not is_inside and next(changes) == step:
                    is_inside = True
                    steps.append(ids(place))
                    publish(job)
                    assert ids(place) == new
                    assert ids(place, version=1) == old
                    is_inside = False
                return operation(*arguments)

            return paused

        with monkeypatch.context() as patch:
            for name in CHANGES:
                patch.setattr(storage, name, pausing(getattr(storage, name)))
            for module in (commit, storage):
                patch.setattr(module, "map_ahead", in_turn)
            publish(job)

    def in_every_way(job):
        start = everything(place)
        for step in itertools.count():
            overtaken_at(step, job)
            assert ids(place) == new
            publish(job)  # and a third, long after
            assert ids(place) == new
            assert ids(place, version=1) == old
            if len(steps) <= step:
                return
            restore(place, start)

    monkeypatch.setattr(graph, "publish", in_every_way)
    build(corpus.manifest, place, **OPTIONS)

    assert [state for state, _ in itertools.groupby(steps)] == [old, new]


def test_a_retry_after_the_first_attempt_died_puts_every_file_in_place(corpus, out, monkeypatch):
    build(corpus.manifest, out, **OPTIONS)
    corpus.add(2)

    def die_and_retry(job):
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
            patch.setattr(storage, "move", lambda *_: 1 / 0)
            publish(job)
        publish(job)

    with monkeypatch.context() as patch:
        patch.setattr(graph, "publish", die_and_retry)
        build(corpus.manifest, out, **OPTIONS)
    shards = shard_bytes(out)

    assert verify(out).records == 14
    assert build(corpus.manifest, out, **OPTIONS).counts.decoded == 0
    assert shard_bytes(out) == shards
    assert len(shards) == 2
    assert leftovers(out) == []


def test_a_shard_that_is_lost_before_the_commit_leaves_the_old_dataset(corpus, out, monkeypatch):
    build(corpus.manifest, out, **OPTIONS)
    before = snapshot(out)
    corpus.add(2)

    def lose_one(job):
        next(out.glob(".soundshard/staged/*/*/*")).unlink()
        with pytest.raises(SoundshardError, match="vanished"):
            publish(job)
        publish(job)

    monkeypatch.setattr(graph, "publish", lose_one)
    with pytest.raises(SoundshardError, match="vanished"):
        build(corpus.manifest, out, **OPTIONS)
    assert snapshot(out) == before


def test_every_new_file_is_forced_to_disk_before_dataset_json_names_it(corpus, out, monkeypatch):
    forced, force = set(), commit.force_to_disk

    def note(path):
        if not (out / "dataset.json").exists():
            forced.add(Path(path).stat().st_ino)
        force(path)

    monkeypatch.setattr(commit, "force_to_disk", note)
    build(corpus.manifest, out, num_shards=2)

    assert {
        (out / name).stat().st_ino for name in snapshot(out, ("dataset.json", ".soundshard"))
    } <= forced


def test_the_run_that_completes_an_interrupted_publish_says_published(corpus, out, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(storage, "move", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        build(corpus.manifest, out)
    assert verify(out).records == 12
    (out / ".0123456789abcdef.partial").write_bytes((out / "dataset.json").read_bytes()[:99])

    assert build(corpus.manifest, out).status == "published"
    assert [path.name for path in out.rglob(".*")] == [".soundshard"]
    assert leftovers(out) == []


def test_a_failed_run_leaves_the_datasets_rejects_alone(corpus, out):
    (corpus.folder / "00.wav").write_text("not audio")
    build(corpus.manifest, out, max_rejects=1)
    (corpus.folder / "01.wav").write_text("not audio")

    with pytest.raises(SoundshardError, match=r"see \S+/.soundshard/rejects.jsonl"):
        build(corpus.manifest, out, max_rejects=1)

    assert len(jsonl(out / "rejects.jsonl")) == 1
    assert len(jsonl(out / ".soundshard/rejects.jsonl")) == 2
    assert verify(out).records == 11


def edited(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    "damage",
    [
        edited('"dog": 1', '"dog": 2'),
        edited('"records": 12', '"records": 13'),
        edited("train-00000", "train-00700"),
        edited('"checksum"', '"checksun"'),
        edited('"format_version": 1', '"format_version": 0'),
        lambda path: path.write_bytes(path.read_bytes()[:900]),
        Path.unlink,
    ],
)
def test_damage_to_dataset_json_is_found_never_built_upon_and_repaired(corpus, out, damage):
    options = {"seed": 1, "num_shards": 2}
    build(corpus.manifest, out, **options)
    sound = snapshot(out, ("dataset.json", ".soundshard"))
    damage(out / "dataset.json")

    with pytest.raises(SoundshardError, match=r"dataset\.json"):
        verify(out)
    with pytest.raises(SoundshardError, match="--rebuild"):
        build(corpus.manifest, out, **options)
    build(corpus.manifest, out, rebuild=True, labels_map=out / "label-map.json", **options)

    assert verify(out).records == 12
    assert snapshot(out, ("dataset.json", ".soundshard")) == sound


def test_indenting_dataset_json_anew_is_no_damage(corpus, out):
    build(corpus.manifest, out, recipe="log-mel")
    (out / "dataset.json").write_text(json.dumps(dataset_json(out), indent=1, sort_keys=True))

    assert verify(out).records == 12


def test_a_changed_label_in_a_dataset_of_the_first_release_is_found(out):
    shutil.copytree(Path(__file__).parents[2] / "formats/v1", out)
    edited('"dog": 1', '"dog": 0')(out / "dataset.json")

    with pytest.raises(SoundshardError, match="was changed after it was written"):
        verify(out)


def test_a_cluster_may_redo_both_closing_steps_of_the_sink(corpus, out, monkeypatch):
    finalize, times = FileBasedSink.finalize_write, []

    def twice(sink, start, written, _):
        list(finalize(sink, start, written, None))
        sink.pre_finalize(start, written)
        times.append(2)
        return finalize(sink, start, written, None)

    monkeypatch.setattr(FileBasedSink, "finalize_write", twice)
    build(corpus.manifest, out, num_shards=3)

    assert (times, verify(out).records) == ([2], 12)


def test_a_status_file_that_nfs_holds_on_to_does_not_fail_a_published_run(corpus, out, monkeypatch):
    unlink = os.unlink

    def like_nfs(path, **options):
        if os.path.basename(path).startswith(".nfs"):
            raise OSError(errno.EBUSY, "Device or resource busy")
        if "/status/" in str(path) and not path.endswith(".partial"):
            return os.rename(path, os.path.join(os.path.dirname(path), ".nfs0001"))
        return unlink(path, **options)

    monkeypatch.setattr(os, "unlink", like_nfs)

    assert build(corpus.manifest, out).status == "published"
    assert [Path(name).name for name in leftovers(out)] == [".nfs0001"]
