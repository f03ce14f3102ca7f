"""Splits cells into labels, numbers the labels, and reads lists of ids."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping

from soundshard.core.textfile import NO_FLAG
from soundshard.core.unicode import nfc
from soundshard.sources.corpus import SourceOptions
from soundshard.sources.label_map import read_label_aliases, read_label_map
from soundshard.sources.lines import read_lines
from soundshard.sources.manifest.table import label_name

__all__ = [
    "derive_label_map",
    "label_splitter",
    "read_id_list",
    "read_label_aliases",
    "read_label_map",
]


def label_splitter(separator: str, known: Collection[str]) -> Callable[[str], tuple[str, ...]]:
    """A function that splits a cell into labels, keeping their order and any repeats.

    A known label that contains the separator, such as "Inside, small room", is not split.
    """
    whole = {label_name(name) for name in known}
    compound = {_pieces(name, separator): name for name in whole if separator and separator in name}
    longest = max(map(len, compound), default=1)

    @functools.lru_cache(maxsize=4096)
    def split(cell: str) -> tuple[str, ...]:
        cell = label_name(cell)
        if not separator or cell in whole:
            return (cell,) if cell else ()
        pieces = _pieces(cell, separator)
        labels, start = [], 0
        while start < len(pieces):
            runs = (pieces[start : start + count] for count in range(longest, 1, -1))
            run = next((run for run in runs if run in compound), pieces[start : start + 1])
            labels.append(compound.get(run, run[0]))
            start += len(run)
        return tuple(labels)

    return split


def derive_label_map(names: Iterable[str], published: Mapping[str, int] | None) -> dict[str, int]:
    """Number names in sorted order, after the published ones, whose ids never change."""
    kept = dict(published or {})
    new = sorted(set(names) - kept.keys())
    return kept | {name: i for i, name in enumerate(new, max(kept.values(), default=-1) + 1)}


def read_id_list(path: str, encoding: str | None = NO_FLAG) -> set[str]:
    """The lines of a file such as that of --exclude, without the blank ones."""
    lines = read_lines(path, SourceOptions(encoding=encoding))
    return {nfc(line.strip()) for _, line in lines} - {""}


def _pieces(text: str, separator: str) -> tuple[str, ...]:
    return tuple(filter(None, (piece.strip() for piece in text.split(separator))))
