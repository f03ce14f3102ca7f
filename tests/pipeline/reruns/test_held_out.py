"""Audio that --split holds out never reaches training."""

import shutil

import pytest

from soundshard.pipeline import SoundshardError, build, rollback
from tests.pipeline.reruns.helpers import ids_by_split, index, move_audio
from tests.support import Corpus, write_clip, write_manifest

SHARES = {"train": 0.7, "test": 0.3}


def splits_of_audio(out):
    return {record["audio_digest"]: record["split"] for record in index(out)}


def ranges(folder, hop, recordings=8):
    """Four ranges of 0.2 s in each recording, which start `hop` seconds apart."""
    rows = []
    for number in range(recordings):
        write_clip(folder / f"{number}.wav", 16_000, seed=number)
        rows += [{"path": f"{number}.wav", "offset": n * hop, "duration": 0.2} for n in range(4)]
    return write_manifest(folder / "clips.csv", rows)


def test_overlapping_ranges_stop_the_run_until_it_splits_by_recording(tmp_path, out):
    manifest = ranges(tmp_path / "in", hop=0.1)

    with pytest.raises(SoundshardError, match=r"clips.csv:\d+ overlap in .*--split-by recording"):
        build(manifest, out, split=SHARES)
    build(manifest, out, split=SHARES, split_by="recording")

    assert len({(record["path"], record["split"]) for record in index(out)}) == 8
    assert set(ids_by_split(out)) == {"train", "test"}


def test_splitting_by_recording_does_not_depend_on_where_the_corpus_lies(tmp_path):
    for name in ("here", "there"):
        manifest = ranges(tmp_path / name, hop=0.1)
        build(manifest, tmp_path / f"{name}-out", split=SHARES, split_by="recording")

    assert ids_by_split(tmp_path / "here-out") == ids_by_split(tmp_path / "there-out")


def test_ranges_that_only_touch_may_go_to_different_splits_and_stay_there(tmp_path, out):
    manifest = ranges(tmp_path / "in", hop=0.2)
    build(manifest, out, split=SHARES)
    before = splits_of_audio(out)
    assert len({(record["path"], record["split"]) for record in index(out)}) > 8
    (tmp_path / "in").rename(tmp_path / "audio")
    lines = (tmp_path / "audio/clips.csv").read_text().splitlines()
    (tmp_path / "clips.csv").write_text("\naudio/".join(lines))

    build(tmp_path / "clips.csv", out, split=SHARES)

    assert splits_of_audio(out) == before


def test_two_rows_of_one_whole_file_do_not_go_to_different_splits(tmp_path, out):
    corpus = Corpus(tmp_path / "in", 8)
    rows = [{**row, "id": f"{row['path']}-{n}"} for row in corpus.rows for n in range(3)]

    with pytest.raises(SoundshardError, match="--split-by recording"):
        build(write_manifest(corpus.folder / "captions.csv", rows), out, split=SHARES)


def test_copies_of_a_file_do_not_go_to_different_splits(tmp_path, out):
    corpus = Corpus(tmp_path / "in", 20)
    for row in corpus.rows[1:10]:
        shutil.copy(corpus.folder / "00.wav", corpus.folder / row["path"])

    with pytest.raises(SoundshardError, match=r"Identical audio .*filter.duplicates=drop"):
        build(corpus.manifest, out, split=SHARES)
    summary = build(corpus.manifest, out, split=SHARES, overrides=["filter.duplicates=drop"])

    assert (summary.counts.kept, summary.counts.decoded) == (11, 0)


@pytest.mark.parametrize("options", [{}, {"split_by": "path"}, {"rebuild": True}])
def test_audio_keeps_its_split_when_its_folder_is_renamed(tmp_path, out, options):
    corpus = Corpus(tmp_path / "in", 30)
    build(corpus.manifest, out, split=SHARES, **options)
    before = splits_of_audio(out)
    move_audio(corpus, "release-2")

    for _ in ("the night of the move", "the night after"):
        build(corpus.manifest, out, split=SHARES, **options)
        assert splits_of_audio(out) == before


