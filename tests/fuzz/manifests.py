"""Fuzz the readers of manifests, label maps and recipes. Needs atheris; CI does not run it.

python -m tests.fuzz.manifests CORPUS_FOLDER -max_total_time=600
"""

import inspect
import sys
import tempfile
from pathlib import Path
from unittest import mock

import msgspec

from soundshard import storage
from soundshard.configs.loader import for_split, load_recipe
from soundshard.configs.recipe import Limits
from soundshard.core.errors import SoundshardError
from soundshard.sources.corpus import SourceOptions
from soundshard.sources.labels import label_splitter, read_label_map
from soundshard.sources.manifest import open_manifest
from soundshard.storage.local import LocalStore

SEEDS = [
    b'Title\npath,label,text,offset,end,channel\na.wav,"x,y","one\n""two""",1.5,0:02,0\n',
    b'client_id\tpath\tsentence\ns\ta\t"Go\ns\ta.wav\tstop"\n',
    b"file;start;duration;labels;\r\n.\\a.wav;1,234;2 s;['a', 'b'];\r\n",
    b"LJ001-0001|a|b\n",
    b"a.wav\n../b.wav\n",
    "path,text\na.wav,é\n".encode("utf-16"),
    b'{"audio_filepath": "a.wav", "text_filepath": "a.wav", "offset": 1, "labels": ["\\u00e9"]}\n',
    b'[\n{"audio": {"path": "a.wav"}, "id": 1.0, "x": [null]}, "a.wav"]',
    b'{"id2label": {"0": "a", "1": "b"}}',
    b'index,mid,display_name\n0,/m/1,"a, b"\n',
    b"extends: log-mel\nfit: &a {seconds: 1, short: pad}\nsplits:\n  t*: {fit: {<<: *a}}\n",
    b"text:\n  vocabulary: v.json\n  normalize: [lower, {replace: a, by: b}]\n",
    b"features: {kind: custom, function: 'a:b', options: {n: 1e3}}\nlimits: {line_bytes: 1MB}",
    b"splits.train.filter.max_seconds=3\noutput.keep_columns=[a, b]\nfeatures={kind: mfcc}",
]


class Confined(LocalStore):
    """Whatever path or URL an input names, nothing exists outside one folder."""

    def __init__(self, folder):
        self._folder = f"{folder}/"

    def for_path(self, path):
        return self

    def _holds(self, path):
        return path.startswith(self._folder) and ".." not in path

    def stat(self, path):
        return super().stat(path) if self._holds(path) else None

    def children(self, folder):
        return super().children(folder) if self._holds(f"{folder}/") else storage.Listing([], [])

    def walk(self, folder, hidden=False):
        return iter(())


def read_everything(data, folder):
    """Each reader must give a result that JSON can hold, or a SoundshardError that prints."""
    path = folder / "input"
    path.write_bytes(data)
    with mock.patch.object(storage, "_store", Confined(folder).for_path):
        for read in _manifest, _label_map, _recipe, _overrides:
            try:
                msgspec.json.encode(read(path))
            except SoundshardError as error:
                str(error).encode()


def _manifest(path):
    size = path.stat().st_size
    options = SourceOptions(
        columns={"path": "1", "label": "2"} if size % 7 == 0 else {},
        wanted_columns=("x",) if size % 11 == 0 else (),
        split_labels=label_splitter(",", ["a, b"]),
        limits=Limits(line_bytes=1024),
    )
    corpus = open_manifest(str(path), options)
    return list(corpus.rows), corpus.notes


def _label_map(path):
    return read_label_map(str(path))


def _recipe(path):
    return for_split(load_recipe(path, read=lambda _: path.read_bytes()), "train").model_dump_json()


def _overrides(path):
    arguments = path.read_bytes().decode(errors="surrogateescape").split("\n")[:4]
    return for_split(load_recipe({}, arguments), "train").model_dump_json()


def main():
    import atheris

    import soundshard.sources.manifest.parquet  # noqa: F401

    for name, module in list(sys.modules.items()):
        if name.startswith("soundshard."):
            for function in set(_functions(module)):
                atheris.instrument_func(function)
    corpus = Path(sys.argv[1])
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(SEEDS):
        (corpus / f"seed-{number}").write_bytes(seed)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.wav").write_bytes(b"audio")
        atheris.Setup(sys.argv, lambda data: read_everything(data, Path(folder)))
        atheris.Fuzz()


def _functions(module):
    for value in [*vars(module).values()]:
        for member in [*vars(value).values()] if isinstance(value, type) else [value]:
            if inspect.isfunction(member) and member.__module__ == module.__name__:
                yield member


if __name__ == "__main__":
    main()
