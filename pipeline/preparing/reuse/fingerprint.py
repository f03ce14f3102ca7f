"""A row's fingerprint: a hash of everything that affects its records, except the file's bytes."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import xxhash

from soundshard.configs.recipe import Recipe
from soundshard.core.row import Row
from soundshard.dataset.encoding.stage_versions import differences, versions, versions_for_recipe
from soundshard.dataset.encoding.targets import Targets
from soundshard.dataset.published import Published
from soundshard.dataset.records.layouts import LAYOUTS
from soundshard.pipeline.preparing.target_ids import TargetIds
from soundshard.processing import features

# Labels and tokens are hashed as each row's own ids, so a new label changes no other fingerprint.
# The filter and the limits only decide whether there is a record.
_KEYS_NOT_HASHED: dict[str, Any] = {
    **dict.fromkeys(("name", "description", "labels", "shards", "rename_splits", "splits"), True),
    **dict.fromkeys(("filter", "limits"), True),
    "text": {"vocabulary", "symbols"},
    "output": {"compression"},
}


class Fingerprinter:
    """Computes the fingerprints of one split's rows.

    A call raises DropError if the row's labels or text cannot be encoded.
    """

    def __init__(
        self, split: str, recipe: Recipe, target_ids: TargetIds, step_version: str | None, run: str
    ) -> None:
        self._targets = Targets(recipe, target_ids.label_map, target_ids.vocabulary(split))
        self._columns = recipe.output.keep_columns
        self._has_step = step_version is not None
        is_multi_hot = "labels" in LAYOUTS[recipe.output.layout].needs
        self._common = _digest(
            versions_for_recipe(versions(), recipe),
            _hashed_settings(recipe),
            self._targets.classes if is_multi_hot else None,
            None if features.is_reusable(recipe.features) else run,
            # A step sees the split, and may give a clip any label or text.
            self._has_step
            and (step_version, split, target_ids.label_map, target_ids.vocabulary(split)),
        )

    def __call__(self, row: Row) -> str:
        content: tuple[object, ...]
        if self._has_step:  # which also sees the path
            content = row.labels, row.text, row.tokens, row.columns, row.path
        else:
            label_ids = self._targets.label_ids(row.labels)
            label_names = row.labels if label_ids else label_ids  # the index stores the names too
            transcript = self._targets.transcript(row.text, row.tokens)
            kept_cells = None
            if row.columns and self._columns:
                kept_cells = [row.columns.get(name) for name in self._columns]
            content = label_ids, label_names, transcript, kept_cells
        audio = row.size, row.channel, row.offset, row.duration, row.member
        return _digest(self._common, row.id, row.speaker, audio, content)


def why_not_reused(old: Published, recipes: Mapping[str, Recipe], splits: Iterable[str]) -> str:
    """The most likely reason why the records of `old` cannot be reused, as part of a sentence."""
    if old.index is None:
        return "the dataset's index is damaged"
    if old.dataset.is_of_first_release:
        return "an earlier release wrote the dataset, with less in its index. That happens once"
    for split in splits:
        recipe, before = recipes[split], old.dataset.splits.get(split)
        if before is None:
            return f"the split {split} is new"
        then, now = _hashed_settings(Recipe.model_validate(before.recipe)), _hashed_settings(recipe)
        if keys := [key for key in sorted({*then, *now}) if then.get(key) != now.get(key)]:
            return f"the recipe has changed, in {', '.join(keys)}"
        old_versions = versions_for_recipe(old.dataset.versions, recipe)
        if changed := differences(old_versions, versions_for_recipe(versions(), recipe)):
            return f"there is {changed}"
    return "the rows are new, or their files, labels or text have changed, or a step's version"


def _hashed_settings(recipe: Recipe) -> dict[str, Any]:
    """The settings that affect records. Defaults are left out, so adding a key changes no hash."""
    sections = recipe.model_dump(mode="json", exclude=_KEYS_NOT_HASHED, exclude_defaults=True)
    keys = {f"{name}.{k}": v for name, section in sections.items() for k, v in section.items()}
    return keys | {"features.kind": recipe.features and recipe.features.kind}


_encode = msgspec.msgpack.Encoder().encode


def _digest(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(_encode(parts))
