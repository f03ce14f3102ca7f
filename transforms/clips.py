"""The steps that work on one clip at a time. Runners fuse them, so no clip is ever shuffled.

Each takes a recipe (a name, a file or a mapping), or the job that `prepare` gives.
"""

import copy
import dataclasses
import os
import pickle
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self

from soundshard.transforms.quiet_beam import beam  # isort: skip

import numpy as np
from apache_beam.metrics import Metrics
from apache_beam.pvalue import PCollection

from soundshard.core.clip import Clip
from soundshard.core.drops import Drop, DropError, reject
from soundshard.core.errors import SoundshardError, UsageError, quoted
from soundshard.core.row import Row
from soundshard.dataset.encoding.encoder import Encoded
from soundshard.transforms.settings import JobSetting, RecipeLike, RecipeSetting, RejectedError
from soundshard.transforms.work import status
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.manifest import Fetched
from soundshard.transforms.work.notes import NoteTaker

METRICS = "soundshard"


class _StageFn(beam.DoFn):
    """`process` has no annotations, since Beam would act on them."""

    def __init__(self, setting: JobSetting | RecipeSetting) -> None:
        self._setting = setting

    def start_bundle(self) -> None:
        job = self._setting.job
        self._notes = job and NoteTaker(job)
        self._has_user_step = job is None or job.plan.has_user_step

    def process(self, clip):  # type: ignore[no-untyped-def]
        try:
            if self._has_user_step:
                clip = self._from_user_step(clip)
            yield from self._apply(clip)
        except DropError as error:
            self._drop(clip.lineage.row, clip.id, error.drop)
            # After a step nobody knows how many clips a row has, so a resumed run needs this now.
            if self._has_user_step:
                self.finish_bundle()

    def finish_bundle(self) -> None:
        if self._notes:
            self._notes.leave()

    def _apply(self, clip: Clip) -> Iterable[Any]:
        raise NotImplementedError

    def _drop(self, row: Row, clip_id: str, drop: Drop) -> None:
        Metrics.counter(METRICS, f"{drop.outcome}_{drop.reason}").inc()
        if self._notes:
            self._notes.dropped(row, clip_id, drop)
        elif drop.outcome == "rejected":
            place = quoted(row.path or clip_id or row.origin)
            raise RejectedError(f"{place} ({drop.reason}): {drop.message}") from None

    def _from_user_step(self, clip: object) -> Clip:
        if not isinstance(clip, Clip):
            raise SoundshardError(f"A step gave a {type(clip).__name__} where a Clip is needed.")
        rate = clip.sample_rate
        if clip.samples is not None:
            if np.asarray(clip.samples).dtype.kind != "f" and not clip.lineage.row.path:
                raise UsageError("A Clip's samples are floats, with full scale at ±1.")
            rate = rate or self._setting.sample_rate(clip.split)
        # NumPy makes float64 of almost any arithmetic.
        samples, features = (
            None if array is None else np.ascontiguousarray(array, np.float32)
            for array in (clip.samples, clip.features)
        )
        if not all(array is None or np.isfinite(array).all() for array in (samples, features)):
            raise reject("non_finite", "A step gave samples or features that hold NaN or infinity.")
        return dataclasses.replace(clip, samples=samples, sample_rate=rate, features=features)


class _DecodeFn(_StageFn):
    def start_bundle(self) -> None:
        super().start_bundle()
        self._status = status.own(self._setting.job)
        self._rows = Metrics.counter(METRICS, "rows")
        self._seconds, self._fraction = Metrics.counter(METRICS, "audio_seconds"), 0.0

    def process(self, element):  # type: ignore[no-untyped-def]
        row, data = element if isinstance(element, Fetched) else self._setting.fetch(element)
        is_counted = row.share[0] == 0
        self._rows.inc(int(is_counted))
        self._status.working_on(row.path)
        try:
            if row.drop:
                raise DropError(row.drop)
            clip = self._setting.stages(row.split).decode(row, data)
        except DropError as error:
            self._drop(row, row.id, error.drop)
        else:
            whole, self._fraction = divmod(self._fraction + clip.seconds * is_counted, 1)
            self._seconds.inc(int(whole))
            yield self._for_user_step(clip) if self._has_user_step else clip
        self._status.working_on("")
        if is_counted:
            self._status.count(status.Phase.DECODE)

    def _for_user_step(self, clip: Clip) -> Clip:
        """A step may change samples in place, so the file's own FLAC is kept beside a copy."""
        if self._notes:
            self._notes.decoded(clip.lineage.row)
        decoded = clip.lineage.decoded
        if decoded is None or decoded.flac is None:
            clip.lineage = dataclasses.replace(clip.lineage, decoded=None)
        if clip.samples is not None:
            is_shared = clip.lineage.decoded or not clip.samples.flags.writeable
            clip.samples = clip.samples.copy() if is_shared else clip.samples
        return clip


