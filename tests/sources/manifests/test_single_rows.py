import json

import msgspec
import numpy as np
import pytest

from soundshard.core.errors import UsageError
from soundshard.sources.corpus import SourceOptions
from soundshard.sources.manifest import row_from
from tests.sources.manifests.helpers import rows_of


def test_a_row_on_its_own_is_the_row_that_its_manifest_gives(folder):
    cells = [
        {"wav": "a.wav", "begin_ms": None, "end_ms": None, "label": 7.0, "words": "go"},
        {"wav": "b.wav", "begin_ms": 500, "end_ms": 1500.0, "label": ["x", 3], "words": "on"},
        {"wav": "gone.wav", "begin_ms": 0, "end_ms": 1, "label": float("nan"), "words": "no"},
    ]
    options = SourceOptions(audio_root=str(folder))
    listed = rows_of(folder, "\n".join(map(json.dumps, cells)))
    alone = [row_from(row, options) for row in cells]
    assert alone == [msgspec.structs.replace(row, origin="row:1") for row in listed]
    assert (alone[1].id, alone[1].duration, alone[2].drop.reason) == ("b.wav@0.5", 1, "missing")


def test_paths_and_numpy_values_are_cells_too(folder):
    options = SourceOptions(audio_root=str(folder))
    row = row_from(
        {"path": folder / "a.wav", "offset": np.float32(0.1), "label": np.arange(2)}, options
    )
    assert (row.id, row.labels) == ("a.wav@0.1", ("0", "1"))
    assert row_from(folder / "a.wav", options).id == "a.wav"


def test_the_remedy_for_a_doubtful_row_is_given_in_python(folder):
    with pytest.raises(UsageError, match=r"(?s)\{'offset': 'onset', 'end': 'offset'\}.*columns="):
        row_from({"path": "a.wav", "onset": 1, "offset": 2}, SourceOptions(audio_root=str(folder)))
