"""A small corpus whose every value is known."""

import csv

import numpy as np
import soundfile

RATE = 16_000
LABELS = ("cat", "dog", "owl")
WORDS = ("one", "two three", "four five six")


def noise(number, channels=1):
    """Each clip has a length of its own."""
    shape = (4_000 + 500 * number, channels)
    return np.random.default_rng(number).integers(-9_000, 9_000, shape, np.int16).squeeze()


def write_corpus(folder, rows):
    """Each row has an `id`, its `samples` and any further columns. Returns the manifest."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = []
    for number, row in enumerate(rows):
        line = {"path": f"{number}.wav", **row}
        if (samples := line.pop("samples")) is not None:
            soundfile.write(folder / line["path"], samples, RATE, subtype="PCM_16")
        lines.append(line)
    with open(folder / "clips.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list({key: None for line in lines for key in line}))
        writer.writeheader()
        writer.writerows(lines)
    return folder / "clips.csv"


def row(number):
    return {
        "id": f"clip{number:02d}",
        "samples": noise(number),
        "label": LABELS[number % 3],
        "text": WORDS[number % 3],
        "speaker": f"s{number % 4}",
        "split": "train" if number < 20 else "test",
    }


def number_of(record):
    return int(record["id"][4:6])
