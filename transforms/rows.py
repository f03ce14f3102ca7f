"""From lines of text to the rows that `Decode` takes."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from soundshard.transforms.quiet_beam import beam  # isort: skip

import msgspec
from apache_beam.pvalue import PBegin, PCollection

from soundshard.core.errors import quoted
from soundshard.sources.manifest.table import Number
from soundshard.transforms.beam_io import read_lines
from soundshard.transforms.settings import RejectedError
from soundshard.transforms.work import manifest, reuse
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.manifest import Batch


@beam.typehints.with_output_types(dict[str, Any])
class ParseRows(beam.PTransform):
    """Lines of JSON Lines, or of CSV if its header is given → a dict each.

    The header is its line, or a list of names for a file with commas. Blank lines and the header
    itself are skipped.
    """

    def __init__(self, header: str | Sequence[str] | None = None) -> None:
        super().__init__()
        self._names, self._delimiter = None if header is None else list(header), ","
        if isinstance(header, str):
            self._delimiter = max(",\t;|", key=header.count)
            self._names = _cells(header.strip("\ufeff\r\n"), self._delimiter)

    def with_exception_handling(self, *tags: str, **options: Any) -> beam.PTransform:
        """Give (good, bad) as `ParDo`'s does."""
        options = {"exc_class": RejectedError, **options}
        return "ParseRows" >> self._step().with_exception_handling(*tags, **options).transform

    def display_data(self) -> dict[str, str]:
        return {"header": ", ".join(self._names)} if self._names else {}

    def expand(self, lines: PCollection) -> PCollection:
        return lines | "Parse" >> self._step()

    def _step(self) -> beam.ParDo:
        names, delimiter = self._names, self._delimiter
        return beam.FlatMap(lambda line: _parse(line, names, delimiter))


def _parse(line: str, names: list[str] | None, delimiter: str) -> list[dict[str, Any]]:
    line = line.lstrip("\ufeff")
    if not line.strip(f" \t\r\n{delimiter}"):
        return []
    try:
        if names is None:
            # Numbers stay as they were typed, so that the id 1.10 is not 1.1.
            if isinstance(row := json.loads(line, parse_int=Number, parse_float=Number), dict):
                return [row]
            raise ValueError("it is no object")
        if len(cells := _cells(line, delimiter)) != len(names):
            raise ValueError(f"it has {len(cells)} cells, and the header {len(names)}")
        return [] if cells == names else [dict(zip(names, cells, strict=True))]
    except (ValueError, csv.Error, RecursionError) as error:
        remedy = "For CSV, give ParseRows its header." if names is None else "Mend the line."
        kind = "JSON Lines" if names is None else "CSV"
        raise RejectedError(f"{quoted(line)} is not a row of {kind}: {error}. {remedy}") from None


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, strict=True))


class ReadCorpus(beam.PTransform):
    """The job's rows, for `Decode`. Rows that can be reused go straight to `WriteDataset`."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job

    def expand(self, start: PBegin) -> PCollection:
        job = self._job

        def check(line: bytes) -> Iterable[bytes]:
            again = reuse.check_records(job, msgspec.json.decode(line, type=reuse.Wanted))
            return map(msgspec.json.encode, again)

        def parse(line: bytes) -> Iterator[Any]:
            return manifest.read_batch(job, msgspec.json.decode(line, type=Batch))

        batches = start | "ReadFromText" >> read_lines(job, manifest.LIST_NAME)
        if job.plan.records_to_reuse:
            damaged = (
                start
                | "ListReused" >> read_lines(job, reuse.LIST_NAME)
                | "SpreadReused" >> Spread()
                | "CheckReused" >> beam.FlatMap(check).with_output_types(bytes)
            )
            batches = (batches, damaged) | beam.Flatten()
        return batches | Spread() | "ParseRows" >> beam.FlatMap(parse).with_output_types(Any)


class Spread(beam.PTransform):
    """Deal tasks, as bytes, out to the workers, each once.

    The local runner deals keys in turn, so this is even where Reshuffle's random keys are not.
    """

    def expand(self, tasks: PCollection) -> PCollection:
        keyed = tasks | "Key" >> beam.Map(lambda task: (task, b"")).with_output_types(
            tuple[bytes, bytes]
        )
        return keyed | beam.GroupByKey() | beam.Keys()
