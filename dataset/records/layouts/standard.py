"""The default layout: audio, features or both, with the row's labels, text and arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soundshard.configs.recipe import Fit
from soundshard.core.drops import reject
from soundshard.dataset.records.builder import RecordBuilder
from soundshard.dataset.records.layouts.base import Layout, RecordContent
from soundshard.dataset.records.schema import Shape


def _build(content: RecordContent) -> Iterator[RecordBuilder]:
    clip = content.clip
    record = RecordBuilder(clip.id)
    if clip.samples is not None:
        record.integer("sample_rate", clip.sample_rate)
        record.integer("num_samples", len(clip.samples))
        if content.recipe.output.audio != "none":
            _add_audio(record, content)
    if clip.features is not None:
        _add_features(record, content)
    if content.label_ids:
        record.integers("label", content.label_ids)
    if content.text is not None:
        record.text("text", content.text)
    if content.tokens is not None:
        record.integers("tokens", content.tokens)
    if clip.speaker is not None:
        record.text("speaker", clip.speaker)
    for name, array in clip.arrays.items():
        record.array(name, np.asarray(array))
    if content.recipe.features and "features" in clip.arrays:
        _check_type(record.schema["features"].dtype, content.recipe.output.features)
    yield record


def _add_audio(record: RecordBuilder, content: RecordContent) -> None:
    samples, recipe = content.samples(), content.recipe
    actual: tuple[int, ...] = samples.shape
    shape_key = None
    if recipe.audio.channels == "native" or samples.ndim > 1:
        actual, shape_key = (len(samples), samples.size // len(samples)), "audio_shape"
        record.shape(shape_key, actual)
    shape = _schema_shape(actual, recipe.fit)
    if recipe.output.audio == "flac":
        record.flac("audio", content.flac(), shape, shape_key)
    else:
        values = content.pcm16() if recipe.output.audio == "int16" else samples
        record.raw("audio", values, shape, shape_key)


def _add_features(record: RecordBuilder, content: RecordContent) -> None:
    features: NDArray[Any] = content.features()
    if content.recipe.output.features == "float16":
        if np.abs(features).max(initial=0) > np.finfo(np.float16).max:
            raise reject(
                "non_finite", "The features overflow float16. Set output.features=float32."
            )
        features = features.astype(np.float16)
    shape = _schema_shape(features.shape, content.recipe.fit)
    record.raw("features", features, shape, "features_shape")
    record.shape("features_shape", features.shape)


def _check_type(given: str, wanted: str) -> None:
    """An array named "features" must have the recipe's type, since the statistics assume that."""
    if given != wanted:
        raise reject(
            "bad_array",
            f'The array "features" is {given}, and this recipe\'s features are {wanted}. '
            "To store arrays as they are, pass --recipe waveform.",
        )


def _schema_shape(shape: tuple[int, ...], fit: Fit) -> Shape:
    """The length is part of the schema only where the recipe makes all clips equally long."""
    return (None, *shape[1:]) if "keep" in (fit.short, fit.long) else shape


LAYOUT = Layout(_build, stores_labels=True, stores_text=True)
