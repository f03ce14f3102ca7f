import io
import sys
import tracemalloc
import zipfile

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soundshard.configs.recipe import Limits
from soundshard.core.drops import DropError
from soundshard.core.errors import MissingExtraError, SoundshardError, UsageError
from soundshard.core.row import Row
from soundshard.pipeline import build
from soundshard.processing.arrays import load_arrays, mark_arrays
from tests.sources.corpora.helpers import make, read
from tests.support import dataset_json, examples, examples_by_id, write_clip


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def npz(**arrays):
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def zipped(data, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        archive.writestr("a.npy", data)
    return buffer.getvalue()


def header(shape, descr="<f4"):
    fields = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), fields)
    return buffer.getvalue()


def load(data, allow_pickle=False, **limits):
    row = mark_arrays(Row("a", "/a.npz", "a"), allow_pickle)
    return load_arrays(row, Limits(**limits), data)


def objects(items):
    array = np.empty(len(items), object)
    for i, item in enumerate(items):
        array[i] = item
    return array


def test_every_array_and_scalar_of_an_npz_keeps_its_type_and_shape(golden):
    rows = read(golden / "npz/input").rows.values()
    for row in rows:
        features, named = load_arrays(row, Limits())
        with np.load(row.path) as expected:
            assert (features, list(named)) == (None, expected.files)
            for key in expected:
                np.testing.assert_array_equal(named[key], expected[key], strict=True)
    assert len(rows) == 3


def test_a_bare_npy_is_called_array():
    values = np.arange(6, dtype=">i2").reshape(2, 3)
    np.testing.assert_array_equal(load(npy(values)).named["array"], values, strict=True)


def test_array_files_get_labels_from_folders_or_from_a_manifest(tmp_path):
    files = {"dog/a.npy": "", "cat/a.NPZ": "", "m.csv": "path,label\ndog/a.npy,bark\n"}
    rows = read(make(tmp_path, files), ignore=("m.csv",)).rows.values()
    assert [(r.labels, r.container) for r in rows] == [(("cat",), "npz"), (("dog",), "npy")]
    (row,) = read(tmp_path / "m.csv").rows.values()
    assert (row.labels, row.container) == (("bark",), "npy")


@pytest.mark.parametrize("source", ["", "m.csv"])
def test_the_row_carries_the_permission_to_unpickle(tmp_path, source):
    make(tmp_path, {"a.npz": npz(words=objects(["a", "bc"])), "m.csv": "path\na.npz\n"})
    with pytest.raises(UsageError, match=r"can run any code.*--allow-pickle"):
        load_arrays(read(tmp_path / source, ignore=("m.csv",)).rows["a.npz"], Limits())
    row = read(tmp_path / source, ignore=("m.csv",), allow_pickle=True).rows["a.npz"]
    assert load_arrays(row, Limits()).named["words"].tolist() == ["a", "bc"]


@pytest.mark.parametrize("items", [[[1], [1, 2]], [{}], [1, "a"], [None]])
def test_pickled_objects_that_no_record_can_hold_are_rejected(items):
    with pytest.raises(DropError, match="ragged"):
        load(npy(objects(items)), allow_pickle=True)


