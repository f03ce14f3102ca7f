"""Folders of audio, perhaps with texts beside it, or of arrays. Names give splits and classes."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from soundshard.core.errors import SoundshardError, printable
from soundshard.core.row import Row
from soundshard.core.unicode import nfc
from soundshard.processing.arrays.containers import mark_arrays
from soundshard.sources.folders.layout import FolderCorpus, layout
from soundshard.sources.folders.names import is_array, is_audio, is_text, stem
from soundshard.sources.folders.tree import File, Folder, NameTest, named
from soundshard.sources.splits import (
    classes_among,
    has_run_together_split,
    is_split_word,
    is_subset_name,
    split_in_name,
    split_word_in,
    subject_of,
)

# An only folder of such a name says what its files are, not which class they are of.
_CONTAINER = re.compile(
    r"(array|audio|clip|feat|feature|file|recording|sample|sound|wav)s?"
    r"|data|dataset|raw|flac|mp3|ogg|np[yz]",
    re.IGNORECASE,
)


class _Group(NamedTuple):
    """A folder, with what its name and those of the folders above it say about its files."""

    folder: Folder
    split: str = ""
    label: str = ""
    is_split_final: bool = False  # if not, folders further down may still be splits


def grouped(top: Folder, wanted: NameTest) -> Iterator[tuple[File, str, str]]:
    """Each wanted file with its split and its class."""
    own_split = top.name if is_split_word(top.name) else ""
    has_named_files = not own_split and _files_name_splits(top, wanted)
    for group, _ in _groups(top, wanted):
        for file in group.folder.files(wanted):
            split = group.split or (
                _split_of_file(file.name, group.folder) if has_named_files else own_split
            )
            yield file, split, group.label


def _files_name_splits(top: Folder, wanted: NameTest) -> bool:
    """Whether most clips are named like train_1.wav and test_1.wav. A few such mean nothing."""
    splits: Counter[str] = Counter()
    for folder in top.descend():
        if split_in_name("/".join(folder.names)):
            splits.update(_split_of_file(name, folder) for name in filter(wanted, folder.names))
    del splits[""]
    return len(splits) > 1 and 2 * splits.total() > sum(1 for _ in top.files_below(wanted))


def _split_of_file(name: str, folder: Folder) -> str:
    """In `test_tone/test_tone_1.wav`, the file's name only repeats its class."""
    return split_in_name(name.replace(folder.name, "") if subject_of(folder.name) else name)


def _groups(top: Folder, wanted: NameTest) -> Iterator[tuple[_Group, list[Folder]]]:
    """Each folder that has wanted files in or below it, with its children that do too."""
    ahead = [_Group(top)]
    while ahead:
        group = ahead.pop()
        children = [child for child in group.folder.folders.values() if child.holds(wanted)]
        yield group, children
        ahead += reversed(list(_child_groups(group, children, wanted)))


def _child_groups(parent: _Group, children: list[Folder], wanted: NameTest) -> Iterator[_Group]:
    if not parent.is_split_final and are_splits(children):
        # Beside `train` and `test`, a folder `holdout` is a split too.
        keeps_names = sum(is_split_word(child.name) for child in children) > 1
        for child in children:
            is_name_kept = keeps_names or is_split_word(child.name)
            split = nfc(child.name) if is_name_kept else split_in_name(child.name)
            yield _Group(child, split, parent.label, is_split_final=True)
        return
    have_one_split = (
        not parent.is_split_final
        and all(_may_be_split(child, parent) for child in children)
        and len({split_in_name(child.name) for child in children}) == 1
    )
    for child in children:
        # An only folder may well be a class, because a small test set has few.
        only_wraps = len(children) == 1 and (
            have_one_split
            or _CONTAINER.fullmatch(child.name)
            or not (parent.is_split_final or any(child.files(wanted)))
        )
        split = split_in_name(child.name) if have_one_split else parent.split
        label = parent.label or ("" if only_wraps else nfc(child.name))
        yield _Group(child, split, label, parent.is_split_final)


def _may_be_split(folder: Folder, parent: _Group) -> bool:
    """Within a class, folders are often called by random ids, which may hold a split's word."""
    return is_subset_name(folder.name) if parent.label else bool(split_in_name(folder.name))


def are_splits(folders: list[Folder]) -> bool:
    """Whether sibling folders are splits. One `train` among `bus` and `car` is a vehicle."""
    bare_words = sum(is_split_word(folder.name) for folder in folders)
    if bare_words > 1 or bare_words == len(folders):
        return True
    splits = {split_in_name(folder.name) for folder in folders}
    return len(splits) > 1 and "" not in splits and not _may_all_be_classes(folders)


def _may_all_be_classes(folders: list[Folder]) -> bool:
    """As `train_horn` and `test_tone` may: each has its own subject, and clips without texts."""
    subjects = {subject_of(folder.name) for folder in folders} - {frozenset()}
    if len(subjects) < len(folders) or any(folder.holds(is_text) for folder in folders):
        return False
    return all(map(_holds_clips_itself, folders))


def _holds_clips_itself(folder: Folder) -> bool:
    return any(folder.files(_is_clip))


def _is_clip(name: str) -> bool:
    return is_audio(name) or is_array(name)


