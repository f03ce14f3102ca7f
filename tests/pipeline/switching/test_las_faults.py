"""What Listen-Attend-Spell's two scripts got wrong is absent.

test_golden.py builds from unnumbered pickles of two or three utterances, on which the script
crashed. tests/sources/corpora/test_arrays.py shows that one pickle at a time is in memory.
"""

import sys

import joblib
import numpy as np
import pytest

from tests.pipeline.switching import readers
from tests.pipeline.switching.helpers import by_id, dropped, librispeech, shard_names, soundshard
from tests.support import jsonl, write_clip

PICKLES = "compat las --unit char --feat_dir features --save_dir out --allow-pickle"


def save_features(folder, split, sizes, planes=(3,), parts=1):
    """The preprocessing's files for utterances of these numbers of frames and tokens."""
    folder.mkdir(exist_ok=True)
    features, tokens = np.empty((2, len(sizes)), object)
    for n, (frames, length) in enumerate(sizes):
        features[n] = np.full((frames, 13, *planes), n, np.float32)
        tokens[n] = [4] * (length - 1) + [2]
    for number, part in enumerate(np.array_split(features, parts)):
        joblib.dump(part, folder / f"{split}-feats{f'-{number}' * (parts > 1)}.pkl")
    np.save(folder / f"{split}-chars.npy", tokens)


@pytest.fixture(scope="module")
def repacked(tmp_path_factory):
    """Two of the five sets, with utterances on either side of each of the reader's caps."""
    folder = tmp_path_factory.mktemp("las")
    features, small = folder / "features", [(5, 5)] * 12
    save_features(features, "train-360", [(1709, 219), (1710, 5), (5, 220), *small], parts=3)
    save_features(features, "dev", [(3599, 227), (3600, 5), (5, 228), *small])
    return folder / "out", soundshard(folder, PICKLES).stdout


def test_any_number_of_sets_pickles_and_utterances_will_do(repacked):
    assert shard_names(repacked[0]) == ["dev-1.tfrecord", "train-360-1.tfrecord"]


def test_what_would_stop_the_reader_is_left_out_and_counted(repacked):
    out, summary = repacked
    assert {line["id"]: line["reason"] for line in jsonl(out / "filtered.jsonl")} == {
        "train-360-000001": "too_many_frames",
        "train-360-000002": "too_many_tokens",
        "dev-000001": "too_many_frames",
        "dev-000002": "too_many_tokens",
    }
    assert "4 filtered" in summary
    for training in (True, False):
        assert sum(len(tokens) for _, tokens in readers.las(out, training)) == 13


def test_train_is_shuffled_and_dev_keeps_the_order_of_its_pickle(repacked):
    train, dev = (list(by_id(repacked[0], pattern)) for pattern in ("train-*", "dev-*"))
    assert train != sorted(train)
    assert dev == sorted(dev)


def test_features_and_tokens_that_cannot_line_up_are_refused(tmp_path):
    save_features(tmp_path / "features", "dev", [(5, 5)] * 3)
    np.save(tmp_path / "features/dev-chars.npy", [[4, 2]] * 2)
    assert "has 3 utterances, but dev-chars.npy has 2" in soundshard(tmp_path, PICKLES, 1).stderr


def test_no_pickle_is_loaded_without_permission(tmp_path, monkeypatch):
    save_features(tmp_path / "features", "dev", [(5, 5)])
    monkeypatch.delattr(joblib, "load")
    ran = soundshard(tmp_path, PICKLES.removesuffix("--allow-pickle"), status=2)
    assert "--allow-pickle" in ran.stderr
    assert not (tmp_path / "out").exists()


def test_pickles_saved_without_cmvn_still_suit_the_reader(tmp_path):
    save_features(tmp_path / "features", "dev", [(5, 5), (6, 5)], planes=())
    soundshard(tmp_path, PICKLES)
    ((features, _),) = readers.las(tmp_path / "out", training=False).as_numpy_iterator()
    np.testing.assert_allclose(features[1, 0, 0], [1, 0.3, 0.09], rtol=1e-6)


@pytest.fixture(scope="module")
def from_audio(tmp_path_factory):
    """Built with the default folder and size, and with speechpy out of reach."""
    folder = tmp_path_factory.mktemp("las")
    chapter = librispeech(folder / "dev-clean", ["NO WINDOW", "NO FRAME", "ÉA1", "AB"])
    for number, samples in enumerate([399, 559, 560]):
        write_clip(chapter / f"7-42-{number:04d}.flac", samples)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "speechpy", None)
        soundshard(folder, "compat las --unit char --dev_data_dir dev-clean --cmvn False")
    return folder / "data/tfrecord_mfcc_bpe_5k"


def test_the_defaults_suit_the_trainer_even_without_cmvn(from_audio):
    ((features, _),) = readers.las(from_audio, training=False, feat_dim=13).as_numpy_iterator()
    assert len(features) == 2


def test_clips_too_short_for_a_frame_are_listed(from_audio):
    assert dropped(from_audio) == {"7-42-0000.flac": "too_short", "7-42-0001.flac": "too_short"}
    assert by_id(from_audio)["7-42-0002"]["shape"] == [1, 13, 3]


def test_a_character_outside_the_vocabulary_is_left_out(from_audio):
    assert by_id(from_audio)["7-42-0002"]["token"] == [4, 2]


def test_a_transcript_without_a_final_newline_keeps_its_last_letter(from_audio):
    assert by_id(from_audio)["7-42-0003"]["token"] == [4, 5, 2]
