"""Audio with its fields in files beside it, `a.flac` and `a.json`, as WebDataset's tars hold it."""

import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

import msgspec

from soundshard import storage
from soundshard.core.drops import DropError, reject
from soundshard.core.row import Row
from soundshard.sources.folders import names
from soundshard.sources.folders.generic import grouped
from soundshard.sources.folders.layout import FolderCorpus, layout
from soundshard.sources.folders.tree import File, Folder
from soundshard.sources.tools.samples import ALREADY_CUT, Sample, open_samples

_FIELDS = {"txt": "text", "cls": "label"}
_TELLING_KEY = re.compile(rb'"(text|transcript(ion)?|sentence|labels?)"\s*:')
_HEAD_BYTES = 2**16


def _beside(audio: File, field: str) -> File | None:
    """WebDataset's key ends at the first dot, and other writers' at the last."""
    keys = (names.stem(audio.name), audio.name.partition(".")[0])
    return next(filter(None, (audio.folder.file(f"{key}.{field}") for key in keys)), None)


def _is_root(top: Folder) -> bool:
    if not top.holds(lambda name: name.endswith((".json", ".cls"))):
        return False
    clips, described = 0, []
    for audio in top.files_below(names.is_audio):
        clips += 1
        if file := _beside(audio, "cls") or _beside(audio, "json"):
            described.append((audio, file))
    if not described or 2 * len(described) < clips:
        return False
    audio, file = described[0]
    if file.name.endswith(".cls") or _beside(audio, "txt"):
        return True
    return _TELLING_KEY.search(storage.read(file.path, 0, _HEAD_BYTES)) is not None


def _sample(audio: File, split: str, corpus: FolderCorpus) -> Sample:
    sample = Sample(audio.take().path, audio.place, audio.place, {}, split)
    fields: dict[str, Any] = {}
    try:
        if file := _beside(audio, "json"):
            try:
                fields = msgspec.json.decode(_text(file, corpus), type=dict[str, Any])
            except (msgspec.DecodeError, RecursionError) as error:
                raise reject("bad_row", f"{file.place}: {error}. Mend it.") from None
        for field, role in _FIELDS.items():
            if file := _beside(audio, field):
                # A class has its name in the JSON, if anywhere, and only its number here.
                is_named = role == "label" and {"label", "labels"} & fields.keys()
                fields[field if is_named else role] = _text(file, corpus)
    except DropError as error:
        return sample._replace(drop=error.drop)
    # `soundshard export` escapes ids to make keys of them.
    if "split" in fields and fields.get("id") == urllib.parse.unquote(audio.name.partition(".")[0]):
        sample = sample._replace(id=fields["id"])
    return sample._replace(fields=fields)


def _text(file: File, corpus: FolderCorpus) -> str:
    return " ".join(corpus.transcript(file).values())


@layout(
    _is_root, "audio, each with a .json or .cls file", generic=names.is_audio, flags=("--column",)
)
def webdataset(corpus: FolderCorpus) -> Iterator[Row]:
    clips = grouped(corpus.top, names.is_audio)
    samples = corpus.map(lambda clip: _sample(clip[0], clip[1], corpus), clips)
    part = open_samples("the sidecars", samples, corpus.options, {**ALREADY_CUT, "id": ""})
    yield from part.rows
    corpus.notes += part.notes
    corpus.warnings += part.warnings
