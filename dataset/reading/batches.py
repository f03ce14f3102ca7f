"""One rank's padded batches of an epoch, as a map-style dataset."""

import operator
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, SupportsIndex

import msgspec
import numpy as np
from numpy.typing import NDArray

from soundshard import storage
from soundshard.core.errors import UsageError, quoted
from soundshard.dataset.reading import epoch as epochs
from soundshard.dataset.reading import options, padding
from soundshard.dataset.reading.stored import Places, Stored
from soundshard.dataset.reading.values import Values, parse_values
from soundshard.dataset.records.schema import Field, Schema

_WHISPER_SECONDS = 30
_LARGEST_KEPT_BLOCK = 31 * 2**20


class Part(NamedTuple):
    """Some records of one dataset, and how many of them an epoch draws."""

    stored: Stored
    places: Places
    per_epoch: int


class Batchable:
    def _parts(self) -> list[Part]:
        raise NotImplementedError

    def _check_keys(self, schema: Schema) -> None:
        """Raises if these keys cannot share a batch."""

    def batches(
        self,
        *,
        max_seconds: float | None = None,
        batch_size: int | None = None,
        seed: int = 0,
        epoch: int = 0,
        worker: tuple[int, int] = (0, 1),
        start: int = 0,
        drop_remainder: bool = False,
        crop_seconds: float | None = None,
        keys: Sequence[str] | None = None,
        pad: Mapping[str, float | str] | None = None,
        float_audio: bool = False,
        normalize: bool | str | Sequence[str] = False,
    ) -> "Batches":
        """An epoch of padded NumPy batches, with `KEY_length` for each key whose length varies.

        Args:
            max_seconds: Batch records of like length, up to this much with the padding.
            batch_size: The most records in a batch. By itself it gives batches of any lengths.
            seed, epoch: Together they decide the batches and their order.
            worker: `(rank, ranks)`: give only this rank's batches. All ranks get as many.
            start: Resume after this many batches of the epoch, counted over all ranks.
            drop_remainder: Leave out the batches that are too few for a last step of all ranks,
                rather than split them, and with `batch_size` alone the batch that is not full.
            crop_seconds: Cut longer audio and features to this length, at a seeded random place.
            keys, pad, float_audio, normalize: As for `load`.
        """
        if max_seconds is None and batch_size is None:
            raise UsageError("Say how large a batch may be, with max_seconds or batch_size.")
        for name, number in {"seed": seed, "epoch": epoch, "start": start}.items():
            options.check_whole(name, number)
        for name, length in {"max_seconds": max_seconds, "crop_seconds": crop_seconds}.items():
            if length is not None:
                options.check_positive(name, length)
        if batch_size is not None:
            options.check_whole("batch_size", batch_size, above=0)
        rank, ranks = options.checked_worker(worker)
        parts = self._parts()
        padder = _padder(parts, keys, pad or {}, float_audio, normalize)
        self._check_keys(padder.schema)
        seconds = [_seconds(part, padder.schema, max_seconds, crop_seconds) for part in parts]

        whole = _plan(parts, seconds, epochs.Limits(max_seconds, batch_size), seed, epoch)
        spans = np.stack([whole.edges[:-1], whole.edges[1:]], axis=1)
        if drop_remainder and max_seconds is None:
            spans = spans[spans[:, 1] - spans[:, 0] == batch_size]
        steps = epochs.steps_of_rank(spans[start:], rank, ranks, drop_remainder)
        return Batches(parts, whole, steps, padder, crop_seconds, (seed, epoch))


class Batches:
    """Dicts of NumPy arrays, and of lists for strings. Reading is fastest in ascending order."""

    def __init__(
        self,
        parts: Sequence[Part],
        whole: epochs.Epoch,
        steps: Places,
        padder: padding.Padder,
        crop_seconds: float | None,
        seed: tuple[int, int],
    ) -> None:
        self._stored = [part.stored for part in parts]
        self._firsts = _firsts(parts)
        self._records, self._steps = whole.records, steps
        self._pools = whole.pools.searchsorted(steps[:, 0], "right")  # of each step
        self._padder, self._crop_seconds, self._seed = padder, crop_seconds, seed
        self._can_seek = all(file.is_seekable for each in self._stored for file in each.files)
        self._is_local = all(storage.is_local(each.folder) for each in self._stored)
        self._ahead = _Ahead()
        # Once glibc has freed a block this large, it keeps twice as much for reuse, in forked
        # loaders too. Otherwise each batch would pay for fresh pages.
        np.empty(_LARGEST_KEPT_BLOCK, np.uint8)

    def __len__(self) -> int:
        return len(self._steps)

    def __iter__(self) -> Iterator[Values]:
        return (self[step] for step in range(len(self)))

    def __getitem__(self, step: SupportsIndex) -> Values:
        step = operator.index(step)
        if not -len(self) <= step < len(self):
            raise IndexError(f"There is no batch {step:,} among {len(self):,}.")
        step %= len(self)
        is_cheap = self._can_seek and self._is_local
        found = self._fetch([step]) if is_cheap else self._fetch_ahead(step)
        return self._padder([self._parsed(at, found) for at in range(*self._steps[step])])

    def __repr__(self) -> str:
        return f"<{len(self):,} batches of {int(np.diff(self._steps).sum()):,} records>"

    def _parsed(self, at: int, found: Mapping[int, bytes]) -> Values:
        record = int(self._records[at])
        part = int(self._firsts.searchsorted(record, "right")) - 1
        stored, place = self._stored[part], record - self._firsts[part]
        own = stored.files[int(stored.file_numbers(place))].split.schema
        schema = {key: own.get(key, field) for key, field in self._padder.schema.items()}
        values = parse_values(found[record], schema, copy=False)  # padding copies them
        if self._crop_seconds and stored.seconds[place] > self._crop_seconds:
            share = np.random.default_rng([*self._seed, at, 0, 2]).random()
            padding.crop(values, stored.seconds[place], self._crop_seconds, share)
        return values

    def _fetch(self, steps: Sequence[int]) -> dict[int, bytes]:
        records = np.concatenate([self._records[slice(*self._steps[step])] for step in steps])
        found: dict[int, bytes] = {}
        for stored, first in zip(self._stored, self._firsts.tolist(), strict=False):
            places = records[(records >= first) & (records < first + len(stored))] - first
            found |= {first + place: data for place, data in stored.fetch(places).items()}
        return found

    def _fetch_ahead(self, step: int) -> Mapping[int, bytes]:
        """Fetches at once what this process will want of a pool.

        A loader's processes take turns, so the distance from the last step tells which are ours.
        """
        ahead, pool = self._ahead, int(self._pools[step])
        with ahead.lock:
            stride = 0 if ahead.step is None else abs(step - ahead.step)
            ahead.step = step
            steps, found = ahead.pools.pop(pool, (set(), {}))
            # Threads may still ask for the pool before.
            ahead.pools = dict([*list(ahead.pools.items())[-1:], (pool, (steps, found))])
            if step not in steps:
                first, end = self._pools.searchsorted([pool, pool + 1]).tolist()
                if self._can_seek:
                    wanted = range(step, end, stride or end)
                elif stride and not steps:
                    wanted = range(step, end, stride)
                else:  # each wrong guess would mean decompressing again
                    wanted = range(first, end)
                found |= self._fetch(sorted(set(wanted) - steps))
                steps.update(wanted)
            return found


