"""A record's text is what was said, and never a list's source or a file's name."""

import csv
import io
import json

import pyarrow as pa
import pytest

from tests.sources.corpora.helpers import make
from tests.sources.manifests.gathering import (
    RAIN,
    as_advised,
    choices,
    fields,
    gather,
    refusal,
)
from tests.sources.manifests.test_json_and_parquet import parquet


def manifest(form, texts):
    if form == "json":
        return json.dumps({"path": "a.wav", "text": texts})
    if form == "parquet":
        return parquet({"path": ["a.wav"], "text": pa.array([texts], pa.list_(pa.string()))})
    csv.writer(buffer := io.StringIO()).writerows([["path", "text"], ["a.wav", str(texts)]])
    return buffer.getvalue()


@pytest.mark.parametrize("form", ["json", "parquet", "csv"])
@pytest.mark.parametrize(("texts", "text"), [(['it\'s "rain"'], 'it\'s "rain"'), ([], None)])
def test_a_list_of_one_text_gives_that_text(here, form, texts, text):
    make(here, {"m": manifest(form, texts)})
    assert fields(gather("m"), "text") == [(text,)]


@pytest.mark.parametrize("form", ["json", "parquet", "csv"])
def test_a_list_of_several_texts_stops_the_run_and_each_can_be_chosen(here, form):
    make(here, {"m": manifest(form, ["boats pass", "an engine hums"])})
    found = [fields(gather("m", **choice), "text") for choice in choices(refusal("m"))]
    assert found == [[("boats pass",)], [("an engine hums",)], [(None,)]]


def test_a_text_in_several_languages_is_chosen_by_its_key(here):
    make(here, {"m": manifest("json", {"de": "Regen", "en": "rain"})})
    assert fields(gather("m", **choices(refusal("m"))[1]), "text") == [("rain",)]


@pytest.mark.parametrize("text", ["[noise] rain", "[laughter]", "{breath} go", "open notes.txt"])
def test_a_text_that_only_resembles_a_list_or_a_path_stays_as_it_is(here, text):
    make(here, {"m.csv": f"path,text\na.wav,{text}\n"})
    assert fields(gather("m.csv"), "text") == [(text,)]


@pytest.mark.parametrize("name", ["text", "transcript", "txt"])
def test_names_of_text_files_are_not_published_as_texts(here, name):
    make(here, {"m.csv": f"path,{name}\na.wav,texts/a.trn\n", "texts/a.trn": RAIN})
    assert fields(as_advised("m.csv"), "text") == [(RAIN,)]


def test_a_text_file_that_only_points_to_another_rejects_its_row(here):
    make(here, {"m.csv": "path,text_filepath\na.wav,a.trn\n", "a.trn": "../data/a.wav.trn\n"})
    (row,) = gather("m.csv").rows
    assert (row.drop.reason, row.text) == ("bad_transcript", None)
