"""What a user should know about a dataset that is being published all the same."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from soundshard.configs.errors import quoted
from soundshard.pipeline.dataset.index import Index
from soundshard.pipeline.dataset.model import Counts, Split
from soundshard.pipeline.words import count
from soundshard.transforms.work.job import Plan

_CHARACTERS_SHOWN = 12


def remarks(
    plan: Plan, splits: Mapping[str, Split], counts: Mapping[str, Counts], index: Index
) -> list[str]:
    return [
        *_thin_splits(plan, splits, counts),
        *_shared_audio(splits, index),
        *_untranscribed(index),
        *_unknown(index),
    ]


def fewer_shards(split: str, shards: int, asked: int) -> str:
    return f"{split} gets {count(shards, 'shard')}, not {asked:,}: the others would be empty."


def _thin_splits(
    plan: Plan, splits: Mapping[str, Split], counts: Mapping[str, Counts]
) -> Iterator[str]:
    for name, split_plan in plan.splits_to_write.items():
        shards = len(splits[name].shards) if name in splits else 0
        if 0 < shards < split_plan.shards and not split_plan.records_per_shard:
            yield fewer_shards(name, shards, split_plan.shards)
    for name, tally in counts.items():
        if name and name not in splits:
            yield f"The split {quoted(name)} is left out: none of its {tally.rows:,} rows was kept."


def _shared_audio(splits: Mapping[str, Split], index: Index) -> Iterator[str]:
    if len(splits) < 2:
        return
    # Any two stretches of silence are alike, and that is no leak.
    audible = index.table.filter(np.nan_to_num(index.table["peak"].to_numpy()) > 0)
    tables = {name: Index(audible, {}).of_split(name).table for name in splits}
    for (one, ours), (other, theirs) in itertools.combinations(tables.items(), 2):
        digests = (table["audio_digest"].to_numpy() for table in (ours, theirs))
        shared, here, there = np.intersect1d(*digests, return_indices=True)
        if len(shared):
            first, second = ours["id"][int(here[0])].as_py(), theirs["id"][int(there[0])].as_py()
            yield (
                f"Identical audio is in both {one} and {other}: {count(len(shared), 'clip')}, "
                f"such as {quoted(first)} and {quoted(second)}."
            )


def _untranscribed(index: Index) -> Iterator[str]:
    characters = index.table["characters"]
    if 0 < characters.null_count < len(characters):
        first = index.table["id"].filter(characters.is_null())[0].as_py()
        records = count(characters.null_count, "record")
        yield f"Kept without text: {records}, such as {quoted(first)}."


def _unknown(index: Index) -> Iterator[str]:
    unknown = Counter("".join(index.column("unknown")))
    if unknown:
        commonest = sorted(unknown.items(), key=lambda item: (-item[1], item[0]))
        shown = ", ".join(f"{quoted(c)} ({n:,})" for c, n in commonest[:_CHARACTERS_SHOWN])
        yield (
            f"Outside the vocabulary, or deleted by a text rule: "
            f"{count(unknown.total(), 'character')}, most often {shown}."
        )
