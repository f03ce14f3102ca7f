"""--config FILE: read the file, and combine its settings with the flags, which win."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import click

from soundshard import storage
from soundshard.configs import layers
from soundshard.configs.config import ConfigFile, parse_config
from soundshard.configs.document import Node
from soundshard.configs.validation import MappingWithLines, mistakes_error
from soundshard.core.errors import UsageError, printable
from soundshard.pipeline.cli.beam_flags import WithBeamFlags
from soundshard.pipeline.request import Request
from soundshard.pipeline.runners import runner_name

_MAX_CONFIG_BYTES = 16 * 2**20
_ADDED_TO_THE_FILES = ("ignore", "allow_unused", "beam_flags")


def with_config(location: str, flags: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of the build. `flags` holds only those that the command line gave."""
    path = storage.absolute(location)
    config = _read_config(path, flags.get("beam_flags", ()))
    keywords = _combine(config.values, flags)
    from_file = {k: place for k, place in config.places.items() if k in keywords and k not in flags}
    _check_values(keywords, from_file)
    return keywords | {"config_file": path}


def _read_config(path: str, beam_flags: Sequence[str]) -> ConfigFile:
    """`beam_flags` may name the endpoint and the account of the store that holds the file."""
    with storage.for_build(Request(".", ".", beam_flags=beam_flags).storage_settings()):
        entry = storage.stat(path)
        if entry is None:
            raise UsageError(f"--config: there is no file {printable(path)}.")
        if entry.size > _MAX_CONFIG_BYTES:
            limit = f"{_MAX_CONFIG_BYTES >> 20} MiB"
            raise UsageError(f"--config: {printable(path)} is over {limit}, so it is not a config.")
        data = storage.read(path)

    problems: list[str] = []
    config = parse_config(data, path, problems)
    if "beam_flags" in config.values:
        try:
            config.values["beam_flags"] = _parse_beam_flags(config.values["beam_flags"])
        except (click.UsageError, ValueError) as error:
            problems.append(f"{config.places['beam_flags']}: beam_flags: {printable(str(error))}")
    if problems:
        raise mistakes_error("The config", problems)
    return config


def _parse_beam_flags(given: str | Sequence[str]) -> Sequence[str]:
    """Check Beam's flags as on the command line, and give each the form `--name=value`."""
    if isinstance(given, str):
        words = shlex.split(given)
    else:
        words = []
        for item in given:
            name = item.partition("=")[0]
            is_flag_and_value = name.startswith("--") and " " in name  # "--region us-central1"
            words += item.split(maxsplit=1) if is_flag_and_value else [item]
    parser = WithBeamFlags("beam_flags", add_help_option=False)
    flags: Sequence[str] = parser.make_context("beam_flags", words).params["beam_flags"]
    return flags


def _combine(file: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """A flag replaces the file's value, except that a repeatable flag adds to it."""
    cancelled = _cancelled_by(flags)
    file = {key: value for key, value in file.items() if key not in cancelled}
    keywords = {**file, **flags}
    for key in _ADDED_TO_THE_FILES:
        if key in file:
            keywords[key] = (*file[key], *flags.get(key, ()))
    if "columns" in file:
        keywords["columns"] = {**file["columns"], **flags.get("columns", {})}
    # A plain `--num-shards N` is meant for every split, so it replaces all the file's counts.
    if "num_shards" in file and "num_shards" in flags and "*" not in flags["num_shards"]:
        counts = file["num_shards"]
        by_split = counts if isinstance(counts, dict) else {"*": counts}
        keywords["num_shards"] = by_split | flags["num_shards"]
    if "overrides" in file:
        keywords["overrides"] = _with_set_flags(file["overrides"], flags.get("overrides", ()))
    if isinstance(keywords.get("recipe"), Node):
        keywords["recipe"] = MappingWithLines(keywords["recipe"])
    return keywords


def _cancelled_by(flags: Mapping[str, Any]) -> set[str]:
    """The keys of the file that ask for the opposite of a flag.

    `exclude` and `keep_splits` conflict too, but dropping either could do harm, so the run stops.
    """
    is_cancelled = {
        "shuffle": "seed" in flags,
        "seed": flags.get("shuffle") is False,
        "num_shards": "records_per_shard" in flags,
        "records_per_shard": "num_shards" in flags,
        "rebuild": bool(flags.get("reuse_from")),
        "reuse_from": bool(flags.get("rebuild")),
        "bucket": "runner" in flags and runner_name(flags["runner"]) != "dataflow",
    }
    return {key for key, applies in is_cancelled.items() if applies}


def _with_set_flags(file_layer: Node, set_flags: Sequence[str]) -> MappingWithLines:
    problems: list[str] = []
    flag_layer = layers.parse_overrides(set_flags, problems)
    if problems:
        raise mistakes_error("The recipe", problems)
    # As with a recipe's splits: a flag for all splits wins over the file's value for one split.
    return MappingWithLines(
        layers.overlay(layers.unset_in_splits(file_layer, flag_layer), flag_layer)
    )


def _check_values(keywords: Mapping[str, Any], places: Mapping[str, str]) -> None:
    """Apply the rules of `build()`, and name the lines of the file that break one.

    A key is to blame for a problem if the problem goes away without it.
    """
    problem = _first_problem(keywords)
    if problem is None:
        return
    blamed = [
        f"{place}: {key}"
        for key, place in places.items()
        if _first_problem({k: v for k, v in keywords.items() if k != key}) != problem
    ]
    raise UsageError(f"{' and '.join(blamed)}: {problem}" if blamed else problem)


def _first_problem(keywords: Mapping[str, Any]) -> str | None:
    with_required: dict[str, Any] = {"sources": ".", "out": ".", **keywords}
    try:
        runner_name(Request(**with_required).runner)
    except UsageError as error:
        return str(error)
    return None
