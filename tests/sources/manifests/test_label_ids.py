"""Labels get the right ids, and a doubtful label is not published unnoticed."""

import json
import re

import pytest

from soundshard.core.errors import SoundshardError
from tests.sources.corpora.helpers import make
from tests.sources.manifests.gathering import (
    fields,
    gather,
    ids,
    refusal,
    wide,
)


@pytest.mark.parametrize("header", ["path,label,x", "path,target,category"])
def test_a_corpus_s_own_label_numbers_are_the_ids(here, header):
    make(here, {"m.csv": f"{header}\na.wav,2,pig\nb.wav,10,rain\nc.wav,0,dog\n"})
    assert ids(gather("m.csv")) == [[2], [10], [0]]


def test_numbered_class_folders_with_gaps_are_names(here):
    gathered = gather(make(here / "c", ["11/a.wav", "22/a.wav"]))
    assert (ids(gathered), len(gathered.warnings)) == ([[0], [1]], 1)


@pytest.mark.parametrize("odd", ["Dog", "dog  bark", "NA", "1.0"])
def test_a_doubtful_label_stops_the_run_until_a_map_lists_it(here, odd):
    labels = ["dog", "dog bark", "1", odd]
    make(here, {"m.csv": "path,label\n" + "".join(map("{}.wav,{}\n".format, "abcd", labels))})
    assert re.search(f'"{odd}".*--labels-map', refusal("m.csv"))
    gathered = gather("m.csv", labels_map=make(here, {"l.json": json.dumps(labels)}) / "l.json")
    assert (ids(gathered), gathered.warnings) == ([[0], [1], [2], [3]], [])


@pytest.mark.parametrize("odd", ["dog.", wide("dog")])
def test_a_slip_in_a_label_stops_the_run_until_a_map_lists_it(here, odd):
    make(here, {"m.csv": f"path,label\na.wav,dog\nb.wav,{odd}\n", "l.txt": f"dog\n{odd}\n"})
    with pytest.raises(SoundshardError, match=f'"dog", "{odd}" would be separate.*--labels-map'):
        gather("m.csv")
    assert ids(gather("m.csv", labels_map="l.txt")) == [[0], [1]]


@pytest.mark.parametrize("cell", ["/m/a,/m/c", "Speech,Dog"])
@pytest.mark.parametrize(
    "label_map",
    [
        "index,mid,display_name\n0,/m/a,Speech\n1,/m/b,Rain\n2,/m/c,Dog\n",
        "0,Speech,/m/a\n1,Rain,/m/b\n2,Dog,/m/c\n",
    ],
)
def test_rows_may_name_a_label_by_any_column_of_its_map(here, label_map, cell):
    make(here, {"m.csv": f'path,labels\na.wav,"{cell}"\n', "map.csv": label_map})
    assert ids(gather("m.csv", labels_map="map.csv")) == [[0, 2]]


@pytest.mark.parametrize(
    ("content", "columns", "scores"),
    [
        ("path,mos\na.wav,3.5\nb.wav,4\n", {"label": "mos"}, ["3.5", "4"]),
        ("path;mos\na.wav;3,5\nb.wav;4\n", {"label": "mos"}, ["3,5", "4"]),
        ('[{"path": "a.wav", "label": 4}, {"path": "b.wav", "label": 0.25}]', {}, ["4", "0.25"]),
    ],
)
def test_scores_do_not_become_classes_and_can_be_stored_as_a_column(here, content, columns, scores):
    make(here, {"m": content})
    setting = re.search(r"--column label= --set (\S+)", refusal("m", columns=columns))[1]
    gathered = gather("m", columns={"label": ""}, overrides=[setting])
    assert [list(kept.values()) for (kept,) in fields(gathered, "columns")] == [[s] for s in scores]
    assert gathered.label_map == {}


@pytest.mark.parametrize(
    "classes", [{"labels_map": "l.json"}, {"overrides": ["labels.classes=1.5,1.1"]}]
)
def test_numbers_with_a_point_are_classes_once_they_are_listed(here, classes):
    make(here, {"m.csv": "path,label\na.wav,1.1\nb.wav,1.5\n", "l.json": '["1.5", "1.1"]'})
    assert "--labels-map" in refusal("m.csv")
    assert ids(gather("m.csv", **classes)) == [[1], [0]]
