"""The errors that users are meant to read. Anything else that escapes is a bug."""

import difflib
import json
from collections.abc import Iterable, Sequence

_PROBLEMS_SHOWN = 20
_QUOTED_CHARACTERS = 120


class SoundshardError(Exception):
    """The data or the run failed. The message gives the place, the cause and the remedy."""

    exit_status = 1


class UsageError(SoundshardError):
    """An argument, flag or recipe is wrong."""

    exit_status = 2


class MissingExtraError(SoundshardError):
    """An optional dependency is needed. This fails the run: it says nothing about the data."""

    def __init__(self, purpose: str, extra: str = "") -> None:
        # Beam and pickle make the error again from its finished message alone.
        remedy = f' needs the {extra} extra: pip install ".[{extra}]".' if extra else ""
        super().__init__(purpose + remedy)


def quoted(text: str) -> str:
    """Show a user's text in a message: in quotes, on one line, and not too much of it."""
    if len(text) > _QUOTED_CHARACTERS:
        text = text[:_QUOTED_CHARACTERS] + "…"
    return printable(json.dumps(text, ensure_ascii=False))


def printable(text: str) -> str:
    """Escape what a terminal would obey or choke on. Line feeds stay."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    """For an id or a path, in which a line feed could pass for a line of ours."""
    return printable(text).replace("\n", "\\n")


def closest(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known word, or nothing if none is near."""
    matches = difflib.get_close_matches(word[:_QUOTED_CHARACTERS], list(known), n=1)
    return f" Closest: {quoted(matches[0])}." if matches else ""


def listed(problems: Sequence[str], total: int | None = None) -> str:
    """Indent problems one to a line, and count those that are too many to show."""
    lines = [f"  {problem}" for problem in problems[:_PROBLEMS_SHOWN]]
    hidden = (len(problems) if total is None else total) - len(lines)
    return "\n".join([*lines, f"  … and {hidden:,} more."] if hidden > 0 else lines)
