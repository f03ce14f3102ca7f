import pytest

from tests.sources.manifests.helpers import touch
from tests.storage.emulators import *  # noqa: F403
from tests.support import write_clip


@pytest.fixture
def folder(tmp_path):
    touch(tmp_path, "a.wav", "b.wav", "c.wav", "café (1)/é [2].wav")
    return tmp_path


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The working folder, with a recording of 3 s and four short clips."""
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "rec.wav", 48_000)
    for name in "abcd":
        write_clip(tmp_path / f"{name}.wav")
    return tmp_path
