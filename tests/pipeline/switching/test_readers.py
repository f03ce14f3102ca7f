"""Training code that was written for a script's records finds and batches ours."""

import numpy as np
import pytest

from tests.pipeline.switching import readers


@pytest.mark.parametrize(("split", "samples"), [("train", 16_000), ("eval", 40_000)])
def test_audax_reads_the_listed_shards_from_any_folder(built, split, samples):
    batches = readers.audax(built("audax") / f"{split}.csv", samples, classes=8, batch_size=7)
    ((waves, labels, durations),) = batches.as_numpy_iterator()
    assert waves.shape == (7, samples)
    assert labels.sum(axis=0).tolist() == [1, 1, 1, 1, 1, 2, 1, 1]
    assert sorted(durations) == [0, 0, 0, 1, 1, 2, 3]


def test_wav2vec2_pads_a_batch(built):
    batches = readers.wav2vec2(built("wav2vec2") / "train-clean-5", batch_size=7)
    ((speech, labels),) = batches.as_numpy_iterator()
    assert (speech.shape, labels.shape) == ((7, 246_000), (7, 256))
    assert min(np.count_nonzero(labels, axis=1)) == len("NORTHANGER ABBEY")


@pytest.mark.parametrize(
    ("dataset", "classes", "shapes"),
    [
        ("mtt", 50, {"train": (10, 59_049), "test": (1, 10, 59_049)}),
        ("scd", 35, {"train": (7, 22_050), "val": (2, 22_050), "test": (3, 1, 22_050)}),
        ("dcs", 17, {"train": (20, 22_050), "val": (10, 22_050), "test": (1, 10, 22_050)}),
    ],
)
def test_samplecnn_batches_without_padding(built, dataset, classes, shapes):
    for split, shape in shapes.items():
        ((audio, labels),) = readers.samplecnn(built(dataset), split, 32).as_numpy_iterator()
        assert (audio.shape, labels.shape) == ((*shape, 1), (shape[0], classes))


@pytest.mark.parametrize(("training", "utterances"), [(True, 7), (False, 2)])
def test_las_buckets_by_length(built, training, utterances):
    ((features, tokens),) = readers.las(built("las subword"), training).as_numpy_iterator()
    assert features.shape == (utterances, 638, 13, 3)
    assert [row[row > 0][-1] for row in tokens] == [2] * utterances


def test_voxforge_pads_pairs(built):
    lengths = []
    for features, targets, seq_len, _ in readers.voxforge(built("voxforge")).as_numpy_iterator():
        assert features.shape == (2, seq_len.max(), 26)
        assert set(targets.flat) <= {-99, *range(27)}
        lengths += list(seq_len.flat)
    assert sorted(lengths) == [186, 195, 247, 258, 285, 526]
