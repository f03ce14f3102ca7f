"""What --exclude has removed stays removed, until --readmit lets it back in."""

import dataclasses
import shutil

import apache_beam as beam
import pytest

from soundshard.dataset.model import open_dataset
from soundshard.pipeline import SoundshardError, build, history, rollback, tag, verify
from tests.pipeline.reruns.helpers import ids_by_split, index, move_audio, names_file
from tests.support import Corpus, jsonl, snapshot, write_clip, write_manifest

OF_S1 = {"01.wav", "05.wav", "09.wav"}


def missing(corpus, out):
    return {row["path"] for row in corpus.rows} - ids_by_split(out)["train"]


@pytest.mark.parametrize("later", [{}, {"append": True}, {"rebuild": True}])
def test_a_speaker_stays_removed_without_the_flag_and_so_do_their_new_rows(corpus, out, later):
    summary = build(corpus.manifest, out, exclude=names_file(corpus.folder, "s1"))
    corpus.add(2)

    build(corpus.manifest, out, **later)

    assert missing(corpus, out) == {*OF_S1, "13.wav"}
    assert "Reports, exports and other datasets that were made earlier still hold" in str(summary)


def test_a_dataset_made_with_reuse_from_inherits_the_removals(corpus, out, tmp_path):
    build(corpus.manifest, out, exclude=names_file(tmp_path, "s1"))

    build(corpus.manifest, tmp_path / "new", reuse_from=out)
    build(corpus.manifest, tmp_path / "new")

    assert missing(corpus, tmp_path / "new") == OF_S1


def test_removals_survive_the_loss_of_dataset_json(corpus, out):
    build(corpus.manifest, out, exclude=names_file(corpus.folder, "s1"))
    (out / "dataset.json").unlink()

    build(corpus.manifest, out, rebuild=True)

    assert missing(corpus, out) == OF_S1


def test_a_damaged_list_of_removals_stops_the_run_until_it_is_given_again(corpus, out):
    listed = names_file(corpus.folder, "s1")
    build(corpus.manifest, out, exclude=listed)
    (out / "exclusions.json").write_text("{}")

    with pytest.raises(SoundshardError, match="--rebuild with an --exclude"):
        build(corpus.manifest, out)
    build(corpus.manifest, out, rebuild=True, exclude=listed)

    assert missing(corpus, out) == OF_S1
    assert verify(out).records == 9


def test_readmit_lifts_an_exclusion_for_good(corpus, out):
    build(corpus.manifest, out, exclude=names_file(corpus.folder, "s1", "02.wav"))

    summary = build(corpus.manifest, out, readmit=names_file(corpus.folder, "s1", "s3"))
    build(corpus.manifest, out)

    assert missing(corpus, out) == {"02.wav"}
    assert 'names in --readmit were not excluded, such as "s3"' in str(summary)


def renamed(clip):
    return dataclasses.replace(clip, id=f"clip-{clip.id[:2]}")


@pytest.mark.parametrize(
    ("options", "record_id"),
    [
        ({"overrides": ["augment.speed=0.9,1"]}, "01.wav#sp0.9"),
        ({"overrides": ["fit.seconds=0.05", "fit.long=segment"]}, "01.wav#1"),
        ({"step": beam.Map(renamed), "step_version": "1"}, "clip-01"),
    ],
)
def test_a_records_id_removes_its_whole_row(corpus, out, options, record_id):
    build(corpus.manifest, out, **options)
    assert record_id in ids_by_split(out)["train"]

    build(corpus.manifest, out, exclude=names_file(corpus.folder, record_id), **options)
    build(corpus.manifest, out)

    assert missing(corpus, out) == {"01.wav"}


@pytest.mark.parametrize("first_night", ["with its prefix", "without its prefix"])
def test_a_row_stays_removed_when_its_id_gains_or_loses_a_prefix(tmp_path, out, first_night):
    monday, tuesday = Corpus(tmp_path / "mon", 1), Corpus(tmp_path / "tue", 4, samples=2000)
    nights = [[monday.manifest, tuesday.manifest], [tuesday.manifest]]
    name = "tue/clips.csv/00.wav"
    if first_night == "without its prefix":
        nights, name = nights[::-1], "00.wav"
    build(nights[0], out, exclude=names_file(tmp_path, name))

    build(nights[1], out)

    paths = {record["path"] for record in index(out)}
    assert str(tuesday.folder / "00.wav") not in paths
    assert str(tuesday.folder / "01.wav") in paths


