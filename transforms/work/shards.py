"""Write a shard in its final form, compressed if it is to be."""

import contextlib
from collections.abc import Callable, Iterator

from soundshard.configs.recipe import Compression, Recipe
from soundshard.transforms import storage
from soundshard.transforms.records import framing
from soundshard.transforms.records.compression import Compressor
from soundshard.transforms.work import lanes, status
from soundshard.transforms.work.fetch import Fetcher
from soundshard.transforms.work.job import SHARDS_FOLDER, Job
from soundshard.transforms.work.order import Order
from soundshard.transforms.work.references import unique_name


def holds_only_flac(recipe: Recipe) -> bool:
    output = recipe.output
    is_standard_flac = output.layout == "standard" and output.audio == "flac"
    return (is_standard_flac or output.layout == "flac-labels") and not recipe.features


@contextlib.contextmanager
def create_shard(
    path: str, compression: Compression, is_dense: bool
) -> Iterator[Callable[[bytes], object]]:
    """Gives the function that takes the shard's bytes."""
    with storage.create(path) as file:
        if compression == "none":
            yield file.write
        else:
            compressor = Compressor(file.write, compression, is_dense)
            yield compressor.write
            compressor.finish()


def write_shard(job: Job, order: Order, number: int) -> str:
    """Its bytes depend on nothing but the order and the recipe."""
    path, recipe = job.path(SHARDS_FOLDER, unique_name("")), job.recipe(order.split)
    fetcher, board = Fetcher(job.work, order, number), status.board(job)
    with create_shard(path, recipe.output.compression, holds_only_flac(recipe)) as write:
        for position in fetcher.positions:
            *_, crc = order.reference(position)
            for piece in framing.frame(fetcher.take(position), crc):
                write(piece)
            board.count(status.Phase.WRITE)
    lanes.note_written(job, order, number)
    return path
