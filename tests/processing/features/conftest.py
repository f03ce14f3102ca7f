import pytest
import soundfile


@pytest.fixture(scope="session")
def speech(corpora, golden):
    """Real 16 kHz clips, none of which is among the reference records."""
    taken = {path.name for path in golden.rglob("*.flac")}
    paths = [p for p in sorted((corpora / "librispeech").rglob("*.flac")) if p.name not in taken]
    clips = [soundfile.read(path, dtype="float32")[0] for path in paths[::40]]
    for clip in clips:
        clip.setflags(write=False)
    return clips


@pytest.fixture(scope="session")
def clip(speech):
    """Two seconds from the middle of an utterance, so that neither edge is quiet."""
    return speech[0][20_000:52_000]
