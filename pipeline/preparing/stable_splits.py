"""Keep published audio in the split that --split gave it, even when its path or id changes."""

import bisect
import math
import posixpath
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from soundshard import storage
from soundshard.core.row import Row
from soundshard.dataset.held_out import AssignedAudio, assigned_audio
from soundshard.dataset.published import Published
from soundshard.pipeline.preparing.file_hashes import file_hash_of
from soundshard.pipeline.preparing.overlaps import TOLERANCE_SECONDS, time_range
from soundshard.transforms.work.lookup import Lookup

# The published pieces of one file in the order of their start times, and those times.
_Pieces = tuple[list[float], list[AssignedAudio]]


class StableSplits:
    """Looks up a row's audio in earlier datasets: by its file's path, or else by its bytes.

    Files are read only when they are new or changed, and a file that was published is gone.
    """

    def __init__(
        self,
        earlier: Sequence[Published],
        rows: Iterable[Row],
        rule: str,
        splits: Collection[str],
        by_whole_file: bool,
    ) -> None:
        self._by_whole_file = by_whole_file
        self._by_path, self._gone = Lookup(AssignedAudio), Lookup(AssignedAudio)
        self._needs_hashes = False
        self._last_file: tuple[int, _Pieces] | None = None
        self.kept: Counter[str] = (
            Counter()
        )  # rows that stay in a split that their hash does not give

        stamps = np.unique(
            np.fromiter((row.path_stamp_hash for row in rows if not row.drop), np.int64)
        )
        for published in earlier:
            for audio in assigned_audio(published):
                if audio.rule in (rule, None) and audio.split in splits:
                    self._by_path.add(hash(audio.path), audio)
                    if not _is_among(audio.stamp or 0, stamps.data):
                        self._gone.add(hash(audio.file_key), audio)
                        self._needs_hashes |= audio.file_hash is not None

    def apply(self, rows: Iterable[Row], sources: Collection[str]) -> Iterator[Row]:
        """The same rows. Those of `sources` get the split that their audio was published in."""

        def earlier_split(row: Row) -> tuple[Row, str | None]:
            is_dealt = row.source in sources and row.drop is None and row.member is None
            return row, self._earlier_split(row) if is_dealt else None

        for row, split in storage.map_near(max(sources), earlier_split, rows):
            if split and split != row.split:
                row.split = split
                self.kept[split] += 1
            yield row

    def _earlier_split(self, row: Row) -> str | None:
        starts, pieces = self._pieces_of(row)
        start, end = time_range(row)
        # Pieces of different splits never overlap, so the last one that overlaps the row decides.
        candidates = len(pieces)
        if not self._by_whole_file:
            candidates = bisect.bisect_left(starts, end - TOLERANCE_SECONDS)
        for number in reversed(range(candidates)):
            audio = pieces[number]
            if not self._by_whole_file:
                if None not in (audio.channel, row.channel) and audio.channel != row.channel:
                    continue
                if (audio.end or math.inf) <= start + TOLERANCE_SECONDS:
                    return None
            # If an older dataset's row is unchanged, only another --split can have moved it.
            is_unchanged = audio.path == row.path and audio.id.startswith(row.id)
            return None if audio.rule is None and is_unchanged else audio.split
        return None

    def _pieces_of(self, row: Row) -> _Pieces:
        """The rows of one recording usually come together, and share one lookup."""
        last = self._last_file
        if last is None or last[0] != row.path_stamp_hash:
            last = self._last_file = row.path_stamp_hash, self._look_up(row)
        return last[1]

    def _look_up(self, row: Row) -> _Pieces:
        path, key = row.path, row.path_stamp_hash
        pieces = [audio for audio in self._by_path[hash(path)] if audio.path == path]
        if not any(audio.stamp == key for audio in pieces):
            file_hash = file_hash_of(row) if self._needs_hashes else None
            for file_key in filter(None, (file_hash, posixpath.basename(path))):
                if same := [a for a in self._gone[hash(file_key)] if a.file_key == file_key]:
                    pieces = same
                    break
        pieces.sort(key=lambda audio: audio.start or 0)
        return [audio.start or 0 for audio in pieces], pieces


def _is_among(value: int, ordered: memoryview) -> bool:
    position = bisect.bisect_left(ordered, value)
    return position < len(ordered) and ordered[position] == value
