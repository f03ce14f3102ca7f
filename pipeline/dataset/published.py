"""A dataset that an earlier run published, trusted only as far as it checks out."""

import contextlib
import functools
import os
import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from soundshard.configs.errors import SoundshardError
from soundshard.pipeline.dataset.index import IndexFile, open_index
from soundshard.pipeline.dataset.listings import Listed, read_lines
from soundshard.pipeline.dataset.model import (
    MOMENTS,
    REJECTS,
    DamagedDatasetError,
    Dataset,
    open_dataset,
    read_dataset,
)
from soundshard.pipeline.request import Request
from soundshard.transforms import storage
from soundshard.transforms.record import Table
from soundshard.transforms.records.moments import Moments
from soundshard.transforms.storage.intact import stamp_if_intact
from soundshard.transforms.work.blocks import BlockFile
from soundshard.transforms.work.job import Written


@dataclass(frozen=True)
class Published:
    folder: str
    dataset: Dataset

    @functools.cached_property
    def index(self) -> IndexFile | None:
        """None if it is damaged. It stays open for as long as this is used."""
        closing = contextlib.ExitStack()
        weakref.finalize(self, closing.close)
        try:
            return closing.enter_context(open_index(self.folder, self.dataset))
        except storage.StorageError:
            raise
        except SoundshardError:
            return None

    @functools.cached_property
    def shards(self) -> dict[str, list[Written]]:
        path = self._intact(MOMENTS)
        sums = msgspec.msgpack.decode(storage.read(path), type=dict[str, Moments]) if path else {}
        return {
            name: [
                Written(
                    split=name,
                    path=shard.location(self.folder),
                    compression=split.compression,
                    records=shard.records,
                    bytes=shard.bytes,
                    sha256=shard.sha256,
                    contents=shard.contents,
                    moments=sums.get(shard.sha256),
                    stamp=shard.stamp,
                )
                for shard in split.shards
            ]
            for name, split in self.dataset.splits.items()
        }

    def save_index(self, file: BlockFile) -> Iterator[tuple[Written, Table]]:
        """Give each of `shards` its parts of the index."""
        by_name = {}
        for name, split in self.dataset.splits.items():
            for listed, shard in zip(split.shards, self.shards[name], strict=True):
                by_name[listed.path], shard.index = shard, []
        for name, table in self.index.by_shard() if self.index else ():
            if name in by_name:
                by_name[name].index.append(file.save_table(table))
                yield by_name[name], table

    def listed(self, name: str) -> Iterator[Listed]:
        is_unlisted = name == REJECTS and self.dataset.is_of_first_release
        path = storage.join(self.folder, name) if is_unlisted else self._intact(name)
        try:
            yield from read_lines(path) if path else ()
        except ValueError:
            return

    def vocabulary(self, folder: str) -> dict[str, bytes]:
        files = {}
        for name in (f.path for f in self.dataset.files if f.path.startswith(f"{folder}/")):
            if not (path := self._intact(name)):
                raise SoundshardError(
                    f"{storage.join(self.folder, name)} is missing or changed, so the published "
                    "token ids cannot be kept. Restore it, or pass --rebuild to number them anew."
                )
            files[os.path.basename(name)] = storage.read(path)
        return files

    def _intact(self, name: str) -> str | None:
        for file in self.dataset.files:
            if file.path == name and stamp_if_intact(path := file.location(self.folder), file):
                return path
        return None


def published_in(folder: str) -> Published | None:
    """None also where dataset.json is damaged, which nothing may be built upon."""
    try:
        dataset = read_dataset(folder)
    except DamagedDatasetError:
        return None
    return Published(folder, dataset) if dataset else None


def earlier_datasets(request: Request, current: Published | None) -> list[Published]:
    """Those that a run may draw on, the most binding last."""
    earlier = [current] if current and not request.rebuild else []
    if request.reuse_from is not None:
        folder = storage.absolute(request.reuse_from)
        if folder != request.destination:
            earlier.insert(0, Published(folder, open_dataset(folder)))
    return earlier
