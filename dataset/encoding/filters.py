"""Apply a recipe's `filter`. It reads only the index, so reused records need no decoding."""

from collections.abc import Callable, Iterable
from typing import Any

from soundshard.configs.expression import KEPT, Expression
from soundshard.configs.recipe import Recipe
from soundshard.core.drops import Drop, filtered
from soundshard.core.errors import quoted
from soundshard.core.row import Row
from soundshard.dataset.encoding.targets import stores_text
from soundshard.dataset.record import Record
from soundshard.dataset.records.layouts import LAYOUTS
from soundshard.processing.length import judge_length
from soundshard.processing.text import normalizer


def record_filter(recipe: Recipe) -> Callable[[Record], Drop | None]:
    """A function that tells why a record is filtered, or gives None if it is kept.

    It applies every key except `duplicates`, which depends on the other records.
    """
    bounds, where = recipe.filter, recipe.where()

    def verdict(record: Record) -> Drop | None:
        drop = (
            judge_length(bounds, record.unfitted_seconds)
            or _too_many("tokens", record.tokens, bounds.max_tokens)
            or _too_many("frames", record.frames, bounds.max_frames)
        )
        if drop or where is None:
            return drop
        values = {name: getattr(record, name) for name in where.names if not name.startswith(KEPT)}
        return _judge_values(where, values | _kept_column_values(where.names, record.columns))

    return verdict


def row_filter(recipe: Recipe) -> Callable[[Row], Drop | None]:
    """A function that filters a row before it is decoded, if the row alone decides that.

    It drops a row only if `record_filter` would drop all its records, whatever the audio holds. Do
    not use it before a user's step, because the step may change the values.
    """
    where = recipe.where()
    if where is None:
        return lambda row: None
    normalize = normalizer(recipe.text)
    has_labels, has_text = LAYOUTS[recipe.output.layout].stores_labels, stores_text(recipe)
    keeps_ids = not (
        recipe.output.layout == "segments" or recipe.fit.cuts or recipe.augment.applies
    )

    def verdict(row: Row) -> Drop | None:
        text = None
        if has_text and row.text is not None and row.tokens is None:
            text = normalize(row.text)
        values = {
            "text": text,
            "characters": None if text is None else len(text),
            "label_names": row.labels if has_labels else (),
            "speaker": row.speaker,
            "path": row.path,
            "source": row.source,
            "channel": row.channel,
            **_kept_column_values(where.names, row.columns),
        }
        return _judge_values(where, values | {"id": row.id} if keeps_ids else values)

    return verdict


def _too_many(things: str, count: int | None, most: int | None) -> Drop | None:
    if count is None or most is None or count <= most:
        return None
    return filtered(f"too_many_{things}", f"{count:,} {things}; filter.max_{things} is {most:,}.")


def _kept_column_values(
    names: Iterable[str], columns: dict[str, str] | None
) -> dict[str, str | None]:
    return {n: (columns or {}).get(n.removeprefix(KEPT)) for n in names if n.startswith(KEPT)}


def _judge_values(where: Expression, values: dict[str, Any]) -> Drop | None:
    if where.holds(values) is not False:
        return None
    facts = (f"{n.removeprefix(KEPT)} is {_shown(values[n])}" for n in where.names if n in values)
    return filtered("where", f"filter.where does not hold: {', '.join(facts) or 'it never does'}.")


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    if value is None:
        return "missing"
    return quoted(value) if isinstance(value, str) else f"{value:.6g}"
