"""A corpus, described in a few lines of YAML. docs/corpora.md gives every key."""

import functools
import math
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import Field, model_validator

from soundshard.configs.document import parse_document
from soundshard.configs.section import Section
from soundshard.configs.validation import mistakes_error, validate
from soundshard.core.textfile import decode_text

_SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("corpora").glob("*.yaml"))}
SHIPPED_NAMES = tuple(_SHIPPED)
_MOST_NESTING = 8


class KnownBad(Section):
    """Patterns of the clips that a publisher knows to be bad. They are filtered, not rejected."""

    corrupt: tuple[str, ...] = ()
    empty: tuple[str, ...] = ()  # only where the file has no bytes
    missing: tuple[str, ...] = ()  # only where the file is absent


class Description(Section):
    """How to read a source: by a `layout` that is written in code, or by patterns of paths."""

    # Where the rows come from.
    layout: str = ""
    table: str = ""
    audio: str = ""
    transcript: str = ""
    line: str = ""  # a pattern, for a table without a header
    delimiter: str | None = None
    encoding: str | None = None
    columns: dict[str, str | None] = Field(default_factory=dict)
    needs_table: bool = True
    copies: tuple[str, ...] = ()

    # What becomes of them.
    splits: dict[str, str] = Field(default_factory=dict)
    classes: str | tuple[str, ...] = ()  # a label map's pattern, or the names in order
    skip: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    partial: bool = False
    known_bad: KnownBad = Field(default_factory=KnownBad)
    clip_seconds: float | None = None  # the longest that a file can be, if it is cut already

    # The files that give no row.
    ignore: tuple[str, ...] = ()  # never read
    may_be_unused: tuple[str, ...] = ()  # read if a row needs them

    # How a shipped description is recognised.
    known_by: tuple[str, ...] = ()
    known_by_file: str = ""
    note: str = ""

    @model_validator(mode="after")
    def _gives_rows(self) -> Self:
        if not (self.layout or self.table or self.audio):
            raise ValueError("give table, audio or both, or else a layout")
        has_patterns = self.table or self.audio or self.transcript or self.line or self.copies
        if self.layout and (has_patterns or isinstance(self.classes, str)):
            raise ValueError(
                "a layout finds its own files, so leave out table, audio, transcript, line and "
                "copies, and give classes as a list"
            )
        if self.skip.keys() - {"id", "text", "speaker", "split"}:
            raise ValueError("skip takes id, text, speaker and split")
        return self

    def as_dict(self) -> dict[str, Any]:
        """The keys that say how to read a source, without those that have their defaults."""
        for_detection = {"known_by", "known_by_file"}
        return self.model_dump(mode="json", exclude_defaults=True, exclude=for_detection)


def as_yaml(keys: dict[str, Any]) -> str:
    """The text of a file from which `parse_description` reads these keys."""
    return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True, width=math.inf)


def parse_description(data: bytes, name: str) -> Description:
    problems: list[str] = []
    tree = parse_document(decode_text(data, name), name, _MOST_NESTING, problems)
    description = validate(tree, problems, Description)
    if problems or description is None:
        raise mistakes_error(name, problems)
    return description


@functools.cache
def shipped_description(name: str) -> Description:
    """The description in configs/corpora. A layout that has none there gets a bare one."""
    if name not in _SHIPPED:
        return Description(layout=name)
    return parse_description(_SHIPPED[name].read_bytes(), name)
