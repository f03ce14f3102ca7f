"""Records are reused only where a step's result for a clip cannot depend on other clips."""

import dataclasses
import functools
import itertools
import logging
import re
import sys
from collections import Counter

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.transforms.userstate import CombiningValueStateSpec

from soundshard.pipeline import build, read
from soundshard.transforms.own_step import allows_reuse

GAINS = {"cat": 0.5, "dog": 2.0}
WORD = re.compile(r"\w+")
SEEN = set()
TOTALS = {"clips": 0}
last_clip = None


def reverse(clip):
    clip.samples = clip.samples[::-1]
    return clip


def with_tables_and_libraries(clip):
    logging.getLogger(__name__).debug("%s", clip.id)
    print(clip.id, file=sys.stderr)
    words = []
    words.extend(WORD.findall(clip.text))
    copy = dataclasses.replace(clip, samples=np.append(clip.samples, 0) * GAINS[clip.labels[0]])
    copy.columns["words"] = str(len(words))
    return reverse(copy)


class WithModel(beam.DoFn):
    def __init__(self, size):
        super().__init__()
        self.size = size

    def setup(self):
        self.model = np.hanning(self.size)

    def process(self, clip):
        clip.arrays["scores"] = np.convolve(clip.samples, self.model)
        yield clip


class FirstOfEachSpeaker(beam.DoFn):
    def setup(self):
        self.counts = Counter()

    def process(self, clip):
        self.counts[clip.speaker] += 1
        if self.counts[clip.speaker] == 1:
            yield clip


class CountsInBeamState(beam.DoFn):
    COUNT = beam.DoFn.StateParam(CombiningValueStateSpec("count", sum))

    def process(self, pair, count=COUNT):
        count.add(1)
        if count.read() <= 3:
            yield pair[1]


class RunningLevel(beam.DoFn):
    level = 1.0

    def process(self, clip):
        self._follow(clip)
        yield dataclasses.replace(clip, samples=clip.samples / self.level)

    def _follow(self, clip):
        self.level = 0.9 * self.level + 0.1 * clip.samples.max()


class PassesItsSetToAHelper(beam.DoFn):
    def setup(self):
        self.texts = set()

    def process(self, clip):
        if is_new(clip, self.texts):
            yield clip


class Numberer:
    def __init__(self):
        self.next = 0

    def __call__(self, clip):
        self.next += 1
        return dataclasses.replace(clip, id=str(self.next))


def is_new(clip, seen):
    known = clip.text in seen
    seen.add(clip.text)
    return not known


def counts_through_an_alias(clip):
    totals = TOTALS
    totals["clips"] += 1
    return totals["clips"] < 5


def remembers_in_a_global(clip):
    global last_clip
    before, last_clip = last_clip, clip
    return before or clip


def counting_closure():
    count = 0

    def first_five(clip):
        nonlocal count
        count += 1
        return count <= 5

    return first_five


def numbering_closure():
    numbers = itertools.count()
    return lambda clip: dataclasses.replace(clip, id=str(next(numbers)))


def without_source(code):
    """As in `python -c`."""
    namespace = {"__name__": "__main__"}
    exec(code, namespace)
    return namespace["step"]


@beam.ptransform_fn
def good_outputs(clips, dofn):
    good, _ = clips | beam.ParDo(dofn).with_exception_handling()
    return good


def by_speaker():
    return beam.Map(lambda clip: (clip.speaker, clip))


PER_CLIP = {
    "a function": lambda: beam.Map(reverse),
    "constant tables and libraries": lambda: beam.Map(with_tables_and_libraries),
    "a filter": lambda: beam.Filter(lambda clip, least: clip.seconds > least, 0.5),
    "a partial": lambda: beam.Map(functools.partial(lambda gains, clip: clip, GAINS)),
    "a model that setup loads": lambda: WithModel(8),
    "exception handling": lambda: good_outputs(WithModel(8)),
    "a reshuffle": lambda: beam.FlatMap(lambda clip: [clip, clip]) | beam.Reshuffle(),
    "no source": lambda: beam.Map(without_source("def step(c):\n c.text = ''\n return c")),
}
ACROSS_CLIPS = {
    "an attribute": FirstOfEachSpeaker,
    "an attribute that a method sets": RunningLevel,
    "an attribute that a helper changes": PassesItsSetToAHelper,
    "Beam's state": lambda: by_speaker() | beam.ParDo(CountsInBeamState()),
    "GroupIntoBatches": lambda: (
        by_speaker() | beam.GroupIntoBatches(3) | beam.MapTuple(lambda _, clips: clips[0])
    ),
    "BatchElements": lambda: beam.BatchElements() | beam.Map(lambda clips: clips[0]),
    "a callable object": lambda: beam.Map(Numberer()),
    "a bound method": lambda: beam.Map(Numberer().__call__),
    "a global set": lambda: beam.Filter(lambda clip: is_new(clip, SEEN)),
    "an argument": lambda: beam.Filter(is_new, set()),
    "a partial": lambda: beam.Filter(functools.partial(is_new, seen=set())),
    "an alias": lambda: beam.Filter(counts_through_an_alias),
    "a global": lambda: beam.Map(remembers_in_a_global),
    "a closure": lambda: beam.Filter(counting_closure()),
    "an iterator": lambda: beam.Map(numbering_closure()),
    "exception handling": lambda: good_outputs(FirstOfEachSpeaker()),
    "no source": lambda: beam.Map(without_source("n = 0\ndef step(c):\n global n\n n += 1")),
}


@pytest.mark.parametrize("step", PER_CLIP)
def test_a_step_that_takes_each_clip_by_itself_allows_reuse(step):
    assert allows_reuse(PER_CLIP[step]())


@pytest.mark.parametrize("step", ACROSS_CLIPS)
def test_a_step_that_may_remember_other_clips_does_not(step):
    assert not allows_reuse(ACROSS_CLIPS[step]())


def test_a_rerun_of_a_stateful_step_equals_a_clean_build(corpus, out):
    def step():
        return by_speaker() | beam.ParDo(CountsInBeamState())

    build(corpus.manifest, out, step=step(), step_version="1")
    corpus.add(4)
    summary = build(corpus.manifest, out, step=step(), step_version="1")

    assert Counter(record["speaker"] for record in read(out)) == dict.fromkeys(
        ["s0", "s1", "s2", "s3"], 3
    )
    assert summary.counts.reused == 0
