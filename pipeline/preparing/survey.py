"""The passes over the rows that `plan` and `build` share."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import xxhash

from soundshard import storage
from soundshard.configs.recipe import Recipe
from soundshard.core.drops import DropError
from soundshard.core.errors import UsageError, closest, quoted
from soundshard.core.row import Row
from soundshard.dataset.encoding.filters import judge_row
from soundshard.dataset.listings import DropList, listing_of
from soundshard.dataset.published import Published
from soundshard.pipeline.console import Console
from soundshard.pipeline.preparing.codebook import make_codebook, supplied_label_map
from soundshard.pipeline.preparing.fingerprint import Fingerprinter
from soundshard.pipeline.preparing.gather import Gathered, RowFile
from soundshard.pipeline.preparing.recipes import Recipes
from soundshard.pipeline.preparing.sample import sampled
from soundshard.pipeline.request import Request
from soundshard.processing import features

_SAMPLE_ROWS = 32


@dataclass
class Stratum:
    """Rows whose sizes can be compared: whole files by bytes, or parts of files by seconds."""

    rows: int = 0
    weight: float = 0
    _heap: list[tuple[int, int, Row]] = field(default_factory=list)

    def add(self, row: Row) -> None:
        self.rows += 1
        self.weight += weight(row)
        # Chosen by id, so that the same rows give the same sample in any order.
        rank = xxhash.xxh3_64_intdigest(row.id.encode())
        if len(self._heap) < _SAMPLE_ROWS:
            heapq.heappush(self._heap, (rank, row.number, row))
        elif rank > self._heap[0][0]:
            heapq.heapreplace(self._heap, (rank, row.number, row))

    @property
    def sample(self) -> list[Row]:
        return [row for _, _, row in sorted(self._heap)]


def weight(row: Row) -> float:
    return 1 if row.member is not None else row.duration or row.size


@dataclass
class Candidates:
    """The rows of a split that nothing rules out before decoding."""

    rows: int = 0
    source_bytes: int = 0
    in_order: xxhash.xxh3_128 = field(default_factory=xxhash.xxh3_128)
    strata: dict[bool, Stratum] = field(default_factory=lambda: defaultdict(Stratum))

    def add(self, row: Row) -> None:
        self.rows += 1
        self.source_bytes += row.size
        self.in_order.update(f"{row.id}\0".encode())
        self.strata[row.duration is not None].add(row)


class Survey:
    """Every row with its fingerprint or its verdict. `published` has the ids to keep."""

    def __init__(
        self,
        request: Request,
        recipes: Recipes,
        published: Published | None,
        run: str,
        console: Console,
    ) -> None:
        self.request, self.recipes, self.console = request, recipes, console
        for flag, path in (("--labels-map", request.labels_map), ("--exclude", request.exclude)):
            if path and not storage.stat(storage.absolute(path)):
                raise UsageError(f"{flag}: there is no file {storage.absolute(path)}.")
        supplied = supplied_label_map(request, recipes)
        gathered = Gathered(request, recipes, supplied or {}, console)
        self._check_named_splits(gathered)
        self.codebook = make_codebook(gathered, recipes, supplied, published)

        self.warnings = gathered.warnings
        self.never_reused = _why_never_reused(request, [recipes[s] for s in gathered.splits])
        if self.never_reused:
            console.say(f"Nothing is reused, because {self.never_reused}.")
        step_version = None
        if request.step is not None:
            step_version = run if self.never_reused else request.step_version
        self._judges = {s: judge_row(recipes[s]) for s in gathered.splits if request.step is None}
        self._fingerprinters = {
            split: Fingerprinter(split, recipes[split], self.codebook, step_version, run)
            for split in gathered.splits
        }

        self.count = gathered.count
        self.all_splits = list(gathered.splits)
        self.rejects = DropList()
        self.filtered: Counter[str] = Counter()
        self._candidates: dict[str, Candidates] = defaultdict(Candidates)
        rows = self._resolve(gathered)
        if request.sample is not None:
            rows = sampled(RowFile(rows), request.sample)
        self.rows = RowFile(self._tally(rows))
        self.splits = dict(sorted(self._candidates.items()))
        self.rivals = self._rivals(published)

    def _resolve(self, gathered: Gathered) -> Iterator[Row]:
        for row in gathered.rows:
            if row.drop is None and self._judges:
                row.drop = self._judges[row.split](row)
            if row.drop is None:
                try:
                    row.fingerprint = self._fingerprinters[row.split](row)
                except DropError as error:
                    row.drop = error.drop
            yield row

    def _tally(self, rows: Iterator[Row]) -> Iterator[Row]:
        for row in rows:
            if row.drop is None:
                self._candidates[row.split].add(row)
            elif row.drop.outcome == "rejected":
                self.rejects.add(listing_of(row, row.drop))
            else:
                self.filtered[row.drop.reason] += 1
            yield row

    def _rivals(self, published: Published | None) -> int | None:
        """A hash of all that decides which rows are duplicates, if any split drops those."""
        recipes = {split: self.recipes[split] for split in self.splits}
        if all(recipe.filter.duplicates == "keep" for recipe in recipes.values()):
            return None
        rows = sum(
            xxhash.xxh3_64_intdigest(f"{row.split} {row.fingerprint} {row.place}".encode())
            for row in self.rows
            if row.drop is None
        )
        others = published.dataset.splits if published and self.request.keep_splits else {}
        kept = [s.sha256 for name in others if name not in recipes for s in others[name].shards]
        filters = [(split, recipe.filter.model_dump_json()) for split, recipe in recipes.items()]
        # Of 53 bits, which any reader of JSON keeps.
        return (
            xxhash.xxh3_64_intdigest(repr((rows, kept, filters, self.request.append)).encode())
            >> 11
        )

    def _check_named_splits(self, gathered: Gathered) -> None:
        known = [*gathered.splits, *(self.request.split or ())]
        for split in self.request.shard_counts():
            if split != "*" and split not in known and not self.request.limit:
                raise UsageError(
                    f"--num-shards names the split {quoted(split)}, but the splits are "
                    f"{', '.join(known)}.{closest(split, known)}"
                )


def _why_never_reused(request: Request, recipes: list[Recipe]) -> str | None:
    has_version = request.step is None or request.step_version
    if not has_version or not all(features.is_reusable(recipe.features) for recipe in recipes):
        return "your own step or function gives no version"
    if request.step is None or request.step is ...:
        return None
    from soundshard.transforms.own_step import allows_reuse  # late: only a step needs Beam here

    return None if allows_reuse(request.step) else "your step looks across rows"
