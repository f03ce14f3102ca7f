"""Gather all that became of a split's rows, and put its records in order."""

from collections import Counter
from collections.abc import Callable, Iterable

import msgspec
import xxhash

from soundshard.configs.errors import SoundshardError, quoted
from soundshard.transforms import storage
from soundshard.transforms.records.schema import Schema
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.references import (
    Damaged,
    Dropped,
    Record,
    Reference,
    Spilled,
    unique_name,
)


class Ledger(msgspec.Struct):
    split: str
    records: list[Record]
    schemas: dict[int, Schema]
    dropped: list[Dropped]
    remade: set[int]  # rows that were to be reused, but had to be decoded

    def rejected_rows(self) -> set[int]:
        return {dropped.row for dropped in self.dropped if dropped.drop.outcome == "rejected"}

    def save(self, job: Job) -> str:
        path = job.path("ledgers", unique_name(""))
        storage.write(path, msgspec.msgpack.encode(self))
        return path


def read_ledger(path: str) -> Ledger:
    return msgspec.msgpack.decode(storage.read(path), type=Ledger)


def shuffle_key(job: Job) -> Callable[[str], bytes]:
    """Hashing ids, not positions, makes the order independent of the manifest's and of timing."""
    salt = f"{job.run if job.plan.seed is None else job.plan.seed}/"
    return lambda record_id: xxhash.xxh3_128_digest((salt + record_id).encode())


def settle(
    job: Job, split: str, outcomes: Iterable[Spilled | Dropped | Damaged]
) -> tuple[Ledger, Iterable[Reference]]:
    """The split's ledger, and references to its records in the order in which to write them."""
    ledger = Ledger(split, [], {}, [], set())
    files = []
    for outcome in outcomes:
        if isinstance(outcome, Spilled):
            files.append(outcome)
            ledger.schemas.update(outcome.schemas)
        elif isinstance(outcome, Dropped):
            ledger.dropped.append(outcome)
        else:
            ledger.remade.add(outcome.row)

    # A row is kept whole or not at all, and is never part old and part new.
    rejected = ledger.rejected_rows()
    placed = [
        (record, spilled.file)
        for spilled in files
        for record in spilled.records
        if record.row not in rejected and not (spilled.reused and record.row in ledger.remade)
    ]
    if job.shuffles(split):
        key = shuffle_key(job)
        placed.sort(key=lambda item: key(item[0].id))
    else:
        placed.sort(key=lambda item: (item[0].row, item[0].part))
    ledger.records = [record for record, _ in placed]
    _check_ids_are_unique(ledger)
    return ledger, ((file, r.offset, r.length, r.crc) for r, file in placed)


def _check_ids_are_unique(ledger: Ledger) -> None:
    for record_id, count in Counter(record.id for record in ledger.records).most_common(1):
        if count > 1:
            raise SoundshardError(
                f"{count} records of the split {quoted(ledger.split)} have the id "
                f"{quoted(record_id)}. Give each row, and each clip a step makes, its own id."
            )
