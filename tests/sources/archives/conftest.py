import pytest

from tests.sources.archives.packing import files_of
from tests.storage.emulators import *  # noqa: F403
from tests.support import write_clip


@pytest.fixture
def folder(tmp_path):
    """A small transcribed corpus, unpacked."""
    top = tmp_path / "unpacked"
    for number in range(12):
        clip = top / "corpus" / ("test" if number % 4 == 0 else "train") / f"{number}é.wav"
        write_clip(clip, 4000 + number, number)
        clip.with_suffix(".txt").write_text(f"clip {'abcdefghijkl'[number]}")
    return top


@pytest.fixture
def files(folder):
    return files_of(folder)