class _PadOrTileFn(_StageFn):
    def _apply(self, clip: Clip) -> Iterator[Clip]:
        return self._setting.stages(clip.split).pad_or_tile(clip)


class _ExtractFeaturesFn(_StageFn):
    def _apply(self, clip: Clip) -> Iterator[Clip]:
        yield self._setting.stages(clip.split).extract_features(clip)


class _EncodeFn(_StageFn):
    def start_bundle(self) -> None:
        super().start_bundle()
        self._row = -1
        self._ids: Counter[str] = Counter()

    def _apply(self, clip: Clip) -> Iterable[Encoded | bytes]:
        if self._has_user_step:
            clip = _with_own_flac(self._named_apart(clip) if self._setting.job else clip)
        return self._setting.encode(clip)

    def _named_apart(self, clip: Clip) -> Clip:
        """Number the clips that a step derived from one row and left with one id."""
        if clip.lineage.row.number != self._row:
            self._row, self._ids = clip.lineage.row.number, Counter()
        self._ids[clip.id] += 1
        count = self._ids[clip.id]
        return clip if count == 1 else dataclasses.replace(clip, id=f"{clip.id}~{count}")


def _with_own_flac(clip: Clip) -> Clip:
    decoded = clip.lineage.decoded
    if decoded and clip.samples is not None and decoded.sample_rate == clip.sample_rate:
        is_same = np.array_equal(decoded.samples, clip.samples)
        return dataclasses.replace(clip, samples=decoded.samples) if is_same else clip
    return clip


class Stage(beam.PTransform):
    _fn: ClassVar[type[_StageFn]]

    def __init__(self, job: Job | RecipeLike = "waveform") -> None:
        super().__init__()
        self._setting = JobSetting(job) if isinstance(job, Job) else RecipeSetting(job)
        self._handling: tuple[tuple[str, ...], dict[str, Any]] | None = None

    def with_exception_handling(self, *tags: str, **options: Any) -> Self:
        """Give (good, bad) as `ParDo`'s does. By default only rejects are bad, not an outage."""
        if self._setting.job:
            raise UsageError("A prepared job lists its bad rows by itself: see max_rejects.")
        handling = copy.copy(self)
        handling._handling = tags, {"exc_class": RejectedError, **options}
        return handling

    def display_data(self) -> dict[str, str]:
        return self._setting.display_data()

    def expand(self, elements: PCollection) -> Any:
        step = beam.ParDo(self._fn(self._setting)).with_output_types(self._gives())
        if self._fn is not _DecodeFn and not self._setting.job:
            step = step.with_input_types(Clip)
        if self._handling:
            step = step.with_exception_handling(*self._handling[0], **self._handling[1])
        return elements | "Apply" >> step

    def _gives(self) -> type:
        return Clip


class Decode(Stage):
    """Rows → a `Clip` each, with the recipe's channels and sample rate.

    A row is a path, or a dict with a manifest's columns. `columns` says which is which, where
    their names do not, and relative paths start from `audio_root`.
    """

    _fn = _DecodeFn

    def __init__(
        self,
        job: Job | RecipeLike = "waveform",
        *,
        audio_root: str | os.PathLike[str] | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(job)
        if isinstance(self._setting, RecipeSetting):
            self._setting.read_rows_with(audio_root, columns or {})
        elif audio_root or columns:
            raise UsageError("Give audio_root and columns to prepare(), which reads the rows.")


class PadOrTile(Stage):
    """Clips → clips padded, tiled, cropped or segmented as the recipe's `fit` says."""

    _fn = _PadOrTileFn


class ExtractFeatures(Stage):
    """Clips → clips with the recipe's `features`, if it has any."""

    _fn = _ExtractFeaturesFn


class Encode(Stage):
    """Clips → the bytes of their records."""

    _fn = _EncodeFn

    def _gives(self) -> type:
        return Encoded if self._setting.job else bytes


class _HeavyCoder(beam.coders.Coder):
    """Beam encodes a sample of all elements just to measure them, which would copy whole clips."""

    def encode(self, value: Clip | Encoded) -> bytes:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)

    def decode(self, encoded: bytes) -> Any:
        return pickle.loads(encoded)

    def estimate_size(self, value: Clip | Encoded) -> int:
        if isinstance(value, Encoded):
            return sum(len(data) for _, data in value.records)
        return sum(getattr(array, "nbytes", 0) for array in (value.samples, value.features))


beam.coders.registry.register_coder(Clip, _HeavyCoder)
beam.coders.registry.register_coder(Encoded, _HeavyCoder)
