"""A row's fingerprint: a hash of everything that shapes its records, but for its file's bytes."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import xxhash

from soundshard.configs.recipe import Recipe
from soundshard.core.row import Row
from soundshard.dataset.encoding.targets import Targets
from soundshard.dataset.encoding.versions import differences, shaping, versions
from soundshard.dataset.published import Published
from soundshard.dataset.records.layouts import LAYOUTS
from soundshard.pipeline.preparing.codebook import Codebook
from soundshard.processing import features

# Labels and tokens enter as each row's own ids, so a map that grows disturbs no other row.
# The filter and the limits only decide whether there is a record.
_NOT_SHAPING: dict[str, Any] = {
    **dict.fromkeys(("name", "description", "labels", "shards", "rename_splits", "splits"), True),
    **dict.fromkeys(("filter", "limits"), True),
    "text": {"vocabulary", "symbols"},
    "output": {"compression"},
}


class Fingerprinter:
    """For the rows of one split. Raises DropError where labels or text rule a row out."""

    def __init__(
        self, split: str, recipe: Recipe, codebook: Codebook, step_version: str | None, run: str
    ) -> None:
        self._targets = Targets(recipe, codebook.label_map, codebook.vocabulary(split))
        self._columns = recipe.output.keep_columns
        self._has_step = step_version is not None
        is_multi_hot = "labels" in LAYOUTS[recipe.output.layout].needs
        self._common = _digest(
            shaping(versions(), recipe),
            _shaping_keys(recipe),
            self._targets.classes if is_multi_hot else None,
            None if features.is_reusable(recipe.features) else run,
            # A step sees the split, and may give a clip any label or text.
            self._has_step
            and (step_version, split, codebook.label_map, codebook.vocabulary(split)),
        )

    def __call__(self, row: Row) -> str:
        content: tuple[object, ...]
        if self._has_step:  # which also sees the path
            content = row.labels, row.text, row.tokens, row.columns, row.path
        else:
            content = (
                (ids := self._targets.label_ids(row.labels)),
                ids and row.labels,  # the index has their names
                self._targets.transcript(row.text, row.tokens),
                [row.columns.get(name) for name in self._columns]
                if row.columns and self._columns
                else None,
            )
        audio = row.size, row.channel, row.offset, row.duration, row.member
        return _digest(self._common, row.id, row.speaker, audio, content)


def why_not_reused(old: Published, recipes: Mapping[str, Recipe], splits: Iterable[str]) -> str:
    if old.index is None:
        return "the dataset's index is damaged"
    if old.dataset.is_of_first_release:
        return "an earlier release wrote the dataset, with less in its index. That happens once"
    for split in splits:
        recipe, before = recipes[split], old.dataset.splits.get(split)
        if before is None:
            return f"the split {split} is new"
        then, now = _shaping_keys(Recipe.model_validate(before.recipe)), _shaping_keys(recipe)
        if keys := [key for key in sorted({*then, *now}) if then.get(key) != now.get(key)]:
            return f"the recipe has changed, in {', '.join(keys)}"
        if changed := differences(
            *(shaping(one, recipe) for one in (old.dataset.versions, versions()))
        ):
            return f"there is {changed}"
    return "the rows are new, or their files, labels or text have changed, or a step's version"


def _shaping_keys(recipe: Recipe) -> dict[str, Any]:
    """Without defaults, so that a release with a new key disturbs no row."""
    sections = recipe.model_dump(mode="json", exclude=_NOT_SHAPING, exclude_defaults=True)
    keys = {f"{name}.{k}": v for name, section in sections.items() for k, v in section.items()}
    return keys | {"features.kind": recipe.features and recipe.features.kind}


_encode = msgspec.msgpack.Encoder().encode


def _digest(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(_encode(parts))
