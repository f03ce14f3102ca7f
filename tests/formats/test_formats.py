"""A dataset of each released format opens, whole. Never rewrite the folders here: add one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from soundshard.dataset.model import FORMAT_VERSION
from soundshard.pipeline import build, load, read, verify
from tests.support import Corpus, dataset_json

FOLDERS = [Path(__file__).with_name(f"v{version}") for version in range(1, FORMAT_VERSION + 1)]
FOLDERS.append(Path(__file__).with_name("v1-appended"))  # with a checksum, and the longer index
RAMP = np.arange(-400, 400, dtype=np.int16)  # clip N is this, times N + 1


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
class TestStoredDataset:
    def test_verifies(self, folder):
        assert verify(folder).records == 3

    @pytest.mark.parametrize(("split", "number"), [("train", 0), ("train", 1), ("test", 2)])
    def test_reads_and_loads(self, folder, split, number):
        loaded = {r["id"].decode(): r for r in load(folder, split).as_numpy_iterator()}

        for record in (read(folder, split)[f"clip{number}"], loaded[f"clip{number}"]):
            np.testing.assert_array_equal(record["audio"], RAMP * (number + 1))
            assert record["label"].tolist() == [number % 2]
            assert record["tokens"].tolist() == [1, 2]
            assert record["features"].shape == (6, 4)

    def test_gets_a_report(self, folder, cli, tmp_path):
        cli("report", folder, "-o", tmp_path / "report.html")

        assert "clip0" in (tmp_path / "report.html").read_text()

    def test_is_updated_with_its_ids_kept(self, folder, tmp_path, out):
        shutil.copytree(folder, out)
        corpus = Corpus(tmp_path / "in", 2, label=["ant"], split=["train", "test"])

        build(corpus.manifest, out)

        assert dataset_json(out)["labels"] == {"cat": 0, "dog": 1, "ant": 2}
        assert verify(out).records == 2
