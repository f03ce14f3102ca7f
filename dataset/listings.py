"""rejects.jsonl and filtered.jsonl: a line for each row that gave no record."""

import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator

import msgspec
import xxhash

from soundshard import storage
from soundshard.configs.recipe import Recipe
from soundshard.core.drops import DUPLICATE, Drop
from soundshard.core.row import Row

_EXAMPLES = 10


class FilterInputs(msgspec.Struct, array_like=True, gc=False):
    """What a verdict that took decoding rests on, so that a rerun can be spared it."""

    path_stamp_hash: int | None  # these two as in the index
    file_hash: int | None
    filter: int


class Listed(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    path: str
    origin: str
    split: str
    reason: str
    message: str
    fingerprint: str = ""
    judged: FilterInputs | None = None


def listing_of(
    row: Row, drop: Drop, clip_id: str = "", judged: FilterInputs | None = None
) -> Listed:
    place = row.path, row.origin, row.split
    return Listed(clip_id or row.id, *place, drop.reason, drop.message, row.fingerprint, judged)


def filter_digest(recipe: Recipe, row: Row, reason: str, duplicate_inputs_hash: int | None) -> int:
    """A verdict holds while this stays the same. That on a duplicate rests on all other rows."""
    if reason == DUPLICATE:
        return duplicate_inputs_hash or 0
    place = (row.path, row.source) if filters_by_location(recipe) else ()
    settings = recipe.filter.model_dump_json(exclude={"duplicates"}, exclude_defaults=True)
    return xxhash.xxh32_intdigest("\0".join([settings, *place]).encode())


def filters_by_location(recipe: Recipe) -> bool:
    return any(word in (recipe.filter.where or "") for word in ("path", "source"))


class DropList:
    """Lines on their way into a file. Memory holds only their count, and a few examples."""

    def __init__(self) -> None:
        self.file = tempfile.SpooledTemporaryFile(2**20)  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.reasons: Counter[str] = Counter()
        self._examples: list[tuple[bool, Listed]] = []

    def __len__(self) -> int:
        return self.reasons.total()

    def add(self, line: Listed) -> None:
        self.file.write(msgspec.json.encode(line) + b"\n")
        self.reasons[line.reason] += 1
        is_repeat = self.reasons[line.reason] > 1
        if not is_repeat or len(self._examples) < _EXAMPLES:
            self._examples.append((is_repeat, line))

    def examples(self) -> list[Listed]:
        """The first few, with every reason among them."""
        chosen = sorted(range(len(self._examples)), key=lambda at: self._examples[at][0])
        return [self._examples[at][1] for at in sorted(chosen[:_EXAMPLES])]


def read_lines(path: str) -> Iterator[Listed]:
    """A missing file lists nothing. Raises ValueError if the file is not one of ours."""
    try:
        with storage.reader(path) as file:
            yield from map(msgspec.json.Decoder(Listed).decode, filter(bytes.strip, file))
    except FileNotFoundError:
        return
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(error) from None


def read_listing(folder: str, name: str) -> list[Listed] | None:
    try:
        return list(read_lines(storage.join(folder, name)))
    except ValueError:
        return None
