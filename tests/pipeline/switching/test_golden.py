"""Our records against those that the scripts wrote from the same input and flags."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.pipeline.switching.helpers import (
    by_id,
    copy,
    dropped,
    flac,
    floats,
    records,
    shard_names,
    soundshard,
    table,
    tensor,
)


def paired(expected, out, id_of, compression="", prefix=""):
    """Each reference record's values beside ours, once files, counts, keys and types agree."""
    names = shard_names(expected / prefix)
    assert shard_names(out) == names
    theirs = {name: records(expected / prefix / name, compression) for name in names}
    ours = {name: records(out / name, compression) for name in names}
    assert [len(ours[name]) for name in names] == [len(theirs[name]) for name in names]

    pairs = []
    for line in table(expected / "records.tsv"):
        if line["file"].startswith(prefix):
            name = line["file"].removeprefix(prefix)
            reference = theirs[name][int(line["record"])]
            # Most scripts left to chance which of a split's shards a clip is in.
            siblings = [n for n in names if _split(n) == _split(name)]
            wanted = ("bytes_list", [id_of(line).encode()])
            (record,) = (r for n in siblings for r in ours[n] if r["id"] == wanted)
            kinds = {key: kind for key, (kind, _) in reference.items()}
            assert {key: kind for key, (kind, _) in record.items()} == kinds | {"id": "bytes_list"}
            pairs.append([{key: r[key][1] for key in reference} for r in (record, reference)])
    assert len(pairs) == sum(map(len, theirs.values())) > 0
    return pairs


def _split(name):
    return str(Path(name).parent) if "/" in name else name.rpartition("-")[0]


def assert_close(ours, theirs, tolerance):
    assert np.shape(ours) == np.shape(theirs)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


def stem(line):
    return Path(line["source"]).stem


def test_audax_records_are_equal_and_in_the_same_places(built, golden):
    expected, out = golden / "audax/expected", built("audax")
    for ours, theirs in paired(expected, out, lambda line: line["source"], "ZLIB"):
        (samples, rate), (reference, reference_rate) = flac(ours["audio"]), flac(theirs["audio"])
        assert_close(samples, reference, 0)
        assert rate == reference_rate
        assert (ours["label"], ours["duration"]) == (theirs["label"], theirs["duration"])
    lines = table(expected / "records.tsv")
    for name in shard_names(out):
        assert list(by_id(out, name, "ZLIB")) == [s["source"] for s in lines if s["file"] == name]


def test_wav2vec2_records_are_equal(built, golden):
    for ours, theirs in paired(golden / "wav2vec2/expected", built("wav2vec2"), stem):
        assert_close(tensor(ours["speech"], "float32"), tensor(theirs["speech"], "float32"), 1e-5)
        assert ours["label"] == theirs["label"]


@pytest.mark.parametrize(
    ("dataset", "tolerance", "absent"), [("mtt", 2e-4, 54), ("scd", 1e-5, 0), ("dcs", 1e-5, 3)]
)
def test_samplecnn_records_are_equal_and_absent_clips_are_listed(
    built, golden, dataset, tolerance, absent
):
    def id_of(line):
        is_part = dataset != "scd" and line["segment"] != "all"
        return line["source"].partition("raw/")[2] + f"#{line['segment']}" * is_part

    out = built(dataset)
    for ours, theirs in paired(golden / f"samplecnn-{dataset}/expected", out, id_of):
        (key,) = theirs.keys() - {"label"}
        assert_close(floats(ours[key]), floats(theirs[key]), tolerance)
        assert ours["label"] == theirs["label"]
    assert list(dropped(out).values()).count("missing") == absent


@pytest.mark.parametrize("unit", ["char", "subword"])
def test_las_records_from_audio_are_equal(built, golden, unit):
    out = built(f"las {unit}")
    for ours, theirs in paired(golden / "las/expected", out, stem, prefix=f"{unit}/"):
        assert_close(ours["feat"], theirs["feat"], 2e-4)
        assert (ours["shape"], ours["token"]) == (theirs["shape"], theirs["token"])


@pytest.mark.parametrize("unit", ["char", "subword"])
def test_las_records_from_pickles_are_identical(built, golden, unit):
    def id_of(line):
        return f"{Path(line['file']).stem.removesuffix('-1')}-{int(line['record']):06d}"

    out = built(f"las {unit} pickles")
    for ours, theirs in paired(golden / "las/expected", out, id_of, prefix=f"{unit}/"):
        assert ours == theirs


@pytest.mark.parametrize("texts", ["txt", "PROMPTS"])
def test_voxforge_records_are_equal_from_either_kind_of_text(built, golden, tmp_path, texts):
    def id_of(line):
        return f"{line['source'].split('/')[1]}/{stem(line)}"

    out = built("voxforge")
    if texts == "PROMPTS":
        for folder in copy(golden / "voxforge-ctc/input", tmp_path).glob("Voxforge/*/txt"):
            shutil.rmtree(folder)
        soundshard(tmp_path, "compat voxforge")
        out = tmp_path / "data"
    for ours, theirs in paired(golden / "voxforge-ctc/expected", out, id_of):
        assert_close(ours.pop("features"), theirs.pop("features"), 1e-4)
        assert ours == theirs


def test_npz_arrays_pass_through_unchanged_in_row_major_order(golden, tmp_path):
    soundshard(tmp_path, f"build '{golden}/npz/input' -o out")
    found = by_id(tmp_path / "out")
    assert sorted(found) == ["clip-0001.npz", "clip-0002.npz", "clip-0003.npz"]
    for name, record in found.items():
        with np.load(golden / "npz/input" / name) as arrays:
            expected = {"id": [name.encode()]}
            for key, array in arrays.items():
                if array.ndim:
                    expected |= {key: [array.tobytes("C")], f"{key}_shape": list(array.shape)}
                else:
                    expected[key] = [array.item().encode() if key == "text" else array.item()]
        assert record == expected
