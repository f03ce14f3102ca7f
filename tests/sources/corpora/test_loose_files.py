"""Stray, repeated and stand-in files stop the run, with advice that gives the right rows."""

import io
import json
import shlex

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.sources.corpora.helpers import make, read, sound
from tests.sources.manifests.gathering import RAIN, WARM, choices, fields, gather, refusal


def hugging_face(*names):
    audio = [{"bytes": sound(name), "path": name} for name in names]
    pq.write_table(pa.table({"audio": audio, "text": names}), file := io.BytesIO())
    return file.getvalue()


SIDECAR = json.dumps({"text": RAIN})
CORPORA = {
    "librispeech": {
        "1/2/1-2.trans.txt": "1-2-0 HI\n",
        "1/2/1-2-0.flac": "",
        "1/3/1-3.trans.txt": "1-3-0 HO\n",
        "1/3/1-3-0.flac": "",
    },
    "audiofolder": {"metadata.csv": "file_name,text\na.wav,x\nb.wav,y\n", "a.wav": "", "b.wav": ""},
    "webdataset": {"a.wav": "", "a.json": SIDECAR, "b.wav": "", "b.json": SIDECAR},
    "hugging-face": {"train.parquet": hugging_face("a", "b")},
}


@pytest.mark.parametrize("limit", [1, 2])
@pytest.mark.parametrize("kind", CORPORA)
def test_a_limit_hides_no_stray_table_and_makes_no_file_one(tmp_path, kind, limit):
    make(tmp_path, CORPORA[kind])
    assert len(fields(gather(tmp_path, limit=limit), "id")) == limit
    make(tmp_path, {"stray.json": "[1]"})
    assert "--ignore stray.json" in refusal(tmp_path, limit=limit)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.jsonl", '{"file_name": "in/a.wav", "text": "y"}'),
        ("in/metadata.csv", "file_name,text\na.wav,y\n"),
    ],
)
def test_two_tables_that_list_one_clip_are_both_named(tmp_path, name, content):
    make(tmp_path, {"in/a.wav": "", "metadata.csv": "file_name,text\nin/a.wav,x\n", name: content})
    words = shlex.split(refusal(tmp_path).partition("out with ")[2].rstrip("."))
    texts = {fields(gather(tmp_path, ignore=pattern), "text")[0] for pattern in words[1::3]}
    assert texts == {("x",), ("y",)}


def test_of_two_transcripts_for_each_clip_neither_is_picked(tmp_path):
    make(tmp_path, {"a.wav": "", "a.en.txt": RAIN, "a.fr.txt": WARM})
    english, french = choices(refusal(tmp_path))
    assert fields(gather(tmp_path, ignore="*.fr.txt", **english), "text") == [(RAIN,)]
    assert fields(gather(tmp_path, ignore="*.en.txt", **french), "text") == [(WARM,)]


@pytest.mark.parametrize(
    "pointer",
    [
        "../data/a.words",
        "/annex/objects/MD5E-s12--0f",
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n",
    ],
)
def test_a_pointer_to_a_transcript_is_no_text(tmp_path, pointer):
    found = read(make(tmp_path, {"a.wav": "", "a.txt": pointer, "b.wav": "", "b.txt": "...and so"}))
    assert (found.drops, found.texts) == ({"a.wav": "bad_transcript"}, {"b.wav": "...and so"})


def test_sidecars_are_found_in_upper_case(tmp_path):
    assert read(make(tmp_path, {"A.WAV": "", "A.JSON": SIDECAR})).texts == {"A.WAV": RAIN}
