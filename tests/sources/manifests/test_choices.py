"""Where several columns could fill a role, each is shown, and each choice does what it says."""

import json
import re

import pytest

from tests.sources.corpora.helpers import make
from tests.sources.manifests.gathering import (
    RAIN,
    WARM,
    as_advised,
    choices,
    fields,
    gather,
    refusal,
)
from tests.sources.manifests.helpers import opened, rows_of
from tests.sources.manifests.test_json_and_parquet import parquet


@pytest.mark.parametrize("header", ["raw_text,clean_text", "transcript,sentence", "de,en"])
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_each_column_that_could_be_the_text_is_shown_with_its_cells(here, header, form):
    cells = ["Das Tor ist zu.", "The gate is shut."]
    table = {"path": ["a.wav"]} | {n: [c] for n, c in zip(header.split(","), cells, strict=True)}
    text = f"path,{header}\na.wav,{','.join(cells)}\n"
    make(here, {"m": parquet(table) if form == "parquet" else text})
    message = refusal("m")
    for choice, cell in zip(choices(message), cells, strict=False):
        assert re.search(rf'text={choice["columns"]["text"]} +"{cell}"', message)
        assert fields(gather("m", **choice), "text") == [(cell,)]


@pytest.mark.parametrize("separator", "|\t")
def test_a_list_without_a_header_keeps_its_quotes_once_its_columns_are_numbered(here, separator):
    make(here, {"m.txt": f'a.wav|{WARM}|0\nb.wav|"Shut the gate."|1\n'.replace("|", separator)})
    message, columns = refusal("m.txt"), {"path": "1", "text": "2", "speaker": "3"}
    assert all(f"--column {role}={number}" in message for role, number in columns.items())
    found = fields(gather("m.txt", columns=columns), "text", "speaker")
    assert found == [(WARM, "0"), ('"Shut the gate."', "1")]


def test_a_translation_is_not_advised_in_place_of_the_transcript(here):
    make(here, {"m.txt": "a.wav|비가 온다.|비가 온다.|0.1|It is raining a great deal.\n"})
    shown = dict(re.findall(r'--column text=(\d) +"(.*)"', refusal("m.txt")))
    assert shown == {"2": "비가 온다.", "3": "비가 온다.", "5": "It is raining a great deal."}
    assert "--column text=5" in refusal("m.txt", columns={"path": "1"})
    assert fields(gather("m.txt", columns={"path": "1", "text": "2"}), "text") == [("비가 온다.",)]


@pytest.mark.parametrize("words", [("dog", "cat"), ("s1", "s2"), ("dog bark", "dog bark")])
def test_single_words_after_a_pipe_are_not_taken_for_texts(here, words):
    make(here, {"m.txt": "a.wav|{}\nb.wav|{}\n".format(*words)})
    label, text, _ = choices(refusal("m.txt"))
    assert fields(gather("m.txt", **label), "labels") == [((word,),) for word in words]
    assert fields(gather("m.txt", **text), "text") == [(word,) for word in words]


def test_a_table_that_spaces_divide_is_shown_by_its_columns(here):
    protocol = "S_1 U_1 - - bonafide\nS_2 U_2 - A01 spoof\n"
    make(here / "c", {"protocol.txt": protocol, "flac/U_1.wav": "", "flac/U_2.wav": ""})
    message, columns = refusal("c/protocol.txt"), {"path": "2", "label": "5", "speaker": "1"}
    assert "--delimiter ' '" in message
    assert all(f"--column {role}={number}" in message for role, number in columns.items())
    assert fields(gather("c/protocol.txt", delimiter=" ", columns=columns), "id", "labels") == [
        ("U_1", ("bonafide",)),
        ("U_2", ("spoof",)),
    ]


def test_a_sentence_after_a_name_and_a_space_stays_whole(here):
    make(here, {"m.txt": f"a.wav {WARM}\nb.wav {RAIN}\n"})
    assert re.search(f'--column text=2 +"{WARM}"', refusal("m.txt"))
    gathered = gather("m.txt", delimiter=" ", columns={"path": "1", "text": "2"})
    assert fields(gathered, "text") == [(WARM,), (RAIN,)]


