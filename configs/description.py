"""A corpus, described in a few lines of YAML. docs/corpora.md gives every key."""

import functools
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from soundshard.configs.document import parse_document
from soundshard.configs.section import Section
from soundshard.configs.validation import refusal, validate
from soundshard.core.textfile import decode_text

_SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("corpora").glob("*.yaml"))}
SHIPPED_NAMES = tuple(_SHIPPED)


class Description(Section):
    """`table`, `audio` and `transcript` are patterns of paths, joined on the fields they share."""

    table: str = ""
    audio: str = ""
    transcript: str = ""
    line: str = ""  # a pattern, for a table without a header
    delimiter: str | None = None
    encoding: str | None = None
    columns: dict[str, str | None] = Field(default_factory=dict)
    splits: dict[str, str] = Field(default_factory=dict)
    classes: str | tuple[str, ...] = ()  # a label map's pattern, or the names in order
    skip: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    partial: bool = False
    needs_table: bool = True
    copies: tuple[str, ...] = ()
    known_by: tuple[str, ...] = ()
    note: str = ""

    @model_validator(mode="after")
    def _gives_rows(self) -> Self:
        if not (self.table or self.audio):
            raise ValueError("give table, audio or both")
        if self.skip.keys() - {"id", "text", "speaker", "split"}:
            raise ValueError("skip takes id, text, speaker and split")
        return self


def parse_description(data: bytes, name: str) -> Description:
    problems: list[str] = []
    tree = parse_document(decode_text(data, name), name, 8, problems)
    description = validate(tree, problems, Description)
    if problems or description is None:
        raise refusal(name, problems)
    return description


@functools.cache
def shipped_descriptions() -> dict[str, Description]:
    return {name: parse_description(path.read_bytes(), name) for name, path in _SHIPPED.items()}
