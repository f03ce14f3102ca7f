"""One shuffled epoch of padded float audio and its text, through PyTorch's DataLoader.

python into_loader.py soundshard|lhotse FOLDER WORKERS    prints hours of audio, seconds, padding
python into_loader.py shar CORPUS FOLDER flac|wav SHARDS  writes what Lhotse reads
"""

import json
import sys
import time
from pathlib import Path

import torch
from lhotse import CutSet, set_current_audio_backend
from lhotse.dataset import DynamicBucketingSampler, IterableDatasetWrapper, make_worker_init_fn
from lhotse.dataset.collation import collate_audio
from lhotse.dataset.sampling.dynamic_bucketing import estimate_duration_buckets
from lhotse.recipes import prepare_librispeech
from torch.utils.data import DataLoader

from soundshard.pipeline import read

MAX_SECONDS, RATE = 200, 16_000


class Padded(torch.utils.data.Dataset):
    def __getitem__(self, cuts):
        audio, lengths = collate_audio(cuts)
        texts = [cut.supervisions[0].text for cut in cuts]
        return {"audio": audio, "audio_length": lengths, "text": texts}


def write_shar(corpus, folder, payload, shards):
    Path(folder).mkdir()
    manifests = prepare_librispeech(corpus, dataset_parts="train-clean-100")["train-clean-100"]
    cuts = CutSet.from_manifests(**manifests).to_eager()
    size = -(-len(cuts) // int(shards))
    cuts.to_shar(folder, fields={"recording": payload}, shard_size=size, num_jobs=2)
    # Worked out beforehand, as Lhotse advises, so that the sampler need not read ahead for them.
    bins = list(map(float, estimate_duration_buckets(cuts, 10)))
    Path(f"{folder}.json").write_text(json.dumps(bins))


def lhotse(folder, workers):
    cuts = CutSet.from_shar(in_dir=folder, shuffle_shards=True, split_for_dataloading=True)
    bins = json.loads(Path(f"{folder}.json").read_text())
    sampler = DynamicBucketingSampler(
        cuts, max_duration=MAX_SECONDS, duration_bins=bins, shuffle=True, buffer_size=1_000
    )
    dataset = IterableDatasetWrapper(Padded(), sampler)
    return DataLoader(dataset, None, num_workers=workers, worker_init_fn=make_worker_init_fn())


def soundshard(folder, workers):
    batches = read(folder).batches(
        max_seconds=MAX_SECONDS, keys=["audio", "text"], float_audio=True
    )
    return DataLoader(batches, None, num_workers=workers)


if __name__ == "__main__":
    torch.set_num_threads(1)
    set_current_audio_backend("LibsndfileBackend")
    if sys.argv[1] == "shar":
        write_shar(*sys.argv[2:])
    else:
        started, samples, padded = time.perf_counter(), 0, 0
        loader = {"lhotse": lhotse, "soundshard": soundshard}[sys.argv[1]]
        for batch in loader(sys.argv[2], int(sys.argv[3])):
            samples += int(batch["audio_length"].sum())
            padded += batch["audio"].numel()
        print(samples / RATE / 3600, time.perf_counter() - started, 1 - samples / padded)