def test_names_with_spaces_and_no_extension_are_paths_if_the_user_says_so(here):
    make(here, {"m.txt": "take one\ntake two\n", "take one.wav": "", "take two.wav": ""})
    whole_lines = choices(refusal("m.txt"))[-1]
    assert fields(gather("m.txt", **whole_lines), "id") == [("take one",), ("take two",)]


@pytest.mark.parametrize("name", ["event_labels", "scene_label", "primary_label", "species"])
def test_a_column_of_classes_under_another_name_is_not_left_out(here, name):
    make(here, {"m.tsv": f"filename\t{name}\na.wav\tDog\nb.wav\tDog,Speech\n"})
    label, *_, none = choices(refusal("m.tsv"))
    assert fields(gather("m.tsv", **label), "labels") == [(("Dog",),), (("Dog", "Speech"),)]
    assert fields(gather("m.tsv", **none), "labels") == [((),), ((),)]
    assert gather("m.tsv", overrides=[f"output.keep_columns={name}"]).count == 2


def test_a_text_under_a_nested_key_is_offered(here):
    make(here, {"m.jsonl": json.dumps({"path": "a.wav", "meta": {"said": RAIN, "gain": 30}})})
    assert fields(as_advised("m.jsonl"), "text") == [(RAIN,)]


def test_a_category_beside_timed_transcripts_is_not_taken_for_a_label(here):
    segments = [{"begin_time": 1, "end_time": 2, "text_tn": RAIN}]
    make(
        here, {"m.json": json.dumps({"path": "rec.wav", "category": "News", "segments": segments})}
    )
    found = [fields(gather("m.json", **it), "text", "labels") for it in choices(refusal("m.json"))]
    assert found == [[(RAIN, ("News",))], [(RAIN, ())]]


def test_a_column_that_names_the_recording_does_not_give_the_ids(here):
    make(here, {"m.csv": "segment_id,audio_id,path,text\nr_1,r,a.wav,x\nr_2,r,b.wav,y\n"})
    message = refusal("m.csv")
    assert '"audio_id"' in message
    by_segment, by_path, repeated = choices(message)
    assert fields(gather("m.csv", **by_segment), "id") == [("r_1",), ("r_2",)]
    assert fields(gather("m.csv", **by_path), "id") == [("a.wav",), ("b.wav",)]
    assert fields(gather("m.csv", **repeated, keep_repeats=True), "id") == [("r",), ("r~2",)]


@pytest.mark.parametrize(
    "content",
    [
        "file;begin_ms;end_ms;words;usage\nrec.wav;0;500;Go on;dev\nrec.wav;500;900;Stop;test\n",
        "path,duration,label,target\nrec.wav,3,dog,4\n",
        "path,duration,start,stop\nrec.wav,1.0,16000,32000\n",
        '{"path": "rec.wav", "parts": [{"start": 1, "end": 2, "text": "x"}]}',
        '{"path": "a.wav", "text": "x"}\n{"path": "b.wav", "normalized_text": "y"}',
        f"a.wav|{WARM}\n",
    ],
)
def test_the_settled_roles_give_the_same_rows_when_they_are_passed_back(here, content):
    table = opened(here, content)
    assert "path" in table.roles
    assert rows_of(here, content, columns=table.roles) == list(table.rows)


@pytest.mark.parametrize(
    "content", ["clip,label\na.wav,x\n", '{"r": {"f": ["a.wav"]}, "label": "x"}']
)
def test_the_column_that_names_the_audio_is_suggested(here, content):
    assert fields(as_advised(make(here, {"m": content}) / "m"), "id") == [("a.wav",)]


@pytest.mark.parametrize("mark", ["~", "^", ":", "::", "#", "\x01"])
@pytest.mark.parametrize("table", ["path,label\na.wav,dog\n", "label,path\ndog,a.wav\n"])
def test_a_rare_separator_is_known_by_the_header(here, mark, table):
    make(here, {"m.csv": table.replace(",", mark)})
    assert fields(gather("m.csv"), "id", "labels") == [("a.wav", ("dog",))]
