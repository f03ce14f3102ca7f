"""Decide what to decode, what to reuse, and which shards to keep. `plan` and `build` share it."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from soundshard import storage
from soundshard.dataset.listings import filters_by_location, read_lines
from soundshard.dataset.model import REJECTS
from soundshard.dataset.published import Published
from soundshard.pipeline.preparing.reuse.earlier import EarlierDataset
from soundshard.pipeline.preparing.reuse.earlier_results import EarlierResults
from soundshard.pipeline.preparing.reuse.fingerprint import why_not_reused
from soundshard.pipeline.preparing.reuse.kept_shards import plan_split
from soundshard.pipeline.preparing.reuse.row_planner import RowPlanner
from soundshard.pipeline.preparing.scan import ScannedInputs
from soundshard.pipeline.preparing.sizing.sizer import Sizer, open_trial
from soundshard.pipeline.preparing.sizing.trial import CRASHED, Trial
from soundshard.pipeline.publishing import refusals
from soundshard.transforms.work import status
from soundshard.transforms.work.blocks import BlockFile
from soundshard.transforms.work.job import Job, SplitPlan

# A few earlier rejects are tried again before the job starts. If they fail again and nothing else
# has changed, no job is needed.
_MOST_RETRIED_HERE = 256


class WorkDecisions(NamedTuple):
    """What a build will do with each row and each split, and the objects that worked it out."""

    earlier_results: EarlierResults
    row_planner: RowPlanner
    trial: Trial
    sizer: Sizer
    splits: dict[str, SplitPlan]
    notes: list[str]  # why little could be reused


@contextlib.contextmanager
def decide(
    scan: ScannedInputs, job: Job, earlier: list[EarlierDataset], runs: list[str]
) -> Iterator[WorkDecisions]:
    """Decide what to decode, what to reuse, and which shards to leave alone.

    `runs` are the folders of unfinished runs. This writes only to the job's own folder, so `plan`
    can call it too.
    """
    rejected, crashed_paths = _earlier_failures(job.out, earlier, runs)
    if scan.request.rebuild:
        rejected, runs = set(), []
    usable = [published for published in earlier if _is_usable(published, scan)]
    earlier_results = EarlierResults()
    with open_trial(scan) as trial:
        with BlockFile(job.path("earlier")) as file:
            for folder in runs:
                earlier_results.add_run(folder, file)
            for published in usable:
                earlier_results.add_dataset(published, file, _has_other_filter(published, scan))
        row_planner = RowPlanner(scan, earlier_results, trial, rejected, crashed_paths)
        row_planner.decide_and_write(job)
        sizer = Sizer(scan, trial, row_planner.output_size_of)
        base = usable[-1] if usable else None
        splits = {
            s: plan_split(s, scan, earlier_results, row_planner, sizer, base) for s in scan.splits
        }
        notes = _reuse_notes(scan, row_planner, earlier)
        yield WorkDecisions(earlier_results, row_planner, trial, sizer, splits, notes)


def _reuse_notes(
    scan: ScannedInputs, row_planner: RowPlanner, earlier: list[EarlierDataset]
) -> list[str]:
    decoded, reused = row_planner.to_decode.total(), row_planner.to_reuse.total()
    if not earlier or decoded <= reused:
        return []
    cause = scan.no_reuse_reason or why_not_reused(earlier[-1], scan.recipes, row_planner.to_decode)
    return [f"{'Little' if reused else 'Nothing'} could be reused: {cause}."]


def _is_usable(published: Published, scan: ScannedInputs) -> bool:
    limit = scan.recipes.base.limits.clip_bytes
    has_lower_limit = limit < published.dataset.recipe["limits"]["clip_bytes"]
    return not (published.dataset.is_of_first_release or has_lower_limit or not published.index)


def _has_other_filter(published: Published, scan: ScannedInputs) -> bool:
    """Whether the dataset's records must be filtered again, because the filter may differ."""
    recipes = [scan.recipes[split] for split in scan.splits]
    filters = [recipe.filter.model_dump(mode="json") for recipe in recipes]
    filters += (split.recipe["filter"] for split in published.dataset.splits.values())
    return any(one != filters[0] for one in filters) or any(map(filters_by_location, recipes))


def _earlier_failures(
    out: str, earlier: list[EarlierDataset], runs: list[str]
) -> tuple[set[str], set[str]]:
    """Return the fingerprints of earlier rejects, and the paths on which a process crashed.

    If there are too many rejects to try again here, the first set is empty.
    """
    folders = {out, *(published.folder for published in earlier)}
    paths = [refusals.failed_rejects_path(out), *(storage.join(f, REJECTS) for f in folders)]
    rejected, crashed_paths = set[str](), set()
    for path in paths:
        with contextlib.suppress(ValueError):
            for line in read_lines(path):
                if line.reason == CRASHED:
                    crashed_paths.add(line.path)
                if line.fingerprint and len(rejected) <= _MOST_RETRIED_HERE:
                    rejected.add(line.fingerprint)
    for folder in runs:
        crashed_paths.update(
            one.path for one in status.read_all(f"{folder}/{status.FOLDER}").values()
        )
    return rejected if len(rejected) <= _MOST_RETRIED_HERE else set(), crashed_paths
