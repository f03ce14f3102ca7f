"""WebDataset's tars: for each record `KEY.wav` or `KEY.flac`, `KEY.json`, and `KEY.NAME.npy`."""

import io
import tarfile
from collections.abc import Iterator
from typing import Any, BinaryIO
from urllib.parse import quote

import msgspec
import numpy as np

from soundshard.dataset.export.samples import Sample, Samples


def write(samples: Samples, shard: int, file: BinaryIO) -> None:
    """Write the samples of one shard as one tar."""
    with tarfile.open(fileobj=file, mode="w|", bufsize=2**16) as tar:
        for sample in samples.of_shard(shard):
            for extension, data in _members(sample, samples.most_labels):
                member = tarfile.TarInfo(f"{_escaped(sample.id)}.{extension}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))


def _members(sample: Sample, most_labels: int) -> Iterator[tuple[str, bytes]]:
    fields: dict[str, Any] = {"id": sample.id, "split": sample.split}
    if most_labels == 1:
        fields["label"] = next(iter(sample.label_names), None)
        yield "cls", b"%d" % next(iter(sample.labels), -1)
    elif most_labels:
        fields |= {"label": sample.label_names, "label_ids": sample.labels}
    if sample.audio:
        yield sample.audio.extension, sample.audio.data
    for key, value in sample.values.items():
        if isinstance(value, str):
            fields[key] = value
        elif value.dtype == object or (not value.shape and value.dtype.kind != "c"):
            fields[key] = value.tolist()
        else:
            array = io.BytesIO()
            np.save(array, value)
            yield f"{_escaped(key)}.npy", array.getvalue()
    yield "json", msgspec.json.encode(fields)


def _escaped(name: str) -> str:
    """Percent-encode a name. Readers end a key at its first dot, and skip names like `__x__`."""
    escaped = quote(name, safe="").replace(".", "%2E")
    return f"%5F{escaped[1:]}" if escaped.startswith("_") else escaped
