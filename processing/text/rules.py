"""Normalise a transcript, and report the letters and digits that this deletes."""

import functools
import re
import unicodedata
from collections.abc import Callable

from soundshard.configs.text import Delete, NamedRule, Replace, Text
from soundshard.core.unicode import nfc

Step = Callable[[str], str]

_NAMED: dict[NamedRule, Step] = {
    "lower": str.lower,
    "upper": str.upper,
    "trim": str.strip,
    "collapse-spaces": lambda text: " ".join(text.split()),
    "nfkc": functools.partial(unicodedata.normalize, "NFKC"),
}


class Rules:
    """Applies a recipe's `text.normalize` rules, in order."""

    def __init__(self, settings: Text) -> None:
        # Each step comes with the pattern of what it deletes, if it can lose letters.
        self._steps = [_step(rule) for rule in settings.normalize]
        self._composes = settings.has_tokens or bool(self._steps)

    def apply(self, text: str) -> tuple[str, str]:
        """The normalised text, and the letters and digits that the rules deleted."""
        if not self._composes:
            return text, ""
        text, deleted = nfc(text), ""
        for step, deletes in self._steps:
            if deletes is None:
                text = step(text)
            elif matches := [match[0] for match in deletes.finditer(text)]:
                deleted += _letters("".join(matches))
                text = step(text)
        return nfc(text), deleted  # a rule may have left a letter and its accent apart


def _step(rule: NamedRule | Delete | Replace) -> tuple[Step, re.Pattern[str] | None]:
    if isinstance(rule, str):
        return _NAMED[rule], None
    source, by = (rule.delete, "") if isinstance(rule, Delete) else (rule.replace, rule.by)
    pattern = re.compile(source)
    literal = by.replace("\\", "\\\\")
    return functools.partial(pattern.sub, literal), None if _letters(by) else pattern


def _letters(text: str) -> str:
    """Letters and digits, and the marks with which many scripts write their vowels."""
    return "".join([c for c in text if unicodedata.category(c)[0] in "LNM"])
