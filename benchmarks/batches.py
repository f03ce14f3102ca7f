"""Time batches() into a DataLoader against Lhotse, and the planning of a very large epoch.

    python -m benchmarks.batches LIBRISPEECH [--torch PYTHON] [--hours 8] [--records 2600000]

PYTHON is of an environment with torch, lhotse and soundshard. Without it, only planning is timed.
"""

import argparse
import hashlib
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from benchmarks.corpus import linked_corpus
from benchmarks.measure import measure
from soundshard.dataset.model import DATASET, INDEX, open_dataset
from soundshard.pipeline import build

_LOADER = Path(__file__).parent / "baselines/into_loader.py"
_SHARDS, _WORKERS = 16, 2
_RECORDS_PER_SHARD = 2_500
_PLAN = (
    "import sys; from soundshard.pipeline import read; "
    "print(len(read(sys.argv[1]).batches(max_seconds=200, worker=(3, 8))))"
)


def against_lhotse(corpus: Path, python: Path, payload: str, rounds: int, scratch: Path) -> None:
    folders = {name: scratch / f"{name}-{payload}" for name in ("soundshard", "lhotse")}
    stored = f"output.audio={'flac' if payload == 'flac' else 'int16'}"
    build([corpus], folders["soundshard"], overrides=[stored], num_shards=_SHARDS, quiet=True)
    measure([python, _LOADER, "shar", corpus, folders["lhotse"], payload, _SHARDS])
    speeds: dict[str, list[float]] = {name: [] for name in folders}
    totals, paddings = set(), {}
    for number in range(rounds):
        for name in sorted(folders, reverse=number % 2 == 1):
            printed = measure([python, _LOADER, name, folders[name], _WORKERS]).stdout
            hours, seconds, paddings[name] = map(float, printed.split())
            speeds[name].append(hours / seconds)
            totals.add(hours)
    if len(totals) != 1:
        raise SystemExit(f"The loaders gave different hours: {sorted(totals)}")
    for name, each in speeds.items():
        speed = statistics.median(each)
        print(f"{payload} {name:<11}{speed:.2f} hours a second, {paddings[name]:.1%} padding")
    ratios = [ours / theirs for ours, theirs in zip(*speeds.values(), strict=True)]
    median = statistics.median(ratios)
    print(f"{payload} ratio      {median:.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


def enlarge(out: Path, records: int) -> None:
    """Makes the index and dataset.json of a small dataset those of a large one, without shards."""
    dataset, small = open_dataset(str(out)), pq.read_table(out / INDEX)
    ((name, split),) = dataset.splits.items()
    random, shards = np.random.default_rng(0), []
    with pq.ParquetWriter(out / INDEX, small.schema, compression="zstd") as writer:
        for start in range(0, records, _RECORDS_PER_SHARD):
            rows = min(_RECORDS_PER_SHARD, records - start)
            table = small.take(random.integers(len(small), size=rows))
            # Repeated values would compress as no real index does.
            for column, size in {"id": 8, "fingerprint": 16, "text": 60}.items():
                values = pa.array([random.bytes(size).hex() for _ in range(rows)])
                table = table.set_column(table.column_names.index(column), column, values)
            writer.write_table(table.cast(small.schema))
            shards.append(replace(split.shards[0], path=f"{start}.tfrecord", records=rows))
    data = (out / INDEX).read_bytes()
    listed = next(file for file in dataset.files if file.path == INDEX)
    listed.bytes, listed.sha256 = len(data), hashlib.sha256(data).hexdigest()
    dataset.splits[name] = replace(split, records=records, shards=shards)
    (out / DATASET).write_bytes(dataset.to_json())


def planning(source: Path, records: int, scratch: Path) -> None:
    out = scratch / "large"
    build([linked_corpus(source, 1, scratch / "hour")], out, quiet=True)
    enlarge(out, records)
    runs = [measure([sys.executable, "-P", "-c", _PLAN, out]) for _ in range(3)]
    seconds, peak = statistics.median(run.seconds for run in runs), max(r.first_mb for r in runs)
    print(f"planning {records:,} records, start-up included: {seconds:.1f} s, {peak:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="a folder with some clips of LibriSpeech")
    parser.add_argument("--torch", type=Path, metavar="PYTHON")
    parser.add_argument("--hours", type=float, default=8)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--records", type=int, default=2_600_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        planning(arguments.source, arguments.records, scratch)
        if arguments.torch:
            corpus = linked_corpus(arguments.source, arguments.hours, scratch / "corpus")
            for payload in ("flac", "wav"):
                against_lhotse(corpus, arguments.torch, payload, arguments.rounds, scratch)


if __name__ == "__main__":
    main()
