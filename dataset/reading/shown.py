"""One record, with what is needed to show it to a person."""

from typing import NamedTuple

from soundshard import storage
from soundshard.configs.text import Text
from soundshard.dataset.model import Split
from soundshard.dataset.reading.media import samples_of
from soundshard.dataset.reading.records import Records
from soundshard.dataset.reading.values import Values
from soundshard.processing.text import characters

TEXT_KEYS = ("text", "original")
_TOKEN_KEYS = ("tokens", "token", "label")


class ShownRecord(NamedTuple):
    place: str
    values: Values
    sample_rate: int | None
    labels: tuple[str, ...] = ()
    spelt: str | None = None  # the tokens, where no text is stored


def shown_record(records: Records, position: int) -> ShownRecord:
    values = records[position]
    names = {number: name for name, number in reversed(records.dataset.labels.items())}
    labels = tuple(names.get(n, str(n)) for n in records.indexed(position, "labels"))
    place = f"{records.indexed(position, 'shard')}, byte {records.indexed(position, 'offset'):,}"
    split = records.splits[records.indexed(position, "split")]
    rate = sample_rate_of(values, split, records.indexed(position, "seconds"))
    return ShownRecord(place, values, rate, labels, _spelt(records, position, values))


def stated_rate(values: Values) -> int | None:
    """A column or an array may go by this name and hold anything."""
    rate = str(values.get("sample_rate", ""))
    return int(rate) if rate.isascii() and rate.isdigit() and 0 < int(rate[:12]) < 2**28 else None


def sample_rate_of(values: Values, split: Split, seconds: float) -> int | None:
    """Only the standard layout states the rate."""
    samples = None if "sample_rate" in values else samples_of(values)
    if samples is None or not seconds:
        return stated_rate(values)
    rate = split.recipe["audio"]["sample_rate"]
    if isinstance(rate, int):
        return rate
    is_whole_clip = "segment" not in values and "segments" not in values
    return round(len(samples) / seconds) if is_whole_clip else None


def _spelt(records: Records, position: int, values: Values) -> str | None:
    """Characters are spelt out. Subwords would need their library, and stay numbers."""
    if records.indexed(position, "tokens") is None or any(key in values for key in TEXT_KEYS):
        return None
    tokens: list[int] = next((values[key].tolist() for key in _TOKEN_KEYS if key in values), [])
    split = records.splits[records.indexed(position, "split")]
    saved = split.vocabulary and storage.read_if_present(
        storage.join(records.folder, split.vocabulary, characters.FILE)
    )
    if not saved:
        return " ".join(map(str, tokens))
    ids = characters.load({characters.FILE: saved})
    symbols = {number: symbol for symbol, number in ids.items()}
    encoder = characters.Characters(Text(space=split.recipe["text"]["space"]), ids)
    space, unknown = encoder.encode(" ")
    if not unknown:
        symbols[space[0]] = " "
    return "".join(symbols.get(token, f"<{token}>") for token in tokens)
