"""`soundshard export`: a dataset's records in another tool's format, a file for each shard."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import yaml

from soundshard import storage
from soundshard.core.cpus import usable_cores
from soundshard.core.errors import UsageError, quoted
from soundshard.dataset.export import parquet, webdataset
from soundshard.dataset.export.destination import DATA, README, Destination
from soundshard.dataset.export.samples import Samples
from soundshard.dataset.history import VersionName
from soundshard.dataset.reading.stored_records import StoredRecords
from soundshard.storage.ahead import map_ahead

Format = Literal["parquet", "webdataset"]


class Exported(NamedTuple):
    """What an export wrote, for its summary."""

    version: int
    records: int
    files: int
    bytes: int
    renamed_splits: dict[str, str]
    renamed_keys: dict[str, str]


def export(
    out: str,
    to: Format,
    target: str,
    splits: Sequence[str] | None,
    workers: int | None,
    version: VersionName | None = None,
) -> Exported:
    """Write these splits of the dataset in `out`, or all of them, to the folder `target`."""
    stored = StoredRecords(storage.absolute(out), splits, version)
    samples = Samples(stored)
    hub_names = _hugging_face_names(list(stored.splits))
    files_by_split = {
        hub_names[name]: _file_names(to, name, hub_names[name], len(split.shards))
        for name, split in stored.splits.items()
    }
    names = [name for files in files_by_split.values() for name in files]
    write = parquet.write if to == "parquet" else webdataset.write
    destination = Destination(storage.absolute(target))

    def write_shard(number: int) -> int:
        with destination.create(names[number]) as file:
            write(samples, number, file)
            return file.tell()

    destination.prepare()
    size = sum(map_ahead(write_shard, range(len(names)), workers or usable_cores()))
    with destination.create(README) as file:
        file.write(_dataset_card(files_by_split).encode())
    destination.publish()
    return Exported(
        version=stored.dataset.version,
        records=len(stored),
        files=len(names),
        bytes=size,
        renamed_splits={old: new for old, new in hub_names.items() if new != old},
        renamed_keys={old: new for old, new in samples.exported_names.items() if new != old},
    )


def _file_names(to: Format, split: str, hub_name: str, count: int) -> list[str]:
    numbers = [f"{number:05d}-of-{count:05d}" for number in range(count)]
    if to == "parquet":
        return [f"{DATA}/{hub_name}-{number}.parquet" for number in numbers]
    return [f"{DATA}/{split}/{number}.tar" for number in numbers]


def _hugging_face_names(splits: Sequence[str]) -> dict[str, str]:
    """A name for each split. Hugging Face allows only words joined by dots, and not `all`."""
    splits_by_name: dict[str, str] = {}
    for split in splits:
        name = ".".join(re.findall(r"\w+", split)) or "_"
        if name.lower() == "all":
            name += "_"
        if other := splits_by_name.get(name):
            raise UsageError(
                f"The splits {quoted(other)} and {quoted(split)} would both be {quoted(name)}. "
                "Export one at a time, with --split."
            )
        splits_by_name[name] = split
    return {split: name for name, split in splits_by_name.items()}


def _dataset_card(files: Mapping[str, list[str]]) -> str:
    """The README. It names every file, so that `datasets` fails if one is missing."""
    splits = [{"split": split, "path": paths} for split, paths in files.items()]
    header = {"configs": [{"config_name": "default", "data_files": splits}]}
    return f"---\n{yaml.safe_dump(header, sort_keys=False, allow_unicode=True)}---\n"
