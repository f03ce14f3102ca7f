"""Reads sources as a build does, without decoding, and follows the advice of a refusal."""

import re
import shlex

import pytest

from soundshard.core.errors import SoundshardError
from soundshard.pipeline.console import Console
from soundshard.pipeline.preparing.recipes import Recipes
from soundshard.pipeline.preparing.reuse.earlier import earlier_datasets
from soundshard.pipeline.preparing.rows.excluding import Excluder
from soundshard.pipeline.preparing.rows.gather import gather_rows
from soundshard.pipeline.preparing.target_ids import assign_target_ids, supplied_label_map
from soundshard.pipeline.request import Request

WARM, RAIN = "The kettle is warm, I think.", "Rain fell on the shed."


def gather(*sources, **arguments):
    request = Request(sources, "out", **arguments)
    recipes = Recipes(request)
    supplied = supplied_label_map(request, recipes)
    gathered = gather_rows(
        request, recipes, supplied or {}, Excluder(request, []), Console(quiet=True)
    )
    earlier = earlier_datasets(request, None)
    gathered.label_map = assign_target_ids(gathered, recipes, supplied, earlier).label_map
    return gathered


def fields(gathered, *names):
    assert [row.drop for row in gathered.rows if row.drop] == []
    return [tuple(getattr(row, name) for name in names) for row in gathered.rows]


def ids(gathered):
    return [
        [gathered.label_map[label] for label in labels] for (labels,) in fields(gathered, "labels")
    ]


def advice(message):
    """The first run of flags in a message that has values, as arguments of `gather`."""
    flag = r"--(?:column|encoding|source-kind) (?:'[^']+'|(?!path=NAME)[\w=-]+(?:\.\w+)*)"
    words = shlex.split(re.search(rf"{flag}(?: {flag})*", message)[0])
    pairs = list(zip(words[::2], words[1::2], strict=True))
    columns = dict(value.split("=") for name, value in pairs if name == "--column")
    return {name[2:].replace("-", "_"): v for name, v in pairs if name != "--column"} | {
        "columns": columns
    }


def wide(text):
    return "".join(chr(ord(letter) + 0xFEE0) for letter in text)


def as_advised(*sources):
    with pytest.raises(SoundshardError) as refusal:
        gather(*sources)
    return gather(*sources, **advice(str(refusal.value)))


def refusal(*sources, **arguments):
    with pytest.raises(SoundshardError) as raised:
        gather(*sources, **arguments)
    return str(raised.value)


def choices(message):
    """The flags that begin each line of a message, as arguments of `gather`."""
    return [advice(line) for line in message.splitlines() if line.startswith("  --column")]
