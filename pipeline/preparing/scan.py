"""The passes over the rows that `plan` and `build` share. None of them decodes audio."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import xxhash

from soundshard import storage
from soundshard.configs.recipe import Recipe
from soundshard.core.drops import DropError
from soundshard.core.errors import UsageError, closest, quoted
from soundshard.core.row import Row
from soundshard.core.words import count
from soundshard.dataset.encoding.filters import row_filter
from soundshard.dataset.exclusions import Exclusions
from soundshard.dataset.listings import DropList, listing_of
from soundshard.dataset.published import Published
from soundshard.pipeline.console import Console
from soundshard.pipeline.preparing.recipes import Recipes
from soundshard.pipeline.preparing.reuse.earlier import Earlier
from soundshard.pipeline.preparing.reuse.fingerprint import Fingerprinter
from soundshard.pipeline.preparing.rows.excluding import Excluder
from soundshard.pipeline.preparing.rows.gather import GatheredRows, gather_rows
from soundshard.pipeline.preparing.rows.row_file import RowFile
from soundshard.pipeline.preparing.rows.sampling import sampled
from soundshard.pipeline.preparing.sizing.candidates import Candidates
from soundshard.pipeline.preparing.splits.overlaps import check_overlaps
from soundshard.pipeline.preparing.splits.stable_splits import (
    KEYS_THAT_FOLLOW_THE_PATH,
    StableSplits,
)
from soundshard.pipeline.preparing.target_ids import (
    TargetIds,
    assign_target_ids,
    supplied_label_map,
)
from soundshard.pipeline.request import OWN_PIPELINE, Request
from soundshard.processing import features

# Raise this when the search for duplicates changes, so that its earlier verdicts are not reused.
_DUPLICATE_SEARCH_VERSION = 2


@dataclass(frozen=True)
class ScannedInputs:
    """A request with all that is known about it before decoding.

    That is its recipes and ids, and every row with a fingerprint or a reason to drop it.
    """

    request: Request
    recipes: Recipes
    console: Console
    gathered: GatheredRows  # what the sources said
    target_ids: TargetIds
    exclusions: Exclusions
    no_reuse_reason: str | None  # the reason, if no earlier result may be reused
    rows: RowFile
    splits: dict[str, Candidates]  # only those that have a row to decode or reuse
    rejects: DropList
    filtered: Counter[str]  # by reason
    duplicate_inputs_hash: int | None

    @property
    def count(self) -> int:
        return self.gathered.count

    @property
    def warnings(self) -> list[str]:
        return self.gathered.warnings


def scan_inputs(
    request: Request, recipes: Recipes, earlier: Earlier, run: str, console: Console
) -> ScannedInputs:
    _check_files_exist(request)
    supplied = supplied_label_map(request, recipes)
    excluder = Excluder(request, earlier.all)
    gathered = gather_rows(request, recipes, supplied or {}, excluder, console)
    if not excluder.is_empty:
        gathered.rows = RowFile(excluder.search(gathered.rows))
    for warning in excluder.warnings():
        gathered.warnings.append(warning)
        console.say(f"Warning: {warning}")  # at once, since a run that fails has no summary
    if request.split:
        _protect_held_out_audio(request, recipes, gathered, earlier.all, console)
    _check_named_splits(request, gathered)
    target_ids = assign_target_ids(gathered, recipes, supplied, earlier)

    no_reuse_reason = _reason_for_no_reuse(request, [recipes[split] for split in gathered.splits])
    if no_reuse_reason:
        console.say(f"Nothing is reused, because {no_reuse_reason}.")
    step_version = None
    if request.step is not None:
        step_version = run if no_reuse_reason else request.step_version
    rows = _with_fingerprints(gathered, recipes, target_ids, step_version, run)
    if request.sample is not None:
        rows = sampled(RowFile(rows), request.sample)
    tally = _Tally()
    scanned = RowFile(map(tally.add, rows))
    del gathered.rows  # to free its disk space

    splits = dict(sorted(tally.candidates.items()))
    split_recipes = {split: recipes[split] for split in splits}
    return ScannedInputs(
        request=request,
        recipes=recipes,
        console=console,
        gathered=gathered,
        target_ids=target_ids,
        exclusions=excluder.exclusions,
        no_reuse_reason=no_reuse_reason,
        rows=scanned,
        splits=splits,
        rejects=tally.rejects,
        filtered=tally.filtered,
        duplicate_inputs_hash=_duplicate_inputs_hash(request, split_recipes, scanned, earlier),
    )


class _Tally:
    """Counts rows by what is known of them so far."""

    def __init__(self) -> None:
        self.candidates: dict[str, Candidates] = defaultdict(Candidates)
        self.rejects = DropList()
        self.filtered: Counter[str] = Counter()

    def add(self, row: Row) -> Row:
        if row.drop is None:
            self.candidates[row.split].add(row)
        elif row.drop.outcome == "rejected":
            self.rejects.add(listing_of(row, row.drop))
        else:
            self.filtered[row.drop.reason] += 1
        return row


def _check_files_exist(request: Request) -> None:
    files = {
        "--labels-map": request.labels_map,
        "--exclude": request.exclude,
        "--readmit": request.readmit,
    }
    for flag, path in files.items():
        if path and not storage.stat(storage.absolute(path)):
            raise UsageError(f"{flag}: there is no file {storage.absolute(path)}.")


def _protect_held_out_audio(
    request: Request,
    recipes: Recipes,
    gathered: GatheredRows,
    earlier: Sequence[Published],
    console: Console,
) -> None:
    """Keep renamed audio in its published split, and refuse splits that overlap."""
    sources = {source.location for source in request.named_sources() if not source.split}
    if earlier and (request.split_by or "id") in KEYS_THAT_FOLLOW_THE_PATH:
        stable = StableSplits(request, recipes, earlier, gathered.rows)
        gathered.rows = RowFile(stable.apply(gathered.rows, sources))
        gathered.splits.update(dict.fromkeys(stable.kept))
        if stable.kept:
            console.say(
                f"Keeping {count(stable.kept.total(), 'row')} in the split that the same audio was "
                "published in under another name."
            )
    check_overlaps(gathered.rows, sources, request.split_by)


def _check_named_splits(request: Request, gathered: GatheredRows) -> None:
    known = [*gathered.splits, *(request.split or ())]
    for split in request.shard_counts():
        if split != "*" and split not in known and not request.limit:
            raise UsageError(
                f"--num-shards names the split {quoted(split)}, but the splits are "
                f"{', '.join(known)}.{closest(split, known)}"
            )


def _with_fingerprints(
    gathered: GatheredRows,
    recipes: Recipes,
    target_ids: TargetIds,
    step_version: str | None,
    run: str,
) -> Iterator[Row]:
    """Gives each row its fingerprint, unless its cells are enough to filter or reject it."""
    fingerprinters = {
        split: Fingerprinter(split, recipes[split], target_ids, step_version, run)
        for split in gathered.splits
    }
    has_step = step_version is not None  # which may change the cells that a filter looks at
    judges = {split: row_filter(recipes[split]) for split in gathered.splits}
    for row in gathered.rows:
        if row.drop is None and not has_step:
            row.drop = judges[row.split](row)
        if row.drop is None:
            try:
                row.fingerprint = fingerprinters[row.split](row)
            except DropError as error:
                row.drop = error.drop
        yield row


def _duplicate_inputs_hash(
    request: Request, recipes: dict[str, Recipe], rows: Iterable[Row], earlier: Earlier
) -> int | None:
    """A hash of all that decides which rows are duplicates. None if no split drops those."""
    if all(recipe.filter.duplicates == "keep" for recipe in recipes.values()):
        return None
    rows_hash = sum(
        xxhash.xxh3_64_intdigest(f"{row.split} {row.fingerprint} {row.path_stamp_hash}".encode())
        for row in rows
        if row.drop is None
    )
    others = earlier.latest.dataset.splits if earlier.latest and request.keep_splits else {}
    kept = [shard.sha256 for name in others if name not in recipes for shard in others[name].shards]
    filters = [(split, recipe.filter.model_dump_json()) for split, recipe in recipes.items()]
    inputs = _DUPLICATE_SEARCH_VERSION, rows_hash, kept, filters, request.append
    return xxhash.xxh3_64_intdigest(repr(inputs).encode()) >> 11  # JSON keeps only 53 bits


def _reason_for_no_reuse(request: Request, recipes: list[Recipe]) -> str | None:
    has_version = request.step is None or request.step_version
    if not has_version or not all(features.is_reusable(recipe.features) for recipe in recipes):
        return "your own step or function gives no version"
    if request.step is None or request.step is OWN_PIPELINE:
        return None
    from soundshard.transforms.own_step import allows_reuse  # late: only a step needs Beam here

    return None if allows_reuse(request.step) else "your step looks across rows"
