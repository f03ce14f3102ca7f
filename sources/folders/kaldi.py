"""Kaldi data folders: `wav.scp`, and optionally `segments`, `text` and `utt2spk`."""

import math
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from soundshard import storage
from soundshard.core.drops import Drop, rejected
from soundshard.core.errors import quoted
from soundshard.core.row import Row
from soundshard.core.unicode import nfc
from soundshard.sources.folders.layout import FolderCorpus, layout
from soundshard.sources.folders.tree import Folder
from soundshard.sources.lines import key_and_rest
from soundshard.sources.manifest.paths import PathResolver
from soundshard.sources.splits import is_subset_name, split_in_name

_SIDES = {"A": 0, "B": 1, "1": 0, "2": 1}
_COMMAND = "wav.scp gives a shell command, and commands are never run. Put the audio file's path "
_COMMAND += "there: most formats, SPHERE and FLAC among them, are read directly."


@layout(lambda folder: folder.file("wav.scp"), "a wav.scp", flags=("--audio-root",))
def kaldi(corpus: FolderCorpus) -> Iterator[Row]:
    def rows() -> Iterator[Row]:
        for root in corpus.roots:
            is_named = len(corpus.roots) > 1 or is_subset_name(root.name)
            split = nfc(root.name) if is_named else split_in_name(root.place)
            for row in _rows(root, corpus):
                row.split = split
                yield row

    corpus.transcribed = any(root.file("text") for root in corpus.roots)
    return rows()


def _rows(root: Folder, corpus: FolderCorpus) -> Iterator[Row]:
    def entries(name: str) -> Iterator[tuple[str, str, str]]:
        return ((origin, *key_and_rest(line)) for origin, line in corpus.lines(root.file(name)))

    def dropped(id: str, origin: str, drop: Drop) -> Row:
        return Row(id, f"{corpus.top.path}/{origin.rpartition(':')[0]}", origin, drop=drop)

    def table(name: str) -> dict[str, tuple[str, str]]:
        found: dict[str, tuple[str, str]] = {}
        for origin, key, value in entries(name):
            if (first := found.setdefault(key, (origin, value))[0]) != origin:
                drop = rejected("duplicate_id", f"{quoted(key)} is at {first} too. Delete one.")
                repeats.append(dropped(f"{key}@{origin.removeprefix(root.place)}", origin, drop))
        return found

    repeats: list[Row] = []
    recordings, texts, speakers, genders = map(table, ("wav.scp", "text", "utt2spk", "spk2gender"))
    paths = _resolver(root, corpus, [v for _, v in recordings.values() if not _why_not_a_path(v)])
    # Channels are for recordings that share a file. With a file each, a side is the whole file.
    sides: dict[str, dict[str, int]] = defaultdict(dict)
    for _, key, rest in entries("reco2file_and_channel"):
        if key in recordings and rest[-1:] in _SIDES:
            sides[recordings[key][1]][key] = _SIDES[rest[-1]]
    whole = ((origin, key, key) for key, (origin, _) in recordings.items())
    unused = set(recordings)
    for origin, key, rest in entries("segments") if root.file("segments") else whole:
        name, *times = nfc(rest).split() or [""]
        unused.discard(name)
        listed, path = recordings.get(name, (origin, ""))
        if name not in recordings:
            row = dropped(key, origin, rejected("missing", f"Add {quoted(name)} to wav.scp."))
        elif drop := _why_not_a_path(path):
            row = dropped(key, listed, drop)
        else:
            row, call = Row(key, "", origin), sides.get(path, {})
            row.channel = call.get(name) if len(set(call.values())) > 1 else None
            paths.attach(row, path := _normal(path), paths.find(path))
        _cut(row, times)
        row.text = " ".join(texts.pop(key, ("", ""))[1].split()) or None
        row.speaker = speakers.get(key, ("", ""))[1] or None
        if gender := genders.get(row.speaker or ""):
            row.columns = corpus.columns({"gender": gender[1]})
        yield row
    for name in unused:  # the corpus lists these and wants no part of them, so they are not strays
        if not _why_not_a_path(path := recordings[name][1]):
            paths.find(_normal(path))
    if unused:
        example = f"{len(unused):,}, such as {quoted(min(unused))}"
        corpus.notes.append(f"{root.place}wav.scp: recordings without a segment: {example}.")
    no_audio = rejected("missing", "This text has no audio. List it in segments or wav.scp.")
    yield from (dropped(key, origin, no_audio) for key, (origin, _) in texts.items())
    yield from repeats


def _resolver(root: Folder, corpus: FolderCorpus, values: list[str]) -> PathResolver:
    """Kaldi's tools run in the recipe's folder, which is usually two above this one."""
    paths, parent = corpus.paths(f"{root.path}/wav.scp"), posixpath.dirname(root.path)
    if not corpus.options.audio_root:
        bases = root.path, parent, posixpath.dirname(parent), os.getcwd()
        paths.roots = {base: "" for base in bases if ":" not in base[-2:]}
    paths.settle([_normal(value) for value in values[:1000]])
    if paths.root and not corpus.options.audio_root:
        where = f"are taken from {paths.root}; --audio-root names another folder"
        corpus.notes.append(f"Relative paths in {root.place}wav.scp {where}.")
    return paths


def _normal(path: str) -> str:
    return posixpath.normpath(os.path.expanduser(path)) if storage.is_local(path) else path


def _why_not_a_path(value: str) -> Drop | None:
    if value.endswith("|"):
        return rejected("command", _COMMAND)
    if re.search(r"\.ark:\d+$", value):
        return rejected("unsupported", "It is in a Kaldi archive. Extract the audio with wav-copy.")
    return None if value else rejected("bad_row", "The line has no path. Add one.")


def _cut(row: Row, fields: list[str]) -> None:
    """Apply a segment's start, its end (-1 for the recording's) and its channel, if it has one."""
    try:
        start, end = map(float, fields[:2])
        (channel,) = map(int, fields[2:]) if fields[2:] else [row.channel]
        is_range = 0 <= start < math.inf and (end == -1 or start < end < math.inf)
    except ValueError:
        is_range = False
    if is_range and (channel or 0) in range(2**16):
        row.offset, row.channel = start, channel
        row.duration = None if end == -1 else round(end - start, 9)
    elif fields:
        message = f"{quoted(' '.join(fields))} is not a start and a later end, in seconds. Mend it."
        row.drop = row.drop or rejected("bad_row", message)
