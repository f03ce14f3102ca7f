"""Write a few clips with datasets, webdataset and Lhotse, and note what each reads back."""

import io
import json
import sys
from pathlib import Path

import datasets
import lhotse
import numpy as np
import soundfile
import webdataset
import xxhash

corpus, folder = (Path(argument).resolve() for argument in sys.argv[1:])
texts = dict(
    line.split(" ", 1)
    for transcript in corpus.rglob("*.trans.txt")
    for line in transcript.read_text().splitlines()
)
clips = sorted(corpus.rglob("*.flac"))[:12]
splits = {"train": clips[:8], "test": clips[8:]}
expected = {}


def note(source, split, audio, text):
    if isinstance(audio, bytes):
        audio = soundfile.read(io.BytesIO(audio))[0]
    pcm = np.round(audio * 32768).astype(np.int16)
    expected.setdefault(source, []).append([split, xxhash.xxh3_64_hexdigest(pcm.tobytes()), text])


features = datasets.Features(
    audio=datasets.Audio(decode=False),
    text=datasets.Value("string"),
    label=datasets.ClassLabel(names=["even", "odd"]),
)
for name in ("hf/data", "wds", "pair", "shar"):
    (folder / name).mkdir(parents=True)
for split, chosen in splits.items():
    columns = {
        "audio": [{"bytes": clip.read_bytes(), "path": clip.name} for clip in chosen],
        "text": [texts[clip.stem] for clip in chosen],
        "label": [number % 2 for number in range(len(chosen))],
    }
    table = datasets.Dataset.from_dict(columns)
    table = table.cast(features)
    table.to_parquet(folder / f"hf/data/{split}-00000-of-00001.parquet", batch_size=3)

    with webdataset.ShardWriter(f"{folder}/wds/{split}-%06d.tar", maxcount=3, verbose=0) as shards:
        for number, clip in enumerate(chosen):
            fields = {"flac": clip.read_bytes(), "json": {"text": texts[clip.stem]}}
            shards.write({"__key__": f"{number:04d}", **fields})
    tars = sorted(map(str, folder.glob(f"wds/{split}-*.tar")))
    for sample in webdataset.WebDataset(tars, shardshuffle=False):
        note("wds", split, sample["flac"], json.loads(sample["json"])["text"])

for split, rows in datasets.load_dataset(f"{folder}/hf", cache_dir=f"{folder}/cache").items():
    for row in rows.cast_column("audio", datasets.Audio(decode=False)):
        note("hf", split, row["audio"]["bytes"], row["text"])

recordings = lhotse.RecordingSet.from_recordings(map(lhotse.Recording.from_file, clips))
supervisions = lhotse.SupervisionSet.from_segments(
    lhotse.SupervisionSegment(f"{whole.id}.{n}", whole.id, start, 0.73331, text=f"{whole.id} {n}")
    for whole in recordings
    for n, start in enumerate((0, 0.81237))
)
recordings.to_file(folder / "pair/my_recordings_train.jsonl.gz")
supervisions.to_file(folder / "pair/my_supervisions_train.jsonl.gz")
cuts = lhotse.CutSet.from_manifests(recordings, supervisions).trim_to_supervisions().to_eager()
cuts.to_file(folder / "cuts.jsonl.gz")
cuts.to_shar(folder / "shar", {"recording": "flac"}, shard_size=10)
for source, read_back in {
    "pair": cuts,
    "cuts.jsonl.gz": lhotse.load_manifest(folder / "cuts.jsonl.gz"),
    "shar": lhotse.CutSet.from_shar(in_dir=folder / "shar"),
}.items():
    for cut in read_back:
        note(source, "train", cut.load_audio()[0], cut.supervisions[0].text)

(folder / "expected.json").write_text(json.dumps(expected))
