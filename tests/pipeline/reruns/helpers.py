"""What the tests of reruns share: looking into a dataset, and cutting a run off."""

import contextlib
import itertools

import pyarrow.parquet as pq

from soundshard import storage
from soundshard.pipeline import SoundshardError

CHANGES = ("create", "delete", "delete_tree", "move", "copy", "swap")


def index(out):
    return pq.read_table(out / "index.parquet").to_pylist()


def ids_by_split(out):
    found = {}
    for record in index(out):
        found.setdefault(record["split"], set()).add(record["id"])
    return found


def move_audio(corpus, subfolder):
    (corpus.folder / subfolder).mkdir()
    for row in corpus.rows:
        old, row["path"] = row["path"], f"{subfolder}/{row['path'].rpartition('/')[2]}"
        (corpus.folder / old).rename(corpus.folder / row["path"])


def names_file(folder, *names):
    """A file for --exclude or --readmit."""
    path = folder / f"names-{len(list(folder.glob('names-*')))}.txt"
    path.write_text("".join(f"{name}\n" for name in names))
    return path


class CutOffError(storage.StorageError):
    pass


@contextlib.contextmanager
def cut_off_after(changes, monkeypatch):
    """As after a kill: that many changes to files succeed, and then none does, clean-up included.

    Gives a list that is not empty if the limit was reached.
    """
    counter, reached = itertools.count(), []

    def limited(operation):
        def call(*arguments):
            if next(counter) >= changes:
                reached.append(operation)
                raise CutOffError("cut off")
            return operation(*arguments)

        return call

    with monkeypatch.context() as patch:
        for name in CHANGES:
            patch.setattr(storage, name, limited(getattr(storage, name)))
        try:
            yield reached
        except SoundshardError:
            if not reached:
                raise
