"""Train a classifier in several processes. Kill it, and it resumes on any number of them.

soundshard build CLASS_FOLDERS -o OUT --recipe log-mel
torchrun --nproc-per-node 2 docs/examples/train_ddp.py OUT CHECKPOINT [EPOCHS]
"""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

from soundshard.pipeline import read


def main(out: str, checkpoint: str, epochs: str = "3") -> None:
    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    saved = torch.load(checkpoint) if os.path.exists(checkpoint) else None

    # Rank 0 chooses the dataset's version, because a build may publish while the ranks start.
    version = torch.tensor(saved["version"] if saved else read(out, "train").version)
    dist.broadcast(version, src=0)
    records = read(out, "train", version=int(version))

    layers = nn.Conv1d(80, 64, 5), nn.ReLU(), nn.AdaptiveMaxPool1d(1), nn.Flatten()
    classes = len(records.dataset.labels)
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers, nn.Linear(64, classes)))
    optimizer = torch.optim.Adam(model.parameters())

    first_epoch = used = 0
    if saved:
        first_epoch, used = saved["epoch"], saved["used"]
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])

    for epoch in range(first_epoch, int(epochs)):
        batches = records.batches(
            max_seconds=8, epoch=epoch, worker=(rank, ranks), start=used, normalize=True
        )
        for batch in DataLoader(batches, batch_size=None, num_workers=1):
            loss = nn.functional.cross_entropy(model(batch["features"].mT), batch["label"][:, 0])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            used += ranks
            line = f"epoch {epoch} used {used} rank {rank}/{ranks} loss {loss.item():.2f}"
            print(f"{line} {' '.join(batch['id'])}\n", end="", flush=True)
            if rank == 0:
                state = {
                    "version": records.version,
                    "epoch": epoch,
                    "used": used,
                    "model": model.state_dict(),
                    "optimizer": optimizer.state_dict(),
                }
                torch.save(state, f"{checkpoint}.new")
                os.replace(f"{checkpoint}.new", checkpoint)
        used = 0
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
