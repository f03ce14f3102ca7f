"""Decide for each row whether it is reused or decoded, and write the job's manifest."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import IO

import msgspec

from soundshard import storage
from soundshard.configs.recipe import Recipe
from soundshard.core.cpus import usable_cores
from soundshard.core.drops import DUPLICATE, Drop, filtered
from soundshard.core.row import Row
from soundshard.dataset.encoding.fidelity import judge_audio
from soundshard.dataset.encoding.filters import record_filter
from soundshard.dataset.listings import DropEntry, filter_digest, listing_of
from soundshard.dataset.records.framing import OVERHEAD
from soundshard.pipeline.preparing.reuse.earlier_results import EarlierResult, EarlierResults
from soundshard.pipeline.preparing.rows.file_hashes import file_hash_of
from soundshard.pipeline.preparing.scan import ScannedInputs
from soundshard.pipeline.preparing.sizing.trial import CRASHED, OutputSize, Trial
from soundshard.sources import in_reading_order
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.manifest import LIST_NAME, Batch, read_ahead
from soundshard.transforms.work.reuse import Want

_BATCH_ROWS = 64
_BATCH_BYTES = 16 * 2**20
_BATCH_LINE_BYTES = 2**20
_FEWEST_BATCHES = 64
_SAME_FILE_FACTOR = 16  # a batch may be this many times larger if it reads one file
_LOOKED_UP_AT_ONCE = 256

# Rough CPU costs in seconds, only to tell a small job from a large one.
_ROW_COST = 3e-4
_LOSSLESS_BYTE_COST = 1.5e-8
_LOSSY_BYTE_COST = 2e-7
_LOSSLESS = (".wav", ".flac", ".sph", ".aif", ".aiff", ".npy", ".npz")


class RowPlanner:
    """Decides for each row whether to reuse or decode it, and counts the work that follows.

    Rows that failed before are tried again here, in a child process. Those are the rows whose
    fingerprint is in `rejected`, and those whose path is in `crashed_paths`.
    """

    def __init__(
        self,
        scan: ScannedInputs,
        earlier_results: EarlierResults,
        trial: Trial,
        rejected: set[str],
        crashed_paths: set[str],
    ) -> None:
        self._scan, self._earlier, self._trial = scan, earlier_results, trial
        self._rejected, self._crashed_paths = rejected, crashed_paths
        self._filters = {split: record_filter(scan.recipes[split]) for split in scan.splits}
        self.to_decode: Counter[str] = Counter()  # these two count rows, by split
        self.to_reuse: Counter[str] = Counter()
        self.were_duplicates: Counter[str] = Counter()  # rows to decode that were duplicates
        self.rejects: list[DropEntry] = []  # rows that failed before, and failed again here
        self.known = 0  # rows that are reused, or filtered as they were before
        self.bytes_to_reuse: Counter[str] = Counter()
        self.cost: dict[str, float] = defaultdict(float)
        self.has_moved = False  # a reused record's file has a new path, stamp or source
        self.local_audio: str | None = None

    def decide_and_write(self, job: Job) -> None:
        """Decide on every row, and write the job's manifest and its list of batches."""
        with storage.create(job.manifest) as rows, storage.create(job.path(LIST_NAME)) as batches:
            self._write(rows, _Batcher(batches, self._scan))

    def _write(self, manifest: IO[bytes], batcher: "_Batcher") -> None:
        encode, end = msgspec.json.Encoder().encode, 0
        rows = in_reading_order(self._scan.rows)
        while chunk := list(itertools.islice(rows, _LOOKED_UP_AT_ONCE)):
            for row, found in zip(chunk, self._earlier_results(chunk), strict=True):
                records = [] if row.drop else self._decide(row, found)
                start, end = end, end + manifest.write(encode(row) + b"\n")
                for one in records:
                    want = Want(
                        offset=one.offset,
                        split=row.split,
                        row=row.number,
                        line_start=start,
                        line_end=end,
                        path=row.path,
                        source=row.source,
                        path_stamp_hash=row.path_stamp_hash,
                    )
                    self._earlier.want(one.table, want)
                    self.has_moved |= one.source != row.source or one.stamp != want.path_stamp_hash
                    self.bytes_to_reuse[row.split] += one.length + OVERHEAD
                if row.is_to_decode:
                    batcher.add(row, start, end)
        batcher.finish()

    def output_size_of(self, row: Row) -> OutputSize | None:
        """What a row gave before, if it would give the same now."""
        (found,) = self._earlier_results([row])
        if found and (refiltered := self._refilter(row, found)):
            records, _ = refiltered
            size = sum(one.length + OVERHEAD for one in records)
            return OutputSize(len(records), size, sum(one.seconds for one in records))
        return None

    def _earlier_results(self, rows: list[Row]) -> Iterable[list[EarlierResult]]:
        """For each row, the earlier results that were made from the same bytes of its file."""
        if not self._earlier.origins:
            return [[]] * len(rows)
        candidates = [(row, self._earlier.find(row)) for row in rows]
        read_ahead(
            [row for row, sets in candidates if sets and sets[0][0].stamp != row.path_stamp_hash]
        )
        return storage.map_near(rows[0].path, _results_of_same_file, candidates)

    def _decide(self, row: Row, found: list[EarlierResult]) -> list[EarlierResult]:
        """Mark the row as reused, dropped or to be decoded. Return the records to reuse."""
        if self.local_audio is None and storage.is_local(row.path):
            self.local_audio = row.path
        if found and (refiltered := self._refilter(row, found)):
            records, clips = refiltered
            self.known += 1
            row.file_hash = found[0].file_hash
            if records:
                row.reused, row.filtered_clips = True, tuple(clips.items())
                self.to_reuse[row.split] += 1
            else:
                row.drop = clips[min(clips)]
            return records
        if drop := self._retry_if_failed_before(row):
            row.drop = drop
            self.rejects.append(listing_of(row, drop))
        else:
            self.to_decode[row.split] += 1
            # A duplicate that has moved to another split may be the copy that is kept this time.
            verdicts = (f.verdict.reason for f in found if f.verdict and f.split == row.split)
            self.were_duplicates[row.split] += DUPLICATE in verdicts
            is_lossless = row.stored or row.path.lower().endswith(_LOSSLESS)
            byte_cost = _LOSSLESS_BYTE_COST if is_lossless else _LOSSY_BYTE_COST
            self.cost[row.split] += _ROW_COST + _bytes_read(row) * byte_cost
        return []

    def _refilter(
        self, row: Row, found: list[EarlierResult]
    ) -> tuple[list[EarlierResult], dict[str, Drop]] | None:
        """Apply the current filter to a row's earlier results.

        Returns the records that pass and the clips that do not, or None if the row must be decoded
        again to tell.
        """
        records, clips, recipe = [], {}, self._scan.recipes[row.split]
        for one in found:
            if line := one.verdict:
                digest = filter_digest(recipe, row, line.reason, self._scan.duplicate_inputs_hash)
                if not line.judged or line.judged.filter != digest:
                    return None
                clips[line.id] = filtered(line.reason, line.message)
            elif one.length > recipe.limits.record_bytes or _may_be_wrong(one, row, recipe):
                return None
            elif record := one.record:
                record.path, record.source = row.path, row.source
                if drop := self._filters[row.split](record):
                    clips[record.id] = drop
                else:
                    records.append(one)
            else:
                records.append(one)
        # The `segments` layout drops a clip's records together, and the index does not say which
        # of them came from one clip. So a row that loses only some must be decoded again.
        is_partly_filtered = records and clips and any(one.record for one in records)
        return (
            None if is_partly_filtered and recipe.output.layout == "segments" else (records, clips)
        )

    def _retry_if_failed_before(self, row: Row) -> Drop | None:
        """Try a row that failed before in a child process. Return its reject if it fails again."""
        if row.path not in self._crashed_paths and row.fingerprint not in self._rejected:
            return None
        result = self._trial.run(row)
        if not isinstance(result, Drop) or result.outcome != "rejected":
            return None
        # The trial leaves out a user's step, so only a crash is conclusive then.
        return result if self._scan.request.step is None or result.reason == CRASHED else None


