"""Read every source into one stream of numbered rows, each with its split and a unique id."""

import itertools
import shlex
from collections.abc import Iterator, Mapping

from soundshard import storage
from soundshard.configs.description import Description
from soundshard.core.drops import DropError, filter_out
from soundshard.core.errors import SoundshardError, UsageError, printable, quoted
from soundshard.core.row import Row
from soundshard.core.words import count
from soundshard.dataset.encoding.targets import stores_text
from soundshard.pipeline.console import Console
from soundshard.pipeline.preparing import doubts
from soundshard.pipeline.preparing.excluding import Excluder
from soundshard.pipeline.preparing.recipes import Recipes
from soundshard.pipeline.preparing.row_file import RowFile
from soundshard.pipeline.preparing.row_ids import RowIds
from soundshard.pipeline.preparing.source_options import source_options
from soundshard.pipeline.preparing.source_splits import SourceSplits
from soundshard.pipeline.preparing.splits import Splitter, check_split_name
from soundshard.pipeline.request import NamedSource, Request
from soundshard.sources import Corpus, open_source
from soundshard.sources.labels import read_label_aliases

_WARNINGS_A_SOURCE = 10


class Gathered:
    def __init__(
        self,
        request: Request,
        recipes: Recipes,
        known_labels: Mapping[str, int],
        excluder: Excluder,
        console: Console,
    ) -> None:
        self._request, self._recipes, self._console = request, recipes, console
        self._known_labels, self._excluder = known_labels, excluder
        self._aliases = (
            read_label_aliases(storage.absolute(request.labels_map), request.encoding)
            if request.labels_map
            else {}
        )
        self._splitter = Splitter(request.split, request.split_by, recipes.base.rename_splits)
        self._ids = RowIds([s.location for s in request.named_sources()], request.keep_repeats)

        self.splits: dict[str, None] = {}  # in the order met
        self.labels: set[str] = set()
        self.classes: list[str] = []  # where a corpus fixes their order
        self.label_ids: dict[str, int] = {}  # or their ids
        self.has_class_folders = False
        self.warnings: list[str] = []  # for the summary and dataset.json
        self.descriptions: dict[str, Description] = {}  # by source
        self.count = 0
        self._has_labels = False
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
        self._has_labels |= bool(row.labels)
        try:
            row.split = self._splitter.split_of(row, source.split)
        finally:  # even a faulty row is excluded
            is_excluded = self._excluder.has_names and self._excluder.exclude_if_listed(
                row, self._ids.with_prefix(row, source_number)
            )
        if row.drop and row.drop.reason == "bad_row":
            return
        if row.split not in self.splits:
            self._meet_split(row.split, source)
        if is_excluded:
            return
        if self._aliases:
            row.labels = tuple(self._aliases.get(label, label) for label in row.labels)
        if row.drop is None or row.drop.outcome == "rejected":
            self.labels.update(row.labels)
        if row.drop is None:
            self._ids.claim(row, source_number)
            # It may be listed under the id that it has just been given.
            if self._excluder.has_names and self._excluder.exclude_if_listed(row):
                return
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
        if request.labels_map and self.splits and not self._has_labels:
            raise UsageError(
                "--labels-map is given, but no row has a label. Name the column of labels with "
                "--column label=NAME, or leave --labels-map out."
            )
        if self._splitter.overruled:
            self._console.say("--split replaces the splits that the sources name.")
        if self._ids.prefixed:
            self._console.say(
                "Sources use the same ids for different files, so the later ones get their "
                f"source's name, as in {quoted(self._ids.prefixed)}."
            )
