"""Which column plays which role."""

import functools
import re
import shlex
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from soundshard.core.errors import SoundshardError, UsageError, closest, printable, quoted
from soundshard.sources.corpus import SourceOptions
from soundshard.sources.manifest.table import as_text
from soundshard.sources.manifest.times import TIMES, unit_of

# A role's names in groups, of which the first that the header has wins. Two columns in one group
# are ambiguous. The order of NeMo's keys is NeMo's. Names that the cells must confirm: guesses.py.
_ALIASES = {
    "path": "path > audio_filename > audio_filepath > paths files file filepath audio_path "
    "audio_file wav_path wav_file wav_filename > filename filenames fname > audio wav",
    "id": "id > utt_id utterance_id clip_id audio_id uid",
    "label": "label labels > class classes class_name category tag tags",
    "text": "text > transcript transcription sentence > text_filepath > normalized_text "
    "normalised_text",
    "speaker": "speaker > speaker_id spk spk_id client_id > speaker_name",
    "split": "split > subset partition",
    "channel": "channel",
    "offset": "offset > start start_time begin > offset_ms start_ms start_time_ms",
    "duration": "duration > duration_ms > length",
    "end": "end > end_time stop > end_ms end_time_ms",
    "label_id": "",
    "rows": "",  # not a column: the key of a JSON row under which the real rows are listed
}
ROLES = tuple(_ALIASES)
_SECONDS = re.compile(r"(?<=\w)[\W_]{1,3}(in )?(s|secs?|seconds)\W?$")
FIELD = re.compile(r"\{([^{}]+)\}")
_NAMES_SHOWN = 12

Field = tuple[int, list[str]]  # a column, and the keys that lead into its cell


@functools.lru_cache(maxsize=256)
def column_key(name: str) -> str:
    """What is left of a header without its case, spacing, punctuation and unit of seconds."""
    folded = _SECONDS.sub("", unicodedata.normalize("NFKC", name).casefold().strip())
    return "".join(filter(str.isalnum, folded)) or folded


_GROUPS = {r: [set(map(column_key, g.split())) for g in s.split(">")] for r, s in _ALIASES.items()}
_ROLE_OF = {key: role for role, groups in _GROUPS.items() for group in groups for key in group}


@dataclass(slots=True)
class Columns:
    """Positions in one header."""

    roles: dict[str, int]
    templates: dict[str, list[str | Field]]  # roles whose cell is made from others
    names: dict[str, str]  # of both kinds
    wanted: dict[str, int | None]
    used: set[int]  # by the roles
    units: dict[str, str]
    text_is_a_file: bool
    absent: list[tuple[str, str]]  # the columns that were asked for in vain, and by what

    def cells(self, values: Sequence[Any]) -> dict[str, Any]:
        cells = {}
        for role, index in self.roles.items():  # a comprehension would cost each row a call
            cells[role] = values[index]
        for role, parts in self.templates.items():
            found = [_inside(values, part) for part in parts]
            cells[role] = "".join(map(as_text, found)) if found[1:] else found[0]
        return cells


def _inside(values: Sequence[Any], part: str | Field) -> Any:
    if isinstance(part, str):
        return part
    cell = values[part[0]]
    for key in part[1]:
        cell = {str(n): item for n, item in enumerate(cell)} if isinstance(cell, list) else cell
        cell = cell.get(key) if isinstance(cell, dict) else None
    return cell.strip() if type(cell) is str else cell


def chosen_columns(options: SourceOptions) -> dict[str, str]:
    """--column by role. An empty name says that no column has the role."""
    chosen = {}
    for given, name in options.columns.items():
        if (role := given if given in ROLES else _ROLE_OF.get(column_key(given))) is None:
            raise UsageError(
                f"--column takes ROLE=NAME, and {quoted(given)} is not a role. "
                f"The roles are {', '.join(ROLES)}.{closest(given, ROLES)}"
            )
        chosen[role] = name.strip()
    if chosen.get("path") == "":
        raise UsageError("--column path= needs the name or the number of a column.")
    return chosen


