"""A change to a stage's results must raise its number, or reruns would mix old records and new.

When this fails: raise the stage's number in dataset/encoding/stage_versions.py,
and pin the new values here.
"""

import hashlib

import numpy as np
import pytest
import soundfile

from soundshard.configs.loader import for_split, load_recipe
from soundshard.core.row import Row
from soundshard.dataset.encoding.stage_versions import STAGES
from soundshard.dataset.encoding.stages_with_encoder import StagesWithEncoder

STEPS = np.arange(12_000)
SAMPLES = (STEPS * STEPS // 7 % 20_001 - 10_000).astype(np.int16)


@pytest.fixture(scope="module")
def row(tmp_path_factory):
    path = tmp_path_factory.mktemp("pinned") / "clip.wav"
    soundfile.write(path, np.stack([SAMPLES, SAMPLES[::-1] // 2], axis=1), 16_000)
    return Row("clip", str(path), "", "train", labels=("b",), text="Hi", speaker="s")


def clips_and_stages(row, recipe):
    stages = StagesWithEncoder(for_split(load_recipe(recipe), "train"), {"a": 0, "b": 1}, {})
    return [stages.extract_features(c) for c in stages.pad_or_tile(stages.decode(row))], stages


def summed_up(arrays):
    """Floats differ a little between CPUs, so they are pinned by a weighted mean."""
    values = np.concatenate([array.ravel() for array in arrays]).astype(np.float64)
    return len(values), pytest.approx(
        np.average(abs(values), weights=np.arange(len(values)) % 7), rel=1e-4
    )


@pytest.mark.parametrize(
    ("stage", "number", "recipe", "pinned"),
    [
        ("decode", 1, {}, (12000, 0.08342591)),
        ("decode", 1, {"audio": {"sample_rate": 8000, "normalize": "peak"}}, (6000, 0.3206376)),
        ("decode", 1, {"audio": {"trim": True, "normalize": "loudness"}}, (12000, 0.04867002)),
        (
            "fit",
            1,
            {"fit": {"seconds": 2, "short": "tile", "allow_text": True}},
            (32000, 0.08348151),
        ),
        (
            "fit",
            1,
            {"fit": {"seconds": 0.2, "long": "segment", "allow_text": True}},
            (12000, 0.08342591),
        ),
        ("fit", 1, {"augment": {"speed": [0.9, 1.1]}}, (24242, 0.08120598)),
        ("features", 2, "log-mel", (6080, 20.37197)),
        ("features", 2, "kaldi-fbank", (5840, 19.26691)),
        ("features", 2, "whisper", (240000, 0.7970815)),
        ("features", 2, {"features": {"kind": "mfcc"}}, (988, 17.51147)),
    ],
)
def test_a_stage_gives_what_its_number_stands_for(row, stage, number, recipe, pinned):
    clips, _ = clips_and_stages(row, recipe)

    found = summed_up([clip.samples if clip.features is None else clip.features for clip in clips])

    assert (STAGES[stage], found) == (number, pinned)


@pytest.mark.parametrize(
    ("number", "output", "pinned"),
    [
        (1, {}, "6bf036bb7343addd"),
        (1, {"audio": "float32"}, "a38cb56b71ac8e16"),
        (1, {"layout": "segments", "segment_samples": 4000}, "c03ea10f963ac69a"),
    ],
)
def test_encoding_gives_what_its_number_stands_for(row, number, output, pinned):
    (clip,), stages = clips_and_stages(row, {"audio": {"channels": 0}, "output": output})

    data = b"".join(data for _, data in stages.encode(clip).records)

    assert (STAGES["encode"], hashlib.sha256(data).hexdigest()[:16]) == (number, pinned)
