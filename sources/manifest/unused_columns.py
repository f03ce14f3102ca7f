"""Stops the run if a column without a role may hold a split, a label or a text."""

import re

from soundshard.core.errors import quoted
from soundshard.sources.manifest.choices import Choice, flags, offer_for_role, some_cells
from soundshard.sources.manifest.clues import (
    CLASS_NAME,
    LIKELY_NAMES,
    are_scores,
    are_sentences,
    flags_a_split,
    has_letters,
    may_number_classes,
    name_splits,
    target_named,
)
from soundshard.sources.manifest.columns import column_key, standard_role
from soundshard.sources.manifest.roles import Roles
from soundshard.sources.manifest.sample import Sample, plain_text
from soundshard.sources.manifest.table import Table, names_audio
from soundshard.sources.manifest.times import time_role
from soundshard.sources.splits import is_only_a_split, is_split_word, split_word_in


class UnusedColumns:
    """Judges the columns that are left once the guesses are made. It gives none of them a role.

    In a sorted table, the first rows may not show what a column holds. Such a column
    `is_undecided`, and its later cells are passed to `roles_shown_by`.
    """

    def __init__(self, table: Table, sample: Sample, roles: Roles) -> None:
        self._table = table
        self._sample = sample
        self._roles = roles

    def check_splits(self) -> None:
        """Stop at a column that tells test rows from others, but not by the plain words."""
        if not self._may_lack_splits():
            return
        choices = []
        for name in self._roles.spare:
            values = set(self._sample.cells[name])
            are_splits = name_splits(values) and len(set(map(split_word_in, values))) > 1
            is_free = name not in self._roles.kept and name not in self._table.added_columns
            if is_free and (are_splits or flags_a_split(name, values)):
                choices.append(self._sample.choice(split=name))
        if choices:
            problem = "all rows would go into train, but a column may hold their splits"
            raise self._table.error(offer_for_role(problem, choices, "split"))

    def check_targets(self) -> None:
        """Stop if the records would lack a label or a text that a column may hold."""
        roles = self._roles
        if not self._may_lack_labels():
            return
        free = [
            column
            for column in roles.unused
            if column not in (*roles.kept, *self._table.added_columns) and not standard_role(column)
        ]
        unused: dict[str, list[str]] = {}
        for column in free:
            unused |= self._sample.nested_cells(column)
        choices = []
        for name, cells in unused.items():
            for role in self._possible_roles(name, cells, is_only_column=len(unused) == 1):
                choices.append(Choice(flags(**{role: name}), some_cells(cells)))
        if roles.is_open("text", "rows"):  # `--column rows=` says that the lists are not wanted
            for column in free:
                choices += self._choices_in_list(column)
        if choices:
            lacking = "no label" if "text" in roles.taken else "no text and no label"
            problem = f"the records would have {lacking}, but a column may hold them"
            raise self._table.error(offer_for_role(problem, choices, "label"))

    def _choices_in_list(self, column: str) -> list[Choice]:
        """For a column that lists objects with a text or a label, as `[{"text": "…"}]` does."""
        lists = self._sample.listed_objects(column)
        items = [item for objects in lists for item in objects]
        choices = []
        for key in dict.fromkeys(key for item in items for key in item):
            if not (role := target_named(key)):
                continue
            cells = some_cells(plain_text(item.get(key)) for item in items)
            if self._table.kind.startswith("json"):
                choices.append(Choice(flags(rows=column, **{role: key}), cells))
            elif len(items) == len(lists):
                choices.append(Choice(flags(**{role: f"{column}.0.{key}"}), cells))
            else:  # the first item alone would not be what the whole clip says
                remedy = "A clip has several, so list them as the rows of a JSON manifest."
                choices.append(Choice(quoted(column), f"{cells}. {remedy}"))
        return choices

    def _possible_roles(self, name: str, cells: list[str], is_only_column: bool) -> list[str]:
        """What a column may be, in a table that has no label."""
        last_key = name.rpartition(".")[2]
        if target_named(last_key) == "label" and not are_scores(cells):
            return ["label"]
        if not self._roles.is_open("text") or names_audio(cells):
            return []
        is_repeated = 2 * len(set(cells)) <= len(cells)
        if are_sentences(cells):
            return ["text", "label"] if is_repeated else ["text"]
        if target_named(last_key) == "text" and has_letters(cells):
            return ["text"]
        if CLASS_NAME.fullmatch(column_key(last_key)) and not are_scores(cells):
            return ["label"]
        # Known formats have columns of their own, and speakers are a target too.
        if not self._table.is_users_own or "speaker" in self._roles.taken:
            return []
        are_classes = is_repeated and len(set(cells)) > 1
        if not has_letters(cells):
            may_be_ids = (are_classes or is_only_column) and may_number_classes(last_key, cells)
            return ["label", "speaker"] if may_be_ids else []
        if all(map(is_split_word, cells)):
            return []
        are_codes = not is_repeated and all(re.search(r"[\d/]", cell) for cell in cells)
        if are_classes or (is_only_column and not are_codes):
            return ["label", "text", "speaker"]
        return []

    def is_undecided(self, column: str) -> bool:
        """Whether the first rows are too much alike in a column to show what it is for."""
        if self._sample.is_whole_table or standard_role(column):
            return False
        if column in self._roles.kept or column in self._table.added_columns:
            return False
        values = set(self._sample.cells.get(column, ()))
        if not values:
            return self._sample.is_empty(column)
        are_one_split = name_splits(values) and len(set(map(split_word_in, values))) == 1
        return len(values) == 1 or are_one_split

    def roles_shown_by(self, column: str, cell: str) -> list[str]:
        """The open roles that an undecided column may have, given a cell after the first rows."""
        first_cells = self._sample.cells.get(column, [])
        if not first_cells and (role := self._role_by_name(column)):
            return [role]
        if self._may_lack_splits() and is_only_a_split(cell):
            first_word = split_word_in(first_cells[0]) if first_cells else "train"
            if split_word_in(cell) != first_word:
                return ["split"]
        if self._may_lack_splits() and flags_a_split(column, {*first_cells, cell}):
            return ["split"]
        if not self._may_lack_labels():
            return []
        return self._possible_roles(column, [*first_cells, cell], is_only_column=False)

    def _role_by_name(self, column: str) -> str:
        roles, role = self._roles, time_role(column)
        if role == "offset" and roles.is_open("offset"):
            return role
        if role == "end" and roles.is_open("end") and roles.chosen.get("offset") != "":
            return role
        named = (
            r for r in ("text", "speaker") if re.fullmatch(LIKELY_NAMES[r], column_key(column))
        )
        return next(filter(roles.is_open, named), "")

    def _may_lack_splits(self) -> bool:
        table = self._table
        return table.is_users_own and table.options.needs_splits and self._roles.is_open("split")

    def _may_lack_labels(self) -> bool:
        return self._roles.is_open("label") and "label_id" not in self._roles.taken
