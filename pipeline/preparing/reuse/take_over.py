"""List the earlier records that go into new shards, for the workers that take them over."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from soundshard import storage
from soundshard.dataset.record import Table
from soundshard.pipeline.preparing.reuse.select import Passed
from soundshard.pipeline.preparing.rows.row_table import RowTable
from soundshard.transforms.work.blocks import BlockFile
from soundshard.transforms.work.job import Job, RecordFile, SplitPlan, Wanted
from soundshard.transforms.work.reuse import LIST_NAME, WANTS
from soundshard.transforms.work.row_states import Mask, State


class WantedRecords:
    """Counts the earlier records that this run selects, by their file and by today's split."""

    def __init__(self, parts: Iterable[Passed], rows: RowTable) -> None:
        self.by_file: dict[str, Counter[str]] = defaultdict(Counter)
        self.files_with_new_targets: set[str] = set()
        for passed in parts:
            if file := passed.part.file:
                states = rows.states[passed.rows]
                self.by_file[file.path] += rows.count_by_split(passed.rows[_are_wanted(states)])
                if (states == State.REWRITE).any():
                    self.files_with_new_targets.add(file.path)

    def count(self, split: str) -> int:
        return sum(by_split[split] for by_split in self.by_file.values())

    def count_in(self, shard: RecordFile) -> int:
        """Those that stay in the shard's own split."""
        return self.by_file[shard.path][shard.split]

    def is_needed(self, path: str) -> bool:
        return bool(self.by_file.get(path))


class TakenOver(NamedTuple):
    """The work of taking records over."""

    records: int
    bytes: int
    shards_in_doubt: list[Wanted]


def list_records(
    job: Job, parts: Iterable[Passed], rows: RowTable, splits: Mapping[str, SplitPlan]
) -> TakenOver:
    """Write the workers' tasks. Also put today's paths into the lines of shards that may stay."""
    kept = {plan.published[n].path for plan in splits.values() for n in plan.kept}
    unchanged = (plan for plan in splits.values() if plan.stays_if_nothing_is_new)
    may_stay = kept.union(shard.path for plan in unchanged for shard in plan.published)
    tasks: dict[tuple[str, str, bool], Wanted] = {}
    records = size = 0

    def with_needed_lines(passed: Passed) -> tuple[Passed, Table | None]:
        """The part with its lines, or with None if they are probably not needed."""
        file = passed.part.file
        is_left_alone = file is None or (file.path in kept and passed.block == passed.part.block)
        return passed, None if is_left_alone else passed.block.table()

    with BlockFile(job.path("wanted")) as work_file:

        def add(passed: Passed, file: RecordFile, wanted: Mask, is_in_doubt: bool) -> None:
            task = Wanted(len(tasks), file.path, file.compression, [])
            task = tasks.setdefault((file.path, file.split, is_in_doubt), task)
            task.parts.append((passed.block, work_file.save_table(_wants(passed, wanted, rows))))

        for passed, lines in storage.map_near(job.work, with_needed_lines, parts):
            if (file := passed.part.file) is None:
                continue
            wanted = _are_wanted(rows.states[passed.rows])
            own_split = rows.splits.codes[passed.rows] == rows.splits.names.get(file.split, -1)
            if lines is not None and file.path in may_stay and passed.block != passed.part.block:
                block = work_file.save_table(lines.filter(own_split))
                file.index[file.index.index(passed.part.block)] = block
            if file.path in kept:
                if splits[file.split].may_lose_duplicates:
                    add(passed, file, own_split, is_in_doubt=True)
                wanted &= ~own_split  # another split may have some of the same rows
            if wanted.any():
                add(passed, file, wanted, is_in_doubt=False)
                records += int(wanted.sum())
                lines = passed.block.table() if lines is None else lines
                size += int(np.asarray(lines["length"])[wanted].sum())

    if certain := [task for (_, _, is_in_doubt), task in tasks.items() if not is_in_doubt]:
        storage.write(job.path(LIST_NAME), msgspec.json.Encoder().encode_lines(certain))
    in_doubt = [task for (_, _, is_in_doubt), task in tasks.items() if is_in_doubt]
    return TakenOver(records, size, in_doubt)


def _are_wanted(states: NDArray[np.uint8]) -> Mask:
    wanted: Mask = (states == State.REUSE) | (states == State.REWRITE)
    return wanted


def _wants(passed: Passed, wanted: Mask, rows: RowTable) -> Table:
    numbers = passed.rows[wanted]
    new_targets: list[bytes | None] = [None] * len(numbers)
    for at in np.flatnonzero(rows.states[numbers] == State.REWRITE):
        new_targets[at] = rows.line(numbers[at])
    columns = {
        "position": np.flatnonzero(wanted),
        "split": rows.splits.of(numbers),
        "row": numbers,
        "line_start": rows.line_starts[numbers],
        "line_end": rows.line_starts[numbers + 1],
        "new_targets": new_targets,
    }
    return pa.table(columns, schema=WANTS)
