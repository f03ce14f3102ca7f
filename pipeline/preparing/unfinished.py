"""The records that a run which did not publish has left in its work folder."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from soundshard.configs.errors import SoundshardError
from soundshard.configs.recipe import Compression
from soundshard.transforms import storage
from soundshard.transforms.records import framing
from soundshard.transforms.records.compression import decompressed, sniff
from soundshard.transforms.records.parse import record_id
from soundshard.transforms.records.schema import Schema
from soundshard.transforms.storage.ahead import map_ahead
from soundshard.transforms.work.job import RECORDS_FOLDER, SHARDS_FOLDER
from soundshard.transforms.work.references import Record
from soundshard.transforms.work.spill import INDEX_SUFFIX, RECORDS_SUFFIX, WorkIndex

_Key = tuple[str, int, int]  # a record's id, length and CRC


class Holder(NamedTuple):
    """A shard or a work file."""

    path: str
    compression: Compression
    is_published: bool = False


class Unfinished:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.rows: list[list[tuple[Holder, Record]]] = []  # only whole ones
        self.schemas: dict[int, Schema] = {}

        files = dict.fromkeys(self._files_in(RECORDS_FOLDER))
        indexes = [path for path in files if path.endswith(INDEX_SUFFIX)]
        freed: list[list[Record]] = []
        for path, data in zip(indexes, map_ahead(storage.read, indexes), strict=True):
            index = WorkIndex.from_bytes(data)
            self.schemas.update(index.schemas)
            holder = Holder(path.removesuffix(INDEX_SUFFIX) + RECORDS_SUFFIX, "none")
            if holder.path in files:
                self.rows += ([(holder, record) for record in row] for row in index.rows)
            else:
                freed += index.rows
        if freed:
            self.rows += self._find_in_shards(freed)

    def _find_in_shards(self, rows: list[list[Record]]) -> Iterator[list[tuple[Holder, Record]]]:
        """A work file is freed once its records are all in shards, and only its index stays."""
        places: dict[_Key, tuple[Holder, int]] = {}
        for found in map_ahead(_places_in, self._files_in(SHARDS_FOLDER)):
            places |= found
        for row in rows:
            with contextlib.suppress(KeyError):  # damaged, and so made again
                moved = [(record, *places[record.id, record.length, record.crc]) for record in row]
                yield [(at, msgspec.structs.replace(r, offset=offset)) for r, at, offset in moved]

    def _files_in(self, name: str) -> Iterator[str]:
        return (entry.path for entry in storage.walk(storage.join(self._folder, name)))


def clear_leftovers(folder: str, resumed: Unfinished | None) -> None:
    """Free what an unfinished run left and no run can use. It may have filled the disk."""
    boards = storage.join(folder, "status", "")
    holders = {holder.path for row in resumed.rows for holder, _ in row} if resumed else set()

    def is_useful(path: str) -> bool:
        is_index = resumed is not None and path.endswith(INDEX_SUFFIX)
        return is_index or path in holders or path.startswith(boards)

    files = (entry.path for entry in storage.walk(folder, hidden=True))
    storage.delete([path for path in files if not is_useful(path)])


def _places_in(shard: str) -> dict[_Key, tuple[Holder, int]]:
    holder, places = Holder(shard, sniff(storage.read(shard, 0, framing.HEADER_BYTES))), {}
    with storage.reader(shard) as file, contextlib.suppress(SoundshardError):
        for offset, data, crc in framing.read_frames(decompressed(file, holder.compression)):
            places[record_id(data), len(data), crc] = holder, offset
    return places
