"""See what a user's step does to the rows between `Decode` and `WriteDataset`."""

import shutil
from collections.abc import Iterable, Iterator
from typing import Any

from soundshard.transforms.support.quiet_beam import beam  # isort: skip

from apache_beam.pvalue import PCollection

from soundshard.core.clip import Clip
from soundshard.transforms.decode import Decode
from soundshard.transforms.support.stage import Stage


def looks_across_rows(clips: PCollection) -> bool:
    """Then what it gives for one row depends on which others are decoded with it."""
    return any(
        (isinstance(step.transform, beam.GroupByKey) and not _is_within(step, beam.Reshuffle))
        or any(_comes_from_decode(side.pvalue) for side in step.side_inputs)
        for step in _steps_before(clips)
    )


def group_by_row(clips: PCollection) -> PCollection:
    """The clips of a row one after the other, which numbering them and resuming rely on."""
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


def _passes_clips_on_at_once(step: Any) -> bool:
    if not isinstance(step.transform, beam.ParDo) or step.side_inputs:
        return False
    holds_back = type(step.transform.dofn).finish_bundle is not beam.DoFn.finish_bundle
    return _is_within(step, Stage) or not holds_back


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


def _is_within(step: Any, kind: type) -> bool:
    return step is not None and (isinstance(step.transform, kind) or _is_within(step.parent, kind))


def allows_reuse(step: Any) -> bool:
    pipeline = beam.Pipeline()
    try:
        return not looks_across_rows(pipeline | beam.Impulse() | Decode() | as_transform(step))
    finally:
        shutil.rmtree(pipeline.local_tempdir)  # Beam removes it only after a run


def as_transform(step: Any) -> beam.PTransform:
    return "YourStep" >> (beam.ParDo(step) if isinstance(step, beam.DoFn) else step)
