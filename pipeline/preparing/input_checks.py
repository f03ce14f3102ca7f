"""What was asked for and had no effect, and what was read and looks like a mistake."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from difflib import SequenceMatcher

from soundshard.configs import layers
from soundshard.configs.loader import shipped_recipes
from soundshard.configs.recipe import Recipe
from soundshard.core.errors import SoundshardError, UsageError, closest, quoted
from soundshard.core.words import count
from soundshard.pipeline.preparing.splits import FEW_KEYS
from soundshard.pipeline.request import Request
from soundshard.sources.manifest.columns import shown

# As R, Excel, pandas, Python and SQL write it. In another case, "none" is a common class.
_WRITTEN_FOR_NO_VALUE = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "None", "null", "NULL"}
_LIKE_NO_VALUE = {word.casefold() for word in _WRITTEN_FOR_NO_VALUE}
_NARROW = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}


def check_flags(request: Request, ignored: Collection[str], kinds: Collection[str]) -> None:
    """`ignored` are the flags that mean nothing to any source."""
    given = {
        "--column": request.columns,
        "--delimiter": request.delimiter,
        "--audio-root": request.audio_root,
    }
    for flag in (flag for flag, value in given.items() if value and flag in ignored):
        raise UsageError(
            f"{flag} has no effect on a source of the kind {' or '.join(kinds)}. Leave it out, or "
            "name the manifest that it is meant for."
        )
    if request.split and all(source.split for source in request.named_sources()):
        raise UsageError(
            "--split has no effect where every source is named SPLIT=SOURCE. "
            "Leave out one or the other."
        )


def absent_splits(
    request: Request, recipe: Recipe, splits: Collection[str], keys: int
) -> Iterator[str]:
    """Warnings, or an error for a split that --set names. --split had `keys` values to deal."""
    there = f"the splits are {', '.join(splits)}"
    if empty := [s for s in request.split or () if recipe.rename_splits.get(s, s) not in splits]:
        by = request.split_by or "id"
        cause = f": there are only {count(keys, by)}" if keys < FEW_KEYS else ""
        yield (
            f"--split gave no row to {' or '.join(empty)}{cause}. Give larger shares, split by "
            "something else, or name a source for each split."
        )
    if request.keep_splits:
        return
    by_flag = layers.parse_overrides(request.overrides, []).at("splits")
    for name in recipe.splits:
        if name not in empty and not any(layers.matching([name], split) for split in splits):
            if by_flag and name in by_flag.entries and not re.search(r"[*?[]", name):
                raise UsageError(
                    f"--set names the split {quoted(name)}, but {there}.{closest(name, splits)}"
                )
            if _is_users_own(name, request):
                problem = f"The recipe has settings for the split {quoted(name)}, but {there}."
                if meant := _probably_meant(name, splits, recipe):
                    raise UsageError(
                        f"{problem} Write {quoted(meant)}, or take those settings out."
                    )
                yield problem


def _is_users_own(split: str, request: Request) -> bool:
    """Shipped recipes have settings for splits that a corpus need not have."""
    if isinstance(request.recipe, Mapping):
        return split in (request.recipe.get("splits") or ())
    return str(request.recipe) not in shipped_recipes()


def _probably_meant(name: str, splits: Collection[str], recipe: Recipe) -> str | None:
    """A split with no settings of its own, of which `name` looks like a misspelling."""
    for split in splits:
        is_alike = SequenceMatcher(None, name.casefold(), split.casefold()).ratio() >= 0.8
        has_same_numbers = re.findall(r"\d+", name) == re.findall(r"\d+", split)
        if is_alike and has_same_numbers and not layers.matching(list(recipe.splits), split):
            return split
    return None


def doubtful_labels(
    labels: Collection[str], published: Collection[str], are_folders: bool
) -> Iterator[str]:
    """Stops at labels that may be mistakes. Gives warnings about those that are merely odd."""
    remedy = "If that is meant, list the classes with --labels-map."
    twins = _twins(labels, _loosely)
    # Such labels can only have been published from a label map, which said that they are meant.
    confirmed = set(_twins(published, without_slips))
    if not confirmed.issuperset(twins):
        raise SoundshardError(
            f"The labels {shown(twins)} would be separate classes. Spell them alike. {remedy}"
        )
    if not are_folders and (missing := sorted(_WRITTEN_FOR_NO_VALUE.intersection(labels))):
        raise SoundshardError(
            f"{shown(missing)} would be a class, but programs write it for a missing value. "
            f"For no label, leave the cell empty. {remedy}"
        )
    if blanks := [label for label in sorted(labels) if label.casefold() in _LIKE_NO_VALUE]:
        yield f"{shown(blanks)} is a class. For no label, leave the cell empty. {remedy}"


def without_slips(name: str) -> str:
    """Without the full stop of an editor's autocorrection, or an input method's wide letters."""
    return re.sub(r"(?<=\w)\.$", "", name.translate(_NARROW))


def _loosely(name: str) -> str:
    plain = " ".join(unicodedata.normalize("NFKC", without_slips(name)).casefold().split())
    return re.sub(r"(?<=\d)\.0+$", "", plain)


def _twins(names: Collection[str], key: Callable[[str], str]) -> list[str]:
    spellings = defaultdict(list)
    for name in sorted(names):
        spellings[key(name)].append(name)
    return [name for alike in spellings.values() if len(alike) > 1 for name in alike]


def renumbered(own: Mapping[str, int], label_map: Mapping[str, int]) -> Iterator[str]:
    for name, number in own.items():
        if label_map[name] != number:
            yield (
                f"The label {quoted(name)} is number {number} in its source, and has the id "
                f"{label_map[name]} here. Published ids stay, and sources must agree: pass "
                "--rebuild, or name the ids with --labels-map."
            )
            return
