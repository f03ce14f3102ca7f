"""Estimate a split's size from a sample of its audio, and choose its number of shards."""

import math
from collections.abc import Callable

from soundshard import storage
from soundshard.configs.recipe import Recipe
from soundshard.core.row import Row
from soundshard.pipeline.preparing.candidates import Stratum, weight
from soundshard.pipeline.preparing.survey import Survey
from soundshard.pipeline.preparing.trial import OutputSize, SplitSettings, Trial
from soundshard.pipeline.publishing.remarks import fewer_shards

SHARD_BYTES = 100_000_000

_LARGE_FILE_BYTES = 32 * 2**20
_SECONDS_OF_A_LARGE_FILE = 300
_SECONDS_OF_SPEECH = 60  # finding pauses costs many times as much as decoding
_SAMPLE_BYTES = 128 * 2**20


def open_trial(survey: Survey) -> Trial:
    request, codebook = survey.request, survey.codebook
    return Trial(
        {
            split: SplitSettings(
                survey.recipes[split],
                codebook.label_map,
                codebook.vocabulary(split),
                storage.current(),
                encode=request.step is None,
            )
            for split in survey.splits
        }
    )


class Sizer:
    """`known` gives what a row yielded before. Decoding would give the same, so it is spared."""

    def __init__(
        self, survey: Survey, trial: Trial, known: Callable[[Row], OutputSize | None]
    ) -> None:
        self._survey, self._trial, self._known = survey, trial, known
        self._estimates: dict[str, OutputSize] = {}

    def estimate(self, split: str) -> OutputSize:
        if split not in self._estimates:
            total = OutputSize()
            for stratum in self._survey.splits[split].strata.values():
                total = total.plus(self._extrapolate(stratum, self._survey.recipes[split]))
            self._estimates[split] = total
        return self._estimates[split]

    def multiplies(self, split: str) -> bool:
        recipe = self._survey.recipes[split]
        return recipe.fit.cuts or recipe.augment.applies or recipe.output.layout == "segments"

    def records_per_row(self, split: str) -> float:
        records = self.estimate(split).records if self.multiplies(split) else 0
        return max(1, records / self._survey.splits[split].rows)

    def sharding(self, split: str) -> tuple[int, int | None]:
        """A clean build's count of shards, and the records for each if that was asked for."""
        survey = self._survey
        request, recipe, rows = survey.request, survey.recipes[split], survey.splits[split].rows
        asked, multiplies = request.shard_counts(), self.multiplies(split)

        if split in asked:
            shards = asked[split]
        elif recipe.shards.count and recipe.shards.count != survey.recipes.base.shards.count:
            shards = recipe.shards.count  # set for this very split, as its reader needs
            if asked.get("*", shards) != shards or request.records_per_shard:
                survey.console.say(
                    f"The recipe fixes {split} at {shards}; --num-shards {split}=N overrules it."
                )
        elif request.records_per_shard:
            records = round(self.estimate(split).records) if multiplies else rows
            shards = max(1, math.ceil(records / request.records_per_shard))
            return shards, request.records_per_shard
        elif "*" in asked or recipe.shards.count:
            shards = asked.get("*") or recipe.shards.count or 1
        elif recipe.shards.rows_each:
            shards = max(1, rows // recipe.shards.rows_each)
        elif self._is_tiny(split):
            shards = 1
        else:
            shards = max(1, round(self.estimate(split).bytes / SHARD_BYTES))
            return shards if multiplies else min(shards, rows), None

        if shards > rows and not multiplies and request.step is None:
            survey.console.say(fewer_shards(split, rows, shards))
            return rows, None
        return shards, None

    def _is_tiny(self, split: str) -> bool:
        """Sure enough to fit one shard that a sample would only cost time."""
        candidates = self._survey.splits[split]
        return candidates.rows <= 64 and candidates.source_bytes <= 2 * 2**20

    def _extrapolate(self, stratum: Stratum, recipe: Recipe) -> OutputSize:
        # Where every clip comes out equally long, a file's size says nothing.
        is_uniform = recipe.fit.short != "keep" and recipe.fit.long in ("crop", "drop")
        total, rows, weights, read = OutputSize(), 0, 0.0, 0
        for row in stratum.sample:
            total = total.plus(self._yield_of(row, recipe))
            rows, weights = rows + 1, weights + weight(row)
            read += min(row.size, _LARGE_FILE_BYTES) if row.duration is None else 0
            if read > _SAMPLE_BYTES:
                break
        by_rows = OutputSize().plus(total, stratum.rows / rows)
        if is_uniform or not weights:
            return by_rows
        by_weight = OutputSize().plus(total, stratum.weight / weights)
        return by_weight if recipe.fit.cuts else by_weight._replace(records=by_rows.records)

    def _yield_of(self, row: Row, recipe: Recipe) -> OutputSize:
        is_long = row.size > _LARGE_FILE_BYTES and not row.container
        if recipe.fit.long == "speech" and not row.container:
            result = self._trial.run(row, max(_SECONDS_OF_SPEECH, 2 * (recipe.fit.seconds or 0)))
        elif is_long and recipe.fit.long == "segment" and not recipe.filter.min_seconds:
            result = self._trial.run(row, _SECONDS_OF_A_LARGE_FILE)
        else:
            # A user's step is in what is known, but cannot be in a trial.
            known = self._known(row) if self._survey.request.step is None else None
            result = known or self._trial.run(row)
        return result if isinstance(result, OutputSize) else OutputSize()


def work_space(expected: OutputSize) -> float:
    """The most bytes that a run needs until it ends: work files and shards."""
    return 2 * expected.bytes
