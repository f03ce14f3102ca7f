import dataclasses

import apache_beam as beam
import pyarrow.parquet as pq
import pytest

from soundshard.configs.expression import Expression
from soundshard.configs.loader import load_recipe
from soundshard.core.errors import UsageError
from soundshard.core.row import Row
from soundshard.dataset.encoding.filters import row_filter
from soundshard.dataset.index import read_index
from soundshard.dataset.model import open_dataset
from soundshard.pipeline import build
from tests.support import PROJECT, Corpus, examples_by_id, jsonl

RECORD = {
    "seconds": 2.0,
    "characters": 30,
    "frames": None,
    "speaker": "019",
    "text": "a [noise] b",
    "labels": (0, 3),
    "label_names": ("dog", "rain"),
    "columns.up": "10",
    "columns.down": "9",
    "columns.age group": "",
    "columns.day": "2024-03-01",
}
KEPT = ["up", "down", "age group", "day"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("characters / seconds < 25 and not seconds > 2", True),
        ("1 < seconds < 2", False),
        ("-seconds + 1 == -1", True),
        ("up > down", True),
        ("day >= '2024-01-15'", True),
        ("speaker == 19 and speaker != '19'", True),
        ("speaker not in ['7', '019']", False),
        ("'dog' in label_names and 3 in labels", True),
        ("'do' in label_names", False),
        ("'[noise]' not in text", False),
        ("frames < 5 or frames >= 5 or frames + 1 > 0", False),
        ("frames is None and text != null", True),
        ("columns['age group'] == ''", True),
        ("characters / (seconds - 2) < 25", False),
        ("  seconds > 1 and\n  seconds < 3\n", True),
        ("peak < 1 and seconds > 5", False),
        ("peak < 1 or seconds < 5", True),
        ("not (peak < 1 and seconds < 5)", None),
    ],
)
def test_an_expression_is_true_false_or_undecided_for_want_of_a_column(source, expected):
    assert Expression(source, KEPT).holds(RECORD) is expected


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("secnds < 3", 'no column "secnds". Closest: "seconds"'),
        ("gender == 'f'", "output.keep_columns"),
        ("seconds = 3", "Write =="),
        ("seconds < 3 AND peak < 1", "as Python does"),
        ("seconds", "neither true nor false"),
        ("label_names == 'dog'", "'dog' in label_names"),
        ("'dog' in labels", "'dog' in label_names"),
        ("len(text) > 3", "is not allowed"),
        ("text.lower == 'a'", "is not allowed"),
        ("2 ** 99 > 1", "is not allowed"),
        ("loudness > -30", "audio.measure_loudness"),
        pytest.param("not " * 200 + "seconds > 1", "nested", id="deep"),
        pytest.param("1+" * 20_000 + "1 > 1", "cannot be read|nested", id="long"),
    ],
)
def test_a_mistake_in_an_expression_is_named_with_its_line(tmp_path, source, cause):
    (tmp_path / "mine.yaml").write_text(f'extends: waveform\nfilter:\n  where: "{source}"\n')
    with pytest.raises(UsageError, match=f"^mine.yaml:3: filter.where: .*({cause})"):
        load_recipe(tmp_path / "mine.yaml")


def test_a_row_is_dropped_only_where_the_manifest_alone_decides():
    row = Row("a", "/a.wav", "clips.csv:2", text="Hello", speaker="s1")

    def verdict(where):
        overrides = [f"filter.where={where}", "text.normalize=lower"]
        return row_filter(load_recipe("waveform", overrides))(row)

    assert verdict("text == 'hello'") is None
    assert verdict("speaker == 's2' or seconds < 3") is None
    assert verdict("speaker == 's2' and seconds < 3").message.endswith('speaker is "s1".')


def test_where_keeps_the_records_that_it_describes_and_lists_the_rest(tmp_path, out):
    corpus = Corpus(tmp_path / "corpus", 6, label=["cat", "dog"], text=["Hi"], votes=[1, 2, 10])
    where = "votes >= 2 and ('dog' in label_names or seconds > 1603 / 16000)"
    build(corpus.manifest, out, overrides={"filter.where": where, "output.keep_columns": ["votes"]})
    assert sorted(examples_by_id(out)) == ["01.wav", "04.wav", "05.wav"]
    listed = {line["id"]: line["reason"] for line in jsonl(out / "filtered.jsonl")}
    assert listed == dict.fromkeys(["00.wav", "02.wav", "03.wav"], "where")

    indexed = {row["id"]: row for row in pq.read_table(out / "index.parquet").to_pylist()}["05.wav"]
    assert (indexed["text"], indexed["label_names"]) == ("Hi", ["dog"])
    assert indexed["columns"] == [("votes", "10")]
    assert indexed["path"] == str(corpus.folder / "05.wav")
    assert (indexed["start"], indexed["end"], indexed["silence"]) == (0, 1605 / 16_000, 0)


def _cut(clip):
    for name, samples in (("long", clip.samples[:1000]), ("short", clip.samples[1000:1200])):
        yield dataclasses.replace(clip, id=f"{clip.id}-{name}", samples=samples)


def test_bounds_on_length_judge_what_a_step_gives(tmp_path, out):
    corpus = Corpus(tmp_path / "corpus", 2)
    bounds = {"filter.min_seconds": 500 / 16_000, "filter.max_seconds": 1200 / 16_000}
    build(corpus.manifest, out, overrides=bounds, step=beam.FlatMap(_cut))
    assert sorted(examples_by_id(out)) == ["00.wav-long", "01.wav-long"]
    assert [line["reason"] for line in jsonl(out / "filtered.jsonl")] == ["too_short"] * 2
    assert pq.read_table(out / "index.parquet")["start"].to_pylist() == [None, None]


def test_an_older_index_opens_with_the_later_columns_empty():
    folder = str(PROJECT / "tests/formats/v1")
    index = read_index(folder, open_dataset(folder))
    assert index.column("id")
    assert {value for name in ("text", "path", "silence") for value in index.column(name)} == {None}
