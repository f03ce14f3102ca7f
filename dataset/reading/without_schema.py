"""Read a TFRecord file that comes with no schema, and guess what its records hold."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soundshard import storage
from soundshard.configs.recipe import Compression
from soundshard.core.errors import SoundshardError
from soundshard.dataset.reading.display import DisplayRecord
from soundshard.dataset.reading.media import AUDIO_KEYS
from soundshard.dataset.reading.numpy_parse import Values
from soundshard.dataset.reading.sample_rates import stated_rate
from soundshard.dataset.records import framing
from soundshard.dataset.records.compression import decompressed, sniff
from soundshard.dataset.records.parse import NotAnExampleError, Value, parse_example, parse_tensor

_AUDIO_FILES = {b"fLaC": "FLAC", b"RIFF": "WAV", b"OggS": "Ogg"}
_MOST_SAMPLES = 2**28
_FLOATS = {2: np.float16, 4: np.float32, 8: np.float64}


def compression_of(path: str) -> Compression:
    return sniff(storage.read(path, 0, framing.HEADER_BYTES))


def frames_of(path: str) -> Iterator[framing.Frame]:
    with storage.reader(path) as file:
        count = 0
        try:
            for frame in framing.read_frames(decompressed(file, compression_of(path))):
                count += 1
                yield frame
        except framing.DamagedRecordError as error:
            verdict = "is damaged" if count else "is damaged, or is no TFRecord file"
            raise SoundshardError(f"{path} {verdict}: {error}.") from None


def id_of(data: bytes) -> str | None:
    try:
        ids = parse_example(data, ["id"]).features.get("id", [])
    except NotAnExampleError:
        return None
    if not len(ids):
        return None
    return str(ids[0], "utf-8", "surrogateescape") if isinstance(ids, list) else str(ids[0])


class GuessedRecord:
    """The most likely meaning of a record: its `values`, and how each of them is `stored`."""

    def __init__(self, data: bytes) -> None:
        self.values: Values = {}
        self.stored: dict[str, str] = {}
        self._sample_rate: int | None = None
        try:
            self._features, feature_lists = parse_example(data)
        except NotAnExampleError:
            self._features, feature_lists = {}, {}
        for key, value in sorted(self._features.items()):
            self.stored[key], self.values[key] = self._feature(key, value)
        for key, steps in sorted(feature_lists.items()):
            self.stored[key], self.values[key] = self._steps(key, steps)
        if not self.values:
            self.stored["record"], self.values["record"] = "not an Example", _text_or_bytes(data)

    def for_display(self, place: str) -> DisplayRecord:
        return DisplayRecord(place, self.values, self._sample_rate or stated_rate(self.values))

    def _steps(self, key: str, steps: list[Value]) -> tuple[str, Any]:
        if not steps:
            return "feature list", np.empty(0)
        kinds, values = zip(*(self._feature(key, step) for step in steps), strict=True)
        forms = {(type(value), np.shape(value)) for value in values}
        can_stack = len(forms) == 1 and isinstance(values[0], np.ndarray | np.generic)
        return f"feature list of {kinds[0]}", np.stack(values) if can_stack else _objects(values)

    def _feature(self, key: str, value: Value) -> tuple[str, Any]:
        if isinstance(value, np.ndarray):
            kind = "int64_list" if value.dtype == np.int64 else "float_list"
            return kind, value[0] if len(value) == 1 else self._shaped(key, value)
        if len(value) == 1:
            return self._bytes(key, bytes(value[0]))
        return "bytes_list", _objects([_text_or_bytes(bytes(piece)) for piece in value])

    def _bytes(self, key: str, data: bytes) -> tuple[str, Any]:
        if data[:4] in _AUDIO_FILES and (samples := self._decode(data)) is not None:
            return _AUDIO_FILES[data[:4]], samples
        if (tensor := _tensor(data)) is not None:
            return "tensor", tensor
        if key in AUDIO_KEYS and (samples := _raw_samples(data)) is not None:
            return "raw", self._shaped(key, samples)
        size = int(np.prod(self._integers(f"{key}_shape") or [0], dtype=object))
        if size > 0 and len(data) % size == 0 and len(data) // size in _FLOATS:
            return "raw", self._shaped(key, np.frombuffer(data, _FLOATS[len(data) // size]))
        return "bytes_list", _text_or_bytes(data)

    def _decode(self, data: bytes) -> NDArray[Any] | None:
        import soundfile

        try:
            with soundfile.SoundFile(io.BytesIO(data)) as file:
                if file.frames * file.channels > _MOST_SAMPLES:
                    return None
                samples: NDArray[Any] = file.read(
                    dtype="int16" if file.subtype == "PCM_16" else "float32"
                )
                self._sample_rate = file.samplerate
        except soundfile.LibsndfileError:
            return None
        return samples

    def _shaped(self, key: str, flat: NDArray[Any]) -> NDArray[Any]:
        """Reshape an array, if a key such as `KEY_shape`, `shape` or `seq_len` gives its size."""
        shapes = [self._integers(f"{key}_shape")]
        if flat.dtype.kind == "f" and key not in AUDIO_KEYS:
            shapes += [self._integers("shape"), [*self._integers("seq_len"), -1]]
        for shape in filter(None, shapes):
            with contextlib.suppress(ValueError):
                return flat.reshape(shape)
        return flat

    def _integers(self, key: str) -> list[int]:
        value = self._features.get(key)
        if isinstance(value, np.ndarray) and value.dtype == np.int64:
            return [int(number) for number in value]
        return []


def _tensor(data: bytes) -> NDArray[Any] | None:
    try:
        return parse_tensor(memoryview(data)) if data.startswith(b"\x08") else None
    except NotAnExampleError:
        return None


def _raw_samples(data: bytes) -> NDArray[Any] | None:
    """Raw audio as float32 or int16. Read as floats, int16 gives huge, tiny or NaN values."""
    if len(data) % 2 or (isinstance(_text_or_bytes(data), str) and len(data) < 1024):
        return None
    if len(data) % 4 == 0:
        floats = np.frombuffer(data, np.float32)
        if np.isfinite(floats).all() and 1e-12 < np.abs(floats).max() < 1e6:
            return floats
    return np.frombuffer(data, np.int16)


def _text_or_bytes(data: bytes) -> str | bytes:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return data
    return data if "\0" in text else text


def _objects(values: Sequence[Any]) -> NDArray[Any]:
    return np.fromiter(values, object, len(values))
