"""Write the shards of a prepared job with Beam's TFRecord sink."""

import functools
from typing import Any

from soundshard.transforms.support.quiet_beam import beam  # isort: skip

from soundshard import storage
from soundshard.transforms.support.file_system import beam_path
from soundshard.transforms.work.blocks import OpenFile, unique_name
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.shards import WriteFrame, write_shard
from soundshard.transforms.work.shuffle import ShardTask


def write_shards(job: Job) -> beam.io.WriteToTFRecord:
    """Beam's sink, changed to take one element for each shard: a task from `Shuffle`.

    Given single records, the sink would pass them all through one worker to fill its shards evenly,
    and would leave their order to the runner. It gives elements to its files in turn. So each task
    gets a file of its own, in which the sink frames that shard's records in our order.
    """
    prefix = beam_path(job.files, storage.join(job.staging, "shard"))
    write = beam.io.WriteToTFRecord(prefix, num_shards=max(1, job.plan.shards))
    sink: Any = write._sink
    write_frame = functools.partial(type(sink).write_encoded_record, None)
    sink.write_record = functools.partial(_write_task, job, write_frame)
    return write


def _write_task(job: Job, write_frame: WriteFrame, file: OpenFile, task: ShardTask) -> None:
    """Not a closure: unpickling the sink must import this module, or Beam finds no file system."""
    with job.files.entered():
        if file.is_closed:  # there are more shards than the estimate said
            file = OpenFile(storage.join(job.staging, unique_name()))
        write_shard(job, task, file, write_frame)
        file.close()
