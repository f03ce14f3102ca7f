"""The samples in records that the original scripts wrote."""

import csv
import io
import math
import zlib

import numpy as np
import pytest
import soundfile

from soundshard.configs.recipe import Fit
from soundshard.processing.audio.fit import fit
from soundshard.processing.audio.pcm import to_int16
from soundshard.processing.audio.resample import resample
from tests.processing.audio.files import decoded, sound


def records(folder):
    """Each line of records.tsv with its record."""
    with open(folder / "expected/records.tsv", newline="") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert rows
    for row in rows:
        data = (folder / "expected" / row["file"]).read_bytes()
        file = io.BytesIO(zlib.decompress(data) if "compressed" in row["file"] else data)
        for _ in range(int(row["record"]) + 1):
            length = int.from_bytes(file.read(12)[:8], "little")
            record = file.read(length + 4)[:length]
        yield row, record


@pytest.fixture(scope="module")
def messages():
    import tensorflow as tf

    return tf.train


def test_tiling_and_rounding_give_the_samples_of_audax(golden, messages):
    for row, record in records(golden / "audax"):
        feature = messages.Example.FromString(record).features.feature["audio"]
        expected, _ = soundfile.read(io.BytesIO(feature.bytes_list.value[0]), dtype="int16")
        settings = Fit(seconds=2.5, short="tile")
        if row["file"].startswith("train"):
            settings = Fit(seconds=1, short="tile", long="crop")
        audio = decoded(golden / "audax/input" / row["source"])
        [(_, samples)] = fit(audio.samples, audio.sample_rate, settings)
        assert np.array_equal(to_int16(samples), expected), row


@pytest.mark.parametrize(
    ("name", "seconds", "tolerance"), [("scd", 1, 1e-5), ("dcs", 10, 1e-5), ("mtt", 29, 2e-4)]
)
def test_kaiser_best_and_stretch_give_the_samples_of_samplecnn(
    golden, messages, name, seconds, tolerance
):
    folder = golden / f"samplecnn-{name}"
    settings = {
        "first_seconds": seconds,
        "channels": "mono",
        "sample_rate": 22_050,
        "resampler": "kaiser_best",
    }
    clips = {}
    for row, record in records(folder):
        if row["segment"] == "all":
            lists = messages.SequenceExample.FromString(record).feature_lists.feature_list
            index, features = 0, lists["segments"].feature
        else:
            index = int(row["segment"])
            features = [messages.Example.FromString(record).features.feature["segment"]]
        expected = np.frombuffer(b"".join(f.bytes_list.value[0] for f in features), "<f4")
        if row["source"] not in clips:
            audio = decoded(folder / "input" / row["source"], settings)
            [(_, clips[row["source"]])] = fit(
                audio.samples, 22_050, Fit(seconds=seconds, short="stretch")
            )
        samples = clips[row["source"]][index * len(expected) :][: len(expected)]
        np.testing.assert_allclose(samples, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100, 48_000])
@pytest.mark.parametrize("channels", [1, 2])
def test_kaiser_best_does_not_depend_on_block_boundaries(rate, channels):
    samples = (sound(9001, channels) / 32768).astype(np.float32)
    blocks = np.split(samples, [1, 50, 3000, 3001, 7000])
    whole = np.concatenate(list(resample([samples], rate, 22_050, "kaiser_best")))
    assert len(whole) == math.ceil(9001 * 22_050 / rate)
    assert np.array_equal(
        np.concatenate(list(resample(blocks, rate, 22_050, "kaiser_best"))), whole
    )
