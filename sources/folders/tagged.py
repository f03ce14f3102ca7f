"""The labelled corpora that a description cannot read: their splits or classes are computed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from soundshard.core.drops import filtered, rejected
from soundshard.core.errors import SoundshardError, closest, quoted
from soundshard.core.row import Row
from soundshard.core.unicode import nfc
from soundshard.sources.folders.generic import are_splits
from soundshard.sources.folders.layout import FolderCorpus, layout, malformed, split_of_root
from soundshard.sources.folders.names import is_audio
from soundshard.sources.folders.tree import File, Folder
from soundshard.sources.manifest.cells import split_line

# A clip in both lists goes to the earlier, so that a test set stays whole.
_COMMAND_LISTS = {"test": "testing_list.txt", "val": "validation_list.txt"}
_SPEAKER = re.compile(r"([^_/]+)_nohash_")

_TAG_TABLE = "annotations_final.csv"
_TAG_SPLITS = dict(zip("0123456789abcdef", ["train"] * 12 + ["val"] + ["test"] * 3, strict=True))
# MagnaTagATune's most frequent tags, rarest first. Trained models rely on this order of ties.
_TAGS = (
    "choral", "female voice", "metal", "country", "weird", "no voice", "cello", "harp", "beats",
    "female vocal", "male voice", "dance", "new age", "voice", "choir", "classic", "man", "solo",
    "sitar", "soft", "pop", "no vocal", "male vocal", "woman", "flute", "quiet", "loud",
    "harpsichord", "no vocals", "vocals", "singing", "male", "opera", "indian", "female", "synth",
    "vocal", "violin", "beat", "ambient", "piano", "fast", "rock", "electronic", "drums", "strings",
    "techno", "slow", "classical", "guitar",
)  # fmt: skip

_EVENTS = (
    "Train horn", "Air horn, truck horn", "Car alarm", "Reversing beeps", "Ambulance (siren)",
    "Police car (siren)", "Fire engine, fire truck (siren)", "Civil defense siren", "Screaming",
    "Bicycle", "Skateboard", "Car", "Car passing by", "Bus", "Truck", "Motorcycle", "Train",
)  # fmt: skip
_DOWNLOADS = "unbalanced_train_segments_{}_set_audio_formatted_and_segmented_downloads"
_EVALUATION = "evaluation_set_formatted_audio_segments"
_EVENT_LISTS = {  # and their folders of audio
    "groundtruth_weak_label_training_set.csv": _DOWNLOADS.format("training"),
    "groundtruth_weak_label_testing_set.csv": _DOWNLOADS.format("testing"),
    "groundtruth_weak_label_evaluation_set.csv": _EVALUATION,
}


def _has_commands(folder: Folder) -> bool:
    children = list(folder.folders.values())
    if any(map(folder.file, _COMMAND_LISTS.values())):
        return not children or any(any(child.files(is_audio)) for child in children)
    words = sum(bool(child.names and _SPEAKER.search(child.names[0])) for child in children)
    return 2 * words > len(children) and not are_splits(children)


@layout(_has_commands, "a folder for each word, with testing_list.txt or clips like a_nohash_0.wav")
def speech_commands(corpus: FolderCorpus) -> Iterator[Row]:
    """A folder for each word. Two lists give val and test, and the other clips are train."""
    for root in corpus.roots:
        absent = [name for name in _COMMAND_LISTS.values() if not root.file(name)]
        if len(absent) == 1 and corpus.options.needs_splits:
            raise SoundshardError(
                f"{root.path} lacks {absent[0]}, so the clips that it lists would go into train. "
                "Restore it. If there is no such split, make it an empty file."
            )
        split_of_others = split_of_root(root) if len(absent) == len(_COMMAND_LISTS) else "train"
        listed = _listed_commands(root, corpus)
        if noise := root.folders.get("_background_noise_"):
            corpus.notes.append(f"{noise.place} is not a class and was left out.")
        words = (folder for folder in root.folders.values() if folder is not noise)
        files = (file for word in words for file in word.files_below(is_audio))
        present = {nfc(file.place.removeprefix(root.place)): file for file in files}
        for path in {**present, **listed}:
            split, origin = listed.get(path, (split_of_others, ""))
            row = present[path].row() if path in present else root.row(path, origin)
            row.split, row.labels = split, (path.partition("/")[0],)
            row.speaker = speaker[1] if (speaker := _SPEAKER.search(path)) else None
            yield row


def _listed_commands(root: Folder, corpus: FolderCorpus) -> dict[str, tuple[str, str]]:
    """The split and the origin of each clip that the lists name, by its path."""
    listed: dict[str, tuple[str, str]] = {}
    in_both = set()
    for split, name in _COMMAND_LISTS.items():
        for origin, line in corpus.lines(root.file(name)):
            path = nfc(line.replace("\\", "/").removeprefix("./"))
            first_split, _ = listed.setdefault(path, (split, origin))
            if first_split != split:
                in_both.add(path)
    if in_both:
        example = f"{len(in_both):,}, such as {min(in_both)}"
        corpus.notes.append(f"Clips that both lists name go to test only: {example}.")
    return listed


@layout(lambda folder: folder.file(_TAG_TABLE), _TAG_TABLE)
def magnatagatune(corpus: FolderCorpus) -> Iterator[Row]:
    """The classes are the most frequent tags, over clips with and without audio."""
    totals: Counter[str] = Counter()
    files = filter(None, (root.file(_TAG_TABLE) for root in corpus.roots))
    rows = [row for file in files for row in _tagged_rows(file, corpus, totals)]
    top = sorted(totals, key=lambda tag: (totals[tag], tag in _TAGS, tag))[-len(_TAGS) :]
    corpus.classes = classes = _TAGS if set(top) == set(_TAGS) else tuple(top)
    for row in rows:
        row.labels = tuple(tag for tag in classes if tag in row.labels)
        if row.split and not row.labels:
            row.drop = filtered("no_label", f"It has none of the {len(top)} most frequent tags.")
    return iter(rows)


def _tagged_rows(file: File, corpus: FolderCorpus, totals: Counter[str]) -> Iterator[Row]:
    """The rows with all their tags, which are counted in `totals`."""
    lines = corpus.lines(file)
    _, heading = next(lines, ("", ""))
    delimiter = max("\t,;", key=heading.count)
    header = split_line(heading, delimiter)
    if "mp3_path" not in header:
        raise SoundshardError(f"{file.path}:1: there is no mp3_path column. Restore the header.")
    tags = [name for name in header if name not in ("", "clip_id", "mp3_path")]
    totals.update(dict.fromkeys(tags, 0))
    for origin, line in lines:
        cells = dict(zip(header, split_line(line, delimiter), strict=False))
        path = cells.get("mp3_path", "").replace("\\", "/")
        if not path or not {"0", "1"}.issuperset(map(cells.get, tags)):
            yield malformed(file, origin, "The line needs a 0 or 1 for each tag, and an mp3_path.")
            continue
        row = file.folder.folders.get("mp3", file.folder).row(path, origin)
        row.labels = tuple(tag for tag in tags if cells[tag] == "1")
        row.columns = corpus.columns(cells)
        row.split = _TAG_SPLITS.get(path.partition("/")[0].lower(), "")
        if not row.split:
            row.drop = rejected("bad_row", "Its folder gives no split. Move it to one of 0 to f.")
        totals.update(row.labels)
        yield row


@layout(lambda folder: any(map(folder.file, _EVENT_LISTS)), next(iter(_EVENT_LISTS)))
def dcase2017(corpus: FolderCorpus) -> Iterator[Row]:
    """Task 4: three lists of weak labels, and a folder of audio for each."""
    corpus.classes = _EVENTS
    return (row for root in corpus.roots for row in _event_rows(root, corpus))


def _event_rows(root: Folder, corpus: FolderCorpus) -> Iterator[Row]:
    labels_by_clip: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)  # then by origin
    clips_by_label: dict[str, list[str]] = defaultdict(list)  # those that may be drawn for val
    faulty = []
    for name, folder in _EVENT_LISTS.items():
        if not (file := root.file(name)):
            corpus.notes.append(f"{name} is absent, so the splits are incomplete.")
            continue
        for origin, line in corpus.lines(file):
            cells = split_line(line, "\t")
            if len(cells) != 4:
                message = "The line needs a file, a start, an end and a label, between tabs."
                faulty.append(malformed(file, origin, message))
                continue
            clip, _, _, label = cells
            labels_by_clip[folder, clip][origin] = label
            if folder != _EVALUATION:
                clips_by_label[label].append(clip)
    validation = _draw_validation(clips_by_label)
    for (folder, clip), labels in labels_by_clip.items():
        row = _event_row(root, folder, clip, labels)
        if folder == _EVALUATION:
            row.split = "test"
        else:
            row.split = "val" if clip in validation else "train"
        yield row
    yield from faulty


def _draw_validation(clips_by_label: dict[str, list[str]]) -> set[str]:
    """SampleCNN's draw: a tenth of each class's lines. NumPy never changes RandomState's stream."""
    drawn: set[str] = set()
    for label in _EVENTS:
        clips = clips_by_label.get(label, [])
        order = np.random.RandomState(123).permutation(len(clips))
        drawn.update(clips[index] for index in order[: round(0.1 * len(clips))])
    return drawn


def _event_row(root: Folder, folder: str, clip: str, labels: dict[str, str]) -> Row:
    """`labels` are the clip's, by the origin of their lines."""
    # The publisher's downloader puts a Y before each name. Other downloaders do not.
    usual, bare = f"{folder}/Y{clip}", f"{folder}/{clip}"
    path = bare if root.file(bare) and not root.file(usual) else usual
    row = root.row(path, origin=next(iter(labels)))
    row.labels = tuple(name for name in _EVENTS if name in labels.values())
    for origin, name in labels.items():
        if name not in _EVENTS:
            message = f"{quoted(name)} is not one of the 17 classes.{closest(name, _EVENTS)}"
            row.origin, row.drop = origin, rejected("unknown_label", message)
    return row
