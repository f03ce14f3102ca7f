"""Read every source into one stream of numbered rows, each with its split and a unique id."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from soundshard.configs.description import Description
from soundshard.core.drops import DropError
from soundshard.core.errors import SoundshardError, UsageError, printable, quoted
from soundshard.core.row import Row
from soundshard.core.words import count
from soundshard.pipeline.console import Console
from soundshard.pipeline.preparing.recipes import Recipes
from soundshard.pipeline.preparing.rows import input_checks
from soundshard.pipeline.preparing.rows.excluding import Excluder
from soundshard.pipeline.preparing.rows.row_file import RowFile
from soundshard.pipeline.preparing.rows.row_resolver import RowResolver
from soundshard.pipeline.preparing.rows.source_options import source_options
from soundshard.pipeline.preparing.splits.source_splits import SourceSplits
from soundshard.pipeline.preparing.splits.splitter import check_split_name
from soundshard.pipeline.request import NamedSource, Request
from soundshard.sources import Corpus, open_source

_MAX_WARNINGS_PER_SOURCE = 10


@dataclass
class GatheredRows:
    """The rows of all sources, and what was learned about the sources while reading them."""

    rows: RowFile = field(init=False)
    count: int = 0
    splits: dict[str, None] = field(default_factory=dict)  # in the order of their first rows
    labels: set[str] = field(default_factory=set)
    classes: list[str] = field(default_factory=list)  # from corpora that fix the labels' order
    label_ids: dict[str, int] = field(default_factory=dict)  # from corpora that fix their ids
    has_class_folders: bool = False
    warnings: list[str] = field(default_factory=list)  # for the summary and dataset.json
    descriptions: dict[str, Description] = field(default_factory=dict)  # by source


def gather_rows(
    request: Request,
    recipes: Recipes,
    known_labels: Mapping[str, int],
    excluder: Excluder,
    console: Console,
) -> GatheredRows:
    """Read every source of the request. The rows are kept in a temporary file."""
    resolver = RowResolver(request, recipes, excluder)
    gathered = GatheredRows(splits=resolver.splits, labels=resolver.labels)
    rows = _read_sources(request, recipes, known_labels, resolver, gathered, console)
    gathered.rows = RowFile(rows)

    if gathered.splits and gathered.count != request.limit:
        keys = len(resolver.splitter.keys)
        gathered.warnings += input_checks.absent_splits(
            request, recipes.base, gathered.splits, keys
        )
    if request.labels_map and gathered.splits and not resolver.any_row_has_labels:
        raise UsageError(
            "--labels-map is given, but no row has a label. Name the column of labels with "
            "--column label=NAME, or leave --labels-map out."
        )
    if resolver.splitter.overruled:
        console.say("--split replaces the splits that the sources name.")
    if resolver.ids.prefixed:
        console.say(
            "Sources use the same ids for different files, so the later ones get their "
            f"source's name, as in {quoted(resolver.ids.prefixed)}."
        )
    return gathered


def _read_sources(
    request: Request,
    recipes: Recipes,
    known_labels: Mapping[str, int],
    resolver: RowResolver,
    gathered: GatheredRows,
    console: Console,
) -> Iterator[Row]:
    """Yield the rows of each source in turn, and add what the source says to `gathered`."""
    sources = request.named_sources()
    source_splits = SourceSplits(sources)
    ignored_flags = {"--column", "--delimiter", "--audio-root"}  # by every source so far
    kinds: set[str] = set()
    for number, source in enumerate(sources):
        if source.split:
            check_split_name(source.split)
        options = source_options(request, recipes, known_labels, source, sources)
        corpus = open_source(source.location, options)
        ignored_flags.intersection_update(corpus.ignores)
        kinds.add(corpus.kind)
        if number == len(sources) - 1:
            input_checks.check_flags(request, ignored_flags, sorted(kinds))

        rows_before = gathered.count
        rows_left = request.limit - rows_before if request.limit else None
        layout = corpus.description.layout if corpus.description else ""
        lists_files = layout in ("manifest", "kaldi", "lhotse")
        split_by_name, is_name_used = source_splits.name_of(number), False
        source_splits.checked_folders.clear()
        for row in itertools.islice(corpus.rows, rows_left):
            row.number, row.source = gathered.count, source.location
            gathered.count += 1
            if options.needs_splits and not row.split:
                if split_by_name:
                    row.split, is_name_used = split_by_name, True
                elif (
                    not row.drop
                    and row.path.rpartition("/")[0] not in source_splits.checked_folders
                ):
                    source_splits.check(row, number, lists_files)
            try:
                resolver.resolve(row, source, number, corpus.transcribed)
            except DropError as error:
                row.drop = row.drop or error.drop
            yield row

        if is_name_used:
            corpus.notes.append(
                f"By its name, it is the split {split_by_name}. SPLIT=SOURCE names another."
            )
        rows = gathered.count - rows_before
        if not rows and corpus.kind != "piece" and gathered.count != request.limit:
            gathered.warnings.append(_empty_source_warning(source))
        _add_corpus_facts(gathered, source, corpus)
        console.say(f"{source.location}: {corpus.kind}, {count(rows, 'row')}")
        for note in corpus.notes:
            console.say(f"  {note}")
        if gathered.count == request.limit and corpus.may_have_unused_files():
            # With --limit, the same files must stop the run. Only the rows tell which are used.
            for _ in corpus.rows:
                pass
    gathered.warnings += source_splits.warnings


def _empty_source_warning(source: NamedSource) -> str:
    """Raises an error instead if the user has named a split for the source."""
    if source.split:
        raise SoundshardError(
            f"{source.location} has no rows for the split {source.split}. Fill it, or leave it out."
        )
    return f"{source.location} has no rows."


def _add_corpus_facts(gathered: GatheredRows, source: NamedSource, corpus: Corpus) -> None:
    if corpus.description:
        gathered.descriptions[source.location] = corpus.description
    gathered.has_class_folders |= corpus.kind in ("class-folders", "arrays")
    gathered.classes += corpus.classes or ()
    gathered.label_ids = corpus.label_ids | gathered.label_ids  # the earlier source wins
    distinct_warnings = list(dict.fromkeys(corpus.warnings))
    gathered.warnings += map(printable, distinct_warnings[:_MAX_WARNINGS_PER_SOURCE])
