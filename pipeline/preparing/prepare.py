"""From a request to a job that is ready to run, or to the reason why it should not."""

import contextlib
import posixpath
import shutil
from collections.abc import Collection, Iterator
from typing import NamedTuple

from soundshard import storage
from soundshard.configs.features import Custom
from soundshard.core import words
from soundshard.core.errors import SoundshardError, UsageError
from soundshard.dataset import interop, naming, ownership
from soundshard.dataset.encoding.versions import versions
from soundshard.dataset.listings import DropList, filters_by_place, read_lines
from soundshard.dataset.model import EXCLUSIONS, FILTERED, INDEX, LABEL_MAP, REJECTS
from soundshard.dataset.published import Published
from soundshard.dataset.records.layouts import LAYOUTS
from soundshard.pipeline import provenance
from soundshard.pipeline.console import Console
from soundshard.pipeline.preparing.codebook import check_shared_with
from soundshard.pipeline.preparing.earlier import Earlier, EarlierDataset
from soundshard.pipeline.preparing.fingerprint import why_not_reused
from soundshard.pipeline.preparing.keeping import plan_split, save_reuse
from soundshard.pipeline.preparing.recipes import Recipes
from soundshard.pipeline.preparing.reuse import Catalog
from soundshard.pipeline.preparing.schedule import Schedule
from soundshard.pipeline.preparing.sizing import Sizer, open_trial, work_space
from soundshard.pipeline.preparing.survey import Survey, take_survey
from soundshard.pipeline.preparing.trial import CRASHED, Trial
from soundshard.pipeline.publishing import refusals
from soundshard.pipeline.request import OWN_PIPELINE, Request
from soundshard.pipeline.runners import runner_name
from soundshard.transforms.work import status
from soundshard.transforms.work.blocks import BlockFile
from soundshard.transforms.work.job import Job, Plan, SplitPlan, Written

_SMALL_JOB_SECONDS = 1.5
_COPIED_BYTE_SECONDS, _COPIED_RECORD_SECONDS = 3e-9, 1e-4
# No recipe is likely to need more work space than this many times its sources' size.
_GREATEST_GROWTH = 100
# Trying a few old rejects here lets a night on which they fail again start no job.
_MOST_RETRIED_HERE = 256
_OLD_COPIES = (
    "Reports, exports and other datasets that were made earlier still hold what --exclude has "
    "removed. Delete them, or make them again."
)


class Decided(NamedTuple):
    catalog: Catalog
    schedule: Schedule
    trial: Trial
    sizer: Sizer
    splits: dict[str, SplitPlan]
    notes: list[str]  # why little could be reused


def prepare_job(
    request: Request, recipes: Recipes, job: Job, earlier: Earlier, console: Console
) -> DropList:
    """Write the job's manifest and plan, and give the rejects that are known without decoding.

    The caller holds the claim on the output.
    """
    current = earlier.current
    survey = take_survey(request, recipes, earlier, job.run, console)
    kept_splits = _kept_splits(survey, job, earlier.latest)
    earlier_rows = _rows_before(earlier, kept_splits)
    _refuse_early(survey, job, earlier_rows)

    with decide(survey, job, earlier.reusable, job.other_runs()) as decided:
        catalog, schedule, _, sizer, splits, notes = decided
        changing = [name for name, split in splits.items() if split.shards]
        _clear_leftovers(job, catalog)
        _warn_of_small_disk(survey, sizer, {name: splits[name] for name in changing}, job)
        records_to_reuse = save_reuse(job, catalog, splits, schedule.has_moved)

    cost = sum(schedule.cost.values()) + _COPIED_BYTE_SECONDS * sum(
        schedule.bytes_to_reuse[name] * splits[name].share for name in changing
    )
    cost += _COPIED_RECORD_SECONDS * records_to_reuse
    has_exclusions = survey.exclusions.names or (current and current.has_file(EXCLUSIONS))
    kept_index = earlier.latest.index if earlier.latest and kept_splits else None
    plan = Plan(
        recipe=recipes.base.model_dump(mode="json"),
        splits=splits,
        seed=request.seed,
        appends=request.append,
        label_map=survey.codebook.label_map,
        vocabularies=survey.codebook.vocabularies,
        versions=versions(),
        max_rejects=request.allowed_rejects(survey.count),
        allow_shrink=request.allow_shrink,
        max_change=request.max_change_percent(),
        keep_versions=request.keep_versions,
        sources=provenance.sources_of(request),
        settings=provenance.settings_of(request),
        reuse_from=earlier.reused.folder if earlier.reused else None,
        earlier_rows=earlier_rows,
        exclusions=survey.exclusions if has_exclusions else None,
        kept_splits_run=earlier.latest.dataset.run if earlier.latest else "",
        kept_splits=kept_splits,
        duplicate_inputs_hash=survey.duplicate_inputs_hash,
        has_user_step=request.step is not None,
        frees_work=(
            runner_name(request.runner) == "local"
            and request.step is not OWN_PIPELINE
            and storage.is_local(job.work)
        ),
        schemas=(kept_index.schemas if kept_index else {}) | catalog.schemas,
        rows=survey.count,
        rows_to_decode=schedule.to_decode.total(),
        records_to_reuse=records_to_reuse,
        rows_unseen=schedule.known,
        is_small=cost < _SMALL_JOB_SECONDS
        and not any(isinstance(recipes[split].features, Custom) for split in changing),
        local_audio=schedule.local_audio,
        warnings=survey.warnings,
        notes=[*notes, *([_OLD_COPIES] if request.exclude else [])],
    )
    _check_names(job.out, plan, {file.path for file in ownership.our_files(job.out, current)})
    job.save(plan)
    for line in schedule.rejects:
        survey.rejects.add(line)
    return survey.rejects


