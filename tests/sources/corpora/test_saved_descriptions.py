"""Detection gives a description, which a user can save, correct and pass as --source-kind."""

import json
import textwrap

import pytest

from soundshard.configs.description import as_yaml
from soundshard.core.errors import UsageError
from tests.sources.archives.test_downloads import CORPORA
from tests.sources.corpora.helpers import make, read, sound
from tests.sources.corpora.test_every_file import lay_out

OTHERS = ["class folders", "text files", "subtitles", "kaldi", "parquet", "shards", "nemo"]


def saved(found, folder):
    path = folder / "saved.yaml"
    path.write_text(as_yaml(found.description.as_dict()))
    return str(path)


@pytest.mark.parametrize("corpus", [*CORPORA, *OTHERS])
def test_a_saved_description_gives_the_same_rows(tmp_path, corpus):
    found = read(top := lay_out(tmp_path / "corpus", corpus))
    assert read(top, kind=saved(found, top)).rows == found.rows


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ("", {"columns": {"path": "{speaker}/{n}.wav", "text": "{n}.lab"}, "ignore": ("m.csv",)}),
        ("m.csv", {"columns": {"label": "bird"}}),
        ("ann/1.wav", {}),
    ],
)
def test_a_description_holds_the_flags_that_were_given(tmp_path, source, flags):
    files = {"ann/1.wav": "sound", "1.lab": "Hello.", "m.csv": "file;bird\nann/1.wav;owl\n"}
    source = make(tmp_path / "corpus", files) / source
    found = read(source, **flags)
    assert read(source, kind=saved(found, tmp_path)).rows == found.rows


@pytest.mark.parametrize(
    "table",
    [
        "file\tsentence\tstart\tend\na.wav\tThe gate is shut.\t0\t0.05\n",
        '{"audio_filepath": "a.wav", "duration": 0.1, "text": "Hello."}\n',
        "a.wav\n",
        "a.wav|The gate is shut.\n",
    ],
)
def test_a_manifest_s_description_states_the_columns_that_were_found(tmp_path, table):
    found = read(make(tmp_path, {"a.wav": sound("a"), "m": table}) / "m")
    assert found.description.columns["path"]
    assert read(tmp_path / "m", kind=saved(found, tmp_path)).rows == found.rows


def test_what_plan_prints_can_be_corrected_and_passed_back(tmp_path, cli):
    names = ["train/owl/a.wav", "train/wren/b.wav", "val/owl/c.wav", "val/owl/bad.wav"]
    corpus = make(tmp_path / "corpus", {name: sound(name) for name in names})
    printed = (
        cli("plan", corpus).stdout.partition("--source-kind c.yaml:\n")[2].partition("\n\n")[0]
    )
    assert textwrap.dedent(printed) == "layout: class-folders"
    corrected = printed + "\n  splits: {val: dev}\n  ignore: [bad.wav]\n"
    make(tmp_path, {"c.yaml": corrected})
    result = json.loads(cli("plan", corpus, "--source-kind", tmp_path / "c.yaml", "--json").stdout)
    assert {name: split["rows"] for name, split in result["splits"].items()} == {
        "train": 2,
        "dev": 1,
    }
    assert result["descriptions"][str(corpus)]["splits"] == {"val": "dev"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layout: flatt", 'Closest: "flat"'),
        ("layout: flat\ntable: a.csv", "a layout finds its own files"),
        ("layout: flat\ncolumns: {text: x}", "has no columns"),
    ],
)
def test_a_mistake_beside_a_layout_is_explained(tmp_path, text, message):
    make(tmp_path, {"c.yaml": text, "a.wav": ""})
    with pytest.raises(UsageError, match=message):
        read(tmp_path, kind=str(tmp_path / "c.yaml"))
