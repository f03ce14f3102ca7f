"""Manifests and corpus folders, as streams of rows. docs/corpora.md describes the folders."""

import contextlib
import itertools

from soundshard import storage
from soundshard.configs import description as descriptions
from soundshard.configs.description import SHIPPED_NAMES, Description
from soundshard.core.errors import SoundshardError, UsageError, closest, quoted
from soundshard.processing.arrays.containers import mark_arrays
from soundshard.sources import packed, tools
from soundshard.sources.annotations.rows import open_annotation
from soundshard.sources.corpus import Corpus, SourceOptions
from soundshard.sources.folders import LAYOUTS, misfit, open_folder, open_layout
from soundshard.sources.folders.described import Described, Pattern
from soundshard.sources.folders.names import is_array, is_audio
from soundshard.sources.folders.tree import File, build_tree, lone_file
from soundshard.sources.lines import file_name
from soundshard.sources.manifest import open_manifest
from soundshard.sources.packed import in_reading_order
from soundshard.storage.archives.names import is_archive

__all__ = ["KINDS", "Corpus", "SourceOptions", "in_reading_order", "open_source"]

KINDS = ("manifest", *LAYOUTS, *SHIPPED_NAMES, *tools.KINDS)


def open_source(location: str, options: SourceOptions) -> Corpus:
    """Open the file or folder at an absolute path or URL. Its kind is detected unless given."""
    description = _description(options.kind) if options.kind else None
    root = packed.view_of_root(options.audio_root) if options.audio_root else None
    return packed.open_within(root, lambda: _open(location, options, description))


def _description(kind: str) -> Description | None:
    if kind in KINDS:
        return descriptions.shipped_descriptions().get(kind)
    if not kind.lower().endswith((".yaml", ".yml", ".json")):
        choices = f"{', '.join(KINDS)}, or a description's .yaml file.{closest(kind, KINDS)}"
        raise UsageError(f"--source-kind {quoted(kind)} is not one of {choices}")
    if not (entry := storage.stat(path := storage.absolute(kind))) or entry.size > 2**20:
        raise UsageError(f"--source-kind: {path} is absent, or is over 1 MiB.")
    return descriptions.parse_description(storage.read(path), file_name(path))


def _open(location: str, options: SourceOptions, description: Description | None) -> Corpus:
    entry = storage.stat(location)
    if entry and not is_archive(location):
        tool = tools.open_dataset(location, [entry], options)
        return tool or _open_file(lone_file(entry), options, description)
    if piece := entry and packed.later_piece(entry):
        return piece
    walk = iter([entry]) if entry else storage.walk(location)
    files, is_all = packed.until_audio(walk)
    view = None
    if is_all or options.kind in tools.KINDS:  # an archive, or a folder without loose audio
        files += walk
        if not entry and (tool := tools.open_dataset(location, files, options)):
            return tool
        if view := packed.view_of(location, files):
            files, is_all = packed.until_audio(walk := view.walk(location))
            real = [file._replace(path=view.real(file.path)) for file in files if is_all]
            if tool := tools.open_dataset(location, real, options):
                return tool
    top = build_tree(location, itertools.chain(files, walk))
    return packed.open_within(view, lambda: open_folder(top, options, description))


def _open_file(file: File, options: SourceOptions, description: Description | None) -> Corpus:
    path, kind = file.path, options.kind
    if path.endswith(".pkl"):
        raise UsageError(f"{path} is a pickle. For las features, name the folder it is in.")
    if kind not in ("manifest", *tools.KINDS) and (is_audio(file.name) or is_array(file.name)):
        return open_layout("flat" if is_audio(file.name) else "arrays", file.folder, [], options)
    if kind in (None, "annotations") and (cues := open_annotation(file, options)):
        return cues
    if kind and description and description.table:
        return _described(kind, description, file, options).open()
    if kind and kind != "manifest":
        raise misfit(path, kind, "that tool's files" if kind in tools.KINDS else "a folder")
    start = file.head()
    for name, it in () if kind else descriptions.shipped_descriptions().items():
        # A table is known by the words at its start or, where it has no header, by its path.
        has_words = it.known_by and all(word in start for word in it.known_by)
        if not has_words and not (it.line and Pattern(it.table).match(path)[0]):
            continue
        # A description that lists the audio itself would give a readable manifest's rows other ids.
        is_plain = options.audio_root and it.audio and _finds_its_files(path, options)
        if not is_plain and (described := _described(name, it, file, options)).is_confirmed():
            return described.open()
    corpus = open_manifest(path, options)
    corpus.rows = map(mark_arrays, corpus.rows, itertools.repeat(options.allow_pickle))
    return corpus


def _finds_its_files(path: str, options: SourceOptions) -> bool:
    with contextlib.suppress(SoundshardError):
        return any(row.stamp for row in itertools.islice(open_manifest(path, options).rows, 100))
    return False


def _described(kind: str, it: Description, table: File, options: SourceOptions) -> Described:
    root, fields = Pattern(it.table).match(table.path)
    root, folder = root or table.folder.path, table.folder.path
    if it.audio:
        top = build_tree(place := options.audio_root or root, storage.walk(place))
    else:
        top = build_tree(folder, storage.children(folder).files if it.classes else [])
    return Described(kind=kind, it=it, top=top, options=options, named_table=(table, root, fields))
