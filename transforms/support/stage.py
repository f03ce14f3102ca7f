"""The base of the transforms that work on one clip at a time.

Runners fuse these transforms, so a clip never leaves the worker that decoded it.
"""

import copy
import dataclasses
import pickle
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Self

from soundshard.transforms.support.quiet_beam import beam  # isort: skip

import numpy as np
from apache_beam.metrics import Metrics
from apache_beam.pvalue import PCollection

from soundshard.configs.recipe import Recipe
from soundshard.core.clip import Clip
from soundshard.core.drops import Drop, DropError, reject
from soundshard.core.errors import SoundshardError, UsageError, quoted
from soundshard.core.row import Row
from soundshard.dataset.encoding.encoder import Encoded
from soundshard.transforms.support.settings import (
    JobSetting,
    RecipeLike,
    RecipeSetting,
    RejectedError,
)
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.notes import NoteTaker

METRICS = "soundshard"


class StageFn(beam.DoFn):
    """Runs a stage with its build's `Storage`, and accounts for what the stage drops."""

    def __init__(self, setting: JobSetting | RecipeSetting) -> None:
        self.setting = setting

    def start_bundle(self) -> None:
        job = self.setting.job
        self.notes = job and NoteTaker(job)
        self.has_user_step = job is None or job.plan.has_user_step

    # Beam would act on annotations here.
    def process(self, element):  # type: ignore[no-untyped-def]
        yield from self.setting.files.iterate(self.outputs(element))

    def finish_bundle(self) -> None:
        if self.notes:
            self.setting.files.call(self.notes.flush)

    def outputs(self, element: object) -> Iterator[Any]:
        """A generator of what the stage gives for one element."""
        raise NotImplementedError

    def drop(self, row: Row, clip_id: str, drop: Drop) -> None:
        Metrics.counter(METRICS, f"{drop.outcome}_{drop.reason}").inc()
        if self.notes:
            self.notes.dropped(row, clip_id, drop)
        elif drop.outcome == "rejected":
            place = quoted(row.path or clip_id or row.origin)
            raise RejectedError(f"{place} ({drop.reason}): {drop.message}") from None


class ClipFn(StageFn):
    """A stage that takes clips. They may come from a user's step, and are then checked first."""

    def apply(self, clip: Clip) -> Iterable[Any]:
        raise NotImplementedError

    def outputs(self, element: object) -> Iterator[Any]:
        if not isinstance(element, Clip):
            raise SoundshardError(f"A step gave a {type(element).__name__} where a Clip is needed.")
        try:
            yield from self.apply(self._checked(element) if self.has_user_step else element)
        except DropError as error:
            self.drop(element.lineage.row, element.id, error.drop)
            # After a step, the number of a row's clips is unknown. A resumed run needs this note
            # to see that the row lacks one, so it is saved at once.
            if self.has_user_step:
                self.finish_bundle()

    def _checked(self, clip: Clip) -> Clip:
        """The clip with a sample rate and with float32 arrays, as the stages expect it."""
        rate = clip.sample_rate
        if clip.samples is not None:
            dtype = np.asarray(clip.samples).dtype
            if dtype.kind != "f":
                raise UsageError(
                    f"A Clip's samples are floats, with full scale at ±1, but {quoted(clip.id)} "
                    f"has {dtype}. Convert them: for int16, divide by 32768."
                )
            rate = rate or self.setting.sample_rate(clip.split)
        if clip.features is not None:
            _check_exact(clip, self.setting.recipe(clip.split))
        samples, features = _as_float32(clip.samples), _as_float32(clip.features)
        return dataclasses.replace(clip, samples=samples, sample_rate=rate, features=features)


def _check_exact(clip: Clip, recipe: Recipe) -> None:
    """Features are stored as floats. Stop if that would change an integer, such as a codec's."""
    given = np.asarray(clip.features)
    if given.dtype.kind not in "iu":
        return
    with np.errstate(over="ignore"):
        stored = given.astype(recipe.output.features)
    changed = given[stored.astype(np.longdouble) != given]
    if changed.size:
        raise UsageError(
            f"A step put the integer {changed[0]} in the features of {quoted(clip.id)}, which "
            f"{recipe.output.features} cannot hold exactly. Put integers in clip.arrays, which "
            'keeps their type: clip.arrays["codes"] = codes.'
        )


def _as_float32(array: Any) -> Any:
    """NumPy makes float64 of almost any arithmetic."""
    if array is None:
        return None
    converted = np.ascontiguousarray(array, np.float32)
    if not np.isfinite(converted).all():
        raise reject("non_finite", "A step gave samples or features that hold NaN or infinity.")
    return converted


class Stage(beam.PTransform):
    """Takes a recipe (a name, a file or a mapping), or the job that `prepare` gives."""

    _fn: ClassVar[type[StageFn]]

    def __init__(self, job: Job | RecipeLike = "waveform") -> None:
        super().__init__()
        self._setting = JobSetting(job) if isinstance(job, Job) else RecipeSetting(job)
        self._exception_handling: tuple[tuple[str, ...], dict[str, Any]] | None = None

    def with_exception_handling(self, *tags: str, **options: Any) -> Self:
        """Give (good, bad) as `ParDo`'s does. By default only rejects are bad, not an outage."""
        if self._setting.job:
            raise UsageError("A prepared job lists its bad rows by itself: see max_rejects.")
        stage = copy.copy(self)
        stage._exception_handling = tags, {"exc_class": RejectedError, **options}
        return stage

    def display_data(self) -> dict[str, str]:
        return self._setting.display_data()

    def expand(self, elements: PCollection) -> Any:
        step = beam.ParDo(self._fn(self._setting)).with_output_types(self._output_type())
        if issubclass(self._fn, ClipFn) and not self._setting.job:
            step = step.with_input_types(Clip)
        if self._exception_handling:
            tags, options = self._exception_handling
            step = step.with_exception_handling(*tags, **options)
        return elements | "Apply" >> step

    def _output_type(self) -> type:
        return Clip


class _ClipCoder(beam.coders.Coder):
    """Pickles clips, and tells their size without doing so.

    Beam measures a sample of all elements. By default it encodes them for that, which copies them.
    """

    def encode(self, value: Clip | Encoded) -> bytes:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)

    def decode(self, encoded: bytes) -> Any:
        return pickle.loads(encoded)

    def estimate_size(self, value: Clip | Encoded) -> int:
        if isinstance(value, Encoded):
            return sum(len(data) for _, data in value.records)
        return sum(getattr(array, "nbytes", 0) for array in (value.samples, value.features))


beam.coders.registry.register_coder(Clip, _ClipCoder)
beam.coders.registry.register_coder(Encoded, _ClipCoder)
