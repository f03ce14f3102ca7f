"""YAML and JSON read as a tree of text in which every value knows where it was written.

No scalar is given a type here. YAML's guesses turn `no` into false and `007` into 7, and leave
`1e-5` as text; only the key that takes a value knows what it should be.
"""

import itertools
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import yaml

from soundshard.core.errors import UsageError, printable, quoted

MAX_DEPTH = 200  # whatever the recipe says: Python's stack is finite
_MAX_ALIASED = 100_000
_TOO_DEEP = "values are nested deeper than limits.recipe_depth allows."
_PLAIN_TAG = re.compile(r"tag:yaml.org,2002:(str|int|float|bool|null)")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_INDENT = re.compile(r"^[ \t\xa0]++(?=[^\s#])", re.MULTILINE)
_JSON_COMMENT = re.compile(r"^([ \t]*)//(?= |$)", re.MULTILINE)
_PASTED_SPACE = re.compile(r"^([^:\n\"']+:| *-)\xa0", re.MULTILINE)  # from a web page
_IN_CURLY_QUOTES = re.compile("[\u2018\u201c\u201e].+[\u2019\u201c\u201d]|[\u201c\u201d]")


class Node(NamedTuple):
    value: "str | list[Node] | dict[str, Node]"
    place: str  # "recipe.yaml:12"
    bare: bool = False  # written without quotes, so it may mean null

    @property
    def is_null(self) -> bool:
        return self.bare and self.value in ("", "~", "null", "Null", "NULL")

    @property
    def entries(self) -> "dict[str, Node]":
        return self.value if isinstance(self.value, dict) else {}

    def at(self, key: str, *deeper: str) -> "Node | None":
        node = self.entries.get(key)
        return node.at(*deeper) if node and deeper else node

    def updated(self, /, **entries: "Node | None") -> "Node":
        """With these keys set, or taken out where they are given None."""
        return self._replace(value={k: v for k, v in (self.entries | entries).items() if v})


def parse_document(text: str, name: str, max_depth: int, problems: list[str]) -> Node:
    """Mistakes that leave the rest readable are added to `problems`; the others are raised."""
    try:
        return _tree(text, lambda line: f"{name}:{line}", max_depth, problems)
    except yaml.YAMLError as error:
        if "nesting depth" in str(error):  # libyaml reads ahead, and has a limit of its own
            raise UsageError(f"{name}: {_TOO_DEEP}") from None
        try:  # YAML lacks JSON's escapes for surrogate pairs
            return from_python(json.loads(text), name, max_depth)
        except (ValueError, RecursionError):
            raise UsageError(_syntax_problem(error, text, name)) from None


def parse_value(text: str, place: str) -> Node | None:
    """YAML that was typed on a command line, if that is what the text is."""
    try:
        return _tree(text, lambda _: place, MAX_DEPTH, [])
    except (yaml.YAMLError, UsageError):
        return None


def from_python(value: Any, place: str, max_depth: int = MAX_DEPTH) -> Node:
    if isinstance(value, str | os.PathLike):
        if (text := os.fspath(value)).encode(errors="replace").decode() != text:
            raise UsageError(f"{place}: {quoted(text)} is not valid Unicode.")
        return Node(text, place)
    if not isinstance(value, Mapping | list | tuple):
        return Node("null" if value is None else str(value), place, bare=True)
    if max_depth <= 0:
        raise UsageError(f"{place}: {_TOO_DEEP}")
    if isinstance(value, Mapping):
        keys = (str(from_python(str(key), place).value) for key in value)
        children = (from_python(child, place, max_depth - 1) for child in value.values())
        return Node(dict(zip(keys, children, strict=True)), place)
    return Node([from_python(item, place, max_depth - 1) for item in value], place)


def _tree(text: str, place_of: Callable[[int], str], max_depth: int, problems: list[str]) -> Node:
    """Works on the parser's events, because libyaml's own builder overflows the C stack."""
    blanks = "".join(_INDENT.findall(text))
    if "\t" not in blanks or not blanks.strip("\t"):  # YAML forbids tabs, but alone they are plain
        text = _INDENT.sub(lambda indent: indent[0].expandtabs(4).replace("\xa0", " "), text)
    events = yaml.parse(_PASTED_SPACE.sub(r"\1 ", _JSON_COMMENT.sub(r"\1#", text)), _LOADER)
    anchors: dict[str, tuple[Node, int]] = {}  # with the count of values in each
    counts = Counter[str]()

    def build(event: Any, depth: int) -> Node:
        place, before = place_of(event.start_mark.line + 1), counts.total()
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise UsageError(f"{place}: *{event.anchor} names no anchor. Put it in quotes.")
            counts["aliased"] += anchors[event.anchor][1]
            if counts["aliased"] > _MAX_ALIASED:
                raise UsageError(f"{place}: aliases repeat more than {_MAX_ALIASED:,} values.")
            return anchors[event.anchor][0]
        counts["written"] += 1
        if isinstance(event, yaml.ScalarEvent):
            node = Node(event.value, place, bare=not event.style)
            if event.tag and not _PLAIN_TAG.fullmatch(event.tag):
                problems.append(f"{place}: text that begins with ! needs quotes.")
            if node.bare and _IN_CURLY_QUOTES.fullmatch(event.value):
                problems.append(f"{place}: {quoted(event.value)} has curly quotes. Use \" or '.")
        elif depth > max_depth:
            raise UsageError(f"{place}: {_TOO_DEEP}")
        else:
            inside = itertools.takewhile(lambda it: isinstance(it, yaml.NodeEvent), events)
            items = [build(child, depth + 1) for child in inside]
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = Node(items if is_list else _mapping(items, problems), place)
        if event.anchor:
            anchors[event.anchor] = node, counts.total() - before
        return node

    roots = (build(event, 1) for event in events if isinstance(event, yaml.NodeEvent))
    filled = list(itertools.islice((root for root in roots if not root.is_null), 2))
    if filled[1:]:
        raise UsageError(f"{filled[1].place}: a second document begins here. Remove the ---.")
    return filled[0] if filled else Node({}, place_of(1))


def _mapping(items: list[Node], problems: list[str]) -> dict[str, Node]:
    entries: dict[str, Node] = {}
    inherited: dict[str, Node] = {}
    for (key, place, is_bare), node in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key, str):
            problems.append(f"{place}: text that begins with {{ or [ needs quotes.")
        elif is_bare and key == "<<":
            for parent in node.value if isinstance(node.value, list) else [node]:
                inherited = parent.entries | inherited
        elif first := entries.get(key):
            problems.append(f"{place}: {quoted(key)} is given twice, first at {first.place}.")
        else:
            entries[key] = node._replace(place=place)
    return inherited | entries


def _syntax_problem(error: yaml.YAMLError, text: str, name: str) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        return f"{name} is not valid YAML or JSON: {printable(str(error).splitlines()[0])}."
    lines = text.rstrip("\n").split("\n")[: error.problem_mark.line + 1]
    remedy = "Indent with spaces, not tabs. Put straight quotes around text that has : , { [ * #."
    problem = f"is not valid YAML or JSON ({printable(error.problem or '')})"
    return f"{name}:{len(lines)}: {quoted(lines[-1].strip())} {problem}. {remedy}"
