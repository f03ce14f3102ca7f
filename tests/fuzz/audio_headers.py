"""Coverage-guided fuzzing of the audio container parsers. Needs atheris; CI does not run it.

    python -m tests.fuzz.audio_headers CORPUS_FOLDER -max_total_time=600 -timeout=30

Any bytes must give audio or a DropError. The folder is seeded with a file of every kind.
"""

import contextlib
import sys
from pathlib import Path
from unittest import mock

import atheris

with atheris.instrument_imports(include=["soundshard.processing.audio"]):
    from soundshard.core.drops import DropError
    from soundshard.processing.audio.formats import ogg, open_stream
    from soundshard.processing.audio.source import MemorySource
    from tests.processing.audio import files

_FRAMES = 5000


def open_and_read(data):
    source = MemorySource(data)
    if len(data) % 2:
        source = source.part(0, len(data))  # take the routes of a file that is not in memory
    with contextlib.suppress(DropError):
        stream = open_stream(source)
        length = stream.length(at_most=_FRAMES)
        for block in stream.read(length // 2 if len(data) % 3 else 0, _FRAMES):
            assert len(block)
            assert block.shape[1] == stream.channels


def main():
    corpus = Path(sys.argv[1])
    corpus.mkdir(exist_ok=True)
    for kind in files.KINDS:
        (corpus / kind).write_bytes(files.example(kind, frames=1500, channels=1))
    # Mutations would never get past a page's checksum.
    ogg._checksum = lambda page: mock.ANY
    atheris.Setup(sys.argv, open_and_read)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
