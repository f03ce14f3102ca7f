"""Read a shard back, in one pass that checks, lists, hashes and measures it."""

import msgspec

from soundshard.configs.errors import SoundshardError
from soundshard.transforms import storage
from soundshard.transforms.records import framing
from soundshard.transforms.records.compression import decompressed
from soundshard.transforms.records.moments import Moments, wants_moments
from soundshard.transforms.records.parse import record_id
from soundshard.transforms.storage.hashing import HashingReader
from soundshard.transforms.work import status
from soundshard.transforms.work.job import Job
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
    try:
        with storage.reader(path) as file:
            hashing = HashingReader(file)
            for frame in framing.read_frames(decompressed(hashing, recipe.output.compression)):
                slots.append(Slot(record_id(frame.data), frame.offset, frame.crc))
                if moments is not None:
                    moments.add_record(frame.data, recipe.output.features)
                board.count(status.Phase.SEAL)
            sha256 = hashing.finish()
    except framing.DamagedRecordError as error:
        raise SoundshardError(f"{path}: {error} just after it was written. Run again.") from None

    sealed = Sealed(split, position, _beside_out(job, path), hashing.size, sha256, slots, moments)
    listing = job.path("sealed", unique_name(""))
    storage.write(listing, msgspec.msgpack.encode(sealed))
    return listing


def _beside_out(job: Job, path: str) -> str:
    """Where the shard can wait so that publishing only has to rename it."""
    if job.work.startswith(job.out + "/"):
        return path
    staged = storage.join(job.staging, unique_name(""))
    storage.copy(path, staged)
    return staged
