"""Look up undamaged records by their fingerprint, in earlier datasets and unfinished runs."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import repeat

import msgspec

from soundshard import storage
from soundshard.core.row import Row
from soundshard.dataset.listings import DropEntry
from soundshard.dataset.model import FILTERED
from soundshard.dataset.record import Record, Table, to_records, to_table
from soundshard.dataset.records.schema import Schema
from soundshard.pipeline.preparing.reuse.earlier import EarlierDataset
from soundshard.transforms.work import blocks, notes, shards, shuffle
from soundshard.transforms.work.blocks import Block, BlockFile, DamagedWorkError
from soundshard.transforms.work.job import RecordFile
from soundshard.transforms.work.lookup import Lookup
from soundshard.transforms.work.notes import Note
from soundshard.transforms.work.reuse import Want

# Columns of the index, in the order of the fields of `EarlierResult` from `fingerprint` on.
_KEYS = (
    *("fingerprint", "part", "stamp", "file_hash", "offset", "length", "seconds", "source"),
    *("peak", "clipped", "unended", "characters"),
)


class EarlierResult(msgspec.Struct, array_like=True, gc=False):
    """An earlier result for a row: a record or, if `verdict` is set, a clip that was filtered."""

    origin: int  # a dataset or a run; the highest number wins
    split: str
    table: int  # a position in `EarlierResults.tables`
    record: Record | None  # if it has to be judged again
    parts: int | None  # how many its row has, where that is in doubt
    fingerprint: str
    part: int
    stamp: int | None
    file_hash: int | None
    offset: int = 0
    length: int = 0
    seconds: float = 0
    source: str | None = None
    peak: float | None = None
    clipped: float | None = None
    unended: bool | None = None
    characters: int | None = None
    verdict: DropEntry | None = None


class EarlierResults:
    """The records and filtered clips of earlier datasets and runs, looked up by fingerprint.

    It also collects which of those records this run wants to reuse.
    """

    def __init__(self) -> None:
        self.origins = 0
        self.schemas: dict[int, Schema] = {}
        self.tables: list[tuple[RecordFile, Block]] = []  # each file, with each part of its index
        self.wanted: dict[str, Counter[str]] = defaultdict(Counter)  # records, by file and split
        self._found, self._wants = Lookup(EarlierResult), Lookup(Want)

    def add_run(self, folder: str, file: BlockFile) -> None:
        """What a run that did not publish has left. What is damaged or gone will be made again."""
        self.origins += 1
        paths = {entry.path for entry in storage.walk(folder)}
        spilled = _load_all([path for path in paths if path.endswith(shuffle.NOTE_SUFFIX)], Note)
        self.schemas.update(schema for note in spilled for schema in note.schemas.items())
        # Skip rows that had clips dropped, because their records would look complete.
        verdicts = _load_all([p for p in paths if p.startswith(f"{folder}/{notes.FOLDER}/")], Note)
        in_doubt = {one.row for note in verdicts for one in note.dropped}

        def add(written: RecordFile, part: Block, table: Table) -> None:
            table = table.filter([row not in in_doubt for row in table["row"].to_pylist()])
            self._add(written, part, table, table["parts"].to_pylist(), with_records=True)

        # Where work files are freed, a shard alone may hold a record.
        written = [path for path in paths if path.startswith(f"{folder}/{shards.FOLDER}/")]
        for shard in _load_all(written, RecordFile):
            with contextlib.suppress(DamagedWorkError):
                for part in shard.index if storage.stat(shard.path) else ():
                    add(shard, part, part.table())
        for note in spilled:
            for work_file, table in _work_files(note):
                if work_file.path in paths:
                    add(work_file, file.save_table(table), table)

    def add_dataset(self, published: EarlierDataset, file: BlockFile, with_records: bool) -> None:
        assert published.index
        self.origins += 1
        self.schemas.update(published.index.schemas)
        for shard, table in published.save_index(file):
            self._add(shard, shard.index[-1], table, repeat(None), with_records)
        for part, line in enumerate(published.listed(FILTERED), 1):
            if line.judged:
                row = line.fingerprint, -part, line.judged.path_stamp_hash, line.judged.file_hash
                found = EarlierResult(self.origins, line.split, -1, None, None, *row, verdict=line)
                self._found.add(hash(line.fingerprint), found)

    def find(self, row: Row) -> list[list[EarlierResult]]:
        """Every whole set of its records and verdicts, the best first."""
        found = [] if row.drop else self._found[hash(row.fingerprint)]
        return _whole_sets([one for one in found if one.fingerprint == row.fingerprint], row.split)

    def want(self, table: int, want: Want) -> None:
        self.wanted[self.tables[table][0].path][want.split] += 1
        self._wants.add(table, want)

    def wants(self, table: int) -> list[Want]:
        return sorted(self._wants[table])

    def _add(
        self,
        file: RecordFile,
        part: Block,
        table: Table,
        parts: Iterable[int | None],
        with_records: bool,
    ) -> None:
        records = to_records(table) if with_records else repeat(None)
        columns = (table[name].to_pylist() for name in _KEYS)
        for record, part_count, *cells in zip(records, parts, *columns, strict=False):
            found = EarlierResult(
                self.origins, file.split, len(self.tables), record, part_count, *cells
            )
            self._found.add(hash(found.fingerprint), found)
        self.tables.append((file, part))


def _whole_sets(found: list[EarlierResult], split: str) -> list[list[EarlierResult]]:
    if len(found) == 1 and found[0].parts is None:  # as for nearly every row
        return [found]
    sets: dict[tuple[int, bool, str], dict[int, EarlierResult]] = defaultdict(dict)
    for one in found:
        sets[one.origin, one.split == split, one.split][one.part] = one
    best_first = (list(sets[key].values()) for key in sorted(sets, reverse=True))
    # Workers that shared a row may have met its file before and after a change.
    unmixed = (parts for parts in best_first if len({one.stamp for one in parts}) == 1)
    return [parts for parts in unmixed if parts[0].parts in (None, len(parts))]


def _work_files(note: Note) -> Iterator[tuple[RecordFile, Table]]:
    files = defaultdict(list)
    with contextlib.suppress(DamagedWorkError):
        for piece in note.pieces:
            for record in piece.block.load(list[Record]):
                files[record.file, piece.split].append(record)
    for (path, split), records in files.items():
        yield RecordFile(split=split, path=path), to_table(records)


def _load_all(paths: list[str], kind: type[blocks.Value]) -> list[blocks.Value]:
    def load(path: str) -> blocks.Value | None:
        with contextlib.suppress(DamagedWorkError):
            return blocks.load(path, kind)
        return None

    return list(filter(None, storage.map_near(min(paths, default=""), load, sorted(paths))))
