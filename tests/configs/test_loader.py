import json

import pytest

from soundshard.configs.loader import for_split, load_recipe, shipped_recipes
from soundshard.core.errors import UsageError
from tests.sources.manifests.helpers import save, under_caps


@pytest.fixture
def load(tmp_path):
    return lambda content, *overrides: load_recipe(save(tmp_path / "r.yaml", content), overrides)


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_shipped_recipe_loads_and_survives_being_saved_as_json(name, load):
    recipe = load_recipe(name)
    saved = load(recipe.model_dump_json())
    assert (recipe.name, saved) == (name, recipe)
    assert for_split(saved, "test") == for_split(recipe, "test")


def test_a_chain_merges_deeply_and_paths_belong_to_the_file_that_names_them(tmp_path, load):
    (tmp_path / "base").mkdir()
    parent = "name: base\naudio: {sample_rate: 8000, channels: 1}\ntext: {vocabulary: v.json}"
    save(tmp_path / "base/p.yaml", parent)
    recipe = load("extends: base/p.yaml\naudio: {channels: native}\ntext: {kind: subwords}")
    assert (recipe.name, recipe.audio.sample_rate, recipe.audio.channels) == ("r", 8000, "native")
    assert recipe.text.vocabulary == f"{tmp_path}/base/v.json"


def test_a_vocabulary_given_with_set_is_relative_to_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_recipe({}, ["text.vocabulary=v.json"]).text.vocabulary == f"{tmp_path}/v.json"


def test_a_recipe_at_a_url_finds_its_parent_beside_it():
    files = {"gs://b/x/r.yaml": b"extends: ../p.yaml", "gs://b/p.yaml": b"text: {vocabulary: v}"}
    assert load_recipe("gs://b/x/r.yaml", read=files.__getitem__).text.vocabulary == "gs://b/v"


def test_another_kind_of_features_starts_afresh_also_in_splits(load):
    content = "features: {kind: log-mel, power: 1}\nsplits: {dev: {features: {top_db: 9}}}"
    assert load(content, "features.kind=log-mel").features.power == 1
    changed = for_split(load(content, "features.num_bins=23", "features.kind=kaldi-fbank"), "dev")
    assert (changed.features.kind, changed.features.num_bins) == ("kaldi-fbank", 23)
    assert for_split(load(content, "features=none"), "dev").features is None


def test_globs_apply_first_and_the_exact_name_last(load):
    recipe = load(
        "splits:\n  train: {filter: {max_seconds: 1}}\n"
        "  t*: {filter: {max_seconds: 2, min_seconds: 0.5}}"
    )
    filters = [for_split(recipe, split).filter for split in ("train", "test", "dev")]
    assert [(f.min_seconds, f.max_seconds) for f in filters] == [(0.5, 1), (0.5, 2), (None, None)]
    assert for_split(recipe, "train").splits == {}


def test_set_wins_over_a_recipes_splits_but_not_over_a_set_for_one_split():
    recipe = load_recipe("las", ["splits.train.1.filter.max_frames=5", "filter.max_frames=9"])
    assert for_split(recipe, "train").filter.max_frames == 9
    assert for_split(recipe, "train").filter.max_tokens == 219
    assert for_split(recipe, "train.1").filter.max_frames == 5


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("output.compression", "GZIP", "gzip"),
        ("output.compression", "", "none"),
        ("output.keep_columns", "age, 007", ("age", "007")),
        ("output.keep_columns", "[no, 'a,b']", ("no", "a,b")),
        ("labels.separator", "|", "|"),
        ("labels.separator", " ", " "),
        ("labels.separator", "", ""),
        ("shards.name", "{split}-{index:03d}", "{split}-{index:03d}"),
        ("text.unknown", "[UNK]", "[UNK]"),
        ("fit.seconds", "null", None),
        ("limits.line_bytes", "1MiB", 2**20),
    ],
)
def test_set_reads_a_value_as_its_key_needs(key, text, value):
    section, name = key.split(".")
    assert getattr(getattr(load_recipe({}, [f"{key}={text}"]), section), name) == value
    assert load_recipe({}, {key: value}) == load_recipe({}, [f"{key}={text}"])


def test_yaml_never_guesses_a_type(load):
    recipe = load(
        "labels: {classes: [no, on, 007, 1.10, null, 2024-01-01]}\n"
        "features: {kind: log-mel, floor: 1e-5, num_bins: 010}\nrename_splits: {1: no}"
    )
    assert recipe.labels.classes == ("no", "on", "007", "1.10", "null", "2024-01-01")
    assert (recipe.features.floor, recipe.features.num_bins) == (1e-5, 10)
    assert recipe.rename_splits == {"1": "no"}


def test_options_of_a_custom_function_are_typed_as_in_json(load):
    recipe = load(
        "features: {kind: custom, function: 'a:b', options: {a: [1, '1', 1e-2, no, true]}}"
    )
    assert json.dumps(recipe.features.options) == '{"a": [1, "1", 0.01, "no", true]}'


