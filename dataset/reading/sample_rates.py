"""Find the sample rate of stored records. Only the standard layout states it in each record."""

import numpy as np

from soundshard.dataset.model import Split
from soundshard.dataset.reading.media import samples_of
from soundshard.dataset.reading.numpy_parse import Values, parse_values
from soundshard.dataset.reading.stored_records import Places, StoredRecords

_FETCHED_AT_ONCE = 256


def stated_rate(values: Values) -> int | None:
    """The record's `sample_rate`, if it has such a key and that holds a plausible rate."""
    text = str(values.get("sample_rate", ""))
    if not (text.isascii() and text.isdigit()) or len(text) > 12:
        return None
    return int(text) if 0 < int(text) < 2**28 else None


def sample_rate_of(values: Values, split: Split, seconds: float) -> int | None:
    """The rate of one record's audio, or None if it cannot be told."""
    samples = samples_of(values)
    is_standard = split.recipe["output"]["layout"] == "standard"
    if is_standard or samples is None or not seconds:
        return stated_rate(values)
    # In the other layouts, a key `sample_rate` is one of the user's columns, and is not trusted.
    rate = split.recipe["audio"]["sample_rate"]
    if isinstance(rate, int):
        return rate
    is_whole_clip = not any(
        isinstance(values.get(key), np.ndarray) for key in ("segment", "segments")
    )
    return round(len(samples) / seconds) if is_whole_clip else None


def sample_rates_of(stored: StoredRecords, split: Split, places: Places) -> list[int]:
    """The different rates among these records of one split. Records of arrays have none."""
    places = places[stored.seconds[places] > 0]
    if not len(places):
        return []
    rate = split.recipe["audio"]["sample_rate"]
    if isinstance(rate, int):
        return [rate]
    if len(split.source_rates) == 1:  # this saves reading the index
        return [int(rate) for rate in split.source_rates]
    indexed = stored.index(["source_rate"]).table["source_rate"].take(places)
    if not indexed.null_count:
        return sorted(indexed.unique().to_pylist())

    # An older index has no rates, so the records themselves must be read.
    rates = set()
    places = np.sort(places)
    for start in range(0, len(places), _FETCHED_AT_ONCE):
        for place, data in stored.fetch(places[start : start + _FETCHED_AT_ONCE]).items():
            values = parse_values(data, split.schema, copy=False)
            rates.add(sample_rate_of(values, split, stored.seconds[place]))
    return sorted(rate for rate in rates if rate)