def roles_named(cells: Iterable[str], chosen: Mapping[str, str] = {}) -> set[str]:
    """The roles that a line would give if it were the header."""
    own = {
        column_key(spelling): role
        for role, name in sorted(chosen.items(), key=lambda it: it[0] == "path")
        for field in (name, *FIELD.findall(name))
        for spelling in filter(None, (field, field.partition(".")[0]))
    }
    keys = [column_key(cell) for cell in cells if len(cell) < 200]
    return {role for key in keys if (role := own.get(key) or _ROLE_OF.get(key))}


def assign(header: Sequence[str], options: SourceOptions, name: str) -> Columns:
    """Refuses only what is ambiguous: a row of JSON may lack a key that others have."""
    chosen, roles, templates = chosen_columns(options), {}, {}
    wanted = {column: position(column, header, name) for column in options.wanted_columns}
    absent = [(column, "output.keep_columns") for column, i in wanted.items() if i is None]
    for role, column in ((r, c) for r, c in chosen.items() if c and r != "rows"):
        is_name = column in header or "{" not in column
        pieces = ["", column, ""] if is_name else FIELD.split(column)
        fields = {piece: _field(piece, header, name) for piece in pieces[1::2]}
        parts = [p for n, piece in enumerate(pieces) if (p := fields[piece] if n % 2 else piece)]
        if None in fields.values():
            absent += [(piece, f"--column {role}") for piece in fields if not fields[piece]]
        elif is_name and isinstance(parts[0], tuple) and not parts[0][1]:
            roles[role] = parts[0][0]
        else:  # what follows a time is its unit
            templates[role] = parts[:1] if role in TIMES and isinstance(parts[0], tuple) else parts
    keys = [None if i in roles.values() else column_key(cell) for i, cell in enumerate(header)]
    for role in (role for role in ROLES if role not in chosen):
        groups = ([i for i, key in enumerate(keys) if key in group] for group in _GROUPS[role])
        found = next(filter(None, groups), [])
        if found[1:]:
            raise SoundshardError(
                f"{name}: {shown([header[i] for i in found])} could each be the {role}. Choose by "
                f"name or number: {' or '.join(flags(**{role: i + 1}) for i in found[:3])}."
            )
        if found:
            roles[role] = found[0]
    names = {role: header[i] for role, i in roles.items()} | {r: chosen[r] for r in templates}
    used = {p[0] for parts in templates.values() for p in parts if isinstance(p, tuple)}
    used.update(roles.values())
    units = {role: unit for role in TIMES if (unit := unit_of(names.get(role, "")))}
    is_a_file = column_key(names.get("text", "")) == "textfilepath"
    return Columns(roles, templates, names, wanted, used, units, is_a_file, absent)


def _field(text: str, header: Sequence[str], name: str) -> Field | None:
    """A column, or a way into one, such as `recording.path`."""
    for column, *keys in [text], text.split("."):
        if (index := position(column, header, name)) is not None:
            return index, keys
    return None


def position(column: str, header: Sequence[str], name: str) -> int | None:
    """By exact name, else by loose name, else by number from 1."""
    found = [i for i, cell in enumerate(header) if cell == column]
    found = found or [i for i, cell in enumerate(header) if column_key(cell) == column_key(column)]
    if len(found) > 1:
        raise SoundshardError(
            f"{name}: columns {found[0] + 1} and {found[1] + 1} are both called {quoted(column)}. "
            "Rename one, or give its number to --column."
        )
    is_number = column.isdecimal() and len(column) < 9 and 1 <= int(column) <= len(header)
    return found[0] if found else int(column) - 1 if is_number else None


def shown(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(quoted, names[:_NAMES_SHOWN])) + more


def flags(**columns: object) -> str:
    """--column flags, ready to be pasted into a shell."""
    pairs = (shlex.quote(f"{role}={column}") for role, column in columns.items())
    return printable(" ".join(f"--column {pair}" for pair in pairs))
