"""What SampleCNN's script got wrong is absent.

tests/sources/corpora/test_tagged_corpora.py covers tied tags, a MagnaTagATune folder that is not
hexadecimal, and an unknown DCASE label.
"""

import sys

import numpy as np
import pytest
import soundfile

from tests.pipeline.switching.helpers import by_id, copy, dropped, floats, soundshard, write
from tests.support import run, shard_bytes, write_clip


@pytest.fixture
def raw(tmp_path):
    """Speech Commands where the script looks by default, with 0.75 s of a 1,000 Hz tone."""
    folder = tmp_path / "data/scd/raw"
    write(folder, {"validation_list.txt": "", "testing_list.txt": "", "go/tone.wav": ""})
    soundfile.write(folder / "go/tone.wav", 0.5 * np.sin(np.arange(12_000) * np.pi / 8), 16_000)
    return folder


@pytest.mark.parametrize(
    ("command", "hertz"),
    [
        ("build data/scd/raw -o data/scd/tfrecord --recipe samplecnn-scd", 1000),
        ("compat samplecnn scd --set fit.short=tile", 1000),
        ("compat samplecnn scd", 500),
    ],
)
def test_a_short_clip_keeps_its_pitch_unless_the_old_values_are_asked_for(
    raw, tmp_path, command, hertz
):
    soundshard(tmp_path, command)
    segment = floats(by_id(raw.parent / "tfrecord")["go/tone.wav"]["segment"])
    assert np.abs(np.fft.rfft(segment)).argmax() == hertz


def test_bad_clips_unknown_words_and_untidy_lists_are_accounted_for(raw, tmp_path):
    write_clip(raw / "maybe/unknown.wav")
    write_clip(raw / "yes/both.wav")
    lists = dict.fromkeys(["validation_list.txt", "testing_list.txt"], "\nyes/both.wav\n\n")
    write(raw, {**lists, "no/junk.wav": "not audio at all"})
    ran = soundshard(tmp_path, "compat samplecnn scd")
    out = raw.parent / "tfrecord"
    assert dropped(out) == {"unknown.wav": "unknown_label", "junk.wav": "undecodable"}
    assert "2 rejected (see rejects.jsonl)" in ran.stdout
    assert list(by_id(out, "test-*")) == ["yes/both.wav"]
    assert list(by_id(out, "val-*")) == []


def test_a_run_in_which_no_clip_loads_is_no_success(raw, tmp_path):
    write(raw, {"go/tone.wav": "not audio at all"})
    assert "no row was kept" in soundshard(tmp_path, "compat samplecnn scd", status=1).stderr
    assert not shard_bytes(raw.parent / "tfrecord")


def test_a_missing_decoder_fails_the_run_and_blames_no_clip(raw, tmp_path, corpora, monkeypatch):
    (raw / "go/aac.m4a").write_bytes((corpora / "formats/mediafile/full.m4a").read_bytes())
    monkeypatch.setitem(sys.modules, "av", None)
    ran = soundshard(tmp_path, "compat samplecnn scd", status=1)
    assert "needs the av extra" in ran.stderr
    assert not shard_bytes(raw.parent / "tfrecord")


def test_another_process_without_tensorflow_or_librosa_writes_the_same_bytes(
    built, golden, tmp_path
):
    copy(golden / "samplecnn-scd/input", tmp_path / "data")
    for library in ("tensorflow", "librosa", "resampy"):
        write(tmp_path, {f"absent/{library}.py": "raise ImportError"})
    ran = run("compat", "samplecnn", "scd", cwd=tmp_path, env={"PYTHONPATH": "absent"})
    assert ran.returncode == 0, ran.stderr
    assert shard_bytes(tmp_path / "data/scd/tfrecord") == shard_bytes(built("scd"))
