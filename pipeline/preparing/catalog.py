"""What earlier runs have made or found out, by fingerprint."""

from collections import defaultdict

from soundshard.pipeline.dataset.listings import Listed, read_listing
from soundshard.pipeline.dataset.model import REJECTS
from soundshard.pipeline.dataset.published import Published
from soundshard.pipeline.preparing.trial import CRASHED, Yield
from soundshard.pipeline.preparing.unfinished import Holder, Unfinished
from soundshard.transforms import storage
from soundshard.transforms.drops import Drop, filtered
from soundshard.transforms.records.framing import OVERHEAD
from soundshard.transforms.records.schema import Schema
from soundshard.transforms.row import Row
from soundshard.transforms.work import status
from soundshard.transforms.work.references import Record


class Catalog:
    def __init__(self) -> None:
        self.records: dict[str, list[tuple[Holder, Record]]] = {}
        self.schemas: dict[int, Schema] = {}
        self.rejected: set[str] = set()
        self.suspects: set[str] = set()  # paths that a process was reading when it died
        self._filtered: dict[str, list[Listed]] = defaultdict(list)

    def add_dataset(self, published: Published) -> None:
        """Takes the place of what was added before, for the fingerprints that it has."""
        if published.index is None:
            return
        self.schemas.update(published.index.schemas)
        for name, split in published.dataset.splits.items():
            holders = {
                shard.path: Holder(
                    storage.join(published.folder, shard.path), split.compression, True
                )
                for shard in split.shards
            }
            index, rows = published.index.of_split(name), defaultdict(list)
            for shard, record in zip(index.column("shard"), index.records(), strict=True):
                rows[record.fingerprint].append((holders[shard], record))
            self.records.update(rows)
        lines = defaultdict(list)
        for line in published.filtered():
            if line.fingerprint:
                lines[line.fingerprint].append(line)
        self._filtered.update(lines)

    def add_rejects(self, folder: str) -> None:
        for line in read_listing(folder, REJECTS) or ():
            self.rejected.add(line.fingerprint)
            if line.reason == CRASHED:
                self.suspects.add(line.path)

    def add_suspects(self, run_folder: str) -> None:
        boards = status.read_boards(storage.join(run_folder, "status"))
        self.suspects.update(board.path for board in boards.values() if board.path)

    def add_unfinished(self, run: Unfinished) -> None:
        self.schemas.update(run.schemas)
        self.records.update((row[0][1].fingerprint, row) for row in run.rows)

    def filtered_clips(self, row: Row) -> tuple[tuple[str, Drop], ...]:
        lines = self._filtered.get(row.fingerprint, ())
        return tuple({line.id: filtered(line.reason, line.message) for line in lines}.items())

    def yield_of(self, row: Row) -> Yield | None:
        records = [record for _, record in self.records.get(row.fingerprint, ())]
        if not records:
            return Yield() if row.fingerprint in self._filtered else None
        size = sum(record.length + OVERHEAD for record in records)
        return Yield(len(records), size, sum(record.seconds for record in records))
