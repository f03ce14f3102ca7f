"""--config FILE holds a whole build, and flags on the command line win over it."""

import inspect
import json

import pytest

from soundshard.configs.config import Config
from soundshard.configs.loader import load_recipe
from soundshard.pipeline import UsageError, build
from soundshard.pipeline.cli.arguments import to_request
from soundshard.pipeline.cli.build import command
from tests.support import PROJECT, Corpus, shard_bytes, write_clip

MINIMAL = "sources: clips.csv\nout: shards\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The config file's folder, which is not the working folder."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def parse(*arguments):
    parameters = command.make_context("build", list(map(str, arguments))).params
    del parameters["as_json"]
    return to_request(**parameters)


@pytest.fixture
def ask(folder):
    def request(text, *flags):
        (folder / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return parse("--config", "project/c.yaml", *flags)

    return request


def recipe_of(request):
    return load_recipe(request.recipe, request.overrides)


def test_every_keyword_of_build_is_a_documented_key_and_has_a_flag():
    keywords = set(inspect.signature(build).parameters) - {"step", "step_version", "config_file"}
    page = (PROJECT / "docs/config.md").read_text()

    assert set(Config.model_fields) == keywords
    assert [key for key in keywords if f"`{key}`" not in page] == []
    assert keywords - {parameter.name for parameter in command.params} == {"beam_flags"}


def test_every_keyword_that_takes_a_path_is_relative_to_the_file(ask, folder):
    parameters = inspect.signature(build).parameters
    keys = [key for key in Config.model_fields if "PathLike" in str(parameters[key].annotation)]
    keys.remove("sources")

    request = ask("sources: a\n" + "".join(f"{k}: in/{k}.yaml\n" for k in [*keys, "source_kind"]))

    assert {"out", "recipe", "exclude"} < set(keys)
    for key in [*keys, "source_kind"]:
        assert getattr(request, key) == f"{folder}/in/{key}.yaml"


def test_names_and_patterns_are_not_paths(ask):
    request = ask(MINIMAL + "recipe: log-mel\nsource_kind: kaldi\nignore: a,b\nallow_unused: [x]")

    assert (request.recipe, request.source_kind) == ("log-mel", "kaldi")
    assert (request.ignore, request.allow_unused) == (("a,b",), ("x",))


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ("a,b.csv", [("a,b.csv", None)]),
        ("[dev=a.csv, day=1/b.csv]", [("a.csv", "dev"), ("day=1/b.csv", None)]),
        ("{train: [a, b], test: 'x\\c'}", [("a", "train"), ("b", "train"), ("x/c", "test")]),
    ],
)
def test_sources_in_every_form_are_relative_to_the_file(ask, folder, sources, expected):
    (folder / "day=1").mkdir()
    (folder / "day=1/b.csv").touch()

    found = ask(f"sources: {sources}\nout: o").named_sources()

    assert found == [(f"{folder}/{path}", split) for path, split in expected]


