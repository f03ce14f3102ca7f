"""Numbers that a step gives are stored as they are, or the run stops."""

import apache_beam as beam
import numpy as np
import pytest

from soundshard.pipeline import UsageError, build, read


@pytest.mark.parametrize(("stored_as", "code"), [("float16", 2049), ("float32", 2**24 + 1)])
def test_an_integer_feature_that_floats_would_change_stops_the_run(corpus, out, stored_as, code):
    def step(clip):
        clip.features = np.array([[1], [code]])
        return clip

    overrides = {"output.features": stored_as}
    with pytest.raises(UsageError, match=rf"integer {code} .* {stored_as} .* clip\.arrays"):
        build(corpus.manifest, out, step=beam.Map(step), overrides=overrides, limit=1)


def test_integers_in_arrays_and_small_ones_in_features_stay_exact(corpus, out):
    def step(clip):
        clip.features, clip.arrays["codes"] = np.array([[2048]]), np.array([2049, 2**24 + 1])
        return clip

    overrides = {"output.features": "float16"}
    build(corpus.manifest, out, step=beam.Map(step), overrides=overrides, limit=1)

    (record,) = read(out)
    assert (record["features"].tolist(), record["codes"].tolist()) == ([[2048]], [2049, 2**24 + 1])


def test_integer_samples_are_not_stored_as_if_they_were_floats(corpus, out):
    def step(clip):
        clip.samples = (clip.samples * 32768).astype(np.int16)
        return clip

    with pytest.raises(UsageError, match=r"has int16.*divide by 32768"):
        build(corpus.manifest, out, step=beam.Map(step), limit=1)