def test_a_row_stays_removed_when_its_file_is_renamed(corpus, out):
    build(corpus.manifest, out, exclude=names_file(corpus.folder, "01.wav"))
    (corpus.folder / "01.wav").rename(corpus.folder / "other.wav")
    corpus.rows[1]["path"] = "other.wav"

    build(corpus.manifest, out)

    assert missing(corpus, out) == {"other.wav"}


def test_removing_one_of_two_rows_with_the_same_audio_leaves_the_other(corpus, out):
    shutil.copy(corpus.folder / "00.wav", corpus.folder / "01.wav")
    build(corpus.manifest, out, exclude=names_file(corpus.folder, "01.wav"))
    corpus.rows.pop(1)
    corpus.folder = corpus.folder.rename(corpus.folder.with_name("moved"))

    build(corpus.manifest, out)

    assert missing(corpus, out) == set()


@pytest.mark.parametrize(("typed", "meant"), [("S1", "s1"), ("01", "01.wav"), ('"s1",', "s1")])
def test_a_misspelt_name_stops_the_run_rather_than_remove_nobody(corpus, out, typed, meant):
    with pytest.raises(SoundshardError, match=f'no id or speaker, but "{meant}" is'):
        build(corpus.manifest, out, exclude=names_file(corpus.folder, typed))


def test_a_removal_deletes_every_version_that_held_the_person_and_no_other(tmp_path, out):
    corpus = Corpus(tmp_path / "in", 8, speaker=["s0"], text=["hello"])
    options = {"append": True, "keep_versions": 10}
    build(corpus.manifest, out, **options)
    corpus.add(2, speaker="leaver", text="my secret")
    build(corpus.manifest, out, **options)
    tag(out, "paper")
    corpus.add(1)
    build(corpus.manifest, out, **options)

    summary = build(corpus.manifest, out, exclude=names_file(tmp_path, "leaver"), **options)

    assert "Deleted 2 earlier versions that held excluded data: 2 (paper), 3." in summary.warnings
    assert [entry.version for entry in history(out)] == [1, 4]
    left = b"".join(snapshot(out, ()).values())
    gone = [name for name, audio in corpus.audio.items() if audio.tobytes() not in left]
    assert (gone, b"my secret" in left) == (["08.wav", "09.wav"], False)

    rollback(out)
    build(corpus.manifest, out, **options)
    assert missing(corpus, out) == {"08.wav", "09.wav"}


def test_a_removal_reaches_a_version_that_only_quotes_the_text(tmp_path, out):
    corpus = Corpus(tmp_path / "in", 4, speaker=["s0"], text=["hello"])
    corpus.add(1, speaker="leaver", text="my secret")
    options = {"overrides": ["filter.where=text == 'hello'"], "keep_versions": 10}
    build(corpus.manifest, out, **options)
    assert "my secret" in jsonl(out / "filtered.jsonl")[0]["message"]
    corpus.add(1)
    build(corpus.manifest, out, **options)

    build(corpus.manifest, out, exclude=names_file(tmp_path, "leaver"), **options)

    assert b"my secret" not in b"".join(snapshot(out, ()).values())


def test_inherited_removals_cannot_bypass_a_kept_split(corpus, out, tmp_path):
    dev = write_manifest(corpus.folder / "dev.csv", corpus.rows[:4])
    build({"dev": dev}, tmp_path / "old", exclude=names_file(tmp_path, "s1"))
    build(corpus.manifest, out)

    with pytest.raises(SoundshardError, match="Build all splits together"):
        build({"dev": dev}, out, reuse_from=tmp_path / "old", keep_splits=True)


