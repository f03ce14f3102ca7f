"""The published datasets whose records a run may reuse."""

import functools
from collections.abc import Iterator

import msgspec

from soundshard import storage
from soundshard.dataset.model import MOMENTS, open_dataset
from soundshard.dataset.published import Published
from soundshard.dataset.record import Table
from soundshard.dataset.records.moments import Moments
from soundshard.pipeline.request import Request
from soundshard.transforms.work.blocks import BlockFile
from soundshard.transforms.work.job import Written


class EarlierDataset(Published):
    """A published dataset, with its shards in the form that a job's plan holds them."""

    @functools.cached_property
    def shards(self) -> dict[str, list[Written]]:
        path = self.intact_path(MOMENTS)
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


def earlier_datasets(request: Request, current: Published | None) -> list[EarlierDataset]:
    """Those that a run may draw on, the most binding last."""
    earlier = (
        [EarlierDataset(current.folder, current.dataset)] if current and not request.rebuild else []
    )
    if request.reuse_from is not None:
        folder = storage.absolute(request.reuse_from)
        if folder != request.destination:
            earlier.insert(0, EarlierDataset(folder, open_dataset(folder)))
    return earlier
