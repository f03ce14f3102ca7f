"""Apply a user's step, and find out whether it treats each clip by itself.

The checks walk Beam's graph back from the step's output to `Decode`.
"""

import shutil
from collections.abc import Iterable, Iterator
from typing import Any

from soundshard.transforms.support.quiet_beam import beam  # isort: skip

from apache_beam.pvalue import PCollection
from apache_beam.transforms.userstate import is_stateful_dofn

from soundshard.core.clip import Clip
from soundshard.transforms.decode import Decode
from soundshard.transforms.support.stage import Stage
from soundshard.transforms.support.step_state import may_keep_state


def as_transform(step: Any) -> beam.PTransform:
    return "YourStep" >> (beam.ParDo(step) if isinstance(step, beam.DoFn) else step)


def allows_reuse(step: Any) -> bool:
    """Whether a rerun may give the step only the rows that have changed."""
    pipeline = beam.Pipeline()
    try:
        return not looks_across_rows(pipeline | beam.Impulse() | Decode() | as_transform(step))
    finally:
        shutil.rmtree(pipeline.local_tempdir)  # Beam removes it only after a run


def looks_across_rows(clips: PCollection) -> bool:
    """Whether the clips of one row may depend on which other rows are decoded with it."""
    return not all(map(_sees_one_clip_at_a_time, _steps_before(clips)))


def group_by_row(clips: PCollection) -> PCollection:
    """Make the clips of a row follow each other. Numbering them and resuming rely on that."""
    if all(map(_passes_clips_on_at_once, _steps_before(clips))):
        return clips
    keyed = beam.Map(lambda clip: (clip.lineage.row.number, clip))
    return (
        clips
        | "ByRow" >> keyed.with_output_types(tuple[int, Clip])
        | "GatherRows" >> beam.GroupByKey()
        | "InTurn" >> beam.FlatMapTuple(_in_repeatable_order)
    )


def _in_repeatable_order(_: int, clips: Iterable[Clip]) -> list[Clip]:
    def content(clip: Clip) -> tuple[object, ...]:
        arrays = (b"" if one is None else one.tobytes() for one in (clip.samples, clip.features))
        return clip.id, clip.labels, clip.text or "", *arrays

    return sorted(clips, key=content)


def _sees_one_clip_at_a_time(step: Any) -> bool:
    """Only the kinds of transform that are known to be safe pass."""
    transform = step.transform
    if _is_within(step, Stage | beam.Reshuffle) or isinstance(transform, beam.Flatten):
        return True
    if not isinstance(transform, beam.ParDo):
        return False
    if any(_comes_from_decode(side.pvalue) for side in step.side_inputs):
        return False
    dofn = transform.dofn
    sees_bundles = any(
        _overrides(dofn, method) for method in ("start_bundle", "finish_bundle", "process_batch")
    )
    arguments = [*transform.args, *transform.kwargs.values()]
    return not (sees_bundles or is_stateful_dofn(dofn) or may_keep_state(dofn, arguments))


def _passes_clips_on_at_once(step: Any) -> bool:
    if not isinstance(step.transform, beam.ParDo) or step.side_inputs:
        return False
    dofn = step.transform.dofn
    holds_back = _overrides(dofn, "finish_bundle") or is_stateful_dofn(dofn)
    return _is_within(step, Stage) or not holds_back


def _overrides(dofn: beam.DoFn, method: str) -> bool:
    return getattr(type(dofn), method) is not getattr(beam.DoFn, method)


def _steps_before(clips: PCollection) -> Iterator[Any]:
    """Back to `Decode`, or to where the pipeline begins."""
    seen, waiting = set(), [clips.producer]
    while waiting:
        step = waiting.pop()
        if step is not None and step not in seen and not _is_within(step, Decode):
            seen.add(step)
            waiting += (collection.producer for collection in step.inputs)
            yield step


def _comes_from_decode(collection: PCollection) -> bool:
    inputs = [collection, *(one for step in _steps_before(collection) for one in step.inputs)]
    return any(_is_within(one.producer, Decode) for one in inputs)


def _is_within(step: Any, kind: Any) -> bool:
    """Whether the step, or a composite transform around it, is of this kind."""
    return step is not None and (isinstance(step.transform, kind) or _is_within(step.parent, kind))
