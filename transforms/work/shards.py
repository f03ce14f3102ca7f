"""A writer of shards whose bytes depend on nothing but their order."""

from soundshard.transforms import storage
from soundshard.transforms.records import framing
from soundshard.transforms.work import lanes, status
from soundshard.transforms.work.fetch import Fetcher
from soundshard.transforms.work.job import SHARDS_FOLDER, Job
from soundshard.transforms.work.order import Order
from soundshard.transforms.work.references import unique_name


def write_shard(job: Job, order: Order, number: int) -> str:
    path = job.path(SHARDS_FOLDER, unique_name(""))
    fetcher, board = Fetcher(job.work, order, number), status.board(job)
    with storage.create(path) as file:
        for position in fetcher.positions:
            *_, crc = order.reference(position)
            file.writelines(framing.frame(fetcher.take(position), crc))
            board.count(status.Phase.WRITE)
    lanes.note_written(job, order, number)
    return path
