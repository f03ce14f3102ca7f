"""The values of --source-kind, and the description that each stands for."""

import dataclasses
import re
from typing import NamedTuple

from soundshard import storage
from soundshard.configs.description import (
    SHIPPED_NAMES,
    Description,
    parse_description,
    shipped_description,
)
from soundshard.core.errors import UsageError, closest, quoted
from soundshard.sources import stored_dataset, tools
from soundshard.sources.corpus import SourceOptions
from soundshard.sources.folders.layouts import LAYOUTS
from soundshard.sources.lines import file_name
from soundshard.sources.manifest.columns import chosen_columns

# What a description's `layout` can name.
READERS = ("manifest", *LAYOUTS, *tools.KINDS, stored_dataset.KIND)
KINDS = tuple(dict.fromkeys((*READERS, *SHIPPED_NAMES)))

_LARGEST_DESCRIPTION = 2**20
_FILE_PATTERN = re.compile(r"\}.*\.\w+$")  # a field and then a suffix, as in txt/{name}.lab


class Kind(NamedTuple):
    """A description, with the name by which messages call it."""

    name: str
    description: Description


def shipped_kind(name: str) -> Kind:
    return Kind(name, shipped_description(name))


def chosen_kind(choice: str) -> Kind:
    """The kind that --source-kind names: one of ours, or a file."""
    if choice in KINDS:
        return shipped_kind(choice)
    if not choice.lower().endswith((".yaml", ".yml", ".json")):
        choices = f"{', '.join(KINDS)}, or a description's .yaml file.{closest(choice, KINDS)}"
        raise UsageError(f"--source-kind {quoted(choice)} is not one of {choices}")
    path = storage.absolute(choice)
    entry = storage.stat(path)
    if not entry or entry.size > _LARGEST_DESCRIPTION:
        raise UsageError(f"--source-kind: {path} is absent, or is over 1 MiB.")
    description = parse_description(storage.read(path), file_name(path))
    if not (layout := description.layout):
        return Kind(choice, description)
    if layout not in READERS:
        raise UsageError(
            f"{file_name(path)}: the layout {quoted(layout)} is not one of "
            f"{', '.join(READERS)}.{closest(layout, READERS)}"
        )
    # Keys that the file leaves out are those that we ship for the layout.
    given = {key: getattr(description, key) for key in description.model_fields_set}
    return Kind(layout, shipped_description(layout).model_copy(update=given))


def with_flags(description: Description, options: SourceOptions) -> Description:
    """The description with the user's flags, which overrule its own keys."""
    flags = chosen_columns(options)
    own = {role: column or "" for role, column in description.columns.items()}
    own = chosen_columns(options.with_columns(own))
    changes: dict[str, object] = {}
    if "label" in flags:  # other labels have other ids
        own.pop("label_id", None)
        changes["classes"] = ()
    if description.table and "path" in flags:
        changes["audio"] = ""
    elif not description.layout and is_path_pattern(flags.get("path", "")):
        changes["audio"] = flags.pop("path")
        if _FILE_PATTERN.search(flags.get("text", "")):
            changes["transcript"] = flags.pop("text")
    if any(f"{role}=" in description.note for role in flags):  # its advice is being followed
        changes["note"] = ""
    changes["columns"] = own | flags
    changes["ignore"] = tuple(dict.fromkeys((*description.ignore, *options.ignore)))
    changes["may_be_unused"] = (*description.may_be_unused, *options.allow_unused)
    changes["encoding"] = options.encoding or description.encoding
    changes["delimiter"] = options.delimiter or description.delimiter
    return description.model_copy(update=changes)


def is_path_pattern(column: str) -> bool:
    """For a folder without a table, `--column path=` gives the pattern of the audio files."""
    return "{" in column or "*" in column


def reader_options(description: Description, options: SourceOptions) -> SourceOptions:
    """The options for a reader, from a description that has the user's flags already."""
    return dataclasses.replace(
        options,
        columns={role: column or "" for role, column in description.columns.items()},
        encoding=description.encoding,
        delimiter=description.delimiter,
    )


def misfit_error(location: str, kind: str, needs: str) -> UsageError:
    problem = f"{location} does not fit --source-kind {kind}, which needs {needs}."
    return UsageError(f"{problem} Name another source, or leave the flag out.")