@contextlib.contextmanager
def decide(
    survey: Survey, job: Job, earlier: list[EarlierDataset], runs: list[str]
) -> Iterator[Decided]:
    """What to decode, what to reuse, and which shards to leave alone, given unfinished `runs`.

    It writes to the job's own folder alone, so `plan` can ask it too.
    """
    rejected, suspects = _earlier_failures(job.out, earlier, runs)
    if survey.request.rebuild:
        rejected, runs = set(), []
    usable = [published for published in earlier if _is_usable(published, survey)]
    catalog = Catalog()
    with open_trial(survey) as trial:
        with BlockFile(job.path("earlier")) as file:
            for folder in runs:
                catalog.add_run(folder, file)
            for published in usable:
                catalog.add_dataset(published, file, _has_other_filter(published, survey))
        schedule = Schedule(survey, catalog, trial, rejected, suspects)
        schedule.write(job)
        sizer, base = Sizer(survey, trial, schedule.yield_of), usable[-1] if usable else None
        splits = {s: plan_split(s, survey, catalog, schedule, sizer, base) for s in survey.splits}
        yield Decided(catalog, schedule, trial, sizer, splits, _notes(survey, schedule, earlier))


def _notes(survey: Survey, schedule: Schedule, earlier: list[EarlierDataset]) -> list[str]:
    decoded, reused = schedule.to_decode.total(), schedule.to_reuse.total()
    if not earlier or decoded <= reused:
        return []
    cause = survey.never_reused or why_not_reused(earlier[-1], survey.recipes, schedule.to_decode)
    return [f"{'Little' if reused else 'Nothing'} could be reused: {cause}."]


def _is_usable(published: Published, survey: Survey) -> bool:
    limit = survey.recipes.base.limits.clip_bytes
    has_lower_limit = limit < published.dataset.recipe["limits"]["clip_bytes"]
    return not (published.dataset.is_of_first_release or has_lower_limit or not published.index)


def _has_other_filter(published: Published, survey: Survey) -> bool:
    """If not, its records have passed this filter already, and need not be read to be judged."""
    recipes = [survey.recipes[split] for split in survey.splits]
    filters = [recipe.filter.model_dump(mode="json") for recipe in recipes]
    filters += (split.recipe["filter"] for split in published.dataset.splits.values())
    return any(one != filters[0] for one in filters) or any(map(filters_by_place, recipes))


def _earlier_failures(
    out: str, earlier: list[EarlierDataset], runs: list[str]
) -> tuple[set[str], set[str]]:
    """The fingerprints of a few rejects, and the paths that a process was on when it died."""
    folders = {out, *(published.folder for published in earlier)}
    paths = [refusals.failed_rejects_path(out), *(storage.join(f, REJECTS) for f in folders)]
    rejected, suspects = set[str](), set()
    for path in paths:
        with contextlib.suppress(ValueError):
            for line in read_lines(path):
                if line.reason == CRASHED:
                    suspects.add(line.path)
                if line.fingerprint and len(rejected) <= _MOST_RETRIED_HERE:
                    rejected.add(line.fingerprint)
    for folder in runs:
        suspects.update(one.path for one in status.read_all(f"{folder}/{status.FOLDER}").values())
    return rejected if len(rejected) <= _MOST_RETRIED_HERE else set(), suspects


def _clear_leftovers(job: Job, catalog: Catalog) -> None:
    """Free what unfinished runs left and this one has no use for. It may have filled the disk."""
    for folder in job.other_runs():
        staged = storage.join(job.all_staging, posixpath.basename(folder))
        work = (entry.path for entry in storage.walk(folder, hidden=True))
        large = [path for path in work if path.endswith((".records", ".inflated", ".partial"))]
        for paths in (large, [entry.path for entry in storage.walk(staged, hidden=True)]):
            storage.delete([path for path in paths if path not in catalog.wanted])


