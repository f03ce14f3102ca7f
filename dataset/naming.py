"""The names of a split's files."""

import fnmatch
import re
import string
from collections.abc import Sequence
from typing import Any

from soundshard.configs.recipe import Shards
from soundshard.core.errors import UsageError, quoted
from soundshard.dataset.model import stays_inside

_NUMBER_FORMAT = re.compile(r"(0?[1-9])?d?")
_COUNT = re.compile(r"[-_.]of[-_.]\{count[^}]*\}")
_NUMBERS = re.compile(r"\{(?:index|count)[^}]*\}(?:[^/]*\{(?:index|count)[^}]*\})?")


def check_templates(shards: Shards, appends: bool) -> None:
    """Refuse templates for file names that use unknown fields or lead out of the output folder."""
    _check("shards.name", shards.name, numbers=("index", "count"))
    if appends and ("{count" in _COUNT.sub("", shards.name) or "{index" not in shards.name):
        raise UsageError(
            f"shards.name is {quoted(shards.name)}, but with --append a shard keeps its name as "
            "others are added. Use {index}, and no {count}."
        )
    if shards.list_name is not None:
        _check("shards.list_name", shards.list_name, numbers=())


def _check(key: str, template: str, numbers: tuple[str, ...]) -> None:
    try:
        is_known = all(
            name is None
            or (name == "split" and not spec and not conversion)
            or (name in numbers and _NUMBER_FORMAT.fullmatch(spec or "") and not conversion)
            for _, name, spec, conversion in string.Formatter().parse(template)
        )
    except ValueError:
        is_known = False
    if not is_known:
        fields = ", ".join(f"{{{name}}}" for name in ("split", *numbers))
        raise UsageError(f"{key} is {quoted(template)}, but may only use {fields}.")
    if not stays_inside(template.format(split="train", index=0, count=1)):
        raise UsageError(f"{key} is {quoted(template)}, which is not a plain path inside OUT.")


def shards_of(recipe: dict[str, Any], appends: bool = False) -> Shards:
    """A stored recipe's `shards` section. With --append, names lose their `-of-N`."""
    shards = Shards.model_validate(recipe["shards"])
    return shards.model_copy(update={"name": _COUNT.sub("", shards.name)}) if appends else shards


def shard_names(shards: Shards, split: str, count: int) -> list[str]:
    indices = range(shards.first_index, shards.first_index + count)
    return [shards.name.format(split=split, index=index, count=count) for index in indices]


def list_name(shards: Shards, split: str) -> str | None:
    return shards.list_name and shards.list_name.format(split=split)


def shard_pattern(shards: Shards, split: str) -> str:
    """What a reader would glob for: `train-*.tfrecord`."""
    return _NUMBERS.sub("*", shards.name).format(split=split)


def own_pattern(pattern: str, own: Sequence[str], others: Sequence[str]) -> str:
    """Narrow a glob pattern so that it matches the shards `own` and none of `others`.

    For example, `train-*` would also match the shards of `train-dev`. The `*` is then replaced by
    `[0-9]` for each digit that varies.
    """
    if not fnmatch.filter(others, pattern):
        return pattern
    if len({len(name) for name in own}) > 1:
        return pattern.replace("*", "[0-9]*", 1)
    by_position = zip(*own, strict=True)
    return "".join(chars[0] if len(set(chars)) == 1 else "[0-9]" for chars in by_position)
