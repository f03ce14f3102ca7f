import os
import random
import time
from collections import Counter

import apache_beam as beam
import pytest

from soundshard.pipeline import build, verify
from soundshard.pipeline.runners.local.work_stealing import TaskQueues
from tests.support import Corpus, examples_by_id


@pytest.mark.parametrize("seed", range(20))
def test_every_task_is_dealt_once_however_the_workers_take_turns(seed):
    chance = random.Random(seed)
    tasks, count = list(range(chance.randrange(200))), chance.randint(1, 8)
    queues = TaskQueues(tasks, count)
    workers, assigned = [queues.bundles(worker) for worker in range(count)], []

    while workers:
        worker = chance.choices(workers, weights=[3**n for n in range(len(workers))])[0]
        if bundle := next(worker, None):
            assigned += bundle
        else:
            workers.remove(worker)

    assert sorted(assigned) == tasks


def test_a_worker_goes_through_its_share_in_order_and_in_few_bundles():
    bundles = TaskQueues(range(2000), 2).bundles(1)

    own = [next(bundles) for _ in range(10)]

    assert [task for bundle in own for task in bundle] == list(range(1, 2000, 2))


def test_the_others_take_over_what_a_slow_worker_has_not_begun(tmp_path, out):
    corpus, marks = Corpus(tmp_path / "corpus", count=40), tmp_path / "marks"
    marks.mkdir()

    def hold_up_the_first_worker(clip):
        (marks / clip.id).touch()
        deadline = time.monotonic() + 60
        while clip.id == "00.wav" and len(os.listdir(marks)) <= 30 and time.monotonic() < deadline:
            time.sleep(0.02)
        clip.speaker = str(os.getpid())
        return clip

    build(corpus.manifest, out, step=beam.Map(hold_up_the_first_worker), workers=2)

    by_worker = Counter(record["speaker"][0] for record in examples_by_id(out).values())
    assert sorted(by_worker.values()) == [10, 30]
    assert verify(out).records == 40
