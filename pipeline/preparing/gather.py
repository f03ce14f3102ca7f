"""Read every source into one stream of numbered rows, each with its split and a unique id."""

import itertools
import posixpath
import shlex
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
import xxhash

from soundshard import storage
from soundshard.configs.description import Description
from soundshard.core.drops import DropError, filter_out, reject
from soundshard.core.errors import SoundshardError, UsageError, printable, quoted
from soundshard.core.row import Row
from soundshard.core.words import count
from soundshard.dataset.encoding.targets import stores_text
from soundshard.pipeline.console import Console
from soundshard.pipeline.preparing import doubts
from soundshard.pipeline.preparing.recipes import Recipes
from soundshard.pipeline.preparing.source_options import source_options
from soundshard.pipeline.preparing.source_splits import SourceSplits
from soundshard.pipeline.preparing.splits import Splitter, check_split_name
from soundshard.pipeline.request import NamedSource, Request
from soundshard.sources import Corpus, open_source
from soundshard.sources.labels import read_id_list, read_label_aliases

_WARNINGS_A_SOURCE = 10
_KEPT_IN_MEMORY = 16 * 2**20


class RowFile:
    """Takes rows once, and gives them back from disk any number of times, one pass at a time."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_KEPT_IN_MEMORY)  # noqa: SIM115
        rest, encoder = iter(rows), msgspec.json.Encoder()
        while some := encoder.encode_lines(itertools.islice(rest, 1000)):
            self._file.write(some)

    def __iter__(self) -> Iterator[Row]:
        self._file.seek(0)
        return map(msgspec.json.Decoder(Row).decode, self._file)

    def __del__(self) -> None:
        self._file.close()


class Gathered:
    def __init__(
        self, request: Request, recipes: Recipes, known_labels: Mapping[str, int], console: Console
    ) -> None:
        self._request, self._recipes, self._console = request, recipes, console
        self._known_labels = known_labels
        self._aliases = (
            read_label_aliases(storage.absolute(request.labels_map)) if request.labels_map else {}
        )
        self._splitter = Splitter(request.split, request.split_by, recipes.base.rename_splits)
        self._excluded = (
            read_id_list(storage.absolute(request.exclude)) if request.exclude else set()
        )
        self._unused_exclusions = set(self._excluded)
        self._ids = _Ids([s.location for s in request.named_sources()], request.keep_repeats)

        self.splits: dict[str, None] = {}  # in the order met
        self.labels: set[str] = set()
        self.classes: list[str] = []  # where a corpus fixes their order
        self.label_ids: dict[str, int] = {}  # or their ids
        self.has_class_folders = False
        self.warnings: list[str] = []  # for the summary and dataset.json
        self.descriptions: dict[str, Description] = {}  # by source
        self.count = 0
        self.rows = RowFile(self._read_all())
        self._report()
        del self._ids  # it is large, and its work is done

    def _read_all(self) -> Iterator[Row]:
        sources, limit = self._request.named_sources(), self._request.limit
        source_splits = SourceSplits(sources)
        ignored, kinds = {"--column", "--delimiter", "--audio-root"}, set[str]()
        for number, source in enumerate(sources):
            if source.split:
                check_split_name(source.split)
            options = source_options(
                self._request, self._recipes, self._known_labels, source, sources
            )
            corpus = open_source(source.location, options)
            ignored, kinds = ignored.intersection(corpus.ignores), kinds | {corpus.kind}
            if number == len(sources) - 1:
                doubts.check_flags(self._request, ignored, sorted(kinds))
            first, split_by_name = self.count, ""
            layout = corpus.description.layout if corpus.description else ""
            lists_files = layout in ("manifest", "kaldi", "lhotse")
            for row in itertools.islice(corpus.rows, limit and limit - first):
                row.number, row.source = self.count, source.location
                self.count += 1
                if options.needs_splits and not row.split:
                    row.split = split_by_name = source_splits.split_of(row, number, lists_files)
                try:
                    self._admit(row, source, number, corpus.transcribed)
                except DropError as error:
                    row.drop = row.drop or error.drop
                yield row
            if split_by_name:
                corpus.notes.append(
                    f"By its name, it is the split {split_by_name}. SPLIT=SOURCE names another."
                )
            if corpus.description:
                self.descriptions[source.location] = corpus.description
            self._close(source, corpus, self.count - first)

    def _close(self, source: NamedSource, corpus: Corpus, rows: int) -> None:
        if not rows and corpus.kind != "piece" and self.count != self._request.limit:
            if source.split:
                raise SoundshardError(
                    f"{source.location} has no rows for the split {source.split}. Fill it, "
                    "or leave it out."
                )
            self.warnings.append(f"{source.location} has no rows.")
        self.has_class_folders |= corpus.kind in ("class-folders", "arrays")
        self.classes += corpus.classes or ()
        self.label_ids = corpus.label_ids | self.label_ids
        self.warnings += map(printable, list(dict.fromkeys(corpus.warnings))[:_WARNINGS_A_SOURCE])
        self._console.say(f"{source.location}: {corpus.kind}, {count(rows, 'row')}")
        for note in corpus.notes:
            self._console.say(f"  {note}")

    def _admit(self, row: Row, source: NamedSource, source_number: int, transcribed: bool) -> None:
        names = {row.id, row.speaker} & self._excluded if self._excluded else None
        if names:
            self._unused_exclusions -= names
            row.drop = None  # the user wants it gone, so it is no fault that its file is
        row.split = self._splitter.split_of(row, source.split)
        if row.drop and row.drop.reason == "bad_row":
            return
        if row.split not in self.splits:
            self._meet_split(row.split, source)
        if names:
            raise filter_out("excluded", "--exclude lists its id or its speaker.")
        if self._aliases:
            row.labels = tuple(self._aliases.get(label, label) for label in row.labels)
        if row.drop is None or row.drop.outcome == "rejected":
            self.labels.update(row.labels)
        if row.drop is None:
            self._ids.claim(row, source_number)
            if row.id in self._excluded:  # under the name that it has just been given
                self._unused_exclusions.discard(row.id)
                raise filter_out("excluded", "--exclude lists its id.")
            if transcribed and row.text is None and stores_text(self._recipes[row.split]):
                raise filter_out("no_text", "The corpus has no transcript for this audio.")

    def _meet_split(self, split: str, source: NamedSource) -> None:
        plain = {doubts.without_slips(name).casefold(): name for name in self.splits}
        if twin := plain.get(doubts.without_slips(split).casefold()):
            is_usual = split == doubts.without_slips(split).lower()
            odd, usual = (twin, split) if is_usual else (split, twin)
            how = "in case" if odd.casefold() == usual.casefold() else "by a slip"
            raise UsageError(
                f"The splits {quoted(twin)} and {quoted(split)} differ only {how}. "
                f"Spell them alike, or pass --set {shlex.quote(f'rename_splits.{odd}={usual}')}."
            )
        if not source.split and self._recipes[split].labels != self._recipes.base.labels:
            raise UsageError(
                f"The split {split} has a labels.separator of its own, so it needs a source of "
                f"its own: {split}=FILE."
            )
        self.splits[split] = None

    def _report(self) -> None:
        request = self._request
        if self.splits and self.count != request.limit:
            keys = len(self._splitter.keys)
            self.warnings += doubts.absent_splits(request, self._recipes.base, self.splits, keys)
        if request.labels_map and not self.labels:
            self.warnings.append("--labels-map has no effect: no row has a label. See --column.")
        if self._splitter.overruled:
            self._console.say("--split replaces the splits that the sources name.")
        if self._ids.prefixed:
            self._console.say(
                "Sources use the same ids for different files, so the later ones get their "
                f"source's name, as in {quoted(self._ids.prefixed)}."
            )
        if self._unused_exclusions:
            self.warnings.append(
                f"{len(self._unused_exclusions):,} of the names in --exclude match no id "
                f"or speaker, such as {quoted(min(self._unused_exclusions))}."
            )
            self._console.say(f"Warning: {self.warnings[-1]}")  # a failed run has no summary


class _Ids:
    """Keeps ids unique within each split, holding only their hashes."""

    def __init__(self, sources: Sequence[str], keep_repeats: bool) -> None:
        self._keep_repeats = keep_repeats
        # The last two parts of each source's path: `monday/clips.csv`.
        self._prefixes = [posixpath.join(*source.split("/")[-2:]) for source in sources]
        self._source_of: dict[str, dict[int, int]] = defaultdict(dict)  # by split, then id
        self._files: set[int] = set()
        self.prefixed: str | None = None  # an example, if any id was given a prefix

    def claim(self, row: Row, source: int) -> None:
        """Take the row's id, or change it, or raise DropError."""
        source_of = self._source_of[row.split]
        if len(self._prefixes) > 1:
            # Two sources may well each have a clips/1.wav. The same file twice is a repeat.
            file = _hash(f"{row.split}\0{row.id}\0{row.path}")
            if source_of.get(_hash(row.id), source) != source and file not in self._files:
                row.id = self.prefixed = f"{self._prefixes[source]}/{row.id}"
            self._files.add(file)

        name, copies = row.id, 1
        while (key := _hash(row.id)) in source_of:
            if not self._keep_repeats:
                raise reject(
                    "duplicate_id",
                    f"The split {row.split} has a row with the id {quoted(name)} already. "
                    "Remove one, give each its own id, or pass --keep-repeats.",
                )
            copies += 1
            row.id = f"{name}~{copies}"
        source_of[key] = source


def _hash(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode())
