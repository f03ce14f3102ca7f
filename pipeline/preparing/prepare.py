"""Turn a request into a job that is ready to run, or raise the reason why it must not run."""

import posixpath

from soundshard import storage
from soundshard.configs.features import Custom
from soundshard.dataset import ownership
from soundshard.dataset.encoding.stage_versions import versions
from soundshard.dataset.exclusions import Exclusions
from soundshard.dataset.listings import DropList
from soundshard.pipeline import provenance
from soundshard.pipeline.console import Console
from soundshard.pipeline.preparing import early_checks
from soundshard.pipeline.preparing.decisions import decide
from soundshard.pipeline.preparing.recipes import Recipes
from soundshard.pipeline.preparing.reuse.earlier import Earlier
from soundshard.pipeline.preparing.reuse.earlier_results import EarlierResults
from soundshard.pipeline.preparing.reuse.kept_shards import save_reuse
from soundshard.pipeline.preparing.reuse.kept_splits import shards_of_kept_splits
from soundshard.pipeline.preparing.scan import scan_inputs
from soundshard.pipeline.request import OWN_PIPELINE, Request
from soundshard.pipeline.runners import runner_name
from soundshard.transforms.work.job import Job, Plan

_SMALL_JOB_SECONDS = 1.5
_COPIED_BYTE_SECONDS = 3e-9
_COPIED_RECORD_SECONDS = 1e-4
_OLD_COPIES_NOTE = (
    "Reports, exports and other datasets that were made earlier still hold what --exclude has "
    "removed. Delete them, or make them again."
)


def prepare_job(
    request: Request, recipes: Recipes, job: Job, earlier: Earlier, console: Console
) -> DropList:
    """Write the job's manifest and plan, and return the rejects that are known without decoding.

    The caller must hold the claim on the output.
    """
    current = earlier.current
    early_checks.check_changes_can_be_counted(request, earlier)
    scan = scan_inputs(request, recipes, earlier, job.run, console)
    kept_splits = shards_of_kept_splits(scan, job, earlier.latest)
    earlier_rows = early_checks.earlier_row_counts(earlier, kept_splits)
    early_checks.check_row_counts(scan, job, earlier_rows)

    with decide(scan, job, earlier.reusable, job.other_runs()) as decisions:
        earlier_results, row_planner, splits = (
            decisions.earlier_results,
            decisions.row_planner,
            decisions.splits,
        )
        changing = [name for name, split in splits.items() if split.shards]
        _clear_leftovers(job, earlier_results)
        early_checks.warn_of_small_disk(
            scan, decisions.sizer, {name: splits[name] for name in changing}, job
        )
        records_to_reuse = save_reuse(job, earlier_results, splits, row_planner.has_moved)

    cpu_seconds = sum(row_planner.cost.values()) + _COPIED_BYTE_SECONDS * sum(
        row_planner.bytes_to_reuse[name] * splits[name].share for name in changing
    )
    cpu_seconds += _COPIED_RECORD_SECONDS * records_to_reuse
    has_exclusions = scan.exclusions != Exclusions()
    kept_index = earlier.latest.index if earlier.latest and kept_splits else None
    plan = Plan(
        recipe=recipes.base.model_dump(mode="json"),
        splits=splits,
        seed=request.seed,
        appends=request.append,
        label_map=scan.target_ids.label_map,
        vocabularies=scan.target_ids.vocabularies,
        versions=versions(),
        max_rejects=request.allowed_rejects(scan.count),
        allow_shrink=request.allow_shrink,
        max_change=request.max_change_percent(),
        keep_versions=request.keep_versions,
        sources=provenance.sources_of(request),
        settings=provenance.settings_of(request),
        reuse_from=earlier.reused.folder if earlier.reused else None,
        earlier_rows=earlier_rows,
        exclusions=scan.exclusions if has_exclusions else None,
        kept_splits_run=earlier.latest.dataset.run if earlier.latest else "",
        kept_splits=kept_splits,
        duplicate_inputs_hash=scan.duplicate_inputs_hash,
        has_user_step=request.step is not None,
        frees_work=(
            runner_name(request.runner) == "local"
            and request.step is not OWN_PIPELINE
            and storage.is_local(job.work)
        ),
        schemas=(kept_index.schemas if kept_index else {}) | earlier_results.schemas,
        rows=scan.count,
        rows_to_decode=row_planner.to_decode.total(),
        records_to_reuse=records_to_reuse,
        rows_unseen=row_planner.known,
        is_small=cpu_seconds < _SMALL_JOB_SECONDS
        and not any(isinstance(recipes[split].features, Custom) for split in changing),
        local_audio=row_planner.local_audio,
        warnings=scan.warnings,
        notes=[*decisions.notes, _OLD_COPIES_NOTE] if request.exclude else decisions.notes,
    )
    early_checks.check_file_names(
        job.out, plan, {file.path for file in ownership.our_files(job.out, current)}
    )
    job.save(plan)
    for line in row_planner.rejects:
        scan.rejects.add(line)
    return scan.rejects


def _clear_leftovers(job: Job, earlier_results: EarlierResults) -> None:
    """Delete the large files of unfinished runs that are not reused. They may fill the disk."""
    for folder in job.other_runs():
        staged = storage.join(job.all_staging, posixpath.basename(folder))
        work = (entry.path for entry in storage.walk(folder, hidden=True))
        large = [path for path in work if path.endswith((".records", ".inflated", ".partial"))]
        for paths in (large, [entry.path for entry in storage.walk(staged, hidden=True)]):
            storage.delete([path for path in paths if path not in earlier_results.wanted])
