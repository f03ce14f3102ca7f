"""The last step of the graph: check everything, then commit the new dataset.

A cluster may run it again, or twice at once. One attempt commits, and the others do no harm.
"""

import contextlib
import itertools
import os
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from soundshard import storage
from soundshard.core.errors import SoundshardError, quoted
from soundshard.dataset import commit, ownership
from soundshard.dataset.model import Dataset, File, open_dataset
from soundshard.dataset.published import Published, published_in
from soundshard.pipeline.publishing import claim, refusals
from soundshard.pipeline.publishing.account import Account, total
from soundshard.pipeline.publishing.assemble import Contents, assemble
from soundshard.storage.hashing import HashingReader
from soundshard.storage.intact import stamp_if_intact
from soundshard.transforms.work import blocks, notes, shards
from soundshard.transforms.work.blocks import unique_name
from soundshard.transforms.work.job import Job, Written
from soundshard.transforms.work.shuffle import Shards


def publish(job: Job) -> None:
    stamp, current = commit.current_stamp(job.out), published_in(job.out)
    committed = None
    if current is None or current.dataset.run != job.run:
        try:
            claim.check(job)
            dataset = _next_dataset(job, current)
            claim.check(job)
            committed = commit.commit(job.out, dataset, stamp)
        except (SoundshardError, FileNotFoundError):
            if not is_published(job):  # or another attempt has moved what this one was reading
                raise
    if committed and not dataset.is_in_place:
        commit.move_into_place(job.out, dataset, committed)
    elif not committed:
        dataset = open_dataset(job.out)
        if dataset.run != job.run:
            raise SoundshardError(f"Not published: {job.out} was changed meanwhile. Run again.")
        commit.stand_in(job.out, dataset)
    _clear_up(job, needs_staged=not committed and not dataset.is_in_place)


def is_published(job: Job) -> bool:
    current = published_in(job.out)
    return current is not None and current.dataset.run == job.run


def _next_dataset(job: Job, current: Published | None) -> Dataset:
    new = _new_shards(job)
    is_written = np.zeros(job.plan.rows, bool)
    for shard in itertools.chain(*new.values()):
        is_written[np.frombuffer(shard.rows, "<u4")] = True
    account = Account(job, notes.all_notes(job) if job.plan.shards else (), is_written)
    if refusal := _refusal(job, account, current):
        refusals.refuse(job.out, refusal, account.rejects)

    final = _all_shards(job, new)
    with assemble(job, final, account, current) as (dataset, contents):
        names = [*(file.path for file in dataset.all_files()), *contents]
        ours = ownership.our_files(job.out, current)
        ownership.check_distinct(names)
        ownership.check_free(job.out, names, ours)
        _stage_shards(job, dataset, final)
        dataset.files = _stage_files(job, contents, current)
    dataset.replaces = sorted(
        ours - {file.path for file in dataset.all_files() if not file.waiting}
    )
    return dataset


def _new_shards(job: Job) -> dict[str, list[Written]]:
    new = defaultdict(list)
    asked = blocks.load(job.path("shards"), Shards) if job.plan.shards else Shards(0, {}, {})
    paths = [job.path(shards.FOLDER, str(number)) for number in range(asked.tasks)]
    for shard in storage.map_near(job.work, lambda path: blocks.load(path, Written), paths):
        new[shard.split].append(shard)
    for split, records in asked.records.items():
        if extra := sum(shard.records for shard in new[split]) - records:
            fault = "was written twice" if extra > 0 else "is in no shard"
            raise SoundshardError(f"Not published: a record of {quoted(split)} {fault}. Run again.")
    return new


def _refusal(job: Job, account: Account, current: Published | None) -> str | None:
    plan, counts = job.plan, total(account.counts.values())
    if not counts.kept:
        return refusals.nothing_kept(job.out, account.rejects, account.filtered.reasons)
    if counts.rejected > plan.max_rejects:
        return refusals.too_many_rejects(job.out, account.rejects, counts.rows, decoded=True)
    if current and not plan.allow_shrink:
        kept = {split: tally.kept for split, tally in account.counts.items()}
        return refusals.shrinkage(current.dataset, kept, plan.kept_splits)
    return None


def _all_shards(job: Job, new: Mapping[str, list[Written]]) -> dict[str, list[Written]]:
    """A shard that stays keeps its number. Readers count shards, so no number is left out."""
    final = dict(job.plan.kept_splits)
    for split, plan in job.plan.splits.items():
        if plan.stays_if_nothing_is_new and split not in new:
            final[split] = plan.published
        else:
            count = len(plan.kept) + len(new.get(split, ()))
            spare = iter(
                [*new.get(split, ()), *(plan.published[n] for n in plan.kept if n >= count)]
            )
            kept = {number: plan.published[number] for number in plan.kept}
            final[split] = [kept.get(number) or next(spare) for number in range(count)]
    return {split: final[split] for split in sorted(final) if final[split]}


def _stage_shards(job: Job, dataset: Dataset, final: Mapping[str, Sequence[Written]]) -> None:
    def stage(pair: tuple[File, Written]) -> None:
        file, shard = pair
        if shard.path == storage.join(job.out, file.path):
            file.stamp = shard.stamp
            return
        path = shard.path
        if not path.startswith(f"{job.staging}/"):  # published, under another name or elsewhere
            storage.copy(shard.path, path := storage.join(job.staging, unique_name()))
        file.waiting = path.removeprefix(f"{job.out}/")

    pairs = [zip(dataset.splits[split].shards, own, strict=True) for split, own in final.items()]
    list(storage.map_near(job.out, stage, (pair for own in pairs for pair in own)))


def _stage_files(job: Job, contents: Contents, current: Published | None) -> list[File]:
    old = {file.path: file for file in current.dataset.files} if current else {}

    def stage(name: str) -> File:
        content = contents[name]
        content.seek(0)
        sha256 = HashingReader(content).finish()
        file = File(path=name, bytes=content.seek(0, 2), sha256=sha256)
        if name in old and old[name].sha256 == sha256:
            file.stamp = stamp_if_intact(storage.join(job.out, name), old[name])
        if file.stamp is None:
            content.seek(0)
            with storage.create(path := storage.join(job.staging, unique_name())) as staged:
                shutil.copyfileobj(content, staged)
            file.waiting = path.removeprefix(f"{job.out}/")
        return file

    return list(storage.map_near(job.out, stage, sorted(contents)))


def _clear_up(job: Job, needs_staged: bool) -> None:
    # Listed first: whatever appears once the claim has gone is the next run's.
    staged = storage.children(job.all_staging)
    runs = [*storage.children(job.work).folders, *staged.folders]
    is_held = claim.is_held(job)
    for folder in runs if is_held else [job.staging]:
        try:
            if not (needs_staged and folder == job.staging):
                storage.delete_tree(folder)
        except storage.StorageError:
            # NFS keeps a deleted status file, under a hidden name, while its worker has it mapped.
            if any(storage.walk(folder)):
                raise
    if is_held:
        if storage.is_local(job.work):
            with contextlib.suppress(OSError):
                os.rmdir(job.work)
        storage.delete([refusals.failed_rejects_path(job.out), *(e.path for e in staged.files)])
        claim.remove(job.out)
    claim.remove_empty_folders(job.out)
