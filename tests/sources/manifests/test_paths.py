import posixpath
import unicodedata
from collections import Counter

import msgspec
import pytest

from soundshard import storage
from soundshard.core.row import Row
from soundshard.sources.files import FileFinder, reject_invalid_name
from soundshard.storage import Entry, Listing
from tests.sources.manifests.helpers import opened, rows_of, touch


def nfd(text):
    return unicodedata.normalize("NFD", text)


@pytest.mark.parametrize(
    ("holders", "use_root", "taken", "note"),
    [
        (["lists", "work"], False, "lists", "the manifest's folder"),
        (["work"], False, "work", "the working folder"),
        (["lists", "work", "root"], True, "root", "--audio-root"),
    ],
)
def test_the_root_that_was_taken_is_named(tmp_path, monkeypatch, holders, use_root, taken, note):
    touch(tmp_path, "lists/x", "work/x", *(f"{holder}/a.wav" for holder in holders))
    monkeypatch.chdir(tmp_path / "work")
    root = str(tmp_path / "root") if use_root else None
    corpus = opened(tmp_path / "lists", "path\na.wav\n", audio_root=root)
    assert [row.path for row in corpus.rows] == [f"{tmp_path}/{taken}/a.wav"]
    assert corpus.notes == [f"m.csv: relative paths start from {note}, {tmp_path}/{taken}."]


def test_a_missing_file_is_never_taken_from_another_root(folder, monkeypatch):
    touch(folder, "work/z.wav")
    monkeypatch.chdir(folder / "work")
    rows = rows_of(folder, "a.wav\nb.wav\nz.wav\n")
    assert (rows[2].path, rows[2].drop.reason) == (f"{folder}/z.wav", "missing")
    assert "--audio-root" in rows[2].drop.message


def test_every_spelling_of_a_path_gives_one_id(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    paths = [
        "a.wav",
        "./a.wav",
        "x/../a.wav",
        f"{folder}/a.wav",
        f"file://{folder}/a.wav",
        "~/a.wav",
    ]
    rows = rows_of(folder, "\n".join(paths))
    assert [(row.id, row.path, row.drop) for row in rows] == [
        ("a.wav", f"{folder}/a.wav", None)
    ] * 6


def test_each_name_in_a_path_may_be_in_either_unicode_form(tmp_path):
    touch(tmp_path, nfd("é") + "/ü/" + nfd("ñ.wav"))
    for path in "é/ü/ñ.wav", nfd("é/ü/ñ.wav"):
        assert storage.read(FileFinder().find(f"{tmp_path}/{path}").path) == b"audio"


def test_a_name_that_is_not_unicode_is_rejected_and_can_be_written_as_json(tmp_path):
    row = reject_invalid_name(
        Row("caf\udce9", f"{tmp_path}/caf\udce9.wav", "x", labels=("\udce9",))
    )
    assert msgspec.json.decode(msgspec.json.encode(row))["drop"]["reason"] == "bad_name"


class CountingStore:
    """Counts requests as an object store bills them: one for each page of a thousand names."""

    def __init__(self, paths):
        self.entries = [Entry(path, 5, "etag") for path in sorted(paths)]
        self.requests = Counter()

    def children(self, folder):
        below = [entry for entry in self.entries if entry.path.startswith(folder + "/")]
        files = [entry for entry in below if posixpath.dirname(entry.path) == folder]
        self.requests["list"] += len(files) // 1000 + 1
        names = {entry.path[len(folder) + 1 :].split("/")[0] for entry in set(below) - set(files)}
        return Listing([f"{folder}/{name}" for name in sorted(names)], files)

    def walk(self, folder, hidden):
        for index, entry in enumerate(e for e in self.entries if e.path.startswith(folder + "/")):
            self.requests["walk"] += index % 1000 == 0
            yield entry


@pytest.mark.parametrize("pattern", ["clips/{}.wav", "clips/{}/audio.wav", "é/{}/ü.wav"])
def test_an_object_store_is_asked_far_less_than_once_a_row(monkeypatch, pattern):
    paths = ["gs://bucket/" + pattern.format(n) for n in range(3000)]
    store = CountingStore(paths)
    monkeypatch.setattr(storage.Storage, "store", lambda self, path: store)
    finder = FileFinder()
    assert [finder.find(path) for path in paths] == [Entry(path, 5, "etag") for path in paths]
    assert finder.find(paths[0] + "x") is None
    assert store.requests.total() <= 15


@pytest.mark.parametrize(("stored", "asked"), [(nfd, str), (str, nfd)])
def test_the_other_unicode_form_costs_no_request_for_each_row(monkeypatch, stored, asked):
    paths = [f"gs://bucket/é/{n}/ü.wav" for n in range(2000)]
    store = CountingStore(map(stored, paths))
    monkeypatch.setattr(storage.Storage, "store", lambda self, path: store)
    finder = FileFinder()
    assert [finder.find(asked(path)).path for path in paths] == list(map(stored, paths))
    assert store.requests.total() <= 20