class _Ahead:
    """What one process has fetched: for two pools at most, the steps and their records."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.step: int | None = None
        self.pools: dict[int, tuple[set[int], dict[int, bytes]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Ahead, ()


def _firsts(parts: Sequence[Part]) -> Places:
    """Records are numbered through the parts' datasets, one after the other."""
    return np.cumsum([0, *(len(part.stored) for part in parts)])


def _plan(
    parts: Sequence[Part],
    seconds: Sequence[NDArray[np.float64]],
    limits: epochs.Limits,
    seed: int,
    epoch: int,
) -> epochs.Epoch:
    sources = []
    for (stored, places, per_epoch), first in zip(parts, _firsts(parts), strict=False):
        records = np.sort(places + first).astype(np.int32)  # a plan makes several copies
        shards = np.split(records, records.searchsorted(stored.starts[1:-1] + first))
        can_seek = all(file.is_seekable for file in stored.files)
        sources.append(epochs.ShardSet([each for each in shards if len(each)], can_seek, per_epoch))
    sizes = [part.stored.sizes for part in parts]
    return epochs.plan(sources, epochs.joined(seconds), epochs.joined(sizes), limits, seed, epoch)


def _padder(
    parts: Sequence[Part],
    keys: Sequence[str] | None,
    pad: Mapping[str, float | str],
    float_audio: bool,
    normalize: bool | str | Sequence[str],
) -> padding.Padder:
    def given(key: str, field: Field) -> Field:
        """As it is in a batch, where it makes no difference how it was stored."""
        is_scaled = key == "audio" and float_audio and field.dtype == "int16"
        dtype = "float32" if is_scaled or (key == "features" and normalize) else field.dtype
        return msgspec.structs.replace(field, encoding="raw", dtype=dtype)

    splits = [split for part in parts for split in part.stored.splits.values()]
    schemas = [{key: given(key, f) for key, f in split.schema.items()} for split in splits]
    schema = options.choose_keys(schemas, keys)
    if not isinstance(pad, Mapping):
        raise UsageError('pad goes by key: pad={"tokens": -1}.')
    options.check_known("pad", pad, list(schema))
    values = {key: options.pad_value(key, pad.get(key), f.dtype) for key, f in schema.items()}
    sources = [(stored.folder, stored.dataset, stored.splits) for stored, _, _ in parts]
    return padding.Padder(schema, values, float_audio, options.scale_of(sources, schema, normalize))


def _seconds(
    part: Part, schema: Schema, max_seconds: float | None, crop_seconds: float | None
) -> NDArray[np.float64]:
    """How long each stored record is in a batch. Raises if one of the part's cannot be in any."""
    stored, places, _ = part
    seconds = stored.seconds
    if not len(places) or not (max_seconds or crop_seconds):
        return seconds
    if not seconds[places].all():
        raise UsageError(
            f"{stored.folder} has records of arrays, whose duration is not known. "
            "Give batch_size, without max_seconds and crop_seconds."
        )
    features = [split.recipe["features"] or {} for split in stored.splits.values()]
    is_whisper = any(each.get("kind") == "whisper" and each["pad"] for each in features)
    if is_whisper and "features" in schema:
        if crop_seconds or (max_seconds or 0) < _WHISPER_SECONDS:
            raise UsageError(
                f"Whisper's features are padded to {_WHISPER_SECONDS} s, so they cannot be cropped "
                "or fit in less. Give batch_size alone."
            )
        seconds = seconds.clip(_WHISPER_SECONDS)
    if crop_seconds:
        if "segments" in schema:
            raise UsageError('crop_seconds cannot cut "segments". Leave out one or the other.')
        seconds = seconds.clip(0, crop_seconds)
    longest = int(places[seconds[places].argmax()])
    if max_seconds and seconds[longest] > max_seconds:
        name = stored.index(["id"]).table["id"][longest].as_py()
        raise UsageError(
            f"max_seconds is {max_seconds:g}, but {quoted(name)} alone lasts "
            f"{seconds[longest]:g} s. Raise it, give crop_seconds={max_seconds:g}, or select the "
            "shorter records."
        )
    return seconds
