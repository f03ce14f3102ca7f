"""Sources that come in archives. docs/archives.md has the rules."""

import contextlib
import itertools
import posixpath
import re
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator

import msgspec
import numpy as np

from soundshard import storage
from soundshard.core.errors import UsageError, printable
from soundshard.core.row import Row
from soundshard.sources.corpus import Corpus
from soundshard.sources.files import reject_invalid_name
from soundshard.sources.folders import names
from soundshard.storage import Entry
from soundshard.storage.archives.names import is_archive
from soundshard.storage.archives.view import View, leader_of

_SHARD = re.compile(r"(.+?)[-_]\d{4,}(-of-\d+)?\.(tar(\.gz)?|tgz)")
_MOST_FILES_OF_A_ROOT = 100_000


def until_audio(entries: Iterator[Entry]) -> tuple[list[Entry], bool]:
    """The first files of a walk, and whether they are all of them, with no audio among them."""
    seen = []
    for entry in entries:
        seen.append(entry)
        name = posixpath.basename(entry.path)
        if names.is_audio(name) or names.is_array(name):
            return seen, False
    return seen, True


def later_piece(entry: Entry) -> Corpus | None:
    """A shell's pattern names every piece, and the archive must count once."""
    leader = leader_of(entry)
    if leader == entry:
        return None
    name = printable(posixpath.basename(leader.path))
    return Corpus(kind="piece", rows=iter(()), notes=[f"Its archive is read when {name} is named."])


def view_of(location: str, files: list[Entry]) -> View | None:
    if not any(is_archive(file.path) for file in files):
        return None
    view = View.unpacking(location, files, below=_split_of_shard)
    for first, second in view.repeats:
        name = posixpath.basename(first.path)
        if names.is_audio(name) or (names.is_table(name) and first.size != second.size):
            raise UsageError(
                printable(
                    f"Unpacked, {second.path} would replace {first.path}. "
                    "Name each archive as a source of its own."
                )
            )
    return view


def view_of_root(root: str) -> View | None:
    """For --audio-root."""
    if entry := storage.stat(root):
        return view_of(root, [entry])
    files, is_all = until_audio(itertools.islice(storage.walk(root), _MOST_FILES_OF_A_ROOT))
    return view_of(root, files) if is_all and len(files) < _MOST_FILES_OF_A_ROOT else None


def open_within(view: View | None, open_corpus: Callable[[], Corpus]) -> Corpus:
    """Layouts see the view. The rows that leave here have paths that any process can read."""
    if view is None:
        return open_corpus()
    with storage.showing(view):
        corpus = open_corpus()

    def real_rows(rows: Iterator[Row]) -> Iterator[Row]:
        with storage.showing(view):
            for row in rows:
                row.path = view.real(row.path)
                yield reject_invalid_name(row)
        corpus.notes.extend(view.notes)

    corpus.rows = real_rows(corpus.rows)
    return corpus


def in_reading_order(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows of loose files as they come, and then the others in the order of their archives."""
    keys, ends = array("q"), array("q", [0])
    with contextlib.ExitStack() as stack:
        file = None
        for row in rows:
            position = None if row.drop else storage.position(row.path)
            if position is None:
                yield row
                continue
            file = file or stack.enter_context(tempfile.TemporaryFile(buffering=2**12))
            keys.extend(position)
            ends.append(ends[-1] + file.write(msgspec.msgpack.encode(row)))
        if file:
            decode = msgspec.msgpack.Decoder(Row).decode
            for index in np.lexsort((keys[1::2], keys[::2])):
                file.seek(ends[index])
                yield decode(file.read(ends[index + 1] - ends[index]))


def _split_of_shard(archive: str) -> str:
    """The shards of WebDataset may use the same keys in each split, which only their names give."""
    if shard := _SHARD.fullmatch(archive):
        words = re.split("[-_]", shard[1])
        return next((word for word in reversed(words) if names.is_split(word)), "")
    return ""