FAULTS = {
    "no bytes": (b"", "corrupt"),
    "text": (b"hello, world", "corrupt"),
    "cut npy": (npy(np.ones(100))[:-1], "corrupt"),
    "cut npz": (npz(a=np.ones(100))[:-30], "corrupt"),
    "flipped byte": (
        zipped(npy(np.ones(9)), zipfile.ZIP_STORED).replace(b"\xf0?", b"\xf1?"),
        "corrupt",
    ),
    "absurd shape": (header((10**6, 10**6)), "corrupt"),
    "absurd shape in a zip": (zipped(header((10**9,))), "corrupt"),
    "negative shape": (header((-1,)) + bytes(8), "corrupt"),
    "endless nothing": (header((10**15,), "<U0"), "too_large"),
    "absurd header length": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "corrupt"),
    "bomb": (npz(a=np.zeros(2**24, np.uint8)), "too_large"),
    "bomb in parts": (npz(**{f"a{n}": np.zeros(2**19, np.uint8) for n in range(8)}), "too_large"),
    "bzip2": (zipped(npy(np.ones(3)), zipfile.ZIP_BZIP2), "corrupt"),
    "no arrays": (npz(), "empty"),
    "nan": (npz(a=np.array([1, np.nan])), "non_finite"),
    "infinite scalar": (npy(np.float16("inf")), "non_finite"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_file_is_rejected_without_allocating_what_it_claims(tmp_path, fault):
    data, reason = FAULTS[fault]
    (row,) = read(make(tmp_path, {"a.npz": data})).rows.values()
    limits = Limits(clip_bytes=2**20)
    tracemalloc.start()
    try:
        with pytest.raises(DropError) as raised:
            load_arrays(row, limits)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert raised.value.drop.reason == reason
    assert peak < 2**19


@given(st.sampled_from([npy(np.ones((2, 3))), npz(a=np.arange(5), b="x")]), st.data())
def test_any_damage_gives_arrays_or_a_reject(original, data):
    damaged = bytearray(original)
    for position in data.draw(st.lists(st.integers(0, len(damaged) - 1), max_size=4)):
        damaged[position] = data.draw(st.integers(0, 255))
    try:
        outcome = load(bytes(damaged)).named
    except DropError as error:
        outcome = error.drop.reason
    assert outcome


def feature_folder(folder, parts, tokens, **dump):
    """Utterance n has n + 1 frames, all of the value n."""
    numbers = iter(range(sum(parts.values())))
    for name, count in parts.items():
        own = [next(numbers) for _ in range(count)]
        features = objects([np.full((n + 1, 2, 3), n, np.float32) for n in own])
        joblib.dump(features, folder / f"train-100-feats{name}.pkl", **dump)
    np.save(folder / "train-100-chars.npy", objects([[n, 2] for n in range(tokens)]))
    return folder


@pytest.mark.parametrize("unit", ["char", "subword"])
def test_las_features_are_those_of_the_reference_records(golden, unit):
    found = read(golden / "las/input/features", allow_pickle=True, subwords=unit == "subword")
    assert found.sizes == {"train-100": 3, "train-360": 2, "train-500": 2, "dev": 2, "test": 2}
    assert found.notes == ""
    for split in found.sizes:
        rows = [row for row in found.rows.values() if row.split == split]
        records = examples(golden / f"las/expected/{unit}/{split}-1.tfrecord")
        for row, expected in zip(rows, records, strict=True):
            features, _ = load_arrays(row, Limits())
            assert list(row.tokens) == expected["token"]
            assert list(features.shape) == expected["shape"]
            assert features.ravel().tolist() == expected["feat"]


def test_las_features_are_not_touched_without_permission(golden):
    with pytest.raises(UsageError, match=r"can run any code.*--allow-pickle"):
        read(golden / "las/input/features")


@pytest.mark.parametrize("compress", [0, 3])
def test_numbered_parts_line_up_with_their_tokens_in_numeric_order(tmp_path, compress):
    parts = {f"-{n}": 1 + n % 3 for n in range(12)}
    rows = read(feature_folder(tmp_path, parts, 24, compress=compress), allow_pickle=True).rows
    pairs = [(r.tokens[0], load_arrays(r, Limits()).features[0, 0, 0]) for r in rows.values()]
    assert pairs == [(n, n) for n in range(24)]


def test_listing_loads_no_features_and_rows_in_order_load_each_part_once(tmp_path, monkeypatch):
    feature_folder(tmp_path, {"-0": 300, "-1": 2}, 302)
    loads, real_load = [], joblib.load
    monkeypatch.setattr(joblib, "load", lambda file: loads.append(file) or real_load(file))
    rows = read(tmp_path, allow_pickle=True).rows
    assert not loads
    for row in rows.values():
        load_arrays(row, Limits())
    assert len(loads) == 2


@pytest.mark.parametrize(
    ("parts", "options", "words"),
    [
        ({"-0": 2, "-2": 2}, {}, "has 4 utterances, but train-100-chars.npy has 5"),
        ({"": 5, "-0": 5}, {}, "Remove the stale"),
        ({"": 5}, {"subwords": True}, "has no train-100-subwords.npy"),
    ],
)
def test_feature_files_that_disagree_are_an_error(tmp_path, parts, options, words):
    with pytest.raises(SoundshardError, match=words):
        read(feature_folder(tmp_path, parts, 5), allow_pickle=True, **options)


def test_a_cut_pickle_rejects_its_utterances(tmp_path):
    path = feature_folder(tmp_path, {"": 2}, 2) / "train-100-feats.pkl"
    path.write_bytes(path.read_bytes()[:-40])
    rows = read(tmp_path, allow_pickle=True).rows.values()
    for row in rows:
        with pytest.raises(DropError, match="damaged"):
            load_arrays(row, Limits())
    assert len(rows) == 2


def test_a_faulty_utterance_is_rejected_alone(tmp_path):
    features = [np.full((1, 2, 3), np.nan), np.ones((0, 2, 3)), "text", np.ones((1, 2, 3))]
    joblib.dump(features, feature_folder(tmp_path, {}, 4) / "train-100-feats.pkl")
    *faulty, sound = read(tmp_path, allow_pickle=True).rows.values()
    for row, words in zip(faulty, ["NaN", "no frames", "not an array"], strict=True):
        with pytest.raises(DropError, match=words):
            load_arrays(row, Limits())
    assert load_arrays(sound, Limits()).features.dtype == np.float32


def test_without_joblib_the_run_fails_and_names_the_extra(golden, monkeypatch):
    monkeypatch.setitem(sys.modules, "joblib", None)
    with pytest.raises(MissingExtraError, match="pickles"):
        read(golden / "las/input/features", allow_pickle=True)


def test_arrays_beside_audio_stay_as_they_are_and_out_of_the_statistics(tmp_path, out):
    write_clip(tmp_path / "a.wav")
    make(tmp_path, {"b.npy": npy(np.arange(3)), "m.csv": "path\na.wav\nb.npy\n"})
    alone = build(tmp_path / "a.wav", tmp_path / "alone", recipe="log-mel")
    (warning,) = build(tmp_path / "m.csv", out, recipe="log-mel").warnings
    assert (alone.warnings, warning[:39]) == ([], "Some records of train have no features.")
    assert dataset_json(out)["feature_stats"] == dataset_json(tmp_path / "alone")["feature_stats"]
    assert examples_by_id(out)["b.npy"]["array"] == [np.arange(3).tobytes()]


def test_an_array_called_features_gives_the_statistics(tmp_path, out):
    make(tmp_path, {"a.npz": npz(features=np.array([[1], [3]], np.float32))})
    assert build(tmp_path / "a.npz", out, recipe="log-mel").warnings == []
    assert dataset_json(out)["feature_stats"] == {"frames": 2, "mean": [2], "std": [1]}
