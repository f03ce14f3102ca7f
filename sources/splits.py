"""The one rule that finds a split in the name of a file or a folder.

It follows the `datasets` library: a word such as `train` or `test` counts anywhere in a name, if
no letter touches it. So `en_test_0.tar` and `partial-test/` name a split, and `contest.csv` does
not. Unlike that library, we accept any case and keep the word: `dev` is not renamed `validation`.
"""

import re
from collections.abc import Iterable, Sequence

SPLIT_WORDS = "training|train|dev|validation|valid|val|testing|test|evaluation|eval"

_WORD = re.compile(SPLIT_WORDS, re.IGNORECASE)
_WORD_IN_NAME = re.compile(
    rf"(?<![a-z])({SPLIT_WORDS})([-_](?:clean|other))?(?![a-z])", re.IGNORECASE
)
_SUBSET = re.compile(rf"(?:{SPLIT_WORDS})(?:[-_].+)?", re.IGNORECASE)


def is_split_word(name: str) -> bool:
    """Whether the whole name is a split's word, such as `test`."""
    return _WORD.fullmatch(name) is not None


def is_subset_name(name: str) -> bool:
    """Whether the name starts with a split's word, as `dev-clean` and `train_960` do."""
    return _SUBSET.fullmatch(name) is not None


def split_word_in(name: str) -> str:
    """The split's word in a name, in lower case, or "". Of several words, the last counts."""
    found = _WORD_IN_NAME.findall(name)
    return found[-1][0].lower() if found else ""


def split_in_name(name: str) -> str:
    """The split that a name gives, or "". `dev-clean` and `dev-other` stay apart."""
    found = _WORD_IN_NAME.findall(name)
    return "".join(found[-1]).lower() if found else ""


def split_in_folders(folders: Iterable[str]) -> str:
    """The split that the innermost of these nested folders gives, or ""."""
    return next(filter(None, map(split_in_name, reversed(list(folders)))), "")


def splits_of_files(places: Sequence[str]) -> list[str]:
    """The split of each data file, or "" if its path names none. Paths start at the source.

    Folders win over file names, as in `datasets`. But where the file names tell more splits apart,
    as in `eval-2024/train.tar` and `eval-2024/test.tar`, the file names win.
    """
    paths = [place.split("/") for place in places]
    by_folder = [split_in_folders(parts[:-1]) for parts in paths]
    by_name = [split_in_name(parts[-1]) for parts in paths]
    if len(set(by_name) - {""}) > len(set(by_folder) - {""}):
        return [name or folder for name, folder in zip(by_name, by_folder, strict=True)]
    return [folder or name for name, folder in zip(by_name, by_folder, strict=True)]


def splits_of_sources(locations: Sequence[str]) -> list[str]:
    """The split that each source is named for, as in `train.csv en/dev/clips.csv`, or ""."""
    paths = [location.split("/") for location in locations]
    shared = shared_depth(paths)  # these names do not tell the sources apart
    own_names = (parts[shared:][-2:] for parts in paths)
    return [split_in_folders(names) for names in own_names]


def shared_depth(paths: Sequence[Sequence[str]]) -> int:
    """How many names all these paths have in common at their start."""
    levels = list(zip(*paths, strict=False))
    return next((depth for depth, names in enumerate(levels) if len(set(names)) > 1), len(levels))