def _kept_splits(
    survey: Survey, job: Job, current: EarlierDataset | None
) -> dict[str, list[Written]]:
    """The shards of the splits that --keep-splits takes over from the latest dataset."""
    if not current or not survey.request.keep_splits:
        return {}
    kept = [split for split in current.dataset.splits if split not in survey.gathered.splits]
    if not kept:
        return {}
    if current.index is None:
        raise SoundshardError(
            f"The index of {current.folder} is damaged, so its other splits cannot be kept. "
            "Build all splits together."
        )
    if not survey.exclusions.names <= current.exclusions.names:
        raise UsageError(
            f"The dataset that --reuse-from names has exclusions that {current.folder} lacks, and "
            "they must reach every split. Build all splits together, without --keep-splits."
        )
    check_shared_with(survey.codebook, current, kept)
    maps = current.dataset.labels, survey.codebook.label_map or current.dataset.labels
    before, now = (max(labels.values(), default=-1) + 1 for labels in maps)
    for split in kept:
        layout = LAYOUTS[current.dataset.splits[split].recipe["output"]["layout"]]
        if before != now and "labels" in layout.needs:
            raise UsageError(
                f"The split {split} has a byte for each of {before} classes, and there are {now} "
                "now. Build all splits together, or give each run the same --labels-map."
            )
    with BlockFile(job.path("kept-splits")) as file:
        indexed = {shard.split for shard, _ in current.save_index(file)}
    return {split: current.shards[split] for split in kept if split in indexed}


def _rows_before(earlier: Earlier, kept_splits: Collection[str]) -> dict[str, int]:
    """For each split that this run must bring, the most kept rows that an earlier dataset has."""
    rows: dict[str, int] = {}
    for published in earlier.all:
        for name, split in published.dataset.splits.items():
            if name not in kept_splits:
                rows[name] = max(rows.get(name, 0), split.counts.kept)
    return rows


def _refuse_early(survey: Survey, job: Job, earlier_rows: dict[str, int]) -> None:
    """Stop before decoding, where the rows alone show that nothing will be published."""
    allowed, rejects = survey.request.allowed_rejects(survey.count), survey.rejects
    rows = {split: candidates.rows for split, candidates in survey.splits.items()}
    refusal = None
    if not rows:
        refusal = refusals.nothing_kept(job.out, rejects, survey.filtered)
    elif len(rejects) - rejects.reasons["missing"] > allowed:
        refusal = refusals.too_many_rejects(job.out, rejects, survey.count, decoded=False)
    elif not survey.request.allow_shrink:
        refusal = refusals.shrinkage(earlier_rows, rows)
    if refusal:
        refusals.refuse(job.out, refusal, rejects)
    if len(rejects) > allowed:
        # Decoding goes on, so that one run finds every bad file, and its work is kept.
        reasons = refusals.by_reason(rejects.reasons)
        survey.console.say(
            f"Warning: with {reasons}, this run will not publish; see --max-rejects."
        )


def _warn_of_small_disk(
    survey: Survey, sizer: Sizer, splits: dict[str, SplitPlan], job: Job
) -> None:
    if not storage.is_local(job.work):
        return
    free = shutil.disk_usage(job.work).free
    if free > _GREATEST_GROWTH * sum(survey.splits[split].source_bytes for split in splits):
        return
    needed = sum(work_space(sizer.estimate(name)) * plan.share for name, plan in splits.items())
    if needed > free:
        survey.console.say(
            f"Warning: this run needs about {words.size(needed)} of work space, and {job.work} has "
            f"{words.size(free)} free. Free some, or name another disk with --work-dir."
        )


def _check_names(out: str, plan: Plan, ours: Collection[str]) -> None:
    """Before decoding: refuse names that collide, with each other or with someone's files."""
    names = [INDEX, FILTERED, REJECTS, *([LABEL_MAP] if plan.label_map else [])]
    names += [EXCLUSIONS] if plan.exclusions else []
    names += [f"{folder}/{name}" for folder, files in plan.vocabularies.items() for name in files]
    patterns = []
    for split, own in plan.splits.items():
        if own.shards:
            shards = naming.shards_of(own.recipe, plan.appends)
            names += naming.shard_names(shards, split, len(own.kept) + own.shards)
            names += filter(None, [naming.list_name(shards, split)])
            patterns.append(naming.shard_pattern(shards, split))
    ownership.check_distinct([*names, *interop.FIXED_NAMES])
    ownership.check_free(out, names, ours, patterns)
