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
    """The counts of kept, filtered and rejected rows, and the lists of the dropped ones."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.counts: dict[str, Counts] = defaultdict(Counts)  # by split
        self.rejects = DropList()
        self.filtered = DropList()
        self.schemas: dict[int, Schema] = {}

    def add_all_rows(self, notes: Iterable[Note], is_written: NDArray[np.bool_]) -> None:
        """Find what became of each row, from the notes that the job's steps wrote.

        `is_written` says, by row number, which rows have a record in a new shard.
        """
        job = self._job
        drops = Lookup(Dropped)
        has_drop, is_rejected, was_decoded, is_remade = np.zeros((4, job.plan.rows), bool)
        for note in notes:
            self.schemas.update(note.schemas)
            was_decoded[note.decoded] = True
            is_remade[note.remade] = True
            for one in note.dropped:
                drops.add(one.row, one)
                has_drop[one.row] = True
                is_rejected[one.row] |= one.drop.outcome == "rejected"
        if is_rejected.sum() > job.plan.max_rejects:
            # The job wrote no shard. Count the rows that it would have written as kept.
            is_written = ~has_drop
        for row in all_rows(job):
            number, found = row.number, []
            if is_remade[number]:
                row.reused, row.filtered_clips = False, ()
            if has_drop[number]:
                by_id = {one.id: one for one in drops[number]}  # a retry repeats a drop
                found = [by_id[clip_id] for clip_id in sorted(by_id)]
            elif was_decoded[number] and not is_written[number]:
                found = [Dropped.of(row, row.id, _DROPPED_BY_STEP)]
            self._add(row, found, bool(is_written[number]))

    def _add(self, row: Row, found: list[Dropped], is_written: bool) -> None:
        counts = self.counts[row.split]
        counts.rows += 1
        known = row.filtered_clips or ([(row.id, row.drop)] if row.drop else ())
        found += [Dropped.of(row, clip_id, drop) for clip_id, drop in sorted(known)]
        if rejects := [one for one in found if one.drop.outcome == "rejected"]:
            counts.rejected += 1
            self.rejects.add(listing_of(row, rejects[0].drop))
        elif copies := [one for one in found if one.drop.reason == DUPLICATE]:
            counts.filtered += 1
            self._list_as_filtered(row, copies[0], row.id)
        elif is_written or row.reused:
            counts.kept += 1
            counts.reused += row.reused
            counts.decoded += not row.reused
            for one in found:
                self._list_as_filtered(row, one, one.id)
        elif found:
            counts.filtered += 1
            self._list_as_filtered(row, found[0], row.id)
        else:
            raise SoundshardError(
                f"Not published: {one_line(row.path)} ({row.origin}) was neither kept, filtered "
                "nor rejected, so the runner lost it. Run again."
            )

    def _list_as_filtered(self, row: Row, one: Dropped, clip_id: str) -> None:
        judged = None
        if row.fingerprint:
            recipe, plan = self._job.recipe(row.split), self._job.plan
            digest = filter_digest(recipe, row, one.drop.reason, plan.duplicate_inputs_hash)
            judged = FilterInputs(one.path_stamp_hash, one.file_hash, digest)
        self.filtered.add(listing_of(row, one.drop, clip_id, judged))


def total(parts: Iterable[Counts]) -> Counts:
    """Add up counts, field by field."""
    by_field = zip(*map(msgspec.structs.astuple, parts), strict=True)
    return Counts(*(sum(values) for values in by_field))
