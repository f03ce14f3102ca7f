"""The errors that users are meant to read, and helpers for their messages.

Any other exception that reaches the user is a bug.
"""

import difflib
import json
from collections.abc import Iterable, Sequence

_PROBLEMS_SHOWN = 20
_QUOTED_CHARACTERS = 120


class SoundshardError(Exception):
    """The data is faulty or the run failed. The message says where, why, and what to do."""

    exit_status = 1


class UsageError(SoundshardError):
    """An argument, flag or recipe is wrong."""

    exit_status = 2


class MissingExtraError(SoundshardError):
    """An optional dependency is missing. This stops the run, and does not reject a row."""

    def __init__(self, purpose: str, extra: str = "") -> None:
        # `extra` is optional because Beam and pickle recreate the error from its message alone.
        remedy = f' needs the {extra} extra: pip install ".[{extra}]".' if extra else ""
        super().__init__(purpose + remedy)


def quoted(text: str) -> str:
    """Show a user's text in a message: in quotes, on one line, and shortened if it is long."""
    if len(text) > _QUOTED_CHARACTERS:
        text = text[:_QUOTED_CHARACTERS] + "…"
    return printable(json.dumps(text, ensure_ascii=False))


def printable(text: str) -> str:
    """Escape control characters and others that a terminal cannot show. Line feeds stay."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    """Like `printable`, but escape line feeds too, so that a name cannot add a line of output."""
    return printable(text).replace("\n", "\\n")


def closest(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known word, or nothing if none is near."""
    matches = difflib.get_close_matches(word[:_QUOTED_CHARACTERS], list(known), n=1)
    return f" Closest: {quoted(matches[0])}." if matches else ""


def listed(problems: Sequence[str], total: int | None = None) -> str:
    """Put each problem on an indented line. If there are many, only count the later ones."""
    lines = [f"  {problem}" for problem in problems[:_PROBLEMS_SHOWN]]
    hidden = (len(problems) if total is None else total) - len(lines)
    return "\n".join([*lines, f"  … and {hidden:,} more."] if hidden > 0 else lines)
