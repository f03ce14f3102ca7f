"""Build a record and its schema together, so that the two cannot disagree."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soundshard.core.drops import reject
from soundshard.core.errors import quoted
from soundshard.dataset.records import example
from soundshard.dataset.records.schema import Field, Schema, Shape

_TEXT = Field("bytes_list", "string", ())
_INTEGER = Field("int64_list", "int64", ())
_INTEGERS = Field("int64_list", "int64", (None,))


class RecordBuilder:
    """One record under construction. Each method adds a key, and describes it in `schema`."""

    def __init__(self, record_id: str) -> None:
        self.id = record_id
        self.schema: Schema = {}
        self._features: dict[str, example.Message] = {}
        self._feature_lists: dict[str, list[example.Message]] = {}
        self._size = 0
        self.text("id", record_id)  # first, as the released bytes have it

    def text(self, key: str, value: str) -> None:
        self._add(key, _TEXT, example.bytes_feature(example.literal(value.encode())))

    def integer(self, key: str, value: int) -> None:
        self._add(key, _INTEGER, example.integer_feature(value))

    def integers(self, key: str, values: Sequence[int]) -> None:
        self._add(key, _INTEGERS, example.int64_feature(values))

    def shape(self, key: str, shape: tuple[int, ...]) -> None:
        self._add(key, Field("int64_list", "int64", (len(shape),)), example.int64_feature(shape))

    def raw(
        self, key: str, array: NDArray[Any], shape: Shape, shape_key: str | None = None
    ) -> None:
        field = Field("raw", _name(array.dtype), shape, shape_key)
        self._add(key, field, example.bytes_feature(example.raw(array)))

    def raw_steps(self, key: str, steps: NDArray[Any]) -> None:
        """Makes this a SequenceExample, with one step for each row of `steps`."""
        self.schema[key] = Field("raw", _name(steps.dtype), (None, *steps.shape[1:]), sequence=True)
        self._feature_lists[key] = [example.bytes_feature(example.raw(step)) for step in steps]
        self._size += sum(step.size for step in self._feature_lists[key])

    def floats(self, key: str, array: NDArray[Any], shape_key: str | None = None) -> None:
        field = Field("float_list", "float32", (None, *array.shape[1:]), shape_key)
        self._add(key, field, example.float_feature(array))

    def flac(self, key: str, data: bytes, shape: Shape, shape_key: str | None = None) -> None:
        field = Field("flac", "int16", shape, shape_key)
        self._add(key, field, example.bytes_feature(example.literal(data)))

    def tensor(self, key: str, vector: NDArray[Any]) -> None:
        field = Field("tensor", _name(vector.dtype), (None,))
        self._add(key, field, example.bytes_feature(example.tensor(vector)))

    def array(self, key: str, array: NDArray[Any]) -> None:
        """Any array or scalar, with its shape under `KEY_shape` unless it has none."""
        shape = (None, *array.shape[1:]) if array.ndim else ()
        shape_key = f"{key}_shape" if array.ndim else None
        if array.dtype.kind in "US":
            texts = (v if isinstance(v, bytes) else v.encode(errors="replace") for v in array.flat)
            feature = example.bytes_feature(*(example.literal(bytes(text)) for text in texts))
            self._add(key, Field("bytes_list", "string", shape, shape_key), feature)
        elif array.dtype.kind in "biu" and array.ndim == 0:
            feature = example.integer_feature(int(array))
            self._add(key, Field("int64_list", _name(array.dtype), ()), feature)
        elif array.dtype.kind in "biufc":
            if array.dtype.kind in "fc" and not np.isfinite(array).all():
                raise reject("non_finite", f"The array {quoted(key)} holds NaN or infinity.")
            self.raw(key, array, shape, shape_key)
        else:
            raise reject(
                "bad_array",
                f"The array {quoted(key)} is of type {array.dtype}; save numbers or strings.",
            )
        if shape_key:
            self.shape(shape_key, array.shape)

    def size(self) -> int:
        """The size of the values in bytes. It is known before `serialize` copies them."""
        return self._size

    def serialize(self) -> bytes:
        if self._feature_lists:
            return example.sequence_example(self._features, self._feature_lists)
        return example.example(self._features)

    def _add(self, key: str, field: Field, feature: example.Message) -> None:
        if key in self.schema:
            raise reject(
                "key_taken",
                f"The record has a key {quoted(key)} already. Rename the array or column.",
            )
        self.schema[key] = field
        self._features[key] = feature
        self._size += feature.size


@functools.cache  # NumPy computes the name in Python on every call
def _name(dtype: np.dtype[Any]) -> str:
    return dtype.name
