"""`soundshard export`: a dataset's records in another tool's format, a file for each shard."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import yaml

from soundshard import storage
from soundshard.core.cpus import usable_cores
from soundshard.core.errors import UsageError, quoted
from soundshard.dataset.export import parquet, webdataset
from soundshard.dataset.export.samples import Samples
from soundshard.dataset.reading.stored import Stored
from soundshard.storage.ahead import map_ahead

Format = Literal["parquet", "webdataset"]

_DATA, _README = "data", "README.md"
_UNFINISHED = ".soundshard-export"  # hidden, so that no reader takes what is in it
_MARK = f"{_UNFINISHED}/unfinished"


class Exported(NamedTuple):
    records: int
    files: int
    bytes: int
    renamed: dict[str, str]  # splits


def export(
    out: str, to: Format, target: str, splits: Sequence[str] | None, workers: int | None
) -> Exported:
    stored, target = Stored(storage.absolute(out), splits), storage.absolute(target)
    samples = Samples(stored)
    card_names = _card_names(list(stored.splits))
    files = {
        split: [
            f"{_DATA}/{card_names[split]}-{number:05d}-of-{len(each.shards):05d}.parquet"
            if to == "parquet"
            else f"{_DATA}/{split}/{number:05d}-of-{len(each.shards):05d}.tar"
            for number in range(len(each.shards))
        ]
        for split, each in stored.splits.items()
    }
    names = [name for each in files.values() for name in each]
    write = parquet.write if to == "parquet" else webdataset.write
    _begin(target)

    def write_shard(number: int) -> int:
        with storage.create(storage.join(target, _UNFINISHED, names[number])) as file:
            write(samples, number, file)
            return file.tell()

    size = sum(map_ahead(write_shard, range(len(names)), workers or usable_cores()))
    _finish(target, names, _card({card_names[split]: each for split, each in files.items()}))
    renamed = {split: name for split, name in card_names.items() if name != split}
    return Exported(len(stored), len(names), size, renamed)


def _card_names(splits: Sequence[str]) -> dict[str, str]:
    """Hugging Face allows only words with dots between them, and keeps `all` for itself."""
    names: dict[str, str] = {}
    for split in splits:
        name = ".".join(re.findall(r"\w+", split)) or "_"
        name += "_" if name.lower() == "all" else ""
        if other := names.get(name):
            raise UsageError(
                f"The splits {quoted(other)} and {quoted(split)} would both be {quoted(name)}. "
                "Export one at a time, with --split."
            )
        names[name] = split
    return {split: name for name, split in names.items()}


def _card(files: Mapping[str, list[str]]) -> str:
    """It names every file, so that `datasets` fails where one is missing."""
    splits = [{"split": split, "path": paths} for split, paths in files.items()]
    header = {"configs": [{"config_name": "default", "data_files": splits}]}
    return f"---\n{yaml.safe_dump(header, sort_keys=False, allow_unicode=True)}---\n"


def _begin(target: str) -> None:
    if storage.stat(storage.join(target, _MARK)):
        storage.delete_tree(storage.join(target, _DATA))
        storage.delete([storage.join(target, _README)])
        storage.delete_tree(storage.join(target, _UNFINISHED))
    if storage.stat(target) or next(storage.walk(target), None):
        raise UsageError(f"{target} is not an empty folder. Delete it, or name another with -o.")
    storage.write(storage.join(target, _MARK), b"")


def _finish(target: str, names: Sequence[str], card: str) -> None:
    unfinished = storage.join(target, _UNFINISHED)
    storage.write(storage.join(target, _README), card.encode())
    if storage.is_local(target):
        os.rename(storage.join(unfinished, _DATA), storage.join(target, _DATA))
    else:  # a store cannot rename a folder

        def move(name: str) -> None:
            storage.move(storage.join(unfinished, name), storage.join(target, name))

        list(map_ahead(move, names))
    storage.delete_tree(unfinished)
