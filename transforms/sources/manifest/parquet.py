"""Parquet manifests, a batch at a time and only the columns that are used."""

import contextlib
import tempfile
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from soundshard.configs.errors import SoundshardError, printable
from soundshard.transforms import storage
from soundshard.transforms.sources.lines import file_name, read_blocks, too_long
from soundshard.transforms.sources.manifest.columns import assign
from soundshard.transforms.sources.manifest.guesses import may_matter
from soundshard.transforms.sources.manifest.table import RawRow, Table
from soundshard.transforms.sources.manifest.times import TIMES, time_hint

_BATCH_ROWS = 4096


def read_parquet(table: Table, path: str) -> Table:
    with open_parquet(path) as file:
        schema = file.schema_arrow
    table.kind, table.header = "parquet", tuple(schema.names)
    columns = assign(table.header, table.options, table.name)
    has_times = columns.names.keys() & set(TIMES) or any(map(time_hint, table.header))
    wanted = {}
    for index, field in enumerate(schema):
        is_number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
        is_plain = is_number or field.type in (pa.string(), pa.large_string())
        is_evidence = (is_number and has_times) or (is_plain and may_matter(field.name))
        if is_evidence or index in (*columns.used, *columns.wanted.values()):
            # Of a Hugging Face audio column, only the path: the rest is the audio itself.
            has_path = pa.types.is_struct(field.type) and field.type.get_field_index("path") >= 0
            wanted[field.name] = f"{field.name}.path" if has_path else field.name
    table.records = _records(table, table.header, path, wanted)
    return table


@contextlib.contextmanager
def open_parquet(path: str) -> Iterator[Any]:
    try:
        with contextlib.ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(storage.reader(path))
            if storage.read(path, 0, 4) != b"PAR1":  # gzipped, and Parquet is read from its end
                stream = stack.enter_context(tempfile.TemporaryFile())
                stream.writelines(read_blocks(path))
            yield pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
    except (pa.ArrowException, OSError, ValueError, KeyError, OverflowError, EOFError) as error:
        cause = printable(str(error).partition("\n")[0][:200]).rstrip(".")
        problem = f"is not readable Parquet ({cause}). Download or write it again."
        raise SoundshardError(f"{file_name(path)} {problem}") from None


def _records(
    table: Table, header: tuple[str, ...], path: str, used: dict[str, str]
) -> Iterator[RawRow]:
    number, limit = 0, table.options.limits.line_bytes
    with open_parquet(path) as file:
        for batch in file.iter_batches(_BATCH_ROWS, columns=[*used.values()], use_threads=False):
            for index in range(batch.num_rows if batch.nbytes > limit else 0):
                if sum(column.take([index]).nbytes for column in batch.columns) > limit:
                    raise too_long(table.name, number + index + 1, limit)
            columns = [_values(batch[c]) if c in used else [None] * len(batch) for c in header]
            for cells in zip(*columns, strict=True):
                yield RawRow(number := number + 1, header, cells)


def _values(column: Any) -> list[Any]:
    """Arrow's own text for a number is the shortest that reads back, also for a float32."""
    if pa.types.is_duration(column.type):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[column.type.unit]
        counts = column.cast(pa.int64()).to_pylist()
        return [None if count is None else str(count / per_second) for count in counts]
    if pa.types.is_floating(column.type):
        return [None if text == "nan" else text for text in column.cast(pa.string()).to_pylist()]
    return list((column if column.type.num_fields else column.cast(pa.string())).to_pylist())
