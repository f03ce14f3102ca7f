"""exclusions.json: what --exclude has removed from a dataset, so that no later run brings it back.

It holds ids, speakers, paths and hashes, and never audio or text.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from soundshard.core.errors import SoundshardError
from soundshard.dataset.model import EXCLUSIONS, FILTERED, REJECTS, pretty_json
from soundshard.dataset.published import Published

EXCLUDED = "excluded"  # the reason in filtered.jsonl

# What speed copies and segments add to their row's id, as in `a.wav#sp0.9#3`.
_RECORD_SUFFIX = re.compile(r"#(sp[\d.]+|\d+)$")


class ExcludedRow(msgspec.Struct, frozen=True, omit_defaults=True):
    """A removed row, with enough about its audio to recognise it under another id or path."""

    name: str  # the line of --exclude that removed it
    id: str  # as its source gave it, without a prefix
    path: str
    channel: int | None = None
    offset: float | None = None
    duration: float | None = None
    size: int = 0
    file_hash: int | None = None

    def overlaps(self, start: float | None, end: float | None) -> bool:
        own_start = self.offset or 0
        own_end = own_start + (self.duration or math.inf)
        return (start or 0) < own_end and own_start < (end or math.inf)


class Exclusions(msgspec.Struct):
    """The ids and speakers that were excluded, and the rows that they have matched."""

    names: set[str] = msgspec.field(default_factory=set)
    rows: list[ExcludedRow] = msgspec.field(default_factory=list)

    def to_json(self) -> bytes:
        rows = sorted(self.rows, key=lambda row: (row.name, row.id, row.path))
        return pretty_json({"names": sorted(self.names), "rows": rows})

    def added_since(self, earlier: "Exclusions") -> "Exclusions":
        known = set(earlier.rows)
        return Exclusions(self.names - earlier.names, [r for r in self.rows if r not in known])


def row_ids_of(record_id: str) -> Iterator[str]:
    """The ids of the rows that may have given this record, starting with the record's own."""
    yield record_id
    while suffix := _RECORD_SUFFIX.search(record_id):
        record_id = record_id[: suffix.start()]
        yield record_id


def read_exclusions(published: Published) -> Exclusions:
    if not published.has_file(EXCLUSIONS):
        # Datasets from before this file existed list their excluded rows only as filtered.
        lines = [line for line in published.listed(FILTERED) if line.reason == EXCLUDED]
        rows = [ExcludedRow(line.id, line.id, line.path) for line in lines]
        return Exclusions({line.id for line in lines}, rows)
    data = published.read_intact(EXCLUSIONS)
    if data is None:
        raise SoundshardError(
            f"{published.folder}/{EXCLUSIONS} is missing or was changed, so removed data could "
            "come back. Restore it, or pass --rebuild with an --exclude that lists all that was "
            "ever removed."
        )
    return msgspec.json.decode(data, type=Exclusions)


def holds_any(published: Published, exclusions: Exclusions) -> bool:
    """Whether a dataset has audio or text of anything excluded. In doubt, it has."""
    if published.index is None:
        return True
    rows_by_file: dict[str | int | None, list[ExcludedRow]] = defaultdict(list)
    for row in exclusions.rows:
        rows_by_file[row.path].append(row)
        if row.file_hash is not None:
            rows_by_file[row.file_hash].append(row)

    for table in published.index.tables(["id", "speaker", "path", "file_hash", "start", "end"]):
        for record in table.to_pylist():
            if not exclusions.names.isdisjoint([record["speaker"], *row_ids_of(record["id"])]):
                return True
            for file in (record["path"], record["file_hash"]):
                rows = rows_by_file.get(file, ())
                if any(row.overlaps(record["start"], record["end"]) for row in rows):
                    return True

    # The message of a filtered or rejected row may quote its text.
    lines = (line for name in (FILTERED, REJECTS) for line in published.listed(name))
    return any(
        line.path in rows_by_file or not exclusions.names.isdisjoint(row_ids_of(line.id))
        for line in lines
        if line.reason != EXCLUDED
    )
