"""What the name of a column, or its cells, say about the role that it may have."""

import re

from soundshard.sources.manifest.columns import column_key, standard_role
from soundshard.sources.manifest.table import names_audio
from soundshard.sources.manifest.texts import is_sentence
from soundshard.sources.manifest.times import number_in, time_hint
from soundshard.sources.splits import is_only_a_split

# Patterns for names without their case and punctuation. The cells must confirm these names.
LIKELY_NAMES = {
    "text": r"(raw|norm\w*|orig\w*|clean\w*|ref\w*|target|tgt|full|gt)?"
    r"(te?xt|transcri\w+|trans|words|wrd|utterance|caption|sentence)(tn|raw|norm\w*|text)?",
    "speaker": r"(speaker|spkr?|talker|reader)(id|idx|label|name|no|code)?",
    "label_id": r"target|(class|label|category)(id|idx|index)",
}
_LABEL_NAME = re.compile(r"(?!speaker|spk)\w*(label|class|classes|categor(y|ies)|target)\w*")
# Beside a text these only describe the clip. Without one, they are probably what it is for.
CLASS_NAME = re.compile(
    r"(emotion|genre|species|intent|scene|instrument|keyword|command)(id|name)?"
)
_NO_CLASS_NAME = re.compile(
    r"\w*(fold|channels|bits?|bitdepth|index|shard|shardid)|(unnamed|num)\w*"
)
TRANSLATION_NAME = re.compile(r"(target|tgt)\w+|trans")
_SPLIT_FLAG_NAME = re.compile(r"(is|in)(train|test|val|valid|validation|dev)|train|test")
_MOST_SPLITS = 20
_FEW_ROWS = 10  # so few that each may have a class of its own


def target_named(key: str) -> str:
    """ "text" or "label" if a column or a nested key is named like one."""
    if standard_role(key) == "text" or re.fullmatch(LIKELY_NAMES["text"], column_key(key)):
        return "text"
    return "label" if _LABEL_NAME.fullmatch(column_key(key)) else ""


def name_splits(values: set[str]) -> bool:
    """Whether these are few, and most are like `train-clean` or `test_1`."""
    return len(values) <= _MOST_SPLITS and 2 * sum(map(is_only_a_split, values)) >= len(values) > 0


def flags_a_split(column: str, values: set[str]) -> bool:
    """Whether a column is like `is_test`, with two values."""
    return len(values) == 2 and _SPLIT_FLAG_NAME.fullmatch(column_key(column)) is not None


def may_number_classes(column: str, cells: list[str]) -> bool:
    if time_hint(column) or _NO_CLASS_NAME.fullmatch(column_key(column)):
        return False
    may_count_rows = len(set(cells)) == len(cells) > _FEW_ROWS
    if may_count_rows:
        return False
    return len(set(cells)) > 1 and all(cell.isdecimal() and len(cell) < 4 for cell in cells)


def are_sentences(cells: list[str]) -> bool:
    return 2 * sum(map(is_sentence, cells)) > len(cells) and not names_audio(cells)


def has_letters(cells: list[str]) -> bool:
    return any(any(map(str.isalpha, cell)) and number_in(cell) is None for cell in cells)


def are_scores(cells: list[str]) -> bool:
    return any((number_in(cell) or 0) % 1 for cell in cells)
