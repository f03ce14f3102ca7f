"""Compare our readers of ranges with the libraries that could replace them.

    python -m benchmarks.readers

1. A seekable file on an object store: ours against fsspec's, by requests and bytes fetched.
2. Reading from the middle of a gzip file: ours against rapidgzip with a saved index.
"""

import io
import random
import time

import msgspec
import numpy as np
import rapidgzip
from fsspec.spec import AbstractBufferedFile
from isal import igzip

from soundshard.storage.archives import gzips
from soundshard.storage.archives.ranges import BlockCache, Ranges
from soundshard.storage.ranges import Reply, remote_file

MIB = 2**20
OBJECT_BYTES = 256 * MIB
GZIP_BYTES = 128 * MIB
BATCH_BYTES = 4 * MIB  # what a worker reads in one place
BATCHES = 8


def read_one_second(file):
    """As a decoder reads a range of a WAV file."""
    file.read(44)
    file.seek(OBJECT_BYTES // 2)
    file.read(32_000)


def read_everything(file):
    while file.read(2**15):
        pass


def our_file(lengths):
    def fetch(offset, length):
        lengths.append(min(length, OBJECT_BYTES - offset))
        return Reply(bytes(lengths[-1]), offset, OBJECT_BYTES, "")

    return io.BufferedReader(remote_file("object", fetch))


def fsspec_file(lengths, block_size):
    class File(AbstractBufferedFile):
        def _fetch_range(self, start, end):
            lengths.append(end - start)
            return bytes(end - start)

    return File(None, "object", block_size=block_size, size=OBJECT_BYTES)


def compare_seekable_files():
    files = {
        "ours": our_file,
        "fsspec, 5 MiB blocks": lambda lengths: fsspec_file(lengths, 5 * MIB),
        "fsspec, 64 KiB blocks": lambda lengths: fsspec_file(lengths, 2**16),
    }
    for pattern in (read_one_second, read_everything):
        for name, open_file in files.items():
            lengths = []
            pattern(open_file(lengths))
            print(
                f"{pattern.__name__}, {name}: {len(lengths)} requests, {sum(lengths) / MIB:.2f} MiB"
            )


def compare_gzip_readers():
    noise = np.random.default_rng(0).standard_normal(GZIP_BYTES // 2, np.float32)
    plain = (noise * 500).astype("<i2").tobytes()  # compresses about as much as speech does
    packed = igzip.compress(plain)
    fetched = []

    def read_packed(offset, length):
        fetched.append(len(data := packed[offset : offset + length]))
        return data

    source = Ranges(len(packed), read_packed)
    with (scan := gzips.Scan(source)).stream() as stream:
        while stream.read(MIB):
            pass
    with rapidgzip.RapidgzipFile(source.open(), 1, chunk_size=MIB) as file:
        file.seek(0, io.SEEK_END)
        file.export_index(index := io.BytesIO())
    offsets = random.Random(0).sample(range(GZIP_BYTES - BATCH_BYTES), BATCHES)

    def with_ours():
        windows = Ranges.of_bytes(scan.windows)
        data = gzips.inflated(BlockCache(), "key", source, scan.points, windows)
        return [data.read(offset, BATCH_BYTES) for offset in offsets]

    def with_rapidgzip():
        with rapidgzip.RapidgzipFile(source.open(), 1, chunk_size=MIB) as file:
            file.import_index(io.BytesIO(index.getvalue()))
            batches = []
            for offset in offsets:
                file.seek(offset)
                batches.append(file.read(BATCH_BYTES))
            return batches

    for read in (with_ours, with_rapidgzip):
        fetched.clear()
        started = time.process_time()
        batches = read()
        seconds = time.process_time() - started
        assert batches == [plain[offset : offset + BATCH_BYTES] for offset in offsets]
        print(f"{read.__name__}: {seconds:.2f} s of CPU, {sum(fetched) / MIB:.1f} MiB fetched")
    per_gib = len(index.getvalue()) / GZIP_BYTES * 1024
    ours = len(msgspec.msgpack.encode(scan.points)) / GZIP_BYTES * 1024
    print(f"Each of our workers loads seek points of {ours:.3f} MiB for each GiB.")
    print(f"Each rapidgzip worker loads an index of {per_gib:.1f} MiB for each GiB.")


if __name__ == "__main__":
    compare_seekable_files()
    compare_gzip_readers()
