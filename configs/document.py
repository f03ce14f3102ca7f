"""Read YAML or JSON as a tree of text values, each with its file and line.

No scalar is given a type here. YAML's guesses turn `no` into false and `007` into 7, and leave
`1e-5` as text; only the key that takes a value knows what it should be.
"""

import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import yaml
from yaml.composer import Composer
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.resolver import BaseResolver

from soundshard.core.errors import UsageError, printable, quoted

MAX_DEPTH = 200  # no recipe can raise its limit beyond this, or Python's stack would overflow
_MAX_ALIASED = 100_000
_TOO_DEEP = "values are nested deeper than limits.recipe_depth allows."
_PLAIN_TAG = re.compile(r"tag:yaml.org,2002:(str|int|float|bool|null)")
_INDENT = re.compile(r"^[ \t\xa0]++(?=[^\s#])", re.MULTILINE)
_JSON_COMMENT = re.compile(r"^([ \t]*)//(?= |$)", re.MULTILINE)
_PASTED_SPACE = re.compile(r"^([^:\n\"']+:| *-)\xa0", re.MULTILINE)  # from a web page
_IN_CURLY_QUOTES = re.compile("[\u2018\u201c\u201e].+[\u2019\u201c\u201d]|[\u201c\u201d]")


class Node(NamedTuple):
    """A piece of text, a list or a mapping, with the place where the user wrote it."""

    value: "str | list[Node] | dict[str, Node]"
    location: str  # "recipe.yaml:12"
    is_unquoted: bool = False  # written without quotes, so it may mean null

    @property
    def is_null(self) -> bool:
        return self.is_unquoted and self.value in ("", "~", "null", "Null", "NULL")

    @property
    def entries(self) -> "dict[str, Node]":
        return self.value if isinstance(self.value, dict) else {}

    def at(self, key: str, *deeper: str) -> "Node | None":
        node = self.entries.get(key)
        return node.at(*deeper) if node and deeper else node

    def updated(self, /, **entries: "Node | None") -> "Node":
        """A copy with these keys set. A key that is given None is removed."""
        return self._replace(value={k: v for k, v in (self.entries | entries).items() if v})


def parse_document(text: str, name: str, max_depth: int, problems: list[str]) -> Node:
    """Parse a file. Mistakes that leave the rest readable go to `problems`; others are raised."""
    try:
        return _parse_yaml(text, lambda line: f"{name}:{line}", max_depth, problems)
    except yaml.YAMLError as error:
        if "nesting depth" in str(error):  # libyaml reads ahead, and has a limit of its own
            raise UsageError(f"{name}: {_TOO_DEEP}") from None
        try:  # YAML lacks JSON's escapes for surrogate pairs
            return from_python(json.loads(text), name, max_depth)
        except (ValueError, RecursionError):
            raise UsageError(_syntax_problem(error, text, name)) from None


def parse_value(text: str, location: str) -> Node | None:
    """Parse a value from the command line. Returns None if it is not valid YAML."""
    try:
        return _parse_yaml(text, lambda _: location, MAX_DEPTH, [])
    except (yaml.YAMLError, UsageError):
        return None


def from_python(value: Any, location: str, max_depth: int = MAX_DEPTH) -> Node:
    """Convert Python values to nodes, so that they are checked in the same way as a file."""
    if isinstance(value, Node):
        return value
    if isinstance(value, str | os.PathLike):
        if (text := os.fspath(value)).encode(errors="replace").decode() != text:
            raise UsageError(f"{location}: {quoted(text)} is not valid Unicode.")
        return Node(text, location)
    if not isinstance(value, Mapping | list | tuple):
        return Node("null" if value is None else str(value), location, is_unquoted=True)
    if max_depth <= 0:
        raise UsageError(f"{location}: {_TOO_DEEP}")
    if isinstance(value, Mapping):
        keys = (str(from_python(str(key), location).value) for key in value)
        children = (from_python(child, location, max_depth - 1) for child in value.values())
        return Node(dict(zip(keys, children, strict=True)), location)
    return Node([from_python(item, location, max_depth - 1) for item in value], location)


def _parse_yaml(
    text: str, location_of: Callable[[int], str], max_depth: int, problems: list[str]
) -> Node:
    """`location_of` names a line by its number."""
    composer = _Composer(_repair_whitespace(text), location_of, max_depth, problems)
    converter = _Converter(location_of, max_depth, problems)
    found = None
    while composer.check_node():
        root = converter.convert(composer.get_node(), depth=1)
        if root.is_null:  # an empty document, as before a first ---
            continue
        if found is not None:
            raise UsageError(f"{root.location}: a second document begins here. Remove the ---.")
        found = root
    return found or Node({}, location_of(1))


