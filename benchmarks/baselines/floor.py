"""The least that any tool must do: decode with soundfile, and write as many bytes as we do.

python floor.py CORPUS OUT WORKERS BYTES DTYPE
"""

import multiprocessing
import sys
from pathlib import Path

import soundfile


def work(clips: list[Path], target: Path, bytes_each: int, dtype: str) -> None:
    payload = bytes(range(256)) * (bytes_each // 256)
    with open(target, "wb") as file:
        for clip in clips:
            soundfile.read(clip, dtype=dtype)
            file.write(payload)


if __name__ == "__main__":
    corpus, out, workers, size = Path(sys.argv[1]), Path(sys.argv[2]), *map(int, sys.argv[3:5])
    out.mkdir()
    clips = sorted(corpus.rglob("*.flac"))
    shares = [
        (clips[n::workers], out / str(n), size // len(clips), sys.argv[5]) for n in range(workers)
    ]
    with multiprocessing.Pool(workers) as pool:
        pool.starmap(work, shares)
