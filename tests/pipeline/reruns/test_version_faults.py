"""Whichever step of publishing fails, no kept version loses a file, and a later run tidies up."""

import itertools

import pytest

from soundshard import storage
from soundshard.dataset.model import open_dataset
from soundshard.pipeline import build, graph, history, rollback, verify
from soundshard.pipeline.publishing import claim
from soundshard.pipeline.publishing.publish import publish
from tests.pipeline.reruns.helpers import cut_off_after
from tests.support import Corpus, everything, restore

# Shards keep their names from one version to the next, and each night deletes the oldest version.
OPTIONS = {
    "seed": 1,
    "num_shards": 2,
    "keep_versions": 1,
    "quiet": True,
    "overrides": ["output.compression=gzip"],
}


@pytest.fixture(params=["local", "s3_bucket", "gcs_bucket"])
def place(request, tmp_path, monkeypatch):
    monkeypatch.setattr(claim, "LEASE_SECONDS", -1)
    is_local = request.param == "local"
    return f"{tmp_path if is_local else request.getfixturevalue(request.param).url}/out"


@pytest.fixture
def corpus(tmp_path, place):
    """Versions 1 and 2 of it are published, and it has one row more."""
    corpus = Corpus(tmp_path / "in", count=4)
    for _ in range(2):
        build(corpus.manifest, place, **OPTIONS)
        corpus.add(1)
    return corpus


def verified_records(place):
    return {entry.version: verify(place, entry.version).records for entry in history(place)}


def shards_by_name(place):
    """What a reader gets that globs."""
    entries = storage.children(place).files
    return {storage.read(entry.path) for entry in entries if entry.path.endswith(".tfrecord")}


def unlisted_files(place):
    dataset = open_dataset(place)
    listed = [*dataset.all_files(), *dataset.kept_files.values()]
    names = {entry.path.removeprefix(f"{place}/") for entry in storage.walk(place, hidden=True)}
    return names - {file.path for file in listed} - {"dataset.json", ".soundshard/dataset.json"}


def test_a_night_that_is_cut_off_at_any_step_of_publishing(corpus, place, monkeypatch):
    old_shards, states, globbed = shards_by_name(place), [], []

    def cut_off_everywhere(job):
        start = everything(place)
        for step in itertools.count():
            with cut_off_after(step, monkeypatch) as was_cut_off:
                publish(job)
            if not was_cut_off:
                return
            kept = verified_records(place)
            assert kept in ({1: 4, 2: 5}, {2: 5, 3: 6})
            globbed.append(shards_by_name(place))
            # Before the commit, every state leads to the same full run, so one of them is enough.
            if 3 not in kept:
                states.clear()
            states.append(everything(place))
            restore(place, start)

    with monkeypatch.context() as patch:
        patch.setattr(graph, "publish", cut_off_everywhere)
        build(corpus.manifest, place, **OPTIONS)

    new_shards = shards_by_name(place)
    assert all(shards <= old_shards or shards <= new_shards for shards in globbed)
    assert len(states) > 8
    for state in states:
        restore(place, state)
        assert build(corpus.manifest, place, **OPTIONS).version == 3
        assert unlisted_files(place) == set()
        assert shards_by_name(place) == new_shards
    assert verified_records(place) == {2: 5, 3: 6}


def test_a_rollback_that_is_cut_off_at_any_step(corpus, place, monkeypatch):
    start = everything(place)
    for step in itertools.count():
        with cut_off_after(step, monkeypatch) as was_cut_off:
            rollback(place, 1)
        assert verified_records(place) in ({1: 4, 2: 5}, {1: 4, 2: 5, 3: 4})
        if not was_cut_off:
            break
        restore(place, start)

    assert step > 8
    assert unlisted_files(place) == set()
