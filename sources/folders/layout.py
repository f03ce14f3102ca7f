"""What a corpus layout is, and how it reads the corpus's text files."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from soundshard import storage
from soundshard.core.drops import DropError, reject, rejected
from soundshard.core.errors import SoundshardError, UsageError
from soundshard.core.row import Row
from soundshard.core.textfile import decode_blocks
from soundshard.core.unicode import nfc
from soundshard.sources.corpus import Corpus, SourceOptions
from soundshard.sources.folders.names import suffix
from soundshard.sources.folders.tree import File, Folder, ListedFiles, NameTest
from soundshard.sources.lines import read_lines
from soundshard.sources.manifest.paths import PathResolver
from soundshard.sources.manifest.table import Item

_THREADS = 32


@dataclass(kw_only=True)
class FolderCorpus(Corpus):
    """A corpus while its layout reads it."""

    top: Folder  # the folder that the user named
    options: SourceOptions
    roots: list[Folder] = field(default_factory=list)  # where the layout was found
    legacy_text: bytes | None = None

    def columns(self, cells: Mapping[str, str]) -> dict[str, str] | None:
        return {name: cells[name] for name in self.options.wanted_columns if name in cells} or None

    def paths(self, table: str) -> PathResolver:
        return PathResolver(table, self.options.audio_root, ListedFiles(self.top))

    def map(self, read: Callable[[Any], Item], items: Iterable[Any]) -> Iterator[Item]:
        return storage.map_near(self.top.path, read, items, _THREADS)

    def lines(self, file: File | None) -> Iterator[tuple[str, str]]:
        """The origin and the text of each filled line of a list that the whole corpus needs."""
        if file:
            yield from _filled(file, read_lines(file.take().path, self.options, self.warnings))

    def transcript(self, file: File) -> dict[str, str]:
        """Likewise for a small file whose faults concern only its own clips."""
        (path, size, _), name, guessed = file.take(), file.place, list[str]()
        if size > self.options.limits.line_bytes:
            raise reject("bad_transcript", f"{name} has {size:,} bytes. Raise limits.line_bytes.")
        try:
            data, kin = storage.read(path), lambda: self._legacy_text(suffix(name))
            text = "".join(decode_blocks([data], name, self.options.encoding, guessed, kin))
        except OSError as error:
            raise reject("bad_transcript", f"Cannot read {name}: {error.strerror}.") from None
        except (UsageError, storage.StorageError):
            raise
        except SoundshardError as error:
            raise reject("bad_transcript", str(error)) from None
        if guessed and not any(w.endswith(guessed[0].removeprefix(name)) for w in self.warnings):
            self.warnings.append(f"Text such as {guessed[0]}")
        return dict(_filled(file, enumerate(text.split("\n"), 1)))

    def with_text(self, row: Row, file: File | None, comment: tuple[str, ...] = ()) -> Row:
        """Give a row the text of a file that belongs to it alone. An empty file gives none."""
        try:
            lines = self.transcript(file).values() if file else [row.text or ""]
            row.text = " ".join(line for line in lines if not line.startswith(comment)) or None
        except DropError as error:
            row.drop = row.drop or error.drop
        return row

    def _legacy_text(self, like: str) -> bytes:
        """The transcripts that are not UTF-8. One alone is too little to tell a code page by."""
        if self.legacy_text is None:
            kin = itertools.islice(self.top.files_below(lambda name: suffix(name) == like), 200)
            texts = self.map(lambda file: storage.read(file.path, 0, 4096), kin)
            legacy = (text for text in texts if "\ufffd" in text.decode(errors="replace")[:-1])
            with contextlib.suppress(OSError):  # such a file rejects its own clip
                self.legacy_text = b"\n".join(t for t in legacy if t.split()[1:] and 0 not in t)
        return self.legacy_text or b""


class CorpusLayout(NamedTuple):
    """A layout with marks of its own is sought at any depth; a generic one is judged at the top."""

    is_root: Callable[[Folder], object]
    expects: str  # completes "…which needs"
    read: Callable[[FolderCorpus], Iterator[Row]]
    transcribed: bool = False
    generic: NameTest | None = None  # the files that it can read in any folder, when asked to
    flags: tuple[str, ...] = ()  # those of --column, --delimiter and --audio-root that it obeys


def layout(*marks: Any, **more: Any) -> Callable[..., CorpusLayout]:
    """A decorator for a layout's `read`. It takes the other fields."""
    return functools.partial(CorpusLayout, *marks, **more)


def malformed(file: File, origin: str, message: str) -> Row:
    return Row(nfc(origin), file.path, origin, drop=rejected("bad_row", message))


def _filled(file: File, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[str, str]]:
    return ((f"{file.place}:{number}", text) for number, line in lines if (text := line.strip()))
