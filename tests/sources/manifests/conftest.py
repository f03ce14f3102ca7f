import pytest

from tests.sources.manifests.helpers import touch
from tests.storage.emulators import *  # noqa: F403


@pytest.fixture
def folder(tmp_path):
    touch(tmp_path, "a.wav", "b.wav", "c.wav", "café (1)/é [2].wav")
    return tmp_path
