"""Check that a PyTorch DataLoader gives each record once, while ten nights publish.

    python -m benchmarks.training_through_nights CLASS_FOLDERS [--workers 2] [--start-method spawn]

It needs PyTorch, and a folder of WAV files for each class, such as Speech Commands. Every night
changes the records, so the shards that the loader is reading are replaced under their own names.
"""

import argparse
import collections
import csv
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

from soundshard.pipeline import build, read, rollback, tag

# The arguments of each night's build. None is a rollback.
NIGHTS: list[dict[str, Any] | None] = [
    {"append": True},
    {"append": True},
    {"append": True, "compact": True},
    {"num_shards": 4},
    None,
    {"num_shards": 4, "overrides": {"output.compression": "gzip"}},
    {"num_shards": 4, "rebuild": True},
    {"num_shards": 3},
    None,
    {"num_shards": 4},
]
NEW_CLIPS_A_NIGHT = 4


def publish(clips: list[Path], out: Path, night: int, options: dict[str, Any] | None) -> None:
    if options is None:
        rollback(out)
        return
    manifest = out.with_name("clips.csv")
    count = len(clips) - NEW_CLIPS_A_NIGHT * (len(NIGHTS) - night)
    with manifest.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "path", "text", "split"])
        for number, clip in enumerate(clips[:count]):
            writer.writerow([f"clip{number}", clip, f"night {night}", "train"])
    build(manifest, out, seed=night, quiet=True, **options)


def records_in(batch: dict[str, Any]) -> Iterator[tuple[str, str, bytes]]:
    for at, length in enumerate(batch["audio_length"]):
        yield batch["id"][at], batch["text"][at], np.asarray(batch["audio"][at, :length]).tobytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--start-method", choices=["fork", "spawn"], default="fork")
    arguments = parser.parse_args()
    clips = sorted(arguments.corpus.resolve().glob("*/*.wav"))

    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        publish(clips, out, 0, {"append": True, "num_shards": 4})
        tag(out, "training")
        records = read(out, "train")
        expected = [(each["id"], each["text"], each["audio"].tobytes()) for each in records]
        loader = DataLoader(
            records.batches(batch_size=2),
            batch_size=None,
            num_workers=arguments.workers,
            multiprocessing_context=arguments.start_method,
        )
        batches = iter(loader)
        given = list(records_in(next(batches)))
        batches_a_night = len(loader) // (len(NIGHTS) + 1)

        with ThreadPoolExecutor(1) as nightly:
            for night, options in enumerate(NIGHTS, 1):
                publishing = nightly.submit(publish, clips, out, night, options)
                for _ in range(batches_a_night):
                    given += records_in(next(batches))
                    time.sleep(0 if publishing.done() else 0.1)  # a training step
                publishing.result()
                print(
                    f"After night {night}: version {read(out).version}, "
                    f"and the loader has given {len(given)} records."
                )
        given += [record for batch in batches for record in records_in(batch)]

    if collections.Counter(given) != collections.Counter(expected):
        sys.exit(f"The epoch differs from version {records.version}.")
    print(f"The epoch gave each of the {len(expected)} records of version {records.version} once.")


if __name__ == "__main__":
    main()
