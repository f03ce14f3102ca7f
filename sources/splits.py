"""The one rule that finds a split in the name of a file or a folder.

It follows the `datasets` library: a word such as `train` or `test` counts anywhere in a name, if
no letter touches it. So `en_test_0.tar` and `partial-test/` name a split, and `contest.csv` does
not. Unlike that library, we accept any case and keep the word: `dev` is not renamed `validation`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from soundshard.core.row import Row
from soundshard.core.unicode import letters_and_digits

SPLIT_WORDS = "training|train|dev|validation|valid|val|testing|test|evaluation|eval"

_WORD = re.compile(SPLIT_WORDS, re.IGNORECASE)
_WORD_IN_NAME = re.compile(
    rf"(?<![a-z])({SPLIT_WORDS})([-_](?:clean|other))?(?![a-z])", re.IGNORECASE
)
_RUN_TOGETHER = re.compile(rf"(?<![a-z])(?:{SPLIT_WORDS})(?:set|data|split)", re.IGNORECASE)
_SUBSET = re.compile(rf"(?:{SPLIT_WORDS})(?:[-_].+)?", re.IGNORECASE)
# Words that say how data is stored or divided. They say nothing of what can be heard in it.
_STORAGE_WORD = re.compile(
    r"(audio|batch|clip|data|dataset|example|file|fold|list|part|recording|sample|segment|set"
    r"|shard|sound|split|subset|utterance|wav|wave)s?|flac|mp3|ogg|opus|raw|corpus"
    r"|all|big|complete|extra|final|full|large|mini|more|new|old|other|partial|rest|small|tiny"
    r"|blind|held|heldout|hidden|holdout|out|private|public|seen|unseen|(un)?labell?ed"
    r"|clean|easy|hard|noisy"
)
_SEPARATORS = re.compile(r"[-_. ]+")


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


def has_run_together_split(name: str) -> bool:
    """Whether a name is like `testset` or `TrainData`, in which the rule finds no split."""
    return _RUN_TOGETHER.search(name) is not None


def subject_of(name: str) -> frozenset[str]:
    """The words of a name that say what can be heard: `tone` in `test_tone`.

    `test_set`, `en-test-2` and `holdout` have none, so such names are not those of classes.
    """
    words = (word.strip("0123456789") for word in _SEPARATORS.split(name.lower()))
    return frozenset(
        word
        for word in words
        if (len(word) > 2 or not word.isascii())  # shorter ones are languages and versions
        and not is_split_word(word)
        and not _STORAGE_WORD.fullmatch(word)
    )


def is_only_a_split(name: str) -> bool:
    """Whether a name gives a split and has no subject, as `test` and `en_test_set` do."""
    return bool(split_word_in(name)) and not subject_of(name)


def classes_among(names: Sequence[str]) -> set[str]:
    """The sibling folders that are classes in spite of a split's word, such as `test_tone`.

    To take a held-out split for a class would put it into training, so that needs two siblings
    that look like classes. `train_horn` needs only one.
    """
    plain_classes = sum(map(_looks_like_a_class, names))
    subjects = Counter(map(subject_of, names))
    found = set()
    for name in filter(split_word_in, names):
        is_train, subject = split_word_in(name) == "train", subject_of(name)
        if not subject:
            is_class = is_train and plain_classes >= 2  # the vehicle
        else:
            is_shared = subjects[subject] > 1  # as by birds/ and birds_test/
            is_class = not is_shared and plain_classes >= (1 if is_train else 2)
        if is_class:
            found.add(name)
    return found


def _looks_like_a_class(name: str) -> bool:
    has_storage_word = any(map(_STORAGE_WORD.fullmatch, _SEPARATORS.split(name.lower())))
    return not split_word_in(name) and bool(subject_of(name) or not has_storage_word)


def repeats_a_target(name: str, row: Row) -> bool:
    """Whether a folder is called after the row's label or speaker, and so names no split."""
    targets = filter(None, (*row.labels, row.speaker))
    return letters_and_digits(name) in map(letters_and_digits, targets)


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
