"""Patterns that choose files of a source, as `--ignore` and descriptions give them."""

import re
from collections.abc import Sequence

from soundshard.core.unicode import nfc

_WILDCARD = re.compile(r"(\*\*/|\*\*|\*|\?)")
_WILDCARD_REGEXES = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Globs:
    """A list of patterns, which work much like the lines of a `.gitignore` file.

    A pattern matches the end of a file's path, or of a folder that holds the file within the
    source. A leading `/` ties it to the top of the source.
    """

    def __init__(self, patterns: Sequence[str], source: str) -> None:
        self._source = nfc(source).rstrip("/")
        self._has_patterns = bool(patterns)
        choices = "|".join(map(self._regex, patterns))
        self._anywhere = re.compile(rf"(?:{choices})(?:/|\Z)", re.DOTALL)
        self._at_end = re.compile(rf"(?:{choices})\Z", re.DOTALL)

    def __bool__(self) -> bool:
        return self._has_patterns

    def _regex(self, pattern: str) -> str:
        parts = _WILDCARD.split(nfc(pattern).removeprefix("./").rstrip("/"))
        regex = "".join(_WILDCARD_REGEXES.get(part) or re.escape(part) for part in parts)
        if pattern.startswith("/") or "://" in pattern:  # from the source, or an absolute path
            return rf"\A(?:{re.escape(self._source)})?{regex}"
        return f"/{regex}"

    def match(self, path: str) -> bool:
        """Whether the patterns choose the file at this absolute path."""
        # The first search is only a shortcut: most paths match no pattern at all.
        if not self._has_patterns or not self._anywhere.search(path := nfc(path)):
            return False
        return bool(self._at_end.search(path)) or any(
            self._at_end.search(path, 0, end) for end in self._ends_of_folders(path)
        )

    def _ends_of_folders(self, path: str) -> list[int]:
        """Where the name of each folder between the source and the file ends."""
        if not path.startswith(f"{self._source}/"):
            return []
        return [index for index in range(len(self._source) + 1, len(path)) if path[index] == "/"]
