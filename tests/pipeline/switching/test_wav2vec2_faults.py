"""What gsoc-wav2vec2's script got wrong is absent."""

import numpy as np
import pytest

from tests.pipeline.switching import readers
from tests.pipeline.switching.helpers import (
    by_id,
    dropped,
    librispeech,
    records,
    shard_names,
    soundshard,
    tensor,
)
from tests.support import write_clip


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wav2vec2")
    texts = ["VENICE", "A", "IN STEREO", "AT 8 KHZ", "CAFÉ", "CUT OFF", "NO AUDIO", "X Y", "Y Z"]
    chapter = librispeech(folder / "subset", texts)
    write_clip(chapter / "7-42-0002.flac", channels=2)
    write_clip(chapter / "7-42-0003.flac", rate=8000)
    cut = chapter / "7-42-0005.flac"
    cut.write_bytes(cut.read_bytes()[:1000])
    (chapter / "7-42-0006.flac").unlink()
    write_clip(chapter / "7-42-0099.flac")
    ran = soundshard(folder, "compat wav2vec2 --data_dir subset -d out/q -n 4")
    return folder / "out/q", by_id(folder / "out/q"), ran.stdout


def test_one_word_utterances_are_kept(awkward):
    assert tensor(awkward[1]["7-42-0000"]["label"], "int32").tolist() == [25, 5, 9, 10, 19, 5]


def test_a_label_of_one_token_is_still_a_vector(awkward):
    assert tensor(awkward[1]["7-42-0001"]["label"], "int32").tolist() == [7]


def test_stereo_is_downmixed_so_that_the_reader_can_batch_it(awkward):
    out, found, _ = awkward
    assert tensor(found["7-42-0002"]["speech"], "float32").shape == (1600,)
    assert len(next(readers.wav2vec2(out, 7).as_numpy_iterator())[0]) == 7


def test_another_rate_is_resampled_and_then_normalised(awkward):
    speech = tensor(awkward[1]["7-42-0003"]["speech"], "float32")
    assert speech.shape == (3200,)
    assert np.std(speech) == pytest.approx(1, abs=1e-3)


def test_a_corrupt_file_stops_nothing_and_every_loss_is_listed(awkward):
    out, _, summary = awkward
    assert dropped(out) == {
        "7-42-0005.flac": "truncated",
        "7-42-0006.flac": "missing",
        "7-42-0099.flac": "no_text",
    }
    assert "2 rejected (see rejects.jsonl)" in summary


def test_digits_and_accented_letters_are_reported_as_they_go(awkward):
    assert '"8" (1), "É" (1)' in awkward[2]


def test_a_nested_folder_works_and_the_last_shard_is_no_larger_than_the_rest(awkward):
    out, *_ = awkward
    assert shard_names(out) == [f"q-{n}.tfrecord" for n in range(4)]
    assert sorted(len(records(out / name)) for name in shard_names(out)) == [1, 2, 2, 2]


def test_an_absolute_folder_with_a_final_slash_holds_its_shards_and_none_is_empty(tmp_path):
    librispeech(tmp_path / "subset", ["ONE", "TWO"])
    ran = soundshard(tmp_path, f"compat wav2vec2 --data_dir subset -d '{tmp_path}/my {{q}}/' -n 50")
    assert shard_names(tmp_path) == ["my {q}/my {q}-0.tfrecord", "my {q}/my {q}-1.tfrecord"]
    assert "2 shards, not 50" in ran.stderr


def test_the_order_is_shuffled_repeatably_and_no_vocabulary_is_fetched(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for place in ("one", "two"):
        librispeech(tmp_path / place / "subset", ["A B"] * 12)
        soundshard(tmp_path / place, "compat wav2vec2 --data_dir subset")
        assert {path.name for path in (tmp_path / place).iterdir()} == {"subset", "dev-clean"}
    one, two = (path.read_bytes() for path in tmp_path.glob("*/dev-clean/dev-clean-0.tfrecord"))
    assert one == two
    ids = list(by_id(tmp_path / "one"))
    assert ids != sorted(ids)
