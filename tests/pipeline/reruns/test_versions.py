"""Every publication is a version, which can be listed, tagged, compared and published again."""

import json
import shutil
from pathlib import Path

import pytest

from soundshard.dataset import commit
from soundshard.pipeline import (
    SoundshardError,
    UsageError,
    build,
    diff,
    history,
    plan,
    rollback,
    tag,
    verify,
)
from soundshard.processing.stages import Stages
from tests.support import Corpus, dataset_json, flip_byte, leftovers, snapshot

FORMATS = Path(__file__).parents[2] / "formats"


def numbers(out):
    return [entry.version for entry in history(out)]


def visible(out):
    return snapshot(out, ("dataset.json", ".soundshard"))


def history_bytes(out):
    return sum(path.stat().st_size for path in out.glob(".soundshard/history/*/*"))


@pytest.fixture
def corpus(tmp_path):
    """Clips of a second, so that the shards outweigh the index as they do in a real dataset."""
    return Corpus(tmp_path / "in", 12, samples=16_000, text=["hello"])


def test_history_says_what_each_night_did_and_holds_no_credential(corpus, out, cli):
    build(corpus.manifest, out, seed=1)
    corpus.add(3)
    corpus.rows[0]["text"] = "corrected"
    del corpus.rows[1:3]
    flags = ["--s3_secret_access_key=sesame"]
    build({"train": corpus.manifest}, out, seed=1, max_rejects="1%", beam_flags=flags)

    first, second = json.loads(cli("history", out, "--json").stdout)

    counts = ("version", "records", "added", "changed", "removed")
    assert [first[name] for name in counts] == [1, 12, 12, 0, 0]
    assert [second[name] for name in counts] == [2, 13, 3, 1, 2]
    assert second["sources"] == [f"train={corpus.manifest}"]
    assert second["settings"] == {"seed": 1, "max_rejects": "1%"}
    assert "13 (3 added, 1 changed, 2 removed)" in cli("history", out).stdout
    assert b"sesame" not in b"".join(snapshot(out, ()).values())


def test_a_night_that_changes_no_record_makes_no_version(corpus, out, tmp_path):
    build(corpus.manifest, out)
    corpus.add(1)
    build(corpus.manifest, out)
    before = history(out)

    assert build(corpus.manifest, out).version == 2
    corpus.folder = shutil.copytree(corpus.folder, tmp_path / "moved")
    corpus.rows.append({"path": "missing.wav"})
    assert build(corpus.manifest, out, max_rejects=1).version == 2

    assert history(out) == before
    assert [verify(out, version).records for version in (1, 2)] == [12, 13]


@pytest.mark.parametrize("name", ["v1", "v1-appended"])
def test_a_dataset_of_an_earlier_release_is_version_1_and_can_be_gone_back_to(corpus, out, name):
    shutil.copytree(FORMATS / name, out)
    before = visible(out)
    assert (numbers(out), tag(out, "old")) == ([1], 1)

    build(corpus.manifest, out, allow_shrink=True)
    assert numbers(out) == [1, 2]
    rollback(out, "old")

    assert visible(out).items() >= {k: v for k, v in before.items() if v}.items()
    assert verify(out).records == verify(FORMATS / name).records


def test_rollback_publishes_the_same_bytes_and_decodes_nothing(corpus, out, cli, monkeypatch):
    build(corpus.manifest, out, num_shards=3)
    good = visible(out)
    for row in corpus.rows:
        row["text"] = "TODO"
    build(corpus.manifest, out, num_shards=2)
    bad = visible(out)
    monkeypatch.delattr(Stages, "decode")

    result = cli("rollback", out)

    assert "version 3, with 12 records. Its files are those of version 1." in result.stdout
    assert visible(out) == good
    assert (history(out)[-1].changed, diff(out, from_version=1).unchanged) == (12, 12)
    assert leftovers(out) == []
    for row in corpus.rows:
        row["text"] = "hello"
    assert build(corpus.manifest, out, num_shards=3).status == "unchanged"
    rollback(out, to=2)
    assert visible(out) == bad


def test_rollback_refuses_a_damaged_version(corpus, out):
    build(corpus.manifest, out)
    (shard,) = dataset_json(out)["splits"]["train"]["shards"]
    corpus.add(1)
    build(corpus.manifest, out)
    before = visible(out)
    flip_byte(next(out.glob(f".soundshard/history/*/{shard['sha256']}")), 500)

    with pytest.raises(
        SoundshardError, match=r"Not rolled back: .* of version 1 is missing or dam"
    ):
        rollback(out)
    assert visible(out) == before


