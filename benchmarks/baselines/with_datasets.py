"""Hugging Face datasets' route from an audio folder to Whisper's input. Runs in its environment.

python with_datasets.py FOLDER OUT WORKERS
"""

import sys
from pathlib import Path

from datasets import load_dataset
from transformers import WhisperFeatureExtractor

extractor = WhisperFeatureExtractor()


def features(example):
    samples = example["audio"]["array"]
    return {"input_features": extractor(samples, sampling_rate=16_000).input_features[0]}


if __name__ == "__main__":
    folder, out, workers = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    clips = load_dataset("audiofolder", data_dir=folder, split="train", cache_dir=out / "cache")
    mapped = clips.map(features, remove_columns="audio", num_proc=workers)
    mapped.save_to_disk(out / "dataset", num_proc=workers)
