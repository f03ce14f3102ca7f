"""A build that stops part-way through decoding until it is let go.

    python -m tests.pipeline.runners.flink.gated_build GATE SOURCE OUT [BEAM FLAG]...

The first worker to get well into its share writes its process id to GATE/held, and waits for
GATE/open. Every worker adds the clips that it decodes to GATE/decoded.
"""

import contextlib
import os
import sys
import time
from pathlib import Path

import apache_beam as beam

from soundshard.core.errors import SoundshardError
from soundshard.pipeline import build

CLIPS_BEFORE_HOLDING = 20


class Gate(beam.DoFn):
    def __init__(self, folder):
        self.folder = folder
        self.seen = 0

    def process(self, clip):
        with open(self.folder / "decoded", "a") as decoded:
            decoded.write(f"{clip.id}\n")
        self.seen += 1
        if self.seen == CLIPS_BEFORE_HOLDING:
            with contextlib.suppress(FileExistsError):
                (self.folder / "held").symlink_to(str(os.getpid()))
                while not (self.folder / "open").exists():
                    time.sleep(0.1)
        yield clip


if __name__ == "__main__":
    gate, source, out, *flags = sys.argv[1:]
    try:
        build(source, out, num_shards=4, runner="flink", beam_flags=flags, step=Gate(Path(gate)))
    except SoundshardError as error:
        sys.exit(str(error))
