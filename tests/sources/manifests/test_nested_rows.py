"""Lists inside JSON give every row that they hold, and no row goes missing."""

import json

import pytest

from tests.sources.corpora.helpers import make
from tests.sources.manifests.gathering import (
    RAIN,
    WARM,
    advice,
    as_advised,
    choices,
    fields,
    gather,
    refusal,
)


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("item", [lambda path: {"file": path}, lambda path: {"x": path}, str])
@pytest.mark.parametrize("key", ["recordings", "files"])
@pytest.mark.parametrize("count", [1, 2])
def test_the_advice_for_a_list_of_recordings_gives_all_of_them(here, item, key, count):
    rows = [
        {"sentence": WARM, key: [item("a.wav"), item("b.wav")]},
        {"sentence": RAIN, key: [item("c.wav")]},
    ]
    make(here, {"m.jsonl": jsonl(*rows[:count])})
    (choice,) = choices(refusal("m.jsonl"))
    expected = [("a.wav", WARM), ("b.wav", WARM), ("c.wav", RAIN)]
    assert fields(gather("m.jsonl", **choice), "id", "text") == expected[: count + 1]


def test_of_two_timed_lists_neither_is_picked(here):
    words = [{"start": 0, "end": 1, "text": "go"}, {"start": 1, "end": 2, "text": "on"}]
    row = {"path": "rec.wav", "words": words, "segments": [{"start": 0, "end": 2, "text": "go on"}]}
    make(here, {"m.jsonl": jsonl(row)})
    found = [fields(gather("m.jsonl", **it), "text") for it in choices(refusal("m.jsonl"))]
    assert found == [[("go",), ("on",)], [("go on",)], [(None,)]]


@pytest.mark.parametrize("empty_rows", [1, 30])
def test_a_recording_without_segments_is_listed_as_filtered(here, empty_rows):
    empty = {"path": "a.wav", "segments": []}
    full = {"path": "rec.wav", "segments": [{"start": 1, "end": 2, "text": "go"}]}
    make(here, {"m.jsonl": jsonl(*[empty] * empty_rows, full)})
    *dropped, kept = gather("m.jsonl").rows
    assert (kept.id, kept.text, kept.drop) == ("rec.wav@1", "go", None)
    assert [(row.id, row.origin, row.drop.outcome, row.drop.reason) for row in dropped] == [
        ("a.wav", f"m.jsonl:{n + 1}", "filtered", "no_segments") for n in range(empty_rows)
    ]


@pytest.mark.parametrize("other", [[{"clip": 1, "class": "dog"}], ["b.wav"]])
def test_a_list_beside_the_rows_stops_the_run_until_it_is_waived(here, other):
    clips = [{"path": "rec.wav", "parts": [{"start": 1, "end": 2, "text": "go"}]}]
    make(here, {"m.json": json.dumps({"more": other, "clips": clips})})
    assert '"more"' in refusal("m.json")
    assert fields(as_advised("m.json"), "id", "text") == [("rec.wav@1", "go")]


def test_a_user_who_takes_one_item_of_each_list_is_told_of_the_others(here):
    make(here, {"m.jsonl": jsonl({"text": WARM, "takes": [{"file": "a.wav"}, {"file": "b.wav"}]})})
    gathered = gather("m.jsonl", columns={"path": "takes.0.file"})
    assert fields(gathered, "id") == [("a.wav",)]
    assert fields(gather("m.jsonl", **advice(gathered.warnings[0])), "id") == [
        ("a.wav",),
        ("b.wav",),
    ]
