"""Run the command as a user would, make small corpora, and read records with TensorFlow."""

import contextlib
import csv
import io
import shlex
import shutil
import signal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from soundshard.pipeline.cli import main
from tests.support import jsonl, write_clip

AUDAX = "compat audax --manifest_path manifest.csv --labels_map labels.json --output_dir out"
LAS_CORPORA = (
    "--train_100hr_corpus_dir LibriSpeech/train-clean-100 "
    "--train_360hr_corpus_dir LibriSpeech/train-clean-360 "
    "--train_500hr_corpus_dir LibriSpeech/train-other-500 "
    "--dev_data_dir LibriSpeech/dev-clean --test_data_dir LibriSpeech/test-clean"
)


class Ran(NamedTuple):
    stdout: str
    stderr: str

    @property
    def build_command(self):
        """What compat printed, less the word `soundshard`."""
        (line,) = (s for s in self.stderr.splitlines() if s.startswith("soundshard build "))
        return line.removeprefix("soundshard ")


def soundshard(folder, command, status=0):
    stdout, stderr, code = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO(), 0
    handler = signal.getsignal(signal.SIGTERM)
    with (
        contextlib.chdir(folder),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        try:
            main(shlex.split(command))
        except SystemExit as stop:
            code = stop.code
        finally:
            signal.signal(signal.SIGTERM, handler)
    assert code == status, stderr.getvalue()
    stdout.seek(0)
    return Ran(stdout.read(), stderr.getvalue())


def copy(source, target):
    """A copy that can be written to, even of a folder that cannot."""
    for path in filter(Path.is_file, source.rglob("*")):
        destination = target / path.relative_to(source)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, destination)
    return target


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def librispeech(subset, texts, samples=1600):
    """One chapter, whose transcript has no final newline. Returns its folder."""
    chapter = subset / "7" / "42"
    for number in range(len(texts)):
        write_clip(chapter / f"7-42-{number:04d}.flac", samples, number)
    lines = [f"7-42-{number:04d} {text}" for number, text in enumerate(texts)]
    write(chapter, {"7-42.trans.txt": "\n".join(lines)})
    return chapter


def shard_names(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*.tfrec*"))
    return sorted(str(path) for path in paths if path.suffix != ".idx")


def records(path, compression=""):
    """Each record as {key: (kind, values)}. An Example is a SequenceExample with only a context."""
    import tensorflow as tf

    def typed(feature):
        kind = feature.WhichOneof("kind")
        return kind, list(getattr(feature, kind).value)

    found = []
    for data in tf.data.TFRecordDataset(str(path), compression).as_numpy_iterator():
        example = tf.train.SequenceExample.FromString(data)
        record = {key: typed(feature) for key, feature in example.context.feature.items()}
        for key, steps in example.feature_lists.feature_list.items():
            kinds, values = zip(*map(typed, steps.feature), strict=True)
            record[key] = (kinds, [value for (value,) in values])
        found.append(record)
    return found


def by_id(folder, pattern="**/*.tfrec*", compression=""):
    """The values of all records in the matching shards, in stored order."""
    paths = sorted(path for path in folder.glob(pattern) if path.suffix != ".idx")
    return {
        record["id"][1][0].decode(): {key: values for key, (_, values) in record.items()}
        for path in paths
        for record in records(path, compression)
    }


def flac(values):
    """Samples and rate of a record's FLAC file, which audax needs to be 16-bit."""
    with soundfile.SoundFile(io.BytesIO(values[0])) as file:
        assert (file.format, file.subtype) == ("FLAC", "PCM_16")
        return file.read(dtype="int16"), file.samplerate


def tensor(values, dtype):
    import tensorflow as tf

    return tf.io.parse_tensor(values[0], dtype).numpy()


def floats(values):
    return np.frombuffer(b"".join(values), "<f4")


def dropped(out):
    """The reason for each row that gave no record, by the name of its file."""
    listings = [out / "rejects.jsonl", out / "filtered.jsonl"]
    lines = [line for path in listings if path.exists() for line in jsonl(path)]
    return {Path(line["path"]).name: line["reason"] for line in lines}


def table(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))
