"""What records share that they should not: audio, or a speaker or a transcript with training.

An index may have millions of rows, so a key is one integer for each, and one key is held at a time.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from soundshard.configs.recipe import is_training
from soundshard.core.errors import quoted
from soundshard.core.words import count

# Streams these columns of the index as Arrow batches or tables, in the same order every time.
Batches = Callable[[Sequence[str]], Iterable[Any]]
Numbers = NDArray[Any]

_MOST_NAMED = 5  # splits, or pairs of them, for each kind of leak


class _Shared(NamedTuple):
    """The keys that two splits have in common, and a record of each that has the first."""

    splits: tuple[str, str]
    keys: int
    positions: tuple[int, int]


def leaks(splits: Iterable[str], batches: Batches) -> Iterator[str]:
    """A sentence for each kind of leak."""
    names, codes = _split_codes(splits, batches)
    yield from _audio(names, codes, batches)
    training = sum(map(is_training, names))
    if not 0 < training < len(names):
        return
    for name, noun, keys in (
        ("speaker", "speaker", lambda batch: _hashes(batch["speaker"])),
        ("text_digest", "transcript", lambda batch: batch["text_digest"].fill_null(0)),
    ):
        pairs = _across(names, codes, column(batches, [name], keys), training)
        shown = "text" if noun == "transcript" else name
        for (train, other), shared, (position, _) in pairs[:_MOST_NAMED]:
            (example,) = values_at(batches, shown, [position])
            yield f"{other} shares {count(shared, noun)} with {train}, such as {quoted(example)}."
        yield from _rest(len(pairs), f"{noun.title()}s are shared in", "further pair")


def shared_audio(splits: Iterable[str], batches: Batches) -> Iterator[tuple[tuple[str, str], str]]:
    """Each pair of splits that has identical audio, with a sentence that says so."""
    names, codes = _split_codes(splits, batches)
    for shared in _across(names, codes, _audio_digests(batches)):
        yield shared.splits, _describe_shared_audio(shared, batches)


def column(batches: Batches, names: Sequence[str], convert: Callable[[Any], Any]) -> Numbers:
    """One number for each record."""
    return np.concatenate([*(np.array(convert(b)) for b in batches(names)), np.empty(0, np.int8)])


def values_at(batches: Batches, name: str, positions: Sequence[int]) -> list[Any]:
    found: dict[int, Any] = {}
    start = 0
    for batch in batches([name]):
        stop = start + len(batch)
        found |= {at: batch[name][at - start].as_py() for at in positions if start <= at < stop}
        if (start := stop) > max(positions):
            break
    return [found[position] for position in positions]


def _split_codes(splits: Iterable[str], batches: Batches) -> tuple[list[str], Numbers]:
    """The names of the splits, and for each record the position of its split among them."""
    # Training splits come first, so that what several share is told as shared with one of those.
    names = sorted(splits, key=lambda name: (not is_training(name), name))
    known = pa.array(names, pa.string())
    codes = column(batches, ["split"], lambda b: pc.index_in(b["split"].cast(pa.string()), known))
    return names, codes


def _audio_digests(batches: Batches) -> Numbers:
    def audible(batch: Any) -> Any:
        # Any two stretches of silence are alike, and that is no leak.
        return pc.if_else(pc.greater(batch["peak"], 0), batch["audio_digest"], 0).fill_null(0)

    return column(batches, ["audio_digest", "peak"], audible)


def _describe_shared_audio(shared: _Shared, batches: Batches) -> str:
    ids = values_at(batches, "id", shared.positions)
    (one, first), (other, second) = sorted(zip(shared.splits, ids, strict=True))
    return (
        f"Identical audio is in both {one} and {other}: {count(shared.keys, 'clip')}, "
        f"such as {quoted(first)} and {quoted(second)}."
    )


def _audio(names: list[str], codes: Numbers, batches: Batches) -> Iterator[str]:
    digests = _audio_digests(batches)
    pairs = _across(names, codes, digests)
    for shared in pairs[:_MOST_NAMED]:
        yield _describe_shared_audio(shared, batches)
    yield from _rest(len(pairs), "Identical audio is in", "further pair")

    # All the records of one row have its digest, so rows are told apart by their fingerprints.
    rows = column(batches, ["fingerprint"], lambda batch: _hashes(batch["fingerprint"]))
    order = _distinct(digests, codes, rows)
    repeats = np.flatnonzero(~_changes(order, digests, codes))
    found, firsts, copies = np.unique(codes[order[repeats]], return_index=True, return_counts=True)
    for n in np.argsort(-copies, kind="stable")[:_MOST_NAMED]:
        at = repeats[firsts[n]]
        first, second = sorted(values_at(batches, "id", order[at - 1 : at + 1].tolist()))
        yield (
            f"Identical audio is repeated within {names[found[n]]}: "
            f"{count(copies[n], 'clip')} too many, such as {quoted(first)} and {quoted(second)}. "
            "--set filter.duplicates=drop keeps one of each."
        )
    yield from _rest(len(found), "Identical audio is repeated within", "further split", "")


def _across(
    names: list[str], codes: Numbers, keys: Numbers, training: int | None = None
) -> list[_Shared]:
    """Each split that has a key is paired with the first that has it. The largest pairs lead.

    With `training`, the number of training splits, only pairs of one of those and another.
    """
    order = _distinct(keys, codes)
    is_first = _changes(order, keys)
    first, later = order[is_first][np.cumsum(is_first) - 1][~is_first], order[~is_first]
    if training is not None:
        wanted = (codes[first] < training) & (codes[later] >= training)
        first, later = first[wanted], later[wanted]
    pairs = codes[first].astype(np.int64) * len(names) + codes[later]
    _, examples, counts = np.unique(pairs, return_index=True, return_counts=True)
    largest = np.argsort(-counts, kind="stable")
    found = zip(first[examples[largest]], later[examples[largest]], counts[largest], strict=True)
    return [
        _Shared((names[codes[a]], names[codes[b]]), int(n), (int(a), int(b))) for a, b, n in found
    ]


def _distinct(keys: Numbers, *others: Numbers) -> Numbers:
    """The position of one record for each set of values, sorted by them. A key of 0 is none."""
    order: Numbers = np.lexsort((*reversed(others), keys))
    order = order[keys[order] != 0]
    distinct: Numbers = order[_changes(order, keys, *others)]
    return distinct


def _changes(order: Numbers, *columns: Numbers) -> Numbers:
    """Which of these records differ from the one before."""
    differs: Numbers = np.arange(len(order)) == 0
    for values in columns:
        ordered = values[order]
        differs[1:] |= ordered[1:] != ordered[:-1]
    return differs


def _hashes(texts: Any) -> Any:
    """0 for null."""
    distinct = texts.unique().drop_null()
    each = map(xxhash.xxh3_64_intdigest, distinct.cast(pa.binary()).to_pylist())
    hashes = np.fromiter(each, np.uint64).view(np.int64)
    return pa.array(hashes).take(pc.index_in(texts, distinct)).fill_null(0)


def _rest(total: int, start: str, noun: str, end: str = " of splits") -> Iterator[str]:
    if total > _MOST_NAMED:
        yield f"{start} {count(total - _MOST_NAMED, noun)}{end}."
