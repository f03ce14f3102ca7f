"""Praat's TextGrid, in its long and its short text form.

Praat defines both forms as one sequence of numbers, quoted texts and flags. All else in the file,
such as `xmin =` or `item [1]:`, is a comment.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from soundshard.core.drops import filtered
from soundshard.core.errors import UsageError, quoted
from soundshard.sources.annotations.cue import (
    Cue,
    FormatError,
    Roles,
    is_number,
    number,
    with_samples,
)

NOT_TEXT_FORM = 'it is no TextGrid in text form. Open it in Praat and use "Save as text file".'

_TOKEN = re.compile(
    r"""
      "(?P<text>(?:[^"]++|"")*+)"
    | (?P<unclosed>")
    | !.* | \[[\d\s]*+\]
    | (?P<word>[^\s"=!\[]+)
    """,
    re.VERBOSE,
)
_REMEDY = "Restore the file or correct it, so that Praat opens it."
_POINT = filtered("no_length", "The cue marks a point in time.")


class _Value(NamedTuple):
    line: int
    kind: str  # "text", "number" or "flag"
    content: str


class _Mark(NamedTuple):
    """An interval or a point that has a text."""

    line: int
    start: float
    end: float
    text: str


class _Tier(NamedTuple):
    name: str
    has_intervals: bool  # or else points
    marks: list[_Mark]


def parse_textgrid(text: str, roles: Roles) -> Iterator[Cue]:
    for tier in _chosen_tiers(_read_tiers(text), roles):
        for line, start, end, words in tier.marks:
            transcript = "" if tier.name == roles.get("label") else words
            fields = {"text": transcript, tier.name: words, "tier": tier.name}
            yield Cue(line, start, end, fields, drop=None if tier.has_intervals else _POINT)


def _chosen_tiers(tiers: list[_Tier], roles: Roles) -> list[_Tier]:
    wanted = {name for role in ("text", "label") if (name := roles.get(role))}
    interval_tiers = [tier for tier in tiers if tier.has_intervals]
    if chosen := [tier for tier in interval_tiers if tier.name in wanted]:
        return chosen
    if "tier" in roles.values() or (len(interval_tiers) <= 1 and not wanted):
        return tiers
    samples = {tier.name: [mark.text for mark in tier.marks] for tier in interval_tiers}
    raise UsageError(
        f"it has the tiers {', '.join(map(quoted, samples))}. Choose one with --column text=TIER "
        f"or --column label=TIER, or take all with --column speaker=tier.{with_samples(samples)}"
    )


def _values(text: str) -> Iterator[_Value]:
    line, position = 1, 0
    for token in _TOKEN.finditer(text):
        line += text.count("\n", position, token.start())
        position = token.start()
        if token["unclosed"]:
            raise FormatError(f"a text has no closing quote. {_REMEDY}", line)
        if token["text"] is not None:
            yield _Value(line, "text", token["text"].replace('""', '"'))
        elif token["word"] in ("<exists>", "<absent>"):
            yield _Value(line, "flag", token["word"])
        elif token["word"] and is_number(token["word"]):
            yield _Value(line, "number", token["word"])


class _Reader:
    """Takes the values in turn, and stops where the file does not hold what it has announced."""

    def __init__(self, text: str) -> None:
        self._values = _values(text)
        self.line = 1  # of the latest value
        self.within = "the header"  # for messages

    def take(self, kind: str) -> str:
        value = next(self._values, None)
        if value is None:
            raise FormatError(f"the file ends within {self.within}. {_REMEDY}", self.line)
        self.line = value.line
        if value.kind != kind:
            raise self.unexpected(f"a {kind}", value.content)
        return value.content

    def time(self) -> float:
        return number(self.take("number"))

    def count(self) -> int:
        content = self.take("number")
        if not content.isdecimal() or len(content) > 9:
            raise self.unexpected("a count", content)
        return int(content)

    def unexpected(self, wanted: str, found: str) -> FormatError:
        return FormatError(
            f"{self.within} needs {wanted} here, and the file has {quoted(found)}. A size above "
            f"may be wrong, or a quote within a text is not doubled. {_REMEDY}",
            self.line,
        )

    def check_ended(self) -> None:
        if value := next(self._values, None):
            raise FormatError(
                f"the file goes on after {self.within}, which its sizes say is the last. {_REMEDY}",
                value.line,
            )


def _read_tiers(text: str) -> list[_Tier]:
    if not re.match(r'[^"]*+"ooTextFile( short)?"[^"]*+"TextGrid"', text):
        raise FormatError(NOT_TEXT_FORM)
    reader = _Reader(text)
    for kind in ("text", "text", "number", "number"):  # the header, and the start and end of all
        reader.take(kind)
    count = reader.count() if reader.take("flag") == "<exists>" else 0
    tiers = []
    for position in range(1, count + 1):
        reader.within = f"tier {position} of {count}"
        tiers.append(_read_tier(reader))
    reader.check_ended()
    return tiers


def _read_tier(reader: _Reader) -> _Tier:
    kind = reader.take("text")
    if kind not in ("IntervalTier", "TextTier"):
        raise reader.unexpected('"IntervalTier" or "TextTier"', kind)
    tier = _Tier(reader.take("text"), kind == "IntervalTier", [])
    reader.time()  # the tier's own start and end
    reader.time()
    count, noun = reader.count(), "interval" if tier.has_intervals else "point"
    of_tier = f"of {count} in the tier {quoted(tier.name)}"
    for position in range(1, count + 1):
        reader.within = f"{noun} {position} {of_tier}"
        start, line = reader.time(), reader.line
        end = reader.time() if tier.has_intervals else start
        if words := " ".join(reader.take("text").split()):  # an empty interval is a gap
            tier.marks.append(_Mark(line, start, end, words))
    return tier