def test_audio_keeps_its_split_in_a_dataset_made_with_reuse_from(tmp_path, out):
    corpus = Corpus(tmp_path / "in", 30)
    build(corpus.manifest, out, split=SHARES)
    move_audio(corpus, "release-2")

    build(corpus.manifest, tmp_path / "new", split=SHARES, reuse_from=out)

    assert splits_of_audio(tmp_path / "new") == splits_of_audio(out)


def test_held_out_audio_that_leaves_and_returns_under_another_name_is_still_held_out(tmp_path, out):
    corpus = Corpus(tmp_path / "in", 30)
    build(corpus.manifest, out, split=SHARES)
    before, everything = splits_of_audio(out), list(corpus.rows)
    held_out = ids_by_split(out)["test"]
    corpus.rows = [row for row in everything if row["path"] not in held_out]
    build(corpus.manifest, out, split=SHARES, allow_shrink=True)
    corpus.rows = everything
    move_audio(corpus, "release-2")

    build(corpus.manifest, out, split=SHARES)

    assert splits_of_audio(out) == before
    assert not (out / "held-out.jsonl").exists()


def test_other_shares_deal_the_rows_out_as_a_clean_build_does(tmp_path, out):
    corpus, halves = Corpus(tmp_path / "in", 30), {"train": 0.5, "test": 0.5}
    build(corpus.manifest, out, split=SHARES)

    build(corpus.manifest, out, split=halves)
    build(corpus.manifest, tmp_path / "clean", split=halves)

    assert ids_by_split(out) == ids_by_split(tmp_path / "clean")


def held_out_audio(out):
    return {digest for digest, split in splits_of_audio(out).items() if split == "test"}


def test_a_range_whose_times_are_corrected_does_not_take_its_neighbours_split(tmp_path, out):
    write_clip(tmp_path / "r.wav", 16_000 * 5)
    rows = [{"id": n, "path": "r.wav", "offset": n / 5, "duration": 0.2} for n in range(20)]
    build(write_manifest(tmp_path / "clips.csv", rows), out, split=SHARES)
    before = ids_by_split(out)
    for row in rows:
        row["offset"] += 0.02

    build(write_manifest(tmp_path / "clips.csv", rows), out, split=SHARES)

    assert ids_by_split(out) == before


def test_renamed_audio_stays_held_out_when_the_shares_change_later(tmp_path, out):
    corpus = Corpus(tmp_path / "in", 30)
    build(corpus.manifest, out, split=SHARES)
    before = held_out_audio(out)
    move_audio(corpus, "release-2")
    build(corpus.manifest, out, split=SHARES)

    build(corpus.manifest, out, split={"train": 0.69, "test": 0.31})

    assert held_out_audio(out) >= before


def test_a_rollback_does_not_forget_what_was_held_out(tmp_path, out):
    corpus = Corpus(tmp_path / "in", 10)
    build(corpus.manifest, out, split=SHARES)
    corpus.add(20)
    build(corpus.manifest, out, split=SHARES)
    before = held_out_audio(out)
    rollback(out)
    move_audio(corpus, "release-2")

    build(corpus.manifest, out, split=SHARES)

    assert held_out_audio(out) >= before


@pytest.mark.parametrize("guard", [{"split": SHARES}, {"max_change": "10%"}])
def test_a_guard_that_needs_the_index_stops_the_run_if_it_is_lost(corpus, out, guard):
    build(corpus.manifest, out, **guard)
    (out / "index.parquet").unlink()

    with pytest.raises(SoundshardError, match=r"is missing or damaged, so .* Restore it"):
        build(corpus.manifest, out, **guard)
    remedy = {"split": SHARES, "rebuild": True} if "split" in guard else {}

    assert build(corpus.manifest, out, **remedy).counts.kept == 12