@pytest.mark.parametrize(
    "content",
    [
        "audio:\n\tsample_rate: 8000\n",
        "audio:\r\n\xa0\xa0sample_rate:\xa08000\r\n",
        "---\naudio: {<<: {sample_rate: 8_000}}\nfit:\n".encode("utf-16"),
        '// mine\n{\n\t"audio": {"sample_rate": 8000.0,}\n}',
        '{"description": "\\ud83d\\ude00", "audio": {"sample_rate": 8000}}',
    ],
)
def test_a_recipe_is_the_same_however_it_was_saved(load, content):
    assert load(content).audio.sample_rate == 8000


def test_all_mistakes_are_reported_together_each_once_with_its_line(load):
    content = """\
sample_rate: 8000
fit: {secnds: 1}
audio:
  channels: stereo
  sample_rate: true
labels:
  separator: “;”
features: {kind: logmel}
splits:
  dev: {filter: {max_seconds: -1}}
  dev: {}
"""
    with pytest.raises(UsageError) as error:
        load(content, "output.compression=gzp")
    heading, *lines = str(error.value).splitlines()
    found = dict(line.strip().split(": ", 1) for line in lines)
    assert heading == "The recipe has 9 mistakes:"
    assert 'Closest: "audio.sample_rate"' in found["r.yaml:1"]
    assert 'Closest: "seconds"' in found["r.yaml:2"]
    assert "'mono' or 'native' or an integer" in found["r.yaml:4"]
    assert 'audio.sample_rate is "true"' in found["r.yaml:5"]
    assert "curly quotes" in found["r.yaml:7"]
    assert 'Closest: "log-mel"' in found["r.yaml:8"]
    assert "greater than 0" in found["r.yaml:10"]
    assert "given twice" in found["r.yaml:11"]
    assert 'Closest: "gzip"' in found['--set "output.compression=gzp"']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("extends: r.yaml", "in a circle: r.yaml → r.yaml"),
        ("extends: logmel", 'r.yaml:1: "logmel" is neither.*Closest: "log-mel"'),
        ("audio:\n  channels: 0\n\tpeak: 1", "r.yaml:3: .*not tabs"),
        ("name: a\n---\nname: b", "r.yaml:3: a second document"),
        ("name: !!python/name:os.getcwd ''", "needs quotes"),
        ("text: {unknown: [UNK]}", "Put it in quotes"),
        ("splits: {dev: {splits: {}}}", "splits of its own"),
        ('{"splits": {"\\ud800": {"name": "x"}}}', "not valid Unicode"),
        ("- a list", "holds no recipe"),
        ("audio:\r\n\xa0\xa0sample_rate:\xa08000\r\n".encode("cp1252"), "Save the recipe as UTF-8"),
    ],
)
def test_a_mistake_is_explained(load, content, message):
    with pytest.raises(UsageError, match=message):
        load(content)


def test_the_length_of_a_chain_is_limited_and_adjustable(tmp_path, load):
    for number in range(40):
        save(tmp_path / f"{number}.yaml", f"extends: {number - 1}.yaml" if number else "fit: {}")
    with pytest.raises(UsageError, match=r"limits\.recipe_depth"):
        load("extends: 39.yaml")
    assert load("extends: 39.yaml", "limits.recipe_depth=50").name == "r"


def test_bombs_are_refused_in_bounded_memory_and_time(tmp_path):
    levels = (f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(20))
    aliases, nesting, endless = under_caps(
        "from soundshard.configs.loader import load_recipe",
        "load_recipe(path)",
        save(tmp_path / "aliases.yaml", "\n".join(["a0: &a0 x", *levels])),
        save(tmp_path / "nesting.yaml", "a: " + "[" * 1_000_000),
        "/dev/zero",
    )
    assert "aliases repeat more than" in aliases
    assert "limits.recipe_depth" in nesting
    assert "is not a recipe" in endless


def test_an_anchor_may_be_named_again_and_an_alias_takes_the_latest(load):
    recipe = load("labels: {classes: [&x a, *x, &x b, *x]}")
    assert recipe.labels.classes == ("a", "a", "b", "b")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name: a\ndescription: *b", r"r.yaml:2: \*b names no anchor"),
        ("name: a\nlabels: &a {classes: [*a]}", "r.yaml:2: values are nested deeper"),
        ("name: a\ndescription: ! b", "r.yaml:2: text that begins with ! needs quotes"),
    ],
)
def test_a_misused_alias_or_tag_is_explained_with_its_line(load, content, message):
    with pytest.raises(UsageError, match=message):
        load(content)


def test_the_deepest_nesting_that_can_be_allowed_is_refused_without_a_crash(load):
    with pytest.raises(UsageError, match="nested deeper"):
        load("name: " + "{a: " * 300 + "}" * 300, "limits.recipe_depth=1000")
