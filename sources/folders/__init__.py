"""Corpus folders. A corpus is a description in configs/corpora or, if it needs logic, a layout."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from soundshard.configs.description import Description, shipped_descriptions
from soundshard.core.errors import UsageError, listed, printable
from soundshard.core.row import Row
from soundshard.sources.annotations.rows import annotations
from soundshard.sources.corpus import Corpus, SourceOptions
from soundshard.sources.files import reject_invalid_name
from soundshard.sources.folders import generic, kaldi, las, leftovers, speech, tagged
from soundshard.sources.folders.described import Described
from soundshard.sources.folders.layout import FolderCorpus
from soundshard.sources.folders.tree import Folder
from soundshard.sources.manifest.columns import chosen_columns
from soundshard.sources.tools.webdataset import webdataset

# Where two layouts fit one folder, the earlier wins.
LAYOUTS = {
    "librispeech": speech.librispeech,
    "timit": speech.timit,
    "magnatagatune": tagged.magnatagatune,
    "dcase2017": tagged.dcase2017,
    "speech-commands": tagged.speech_commands,
    "voxforge": speech.voxforge,
    "common-voice": speech.common_voice,
    "ljspeech": speech.ljspeech,
    "kaldi": kaldi.kaldi,
    "las-features": las.las_features,
    "annotations": annotations,
    "webdataset": webdataset,
    "text-files": generic.text_files,
    "class-folders": generic.class_folders,
    "flat": generic.flat,
    "arrays": generic.arrays,
}


def open_folder(top: Folder, options: SourceOptions, description: Description | None) -> Corpus:
    """`description` is the one that --source-kind names."""
    if not top.holds(bool):
        raise leftovers.nothing_to_read(top.path or "/", top)
    if not (kind := options.kind):
        return _detect(top, options)
    if description:
        if (corpus := Described(kind=kind, it=description, top=top, options=options)).has_files():
            return _finished(corpus.open())
        raise misfit(top.path, kind, description.table or description.audio)
    if not (layout := LAYOUTS.get(kind)):
        raise misfit(top.path, kind, "a file" if kind == "manifest" else "that tool's files")
    roots = [top] if layout.generic else _roots(top, [kind])[kind]
    if not roots or not top.holds(layout.generic or bool):
        raise misfit(top.path, kind, layout.expects)
    return open_layout(kind, top, roots, options)


def misfit(location: str, kind: str, needs: str) -> UsageError:
    problem = f"{location} does not fit --source-kind {kind}, which needs {needs}."
    return UsageError(f"{problem} Name another source, or leave the flag out.")


def _detect(top: Folder, options: SourceOptions) -> Corpus:
    found = _roots(top, [kind for kind, layout in LAYOUTS.items() if not layout.generic])
    if len(found) > 1:
        found.pop("las-features", None)  # features that were made from a corpus often lie beside it
    described = [] if found else _descriptions(top, options)
    places = [f"{kind}: {roots[0].place or './'}" for kind, roots in found.items()]
    places += [f"{it.kind}: {it.tables[0][0].place if it.tables else './'}" for it in described]
    if len(places) > 1:
        remedy = "Name each folder as a source of its own, or choose with --source-kind."
        raise UsageError(f"{top.path} holds corpora of several kinds. {remedy}\n{listed(places)}")
    if described:
        return _finished(described[0].open())
    for kind in found or (kind for kind, it in LAYOUTS.items() if it.generic and it.is_root(top)):
        corpus = open_layout(kind, top, found.get(kind, [top]), options)
        if kind in ("class-folders", "flat"):
            corpus.doubt = leftovers.unused_evidence(top, kind, corpus.warnings)
        return corpus
    raise leftovers.nothing_to_read(top.path, top)


def _roots(top: Folder, kinds: Iterable[str]) -> dict[str, list[Folder]]:
    found, folders = defaultdict(list), [top]
    while folders:
        folder = folders.pop()
        if kind := next((kind for kind in kinds if LAYOUTS[kind].is_root(folder)), None):
            found[kind].append(folder)
        else:
            folders += reversed(folder.folders.values())
    return found


def _descriptions(top: Folder, options: SourceOptions) -> list[Described]:
    known = shipped_descriptions().items()
    shipped = (Described(kind=kind, it=it, top=top, options=options) for kind, it in known)
    found, columns = list(filter(Described.is_confirmed, shipped)), chosen_columns(options)
    # Class folders keep their labels where a metadata.csv gives none.
    if [it.kind for it in found] == ["audiofolder"] and not columns:
        is_bare = leftovers.has_only_a_path(found[0].tables[0][0])
        return [] if is_bare and generic.class_folders.is_root(top) else found
    # For a folder, --column path= is the pattern of the audio, and text= may be that of files.
    if found or not re.search("[{*]", audio := columns.pop("path", "")):
        return found
    texts = columns.pop("text") if re.search(r"\}.*\.\w+$", columns.get("text", "")) else ""
    it = Description(audio=audio, transcript=texts)
    own = Described(kind="described", it=it, top=top, options=options.with_columns(columns))
    return [own] if own.has_files() else []


def open_layout(kind: str, top: Folder, roots: list[Folder], options: SourceOptions) -> Corpus:
    corpus, layout = FolderCorpus(kind=kind, top=top, roots=roots, options=options), LAYOUTS[kind]
    corpus.ignores = tuple({"--column", "--delimiter", "--audio-root"}.difference(layout.flags))
    corpus.transcribed = layout.transcribed
    corpus.rows = layout.read(corpus)
    return _finished(corpus)


def _finished(corpus: FolderCorpus) -> Corpus:
    def then_leftovers(rows: Iterator[Row]) -> Iterator[Row]:
        yield from map(reject_invalid_name, rows)
        for sort, note in leftovers.leftover_notes(corpus.top, corpus.kind).items():
            # A pattern that is slightly off leaves audio out, where a layout knows its corpus.
            is_warning = sort == "audio" and corpus.kind not in LAYOUTS
            (corpus.warnings if is_warning else corpus.notes).append(note)
        corpus.notes[:] = map(printable, corpus.notes)

    corpus.rows = then_leftovers(corpus.rows)
    return corpus
