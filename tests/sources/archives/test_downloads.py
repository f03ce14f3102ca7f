# ruff: noqa: E501
"""The corpora of docs/archives.md, in miniature and packed as their makers pack them."""

import json
import tarfile

import pytest

from soundshard import storage
from soundshard.sources.labels import label_splitter
from tests.sources.archives.packing import add, cut, pack, spread
from tests.sources.corpora.helpers import make, read
from tests.sources.corpora.shapes import SHAPES

EMPTY = ("", "", None, (), None, None, None)
EMILIA = {"id": "EN_B00000_S00000_W0", "text": " Warm.", "duration": 1.0, "speaker": "S0"}
CLIP = "EN_B00000/EN_B00000_S00000/mp3/W0.mp3"

CORPORA = SHAPES | {
    "librispeech": (
        {"LibriSpeech/dev-clean/1/2/1-2-0000.flac": None, "LibriSpeech/dev-clean/1/2/1-2.trans.txt": "1-2-0000 WARM\n"},
        [("1-2-0000", "dev-clean", "WARM", (), "1")],
    ),
    "libri-light": (
        {"small/100/book/a.flac": None, "small/100/book/a.json": '{"speaker": "100", "voice_activity": [[0, 1]]}'},
        [("small/100/book/a.flac", "", None, (), "100")],
    ),
    "common-voice": (
        {"cv/en/clips/a.mp3": None, "cv/en/train.tsv": "client_id\tpath\tsentence\nk\ta.mp3\tWarm.\n"},
        [("cv/en/clips/a.mp3", "train", "Warm.", (), "k")],
    ),
    "ljspeech": (
        {"LJSpeech-1.1/wavs/LJ001-0001.wav": None, "LJSpeech-1.1/metadata.csv": "LJ001-0001|2.|Two.\n"},
        [("LJ001-0001", "", "Two.")],
    ),
    "timit": (
        {"timit/TIMIT/TEST/DR1/FCJF0/SA1.WAV": None, "timit/TIMIT/TEST/DR1/FCJF0/SA1.TXT": "0 9 Warm.\n"},
        [("timit/TIMIT/TEST/DR1/FCJF0/SA1.WAV", "test", "Warm.", (), "FCJF0")],
    ),
    "speech-commands": (
        {"./yes/a_nohash_0.wav": None, "./validation_list.txt": "yes/a_nohash_0.wav\n", "./testing_list.txt": "\n"},
        [("yes/a_nohash_0.wav", "val", None, ("yes",), "a")],
    ),
    "gtzan": (
        {"genres/jazz/jazz.00000.wav": None, "genres/jazz/._jazz.00000.wav": "twin", "genres/pop/pop.00000.wav": None},
        [("genres/jazz/jazz.00000.wav", "", None, ("jazz",)), ("genres/pop/pop.00000.wav", "", None, ("pop",))],
    ),
    "magnatagatune": (
        {"f/a.mp3": None, "annotations_final.csv": '"clip_id"\t"loud"\t"mp3_path"\n"1"\t"1"\t"f/a.mp3"\n'},
        [("f/a.mp3", "test", None, ("loud",))],
    ),
    "musan": (
        {"musan/music/fma/a.wav": None, "musan/music/fma/ANNOTATIONS": "a pop N x\n", "musan/noise/free/b.wav": None},
        [("musan/music/fma/a.wav", "", None, ("music",)), ("musan/noise/free/b.wav", "", None, ("noise",))],
    ),
    "emilia": (
        {"W0.mp3": None, "W0.json": json.dumps(EMILIA | {"wav": CLIP})},
        [("EN/W0.mp3", "", "Warm.", (), "S0")],
    ),
}  # fmt: skip

# Each download, with how the names of its members start. Other files come loose.
DOWNLOADS = {
    "aishell-1": {"data_aishell.tgz": ""},
    "audioset": {},
    "clotho": {"clotho_audio_development.7z": "development/"},
    "common-voice": {"cv-corpus-en.tar.gz": ""},
    "common-voice-spontaneous": {"sps-corpus-xx.tar.gz": ""},
    "emilia": {"EN/EN-B000000.tar": ""},
    "esc-50": {"ESC-50-master.zip": ""},
    "fleurs": {"en_us.tar.gz": ""},
    "fsd50k": {
        f"FSD50K.{part}.zip": f"FSD50K.{part}/"
        for part in ("dev_audio", "eval_audio", "ground_truth", "metadata")
    },
    "gigaspeech": {},
    "gtzan": {"genres.tar.gz": ""},
    "libri-light": {"small.tar": ""},
    "librispeech": {"dev-clean.tar.gz": ""},
    "libritts": {"dev-clean.tar.gz": ""},
    "ljspeech": {"LJSpeech-1.1.tar.bz2": ""},
    "magnatagatune": {"mp3.zip": "f/"},
    "mls": {"mls_polish.tar.gz": ""},
    "musan": {"musan.tar.gz": ""},
    "nsynth": {"nsynth-valid.jsonwav.tar.gz": ""},
    "speech-commands": {"speech_commands_v0.02.tar.gz": ""},
    "ted-lium": {"TEDLIUM_release-3.tgz": ""},
    "timit": {"timit_LDC93S1.tgz": ""},
    "urbansound8k": {"UrbanSound8K.tar.gz": ""},
    "vctk": {"VCTK-Corpus-0.92.zip": ""},
    "voxceleb": {"vox1_dev_wav.zip": "wav/id10001", "vox1_test_wav.zip": "wav/id10002"},
}


