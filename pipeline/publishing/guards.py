"""The checks that a finished run must pass before it may publish. Each gives a reason, or None."""

from collections.abc import Mapping

from soundshard.dataset import leaks
from soundshard.dataset.changes import Changes
from soundshard.dataset.index import IndexFile
from soundshard.dataset.model import Dataset
from soundshard.pipeline.publishing import refusals
from soundshard.pipeline.publishing.account import RowAccounting, total
from soundshard.transforms.work.job import Job


def check_rows(job: Job, account: RowAccounting) -> str | None:
    plan, counts = job.plan, total(account.counts.values())
    if not counts.kept:
        return refusals.nothing_kept(job.out, account.rejects, account.filtered.reasons)
    if counts.rejected > plan.max_rejects:
        return refusals.too_many_rejects(job.out, account.rejects, counts.rows, decoded=True)
    if plan.allow_shrink:
        return None
    kept = {split: tally.kept for split, tally in account.counts.items()}
    return refusals.shrinkage(plan.earlier_rows, kept) or refusals.lost_to_rejects(
        job.out, account.rejects, account.counts
    )


def check_splits(dataset: Dataset, index: IndexFile) -> str | None:
    """Identical audio in a source's own splits gets a warning. --split must not cause any."""
    assigned = {name for name, split in dataset.splits.items() if split.split_rule}
    if assigned:
        for splits, sentence in leaks.shared_audio(dataset.splits, index.tables):
            if assigned.issuperset(splits):
                return refusals.split_leak(sentence)
    return None


def check_changes(job: Job, old: Dataset, changes: Mapping[str, Changes]) -> str | None:
    if job.plan.max_change is None:
        return None
    return refusals.too_much_change(changes, old, job.plan.max_change)