def _may_be_wrong(found: EarlierResult, row: Row, recipe: Recipe) -> bool:
    """An earlier release stored some records that are rejected today, such as saturated audio."""
    drop = judge_audio(
        recipe,
        row,
        peak=found.peak,
        clipped=found.clipped,
        unended=found.unended,
        has_text=bool(found.characters),
    )
    return drop is not None


def _results_of_same_file(candidates: tuple[Row, list[list[EarlierResult]]]) -> list[EarlierResult]:
    row, sets = candidates
    for found in sets:
        stamp, file_hash = found[0].stamp, found[0].file_hash
        if stamp == row.path_stamp_hash or (file_hash and file_hash == file_hash_of(row)):
            return found
    return []


class _Batcher:
    """Groups the rows to decode into batches, and writes a line for each batch."""

    def __init__(self, file: IO[bytes], scan: ScannedInputs) -> None:
        self._file, self._scan = file, scan
        rows = sum(split.rows for split in scan.splits.values())
        self._most_rows = max(1, min(_BATCH_ROWS, rows // _FEWEST_BATCHES))
        self._start = self._end = self._rows = self._bytes = self._all_bytes = 0
        self._path = ""
        self._long_recordings: list[tuple[int, int, int]] = []

    def add(self, row: Row, start: int, end: int) -> None:
        size = _bytes_read(row)
        self._all_bytes += size
        if size > _BATCH_BYTES and self._can_divide(row):
            self._close()
            self._long_recordings.append((start, end, size))
            return
        # A worker keeps a recording open from one of its ranges to the next.
        is_same_recording = row.offset is not None and row.path == self._path
        # Each batch decompresses its shard from the start, so those batches should be few.
        is_in_compressed_shard = row.stored is not None and row.stored.compression != "none"
        times = _SAME_FILE_FACTOR if is_same_recording or is_in_compressed_shard else 1
        is_full = self._rows >= self._most_rows * times or self._bytes >= _BATCH_BYTES * times
        if is_full or end - self._start > _BATCH_LINE_BYTES:
            self._close()
        if not self._rows:
            self._start = start
        self._end, self._path = end, row.path
        self._rows, self._bytes = self._rows + 1, self._bytes + size

    def finish(self) -> None:
        """List the last batch, and divide each very long recording among several workers.

        Each of those workers decodes the whole recording, so that levels and resampling come out
        the same. It then makes only its share of the windows.
        """
        self._close()
        workers = self._scan.request.workers or usable_cores()
        for start, end, size in self._long_recordings:
            shares = max(1, round(workers * size / self._all_bytes))
            for share in range(shares):
                self._list(Batch(start, end, share=(share, shares)))

    def _can_divide(self, row: Row) -> bool:
        """Several workers can share a row only if each window becomes a record of its own."""
        recipe, has_step = self._scan.recipes[row.split], self._scan.request.step is not None
        return recipe.fit.long == "segment" and recipe.output.layout != "segments" and not has_step

    def _close(self) -> None:
        if self._rows:
            self._list(Batch(self._start, self._end))
        self._rows = self._bytes = 0

    def _list(self, batch: Batch) -> None:
        self._file.write(msgspec.json.encode(batch) + b"\n")


def _bytes_read(row: Row) -> int:
    """How many bytes decoding the row reads. For a part of a file, this is an estimate."""
    if row.member is not None:
        return min(row.size, 2**18)
    return min(row.size, int(row.duration * 64_000)) if row.duration else row.size
