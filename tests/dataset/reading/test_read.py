import multiprocessing
import pickle
import shutil
import subprocess
import sys
from operator import getitem

import numpy as np
import pytest
import soundfile

from soundshard import storage
from soundshard.core.errors import SoundshardError, UsageError
from soundshard.pipeline import build, read
from tests.dataset.reading.corpus import noise, number_of, row, write_corpus
from tests.support import PROJECT

PLAIN, GZIP = ("waveform",), ("waveform", "output.compression=gzip")


def test_real_clips_come_back_sample_for_sample(corpora, tmp_path):
    source = corpora / "librispeech/LibriSpeech/train-clean-5"
    build([source], tmp_path, workers=1)
    records, clips = read(tmp_path), sorted(source.rglob("*.flac"))
    assert len(records) == len(clips) > 0
    for clip in clips:
        expected = soundfile.read(clip, dtype="int16")[0]
        np.testing.assert_array_equal(records[clip.stem]["audio"], expected, strict=True)


@pytest.mark.parametrize("recipe", [PLAIN, GZIP])
def test_iteration_position_and_id_agree(built, recipe):
    records = read(built(*recipe))
    in_order = list(records)
    assert sorted(map(number_of, in_order)) == list(range(len(records))) == list(range(24))
    for position in [*range(24), *np.random.default_rng(0).permutation(24), -1]:
        expected = in_order[position]
        np.testing.assert_array_equal(expected["audio"], noise(number_of(expected)))
        np.testing.assert_equal(records[position], expected)
        np.testing.assert_equal(records[expected["id"]], expected)


@pytest.mark.parametrize("recipe", [PLAIN, GZIP])
def test_slices_lists_masks_and_ids_give_views(built, recipe):
    records = read(built(*recipe))
    ids = np.array([record["id"] for record in records])
    for key in (slice(3, 20, 4), slice(None, None, -1), [9, -1, 0, 9], [], ids < "clip05"):
        view = records[key]
        assert [record["id"] for record in view] == list(view.to_pandas().id) == list(ids[key])
    view = records.select(["clip21", "clip02", "clip21", "clip11"])[1:]
    assert (len(view), view[-1]["id"], "clip21" in view) == (2, "clip11", False)
    np.testing.assert_array_equal(view["clip02"]["audio"], noise(2))
    with pytest.raises(KeyError, match='the id "clip21"'):
        view.select(["clip21"])
    for wrong in ([1, 2], [None], records.to_pandas()):
        with pytest.raises(UsageError):
            records.select(wrong)


def test_the_frame_comes_from_the_index_alone(tmp_path):
    rows = [{**row(n), "take": f"t{n}"} for n in range(3)] + [{"id": "x", "samples": noise(0)}]
    rows[3] |= {"split": "train", "take": ""}
    build(
        [write_corpus(tmp_path, rows)], tmp_path / "out", overrides=["output.keep_columns=[take]"]
    )
    records = read(tmp_path / "out")
    for shard in (tmp_path / "out").glob("*.tfrecord"):
        shard.unlink()
    frame = records.to_pandas()
    found = frame.set_index("id").loc["clip01", ["seconds", "label", "text", "speaker", "take"]]
    assert list(found) == [4_500 / 16_000, "dog", "two three", "s1", "t1"]
    assert list(frame[frame.label.isna()].id) == ["x"]
    assert not {"crc", "tokens"} & set(frame.columns)
    assert len(records.select(frame.query("seconds > 0.26").id)) == 2


def test_a_dataset_of_the_first_release_has_a_frame_too():
    records = read(PROJECT / "tests/formats/v1")
    names = {number: name for name, number in records.dataset.labels.items()}
    expected = [[names[number] for number in record["label"]] for record in records]
    assert list(map(list, records.to_pandas().label_names)) == expected


def test_a_split_has_only_its_own_records(built):
    records = read(built(), "test")
    assert sorted(map(number_of, records)) == [20, 21, 22, 23]
    assert "clip20" in records
    assert "clip19" not in records


def test_a_missing_record_raises_what_python_expects(built):
    with pytest.raises(KeyError, match=r'^No record has the id "clip7"\. Closest: "clip.7"'):
        read(built())["clip7"]
    with pytest.raises(IndexError):
        read(built())[24]


@pytest.mark.parametrize(
    "recipe", [PLAIN, ("wav2vec2",), ("las", "text.normalize=[upper]"), ("audax",)]
)
def test_arrays_are_writable_and_aligned_as_pytorch_wants_them(built, recipe):
    arrays = [value for value in read(built(*recipe))[0].values() if isinstance(value, np.ndarray)]
    assert arrays
    assert all(array.flags.writeable and array.flags.aligned for array in arrays)


def test_records_in_use_can_be_sent_to_worker_processes(built):
    records = read(built(*GZIP))
    first = records[0]
    np.testing.assert_equal(pickle.loads(pickle.dumps(records))[0], first)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        np.testing.assert_equal(pool.apply(getitem, (records, 5)), records[5])


def test_reading_imports_neither_tensorflow_nor_beam(built):
    script = (
        "import sys; from soundshard.pipeline import read; records = read(sys.argv[1]); "
        "print(len(list(records)), len(records['clip03']['audio']), "
        "{'tensorflow', 'apache_beam', 'pandas'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, built("waveform", "output.audio=flac")]
    assert subprocess.check_output(command, text=True) == "24 5500 set()\n"


@pytest.mark.parametrize("recipe", [PLAIN, GZIP])
@pytest.mark.parametrize("fault", ["flipped", "cut", "emptied", "deleted"])
def test_a_damaged_shard_is_named_and_never_read_in_silence(built, tmp_path, recipe, fault):
    out = shutil.copytree(built(*recipe), tmp_path / "out")
    shard = out / "train-00000-of-00003.tfrecord"
    data = bytearray(shard.read_bytes())
    data[2000] ^= 1
    shard.write_bytes({"flipped": data, "cut": data[:1000]}.get(fault, b""))
    if fault == "deleted":
        shard.unlink()
    with pytest.raises(SoundshardError, match=shard.name):
        list(read(out, "train"))
    with pytest.raises(SoundshardError, match=shard.name):
        read(out, "train")[0]


def test_a_look_up_in_a_bucket_reads_only_that_record(built, bucket, monkeypatch):
    records = read(bucket.upload(built(), "data"))
    assert len(list(records)) == 24
    sizes, real = [], storage.read
    monkeypatch.setattr(storage, "read", lambda *a: sizes.append(len(data := real(*a))) or data)
    np.testing.assert_array_equal(records["clip07"]["audio"], noise(7))
    assert sizes == [pytest.approx(noise(7).nbytes, abs=200)]
