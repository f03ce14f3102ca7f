"""The keys of a config file, which are the keywords of `build()`, and how such a file is read."""

import os
import posixpath
import re
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Discriminator, Tag

from soundshard.configs import layers
from soundshard.configs.document import MAX_DEPTH, Node
from soundshard.configs.loader import absolute_path, parse_file, resolve_recipe, with_absolute_paths
from soundshard.configs.recipe import Recipe
from soundshard.configs.section import Section
from soundshard.configs.validation import validate
from soundshard.core.errors import closest, quoted

NAMED_SOURCE = re.compile(r"([\w][\w.+-]*)=(.+)", re.DOTALL)  # SPLIT=SOURCE

_VARIABLE = re.compile(r"\$\{|(?:^|[/=])\$[A-Z_]")
_DESCRIPTION_SUFFIXES = (".yaml", ".yml", ".json")
# Words from the command line that are too far from their keys for `closest` to find them.
_KEY_OF_FLAG = {"set": "overrides", "o": "out", "output": "out", "no_shuffle": "shuffle"}


def _not_empty(text: str) -> str:
    if not text:
        raise ValueError("the value is empty. Put it in quotes, or leave the key out")
    return text


def _without_variables(path: str) -> str:
    if _VARIABLE.search(path):
        raise ValueError("variables are not expanded. Write the path, or pass it as a flag")
    return path


def _percent_as_share(value: Any) -> Any:
    if isinstance(value, str) and (match := re.fullmatch(r"(\d+\.?\d*|\.\d+) ?%", value)):
        return float(match[1]) / 100
    return value


_Text = Annotated[str, AfterValidator(_not_empty)]
_Path = Annotated[_Text, AfterValidator(_without_variables)]
_Share = Annotated[float, BeforeValidator(_percent_as_share)]
# Checks a value against the one form that it has, so that a mistake gets one message.
_BY_FORM = Discriminator(lambda value: "<mapping>" if isinstance(value, dict) else "<other>")
_Sources = Annotated[
    Annotated[tuple[_Path, ...], Tag("<other>")]
    | Annotated[dict[str, tuple[_Path, ...]], Tag("<mapping>")],
    _BY_FORM,
]
_ShardCounts = Annotated[
    Annotated[int, Tag("<other>")] | Annotated[dict[str, int], Tag("<mapping>")], _BY_FORM
]


class Config(Section):
    """The type of each key. The defaults, and the rules for the values, are those of `build()`."""

    sources: _Sources | None = None
    out: _Path | None = None
    recipe: _Path | None = None  # or a mapping, which is checked when the recipe is loaded
    overrides: tuple[str, ...] | None = None  # or a mapping, likewise

    source_kind: _Path | None = None
    columns: dict[str, str] | None = None
    ignore: tuple[_Text, ...] | None = None
    allow_unused: tuple[_Text, ...] | None = None
    audio_root: _Path | None = None
    encoding: _Text | None = None
    delimiter: _Text | None = None
    allow_pickle: bool | None = None
    labels_map: _Path | None = None
    split: dict[str, _Share] | None = None
    split_by: _Text | None = None
    exclude: _Path | None = None
    readmit: _Path | None = None
    limit: int | None = None
    sample: _Text | None = None
    keep_repeats: bool | None = None

    num_shards: _ShardCounts | None = None
    records_per_shard: int | None = None
    seed: int | None = None
    shuffle: bool | None = None
    append: bool | None = None
    compact: bool | None = None

    max_rejects: _Text | None = None
    allow_shrink: bool | None = None
    max_change: _Text | None = None
    keep_versions: int | None = None
    keep_splits: bool | None = None
    rebuild: bool | None = None
    reuse_from: _Path | None = None

    runner: _Text | None = None
    workers: int | None = None
    work_dir: _Path | None = None
    bucket: _Text | None = None
    beam_flags: str | tuple[str, ...] | None = None
    quiet: bool | None = None


_PLAIN_PATHS = ("out", "audio_root", "labels_map", "exclude", "readmit", "reuse_from", "work_dir")
_LISTS = ("sources", "overrides", "ignore", "allow_unused")


class ConfigFile(NamedTuple):
    """What a config file sets. An inline recipe and the overrides are nodes, with their lines."""

    values: dict[str, Any]  # by keyword, with absolute paths
    places: dict[str, str]  # by keyword, such as "nightly.yaml:3"


def parse_config(data: bytes, path: str, problems: list[str]) -> ConfigFile:
    """Read the file at this absolute path or URL. Check `problems` before using the result."""
    folder, name = posixpath.split(path)
    tree = parse_file(data, name, MAX_DEPTH, problems, kind="config", example="out: shards")
    nodes = _known_keys(tree, problems)
    places = {key: node.location for key, node in nodes.items()}

    recipe, overrides = nodes.get("recipe"), nodes.get("overrides")
    values: dict[str, Any] = {}
    if recipe and isinstance(recipe.value, dict):
        values["recipe"] = _inline_recipe(nodes.pop("recipe"), folder)
    if overrides and isinstance(overrides.value, dict):
        del nodes["overrides"]

    config = validate(Node(nodes, tree.location), problems, Config)
    if config is not None:
        values |= _with_paths_resolved(config.model_dump(exclude_none=True), folder)
        if overrides:
            values["overrides"] = with_absolute_paths(_override_layer(overrides, problems), folder)
    return ConfigFile(values, places)


