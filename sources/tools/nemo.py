"""NeMo's tarred sets: `audio_<n>.tar`, and a manifest whose rows name a shard and a member."""

import functools
import posixpath
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from soundshard import storage
from soundshard.core.drops import rejected
from soundshard.sources.corpus import Corpus, SourceOptions
from soundshard.sources.folders.names import stem
from soundshard.sources.lines import file_name, read_lines
from soundshard.sources.tools.samples import Sample, first_object, open_samples
from soundshard.storage import Entry

_MANIFEST = "tarred_audio_manifest.json"
_SLICE = re.compile(r"-sub\d+$")
_MALFORMED = rejected("bad_row", "The line needs an audio_filepath and a shard_id. Mend it.")


def open_files(files: list[Entry], is_named: bool, options: SourceOptions) -> Iterator[Corpus]:
    for path, _, _ in files:
        if not is_named and posixpath.basename(path) != _MANIFEST:
            continue
        first, home = first_object(path), posixpath.dirname(path)
        if {"audio_filepath", "shard_id"} <= first.keys():
            folders = filter(None, (options.audio_root, home, posixpath.dirname(home)))
            folder = next((f for f in folders if storage.stat(_tar(f, first))), None)
            if folder or posixpath.basename(path) == _MANIFEST:
                samples = _samples(path, folder or home, options)
                yield open_samples(file_name(path), samples, options, {})


def _tar(folder: str, fields: dict[str, Any]) -> str:
    return storage.join(folder, f"audio_{fields['shard_id']}.tar")


def _samples(path: str, folder: str, options: SourceOptions) -> Iterator[Sample]:
    @functools.cache
    def members(tar: str) -> dict[str, str]:
        """By stem, since the manifest keeps the old suffix of audio that was converted."""
        return {stem(entry.path[len(tar) + 1 :]): entry.path for entry in storage.walk(tar, True)}

    for number, line in read_lines(path, options):
        origin = f"{file_name(path)}:{number}"
        if not line.strip():
            continue
        try:
            fields = msgspec.json.decode(line, type=dict[str, Any])
            tar, name = _tar(folder, fields), str(fields.pop("audio_filepath"))
        except (msgspec.DecodeError, KeyError, RecursionError):
            yield Sample(path, origin, origin, {}, drop=_MALFORMED)
            continue
        found = members(tar).get(stem(name)) or members(tar).get(_SLICE.sub("", stem(name)))
        yield Sample(found or f"{tar}/{name}", name, origin, fields)
