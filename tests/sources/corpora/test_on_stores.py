import threading

import msgspec
import pytest

from soundshard import storage
from soundshard.configs.recipe import Limits
from soundshard.core.errors import UsageError
from soundshard.processing.arrays import load_arrays
from soundshard.storage import StorageError
from tests.sources.corpora.helpers import make, read

TRANSCRIBED = {f"train/{n}.{suffix}": str(n) for n in range(8) for suffix in ("wav", "txt")}


def placeless(found):
    return [msgspec.structs.replace(row, path="", stamp="") for row in found.rows.values()]


@pytest.mark.parametrize("name", ["wav2vec2", "voxforge-ctc", "samplecnn-scd"])
def test_a_corpus_gives_the_same_rows_on_a_store(bucket, golden, name):
    folder, options = golden / name / "input", {"ignore": ("vocab.json",)}
    on_store = read(bucket.upload(folder, "corpus"), **options)
    assert placeless(on_store) == placeless(read(folder, **options))


def test_a_folder_costs_one_stat_one_listing_and_a_read_for_each_transcript(bucket, tmp_path):
    url = bucket.upload(make(tmp_path, TRANSCRIBED), "corpus")
    bucket.proxy.reset()
    assert len(read(url).texts) == 8
    assert len(bucket.proxy.log) == 2 + 8


def test_transcripts_on_a_store_are_read_at_the_same_time(s3_bucket, tmp_path, monkeypatch):
    url = s3_bucket.upload(make(tmp_path, TRANSCRIBED), "corpus")
    all_waiting, real_read = threading.Barrier(8, timeout=30), storage.read

    def read_together(path):
        all_waiting.wait()
        return real_read(path)

    monkeypatch.setattr(storage, "read", read_together)
    assert list(read(url).texts.values()) == list("01234567")


def test_an_outage_fails_the_run_and_rejects_nothing(tmp_path, monkeypatch):
    def outage(path):
        raise StorageError("503")

    monkeypatch.setattr(storage, "read", outage)
    with pytest.raises(StorageError):
        read(make(tmp_path, TRANSCRIBED))


def test_kaldi_paths_resolve_within_a_bucket(bucket, tmp_path):
    make(tmp_path, {"audio/a.wav": "sound", "data/dev/wav.scp": "u audio/a.wav"})
    row = read(bucket.upload(tmp_path, "egs") + "/data/dev").rows["u"]
    assert (row.path, row.size) == (bucket / "egs/audio/a.wav", 5)


def test_arrays_load_from_a_store(bucket, golden):
    row = read(bucket.upload(golden / "npz/input", "npz")).rows["clip-0001.npz"]
    assert load_arrays(row, Limits()).named["mel"].shape == (12, 80)
    url = bucket.upload(golden / "las/input/features", "las")
    row = read(url, allow_pickle=True).rows["train-100-000000"]
    assert load_arrays(row, Limits()).features.shape[1:] == (13, 3)


def test_a_prefix_without_objects_does_not_exist(bucket):
    with pytest.raises(UsageError, match="does not exist"):
        read(bucket / "nowhere")
