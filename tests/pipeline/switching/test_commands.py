"""The scripts' flags, and the build command that they turn into."""

import json
import shlex
import shutil

import pytest

from soundshard.configs.loader import load_recipe
from soundshard.pipeline import building
from tests.pipeline.switching.helpers import (
    AUDAX,
    by_id,
    copy,
    flac,
    librispeech,
    shard_names,
    soundshard,
    tensor,
    write,
)
from tests.support import dataset_json, snapshot, write_clip

TRAIN = f"{AUDAX} --split_name train"
DEV = "compat las --unit char --dev_data_dir dev"


@pytest.fixture
def folder(golden, tmp_path):
    return copy(golden / "audax/input", tmp_path)


@pytest.fixture
def translate(folder, monkeypatch):
    """Gives the request that a command makes, having checked that the printed one makes it too."""
    requests = []
    monkeypatch.setattr(building, "run_request", requests.append)

    def request_of(command):
        soundshard(folder, soundshard(folder, command).build_command)
        assert requests[-1] == requests[-2]
        return requests[-1]

    return request_of


def recipe_of(request):
    return load_recipe(request.recipe, request.overrides)


def test_flags_may_be_abbreviated_and_joined_to_their_values(translate):
    short = "compat audax --man=manifest.csv --labels_m labels.json --out out --split=train --cl"
    assert translate(short) == translate(f"{TRAIN} --clip_larger_files")
    assert translate("compat wav2vec2 -n3 -dq") == translate("compat wav2vec2 --num 3 --tf=q")
    assert translate("compat samplecnn --data x dcs").sources == ("x/dcs/raw",)


@pytest.mark.parametrize(
    ("command", "source", "out"),
    [
        ("wav2vec2", "dev-clean=../data/LibriSpeech/dev-clean", "dev-clean"),
        ("samplecnn mtt", "./data/mtt/raw", "./data/mtt/tfrecord"),
        ("las --allow-pickle", "data/features_mfcc_bpe_5k/", "data/tfrecord_mfcc_bpe_5k"),
        ("las --unit char --feat_type fbank --dev d", "dev=d", "data/tfrecord_fbank_bpe_5k"),
        ("voxforge", "train=Voxforge", "data"),
    ],
)
def test_the_default_places(translate, command, source, out):
    request = translate(f"compat {command}")
    assert (request.sources, request.out) == ((source,), out)


@pytest.mark.parametrize(
    ("flag", "compression"), [("ZLIB", "zlib"), ("GZIP", "gzip"), ("''", "none"), ("none", "none")]
)
def test_audax_compression(translate, flag, compression):
    assert recipe_of(translate(f"{TRAIN} --compression {flag}")).output.compression == compression


@pytest.mark.parametrize("delimiter", [";", " ", "\t", "|", "'", '"', "#", ": ", "null"])
def test_any_label_delimiter_survives_printing(translate, delimiter):
    request = translate(f"{TRAIN} --labels_delim {shlex.quote(delimiter)}")
    assert recipe_of(request).labels.separator == delimiter


@pytest.mark.parametrize(
    ("flags", "workers"),
    [
        ("", None),
        ("--multiproc_threads 0", 1),
        ("--multiproc_threads 6", 6),
        ("--multiproc_threads 6 --workers 3", 3),
    ],
)
def test_audax_processes(translate, flags, workers):
    assert translate(f"{TRAIN} {flags}").workers == workers


def test_audax_with_no_minimum_length_loops_nothing(translate):
    fit = recipe_of(translate(f"{TRAIN} --desired_duration 0")).fit
    assert (fit.short, fit.long) == ("keep", "keep")


def test_las_feature_flags(translate):
    flags = "--feat_type fbank --feat_dim 80 --frame_length 20 --frame_step 5 --cmvn no --sam 8000"
    recipe = recipe_of(translate(f"{DEV} {flags} --augmentation true"))
    assert recipe.audio.sample_rate == 8000
    assert recipe.features.model_dump(exclude_none=True) == {
        "kind": "speechpy-fbank",
        "num_bins": 80,
        "window_ms": 20,
        "hop_ms": 5,
        "cmvn": False,
    }
    assert recipe_of(translate(f"{DEV} --feat_dim 39")).features.num_coefficients == 39


