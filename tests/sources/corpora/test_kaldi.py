import pytest

from tests.sources.corpora.helpers import make, read


def test_segments_select_stretches_of_recordings(tmp_path):
    files = {
        "audio/call 1.wav": "sound",
        "data/train/wav.scp": "rec1 audio/call 1.wav\nspare audio/spare.wav\n",
        "data/train/segments": "u1 rec1 0.1 0.3\nu2 rec1 2.5 -1\nu3 rec1 1 2 1\nu4 rec1",
        "data/train/text": "u1 A  DOG\nu2 YES\nu3\n",
        "data/train/utt2spk": "u1 kim\n",
        "data/train/spk2gender": "kim f\n",
    }
    found = read(make(tmp_path, files) / "data/train", wanted_columns=("gender",))
    assert {id: (r.offset, r.duration, r.channel, r.text) for id, r in found.rows.items()} == {
        "u1": (0.1, 0.2, None, "A DOG"),
        "u2": (2.5, None, None, "YES"),
        "u3": (1, 1, 1, None),
        "u4": (None, None, None, None),
    }
    row = found.rows["u1"]
    assert (row.path, row.size) == (f"{tmp_path}/audio/call 1.wav", 5)
    assert (row.split, row.speaker, row.columns) == ("train", "kim", {"gender": "f"})
    assert f"taken from {tmp_path};" in found.notes
    assert '"spare"' in found.notes


def test_a_command_is_never_run_and_the_reject_says_so(tmp_path):
    witness = tmp_path / "ran"
    found = read(make(tmp_path, {"wav.scp": f"a touch {witness} |\nb raw.ark:12\nc\n"}))
    assert found.drops == {"a": "command", "b": "unsupported", "c": "bad_row"}
    assert "never run" in found.rows["a"].drop.message
    assert not witness.exists()


def test_several_data_folders_are_splits(tmp_path):
    files = {"a.wav": "", "data/si84/wav.scp": "u a.wav", "data/eval92/wav.scp": "v ./a.wav"}
    found = read(make(tmp_path, files))
    assert (found.splits, found.transcribed) == ({"v": "eval92", "u": "si84"}, False)
    assert "left out" not in found.notes


def test_paths_may_be_absolute_or_start_at_the_working_folder_or_the_audio_root(
    tmp_path, monkeypatch
):
    make(tmp_path, {"far/a.wav": "", "x/y/z/wav.scp": f"u a.wav\nv {tmp_path}/far/a.wav"})
    folder = tmp_path / "x/y/z"
    assert read(folder).drops == {"u": "missing"}
    assert read(folder, audio_root=str(tmp_path / "far")).drops == {}
    monkeypatch.chdir(tmp_path / "far")
    assert read(folder).drops == {}


@pytest.mark.parametrize(
    "times", ["2 1", "1 1", "-1 2", "x 2", "1", "nan 2", "0 inf", "0 1 A", "0 1 0 0"]
)
def test_a_faulty_segment_is_rejected_at_its_line(tmp_path, times):
    files = {"a.wav": "", "wav.scp": "r a.wav", "segments": f"ok r 0 1\nu r {times}"}
    found = read(make(tmp_path, files))
    assert (found.drops, found.rows["u"].origin) == ({"u": "bad_row"}, "segments:2")


def test_tables_that_disagree_give_rejects(tmp_path):
    files = {
        "a.wav": "",
        "wav.scp": "r a.wav",
        "segments": "u r 0 1\nv q 0 1",
        "text": "u A\nu B\nw C",
    }
    found = read(make(tmp_path, files))
    assert found.texts == {"u": "A"}
    assert found.drops == {"v": "missing", "w": "missing", "u@text:2": "duplicate_id"}
