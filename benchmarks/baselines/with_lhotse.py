"""Lhotse's own route from a LibriSpeech folder to filterbanks or to Shar. Runs in its environment.

python with_lhotse.py CORPUS OUT WORKERS fbank|shar
"""

import sys
from pathlib import Path

import torch
from lhotse import CutSet, Fbank, FbankConfig, NumpyFilesWriter
from lhotse.recipes import prepare_librispeech

if __name__ == "__main__":
    corpus, out, workers, task = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
    torch.set_num_threads(1)
    out.mkdir()
    manifests = prepare_librispeech(corpus, dataset_parts="train-clean-100", num_jobs=workers)
    cuts = CutSet.from_manifests(**manifests["train-clean-100"])
    if task == "shar":
        cuts.to_shar(out, fields={"recording": "flac"}, shard_size=500, num_jobs=workers)
    else:
        extractor = Fbank(FbankConfig(num_mel_bins=80))
        cuts.compute_and_store_features(
            extractor, out / "features", num_jobs=workers, storage_type=NumpyFilesWriter
        ).to_file(out / "cuts.jsonl.gz")