def test_the_files_that_a_recipe_names_are_relative_to_the_config(ask, folder):
    (folder / "base.yaml").write_text("extends: log-mel\naudio: {sample_rate: 22050}")
    inline = MINIMAL + "recipe: {extends: base.yaml, text: {vocabulary: v.txt}}\n"
    overridden = inline + "overrides: [text.vocabulary=w.txt]"

    recipe = recipe_of(ask(inline))

    assert (recipe.audio.sample_rate, recipe.text.vocabulary) == (22050, f"{folder}/v.txt")
    assert recipe_of(ask(overridden)).text.vocabulary == f"{folder}/w.txt"
    by_flag = recipe_of(ask(overridden, "--set", "text.vocabulary=x.txt"))
    assert by_flag.text.vocabulary == f"{folder.parent}/x.txt"


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("", "other.csv -o o", {"sources": ("other.csv",), "out": "o"}),
        ("recipe: {extends: log-mel}", "--recipe waveform", {"recipe": "waveform"}),
        ("max_rejects: 5", "--max-rejects 0", {"max_rejects": "0"}),
        ("runner: dataflow\nbucket: b", "--runner local", {"runner": "local", "bucket": None}),
        ("seed: 3\nkeep_versions: 2", "--seed 0", {"seed": 0, "keep_versions": 2}),
        ("append: yes\nquiet: true", "--no-append", {"append": False, "quiet": True}),
        ("shuffle: false", "--shuffle", {"shuffle": True}),
        ("shuffle: false", "--seed 1", {"shuffle": True, "seed": 1}),
        ("seed: 1", "--no-shuffle", {"shuffle": False, "seed": None}),
        ("num_shards: 4", "--records-per-shard 9", {"num_shards": None, "records_per_shard": 9}),
        ("records_per_shard: 9", "--num-shards 4", {"records_per_shard": None}),
        ("reuse_from: old", "--rebuild", {"reuse_from": None, "rebuild": True}),
        ("rebuild: true", "--reuse-from old", {"reuse_from": "old", "rebuild": False}),
        ("num_shards: 4", "--num-shards dev=1", {"num_shards": {"*": 4, "dev": 1}}),
        ("num_shards: {train: 4}", "--num-shards 2", {"num_shards": {"*": 2}}),
        ("split: {a: 90%, b: 0.1}", "--split-by speaker", {"split": {"a": 0.9, "b": 0.1}}),
        ("split: {a: 0.9, b: 0.1}", "--split c=1", {"split": {"c": 1}}),
        ("ignore: [a]", "--ignore b", {"ignore": ("a", "b")}),
        (
            "columns: {text: a, label: 2, offset: null}",
            "--column text=b",
            {"columns": {"text": "b", "label": "2", "offset": ""}},
        ),
        (
            "beam_flags: [--project a, --region, r, --no_auth]",
            "--project b",
            {"beam_flags": ("--project=a", "--region=r", "--no_auth", "--project=b")},
        ),
        ("beam_flags: --project 'a b'", "", {"beam_flags": ("--project=a b",)}),
    ],
)
def test_flags_win_over_the_file(ask, text, flags, expected):
    request = ask(MINIMAL + text, *flags.split())

    assert {key: getattr(request, key) for key in expected} == expected


@pytest.mark.parametrize(
    "overrides",
    [
        "[audio.sample_rate=8000, fit.seconds=2]",
        "{audio.sample_rate: 8000, fit.seconds: 2}",
        "{audio: {sample_rate: 8000}, fit: {seconds: 2}}",
    ],
)
def test_set_changes_one_key_and_keeps_the_files_other_overrides(ask, overrides):
    recipe = recipe_of(ask(f"{MINIMAL}overrides: {overrides}", "--set", "fit.seconds=3"))

    assert (recipe.audio.sample_rate, recipe.fit.seconds) == (8000, 3)


