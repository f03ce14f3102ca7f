"""A row's fingerprint: a hash of everything that shapes the bytes of its records."""

import functools
import importlib.metadata
from pathlib import Path

import msgspec
import xxhash

from soundshard import transforms
from soundshard.configs.recipe import Recipe
from soundshard.pipeline.preparing.codebook import Codebook
from soundshard.transforms import features
from soundshard.transforms.audio.decode import library_versions
from soundshard.transforms.records.layouts import LAYOUTS
from soundshard.transforms.row import Row
from soundshard.transforms.targets import Targets

# Labels and tokens enter as each row's own ids, so a map that grows disturbs no other row.
_NOT_SHAPING = {
    **dict.fromkeys(("name", "description", "labels", "shards", "rename_splits", "splits"), True),
    "text": {"vocabulary", "symbols"},
    "output": {"compression"},
}
_CODE_NOT_SHAPING = {"sources", "storage", "steps", "work"}


@functools.cache
def versions() -> dict[str, str]:
    """Of our code and of the libraries whose results are stored."""
    return {
        "soundshard": importlib.metadata.version("soundshard"),
        "soundshard-code": _code_digest(),
        **library_versions(),
    }


def _code_digest() -> str:
    """A version number alone would miss an install from a later commit."""
    root, digest = Path(transforms.__file__).parent, xxhash.xxh3_64()
    for path in sorted(root.rglob("*.py")):
        if path.relative_to(root).parts[0] not in _CODE_NOT_SHAPING:
            digest.update(path.read_bytes())
    return digest.hexdigest()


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
            versions(),
            recipe.model_dump(mode="json", exclude=_NOT_SHAPING),  # type: ignore[arg-type]
            self._targets.classes if is_multi_hot else None,
            None if features.is_reusable(recipe.features) else run,
            # A step sees the split, and may give a clip any label or text.
            self._has_step
            and (step_version, split, codebook.label_map, codebook.vocabulary(split)),
        )

    def __call__(self, row: Row) -> str:
        content: tuple[object, ...]
        if self._has_step:
            content = row.labels, row.text, row.tokens, row.columns
        else:
            content = (
                self._targets.label_ids(row.labels),
                self._targets.transcript(row.text, row.tokens),
                [row.columns.get(name) for name in self._columns]
                if row.columns and self._columns
                else None,
            )
        audio = row.path, row.stamp, row.channel, row.offset, row.duration, row.member
        return _digest(self._common, row.id, row.speaker, audio, content)


_encode = msgspec.msgpack.Encoder().encode


def _digest(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(_encode(parts))