def test_added_build_flags_win(translate):
    added = "--num-shards 2 --seed 5 --set audio.sample_rate=8000 --column label=2 --project p"
    request = translate(f"{TRAIN} {added}")
    assert (request.num_shards, request.records_per_shard, request.seed) == ({"*": 2}, None, 5)
    assert (request.columns["label"], request.beam_flags) == ("2", ("--project=p",))
    assert recipe_of(request).audio.sample_rate == 8000
    request = translate("compat wav2vec2 --no-shuffle --max-rejects 0 --records-per-shard 9")
    assert (request.shuffle, request.max_rejects, request.num_shards) == (False, "0", None)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (AUDAX, "required: --split_name"),
        (f"{AUDAX} --split_name a/b", "use letters, digits"),
        (f"{TRAIN} --fils_per_record 3", 'Closest: "--files_per_record"'),
        (f"{TRAIN} --files_per_record 0", "1 or more"),
        (f"{TRAIN} --labels x", "could match --labels_map, --labels_delim"),
        (f"{TRAIN} --clip_larger_files True", "No flag takes True"),
        (f"{TRAIN} --wokers 2", 'Closest: "--workers"'),
        ("compat samplecnn esc", "invalid choice"),
        ("compat las --dev_data_dir dev", "--subword_dir, or pass --unit char"),
        (f"{DEV} --cmvn perhaps", "true or false"),
    ],
)
def test_wrong_usage_is_explained_before_anything_is_printed_or_run(folder, command, message):
    ran = soundshard(folder, command, status=2)
    assert message in ran.stderr
    assert "soundshard build " not in ran.stderr


def test_help_lists_the_scripts_flags(tmp_path):
    assert "--tfrecord_dir" in soundshard(tmp_path, "compat wav2vec2 --help").stdout


def test_the_printed_command_builds_the_same_shards(folder):
    ran = soundshard(folder, f'{TRAIN} --files_per_record 3 --output_dir "it\'s $here"')
    out = folder / "it's $here"
    first = snapshot(out / "train")
    shutil.rmtree(out)
    soundshard(folder, ran.build_command)
    assert snapshot(out / "train") == first
    assert len(first) == 3


def test_audax_reads_only_two_columns_and_paths_from_the_working_folder(tmp_path):
    pcm = write_clip(tmp_path / "a.wav", 32_000, rate=32_000)
    write_clip(tmp_path / "lists/a.wav", seed=1)
    rows = ["id,path,start,end,split,files,labels", *["x,b.wav,30,40,a/b,a.wav,dog"] * 2]
    write(tmp_path, {"lists/train.csv": "\n".join(rows), "labels.json": '{"dog": 3}'})
    soundshard(tmp_path, f"{TRAIN} --manifest_path lists/train.csv --output_dir lists")
    found = by_id(tmp_path / "lists/train", compression="ZLIB")
    assert list(found) == ["a.wav", "a.wav~2"]
    samples, rate = flac(found["a.wav~2"]["audio"])
    assert (samples.tolist(), rate) == (pcm.tolist(), 32_000)
    # The list of shards gives way to a manifest of its name.
    assert (tmp_path / "lists/train.csv").read_text() == "\n".join(rows)
    assert len((tmp_path / "lists/train/shards.csv").read_text().splitlines()) == 3


@pytest.fixture
def published_at_16_khz(built):
    return built("audax")


def test_a_later_audax_split_takes_the_rate_of_the_others(published_at_16_khz, folder, translate):
    write_clip(folder / "a.wav", rate=44_100)
    write(folder, {"manifest.csv": "files,labels\na.wav,dog"})
    command = f"{AUDAX} --split_name test"
    assert recipe_of(translate(command)).audio.sample_rate == 44_100
    copy(published_at_16_khz, folder / "out")
    assert recipe_of(translate(command)).audio.sample_rate == 16_000
    assert "1 at 44,100 Hz. All will be at 16,000 Hz" in soundshard(folder, command).stderr


def test_wav2vec2_takes_the_vocabulary_in_the_working_folder(tmp_path):
    librispeech(tmp_path / "subset", ["AB A"])
    write(tmp_path, {"vocab.json": json.dumps({"<pad>": 0, "<unk>": 3, "|": 4, "A": 40})})
    soundshard(tmp_path, "compat wav2vec2 --data_dir subset")
    (record,) = by_id(tmp_path / "dev-clean").values()
    assert tensor(record["label"], "int32").tolist() == [40, 3, 4, 40]


def test_las_keeps_the_sets_of_earlier_runs(tmp_path):
    for name, flag in [("dev", "--dev_data_dir"), ("train", "--train_100hr_corpus_dir")]:
        librispeech(tmp_path / name, ["A B"])
        soundshard(tmp_path, f"compat las --unit char --save_dir out {flag} {name}")
    assert shard_names(tmp_path / "out") == ["dev-1.tfrecord", "train-100-1.tfrecord"]
    assert list(dataset_json(tmp_path / "out")["splits"]) == ["dev", "train-100"]


def test_shards_that_a_script_wrote_are_never_replaced(folder, golden):
    before = snapshot(copy(golden / "audax/expected", folder / "out"))
    assert "Move them away" in soundshard(folder, TRAIN, status=1).stderr
    assert snapshot(folder / "out") == before


def test_subwords_from_text_still_need_a_vocabulary(tmp_path):
    librispeech(tmp_path / "dev", ["A B"])
    ran = soundshard(tmp_path, "build dev -o out --recipe las --set text.kind=subwords", status=2)
    assert "set text.vocabulary" in ran.stderr