def test_diff_compares_the_last_two_versions_unless_told_others(corpus, out, cli):
    for _ in range(3):
        build(corpus.manifest, out, append=True)
        corpus.add(1)
    tag(out, "first", 1)

    assert diff(out).added == [("train", "13.wav")]
    assert cli("diff", out, "--from", "first", "--to", "2").stdout.splitlines() == [
        "added   train  12.wav",
        "1 added, 0 removed, 0 changed, 12 unchanged.",
    ]


def test_appended_nights_share_their_shards_and_stay_within_the_datasets_size(corpus, out):
    for _ in range(4):
        build(corpus.manifest, out, append=True, num_shards=3)
        corpus.add(1)

    hidden = [path.read_bytes() for path in out.glob(".soundshard/history/*/*")]
    assert numbers(out) == [1, 2, 3, 4]
    assert not any(corpus.audio["00.wav"].tobytes() in data for data in hidden)
    assert len({*hidden, *visible(out).values()}) == len(hidden) + len(set(visible(out).values()))


def test_full_rewrites_keep_the_previous_version_and_the_tagged_ones(corpus, out):
    for seed in range(1, 6):
        build(corpus.manifest, out, seed=seed)
        if seed == 2:
            tag(out, "paper")

    assert numbers(out) == [2, 4, 5]
    with pytest.raises(SoundshardError, match=r"Version 3 .* no longer kept.*soundshard tag"):
        verify(out, 3)
    assert verify(out, "paper").records == 12

    tag(out, "paper", delete=True)
    build(corpus.manifest, out, seed=5)
    assert (numbers(out), leftovers(out)) == ([4, 5], [])


def test_keep_versions_replaces_the_default_rule_and_plan_counts_their_disk(corpus, out):
    for seed in range(4):
        build(corpus.manifest, out, seed=seed, keep_versions=2)
    assert numbers(out) == [2, 3, 4]

    none, three = (plan(corpus.manifest, out, seed=9, keep_versions=n) for n in (0, 3))
    build(corpus.manifest, out, seed=9, keep_versions=3)

    assert none.rerun.history_bytes == 0
    assert three.rerun.history_bytes == pytest.approx(history_bytes(out), rel=0.05)
    assert three.work_bytes == none.work_bytes + three.rerun.history_bytes
    build(corpus.manifest, out, seed=9, keep_versions=0)
    assert (numbers(out), history_bytes(out)) == ([5], 0)


def test_a_tag_names_one_version_and_is_never_moved_by_accident(corpus, out, cli):
    build(corpus.manifest, out, seed=1)
    assert cli("tag", out, "paper").stdout == "Version 1 has the tag paper.\n"
    build(corpus.manifest, out, seed=2)

    with pytest.raises(UsageError, match="Version 1 has the tag"):
        tag(out, "paper")
    with pytest.raises(UsageError, match="not digits alone"):
        tag(out, "2")
    with pytest.raises(UsageError, match=r'no tag "papr". Closest: "paper"[\s\S]*1: 20.*"paper"'):
        verify(out, "papr")


@pytest.mark.parametrize("moment", ["commit", "move_into_place"])
def test_a_tag_that_is_set_while_a_night_publishes_is_kept(corpus, out, monkeypatch, moment):
    build(corpus.manifest, out, seed=1)
    step = getattr(commit, moment)

    def after_a_tag(*arguments):
        monkeypatch.undo()
        tag(out, "paper", 1)
        return step(*arguments)

    monkeypatch.setattr(commit, moment, after_a_tag)
    build(corpus.manifest, out, seed=2, keep_versions=0 if moment == "commit" else 1)

    assert [entry.tags for entry in history(out)] == [["paper"], []]
    assert (verify(out, "paper").records, leftovers(out)) == (12, [])


def test_a_copy_without_the_hidden_folder_opens_and_can_be_updated(corpus, out, tmp_path):
    build(corpus.manifest, out, seed=1)
    build(corpus.manifest, out, seed=2)
    copy = shutil.copytree(out, tmp_path / "copy", ignore=shutil.ignore_patterns(".soundshard"))

    assert (verify(copy).records, numbers(copy)) == (12, [2])
    corpus.add(1)
    assert build(corpus.manifest, copy, seed=2, keep_versions=5).counts.decoded == 1
    assert [verify(copy, entry.version).records for entry in history(copy)] == [12, 13]


def test_a_version_whose_shard_was_damaged_is_not_kept(corpus, out):
    build(corpus.manifest, out, seed=1)
    next(out.glob("*.tfrecord")).write_bytes(b"cut off")

    tag(out, "paper")

    with pytest.raises(SoundshardError, match=r"version 1 needs it.* paper --delete"):
        build(corpus.manifest, out, seed=2)
    tag(out, "paper", delete=True)
    summary = build(corpus.manifest, out, seed=2)

    assert "was missing or changed, so version 1 could not be kept" in summary.warnings[0]
    assert (numbers(out), leftovers(out)) == ([2], [])
