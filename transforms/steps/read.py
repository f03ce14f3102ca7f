"""From the normalised manifest to the rows that need decoding, spread over the workers."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import msgspec
from apache_beam.pvalue import AsList, PBegin, PCollection
from apache_beam.transforms.window import GlobalWindows
from isal import isal_zlib

from soundshard.transforms import storage
from soundshard.transforms.row import Row
from soundshard.transforms.steps.plumbing import JobTransform, Spread, read_lines, side_outcomes
from soundshard.transforms.storage.ahead import map_ahead
from soundshard.transforms.storage.local import will_read
from soundshard.transforms.work import status
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.references import Damaged
from soundshard.transforms.work.salvage import LIST_NAME, salvage

_ROW = msgspec.json.Decoder(Row)
_LARGEST_FETCHED_AHEAD = 8 * 2**20


class ReadCorpus(JobTransform):
    """The job's rows, for `Decode`. Rows that can be reused go straight to `WriteDataset`."""

    def expand(self, start: PBegin) -> PCollection:
        job = self._job
        damaged = AsList(start | Reuse(job)) if job.plan.rows_to_reuse else ()
        return (
            start
            | "ReadFromText" >> read_lines(job, job.manifest)
            | "ParseRows"
            >> beam.ParDo(_ParseRows(job), damaged).with_output_types(tuple[int, bytes])
            | "Spread" >> beam.GroupByKey()
            | "FetchAhead" >> beam.FlatMapTuple(lambda batch, packs: _fetch(job, batch, packs))
        )


class Reuse(JobTransform):
    """Sends on the records that are still sound. Gives the numbers of rows whose are not."""

    def expand(self, start: PBegin) -> PCollection:
        job = self._job
        outcomes = (
            start
            | "ReadFromText" >> read_lines(job, job.path(LIST_NAME))
            | "Key" >> beam.Map(lambda name: (name, name)).with_output_types(tuple[bytes, bytes])
            | Spread()
            | "Salvage" >> beam.FlatMap(lambda name: salvage(job, name.decode()))
        )
        side_outcomes(outcomes.pipeline, job).append(outcomes)
        return outcomes | "Damaged" >> beam.FlatMapTuple(
            lambda _, outcome: [outcome.row] if isinstance(outcome, Damaged) else []
        )


class _ParseRows(beam.DoFn):
    """Gives the lines to decode, packed by batch: the local runner holds several copies of them."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def start_bundle(self) -> None:
        self._damaged: set[int] | None = None
        self._batch = 0
        self._lines: list[bytes] = []

    def process(self, line: bytes, damaged: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        if self._damaged is None:
            self._damaged = set(damaged)
        row = _ROW.decode(line)
        if row.drop is None and (not row.reused or row.number in self._damaged):
            if row.batch != self._batch:
                yield from self._packed()
            self._batch = row.batch
            self._lines.append(line)

    def finish_bundle(self) -> Iterator[Any]:
        return map(GlobalWindows.windowed_value, self._packed())

    def _packed(self) -> Iterator[tuple[int, bytes]]:
        lines, self._lines = self._lines, []
        if lines:
            yield self._batch, isal_zlib.compress(b"\n".join(lines))


def _fetch(job: Job, batch: int, packs: Iterable[bytes]) -> Iterator[tuple[Row, bytes | None]]:
    rows = [row for pack in packs for row in _ROW.decode_lines(isal_zlib.decompress(pack))]
    is_local = all(storage.is_local(row.path) for row in rows)
    fetched = _announced(rows) if is_local else map_ahead(_with_bytes, rows)
    with status.notes_on_retry(job, batch) as working_on:
        for row, data in fetched:
            working_on(row.path)
            yield row, data


def _is_worth_fetching_whole(row: Row) -> bool:
    return not row.offset and row.member is None and row.size <= _LARGEST_FETCHED_AHEAD


def _announced(rows: list[Row]) -> Iterator[tuple[Row, None]]:
    for row in filter(_is_worth_fetching_whole, rows):
        will_read(row.path, 0, row.size)
    return ((row, None) for row in rows)


def _with_bytes(row: Row) -> tuple[Row, bytes | None]:
    if _is_worth_fetching_whole(row):
        with contextlib.suppress(OSError):  # the decoder will meet it again, and say what it is
            return row, storage.read(row.path)
    return row, None
