"""Advice for a table without a header: each column is shown with the roles that it could have."""

import itertools
import re
from collections.abc import Sequence

from soundshard.sources.manifest.choices import Choice, flags, offer, some_cells
from soundshard.sources.manifest.table import names_audio
from soundshard.sources.manifest.texts import is_sentence

TIME = re.compile(r"\d+[.:][\d.:]+")

Cells = tuple[str, ...]


def number_the_columns(rows: Sequence[Cells]) -> str:
    problem = f"no header says what the {len(rows[0])} columns hold."
    return offer(
        f"{problem} Add one, or pass a flag for each column that you want:", _choices(rows)
    )


def text_or_label(rows: Sequence[Cells]) -> str:
    """For lines such as `a.wav|dog`."""
    cells = some_cells(row[-1] for row in rows if len(row) > 1)
    choices = [Choice(flags(path=1, **{role: 2}), cells) for role in ("label", "text", "speaker")]
    return offer("no header says what the second column holds. Add one, or choose:", choices)


def divided_by_spaces(lines: Sequence[str]) -> str:
    """For lines such as `S_1 U_1 bonafide`, or `a.wav and then a sentence`."""
    rows = [tuple(line.strip().split(" ")) for line in lines]
    if len(set(map(len, rows))) > 1:  # the words of a sentence are no columns
        last = next((n for n, cell in enumerate(rows[0], 1) if names_audio([cell])), 1)
        rows = [tuple(line.strip().split(" ", last)) for line in lines]
    problem = (
        "only spaces divide the lines. Name the separator with --delimiter ' '. "
        "Unless the first line is a header, also pass a flag for each column that you want:"
    )
    whole_lines = Choice(flags(path=1), "without --delimiter, if each line is one path")
    return offer(problem, _choices(rows), None if names_audio(rows[-1]) else whole_lines)


def _choices(rows: Sequence[Cells]) -> list[Choice]:
    columns = [list(filter(None, cells)) for cells in itertools.zip_longest(*rows)]
    has_audio = any(map(names_audio, columns))
    choices = []
    for number, cells in enumerate(columns, 1):
        roles = _possible_roles(cells, has_audio)
        either = " or ".join(flags(**{role: number}) for role in roles)
        choices.append(Choice(either, some_cells(cells)))
    return choices


def _possible_roles(cells: list[str], has_audio: bool) -> list[str]:
    if names_audio(cells):
        return ["path"]
    if cells and all(map(TIME.fullmatch, cells)):
        return ["offset", "end", "duration"]
    if cells and 2 * sum(map(is_sentence, cells)) >= len(cells):
        return ["text"]
    may_be_paths = not has_audio and len(set(cells)) == len(cells)
    return ["path", "label", "speaker"] if may_be_paths else ["label", "speaker", "text"]
