"""The JSON reader for sidecars and other tools' files takes what Python and pandas write."""

import math
from typing import Any

import msgspec
import pytest

from soundshard.sources.json_text import decode_json


class Cut(msgspec.Struct):
    start: float
    snr: float | None = None


def test_nan_is_a_missing_value_and_text_is_left_alone():
    text = '{"snr": NaN, "gain": -Infinity, "text": "NaN\tthen"}'
    assert decode_json(text, dict[str, Any]) == {
        "snr": None,
        "gain": -math.inf,
        "text": "NaN\tthen",
    }
    assert decode_json(b'{"start": 1, "snr": NaN}', Cut) == Cut(1.0, None)


@pytest.mark.parametrize(
    "text", ['{"start": 1', '{"start": NaN}', "[1]", '{"start": 1, "x": NaN, "y": "\\ud800"}']
)
def test_faulty_json_raises_one_kind_of_error(text):
    with pytest.raises(msgspec.DecodeError):
        decode_json(text, Cut)
