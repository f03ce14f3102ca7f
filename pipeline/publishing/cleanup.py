"""Remove what is no longer needed once a dataset has been published."""

import contextlib
import os

from soundshard import storage
from soundshard.dataset import commit, ownership
from soundshard.dataset.model import Dataset
from soundshard.pipeline.publishing import claim, refusals
from soundshard.transforms.work.job import Job


def clean_up(job: Job, dataset: Dataset) -> None:
    """Delete work files and unused history, and give up the claim on the output.

    If some of the dataset's files still wait to be moved, those and the claim stay.
    """
    # Listed before the claim is checked: what appears once the claim has gone is the next run's.
    staged = storage.children(job.all_staging).folders
    runs = [*storage.children(job.work).folders, *staged]
    unused_history = commit.unused_history(job.out, dataset)
    is_held = claim.is_held(job)

    for folder in filter(ownership.is_run_folder, runs if is_held else [job.staging]):
        if dataset.is_in_place or folder != job.staging:
            _delete_run_folder(folder)
    if is_held:
        commit.delete_history(job.out, unused_history)
        if storage.is_local(job.work):
            with contextlib.suppress(OSError):
                os.rmdir(job.work)
        storage.delete([refusals.failed_rejects_path(job.out)])
        if dataset.is_in_place:
            claim.remove(job.out)
    claim.remove_empty_folders(job.out)


def _delete_run_folder(folder: str) -> None:
    try:
        storage.delete_tree(folder)
    except storage.StorageError:
        # NFS keeps a deleted status file, under a hidden name, while its worker has it mapped.
        if any(storage.walk(folder)):
            raise
