"""Read a shard back, in one pass that checks, lists, hashes, measures and compresses it."""

import contextlib
import hashlib
from collections.abc import Iterator
from typing import BinaryIO

import msgspec

from soundshard.configs.errors import SoundshardError
from soundshard.configs.recipe import Recipe
from soundshard.transforms import storage
from soundshard.transforms.records import framing
from soundshard.transforms.records.compression import Compressor
from soundshard.transforms.records.moments import Moments, wants_moments
from soundshard.transforms.records.parse import record_id
from soundshard.transforms.work import status
from soundshard.transforms.work.job import SHARDS_FOLDER, Job
from soundshard.transforms.work.references import unique_name


class Slot(msgspec.Struct, array_like=True, gc=False):
    id: str
    offset: int
    crc: int


class Sealed(msgspec.Struct):
    split: str
    position: int  # among the split's shards
    path: str
    bytes: int
    sha256: str
    slots: list[Slot]
    moments: Moments | None


def read_sealed(path: str) -> Sealed:
    return msgspec.msgpack.decode(storage.read(path), type=Sealed)


def seal(job: Job, split: str, position: int, path: str) -> str:
    """Returns the path of the shard's `Sealed`."""
    recipe = job.recipe(split)
    moments = Moments() if wants_moments(split, recipe) else None
    slots, board = [], status.board(job)
    # Best among the run's own shards, where the next run would look for its records.
    is_beside_out = job.work.startswith(job.out + "/")
    staged = storage.join(
        job.path(SHARDS_FOLDER) if is_beside_out else job.staging, unique_name("")
    )
    try:
        with storage.reader(path) as file, _final_form(recipe, staged) as final:
            for frame in framing.read_frames(file):
                final.add(frame)
                slots.append(Slot(record_id(frame.data), frame.offset, frame.crc))
                if moments is not None:
                    moments.add_record(frame.data, recipe.output.features)
                board.count(status.Phase.SEAL)
    except framing.DamagedRecordError as error:
        raise SoundshardError(f"{path}: {error} just after it was written. Run again.") from None

    if recipe.output.compression != "none":
        if is_beside_out and not job.plan.may_retry:
            storage.delete([path])
    elif is_beside_out:
        staged = path
    else:
        storage.copy(path, staged)
    sealed = Sealed(split, position, staged, final.size, final.sha256.hexdigest(), slots, moments)
    listing = job.path("sealed", unique_name(""))
    storage.write(listing, msgspec.msgpack.encode(sealed))
    return listing


class _FinalForm:
    """Hashes a shard as it will be published, and writes it out if that means compressing it."""

    def __init__(self, recipe: Recipe, file: BinaryIO | None) -> None:
        self.size = 0
        self.sha256 = hashlib.sha256()
        self._file = file
        output = recipe.output
        is_standard_flac = output.layout == "standard" and output.audio == "flac"
        is_dense = (is_standard_flac or output.layout == "flac-labels") and not recipe.features
        self.compressor = Compressor(self._emit, output.compression, is_dense) if file else None

    def add(self, frame: framing.Frame) -> None:
        write = self.compressor.write if self.compressor else self._emit
        for piece in framing.frame(frame.data, frame.crc):
            write(piece)

    def _emit(self, data: bytes) -> None:
        self.size += len(data)
        self.sha256.update(data)
        if self._file:
            self._file.write(data)


@contextlib.contextmanager
def _final_form(recipe: Recipe, path: str) -> Iterator[_FinalForm]:
    is_final_already = recipe.output.compression == "none"
    with contextlib.nullcontext() if is_final_already else storage.create(path) as file:
        final = _FinalForm(recipe, file)
        yield final
        if final.compressor:
            final.compressor.finish()
