"""Audio with its fields in files beside it, `a.flac` and `a.json`, as WebDataset's tars hold it."""

import bisect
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
from soundshard.sources.json_text import decode_json
from soundshard.sources.tools.samples import ALREADY_CUT, TARGET_KEYS, Sample, open_samples

_FIELDS = {"txt": "text", "cls": "label"}
# Libri-Light's sidecars have neither text nor label, and are known by the last two keys.
_KNOWN_KEYS = "|".join((*TARGET_KEYS, "book_meta", "voice_activity"))
_KNOWN_KEY = re.compile(rf'"({_KNOWN_KEYS})"\s*:'.encode(), re.IGNORECASE)
# How `soundshard export` starts each JSON file, also where a record has no text and no label.
_EXPORTED = re.compile(rb'\{"id":"(?:[^"\\]|\\.)*","split":"')
_HEAD_BYTES = 2**16


def _beside(audio: File, field: str) -> File | None:
    """WebDataset's key ends at the first dot, and other writers' at the last."""
    keys = (names.stem(audio.name), audio.name.partition(".")[0])
    endings = (field, field.upper()) if audio.name[-3:].isupper() else (field,)  # A.WAV, A.JSON
    found = (audio.folder.file(f"{key}.{ending}") for key in keys for ending in endings)
    return next(filter(None, found), None)


def first_sidecar(top: Folder) -> tuple[File, File] | None:
    """A clip and its .json or .cls file, if at least half of the clips have one."""
    if not top.holds(lambda name: name.endswith((".json", ".cls", ".JSON", ".CLS"))):
        return None
    clips, with_sidecar, first = 0, 0, None
    for audio in top.files_below(names.is_audio):
        clips += 1
        if file := _beside(audio, "cls") or _beside(audio, "json"):
            with_sidecar += 1
            first = first or (audio, file)
    return first if 2 * with_sidecar >= clips else None


def _is_root(top: Folder) -> bool:
    """Sidecars that give no text or label would only take the labels from class folders."""
    if not (found := first_sidecar(top)):
        return False
    audio, file = found
    if names.suffix(file.name) == ".cls" or _beside(audio, "txt"):
        return True
    head = storage.read(file.path, 0, _HEAD_BYTES)
    return bool(_KNOWN_KEY.search(head) or _EXPORTED.match(head))


def _sample(audio: File, split: str, corpus: FolderCorpus) -> Sample:
    sample = Sample(audio.take().path, audio.place, audio.place, {}, split)
    fields: dict[str, Any] = {}
    for sidecar in filter(None, (_beside(audio, field) for field in ("json", *_FIELDS))):
        sidecar.take()  # also those that a fault in an earlier one keeps us from reading
    try:
        if file := _beside(audio, "json"):
            try:
                fields = decode_json(_text(file, corpus), dict[str, Any])
            except msgspec.DecodeError as error:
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
        # Its label is one whole name, such as "Inside, small room". A list is never split further.
        if "cls" in fields and isinstance(fields.get("label"), str):
            fields["label"] = [fields["label"]]
    return sample._replace(fields=fields)


def _text(file: File, corpus: FolderCorpus) -> str:
    return " ".join(corpus.transcript(file).values())


def _is_audio_or_sidecar(file: File) -> bool:
    key, _, field = file.name.rpartition(".")
    if field.lower() in ("json", *_FIELDS):
        # Names are sorted, so the files of one key are neighbours.
        folder, start = file.folder, bisect.bisect_left(file.folder.names, f"{key}.")
        end = bisect.bisect_left(folder.names, f"{key}/")
        may_be_respelt = not key.isascii()  # its audio may be named in another Unicode form
        return may_be_respelt or any(map(names.is_audio, folder.names[start:end]))
    return names.is_audio(file.name)


@layout(
    _is_root,
    "audio, each with a .json or .cls file",
    generic=names.is_audio,
    reads=_is_audio_or_sidecar,
    flags=("--column",),
)
def webdataset(corpus: FolderCorpus) -> Iterator[Row]:
    clips = grouped(corpus.top, names.is_audio)
    samples = corpus.map(lambda clip: _sample(clip[0], clip[1], corpus), clips)
    part = open_samples("the sidecars", samples, corpus.options, {**ALREADY_CUT, "id": ""})
    yield from part.rows
    corpus.notes += part.notes
    corpus.warnings += part.warnings
