"""Dataflow limits a job's request to 10 MB, so nothing in it may grow with the corpus."""

import dataclasses
import json

import pytest
from msgspec.structs import replace

from soundshard import storage
from soundshard.pipeline import build
from soundshard.pipeline.graph import add_graph
from soundshard.pipeline.runners.dataflow import DataflowRunner
from tests.pipeline.runners.dataflow.worker import staged_graph
from tests.storage.corpus import add_clips

MILLION = 1_000_000


def grown(job, work):
    """The job as a million rows would make it. Preparing that many would take a minute."""
    large = dataclasses.replace(job, work=work)
    with storage.create(large.manifest) as manifest:
        manifest.write(b"{}\n" * MILLION)
    splits = {name: replace(split, shards=3000) for name, split in job.plan.splits.items()}
    labels = {f"label {number}": number for number in range(5000)}
    large.save(replace(job.plan, rows_to_decode=MILLION, splits=splits, label_map=labels))
    return large


@pytest.mark.parametrize("seed", [None, 7])
def test_the_job_is_the_same_size_for_ten_rows_and_for_a_million(
    flags, gcs_bucket, monkeypatch, tmp_path, seed
):
    template, sizes, run = gcs_bucket / "template", [], DataflowRunner.run

    def run_both(runner, job, graph, submitted):
        for each in (job, grown(job, str(tmp_path))):
            run(runner, each, lambda pipeline, each=each: add_graph(pipeline, each), submitted)
            request = storage.read(template)
            sizes.append((len(request), len(staged_graph(json.loads(request)))))
        return False

    monkeypatch.setattr(DataflowRunner, "run", run_both)
    add_clips(gcs_bucket / "corpus", range(10))
    place = {"runner": "dataflow", "bucket": gcs_bucket.url}
    flags = [*flags, f"--template_location={template}"]
    build(gcs_bucket / "corpus", gcs_bucket / "out", seed=seed, beam_flags=flags, **place)
    assert sizes[1] == pytest.approx(sizes[0], rel=0.03)  # the work folder's name differs
    assert sum(sizes[1]) < 500_000
