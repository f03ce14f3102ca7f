"""What each cleaning key costs, in seconds of CPU for an hour of LibriSpeech, in one process.

python -m benchmarks.cleaning LIBRISPEECH [--clips N]
"""

import argparse
import io
import statistics
import time
from pathlib import Path

import numpy as np
import soundfile

from soundshard.configs.loader import load_recipe
from soundshard.core.row import Row
from soundshard.dataset.encoding.filters import record_filter
from soundshard.dataset.encoding.stages_with_encoder import StagesWithEncoder
from soundshard.processing.audio import silence

_RATE, _RUNS = 16_000, 3
_KEYS = [
    "audio.trim=true",
    "audio.measure_loudness=true",
    "audio.normalize=loudness",
    "augment.speed=0.9,1.0,1.1",
]
_WHERE = "filter.where=characters / seconds < 99 and clipped < 0.5"


def records(files, *settings):
    stages = StagesWithEncoder(load_recipe("waveform", settings), {}, {})
    for number, data in enumerate(files):
        row = Row(str(number), "", "", number=number, text="a line" if len(files) > 1 else None)
        for clip in stages.pad_or_tile(stages.decode(row, data)):
            yield stages.encode(clip).records[0][0]


def cpu_seconds(work):
    """The median, so that what the first run imports does not count."""
    times = []
    for _ in range(_RUNS):
        started = time.process_time()
        list(work())
        times.append(time.process_time() - started)
    return statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("librispeech", type=Path)
    parser.add_argument("--clips", type=int)
    options = parser.parse_args()
    paths = sorted(options.librispeech.rglob("*.flac"))[: options.clips]
    files = [path.read_bytes() for path in paths]
    clips = [soundfile.read(path, dtype="float32")[0] for path in paths]
    hours = sum(map(len, clips)) / _RATE / 3600
    joined = io.BytesIO()
    soundfile.write(joined, np.concatenate(clips), _RATE, format="WAV")

    def show(name, seconds):
        print(f"| {name} | {seconds / hours:.3f} | {seconds / plain:.1%} |", flush=True)

    def cut(how):
        keys = "fit.seconds=30", f"fit.long={how}"
        return cpu_seconds(lambda: records([joined.getvalue()], *keys))

    print("| Step | CPU seconds for an hour | Of decoding and encoding |\n|---|---|---|")
    plain = cpu_seconds(lambda: records(files))
    show("decoding FLAC and encoding `waveform`", plain)
    show("of that, `silence`", cpu_seconds(lambda: (silence.share(x, _RATE, 40) for x in clips)))
    for key in _KEYS:
        show(f"`{key}` adds", cpu_seconds(lambda key=key: records(files, key)) - plain)
    show("`fit.long=speech` adds, over `segment`", cut("speech") - cut("segment"))
    made, verdict = list(records(files)), record_filter(load_recipe("waveform", [_WHERE]))
    show("`filter.where` adds", cpu_seconds(lambda: map(verdict, made)))


if __name__ == "__main__":
    main()
