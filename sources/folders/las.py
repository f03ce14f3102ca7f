"""The features and tokens that Listen-Attend-Spell's preprocessing saves. They pair by position."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from soundshard.core.drops import DropError, rejected
from soundshard.core.errors import SoundshardError
from soundshard.core.row import Row
from soundshard.processing.arrays import containers, files, pickles
from soundshard.sources.folders.layout import FolderCorpus, layout
from soundshard.sources.folders.tree import File, Folder

_FEATURES = re.compile(r"(train(?:-\d+)?|dev|test)-feats(?:-(\d+))?\.pkl").fullmatch
_UNNUMBERED = -1


@layout(lambda folder: any(folder.files(_FEATURES)), "files like dev-feats.pkl and dev-chars.npy")
def las_features(corpus: FolderCorpus) -> Iterator[Row]:
    if not corpus.options.allow_pickle:
        raise containers.pickle_refusal(f"The features in {corpus.roots[0].path}")
    for root in corpus.roots:
        for split, parts in _feature_files(root).items():
            tokens = f"{split}-{'subwords' if corpus.options.subwords else 'chars'}.npy"
            try:
                yield from _rows(root, split, parts, tokens)
            except DropError as error:
                raise SoundshardError(f"{root.path}, a file of {split}: {error}") from None


def _feature_files(root: Folder) -> dict[str, list[File]]:
    """Each split's pickle, or its numbered pickles in order."""
    numbered: dict[str, dict[int, File]] = defaultdict(dict)
    for file in root.files():
        if match := _FEATURES(file.name):
            numbered[match[1]][int(match[2]) if match[2] else _UNNUMBERED] = file
    for split, parts in numbered.items():
        if _UNNUMBERED in parts and len(parts) > 1:
            problem = f"has both {split}-feats.pkl and numbered parts. Remove the stale ones."
            raise SoundshardError(f"{root.path} {problem}")
    return {split: [parts[n] for n in sorted(parts)] for split, parts in numbered.items()}


def _rows(root: Folder, split: str, parts: list[File], name: str) -> Iterator[Row]:
    """`name` is that of the file with the split's tokens."""
    members = [(part, member) for part in parts for member in range(pickles.count(part.path))]
    present = filter(None, map(root.file, sorted([name, f"{split}-featlen.npy"])))
    lists = {file.name: _load(file) for file in present}
    if name not in lists:
        raise SoundshardError(
            f"{root.path} has no {name}. Subword ids are read when the recipe's text.kind is "
            "subwords, and character ids otherwise: choose the kind that was prepared."
        )
    for other, entries in lists.items():
        if len(entries) != len(members):
            raise SoundshardError(
                f"{root.path}: {split}-feats*.pkl has {len(members):,} utterances, but {other} has "
                f"{len(entries):,}. They pair by position, so they must come from one run."
            )
    for position, ((part, member), tokens) in enumerate(zip(members, lists[name], strict=True)):
        row = part.row(f"{root.place}{split}-{position:06d}", f"{part.place}[{member}]")
        row.split, row.container, row.member = split, containers.JOBLIB, member
        if (ids := _as_ids(tokens)) is None:
            message = f"Entry {position:,} of {name} is not a list of ids. Save it again."
            row.drop = rejected("corrupt", message)
        row.tokens = ids
        yield row


def _as_ids(tokens: Any) -> tuple[int, ...] | None:
    values = tokens.tolist() if isinstance(tokens, np.ndarray) else tokens
    if not isinstance(values, list | tuple):
        return None
    are_ids = all(isinstance(value, int | np.integer) and 0 <= value < 2**63 for value in values)
    return tuple(map(int, values)) if are_ids else None


def _load(file: File) -> list[Any]:
    with (
        files.open_array_file(file.take().path, None) as reader,
        warnings.catch_warnings(action="ignore"),
    ):
        return list(np.load(reader, allow_pickle=True))
