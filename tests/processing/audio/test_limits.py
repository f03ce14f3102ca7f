import json
import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from soundshard.configs.recipe import Fit
from soundshard.processing.audio import spool
from soundshard.processing.audio.fit import fit
from soundshard.storage import StorageError
from tests.processing.audio import files
from tests.processing.audio.files import decoded, example, sound, verdict

CHILD = """
import json, resource, sys
import psutil
from soundshard.configs.recipe import Audio, Fit, Limits
from soundshard.processing.audio import spool
from soundshard.processing.audio.decode import decode
from soundshard.processing.audio.fit import fit
from soundshard.core.drops import DropError
from soundshard.core.row import Row

resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
if sys.platform == "linux":
    cap = psutil.Process().memory_info().data + 500 * 2**20
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
resident = psutil.Process().memory_info
for path in sys.argv[1:]:
    try:
        audio = decode(Row("a", path, ""), Audio(normalize="peak"), Limits())
    except DropError as error:
        print(json.dumps([error.drop.reason, error.drop.message]))
        continue
    peak = max(resident().rss for block in spool.blocks(audio.samples) if block.sum() == 0)
    windows = fit(audio.samples, audio.sample_rate, Fit(seconds=10, long="segment"))
    sizes = [resident().rss for _, window in windows if window.sum() == 0]
    print(json.dumps([len(sizes), max(peak, *sizes)]))
"""


def in_a_capped_process(*paths):
    output = subprocess.check_output([sys.executable, "-c", CHILD, *paths], timeout=240)
    return [json.loads(line) for line in output.splitlines()]


def silent_wav(path, seconds, rate, channels):
    """A sparse file, which takes no room."""
    size = seconds * rate * channels * 2
    description = struct.pack(
        "<IHHIIHH", 16, 1, channels, rate, rate * channels * 2, channels * 2, 16
    )
    with open(path, "wb") as file:
        file.write(b"RIFF" + struct.pack("<I", size + 36) + b"WAVEfmt " + description)
        file.write(b"data" + struct.pack("<I", size))
        file.truncate(44 + size)
    return path


def test_three_hours_of_stereo_are_segmented_in_little_memory(tmp_path):
    [(segments, resident)] = in_a_capped_process(silent_wav(tmp_path / "a", 3 * 3600, 44_100, 2))
    assert segments == 1080
    assert resident < 300 * 2**20


def test_absurd_lengths_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    wav, sphere = example("wav"), example("sphere")
    m4a = example("m4a")
    sizes = m4a.rindex(b"stsz") + 8
    liars = {
        "m4a": m4a[:sizes] + struct.pack(">II", 100, 80_000_000) + m4a[sizes + 8 :],
        "wav": wav[:40] + struct.pack("<I", 3 * 10**9) + wav[44:],
        "flac": files.flac_stating(2**36 - 1, example("flac")),
        "sphere": sphere.replace(b"sample_count -i 32000", b"sample_count -i 32" + b"0" * 15),
        "mp3": example("mp3").replace(b"Xing\0\0\0\x0f\0", b"Xing\0\0\0\x0f\xff"),
    }
    for name, data in liars.items():
        (tmp_path / name).write_bytes(data)
    week = silent_wav(tmp_path / "week", 7 * 86_400, 100, 1)
    *lies, (reason, message) = in_a_capped_process(*(tmp_path / name for name in liars), week)
    assert [lie[0] for lie in lies] == ["truncated"] * len(liars)
    assert reason == "too_large"
    assert "--set limits.clip_bytes=" in message


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3", "vorbis", "webm-live"])
def test_the_limit_counts_the_float32_samples_that_come_out(kind):
    size = decoded(example(kind), {"channels": "mono"}).samples.nbytes
    assert verdict(example(kind), {"channels": "mono"}, {"clip_bytes": size}) is None
    assert verdict(example(kind), {"channels": "mono"}, {"clip_bytes": size - 1}) == "too_large"
    assert verdict(example(kind), None, {"clip_bytes": size}, offset=0.0, duration=0.5) is None


@pytest.mark.parametrize("madvise", [True, False])
def test_spooled_audio_has_the_same_samples(tmp_path, monkeypatch, madvise):
    soundfile.write(tmp_path / "a.wav", sound(1_300_000, 2), files.RATE)
    expected = decoded(tmp_path / "a.wav", {"normalize": "standard"}).samples
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 5 * 2**20)
    if not madvise:
        monkeypatch.delattr("mmap.MADV_DONTNEED")
    samples = decoded(tmp_path / "a.wav", {"normalize": "standard"}).samples
    windows = fit(samples, files.RATE, Fit(seconds=7, long="segment"))
    assert not samples.flags.owndata
    assert np.array_equal(np.concatenate(list(spool.blocks(samples))), expected)
    assert np.array_equal(np.concatenate([window for _, window in windows]), expected)


def test_nowhere_to_spool_fails_the_run_until_tmpdir_names_a_place(tmp_path, monkeypatch):
    expected = decoded(example("wav")).samples
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 1)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    with pytest.raises(StorageError, match="TMPDIR"):
        decoded(example("wav"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)
    assert np.array_equal(decoded(example("wav")).samples, expected)
