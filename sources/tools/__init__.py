"""Datasets that other tools wrote. docs/other-tools.md has the rules."""

import itertools
from collections.abc import Callable, Iterator

from soundshard.core.row import Row
from soundshard.sources.corpus import Corpus, SourceOptions
from soundshard.sources.tools import hugging_face, lhotse, nemo
from soundshard.storage import Entry

# Each opens the files of its kind. The flag says that there is one, which the user named.
_OPENERS: dict[str, Callable[[list[Entry], bool, SourceOptions], Iterator[Corpus]]] = {
    "hugging-face": hugging_face.open_files,
    "lhotse": lhotse.open_files,
    "nemo-tarred": nemo.open_files,
}
KINDS = tuple(_OPENERS)


def open_dataset(location: str, files: list[Entry], options: SourceOptions) -> Corpus | None:
    """`files` are those in the folder at `location`, or the file there."""
    is_named = bool(files) and files[0].path == location
    for kind, open_files in _OPENERS.items():
        if options.kind in (None, kind):
            parts = open_files(files, is_named, options)
            if first := next(parts, None):
                return _joined(kind, first, parts)
    return None


def _joined(kind: str, first: Corpus, others: Iterator[Corpus]) -> Corpus:
    """The parts are alike, so the notes of the first do for all."""

    def rows() -> Iterator[Row]:
        for part in itertools.chain([first], others):
            yield from part.rows
            whole.label_ids |= part.label_ids
            whole.warnings[:] = whole.warnings or part.warnings

    whole = Corpus(kind=kind, rows=rows(), classes=first.classes, notes=first.notes)
    return whole
