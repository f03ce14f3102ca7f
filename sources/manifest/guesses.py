"""Looks at the columns that no standard name and no --column has given a role.

A column whose name and cells agree on a role gets that role. Where several columns could fill a
role, the run stops and shows the choices.
"""

import re
from collections import Counter

from soundshard.core.errors import quoted
from soundshard.sources.manifest import nested
from soundshard.sources.manifest.choices import Choice, flags, offer, offer_for_role
from soundshard.sources.manifest.clues import (
    LIKELY_NAMES,
    TRANSLATION_NAME,
    are_scores,
    are_sentences,
    has_letters,
)
from soundshard.sources.manifest.columns import column_key, shown, standard_role
from soundshard.sources.manifest.ranges import RangeFinder
from soundshard.sources.manifest.roles import Roles
from soundshard.sources.manifest.sample import Sample, plain_text
from soundshard.sources.manifest.table import Table
from soundshard.sources.manifest.texts import is_prose
from soundshard.sources.manifest.times import time_hint
from soundshard.sources.manifest.unused_columns import UnusedColumns
from soundshard.sources.splits import is_split_word

_MOST_REPEATED_IDS = 0.1  # of the first rows. Fewer are faults of single rows, which are rejected


class Guesses:
    """Settles the roles of a table's columns, or raises if it can be read in several ways."""

    def __init__(self, table: Table, sample: Sample) -> None:
        self._table = table
        self._sample = sample
        self.roles = Roles(table, sample)
        self.ranges = RangeFinder(table, sample, self.roles)
        self.unused_columns = UnusedColumns(table, sample, self.roles)
        self._check_path()
        for role in LIKELY_NAMES:
            self._guess_by_name(role)
        self._guess_split()
        self.unused_columns.check_splits()
        self.ranges.assign_roles()
        taken = self.roles.taken
        self.cuts = bool(taken.keys() & {"offset", "end"} or self.roles.chosen.get("duration"))
        self._check_category()
        self.unused_columns.check_targets()
        self._check_ids()
        self._report()

    def _check_path(self) -> None:
        roles, sample = self.roles, self._sample
        column = roles.taken.get("path", "")
        cells = [row[column] for row in sample.rows if column in row]
        if column and not (cells and all(isinstance(cell, list) for cell in cells)):
            self._warn_of_other_items(column)
            return
        if choices := nested.choices_of_audio(sample.rows, self._table.kind):
            problem = "say which column names the audio, with --column path=NAME. Choose:"
            if any("rows=" in choice.flags for choice in choices):
                problem = "the audio is named inside the rows. Choose:"
            raise self._table.error(offer(problem, choices))
        if not column:
            problem = (
                "no column names audio files. Pass --column path=NAME, or make the paths from "
                "cells as in --column 'path=audio/{id}.wav'. The columns are:"
            )
            columns = [Choice(quoted(name), sample.shown(name)) for name in self._table.header]
            raise self._table.error(offer(problem, columns))

    def _warn_of_other_items(self, path: str) -> None:
        """`--column path=files.0` gives right records, but only one from each list."""
        if item := re.match(r"([^{}.]+)\.\d+(\.|$)", path):
            cells = (row.get(item[1]) for row in self._sample.rows)
            if any(isinstance(cell, list) and len(cell) > 1 for cell in cells):
                self._table.warnings.append(
                    f"{self._table.name}: only one item of each {quoted(item[1])} is used. "
                    f"For a row from each item, pass {flags(rows=item[1])} and not {quoted(path)}."
                )

    def _guess_by_name(self, role: str) -> None:
        if not self.roles.is_open(role):
            return
        pattern = LIKELY_NAMES[role]
        named = (name for name in self.roles.spare if re.fullmatch(pattern, column_key(name)))
        found = [name for name in named if self._cells_suit(role, name)]
        if role == "text" and found and TRANSLATION_NAME.fullmatch(column_key(found[0])):
            # Beside another column of sentences, a `target_text` may be the translation.
            others = (name for name in self.roles.spare if name not in (*found, *self.roles.kept))
            found += [name for name in others if are_sentences(self._sample.cells[name])]
        self._take_the_only(role, found)

    def _cells_suit(self, role: str, column: str) -> bool:
        cells = self._sample.cells[column]
        if role == "text":
            return has_letters(cells) and column not in self.roles.kept
        if role == "label_id":
            label = self.roles.taken.get("label", "")
            rows = filter(None, self._sample.rows)
            pairs = {(plain_text(row.get(label)), plain_text(row.get(column))) for row in rows}
            is_one_to_one = len(pairs) == len(dict(pairs)) == len(set(cells))
            return is_one_to_one and all(re.fullmatch(r"[^,]+,\d{1,4}", ",".join(p)) for p in pairs)
        return True

    def _guess_split(self) -> None:
        """A column of words such as `train` and `test` gives the splits, whatever its name."""
        if not self.roles.is_open("split"):
            return
        found = []
        for name in self.roles.spare:
            values = set(self._sample.cells[name])
            # In a sorted table, the first rows all belong to one split.
            may_vary = len(values) > 1 or not self._sample.is_whole_table
            if may_vary and name not in self.roles.kept and all(map(is_split_word, values)):
                found.append(name)
        self._take_the_only("split", found)

    def _take_the_only(self, role: str, columns: list[str]) -> None:
        if len(columns) > 1:
            choices = [self._sample.choice(**{role: name}) for name in columns]
            raise self._table.error(
                offer_for_role(f"{shown(columns)} could each be the {role}", choices, role)
            )
        if columns:
            self.roles.take(role, columns[0])

    def _check_category(self) -> None:
        roles = self.roles
        label = roles.taken.get("label", "")
        is_by_name = "label" not in roles.chosen and column_key(label) == "category"
        if is_by_name and "text" in roles.taken and self.cuts:
            problem = f"beside timed transcripts, {quoted(label)} may only describe the recording"
            raise self._table.error(
                offer_for_role(problem, [self._sample.choice(label=label)], "label")
            )

    def _check_ids(self) -> None:
        """A column such as `audio_id` may name the recording, and not the clip."""
        roles, sample = self.roles, self._sample
        if "id" in roles.chosen or not (column := roles.taken.get("id")):
            return
        split = roles.taken.get("split", "")
        rows = [row for row in sample.rows if plain_text(row.get(column))]
        ids = Counter((plain_text(row.get(split)), plain_text(row[column])) for row in rows)
        if len(rows) - len(ids) <= _MOST_REPEATED_IDS * len(rows):
            return
        if len({tuple(map(plain_text, row.values())) for row in rows}) == len(ids):
            return  # whole rows are repeated
        unique = [name for name in roles.unused if self._could_be_ids(name, len(rows))]
        if column_key(column) == "id" and not unique:
            return
        choices = [sample.choice(id=name) for name in unique]
        choices.append(Choice(flags(id=""), "to make ids from the paths and times"))
        repeats = Choice(f"{flags(id=column)} --keep-repeats", "to number the repeats")
        example = quoted(ids.most_common(1)[0][0][1])
        problem = f"{quoted(column)} would give the ids, but values such as {example} repeat."
        raise self._table.error(offer(f"{problem} Choose:", choices, repeats))

    def _could_be_ids(self, column: str, count: int) -> bool:
        cells = self._sample.cells[column]
        is_unique = len(set(cells)) == len(cells) >= count
        is_other = time_hint(column) or are_scores(cells) or any(map(is_prose, cells))
        return is_unique and not is_other

    def _report(self) -> None:
        roles, table = self.roles, self._table
        renamed = [
            f"{quoted(name)} as {role}"
            for role, name in roles.taken.items()
            if column_key(name) not in (role, f"{role}s")
        ]
        if renamed:
            table.note(f"read {', '.join(renamed)}.")
        if unused := [name for name in roles.unused if name not in roles.kept]:
            remedy = "--column ROLE=NAME gives a column a role, and output.keep_columns stores it."
            table.note(f"not used: {shown(unused)}. {remedy}")
        if "duration" in roles.taken and not self.cuts:
            remedy = f"To cut files to it, pass {flags(duration=roles.taken['duration'])}."
            table.note(f"a duration without an offset only describes the file. {remedy}")
        table.roles = self._settled_roles()

    def _settled_roles(self) -> dict[str, str]:
        """The roles as --column takes them, so that passing them back gives the same rows."""
        header, settled = self._table.header, {}
        named_roles = Counter(map(standard_role, header))
        for role, name in self.roles.taken.items():
            if role == "duration" and not self.cuts:
                continue  # naming it would cut the files
            if named_roles[role] > 1 and self._table.kind.startswith("json"):
                continue  # each row of JSON uses the first of these keys that it has
            if role != "text" or not self.roles.chosen.get("text_file"):
                settled[role] = name
        return self._table.roles | settled | self.roles.settings


def may_matter(column: str) -> bool:
    """Whether a column is worth reading, by its name alone."""
    names = "|".join(["set", *LIKELY_NAMES.values()])
    return bool(time_hint(column) or re.fullmatch(names, column_key(column)))
