"""Recipes and sources are independent, and real corpora need no flags."""

import librosa
import numpy as np
import pytest
import soundfile

from tests.pipeline.switching import readers
from tests.pipeline.switching.helpers import (
    by_id,
    dropped,
    flac,
    floats,
    shard_names,
    soundshard,
    table,
    tensor,
    write,
)
from tests.support import dataset_json, jsonl, write_clip


def standardized(pcm):
    wave = pcm / 32768
    return (wave - wave.mean()) / np.sqrt(wave.var() + 1e-5)


def test_wav2vec2_on_a_csv(tmp_path):
    pcm = write_clip(tmp_path / "a.wav")
    write(tmp_path, {"mine.csv": "file,sentence\na.wav,Two words!"})
    soundshard(tmp_path, "build mine.csv -o out --recipe wav2vec2")
    ((speech, label),) = readers.wav2vec2(tmp_path / "out/train", 1, 1600, 9).as_numpy_iterator()
    np.testing.assert_allclose(speech[0], standardized(pcm), atol=1e-5)
    assert label.tolist() == [[6, 18, 8, 4, 18, 8, 13, 14, 12]]


def test_wav2vec2_on_timit_in_its_own_sphere_files(tmp_path):
    speaker, pcm = tmp_path / "TIMIT/TRAIN/DR1/FCJF0", write_clip(tmp_path / "unused.wav")
    write(speaker, {"SA1.TXT": "0 1600 She had.\n", "SA1.PHN": "", "SA1.WRD": ""})
    soundfile.write(speaker / "SA1.WAV", pcm, 16_000, "PCM_16", format="NIST")
    soundshard(tmp_path, "build TIMIT -o out --recipe wav2vec2")
    assert shard_names(tmp_path / "out") == ["train/train-0.tfrecord"]
    (record,) = by_id(tmp_path / "out").values()
    np.testing.assert_allclose(tensor(record["speech"], "float32"), standardized(pcm), atol=1e-5)
    assert tensor(record["label"], "int32").tolist() == [12, 11, 5, 4, 11, 7, 14]


def test_log_mel_on_speech_commands(golden, tmp_path):
    raw, name = golden / "samplecnn-scd/input/scd/raw", "on/2fa39636_nohash_0.wav"
    soundshard(tmp_path, f"build '{raw}' -o out --recipe log-mel")
    record = by_id(tmp_path / "out", "test-*")[name]
    wave, _ = soundfile.read(raw / name)
    mel = librosa.feature.melspectrogram(
        y=wave, sr=16_000, n_fft=512, win_length=400, hop_length=160, n_mels=80
    )
    features = floats(record["features"]).reshape(record["features_shape"])
    np.testing.assert_allclose(features, librosa.power_to_db(mel).T, atol=1e-2)
    assert record["label"] == [dataset_json(tmp_path / "out")["labels"]["on"]]


def test_wav2vec2_on_kaldi_segments_of_either_side_of_a_call(tmp_path):
    call = write_clip(tmp_path / "call.wav", 32_000, channels=2)
    files = {
        "wav.scp": "call-A call.wav\ncall-B call.wav\nlone-B lone.wav\n",
        "reco2file_and_channel": "call-A call A\ncall-B call B\nlone-B lone B\n",
        "segments": "asks call-A 0.25 0.75\nsays call-B 1 1.5\nadds call-A 0 1 1\noh lone-B 0 -1",
        "text": "asks who\nsays me\nadds too\noh no\n",
    }
    sides = {
        "asks": call[4000:12_000, 0],
        "says": call[16_000:24_000, 1],
        "adds": call[:16_000, 1],
        "oh": write_clip(tmp_path / "lone.wav"),
    }
    write(tmp_path / "data/train", files)
    soundshard(tmp_path, "build data/train -o out --recipe wav2vec2")
    found = by_id(tmp_path / "out")
    for name, pcm in sides.items():
        speech = tensor(found[name]["speech"], "float32")
        np.testing.assert_allclose(speech, standardized(pcm), atol=1e-5)


def test_audax_on_class_folders(tmp_path):
    pcm = write_clip(tmp_path / "clips/rain/a.wav", 16_000)
    write_clip(tmp_path / "clips/dog/b.wav")
    soundshard(tmp_path, "build clips -o out --recipe audax")
    record = by_id(tmp_path / "out", compression="ZLIB")["rain/a.wav"]
    assert (flac(record["audio"])[0].tolist(), record["label"]) == (pcm.tolist(), [1])
    assert len(list(readers.audax(tmp_path / "out/train.csv", 16_000, 2, batch_size=2))) == 1


def test_voxforge_ctc_on_ljspeech(corpora, tmp_path):
    soundshard(tmp_path, f"build '{corpora}/ljspeech' -o out --recipe voxforge-ctc")
    texts = [text for *_, pair in readers.voxforge(tmp_path / "out") for text in pair.numpy()]
    assert len(texts) == 8
    assert b"in being comparatively modern" in texts


WHOLE = {
    "common_voice": 130,
    "esc10": 50,
    "fleurs_opus": 50,
    "librispeech": 260,
    "ljspeech": 8,
    "speech_commands": 240,
}
INCOMPLETE = {
    "voxforge": 8,
    "metadata/dcase2017_task4": 46_042 + 5_618 + 1_103,
    "metadata/speech_commands_v0.02": 9_981 + 11_005,
}


def test_every_real_corpus_is_covered_here(corpora):
    covered = {name.partition("/")[0] for name in (*WHOLE, *INCOMPLETE, "formats")}
    assert {path.name for path in corpora.iterdir() if path.is_dir()} == covered


@pytest.mark.parametrize(("name", "clips"), WHOLE.items())
def test_a_real_corpus_builds_from_its_folder_alone(corpora, tmp_path, name, clips):
    soundshard(tmp_path, f"build '{corpora / name}' -o out")
    assert len(by_id(tmp_path / "out")) == clips


@pytest.mark.parametrize(("name", "absent"), INCOMPLETE.items())
def test_audio_that_a_real_corpus_lacks_is_in_the_rejects(corpora, tmp_path, name, absent):
    ran = soundshard(tmp_path, f"build '{corpora / name}' -o out", status=1)
    assert f"({absent:,} missing)" in ran.stderr
    reasons = [line["reason"] for line in jsonl(tmp_path / "out/rejects.jsonl")]
    assert reasons == ["missing"] * absent


def test_of_the_format_samples_only_bad_files_are_rejected(corpora, tmp_path):
    flags = "--source-kind class-folders --ignore '*.tsv' --ignore '*.txt' --ignore '*.raw'"
    soundshard(tmp_path, f"build '{corpora}/formats' -o out {flags}", status=1)
    lines = table(corpora / "formats/expected.tsv")
    bad = {line["path"].rpartition("/")[2] for line in lines if line["expect"] == "reject"}
    assert dropped(tmp_path / "out").keys() == bad - {"mono.raw"}  # which is not taken for audio
