"""Advice for a table that can be read in several ways: every way is shown, and none is picked."""

import itertools
import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from soundshard.core.errors import listed, printable, quoted

_CELLS_SHOWN = 3
_CHARACTERS_SHOWN = 48
_MOST_CHOICES = 20  # as many as `listed` shows


class Choice(NamedTuple):
    """One way to read a table, and the flags that select it."""

    flags: str
    result: str  # sample cells, or a few words on what the flags give


def flags(**columns: object) -> str:
    """--column flags, ready to be pasted into a shell."""
    pairs = (shlex.quote(f"{role}={column}") for role, column in columns.items())
    return printable(" ".join(f"--column {pair}" for pair in pairs))


def some_cells(cells: Iterable[str]) -> str:
    """The first few different cells of a column."""
    different = itertools.islice(dict.fromkeys(filter(None, cells)), _CELLS_SHOWN)
    return ", ".join(map(_shortened, different)) or "empty in the first rows"


def offer(problem: str, choices: Sequence[Choice], last: Choice | None = None) -> str:
    """A problem and then one choice on each line. `last` is shown however many others there are."""
    shown = [*choices[:_MOST_CHOICES], last] if last else choices[:_MOST_CHOICES]
    width = max(len(choice.flags) for choice in shown)
    lines = [f"{choice.flags:{width}}   {choice.result}" for choice in choices]
    text = f"{problem}\n{listed(lines)}"
    return f"{text}\n  {last.flags:{width}}   {last.result}" if last else text


def offer_for_role(problem: str, choices: Sequence[Choice], role: str) -> str:
    """Like `offer`, with a last choice that gives the role to no column."""
    none = Choice(flags(**{role: ""}), "for none of these")
    return offer(f"{problem}. Choose:", choices, none)


def _shortened(cell: str) -> str:
    return quoted(cell if len(cell) <= _CHARACTERS_SHOWN else cell[:_CHARACTERS_SHOWN] + "…")