def download(folder, name):
    files = {path: (text or "sound").encode() for path, text in CORPORA[name][0].items()}
    folder.mkdir()
    if name == "aishell-1":  # an archive for each speaker
        (clip,) = [path for path in files if path.endswith(".wav")]
        inner = pack(folder.parent / "a.tgz", {clip.split("/", 2)[2]: files.pop(clip)})
        files["data_aishell/wav/S0002.tar.gz"] = inner.read_bytes()
    if name == "ted-lium":  # legacy/train links to data
        with tarfile.open(folder / "TEDLIUM_release-3.tgz", "w:gz") as tar:
            for path, data in files.items():
                if "legacy/train" in path:
                    link, kind = path.rpartition("/")[0], path.split("/")[-2]
                    add(tar, link, type=tarfile.SYMTYPE, linkname=f"../../data/{kind}")
                else:
                    add(tar, path, data)
        return
    for archive, start in DOWNLOADS[name].items():
        members = {path: files.pop(path) for path in list(files) if path.startswith(start)}
        pack(folder / archive, members, seed=0)
    make(folder, files)
    if name == "fsd50k":
        spread(folder / "FSD50K.dev_audio.zip", 2)
    if name == "magnatagatune":
        cut(folder / "mp3.zip", ["mp3.zip.001", "mp3.zip.002", "mp3.zip.003"])
    if name == "voxceleb":
        cut(folder / "vox1_dev_wav.zip", ["vox1_dev_wav_partaa", "vox1_dev_wav_partab"])
    if name == "vctk":
        (inner,) = folder.iterdir()
        pack(folder / "DS_10283_3443.zip", {inner.name: inner.read_bytes()})
        inner.unlink()


def kept(found):
    rows = [row for row in found.rows.values() if not row.drop or row.drop.outcome == "rejected"]
    assert all(not row.drop and storage.read(row.path) == b"sound" for row in rows)
    return [(r.id, r.split, r.text, r.labels, r.speaker, r.offset, r.duration) for r in rows]


@pytest.mark.parametrize("name", DOWNLOADS)
def test_a_corpus_is_read_as_it_was_downloaded(tmp_path, name):
    download(folder := tmp_path / "downloads", name)
    only, *others = folder.iterdir()
    for source in [folder] if others or only.is_dir() else [folder, only]:
        kind = "webdataset" if name == "libri-light" else None
        found = read(source, kind=kind, split_labels=label_splitter(",", ()))
        assert kept(found) == [row + EMPTY[len(row) :] for row in CORPORA[name][1]]


def test_the_copy_of_fleurs_on_the_hub_is_read(tmp_path):
    files, rows = SHAPES["fleurs"]
    make(tmp_path, {"en_us/dev.tsv": files["en_us/dev.tsv"]})
    pack(tmp_path / "en_us/audio/dev.tar.gz", dict.fromkeys(["dev/1.wav", "dev/2.wav"], b"sound"))
    assert [row[:3] for row in kept(read(tmp_path))] == rows


def test_emilias_first_edition_is_read_from_its_tables_and_its_archives(tmp_path):
    table = json.dumps(EMILIA | {"wav": CLIP}).encode()
    tables = pack(tmp_path / "openemilia_all.tar.gz", {"EN/EN_B00000.jsonl": table})
    audio = pack(tmp_path / "EN/EN_B00000.tar.gz", {CLIP: b"sound"})
    cut(audio, ["EN_B00000.tar.gz.0", "EN_B00000.tar.gz.1"])
    found = read(tables / "EN/EN_B00000.jsonl", audio_root=str(tmp_path / "EN"))
    assert kept(found) == [(EMILIA["id"], "", "Warm.", (), "S0", None, None)]
