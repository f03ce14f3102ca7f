import dataclasses
import sys
import tempfile

import apache_beam as beam
import numpy as np
import pytest
import soundfile

from soundshard.pipeline import SoundshardError, build, prepare, verify
from soundshard.pipeline.graph import add_graph
from tests.support import PROJECT, audio_of, dataset_json, examples_by_id, jsonl, run


def test_the_docs_example_changes_drops_and_multiplies_clips(corpus, out):
    soundfile.write(corpus.folder / "04.wav", np.zeros(900), 16_000)
    example = [sys.executable, PROJECT / "docs/examples/own_step.py"]

    first = run(corpus.manifest, out, command=example)

    assert first.returncode == 0, first.stderr
    records = examples_by_id(out)
    assert len(records) == verify(out).records == 22
    np.testing.assert_array_equal(audio_of(records["01.wav"]), corpus.audio["01.wav"])
    np.testing.assert_allclose(
        audio_of(records["01.wav-quiet"]), corpus.audio["01.wav"] / 2, atol=0.5
    )
    assert [(r["id"], r["reason"]) for r in jsonl(out / "filtered.jsonl")] == [
        ("04.wav", "dropped_by_step")
    ]

    second = run(corpus.manifest, out, command=example)

    assert second.returncode == 0, second.stderr
    assert dataset_json(out)["counts"]["reused"] == 11


def test_a_step_may_work_in_place_relabel_and_add_arrays(corpus, out):
    def step(clip):
        clip.samples *= -1
        clip.labels, clip.arrays["energy"] = ("dog",), np.float32([1, 2])
        return clip

    build(corpus.manifest, out, step=beam.Map(step), workers=2)

    record = examples_by_id(out)["00.wav"]
    np.testing.assert_array_equal(audio_of(record), -corpus.audio["00.wav"])
    assert record["label"] == [1]
    assert np.frombuffer(record["energy"][0], "<f4").tolist() == [1, 2]


def test_copies_that_keep_one_id_are_numbered_even_across_a_shuffle(corpus, out):
    step = beam.Reshuffle() | beam.FlatMap(lambda clip: [clip, clip])

    build(corpus.manifest, out, step=step, limit=2)

    assert sorted(examples_by_id(out)) == ["00.wav", "00.wav~2", "01.wav", "01.wav~2"]


def test_a_row_is_rejected_whole_if_one_of_its_clips_is_not_finite(corpus, out):
    def step(clip):
        yield clip
        if clip.id == "02.wav":
            yield dataclasses.replace(clip, id="bad", samples=clip.samples * np.nan)

    summary = build(corpus.manifest, out, step=beam.FlatMap(step), max_rejects=1)

    assert (summary.counts.kept, summary.counts.rejected) == (11, 1)
    assert "02.wav" not in examples_by_id(out)


@pytest.mark.parametrize(
    ("versions", "decoded"), [(("1", "1"), 0), (("1", "2"), 12), ((None, None), 12)]
)
def test_a_steps_records_are_reused_only_under_the_same_version(corpus, out, versions, decoded):
    for version in versions:
        summary = build(corpus.manifest, out, step=beam.Map(lambda c: c), step_version=version)

    assert summary.counts.decoded == decoded


def test_a_build_with_a_step_leaves_no_temporary_folder(corpus, out, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    build(corpus.manifest, out, step=beam.Map(lambda clip: clip), step_version="1")
    assert list(temporary.glob("beam*")) == []


def test_a_step_that_gives_no_clip_is_told_so(corpus, out):
    with pytest.raises(SoundshardError, match="gave a str where a Clip is needed"):
        build(corpus.manifest, out, step=beam.Map(lambda clip: clip.id))


def test_a_prepared_job_that_is_never_run_is_no_success(corpus, out):
    with (
        pytest.raises(SoundshardError, match="ends in WriteDataset"),
        prepare(corpus.manifest, out),
    ):
        pass


def test_copies_made_before_a_shuffle_are_numbered_too(corpus, out):
    step = beam.FlatMap(lambda clip: [clip, clip]) | beam.Reshuffle()

    build(corpus.manifest, out, step=step, workers=2)

    assert sorted(examples_by_id(out)) == sorted(
        f"{n}{end}" for n in corpus.audio for end in ("", "~2")
    )


def longest_of_each_speaker():
    return (
        beam.Map(lambda clip: (clip.speaker, clip))
        | beam.GroupByKey()
        | beam.MapTuple(lambda _, clips: max(clips, key=lambda clip: len(clip.samples)))
    )


def test_a_rerun_of_a_step_that_looks_across_rows_equals_a_clean_build(corpus, out):
    for _ in "12":
        build(corpus.manifest, out, step=longest_of_each_speaker(), step_version="1")
        corpus.add(1)

    assert sorted(examples_by_id(out)) == ["09.wav", "10.wav", "11.wav", "12.wav"]


def test_in_a_pipeline_of_ones_own_such_a_step_and_a_branch_are_told_of_reuse(corpus, out, capsys):
    def run_once():
        with prepare(corpus.manifest, out, step_version="1", quiet=True) as job:
            pipeline = beam.Pipeline("FnApiRunner")
            add_graph(pipeline, job, longest_of_each_speaker())
            pipeline.run()

    run_once()
    with pytest.raises(SoundshardError, match=r"looks across rows.*Leave step_version out"):
        run_once()
    assert "12 rows are reused, so no step or branch" in capsys.readouterr().err


def test_a_run_with_a_step_resumes_but_takes_no_row_that_lacks_a_clip(corpus, out):
    def step(clip):
        yield clip
        yield dataclasses.replace(
            clip, samples=clip.samples * (np.nan if clip.id == "02.wav" else 1)
        )

    options = {"step": beam.FlatMap(step), "step_version": "1"}
    with pytest.raises(SoundshardError, match="finished work is kept"):
        build(corpus.manifest, out, **options)

    counts = build(corpus.manifest, out, max_rejects=1, **options).counts

    assert (counts.reused, counts.decoded, counts.rejected) == (11, 0, 1)
    assert verify(out).records == 22
