"""audax's script held a whole shard in memory, and the VoxForge script the whole corpus."""

import os
import tracemalloc

import pytest

from soundshard.pipeline.preparing import prepare
from tests.pipeline.switching.helpers import AUDAX, soundshard, write
from tests.support import dataset_json, write_clip

CLIPS = 100


@pytest.fixture
def measure(tmp_path, built, monkeypatch):
    """Gives the peak of memory and the size of the only shard, for 1,000 s of noise."""
    built("voxforge")  # so that imports are not counted
    monkeypatch.setattr(prepare, "_SMALL_JOB_SECONDS", float("inf"))  # all in this process
    kim, names = tmp_path / "Voxforge/kim-20200101-abc", [f"a{n}" for n in range(CLIPS)]
    write_clip(tmp_path / "clip.flac", 160_000)
    write(kim, {"etc/PROMPTS": "".join(f"{name} HI\n" for name in names), "flac/.keep": ""})
    for name in names:
        os.link(tmp_path / "clip.flac", kim / f"flac/{name}.flac")
    manifest = "files,labels\n" + "clip.flac,dog\n" * CLIPS
    write(tmp_path, {"manifest.csv": manifest, "labels.json": '{"dog": 0}'})

    def peak_and_shard_bytes(command):
        tracemalloc.start()
        try:
            soundshard(tmp_path, command)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        (shard,) = dataset_json(tmp_path / "out")["splits"]["train"]["shards"]
        return peak, shard["bytes"]

    return peak_and_shard_bytes


def test_audax_never_holds_a_whole_shard(measure):
    peak, shard = measure(f"{AUDAX} --split_name train --files_per_record {CLIPS}")
    assert peak < shard


def test_voxforge_never_holds_the_corpus_as_python_floats(measure):
    peak, shard = measure("compat voxforge -o out")
    assert peak < 3 * shard  # a float in a list takes eight times what it does in a record
