"""The splits that sources' names give, and the stops that keep held-out rows out of training."""

import posixpath
from collections.abc import Sequence

from soundshard.core.errors import SoundshardError, printable
from soundshard.core.row import DEFAULT_SPLIT, Row
from soundshard.pipeline.request import NamedSource
from soundshard.sources.splits import is_subset_name, shared_depth, split_word_in, splits_of_sources


class SourceSplits:
    """Settles the rows that have no split of their own, and none from SPLIT=SOURCE or --split."""

    def __init__(self, sources: Sequence[NamedSource]) -> None:
        self._locations = [source.location for source in sources]
        by_name = splits_of_sources(self._locations)
        self._names = [
            "" if source.split else name for source, name in zip(sources, by_name, strict=True)
        ]
        splits = {
            source.split or name or DEFAULT_SPLIT
            for source, name in zip(sources, by_name, strict=True)
        }
        # One source, or several that name the same split, are simply the data to train on.
        self._names_differ = len(splits) > 1
        self._has_names = any(self._names)
        self._latest_folder = ""
        self._example_by_word: dict[str, str] = {}  # a file that goes into train, by its folder

    def split_of(self, row: Row, source_number: int, lists_files: bool) -> str:
        """The split that the source's name gives, or "" for the default one.

        `lists_files` says that the source is a list whose reader does not look at folders' names.
        """
        name, location = self._names[source_number], self._locations[source_number]
        if name and self._names_differ:
            return name
        if not row.drop:
            if not name and self._has_names:
                raise self._unnamed_source_error(location)
            if lists_files:
                self._check_folder(row.path, location)
        return ""

    def _unnamed_source_error(self, location: str) -> SoundshardError:
        number, name = next((n, name) for n, name in enumerate(self._names) if name)
        return SoundshardError(
            printable(
                f"{self._locations[number]} is named for the split {name}, but {location} names "
                f"no split. Say which it is with SPLIT=SOURCE, as in train={location}."
            )
        )

    def _check_folder(self, path: str, location: str) -> None:
        """Stop if the file's folders say that it does not belong in the training split."""
        folder = posixpath.dirname(path)
        if folder == self._latest_folder:
            return
        self._latest_folder = folder
        parts = folder.split("/")
        own_folders = parts[shared_depth([parts, location.split("/")]) :]
        subset = next(filter(is_subset_name, reversed(own_folders)), "")
        word = split_word_in(subset).replace("training", "train") or DEFAULT_SPLIT
        self._example_by_word.setdefault(word, path)
        is_named_test = split_word_in(posixpath.basename(location)) == "test"
        if len(self._example_by_word) > 1 or (subset.lower() == "test" and not is_named_test):
            held_out = next(p for word, p in self._example_by_word.items() if word != DEFAULT_SPLIT)
            raise SoundshardError(
                printable(
                    f"{location} gives no splits, so files such as {held_out} would go into the "
                    f"split {DEFAULT_SPLIT}. Add a split column, or write train=SOURCE if that "
                    "is meant."
                )
            )