def check_split_folders(top: Folder, layout_name: str) -> None:
    """Stop at a folder that may be a split and was not taken for one, as `test` beside `data`."""
    has_classes = layout_name in ("class-folders", "arrays")
    for group, children in _groups(top, _is_clip):
        if group.is_split_final or are_splits(children):
            continue
        run_together = [child for child in children if has_run_together_split(child.name)]
        if len(run_together) > 1:
            raise _split_or_class_error(top, run_together[0], run_together[1:], layout_name)
        if len({split_in_name(child.name) for child in children}) < 2:
            continue
        classes = classes_among([child.name for child in children])
        for child in children:
            # `train` is the default split, so a folder of that name loses nothing as a class.
            is_class = child.name in classes and (
                split_word_in(child.name) == "train" or (has_classes and _holds_clips_itself(child))
            )
            if _may_be_split(child, group) and not is_class:
                siblings = [other for other in children if other is not child]
                raise _split_or_class_error(top, child, siblings, layout_name)


def _split_or_class_error(
    top: Folder, folder: Folder, siblings: list[Folder], layout_name: str
) -> SoundshardError:
    unnamed = next((other for other in siblings if not split_in_name(other.name)), None)
    if unnamed and split_in_name(folder.name):
        problem = f"{folder.place} is named like a split, but {unnamed.place} is not."
    else:
        problem = f"{folder.place} and {siblings[0].place} may be splits or classes."
    remedies = ["If they are splits, name each as SPLIT=SOURCE."]
    if layout_name == "class-folders":
        remedies.append("If they are classes, pass --source-kind class-folders.")
    remedies.append("If all of it is for training, write train=SOURCE.")
    return SoundshardError(printable(f"{top.path}: {problem} {' '.join(remedies)}"))


def _rows(corpus: FolderCorpus, wanted: NameTest, is_labelled: bool) -> Iterator[Row]:
    unlabelled, example, has_classes = 0, "", False
    for file, split, label in grouped(corpus.top, wanted):
        row = file.row()
        row.split = split
        if not label:
            unlabelled, example = unlabelled + 1, example or file.place
        elif is_labelled:
            row.labels, has_classes = (label,), True
        yield row
    if has_classes and unlabelled:
        corpus.notes.append(
            f"Files in no class folder have no label: {unlabelled:,}, as {example}."
        )


def _has_classes(top: Folder) -> bool:
    return any(group.label for group, _ in _groups(top, is_audio))


@layout(_has_classes, "audio in a folder for each class", generic=is_audio, reads=named(is_audio))
def class_folders(corpus: FolderCorpus) -> Iterator[Row]:
    return _rows(corpus, is_audio, is_labelled=True)


@layout(lambda top: top.holds(is_audio), "audio files", generic=is_audio, reads=named(is_audio))
def flat(corpus: FolderCorpus) -> Iterator[Row]:
    return _rows(corpus, is_audio, is_labelled=False)


@layout(
    lambda top: top.holds(is_array), ".npy or .npz files", generic=is_array, reads=named(is_array)
)
def arrays(corpus: FolderCorpus) -> Iterator[Row]:
    rows = _rows(corpus, is_array, is_labelled=True)
    return (mark_arrays(row, corpus.options.allow_pickle) for row in rows)


def text_beside(folder: Folder, audio: str) -> File | None:
    """The transcript of the audio file with this name."""
    names = f"{stem(audio)}.txt", f"{stem(audio)}.TXT", f"{audio}.txt"
    return next(filter(None, map(folder.file, names)), None)


def _is_transcribed(top: Folder) -> bool:
    """A few text files among many clips do not make a transcribed corpus."""
    if not top.holds(is_text):
        return False
    has_text = [bool(text_beside(clip.folder, clip.name)) for clip in top.files_below(is_audio)]
    return 2 * sum(has_text) >= len(has_text) > 0


def _is_audio_or_text(name: str) -> bool:
    return is_audio(name) or is_text(name)


@layout(
    _is_transcribed,
    "audio, each with a .txt file",
    transcribed=True,
    generic=is_audio,
    reads=named(_is_audio_or_text),
)
def text_files(corpus: FolderCorpus) -> Iterator[Row]:
    def read(found: tuple[File, str, str]) -> Row:
        clip, split, _ = found
        row = corpus.with_text(clip.row(), text_beside(clip.folder, clip.name))
        row.split = split
        return row

    files = grouped(corpus.top, _is_audio_or_text)
    yield from corpus.map(read, (found for found in files if is_audio(found[0].name)))
    # A folder that has lost all its audio still has a split, so the texts count here too.
    for group, _ in _groups(corpus.top, _is_audio_or_text):
        for row in texts_without_audio(group.folder):
            row.split = group.split or (corpus.top.name if is_split_word(corpus.top.name) else "")
            yield row


def texts_without_audio(folder: Folder) -> Iterator[Row]:
    """A rejected row for each. Call this once the folder's audio has taken its transcripts."""
    clip = next(folder.files(is_audio), None)
    suffix = clip.name.removeprefix(stem(clip.name)) if clip else ".wav"
    for text in folder.untaken():
        if not is_text(text.name):
            continue
        name = stem(text.name)
        if not is_audio(name):
            name += suffix
        if not folder.file(name):  # or else it is the clip's second transcript, and stays unused
            text.take()
            yield folder.missing(name, text.place)
