"""Write Parquet as Hugging Face `datasets` does, with the audio files in a column."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from soundshard.dataset.export.samples import Sample, Samples
from soundshard.dataset.reading.shapes import parsed_shape
from soundshard.dataset.records.schema import Field

_AUDIO = pa.struct({"bytes": pa.binary(), "path": pa.string()})
# Row groups are small, because a reader must load a whole group to get one row.
_GROUP_ROWS, _GROUP_BYTES = 100, 2**25


def write(samples: Samples, shard: int, file: BinaryIO) -> None:
    """Write the samples of one shard as one Parquet file."""
    schema = _table(samples, []).schema.with_metadata(_metadata(samples))
    with pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
        for group in _groups(samples.of_shard(shard)):
            writer.write_table(_table(samples, group))


def _groups(samples: Iterable[Sample]) -> Iterator[list[Sample]]:
    group: list[Sample] = []
    size = 0
    for sample in samples:
        group.append(sample)
        size += len(sample.audio.data) if sample.audio else 0
        size += sum(getattr(value, "nbytes", 0) for value in sample.values.values())
        if len(group) == _GROUP_ROWS or size >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _table(samples: Samples, group: Sequence[Sample]) -> Any:
    columns = {
        "id": pa.array([sample.id for sample in group], pa.string()),
        "split": pa.array([sample.split for sample in group], pa.string()),
    }
    if samples.has_audio:
        files = [s.audio and (s.audio.data, _file_name(s.id, s.audio.extension)) for s in group]
        columns["audio"] = pa.array(files, _AUDIO)
    if samples.most_labels == 1:
        columns["label"] = pa.array([s.labels[0] if s.labels else -1 for s in group], pa.int64())
    elif samples.most_labels:
        columns["label"] = pa.array([sample.labels for sample in group], pa.list_(pa.int64()))
    for key, field in samples.schema.items():
        columns[key] = _column([sample.values[key] for sample in group], field)
    return pa.table(columns)


def _file_name(record_id: str, extension: str) -> str:
    return f"{record_id.removesuffix(f'.{extension}')}.{extension}"


def _column(values: Sequence[Any], field: Field) -> Any:
    """Arrays as lists of lists. Arrow has no complex numbers, so each is a list of two."""
    dtype = np.dtype(object if field.dtype == "string" else field.dtype)
    arrays, rank = [np.asarray(value, dtype) for value in values], len(parsed_shape(field))
    if dtype.kind == "c":
        arrays, rank = [np.stack([each.real, each.imag], -1) for each in arrays], rank + 1
        dtype = np.empty(0, dtype).real.dtype
    flat = np.concatenate([np.empty(0, dtype), *(array.reshape(-1) for array in arrays)])
    column = pa.array(flat, pa.string() if field.dtype == "string" else None)
    shapes = np.array([array.shape for array in arrays], np.int64).reshape(len(arrays), rank)
    for axis in reversed(range(rank)):
        lengths = shapes[:, axis].repeat(shapes[:, :axis].prod(axis=1))
        column = pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), column)
    return column


def _metadata(samples: Samples) -> dict[str, str]:
    """Tell `datasets` which column is audio, and what the classes are called."""
    features: dict[str, Any] = {}
    if samples.has_audio:
        features["audio"] = {"_type": "Audio", "sampling_rate": samples.sample_rate}
    if samples.most_labels:
        known = {number: name for name, number in reversed(samples.classes.items())}
        names = [known.get(number, f"unused_{number}") for number in range(max(known) + 1)]
        label = {"_type": "ClassLabel", "names": names}
        features["label"] = (
            {"_type": "Sequence", "feature": label} if samples.most_labels > 1 else label
        )
    return {"huggingface": json.dumps({"info": {"features": features}})}
