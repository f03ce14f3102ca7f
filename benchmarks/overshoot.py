"""How far lossy codecs and resampling take real 16-bit clips beyond full scale.

    python benchmarks/overshoot.py CORPUS... [--clips 12]

The loudest clips of each folder are taken as they are, and again after they were amplified and
clipped, as a badly set recorder would leave them. All of that is valid 16-bit audio, so none of it
should be rejected. For comparison, the last lines are the same clips as floats that are too loud.
"""

import argparse
import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

from soundshard.dataset.encoding.fidelity import is_overloaded

SUFFIXES = (".wav", ".flac", ".mp3", ".ogg")
SECONDS = 3


def loudest_clips(folder: Path, count: int) -> list[tuple[np.ndarray, int]]:
    clips = []
    for path in sorted(p for p in folder.rglob("*") if p.suffix in SUFFIXES)[:200]:
        with soundfile.SoundFile(path) as file:
            samples = file.read(SECONDS * file.samplerate, "float32", always_2d=True)
            clips.append((samples.mean(axis=1), file.samplerate))
    return sorted(clips, key=lambda clip: -clip[0].std())[:count]


def through_codec(samples: np.ndarray, rate: int, codec: str) -> np.ndarray:
    file = io.BytesIO()
    soundfile.write(file, samples, rate, codec, format="OGG", compression_level=0.9)
    file.seek(0)
    return soundfile.read(file, dtype="float32")[0]


def versions_of(samples: np.ndarray, rate: int) -> Iterator[tuple[str, np.ndarray]]:
    at_full_scale = samples / np.abs(samples).max()
    for name, source in (("as it is", samples), ("clipped by 12 dB", 4 * at_full_scale)):
        valid = source.clip(-1, 1)
        for target in (16_000, 22_050):
            yield f"{name}, resampled", soxr.resample(valid, rate, target)
        yield f"{name}, Vorbis", through_codec(valid, rate, "VORBIS")
        at_16_khz = soxr.resample(valid, rate, 16_000).clip(-1, 1)
        yield f"{name}, Opus", through_codec(at_16_khz, 16_000, "OPUS")
    for peak in (1.5, 3, 5):
        yield f"floats with a peak of {peak}", peak * at_full_scale


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--clips", type=int, default=12, help="from each folder")
    arguments = parser.parse_args()
    levels = defaultdict(list)
    for folder in arguments.folders:
        for clip in loudest_clips(folder, arguments.clips):
            for name, samples in versions_of(*clip):
                magnitudes = np.abs(samples)
                levels[name].append((float(magnitudes.max()), float((magnitudes >= 0.999).mean())))
    for name, found in levels.items():
        peaks, shares = zip(*found, strict=True)
        rejected = sum(is_overloaded(peak, share) for peak, share in found)
        print(
            f"{name:30} peak up to {max(peaks):.2f}, up to {max(shares):5.1%} at full scale, "
            f"{rejected} of {len(found)} rejected"
        )


if __name__ == "__main__":
    main()
