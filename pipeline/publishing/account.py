"""Account for every row of the manifest: kept, filtered or rejected."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec
import numpy as np
from numpy.typing import NDArray

from soundshard.core.drops import DUPLICATE, filtered
from soundshard.core.errors import SoundshardError, one_line
from soundshard.core.row import Row
from soundshard.dataset.listings import DropList, FilterInputs, filter_digest, listing_of
from soundshard.dataset.model import Counts
from soundshard.dataset.records.schema import Schema
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.lookup import Lookup
from soundshard.transforms.work.manifest import all_rows
from soundshard.transforms.work.notes import Dropped, Note

_DROPPED_BY_STEP = filtered("dropped_by_step", "Your own step gave no clip for this row.")


class RowAccounting:
    """`is_written` says, by row number, which rows have a record in a new shard."""

    def __init__(self, job: Job, notes: Iterable[Note], is_written: NDArray[np.bool_]) -> None:
        self._job = job
        self.counts: dict[str, Counts] = defaultdict(Counts)  # by split
        self.rejects, self.filtered = DropList(), DropList()
        self.schemas: dict[int, Schema] = {}

        drops = Lookup(Dropped)
        has_drop, is_rejected, was_decoded, is_remade = np.zeros((4, job.plan.rows), bool)
        for note in notes:
            self.schemas.update(note.schemas)
            was_decoded[note.decoded], is_remade[note.remade] = True, True
            for one in note.dropped:
                drops.add(one.row, one)
                has_drop[one.row] = True
                is_rejected[one.row] |= one.drop.outcome == "rejected"
        if is_rejected.sum() > job.plan.max_rejects:  # so no shard was written
            is_written = ~has_drop
        for row in all_rows(job):
            number, found = row.number, []
            if is_remade[number]:
                row.reused, row.filtered_clips = False, ()
            if has_drop[number]:
                by_id = {one.id: one for one in drops[number]}  # a retry notes it again
                found = [by_id[clip_id] for clip_id in sorted(by_id)]
            elif was_decoded[number] and not is_written[number]:
                found = [
                    Dropped(number, row.id, _DROPPED_BY_STEP, row.path_stamp_hash, row.file_hash)
                ]
            self._add(row, found, bool(is_written[number]))

    def _add(self, row: Row, found: list[Dropped], is_written: bool) -> None:
        counts = self.counts[row.split]
        counts.rows += 1
        known = row.filtered_clips or ([(row.id, row.drop)] if row.drop else ())
        found += (
            Dropped(row.number, *clip, row.path_stamp_hash, row.file_hash) for clip in sorted(known)
        )
        if rejects := [one for one in found if one.drop.outcome == "rejected"]:
            counts.rejected += 1
            self.rejects.add(listing_of(row, rejects[0].drop))
        elif copies := [one for one in found if one.drop.reason == DUPLICATE]:
            counts.filtered += 1
            self._filter(row, copies[0], row.id)
        elif is_written or row.reused:
            counts.kept += 1
            counts.reused += row.reused
            counts.decoded += not row.reused
            for one in found:
                self._filter(row, one, one.id)
        elif found:
            counts.filtered += 1
            self._filter(row, found[0], row.id)
        else:
            raise SoundshardError(
                f"Not published: {one_line(row.path)} ({row.origin}) was neither kept, filtered "
                "nor rejected, so the runner lost it. Run again."
            )

    def _filter(self, row: Row, one: Dropped, clip_id: str) -> None:
        judged = None
        if row.fingerprint:
            recipe, duplicate_inputs_hash = (
                self._job.recipe(row.split),
                self._job.plan.duplicate_inputs_hash,
            )
            grounds = filter_digest(recipe, row, one.drop.reason, duplicate_inputs_hash)
            judged = FilterInputs(one.path_stamp_hash, one.file_hash, grounds)
        self.filtered.add(listing_of(row, one.drop, clip_id, judged))


def total(parts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip(*map(msgspec.structs.astuple, parts), strict=True)))
