"""Every file of a source is used, harmless or ignored. Any other file stops the run.

`FileFilter` takes the ignored files out of a listing before anything looks at it. A reader then
calls `File.take` on each file that it uses, and `check_all_used` looks at what is left.
"""

import functools
import os
import posixpath
from collections.abc import Iterable, Iterator

from soundshard import storage
from soundshard.configs.description import Description
from soundshard.core.errors import printable
from soundshard.core.words import count
from soundshard.dataset.interop import FIXED_NAMES
from soundshard.dataset.model import DATASET, FILTERED, INDEX, LABEL_MAP, REJECTS
from soundshard.sources.advice import unused_files_error
from soundshard.sources.corpus import Corpus, SourceOptions
from soundshard.sources.folders import names
from soundshard.sources.folders.tree import File, FileTest, Folder
from soundshard.sources.globs import Globs
from soundshard.storage import Entry
from soundshard.storage.archives.view import View

_DATASET_FILES = {DATASET, INDEX, REJECTS, FILTERED, LABEL_MAP, *FIXED_NAMES}


class FileFilter:
    """Removes from a source's listing what is no part of the source."""

    def __init__(self, location: str, options: SourceOptions) -> None:
        self._location = location
        self._globs = Globs(options.ignore, location)
        self._outputs = _paths_within(location, options.run_outputs)
        self._ignored = 0
        self._broken_links: list[str] = []

    def kept(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        has_patterns = bool(self._globs)
        for entry in entries:
            if entry.path.startswith(self._outputs):
                continue
            if has_patterns and entry.path != self._location and self._globs.match(entry.path):
                self._ignored += 1
            elif entry.stamp or names.is_audio(entry.path) or names.is_array(entry.path):
                yield entry  # a broken link to a clip becomes a rejected row
            else:
                self._broken_links.append(entry.path)

    def report(self, corpus: Corpus) -> None:
        if self._ignored:
            corpus.notes.append(f"Ignored, as asked: {count(self._ignored, 'file')}.")
        links = [path for path in self._broken_links if not names.is_harmless(path)]
        if links:
            corpus.warnings.append(
                printable(f"Left out {count(len(links), 'broken link')}, such as {links[0]}.")
            )


def check_all_used(
    top: Folder,
    corpus: Corpus,
    options: SourceOptions,
    view: View | None,
    still_to_read: FileTest | None = None,
) -> None:
    """Stop at files that no reader has taken. Those that pass `still_to_read` are not judged."""
    left = _files_left(top, corpus, options, still_to_read)
    unused, allowed_clips, example = [], 0, ""
    for file, is_allowed in left:
        if not is_allowed:
            unused.append(file)
        elif names.is_audio(file.name):
            allowed_clips, example = allowed_clips + 1, example or file.place
    if unused:
        raise unused_files_error(top, corpus.kind, unused, view, still_to_read)
    if allowed_clips:
        clips = count(allowed_clips, "audio file")
        corpus.notes.append(printable(f"Left out, as expected: {clips}, such as {example}."))


def has_unused_files(
    top: Folder, corpus: Corpus, options: SourceOptions, still_to_read: FileTest | None = None
) -> bool:
    """Whether `check_all_used` would stop the run if the rows ended here."""
    left = _files_left(top, corpus, options, still_to_read)
    return not all(is_allowed for _, is_allowed in left)


def _files_left(
    top: Folder, corpus: Corpus, options: SourceOptions, still_to_read: FileTest | None
) -> Iterator[tuple[File, bool]]:
    """Each file that is neither taken nor harmless, and whether it may stay unused."""
    description = corpus.description or Description(layout=corpus.kind)
    allowed = Globs(description.may_be_unused, top.path)
    inputs = functools.cache(lambda: _paths_within(top.path, options.run_inputs))
    is_output = _resolved(top.path) in map(_resolved, options.run_outputs)
    for file in _untaken(top, is_output):
        if (still_to_read and still_to_read(file)) or _is_harmless(file):
            continue
        if allowed.match(file.path):
            yield file, True
        elif not f"{file.path}/".startswith(inputs()):
            yield file, False


def _untaken(folder: Folder, is_in_output: bool) -> Iterator[File]:
    """Without the files of datasets, since people often build into the corpus's folder."""
    is_in_output = is_in_output or bool(folder.file(DATASET) and folder.file(INDEX))
    for file in folder.untaken():
        if not (is_in_output and _may_be_of_a_dataset(file)):
            yield file
    for child in folder.folders.values():
        yield from _untaken(child, is_in_output)


def _may_be_of_a_dataset(file: File) -> bool:
    is_vocabulary = any(name.startswith("vocabulary") for name in (file.name, file.folder.name))
    return file.name in _DATASET_FILES or ".tfrecord" in file.name or is_vocabulary


def _is_harmless(file: File) -> bool:
    if names.is_audio(file.name) or names.is_archive(file.name):
        return False  # not even an empty one, which is a failed download
    return file.size == 0 or names.is_harmless(file.name)


def _paths_within(source: str, paths: Iterable[str]) -> tuple[str, ...]:
    """Those paths that lie inside the source, as its listing spells them, with a final slash."""
    real_source, found = _resolved(source).rstrip("/"), []
    for path in paths:
        if path.startswith(f"{source}/"):
            found.append(f"{path}/")
        elif (real := _resolved(path)).startswith(f"{real_source}/"):
            found.append(posixpath.join(source, real[len(real_source) + 1 :], ""))
    return tuple(found)


def _resolved(path: str) -> str:
    return os.path.realpath(path) if storage.is_local(path) else path
