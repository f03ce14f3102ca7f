"""Decide which rows --exclude removes, in this run or because an earlier run removed them."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from soundshard import storage
from soundshard.core.drops import filtered
from soundshard.core.errors import SoundshardError, UsageError, quoted
from soundshard.core.row import Row
from soundshard.dataset.exclusions import (
    EXCLUDED,
    ExcludedRow,
    Exclusions,
    row_ids_of,
)
from soundshard.pipeline.preparing.earlier import EarlierDataset
from soundshard.pipeline.preparing.file_hashes import file_hash_of
from soundshard.pipeline.request import Path, Request
from soundshard.sources.labels import read_id_list

_DROP = filtered(EXCLUDED, "--exclude has removed it. --readmit lets it back in.")


class Excluder:
    """Matches rows against this run's --exclude, and against those that `earlier` remember.

    Call `exclude_if_listed` for every row. If `needs_search` is then true, pass all rows through
    `search`, which finds those that are listed under another name than the one they have now.
    """

    def __init__(self, request: Request, earlier: Sequence[EarlierDataset]) -> None:
        self._earlier = earlier
        listed = _read_names(request.exclude, request.encoding)
        readmitted = _read_names(request.readmit, request.encoding)
        if both := listed & readmitted:
            raise UsageError(f"{quoted(min(both))} is in both --exclude and --readmit.")
        before = _remembered(request, earlier)
        self._not_readmitted = readmitted - before.names
        self._names = (before.names | listed) - readmitted
        self.has_names = bool(self._names)
        self._new_names = listed - before.names
        self._rows = {(row.id, row.path): row for row in before.rows if row.name in self._names}
        self._found_names: set[str] = set()
        self._found_rows: set[tuple[str, str]] = set()  # by the id and path that they had

    @property
    def exclusions(self) -> Exclusions:
        """What the new dataset must remember."""
        return Exclusions(self._names, list(self._rows.values()))

    @property
    def needs_search(self) -> bool:
        return bool(self._names - self._found_names or self._rows.keys() - self._found_rows)

    def exclude_if_listed(self, row: Row, *other_ids: str) -> bool:
        """`other_ids` are those that the row would have beside other sources."""
        names = self._names.intersection([row.id, row.speaker, *other_ids])
        if known := self._rows.get((row.id, row.path)):
            names.add(known.name)
        if names:
            self._found_names |= names
            self._exclude(row, min(names))
        return bool(names)

    def search(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The same rows, with those excluded that a record's id names, or that were renamed."""
        unfound = self._names - self._found_names
        records_rows = {row_id: name for name in unfound for row_id in row_ids_of(name)}
        near_misses = {_loosely(name): name for name in unfound & self._new_names}
        lost = [row for key, row in self._rows.items() if key not in self._found_rows]
        published = _PublishedRecords(self._earlier, unfound & self._new_names, bool(lost))
        renamed = _RenamedRows(lost)
        misspelt: dict[str, str] = {}

        for row in rows:
            if row.drop != _DROP:
                name = records_rows.get(row.id) or published.name_for(row)
                if not name and not published.has_row(row) and (old := renamed.find(row)):
                    name = old.name
                if name:
                    self._found_names.add(name)
                    self._exclude(row, name)
                elif near_misses:
                    for spelling in filter(None, (row.id, row.speaker)):
                        if _loosely(spelling) in near_misses:
                            misspelt[near_misses[_loosely(spelling)]] = spelling
            yield row

        for name in sorted(misspelt.keys() - self._found_names):
            raise SoundshardError(
                f"--exclude lists {quoted(name)}, which is no id or speaker, but "
                f"{quoted(misspelt[name])} is. Write it exactly, or take the line out."
            )

    def warnings(self) -> Iterator[str]:
        if unused := self._new_names - self._found_names:
            yield (
                f"{len(unused):,} of the names in --exclude match no id or speaker, such as "
                f"{quoted(min(unused))}. They are remembered for later runs."
            )
        if self._not_readmitted:
            yield (
                f"{len(self._not_readmitted):,} of the names in --readmit were not excluded, such "
                f"as {quoted(min(self._not_readmitted))}. See `names` in exclusions.json."
            )

    def _exclude(self, row: Row, name: str) -> None:
        key = row.id, row.path
        self._found_rows.add(key)
        known = self._rows.get(key)
        if known is None or (row.size and not known.size):
            self._rows[key] = ExcludedRow(
                name=name,
                id=row.id,
                path=row.path,
                channel=row.channel,
                offset=row.offset,
                duration=row.duration,
                size=row.size,
                file_hash=file_hash_of(row) if row.size else None,
            )
        # Any other fault of the row no longer matters, and its text must reach no work file.
        row.drop, row.text, row.columns = _DROP, None, None


class _PublishedRecords:
    """What the earlier indexes say: which rows are published, and where some records came from."""

    def __init__(self, earlier: Sequence[EarlierDataset], names: set[str], with_rows: bool) -> None:
        self._row_ids: set[int] = set()
        self._named: dict[str, list[tuple[str, float]]] = defaultdict(list)  # by path
        indexes = [one.index for one in earlier if one.index] if names or with_rows else []
        for table in (t for index in indexes for t in index.tables(["id", "path", "start"])):
            for record_id, path, start in zip(*table.to_pydict().values(), strict=True):
                if with_rows:
                    self._row_ids.update(map(hash, row_ids_of(record_id)))
                if record_id in names:
                    self._named[path].append((record_id, start or 0))

    def has_row(self, row: Row) -> bool:
        return hash(row.id) in self._row_ids

    def name_for(self, row: Row) -> str | None:
        """The listed id of a record of this row. A user's step may give its records any id."""
        first = row.offset or 0
        for record_id, start in self._named.get(row.path, ()):
            if start >= first and (row.duration is None or start < first + row.duration):
                return record_id
        return None


class _RenamedRows:
    """Finds excluded rows by their audio. A file is read only if it has the size of one."""

    def __init__(self, rows: Iterable[ExcludedRow]) -> None:
        self._by_path = {(row.path, *_part_of_file(row)): row for row in rows}
        hashed = [row for row in self._by_path.values() if row.file_hash]
        self._by_hash = {(row.file_hash, *_part_of_file(row)): row for row in hashed}
        self._sizes = {row.size for row in hashed}

    def find(self, row: Row) -> ExcludedRow | None:
        if row.member is not None:  # its file holds other rows too, which only the ids tell apart
            return None
        found = self._by_path.get((row.path, *_part_of_file(row)))
        if found is None and row.size in self._sizes:
            found = self._by_hash.get((file_hash_of(row), *_part_of_file(row)))
        return found


def _part_of_file(row: Row | ExcludedRow) -> tuple[int | None, float | None, float | None]:
    return row.channel, row.offset, row.duration


def _remembered(request: Request, earlier: Sequence[EarlierDataset]) -> Exclusions:
    everything = Exclusions()
    for published in earlier:
        try:
            exclusions = published.exclusions
        except SoundshardError:
            if request.rebuild and request.exclude:  # the remedy that the error names
                continue
            raise
        everything.names |= exclusions.names
        everything.rows += exclusions.rows
    return everything


def _read_names(path: Path | None, encoding: str | None) -> set[str]:
    return read_id_list(storage.absolute(path), encoding) if path else set()


def _loosely(name: str) -> str:
    """Without what people get wrong in an id: quotes, case, the folder and the file's suffix."""
    name = name.strip("\"',; ").replace("\\", "/").casefold()
    return posixpath.splitext(posixpath.basename(name))[0]
