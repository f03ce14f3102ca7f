"""What a build gives back, for people and for programs."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal

import msgspec

from soundshard.core import words
from soundshard.dataset.model import FILTERED, REJECTS, Counts, Dataset, Lengths

_SPREAD = "min/mean/max"
_HEADING = ["split", "records", "hours", "size", "shards", f"audio {_SPREAD}", f"labels {_SPREAD}"]


class SplitSummary(msgspec.Struct):
    records: int
    hours: float
    bytes: int
    shards: int
    audio_lengths: Lengths | None
    label_lengths: Lengths | None


class Summary(msgspec.Struct, kw_only=True):
    out: str
    status: Literal["published", "unchanged", "submitted", "dry run"]
    version: int | None = None  # the current one, after this run
    counts: Counts = msgspec.field(default_factory=Counts)
    splits: dict[str, SplitSummary] = msgspec.field(default_factory=dict)
    warnings: list[str] = msgspec.field(default_factory=list)
    notes: list[str] = msgspec.field(default_factory=list)
    new_shards: int = 0  # those that the dataset did not have before
    new_bytes: int = 0
    elapsed_seconds: float = 0

    def __str__(self) -> str:
        if self.status == "submitted":
            return f"Submitted. The job will publish to {self.out}."
        if self.status == "dry run":
            return "Dry run: the options and the graph are valid. Nothing was submitted."
        counts, elapsed = self.counts, words.duration(self.elapsed_seconds)
        headline = (
            f"Published {self.out} in {elapsed}, as version {self.version}."
            if self.status == "published"
            else f"Nothing changed: the shards in {self.out} were left alone ({elapsed})."
        )
        return "\n".join(
            [
                headline,
                f"{words.count(counts.rows, 'row')}: {counts.kept:,} kept "
                f"({counts.decoded:,} decoded, {counts.reused:,} reused), "
                f"{counts.filtered:,} filtered{f' (see {FILTERED})' * bool(counts.filtered)}, "
                f"{counts.rejected:,} rejected{f' (see {REJECTS})' * bool(counts.rejected)}.",
                *self._kept_shards(),
                *self.notes,
                "",
                *words.table([_HEADING, *(_line(*split) for split in self.splits.items())]),
                *(f"Warning: {warning}" for warning in self.warnings),
            ]
        )

    def _kept_shards(self) -> list[str]:
        shards = sum(split.shards for split in self.splits.values())
        line = f"Wrote {self.new_shards:,} of {shards:,} shards ({words.size(self.new_bytes)})."
        return [line] if 0 < self.new_shards < shards else []


def summarize(
    out: str, dataset: Dataset, before: Dataset | None, notes: list[str], elapsed: float
) -> Summary:
    old, now = (
        {shard.path: shard for split in one.splits.values() for shard in split.shards}
        if one
        else {}
        for one in (before, dataset)
    )
    hashes = {shard.sha256 for shard in old.values()}
    new = [shard for shard in now.values() if shard.sha256 not in hashes]
    changed = before is None or before.version != dataset.version or dataset.counts.decoded
    return Summary(
        out=out,
        status="published" if changed else "unchanged",
        version=dataset.version,
        counts=dataset.counts,
        splits={
            name: SplitSummary(
                split.records,
                split.seconds / 3600,
                sum(shard.bytes for shard in split.shards),
                len(split.shards),
                split.audio_lengths,
                split.label_lengths,
            )
            for name, split in dataset.splits.items()
        },
        warnings=dataset.warnings,
        notes=[*notes, *_resampling(dataset)],
        new_shards=len(new),
        new_bytes=sum(shard.bytes for shard in new),
        elapsed_seconds=round(elapsed, 3),
    )


def _resampling(dataset: Dataset) -> Iterator[str]:
    by_target: dict[int, Counter[int]] = defaultdict(Counter)
    for split in dataset.splits.values():
        target = split.recipe["audio"]["sample_rate"]
        for rate, records in split.source_rates.items():
            if target not in (int(rate), "native"):
                by_target[target][int(rate)] += records
    for target, rates in by_target.items():
        sources = ", ".join(f"{rate:,}" for rate in sorted(rates))
        count = words.count(rates.total(), "record")
        yield f"Resampled to {target:,} Hz: {count}, from {sources} Hz."


def _line(name: str, split: SplitSummary) -> list[str]:
    return [
        name,
        f"{split.records:,}",
        f"{split.hours:,.3f}",
        words.size(split.bytes),
        f"{split.shards:,}",
        _spread(split.audio_lengths),
        _spread(split.label_lengths),
    ]


def _spread(lengths: Lengths | None) -> str:
    if lengths is None:
        return "-"
    if lengths.unit == "seconds":
        return f"{lengths.min:.2f}/{lengths.mean:.2f}/{lengths.max:.2f} s"
    return f"{lengths.min:.0f}/{lengths.mean:.1f}/{lengths.max:.0f} {lengths.unit}"
