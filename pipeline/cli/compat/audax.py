"""`soundshard compat audax`, which replaces audax's make_tfrecords.py."""

import argparse
import heapq
import json
import re
import zlib
from collections import Counter
from typing import TYPE_CHECKING

from soundshard.core.errors import UsageError, quoted
from soundshard.pipeline.cli.compat.script import (
    Parser,
    Script,
    order_flags,
    positive,
    say,
    set_flags,
    sharding_flags,
)

if TYPE_CHECKING:
    from soundshard.pipeline.request import Request

_SAMPLE_ROWS = 200

_parser = Parser("audax", "A CSV of clips and labels to FLAC records.")
_add = _parser.add_argument
_add("--manifest_path", required=True, metavar="CSV", help="with the columns files and labels")
_add("--labels_map", required=True, metavar="JSON", help="from each label to its id")
_add("--labels_delim", default=",", metavar="TEXT", help="between labels (default: ,)")
_add("--output_dir", required=True, metavar="DIR")
_add("--split_name", required=True, metavar="NAME", help="the shards' folder in DIR")
_add("--multiproc_threads", type=int, metavar="N", help="processes (default: one for each core)")
_add(
    "--files_per_record",
    type=positive,
    default=1,
    metavar="N",
    help="clips in a shard (default: 1)",
)
_add(
    "--compression",
    type=str.upper,
    choices=["ZLIB", "GZIP", "NONE", ""],
    default="ZLIB",
    metavar="ZLIB|GZIP|NONE",
    help="(default: ZLIB)",
)
_add(
    "--desired_duration",
    type=float,
    default=1,
    metavar="SECONDS",
    help="loop shorter clips to this length (default: 1)",
)
_add("--clip_larger_files", action="store_true", help="and cut longer ones to it")


def _translate(flags: argparse.Namespace, user_request: "Request") -> list[str]:
    from soundshard import storage

    split, threads = flags.split_name, flags.multiproc_threads
    if not re.fullmatch(r"\w[\w.+-]*", split):
        raise UsageError(f"--split_name {quoted(split)}: use letters, digits and . _ + -.")
    columns = _columns(flags, user_request)
    overrides = [*_sample_rate(flags, user_request, columns), *_length(flags)]
    if flags.labels_delim != ",":
        overrides.append(f"labels.separator={json.dumps(flags.labels_delim, ensure_ascii=False)}")
    if flags.compression != "ZLIB":
        overrides.append(f"output.compression={flags.compression.lower() or 'none'}")
    shard_list = storage.join(storage.absolute(flags.output_dir), f"{split}.csv")
    if shard_list == storage.absolute(flags.manifest_path):
        overrides.append("shards.list_name={split}/shards.csv")
    return [
        f"{split}={flags.manifest_path}",
        *("-o", flags.output_dir, "--recipe", "audax", "--labels-map", flags.labels_map),
        *("--audio-root", "."),
        *(word for role, name in columns.items() for word in ("--column", f"{role}={name}")),
        *set_flags(*overrides),
        *sharding_flags(user_request, "--records-per-shard", flags.files_per_record),
        *order_flags(user_request, "--no-shuffle"),
        *("--keep-repeats", "--keep-splits"),
        *(() if threads is None else ("--workers", str(max(1, threads)))),
    ]


def _length(flags: argparse.Namespace) -> list[str]:
    if flags.desired_duration == 0 and not flags.clip_larger_files:
        return ["fit.short=keep"]
    seconds = f"fit.seconds={flags.desired_duration:.15g}"
    return [seconds, "fit.long=crop"] if flags.clip_larger_files else [seconds]


def _columns(flags: argparse.Namespace, user_request: "Request") -> dict[str, str]:
    """Use only the two columns that the script read, and ignore others such as `start` or `id`."""
    from soundshard.sources import SourceOptions
    from soundshard.sources.manifest.columns import ROLES, chosen_columns

    columns = dict.fromkeys(ROLES, "") | {"path": "files", "label": "labels"}
    chosen = chosen_columns(SourceOptions(columns=user_request.columns))
    return {role: name for role, name in columns.items() if role not in chosen}


def _sample_rate(
    flags: argparse.Namespace, user_request: "Request", columns: dict[str, str]
) -> list[str]:
    """Keep the corpus's own sample rate, because audax's reader assumes it for every clip."""
    if any(override.startswith("audio.sample_rate=") for override in user_request.overrides):
        return []
    rates = _sampled_rates(flags, user_request, columns)
    if not rates:
        return []  # no audio can be read, and the build says why
    rate, reason = _published_rate(flags), "the rate of the other splits"
    if rate is None:
        rate, reason = max(rates, key=lambda hz: (rates[hz], hz)), "the commonest rate"
    if set(rates) != {rate}:
        found = ", ".join(f"{count:,} at {hz:,} Hz" for hz, count in rates.most_common())
        say(
            user_request,
            f"Warning: a sample of the clips has {found}. All will be at {rate:,} Hz, {reason}. "
            "If the trainer's sample_rate is another, add --set audio.sample_rate=HZ.",
        )
    return [f"audio.sample_rate={rate}"]


def _published_rate(flags: argparse.Namespace) -> int | None:
    from soundshard import storage
    from soundshard.dataset.model import read_dataset

    dataset = read_dataset(storage.absolute(flags.output_dir))
    for name, split in dataset.splits.items() if dataset else ():
        rate = split.recipe["audio"]["sample_rate"]
        if name != flags.split_name and isinstance(rate, int):
            return rate
    return None


def _sampled_rates(
    flags: argparse.Namespace, user_request: "Request", columns: dict[str, str]
) -> Counter[int]:
    from soundshard import storage
    from soundshard.processing.audio.decode import claimed_rate
    from soundshard.sources import SourceOptions, open_source
    from soundshard.storage.ahead import map_ahead

    options = SourceOptions(
        columns={**columns, **user_request.columns},
        audio_root=storage.absolute(user_request.audio_root or "."),
        encoding=user_request.encoding,
        delimiter=user_request.delimiter,
    )
    rows = open_source(storage.absolute(flags.manifest_path), options).rows
    # By hash, since manifests are often sorted by class or by origin.
    sample = heapq.nsmallest(
        _SAMPLE_ROWS, (row for row in rows if not row.drop), lambda row: zlib.crc32(row.id.encode())
    )
    return Counter(filter(None, map_ahead(claimed_rate, sample)))


command = Script(_parser, _translate)
