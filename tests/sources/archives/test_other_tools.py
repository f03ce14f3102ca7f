"""Datasets in the forms that other tools write. benchmarks/other_tools.py uses the real tools."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from soundshard import storage
from soundshard.pipeline import SoundshardError, UsageError, build
from tests.sources.archives.packing import pack
from tests.sources.corpora.helpers import make, read, sound
from tests.support import audio_of, examples_by_id, write_clip

AUDIO = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def parquet(path, audio, classes=("dog", "cat, wild"), **columns):
    features = {"audio": {"_type": "Audio"}, "label": {"_type": "ClassLabel", "names": classes}}
    table = pa.table({"audio": pa.array(audio, AUDIO), **columns})
    table = table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, row_group_size=2)
    return path


def lines(*objects):
    return "".join(json.dumps(each) + "\n" for each in objects).encode()


def sounds(found):
    return {id: storage.read(row.path) for id, row in found.rows.items() if not row.drop}


def test_embedded_audio_is_built_with_its_splits_and_class_names(tmp_path, out):
    samples = [write_clip(tmp_path / f"{n}.wav", seed=n) for n in range(5)]
    audio = [((tmp_path / f"{n}.wav").read_bytes(), f"{n}.wav") for n in range(5)]
    data = tmp_path / "repository/data"
    # The times are those in the recording that each clip was cut from.
    times = {"start": [50.0, 60, 70], "end": [51.0, 61, 71], "file": ["x", "y", "z"]}
    parquet(data / "train-00000-of-00001.parquet", audio[:3], label=[1, 0, 1], **times)
    parquet(data / "test-00000-of-00001.parquet", audio[3:], label=[0, -1])
    found = read(data.parent)
    assert found.classes == ("dog", "cat, wild")
    assert (found.labels["0.wav"], found.labels["4.wav"]) == (("cat, wild",), ())
    build(data.parent, out, quiet=True)
    records = examples_by_id(out) | examples_by_id(out, "test")
    assert set(examples_by_id(out, "test")) == {"3.wav", "4.wav"}
    for number, expected in enumerate(samples):
        assert (audio_of(records[f"{number}.wav"]) == expected).all()


def test_a_row_without_bytes_is_read_from_its_path(tmp_path):
    make(tmp_path, {"b.wav": "outside"})
    audio = [(b"inside", None), (None, "b.wav"), None]
    found = read(parquet(tmp_path / "a.parquet", audio, sentence=["one", "two", "three"]))
    assert sounds(found) == {"a.parquet:1": b"inside", "a.parquet:2": b"outside"}
    assert list(found.texts.values()) == ["one", "two"]
    assert found.drops == {"a.parquet:3": "bad_row"}


def test_missing_shards_and_two_configurations_are_refused(tmp_path):
    parquet(tmp_path / "en/train-00000-of-00002.parquet", [(b"a", "a.wav")])
    with pytest.raises(SoundshardError, match="1 of the 2 files of train"):
        read(tmp_path / "en")
    parquet(tmp_path / "de/train-00000-of-00001.parquet", [(b"a", "a.wav")])
    with pytest.raises(UsageError, match="two configurations"):
        read(tmp_path)


def test_stored_paths_are_ids_only_if_no_other_file_of_the_split_repeats_them(tmp_path):
    parquet(tmp_path / "train-00000-of-00002.parquet", [(b"rain", "a.wav")])
    parquet(tmp_path / "train-00001-of-00002.parquet", [(b"boats", "a.wav")])
    parquet(tmp_path / "test-00000-of-00001.parquet", [(b"gate", "a.wav")])
    assert sounds(read(tmp_path)) == {
        "a.wav": b"gate",
        "train-00000-of-00002.parquet:1": b"rain",
        "train-00001-of-00002.parquet:1": b"boats",
    }


@pytest.mark.parametrize("form", ["binary", "large binary", "only bytes"])
def test_parquet_may_hold_audio_files_in_other_forms(tmp_path, form):
    clips = [sound("a"), sound("b")]
    audio = {
        "binary": pa.array(clips),
        "large binary": pa.array(clips, pa.large_binary()),
        "only bytes": pa.array([{"bytes": clip} for clip in clips]),
    }[form]
    columns = {"recording": audio, "cover": [b"\x89PNG"] * 2, "text": ["rain", "boats"]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    found = read(tmp_path / "a.parquet")
    assert (list(sounds(found).values()), list(found.texts.values())) == (clips, ["rain", "boats"])


def test_decoded_samples_in_parquet_are_refused_by_name(tmp_path):
    audio = [{"array": [0.0, 0.1], "sampling_rate": 8000, "path": "a.wav"}]
    pq.write_table(pa.table({"audio": audio, "text": ["rain"]}), tmp_path / "a.parquet")
    with pytest.raises(SoundshardError, match="array"):
        read(tmp_path / "a.parquet")


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"caption": "a dog barks"}, {}),
        ({"said": "a dog barks"}, {"columns": {"text": "said"}}),
        ({"meta": {"text": "a dog barks"}}, {"columns": {"text": "meta.text"}}),
        ({"text": "a dog barks", "snr": float("nan")}, {}),
    ],
)
def test_a_sidecar_may_keep_its_text_under_any_key(tmp_path, fields, options):
    pack(tmp_path / "train-000000.tar", {"a.wav": b"sound", "a.json": lines(fields)})
    assert read(tmp_path, **options).texts == {"train/a.wav": "a dog barks"}


def test_sidecars_of_unknown_keys_stop_the_run_and_are_shown(tmp_path):
    pack(tmp_path / "train-000000.tar", {"a.wav": b"sound", "a.json": lines({"said": "a dog"})})
    with pytest.raises(SoundshardError, match=r"--source-kind webdataset.*said.*a dog"):
        read(tmp_path)


def test_a_text_under_a_nested_key_is_offered_and_not_lost(tmp_path):
    make(tmp_path, {"a.wav": "sound", "a.json": lines({"meta": {"text": "a dog barks"}})})
    with pytest.raises(SoundshardError, match=r"--column text=meta\.text"):
        read(tmp_path)


def test_a_sidecar_s_own_path_field_can_be_kept(tmp_path):
    make(tmp_path, {"a.wav": "sound", "a.json": lines({"text": "hi", "path": "old/a.mp3"})})
    assert read(tmp_path, wanted_columns=("path",)).rows["a.wav"].columns == {"path": "old/a.mp3"}


def test_an_extended_nemo_set_is_read_from_its_newest_manifest(tmp_path):
    rows = [{"audio_filepath": f"{n}.wav", "text": "hi", "shard_id": n} for n in range(3)]
    rows[1] |= {"_skipme": "low character rate"}
    rows[2] |= {"_skipme": "", "snr": float("nan")}
    for number in range(3):
        pack(tmp_path / f"audio_{number}.tar", {f"{number}.wav": b"sound"})
    manifests = {
        "tarred_audio_manifest.json": lines(*rows[:1]),
        "tarred_audio_manifest_version_2.json": lines(*rows[:2]),
        "tarred_audio_manifest_version_10.json": lines(*rows),
    }
    found = read(make(tmp_path, manifests | {"metadata_version_10.yaml": "version: 10"}))
    assert (list(found.texts), found.drops) == (["0.wav", "2.wav"], {"1.wav": "skipped"})
    pack(tmp_path / "audio_3.tar", {"3.wav": b"sound"})
    with pytest.raises(SoundshardError, match=r"Archives: audio_3\.tar"):
        read(tmp_path)


def test_webdataset_shards_give_their_fields_and_splits(tmp_path):
    for split, number in (("train", 0), ("train", 1), ("test", 0)):
        sample = {
            f"{number}.flac": f"{split}{number}".encode(),
            f"{number}.json": lines({"speaker": "ann", "start": 7, "end": 9, "more": {"a": 1}}),
            f"{number}.txt": b"the words",
            f"{number}.cls": b"3",
        }
        pack(tmp_path / f"speech-{split}-00000{number}.tar", sample)
    found = read(tmp_path)
    assert found.kind == "webdataset"
    assert sounds(found) == {
        "test/0.flac": b"test0",
        "train/0.flac": b"train0",
        "train/1.flac": b"train1",
    }
    row = found.rows["test/0.flac"]
    assert (row.split, row.text, row.labels, row.speaker) == ("test", "the words", ("3",), "ann")
    assert row.offset is None


def test_unpacked_sidecars_are_read_and_a_bad_one_rejects_its_clip(tmp_path):
    files = {"a.x.mp3": "a", "a.json": '{"text": " hi", "id": "u1"}', "b.mp3": "b", "b.json": "{"}
    found = read(make(tmp_path, files))
    assert (found.texts, found.drops) == ({"a.x.mp3": "hi"}, {"b.mp3": "bad_row"})
    assert read(tmp_path, columns={"id": "id"}).texts == {"u1": "hi"}


def test_nemo_rows_find_their_members(tmp_path):
    pack(tmp_path / "audio_0.tar", {"_d_a.flac": b"a"})
    pack(tmp_path / "audio_1.tar", {"_d_b.wav": b"b"})
    rows = [
        {"audio_filepath": "_d_a.wav", "duration": 1.0, "text": "one", "shard_id": 0},
        {"audio_filepath": "_d_b.wav", "offset": 0, "duration": 1, "text": "two", "shard_id": 1},
        {"audio_filepath": "_d_b-sub1.wav", "offset": 1, "duration": 2, "text": "3", "shard_id": 1},
        {"audio_filepath": "_d_c.wav", "duration": 1.0, "text": "four", "shard_id": 2},
    ]
    names = ("tarred_audio_manifest.json", "sharded_manifests/manifest_0.json")
    make(tmp_path, dict.fromkeys(names, lines(*rows)))
    for source in (tmp_path, *(tmp_path / name for name in names)):
        found = read(source)
        assert sounds(found) == {"_d_a.wav": b"a", "_d_b.wav@0": b"b", "_d_b-sub1.wav@1": b"b"}
        assert found.rows["_d_b-sub1.wav@1"].duration == 2
        assert found.drops == {"_d_c.wav": "missing"}


def recording(source="audio/a.wav", kind="file", channels=(0, 1), **fields):
    sources = [{"type": kind, "channels": channels, "source": source}]
    return {"id": "a", "sources": sources, "sampling_rate": 16000, "duration": 9.0, **fields}


def supervision(id, start, duration, **fields):
    return {"id": id, "recording_id": "a", "start": start, "duration": duration, **fields}


def test_lhotse_supervisions_are_cut_from_their_recordings(tmp_path):
    parts = [
        supervision("s1", 1.0, 2.0, channel=1, text="one", speaker="ann", custom={"label": "x"}),
        supervision("s2", 0, 9.0, channel=[0, 1], text="two"),
        supervision("s3", 0, 1, recording_id="b"),
    ]
    names = [f"data/my_{kind}_dev.jsonl.gz" for kind in ("recordings", "supervisions")]
    contents = map(gzip.compress, (lines(recording()), lines(*parts)))
    make(tmp_path, {"audio/a.wav": "a", **dict(zip(names, contents, strict=True))})
    for source in ("data", *names):
        found = read(tmp_path / source)
        one, two = found.rows["s1"], found.rows["s2"]
        assert (one.offset, one.duration, one.channel, one.split) == (1, 2, 1, "dev")
        assert (one.text, one.speaker, one.labels) == ("one", "ann", ("x",))
        assert (two.offset, two.duration, two.channel) == (None, None, None)
        assert found.drops == {"s3": "missing"}


def test_lhotse_s_supervisions_are_not_lost_beside_the_cuts_of_another_split(tmp_path):
    cut = {"id": "c", "type": "MonoCut", "duration": 9.0, "recording": recording()}
    files = {
        "m/cuts_train.jsonl": lines(cut | {"custom": {"snr": float("nan")}}),
        "m/recordings_train.jsonl": lines(recording()),
        "audio/a.wav": "sound",
    }
    assert read(make(tmp_path, files) / "m").splits == {"c": "train"}
    make(tmp_path, {"m/supervisions_test.jsonl": lines(supervision("s", 0, 1))})
    with pytest.raises(SoundshardError, match=r"Tables: supervisions_test\.jsonl"):
        read(tmp_path / "m")


def test_what_a_cut_asks_for_and_is_not_done_is_a_reject_that_says_so(tmp_path):
    def cut(id, **fields):
        return {"id": id, "type": "MonoCut", "start": 1, "duration": 2, **fields}

    parts = [supervision("b", 1, 1, text="second"), supervision("a", 0, 1, text="first")]
    cuts = [
        cut("plain", recording=recording(), supervisions=parts),
        {"id": "mixed", "type": "MixedCut", "tracks": []},
        cut("fast", recording=recording(transforms=[{"name": "Speed"}])),
        cut("shell", recording=recording(f"touch {tmp_path}/ran", "command")),
        cut("over", recording=recording(), supervisions=[supervision("c", -1, 2, text="half")]),
    ]
    make(tmp_path, {"audio/a.wav": "a", "cuts.jsonl": lines(*cuts) + b"{\n"})
    found = read(tmp_path / "cuts.jsonl")
    assert found.texts == {"plain": "first second"}
    assert found.drops.pop("cuts.jsonl:6") == "bad_row"
    assert set(found.drops.values()) == {"unsupported"}
    for id, word in {
        "mixed": "mixing",
        "fast": "Speed",
        "shell": "not run",
        "over": "keep_overlapping=False",
    }.items():
        assert word in found.rows[id].drop.message
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("number", [".000000", ""])
def test_shar_takes_each_cuts_audio_from_its_tar(tmp_path, number):
    stored = recording("", "shar", channels=[1])
    cuts = [
        {"id": id, "type": "MonoCut", "duration": 9.0, "channel": 1, "recording": stored}
        for id in ("a_sp0.9", "b")
    ]
    make(tmp_path, {f"cuts{number}.jsonl.gz": gzip.compress(lines(*cuts))})
    members = {"a_sp0.9.flac": b"a", "a_sp0.9.json": b"{}", "b.nodata": b"", "b.nometa": b""}
    pack(tmp_path / f"recording{number}.tar", members)
    found = read(tmp_path)
    assert (sounds(found), found.drops) == ({"a_sp0.9": b"a"}, {"b": "missing"})
    assert found.rows["a_sp0.9"].channel is None


def test_files_that_lhotse_wrote_are_read(test_data):
    samples = test_data / "shipped-samples"
    cuts = read(samples / "lhotse/test/fixtures/ljspeech/cuts.json")
    assert len(sounds(cuts)) == 2
    assert "IN EIGHTEEN THIRTEEN" in cuts.texts.values()
    assert list(read(samples / "lhotse/mini_librispeech").drops.values()) == ["unsupported"] * 38
