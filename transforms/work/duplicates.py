"""`filter.duplicates: drop`: of the rows that decode to the same samples, keep one."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from soundshard.configs.recipe import is_training
from soundshard.core.drops import DUPLICATE, filtered
from soundshard.core.errors import SoundshardError, quoted
from soundshard.dataset.index import IndexFile
from soundshard.dataset.record import Record, Table
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.lookup import Lookup
from soundshard.transforms.work.notes import Dropped

_COLUMNS = ["audio_digest", "id", "fingerprint"]


class _Candidate(NamedTuple):
    """One record, as far as the search for duplicates needs to know it."""

    digest: int
    split: str
    id: str
    fingerprint: str
    row: int | None = None  # None in a shard that this run does not rewrite
    path_stamp_hash: int | None = None
    file_hash: int | None = None

    @property
    def rank(self) -> tuple[int, bool, str, str]:
        """Of the records with one digest, the lowest belongs to the row that is kept."""
        can_be_removed = self.row is not None
        return precedence(self.split), can_be_removed, self.split, self.id

    def is_of_same_row(self, other: "_Candidate") -> bool:
        """A row's speed copies and segments share its digest, and may lie in different shards."""
        return (self.split, self.fingerprint) == (other.split, other.fingerprint)


def precedence(split: str) -> int:
    """The lowest wins. A test set keeps its clips, so that its results stay comparable."""
    if split.casefold().startswith("test"):
        return 0
    return 2 if is_training(split) else 1


def find_duplicates(job: Job, records: Iterable[tuple[str, Record]]) -> list[Dropped]:
    """The rows to take out of `records`, which are all the records that go into new shards."""
    new = (
        _Candidate(
            r.audio_digest, split, r.id, r.fingerprint, r.row, r.path_stamp_hash, r.file_hash
        )
        for split, r in records
    )
    dropped: dict[int, Dropped] = {}
    for copy, kept in _copies(itertools.chain(_in_unchanged_shards(job), new)):
        if copy.split in job.plan.kept_splits:
            _check_kept_split(job, copy, kept)
        elif copy.row is not None and job.recipe(copy.split).filter.duplicates == "drop":
            message = f"It has the same samples as {quoted(kept.id)}, of {kept.split}."
            drop = filtered(DUPLICATE, message)
            found = Dropped(copy.row, copy.id, drop, copy.path_stamp_hash, copy.file_hash)
            dropped.setdefault(copy.row, found)
    return list(dropped.values())


def splits_with_duplicates(index: IndexFile) -> set[str]:
    """The splits of a published dataset that would lose a record if they dropped duplicates."""
    candidates = (
        candidate
        for table in index.tables(["split", *_COLUMNS])
        for candidate in _candidates(table, table["split"].to_pylist())
    )
    return {copy.split for copy, _ in _copies(candidates)}


def _copies(candidates: Iterable[_Candidate]) -> Iterator[tuple[_Candidate, _Candidate]]:
    """Each record that repeats another row's audio, with a record of the row that is kept."""
    by_digest = Lookup(_Candidate)
    for candidate in candidates:
        if candidate.digest:  # precomputed arrays have none
            by_digest.add(candidate.digest, candidate)
    for digest in by_digest.repeated_keys():
        kept, *others = sorted(by_digest[digest], key=lambda candidate: candidate.rank)
        for copy in others:
            if not copy.is_of_same_row(kept):
                yield copy, kept


def _check_kept_split(job: Job, copy: _Candidate, kept: _Candidate) -> None:
    """A split that --keep-splits keeps cannot lose a record, so its copy would leak."""
    is_built_now = kept.split in job.plan.splits
    if is_built_now and job.recipe(kept.split).filter.duplicates == "drop":
        raise SoundshardError(
            f"Not published: {quoted(kept.id)}, of {kept.split}, has the same samples as "
            f"{quoted(copy.id)}, of {copy.split}, which --keep-splits leaves as it is. "
            "Build both splits with one command, so that the copy can be dropped."
        )


def _in_unchanged_shards(job: Job) -> Iterator[_Candidate]:
    shards = [split.published[n] for split in job.plan.splits.values() for n in split.kept]
    shards += itertools.chain(*job.plan.kept_splits.values())
    for shard, table in job.tables(shards):
        yield from _candidates(table, [shard.split] * len(table))


def _candidates(table: Table, splits: list[str]) -> Iterator[_Candidate]:
    columns = (table[name].to_pylist() for name in _COLUMNS)
    for split, digest, record_id, fingerprint in zip(splits, *columns, strict=True):
        yield _Candidate(digest, split, record_id, fingerprint)
