"""Speech Commands: a folder for each word, and lists of the validation and test clips."""

import re
from collections.abc import Iterator

from soundshard.transforms.row import Row
from soundshard.transforms.sources.folders.groups import are_splits
from soundshard.transforms.sources.folders.layout import (
    Contents,
    Layout,
    Source,
    file_row,
    listed_row,
)
from soundshard.transforms.sources.folders.names import is_audio, is_split
from soundshard.transforms.sources.folders.tree import Folder
from soundshard.transforms.unicode import nfc

# A clip in both lists goes to the earlier, so that a test set stays whole.
_LISTS = {"test": "testing_list.txt", "val": "validation_list.txt"}
_NOISE = "_background_noise_"
_SPEAKER = re.compile(r"([^_/]+)_nohash_")


def _is_root(folder: Folder) -> bool:
    children = list(folder.folders.values())
    words = sum(any(map(_SPEAKER.search, child.names[:1])) for child in children)
    if any(map(folder.file, _LISTS.values())):
        return not children or any(any(child.files(is_audio)) for child in children)
    return 2 * words > len(children) and not are_splits(children)


def _listed(root: Folder, source: Source) -> dict[str, tuple[str, str]]:
    """The split and the origin of each path that a list names."""
    listed: dict[str, tuple[str, str]] = {}
    in_both = set()
    for split, name in _LISTS.items():
        file = root.file(name)
        for number, line in source.lines(file) if file else ():
            path = nfc(line.strip().replace("\\", "/").removeprefix("./"))
            if listed.setdefault(path, (split, f"{root.place}{name}:{number}"))[0] != split:
                in_both.add(path)
    if in_both:
        source.notes.append(
            f"Clips that both lists name go to test only: {len(in_both):,}, such as {min(in_both)}."
        )
    return listed


def _labelled(row: Row, path: str, split: str) -> Row:
    row.split = split
    row.labels = (path.partition("/")[0],)
    if speaker := _SPEAKER.search(path):
        row.speaker = speaker[1]
    return row


def _root_rows(root: Folder, source: Source) -> Iterator[Row]:
    listed = _listed(root, source)
    own_split = root.name if is_split(root.name) else ""
    unlisted = "train" if any(map(root.file, _LISTS.values())) else own_split
    for word, folder in root.folders.items():
        if word == _NOISE:
            folder.pass_over()
            source.notes.append(f"{folder.place} is not a class and was left out.")
            continue
        for file in folder.files_below(is_audio):
            path = nfc(file.place.removeprefix(root.place))
            split, _ = listed.pop(path, (unlisted, ""))
            yield _labelled(file_row(file), path, split)
    for path, (split, origin) in listed.items():
        yield _labelled(listed_row(root, path, origin), path, split)


def _read(source: Source) -> Contents:
    return Contents(row for root in source.roots for row in _root_rows(root, source))


LAYOUT = Layout(
    "a folder for each word, with testing_list.txt or clips named like 0a7c2a8d_nohash_0.wav",
    _is_root,
    _read,
)
