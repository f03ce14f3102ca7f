"""Decide which published shards stay as they are, and how many new ones to write."""

from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec
import xxhash

from soundshard import storage
from soundshard.core.cpus import usable_cores
from soundshard.dataset.record import to_records, to_table
from soundshard.pipeline.preparing.reuse.earlier import EarlierDataset
from soundshard.pipeline.preparing.reuse.earlier_results import EarlierResults
from soundshard.pipeline.preparing.reuse.row_planner import RowPlanner
from soundshard.pipeline.preparing.scan import ScannedInputs
from soundshard.pipeline.preparing.sizing.sizer import Sizer
from soundshard.storage.ahead import map_ahead
from soundshard.storage.intact import stamp_if_intact
from soundshard.transforms.work.blocks import BlockFile
from soundshard.transforms.work.duplicates import precedence
from soundshard.transforms.work.job import Job, RecordFile, SplitPlan
from soundshard.transforms.work.reuse import LIST_NAME, Wanted, for_row

_MOST_SMALL_SHARDS = 8


def plan_split(
    split: str,
    scan: ScannedInputs,
    earlier_results: EarlierResults,
    row_planner: RowPlanner,
    sizer: Sizer,
    base: EarlierDataset | None,
) -> SplitPlan:
    request, recipe = scan.request, scan.recipes[split]
    old = base.dataset.splits.get(split) if base else None
    plan = SplitPlan(
        recipe=recipe.model_dump(mode="json"),
        vocabulary=scan.target_ids.folders[split],
        signature=_signature(split, scan),
        is_shuffled=request.shuffle and not recipe.shards.keep_order,
        split_rule=request.split_rule() if split in scan.recipes.assigned_splits else "",
    )
    if base and old and old.compression == recipe.output.compression:
        shards = base.shards[split]
        # Without its sums, a shard would have to be read for the features' statistics anyway.
        plan.published = (
            shards if all(one.moments for one in shards) or not old.feature_stats else []
        )

    # How many of each shard's records this split still wants, and how many from anywhere.
    left = [earlier_results.wanted.get(one.path, Counter())[split] for one in plan.published]
    reused = sum(by_split[split] for by_split in earlier_results.wanted.values())
    whole = [n for n, shard in enumerate(plan.published) if left[n] == shard.records]
    # A reader that goes by position needs the sources' very order.
    appends = request.append and not recipe.shards.keep_order
    is_as_before = bool(plan.published) and len(whole) == len(left) and reused == sum(left)
    is_as_before &= appends or (old is not None and old.signature == plan.signature)

    if not request.compact and (is_as_before or appends):
        sound = _sound(plan.published, whole, trusts_disk=request.append)
        plan.stays_if_nothing_is_new = is_as_before and sound == whole
        # A row that is made again gives all its records anew, so none of them may stay.
        if appends and (
            sound == whole or not (sizer.has_several_records_per_row(split) or request.step)
        ):
            plan.kept = sound
    if (
        base
        and old
        and _may_lose_duplicates(split, scan, earlier_results, row_planner, base, appends)
    ):
        plan.kept = []  # only a record that goes through the shuffle can be taken out
    elif plan.stays_if_nothing_is_new and not row_planner.to_decode[split]:
        plan.kept = whole
        return plan

    plan.records_per_row = sizer.records_per_row(split)
    total = reused + round(row_planner.to_decode[split] * plan.records_per_row)
    plan.shards, plan.records_per_shard = sizer.sharding(split)
    if plan.kept:
        plan.kept, plan.shards = appended(left, plan.kept, total, plan.shards)
    plan.records = total - sum(left[number] for number in plan.kept)
    if not plan.records and not row_planner.to_decode[split]:
        plan.shards = 0
    plan.records = max(plan.records, 1)
    return plan


def _may_lose_duplicates(
    split: str,
    scan: ScannedInputs,
    earlier_results: EarlierResults,
    row_planner: RowPlanner,
    base: EarlierDataset,
    appends: bool,
) -> bool:
    """Whether a published record of this split may have to give way to another."""
    old = base.dataset.splits[split]
    if scan.recipes[split].filter.duplicates == "keep":
        return False
    if not appends:
        return old.duplicate_inputs_hash != scan.duplicate_inputs_hash or bool(
            row_planner.to_decode.total()
        )
    if split in base.splits_with_duplicates:
        return True
    # Among equals, an appended row gives way to a published one.
    published = {(name, one.path) for name, shards in base.shards.items() for one in shards}
    growing = set(row_planner.to_decode - row_planner.were_duplicates)
    for path, splits in earlier_results.wanted.items():
        growing.update(name for name in splits if (name, path) not in published)
    return any(precedence(name) < precedence(split) for name in growing)


