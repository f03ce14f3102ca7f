"""How decoding uses storage."""

import errno
import gc
import io

import numpy as np
import pytest

from soundshard import storage
from tests.processing.audio.files import decoded, example, sound, verdict

LONG = 1_000_000


class Stored(io.BytesIO):
    """A file that counts what is read, and fails once its allowance is spent."""

    allowance = float("inf")
    spent = 0

    def read(self, length=-1):
        data = super().read(length)
        self.spent += len(data)
        if self.spent > self.allowance:
            raise storage.StorageError("503")
        return data


@pytest.fixture
def store(monkeypatch):
    """Put bytes where `storage.reader` finds them, however few they are."""
    monkeypatch.setattr("soundshard.processing.audio.source._PARTLY_NEEDED_BYTES", 0)

    def put(data):
        file = Stored(data)
        monkeypatch.setattr(storage, "reader", lambda path: file)
        return file

    return put


def test_missing_and_empty_files_and_folders_are_rejected(tmp_path):
    (tmp_path / "empty.mp3").touch()
    assert verdict(tmp_path / "empty.mp3") == "empty"
    assert verdict(tmp_path / "absent.wav") == verdict(tmp_path / "absent.wav", size=9) == "missing"
    assert verdict(tmp_path) == "unreadable"


def test_a_forbidden_file_is_unreadable(monkeypatch):
    def refuse(path):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(storage, "read", refuse)
    assert verdict("/a.wav", size=100) == "unreadable"


@pytest.mark.parametrize("kind", ["wav", "sphere", "aiff", "flac"])
def test_a_range_reads_little_of_a_long_file(store, kind):
    data = example(kind, frames=LONG)
    file = store(data)
    audio = decoded("/a", offset=30.0, duration=1.0)
    assert np.array_equal(audio.pcm16, sound(LONG, 2)[480_000:496_000])
    assert file.spent < len(data) / 8


def test_a_range_of_a_cut_off_flac_is_rejected(store):
    store(example("flac", frames=LONG)[:-100_000])
    assert verdict("/a", offset=1.0, duration=1.0) == "truncated"


@pytest.mark.parametrize("kind", ["wav", "aiff", "flac", "mp3", "vorbis", "m4a", "webm"])
def test_a_storage_failure_at_any_point_is_not_blamed_on_the_audio(store, capfd, kind):
    healthy = store(example(kind))
    decoded("/a", offset=0.1)
    for allowance in np.linspace(0, healthy.spent - 1, 12):
        store(example(kind)).allowance = allowance
        with pytest.raises(storage.StorageError, match="503"):
            decoded("/a", offset=0.1)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", ["wav", "aiff", "flac", "mp3", "vorbis", "m4a", "ogg-flac"])
def test_a_file_is_closed_without_the_garbage_collector(store, kind):
    file = store(example(kind, frames=150_000))
    gc.disable()
    try:
        decoded("/a", offset=0.1, duration=0.1)
        assert file.closed
    finally:
        gc.enable()