def test_keep_splits_does_not_cancel_the_files_exclusions(ask):
    with pytest.raises(UsageError, match=r"c\.yaml:3: exclude: .*must reach every split"):
        ask(MINIMAL + "exclude: gone.txt", "--keep-splits")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_chnage: 1%", ':3: "max_chnage" is not a config key. Closest: "max_change".'),
        ("set: [a=1]", ':3: "set" is not a config key. Closest: "overrides".'),
        ("audio: {sample_rate: 1}", 'goes under "recipe:"'),
        ("seed: many", ':3: seed is "many", but should be an integer.'),
        ("append: maybe", ':3: append is "maybe", but should be a boolean'),
        ("num_shards:\n  dev: few", ':4: num_shards.dev is "few", but should be an integer.'),
        ("max_change: 0.1", ":3: max_change: --max-change takes a percentage"),
        ("max_change: 1%\nmax-change: 2%", ':4: "max-change" is given twice, first at c.yaml:3'),
        ("seed: 1\nshuffle: no", ":3: seed and c.yaml:4: shuffle: Give --seed or --no-shuffle"),
        ("runner: spark", ":3: runner: There is no runner"),
        ("work_dir: $SCRATCH/work", ":3: work_dir: variables are not expanded"),
        ("work_dir: ''", ":3: work_dir: the value is empty"),
        ("beam_flags: [--projcet=p]", ':3: beam_flags: There is no flag "--projcet". Closest'),
        ("recipe:\n  audio:\n    samplerate: 1", ':5: "audio.samplerate" is not a recipe key'),
        ("recipe:\n  extends: logmel", 'Closest: "log-mel"'),
        ("overrides:\n- fit.seconds=2\n- audio.sample_rate=x", ':5: audio.sample_rate is "x"'),
        ("overrides:\n  audoi.sample_rate: 1", ':4: "audoi" is not a recipe key'),
        ("overrides: [loud]", ':3: "loud": write KEY=VALUE'),
    ],
)
def test_a_mistake_is_named_with_its_line(ask, text, message):
    with pytest.raises(UsageError, match=r"^c\.yaml:\d") as error:
        recipe_of(ask(MINIMAL + text))

    assert message in str(error.value)


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbfsources: clips.csv\r\nout: shards\r\nmax-change: 10%\r\nseed:\r\n",
        (MINIMAL + "max_change: '10%'").encode("utf-16"),
        b'{\n\t"sources": ["clips.csv"],\n\t"out": "shards",\n\t"max_change": "10%"\n}',
    ],
)
def test_a_file_as_people_save_it_means_the_same(ask, data):
    assert ask(data) == ask(MINIMAL + "max_change: 10%")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "there is no file"),
        ("", "holds no config"),
        ("out: [", "not valid YAML or JSON"),
        ("out: o", '"sources:"'),
        ("sources: a", '"out:"'),
        ("sed: 1\nworkers: x", "The config has 2 mistakes"),
    ],
)
def test_a_failed_run_prints_one_json_object(cli, folder, text, message):
    if text is not None:
        (folder / "c.yaml").write_text(text)

    result = cli("build", "--config", folder / "c.yaml", "--json")

    assert result.returncode == 2
    assert message in json.loads(result.stdout)["message"]


@pytest.mark.parametrize("name", ["build.yaml", "build.json"])
def test_a_config_inside_its_source_is_not_an_unused_file(cli, folder, name):
    write_clip(folder / "cat/a.wav", 1600)
    write_clip(folder / "dog/b.wav", 3200)
    (folder / "base.json").write_text('{"extends": "waveform"}')
    (folder / name).write_text('{"sources": ".", "recipe": {"extends": "base.json"}}')

    result = cli("plan", "--config", folder / name, "--json")

    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["splits"]["train"]["rows"] == 2


def test_a_config_builds_what_its_flags_build_and_the_history_has_no_credential(cli, folder):
    manifest = Corpus(folder).manifest
    (folder / "c.yaml").write_text(
        f"sources: {manifest}\nout: shards\nseed: 1\nrecipe: {{audio: {{sample_rate: 8000}}}}\n"
        "beam_flags: [--s3_secret_access_key=hunter2]"
    )

    assert cli("build", "--config", folder / "c.yaml", "--seed", "7").returncode == 0

    build(manifest, "same", seed=7, recipe={"audio": {"sample_rate": 8000}})
    assert shard_bytes(folder / "shards") == shard_bytes(folder.parent / "same")
    (version,) = json.loads(cli("history", folder / "shards", "--json").stdout)
    assert version["settings"] == {
        "recipe": {"audio": {"sample_rate": 8000}},
        "seed": 7,
        "config_file": str(folder / "c.yaml"),
    }
    files = [file for file in (folder / "shards").rglob("*") if file.is_file()]
    assert [file for file in files if b"hunter2" in file.read_bytes()] == []
