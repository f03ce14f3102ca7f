"""Hugging Face's Parquet files, with the audio in a column."""

import collections
import contextlib
import json
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from soundshard import storage
from soundshard.core.drops import rejected
from soundshard.core.errors import SoundshardError, UsageError, printable, quoted
from soundshard.sources.corpus import Corpus, SourceOptions
from soundshard.sources.folders.names import is_split
from soundshard.sources.lines import file_name
from soundshard.sources.tools.samples import ALREADY_CUT, Sample, open_samples
from soundshard.storage import Entry

_SHARD = re.compile(r"(\w+(?:\.\w+)*)-\d{5}-of-(\d{5})\b.*")
_NO_AUDIO = rejected("bad_row", "The row has neither audio nor a path. Remove it.")


def open_files(files: list[Entry], is_named: bool, options: SourceOptions) -> Iterator[Corpus]:
    paths = [file.path for file in files if file.path.lower().endswith(".parquet")]
    if not paths or not any(_Table(path, options).column for path in paths):
        return
    if not is_named:
        _check_shards(paths)
    for path in paths:
        table = _Table(path, options)
        if table.column:
            corpus = open_samples(file_name(path), table.samples(), options, ALREADY_CUT)
            corpus.classes = tuple(table.classes.get(table.label, ())) or None
            if table.classes and not corpus.classes and "label" not in options.columns:
                name = printable(next(iter(table.classes)))
                corpus.notes.append(f"For the classes of {name}, pass --column label={name}.")
            yield corpus


def _split_of(path: str) -> str:
    """From `train-00000-of-00004.parquet`, `train.parquet` or `train.100/0000.parquet`."""
    folder, name = path.split("/")[-2:]
    if shard := _SHARD.fullmatch(name):
        return "" if shard[1] == "data" else shard[1]
    names = (name.rpartition(".")[0], folder)
    return next((name for name in names if is_split(name.partition(".")[0])), "")


def _check_shards(paths: list[str]) -> None:
    folders: dict[str, str] = {}
    present = collections.defaultdict(list)
    for path in paths:
        folder, name = posixpath.split(path)
        split = _split_of(path)
        if split and folders.setdefault(split, folder) != folder:
            raise UsageError(
                printable(
                    f"Both {folders[split]} and {folder} have a split {split}, so they are two "
                    "configurations. Name the folder of each that you want."
                )
            )
        if shard := _SHARD.fullmatch(name):
            present[folder, shard[1], int(shard[2])].append(path)
    for (folder, split, total), found in present.items():
        if len(found) < total:
            raise SoundshardError(
                f"{printable(folder)} has {len(found):,} of the {total:,} files of {split}. "
                "Finish the download, or name the files themselves."
            )


class _Table:
    def __init__(self, path: str, options: SourceOptions) -> None:
        self._path = path
        self._root = options.audio_root or posixpath.dirname(path)
        self._paths_are_ids = "id" not in options.columns
        self.column: str | None = None  # of audio; None in any other Parquet file
        self.classes: dict[str, list[str]] = {}  # by column
        if storage.read(path, 0, 4) != b"PAR1":
            if _SHARD.fullmatch(posixpath.basename(path)):
                raise SoundshardError(f"{printable(path)} is not Parquet. Download it again.")
            return
        with self._opened() as file:
            schema = file.schema_arrow
            features = _features(schema.metadata or {})
            self.classes = {n: c for n, feature in features.items() if (c := _classes(feature))}
            audio = [
                field.name
                for field in schema
                if {child.name for child in field.flatten()}
                == {f"{field.name}.bytes", f"{field.name}.path"}
                and _type_of(features.get(field.name)) in ("Audio", None)
            ]
        self.label = options.columns.get("label", "label" if "label" in features else "labels")
        chosen = options.columns.get("path")
        if chosen is None and len(audio) > 1:
            raise UsageError(
                f"{file_name(path)} has audio in {' and '.join(map(quoted, audio))}. "
                "Choose one with --column path=NAME."
            )
        self.column = next((name for name in audio if chosen in (None, name)), None)

    def samples(self) -> Iterator[Sample]:
        name, split = file_name(self._path), _split_of(self._path)
        with self._opened() as file:
            light = [field.name for field in file.schema_arrow if _is_light(field.type)]
            names = file.read([f"{self.column}.path"], use_threads=False).flatten()[0].to_pylist()
            are_ids = self._paths_are_ids and all(names) and len(set(names)) == len(names)
            batches = file.iter_batches(1024, columns=light, use_threads=False)
            records = (record for batch in batches for record in batch.to_pylist())
            for number, (stored, is_embedded) in enumerate(
                zip(names, self._embedded(file), strict=True)
            ):
                fields = next(records) if light else {}
                for column in self.classes.keys() & fields.keys():
                    named = _named(fields[column], self.classes[column])
                    is_list = column == self.label or isinstance(fields[column], list)
                    fields[column] = named if is_list else "".join(named)
                path, origin = f"{self._path}/{self.column}/{number}", f"{name}:{number + 1}"
                if stored and not is_embedded:
                    path = stored if "://" in stored else storage.join(self._root, stored)
                drop = None if stored or is_embedded else _NO_AUDIO
                yield Sample(path, stored if are_ids else origin, origin, fields, split, drop)

    def _embedded(self, file: Any) -> Iterator[bool]:
        """Whether each row has bytes. Only a row group that mixes both kinds has to be read."""
        leaf = f"{self.column}.bytes"
        paths = [file.schema.column(n).path for n in range(file.metadata.num_columns)]
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            counts = group.column(paths.index(leaf)).statistics
            if counts and counts.has_null_count and counts.null_count in (0, group.num_rows):
                yield from [not counts.null_count] * group.num_rows
            else:
                cells = file.read_row_group(number, [leaf], use_threads=False).flatten()[0]
                yield from cells.is_valid().to_pylist()

    def _opened(self) -> contextlib.AbstractContextManager[Any]:
        from soundshard.sources.manifest.parquet import open_parquet

        return open_parquet(self._path)


def _is_light(kind: Any) -> bool:
    """Text, numbers and lists of names or classes; not media or embeddings."""
    return not re.search(r"binary|struct|map<|list<.*(float|double|list<)", str(kind))


def _features(metadata: dict[bytes, bytes]) -> dict[str, Any]:
    try:
        return dict(json.loads(metadata[b"huggingface"])["info"]["features"])
    except (KeyError, TypeError, ValueError):
        return {}


def _type_of(feature: Any) -> Any:
    return feature.get("_type") if isinstance(feature, dict) else None


def _classes(feature: Any) -> list[str]:
    """Of a ClassLabel, or of a list of them in any of its spellings."""
    if isinstance(feature, list) and feature:
        feature = feature[0]
    elif isinstance(feature, dict):
        feature = feature.get("feature", feature)
    return list(map(str, feature.get("names") or ())) if _type_of(feature) == "ClassLabel" else []


def _named(cell: Any, classes: list[str]) -> list[str]:
    """-1 stands for no class."""
    numbers = (n for n in (cell if isinstance(cell, list) else [cell]) if n not in (None, -1))
    return [classes[n] if n in range(len(classes)) else str(n) for n in numbers]