def _repair_whitespace(text: str) -> str:
    """Accept what people type or paste and YAML forbids: tabs, no-break spaces and // comments."""
    indents = "".join(_INDENT.findall(text))
    mixes_tabs_and_spaces = "\t" in indents and bool(indents.strip("\t"))
    if not mixes_tabs_and_spaces:  # in a mixture, nobody knows how wide a tab was meant to be
        text = _INDENT.sub(lambda indent: indent[0].expandtabs(4).replace("\xa0", " "), text)
    text = _JSON_COMMENT.sub(r"\1#", text)
    return _PASTED_SPACE.sub(r"\1 ", text)


class _Composer(Composer, CParser, BaseResolver):
    """PyYAML's tree builder on libyaml's parser, with a limit on nesting and no guessing of types.

    The builder is the one written in Python, because the one in C cannot be given a limit.
    """

    def __init__(
        self, text: str, location_of: Callable[[int], str], max_depth: int, problems: list[str]
    ) -> None:
        CParser.__init__(self, text)
        Composer.__init__(self)
        BaseResolver.__init__(self)
        self._location_of = location_of
        self._levels_left = max_depth
        self._problems = problems

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                problem = f"*{event.anchor} names no anchor. Put it in quotes."
                raise UsageError(self._at(event, problem))
        else:
            self.anchors.pop(event.anchor, None)  # YAML lets a name be used again; PyYAML does not
        if isinstance(event, yaml.ScalarEvent):
            if event.tag and not _PLAIN_TAG.fullmatch(event.tag):
                self._problems.append(self._at(event, "text that begins with ! needs quotes."))
            if not event.style and _IN_CURLY_QUOTES.fullmatch(event.value):
                problem = f"{quoted(event.value)} has curly quotes. Use \" or '."
                self._problems.append(self._at(event, problem))
        if isinstance(event, yaml.CollectionStartEvent) and self._levels_left == 0:
            raise UsageError(self._at(event, _TOO_DEEP))
        self._levels_left -= 1
        node = super().compose_node(parent, index)
        self._levels_left += 1
        return node

    def _at(self, event: Any, problem: str) -> str:
        return f"{self._location_of(event.start_mark.line + 1)}: {problem}"


class _Converter:
    """Turns PyYAML's nodes into ours. An alias becomes a copy, so their number is limited."""

    def __init__(
        self, location_of: Callable[[int], str], max_depth: int, problems: list[str]
    ) -> None:
        self._location_of = location_of
        self._max_depth = max_depth
        self._problems = problems
        self._seen: set[yaml.Node] = set()
        self._copies = 0

    def convert(self, node: Any, depth: int) -> Node:
        location = self._location_of(node.start_mark.line + 1)
        if node in self._seen:
            self._copies += 1
            if self._copies > _MAX_ALIASED:
                raise UsageError(f"{location}: aliases repeat more than {_MAX_ALIASED:,} values.")
        self._seen.add(node)
        if isinstance(node, yaml.ScalarNode):
            return Node(node.value, location, is_unquoted=not node.style)
        if depth > self._max_depth:  # an alias can nest a value deeper, even within itself
            raise UsageError(f"{location}: {_TOO_DEEP}")
        if isinstance(node, yaml.SequenceNode):
            return Node([self.convert(item, depth + 1) for item in node.value], location)
        return Node(self._entries(node, depth + 1), location)

    def _entries(self, mapping: yaml.MappingNode, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        inherited: dict[str, Node] = {}
        for key_node, value_node in mapping.value:
            key, location, is_unquoted = self.convert(key_node, depth)
            node = self.convert(value_node, depth)
            if not isinstance(key, str):
                self._problems.append(f"{location}: text that begins with {{ or [ needs quotes.")
            elif is_unquoted and key == "<<":  # YAML's merge key
                for parent in node.value if isinstance(node.value, list) else [node]:
                    inherited = parent.entries | inherited
            elif first := entries.get(key):
                problem = f"{quoted(key)} is given twice, first at {first.location}."
                self._problems.append(f"{location}: {problem}")
            else:
                entries[key] = node._replace(location=location)
        return inherited | entries


def _syntax_problem(error: yaml.YAMLError, text: str, name: str) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        return f"{name} is not valid YAML or JSON: {printable(str(error).splitlines()[0])}."
    lines = text.rstrip("\n").split("\n")[: error.problem_mark.line + 1]
    remedy = "Indent with spaces, not tabs. Put straight quotes around text that has : , { [ * #."
    problem = f"is not valid YAML or JSON ({printable(error.problem or '')})"
    return f"{name}:{len(lines)}: {quoted(lines[-1].strip())} {problem}. {remedy}"
