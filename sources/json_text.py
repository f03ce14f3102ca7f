"""Reads JSON as Python's json module and pandas write it, which is not always standard JSON."""

import json
from typing import Any

import msgspec


def decode_json(text: str | bytes, kind: Any = Any) -> Any:
    """The value of one JSON text, as the type `kind`. Raises msgspec.DecodeError.

    `NaN` is a missing value, like `null`. `Infinity` is a float. A string may hold a tab or a line
    feed that is not escaped.
    """
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.ValidationError:
        raise
    except (ValueError, RecursionError):
        pass  # the json module is slower, and takes more
    try:
        value = json.loads(text, parse_constant=_constant, strict=False)
        msgspec.json.encode(value)  # refuses half of a character
    except (ValueError, RecursionError) as error:
        raise msgspec.DecodeError(str(error)) from None
    return msgspec.convert(value, kind)


def _constant(word: str) -> float | None:
    return None if word == "NaN" else float(word)
