"""Make one batch of parsed records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soundshard.dataset.reading.numpy_parse import Values
from soundshard.dataset.reading.options import Scale
from soundshard.dataset.reading.shapes import parsed_shape
from soundshard.dataset.records.schema import Schema

# The keys whose first axis is time. With each go the keys that state its size.
SAMPLE_KEYS = {"audio": ("num_samples", "audio_shape"), "speech": (), "segment": ()}
FRAME_KEYS = {"features": ("features_shape", "seq_len"), "feat": ("shape",)}

_INT16_SCALE = np.float32(1 / 32768)


@dataclass(frozen=True)
class Padder:
    """Stacks records into a batch. It pads arrays, and scales audio and features if asked."""

    schema: Schema
    pad: Mapping[str, Any]  # for every key
    float_audio: bool
    scale: Scale | None

    def __call__(self, records: Sequence[Values]) -> Values:
        batch: Values = {}
        for key, field in self.schema.items():
            values, shape = [record[key] for record in records], parsed_shape(field)
            dtype = object if field.dtype == "string" else field.dtype
            if not shape:
                batch[key] = values if field.dtype == "string" else np.array(values, dtype)
                continue
            batch[key] = self._padded(key, values, [size or 0 for size in shape], dtype)
            if shape[0] is None and f"{key}_length" not in self.schema:
                batch[f"{key}_length"] = np.array([len(value) for value in values], np.int32)
        return batch

    def _padded(
        self, key: str, values: Sequence[NDArray[Any]], least: list[int], dtype: Any
    ) -> NDArray[Any]:
        shape = [max(sizes) for sizes in zip(*(value.shape for value in values), strict=True)]
        batch = np.empty((len(values), *(shape or least)), dtype)
        for row, value in zip(batch, values, strict=True):
            if value.shape[1:] == row.shape[1:]:
                row[len(value) :] = self.pad[key]
            else:
                row[...] = self.pad[key]
            filled = row[tuple(map(slice, value.shape))]
            if key == "audio" and self.float_audio and value.dtype == np.int16:
                np.multiply(value, _INT16_SCALE, out=filled)
            elif key == "features" and self.scale:
                np.divide(value - self.scale.mean, self.scale.deviation, out=filled)
            else:
                filled[...] = value
        return batch


def crop(record: Values, seconds: float, wanted: float, share: float) -> None:
    """Cut a record of `seconds` to `wanted` seconds. `share`, from 0 to 1, says how far in."""
    for key, size_keys in (SAMPLE_KEYS | FRAME_KEYS).items():
        if key not in record or not np.ndim(record[key]):
            continue
        total = len(record[key])
        kept = min(total, max(1, int(total * wanted / seconds + 1e-6)))
        start = int(share * (total - kept + 1))
        record[key] = record[key][start : start + kept]
        for name in record.keys() & size_keys:
            if not np.ndim(record[name]):
                record[name] = np.int64(kept)
            elif record[name].size:
                record[name] = record[name].copy()
                record[name][0] = kept