def test_the_removals_of_a_dataset_without_exclusions_json_are_remembered_too(tmp_path, out):
    monday = Corpus(tmp_path / "mon", 4, speaker=["ann", "bob"])
    tuesday = Corpus(tmp_path / "tue", 4, samples=2000, speaker=["cat"])  # with the same ids
    sources = [monday.manifest, tuesday.manifest]
    build(sources, out, exclude=names_file(tmp_path, "ann"))
    before, dataset = ids_by_split(out), open_dataset(str(out))
    dataset.files = [file for file in dataset.files if file.path != "exclusions.json"]
    (out / "dataset.json").write_bytes(dataset.to_json())
    (out / "exclusions.json").unlink()

    assert build(sources, out).version == 1
    assert ids_by_split(out) == before
    assert len(before["train"]) == 6


def test_a_row_that_left_the_sources_first_is_removed_from_every_version_and_for_good(corpus, out):
    move_audio(corpus, "a")
    build(corpus.manifest, out)
    tag(out, "paper")
    move_audio(corpus, "b")
    build(corpus.manifest, out)
    leaver = corpus.rows.pop(5)

    summary = build(corpus.manifest, out, exclude=names_file(corpus.folder, "b/05.wav"))

    assert summary.warnings == ["Deleted 2 earlier versions that held excluded data: 1 (paper), 2."]
    corpus.rows.append(leaver)
    move_audio(corpus, "c")
    build(corpus.manifest, out)
    assert missing(corpus, out) == {"c/05.wav"}


def test_a_name_in_another_folder_is_no_misspelling(corpus, out):
    move_audio(corpus, "bob")

    summary = build(corpus.manifest, out, exclude=names_file(corpus.folder, "ann/00.wav"))

    assert summary.counts.kept == 12


def test_a_removed_range_does_not_return_when_its_times_are_corrected(tmp_path, out):
    write_clip(tmp_path / "r.wav", 80_000)
    rows = [{"path": "r.wav", "offset": n, "duration": 1} for n in range(4)]
    manifest = write_manifest(tmp_path / "clips.csv", rows)
    build(manifest, out, exclude=names_file(tmp_path, "r.wav@2"))
    for row in rows:
        row["offset"] += 0.01

    build(write_manifest(manifest, rows), out)

    assert ids_by_split(out)["train"] == {"r.wav@0.01", "r.wav@1.01", "r.wav@3.01"}


def test_a_dropped_duplicate_does_not_take_the_place_of_a_removed_row(corpus, out):
    shutil.copy(corpus.folder / "01.wav", corpus.folder / "07.wav")
    build(corpus.manifest, out, overrides=["filter.duplicates=drop"])

    removed = names_file(corpus.folder, "01.wav")
    build(corpus.manifest, out, overrides=["filter.duplicates=drop"], exclude=removed)

    assert missing(corpus, out) == {"01.wav", "07.wav"}


def test_a_records_id_with_a_prefix_holds_when_the_prefix_goes(tmp_path, out):
    monday, tuesday = Corpus(tmp_path / "mon", 2), Corpus(tmp_path / "tue", 4, samples=2000)
    options = {"overrides": ["augment.speed=0.9,1"], "allow_shrink": True}
    removed = names_file(tmp_path, "tue/clips.csv/01.wav#sp0.9")
    build([monday.manifest, tuesday.manifest], out, exclude=removed, **options)

    build(tuesday.manifest, out, **options)

    assert missing(tuesday, out) == {"01.wav"}


def test_a_version_that_has_only_the_other_channel_of_a_call_is_kept(tmp_path, out):
    write_clip(tmp_path / "call.wav", channels=2)
    rows = [{"path": "call.wav", "channel": n, "speaker": s} for n, s in enumerate(["us", "them"])]
    build(write_manifest(tmp_path / "clips.csv", rows[:1]), out)
    build(manifest := write_manifest(tmp_path / "clips.csv", rows), out)

    build(manifest, out, exclude=names_file(tmp_path, "them"))

    assert [entry.version for entry in history(out)] == [1, 3]


def test_reuse_from_does_not_undo_a_readmission(corpus, out, tmp_path):
    build(corpus.manifest, tmp_path / "old", exclude=(listed := names_file(tmp_path, "s1")))
    build(corpus.manifest, out, reuse_from=tmp_path / "old", readmit=listed)

    build(corpus.manifest, out, reuse_from=tmp_path / "old")

    assert missing(corpus, out) == set()