def save_reuse(
    job: Job, earlier_results: EarlierResults, splits: Mapping[str, SplitPlan], has_moved: bool
) -> int:
    """List the records to take from earlier files for new shards, and return their number."""
    kept = {plan.published[n].path for plan in splits.values() for n in plan.kept}
    unchanged = (plan for plan in splits.values() if plan.stays_if_nothing_is_new)
    may_stay = kept.union(one.path for plan in unchanged for one in plan.published)
    wanted: dict[tuple[str, str], Wanted] = {}
    records = 0
    with BlockFile(job.path("reuse")) as file:
        for number, (old, part) in enumerate(earlier_results.tables):
            wanting_splits = earlier_results.wanted.get(old.path, ())
            is_replaced_and_wanted = old.path not in kept and bool(wanting_splits)
            # A shard that stays is read only if another split has some of the same rows.
            is_wanted_by_another_split = len(wanting_splits) > 1
            is_read = is_replaced_and_wanted or is_wanted_by_another_split
            is_updated = has_moved and old.path in may_stay
            wants = earlier_results.wants(number) if is_read or is_updated else []
            if is_updated:
                own = (want for want in wants if want.split == old.split)
                table = to_table(list(map(for_row, to_records(part.table()), own)))
                old.index[old.index.index(part)] = file.save_table(table)
            if old.path in kept:
                wants = [want for want in wants if want.split != old.split]
            if wants:
                new = Wanted(len(wanted), old.path, old.compression, [])
                wanted.setdefault((old.path, old.split), new).parts.append((part, file.save(wants)))
                records += len(wants)
    if wanted:
        storage.write(job.path(LIST_NAME), msgspec.json.Encoder().encode_lines(wanted.values()))
    return records


def _sound(shards: Sequence[RecordFile], numbers: list[int], trusts_disk: bool) -> list[int]:
    def is_sound(number: int) -> bool:
        shard = shards[number]
        shard.stamp = stamp_if_intact(shard.path, shard, trusts_disk)
        return shard.stamp is not None

    threads = usable_cores() + 1 if shards and storage.is_local(shards[0].path) else 16
    return [n for n, ok in zip(numbers, map_ahead(is_sound, numbers, threads), strict=True) if ok]


def appended(
    sizes: Sequence[int], whole: list[int], records: int, clean: int
) -> tuple[list[int], int]:
    """Which shards to keep and how many to write, given the count that a clean build would have.

    New shards come last, so small ones pile up there, and only the last are ever merged: the
    others would leave gaps in the numbers.
    """
    target, most, staying = records / clean, 2 * clean, set(whole)

    def to_write(end: int) -> int:
        """If the shards from `end` on are merged. One that has lost a row is replaced by one."""
        pool = records - sum(sizes[n] for n in whole if n < end)
        replaced = sum(1 for n in range(end) if sizes[n] and n not in staying)
        return max(replaced, round(pool / target), 1)

    def is_too_many(end: int) -> bool:
        return sum(n < end for n in whole) + to_write(end) > most

    def is_small(end: int) -> bool:
        return sizes[end - 1] < target / 2

    end = len(sizes)
    if is_too_many(end) or all(
        n > 0 and is_small(n) for n in range(end, end - _MOST_SMALL_SHARDS, -1)
    ):
        while end and (is_small(end) or is_too_many(end)):
            end -= 1
    return [n for n in whole if n < end], to_write(end)


def _signature(split: str, scan: ScannedInputs) -> str:
    """A hash of all that decides how a split's records are assigned into shards."""
    request, recipe = scan.request, scan.recipes[split]
    counts = request.shard_counts()
    shuffles = request.shuffle and not recipe.shards.keep_order
    parts = (
        None if shuffles else scan.splits[split].in_order.hexdigest(),
        request.seed,
        request.append,
        counts.get(split) or ("*", counts.get("*")),
        request.records_per_shard,
        recipe.shards.model_dump(exclude_defaults=True),
        scan.recipes.base.shards.count,
    )
    return xxhash.xxh3_128_hexdigest(msgspec.msgpack.encode(parts))