def _known_keys(tree: Node, problems: list[str]) -> dict[str, Node]:
    """The entries that have a value, by keyword. A key may be spelt as its flag: `max-change`."""
    nodes: dict[str, Node] = {}
    for written, node in tree.entries.items():
        key = written.removeprefix("--").replace("-", "_")
        if key not in Config.model_fields:
            problems.append(f"{node.location}: {quoted(written)} is not a config key.{_hint(key)}")
        elif key in nodes:
            problem = f"{quoted(written)} is given twice, first at {nodes[key].location}."
            problems.append(f"{node.location}: {problem}")
        else:
            nodes[key] = _in_standard_form(key, node)
    return {key: node for key, node in nodes.items() if not node.is_null}


def _hint(key: str) -> str:
    if key in _KEY_OF_FLAG:
        return f" Closest: {quoted(_KEY_OF_FLAG[key])}."
    if key in ("step", "step_version"):
        return " A step is Python code, so pass it to build()."
    nearest = closest(key.lower(), Config.model_fields)
    if key == "extends" or key in Recipe.model_fields:
        return f' It is a key of the recipe, so it goes under "recipe:".{nearest}'
    return nearest or " docs/config.md lists the keys."


def _in_standard_form(key: str, node: Node) -> Node:
    if key == "sources" and node.entries:
        return node.updated(**{split: _as_list(paths) for split, paths in node.entries.items()})
    if key == "columns" and node.entries:  # a role with no value has no column, as in `offset=`
        empty = {
            role: Node("", name.location) for role, name in node.entries.items() if name.is_null
        }
        return node.updated(**empty)
    return _as_list(node) if key in _LISTS and not node.is_null else node


def _as_list(node: Node) -> Node:
    """One value stands for a list of one. It is not divided at commas, which a path may hold."""
    return Node([node], node.location) if isinstance(node.value, str) else node


def _with_paths_resolved(values: dict[str, Any], folder: str) -> dict[str, Any]:
    resolvers: dict[str, Callable[[Any, str], Any]] = {
        **dict.fromkeys(_PLAIN_PATHS, absolute_path),
        "sources": _resolve_sources,
        "recipe": resolve_recipe,
        "source_kind": _resolve_source_kind,
    }
    return {
        key: resolvers[key](value, folder) if key in resolvers else value
        for key, value in values.items()
    }


def _resolve_sources(sources: tuple[str, ...] | dict[str, tuple[str, ...]], folder: str) -> Any:
    if isinstance(sources, dict):
        return {
            split: [absolute_path(path, folder) for path in paths]
            for split, paths in sources.items()
        }
    return [_resolve_source(source, folder) for source in sources]


def _resolve_source(source: str, folder: str) -> str:
    """`SPLIT=PATH`, unless a file really has that name (`date=2026-01-01/clips.csv`)."""
    whole, match = absolute_path(source, folder), NAMED_SOURCE.fullmatch(source)
    if match and not os.path.exists(whole):
        return f"{match[1]}={absolute_path(match[2], folder)}"
    return whole


def _resolve_source_kind(kind: str, folder: str) -> str:
    return absolute_path(kind, folder) if kind.lower().endswith(_DESCRIPTION_SUFFIXES) else kind


def _inline_recipe(recipe: Node, folder: str) -> Node:
    parent = recipe.at("extends")
    if parent and isinstance(parent.value, str) and not parent.is_null:
        recipe = recipe.updated(extends=Node(resolve_recipe(parent.value, folder), parent.location))
    return with_absolute_paths(recipe, folder)


def _override_layer(overrides: Node, problems: list[str]) -> Node:
    """Combine `overrides`, a mapping or a list of KEY=VALUE, as if each entry were a --set."""
    entries: list[tuple[Any, str]]
    if isinstance(overrides.value, list):
        entries = [([item.value], item.location) for item in overrides.value]
    else:
        entries = [({key: node}, node.location) for key, node in overrides.entries.items()]
    layer = Node({}, overrides.location)
    for entry, location in entries:
        mistakes: list[str] = []
        parsed = layers.parse_overrides(entry, mistakes)
        problems.extend(f"{location}: {mistake.removeprefix('--set ')}" for mistake in mistakes)
        layer = layers.overlay(layer, _placed_at(parsed, location))
    return layer


def _placed_at(node: Node, location: str) -> Node:
    """Give the config file's line to the nodes that `parse_overrides` attributes to --set."""
    if not node.location.startswith("--set"):
        return node
    if isinstance(node.value, dict):
        return Node(
            {key: _placed_at(child, location) for key, child in node.value.items()}, location
        )
    if isinstance(node.value, list):
        return Node([_placed_at(item, location) for item in node.value], location)
    return node._replace(location=location)
