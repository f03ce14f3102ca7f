"""Folders of audio, perhaps with texts beside it, or of arrays. Names give splits and classes."""

import re
from collections.abc import Iterator

from soundshard.core.row import Row
from soundshard.core.unicode import nfc
from soundshard.processing.arrays.containers import mark_arrays
from soundshard.sources.folders.layout import FolderCorpus, layout
from soundshard.sources.folders.names import is_array, is_audio, is_split, is_text, stem
from soundshard.sources.folders.tree import File, Folder, NameTest

# An only folder of such a name says what its files are, not which class they are of.
_CONTAINER = r"(?i)(array|audio|clip|feat|feature|file|recording|sample|sound|wav)s?"
_CONTAINER += "|data|dataset|raw|flac|mp3|ogg|np[yz]"


def grouped(top: Folder, wanted: NameTest) -> Iterator[tuple[File, str, str]]:
    """Each wanted file with its split and its class."""
    ahead, own_split = [(top, "", "")], top.name if is_split(top.name) else ""
    while ahead:
        folder, split, label = ahead.pop()
        yield from ((file, split or own_split, label) for file in folder.files(wanted))
        children = [child for child in folder.folders.values() if child.holds(wanted)]
        is_splitting = not split and are_splits(children)
        for child in reversed(children):
            # An only folder may well be a class: a small test set has few.
            is_above_all = not split and not any(child.files(wanted))
            wraps = len(children) == 1 and (is_above_all or re.fullmatch(_CONTAINER, child.name))
            named = "" if is_splitting or wraps else nfc(child.name)
            ahead.append((child, nfc(child.name) if is_splitting else split, label or named))


def are_splits(folders: list[Folder]) -> bool:
    """One `train` among `bus` and `car` is a vehicle."""
    named = sum(bool(is_split(folder.name)) for folder in folders)
    return named > 1 or named == len(folders)


def _rows(corpus: FolderCorpus, wanted: NameTest, is_labelled: bool) -> Iterator[Row]:
    loose, example, has_classes = 0, "", False
    for file, split, label in grouped(corpus.top, wanted):
        row = file.row()
        row.split, row.labels = split, (label,) if is_labelled and label else ()
        if not label:
            loose, example = loose + 1, example or file.place
        has_classes |= bool(row.labels)
        yield row
    if has_classes and loose:
        corpus.notes.append(f"Files in no class folder have no label: {loose:,}, as {example}.")


def _has_classes(top: Folder) -> bool:
    return any(label for _, _, label in grouped(top, is_audio))


@layout(_has_classes, "audio in a folder for each class", generic=is_audio)
def class_folders(corpus: FolderCorpus) -> Iterator[Row]:
    return _rows(corpus, is_audio, is_labelled=True)


@layout(lambda top: top.holds(is_audio), "audio files", generic=is_audio)
def flat(corpus: FolderCorpus) -> Iterator[Row]:
    return _rows(corpus, is_audio, is_labelled=False)


@layout(lambda top: top.holds(is_array), ".npy or .npz files", generic=is_array)
def arrays(corpus: FolderCorpus) -> Iterator[Row]:
    return (mark_arrays(row, corpus.options.allow_pickle) for row in _rows(corpus, is_array, True))


def text_beside(folder: Folder, audio: str) -> File | None:
    names = f"{stem(audio)}.txt", f"{stem(audio)}.TXT", f"{audio}.txt"
    return next(filter(None, map(folder.file, names)), None)


def _is_transcribed(top: Folder) -> bool:
    """A few descriptions among many clips do not make a transcribed corpus."""
    clips = top.files_below(is_audio) if top.holds(is_text) else ()
    has_text = [bool(text_beside(clip.folder, clip.name)) for clip in clips]
    return 2 * sum(has_text) >= len(has_text) > 0


@layout(_is_transcribed, "audio, each with a .txt file", transcribed=True, generic=is_audio)
def text_files(corpus: FolderCorpus) -> Iterator[Row]:
    def read(clip: File) -> Row:
        row = corpus.with_text(clip.row(), text_beside(clip.folder, clip.name))
        row.split = splits[clip.folder]
        return row

    found = grouped(corpus.top, lambda name: is_audio(name) or is_text(name))
    splits = {file.folder: split for file, split, _ in found}
    yield from corpus.map(read, (clip for folder in splits for clip in folder.files(is_audio)))
    for folder, split in splits.items():
        for row in texts_without_audio(folder):
            row.split = split
            yield row


def texts_without_audio(folder: Folder) -> Iterator[Row]:
    """Call this once the folder's audio has taken its transcripts."""
    suffix = next((f.name.removeprefix(stem(f.name)) for f in folder.files(is_audio)), ".wav")
    for text in (file for file in folder.untaken() if is_text(file.name)):
        text.take()
        yield folder.missing(stem(text.name) + suffix * (not is_audio(stem(text.name))), text.place)
