# ruff: noqa: E501
"""The corpora of docs/archives.md, in miniature and packed as their makers pack them.

Each has the extra files of the real download, as its publisher's documentation or other tools'
recipes list them, and is built by the command with no flag.
"""

import json
import tarfile

import pytest

from soundshard import pipeline, storage
from soundshard.core.errors import SoundshardError
from soundshard.sources.folders import described
from soundshard.sources.labels import label_splitter
from tests.sources.archives.packing import add, cut, pack, spread
from tests.sources.corpora.helpers import make, read, sound
from tests.sources.corpora.shapes import AUDIOSET, SHAPES
from tests.support import dataset_json, jsonl

EMPTY = ("", "", None, (), None, None, None)
EMILIA = {"id": "EN_B00000_S00000_W0", "text": " Warm.", "duration": 1.0, "speaker": "S0"}
CLIP = "EN_B00000/EN_B00000_S00000/mp3/W0.mp3"

CORPORA = SHAPES | {
    "librispeech": (
        {"LibriSpeech/dev-clean/1/2/1-2-0000.flac": None, "LibriSpeech/dev-clean/1/2/1-2.trans.txt": "1-2-0000 WARM\n"},
        [("1-2-0000", "dev-clean", "WARM", (), "1")],
    ),
    "libri-light": (
        {"small/100/book/a.flac": None, "small/100/book/a.json": '{"speaker": "100", "book_meta": {"id": "7", "title": "The Warm Kettle", "description": "A tale of a kettle. It is warm.", "language": "English", "totaltimesecs": 9, "genre": ["Poetry"]}, "snr": NaN, "voice_activity": [[0, 1]]}'},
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

# What the real downloads hold beside the files that give rows. None stands for audio.
EXTRAS = {
    "aishell-1": {"data_aishell/wav/train/S0003/BAC009S0003W0121.wav": None},
    "audioset": ["ontology.json", "qa_true_counts.csv"],
    "clotho": ["clotho_metadata_development.csv", "LICENSE"],
    "common-voice": {
        **dict.fromkeys([f"cv/en/{name}.tsv" for name in ("validated", "invalidated", "other", "reported", "clip_durations", "validated_sentences", "unvalidated_sentences")], "path\tsentence\n"),
        "cv/en/README.md": "A datasheet", "cv/en/times.txt": "a.mp3 100", "cv/en/clips/in_no_split.mp3": None,
        "cv/en/dev.tsv": "client_id\tpath\tsentence\nk\tcommon_voice_en_7.mp3\tEmpty.\n", "cv/en/clips/common_voice_en_7.mp3": "",
    },
    "common-voice-spontaneous": ["sps/ss-corpus-xx.qa-summary.json", "sps/README.md"],
    "esc-50": [f"ESC-50-master/{name}" for name in ("LICENSE", "README.md", "esc50.gif", "meta/esc50-human.xlsx", "pytest.ini", "requirements.txt", "tests/test_dataset.py", ".circleci/config.yml")],
    "fsd50k": ["FSD50K.doc/LICENSE-DATASET", "FSD50K.doc/README.md", "FSD50K.metadata/class_info_FSD50K.json", "FSD50K.metadata/dev_clips_info_FSD50K.json", "FSD50K.metadata/pp_pnp_ratings_FSD50K.json"],
    "gigaspeech": ["GigaSpeech.json.gz.aes", "audio/podcast/P0001.tgz.aes", "TERMS_OF_ACCESS", "files.yaml"],
    "gtzan": ["genres/bextract_single.mf"],
    "librispeech": [f"LibriSpeech/{name}.TXT" for name in ("BOOKS", "CHAPTERS", "LICENSE", "README", "SPEAKERS")],
    "libritts": [f"LibriTTS/{name}" for name in ("BOOKS.txt", "CHAPTERS.txt", "LICENSE.txt", "NOTE.txt", "README_librispeech.txt", "README_libritts.txt", "eval_sentences10.tsv", "reader_book.tsv", "speakers.tsv", "dev-clean/11/100/11_100.book.tsv", "dev-clean/11/100/11_100_1_0.original.txt")],
    "ljspeech": ["LJSpeech-1.1/README"],
    "magnatagatune": ["clip_info_final.csv", "comparisons_final.csv"],
    "mls": [f"mls_polish/{name}" for name in ("LICENSE", "README.md", "metainfo.txt", "train/segments.txt", "train/limited_supervision/1hr/0/handles.txt")],
    "musan": ["musan/README", "musan/music/README", "musan/music/fma/LICENSE", "musan/noise/free/ANNOTATIONS"],
    "speech-commands": {"./LICENSE": "CC BY", "./README.md": "Words", "./_background_noise_/README.md": "Noise", "./_background_noise_/pink_noise.wav": None},
    "ted-lium": [f"TEDLIUM_release-3/{name}" for name in ("README", "TEDLIUM.152k.dic", "data/ctl/all.ctl", "doc/paper.txt", "LM/news.en.gz", "speaker-adaptation/dev/stm/other.stm")],
    "timit": [f"timit/TIMIT/{name}" for name in ("README.DOC", "DOC/PHONCODE.DOC", "DOC/PROMPTS.TXT", "DOC/SPKRINFO.TXT", "DOC/SPKRSENT.TXT", "DOC/TIMITDIC.TXT", "TEST/DR1/FCJF0/SA1.PHN", "TEST/DR1/FCJF0/SA1.WRD")],
    "urbansound8k": ["US/FREESOUNDCREDITS.txt", "US/UrbanSound8K_README.txt"],
    "vctk": ["README.txt", "license_text.txt", "speaker-info.txt", "update.txt", "wav48_silence_trimmed/log.txt", "txt/p362/p362_001.txt"],
    "voxceleb": ["iden_split.txt", "veri_test.txt", "list_test_hard2.txt"],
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
        for part in ("dev_audio", "eval_audio", "ground_truth", "metadata", "doc")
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
    extras = EXTRAS.get(name, {})
    texts = CORPORA[name][0] | (
        extras if isinstance(extras, dict) else dict.fromkeys(extras, "x y\n")
    )
    files = {path: sound(path) if text is None else text.encode() for path, text in texts.items()}
    folder.mkdir()
    if name == "aishell-1":  # an archive for each speaker
        for clip in [path for path in files if path.endswith(".wav")]:
            inner = pack(folder.parent / "a.tgz", {clip.split("/", 2)[2]: files.pop(clip)})
            files[f"data_aishell/wav/{clip.split('/')[3]}.tar.gz"] = inner.read_bytes()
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
    assert all(
        not row.drop and storage.read(row.path).startswith((b"sound", b"RIFF")) for row in rows
    )
    return [(r.id, r.split, r.text, r.labels, r.speaker, r.offset, r.duration) for r in rows]


@pytest.mark.parametrize("name", DOWNLOADS)
def test_a_corpus_is_read_as_it_was_downloaded(tmp_path, name):
    download(folder := tmp_path / "downloads", name)
    only, *others = folder.iterdir()
    for source in [folder] if others or only.is_dir() else [folder, only]:
        found = read(source, split_labels=label_splitter(",", ()))
        assert kept(found) == [row + EMPTY[len(row) :] for row in CORPORA[name][1]]


@pytest.mark.parametrize("name", DOWNLOADS)
def test_a_download_builds_at_the_first_try(tmp_path, out, cli, name):
    download(folder := tmp_path / "downloads", name)
    ran = cli("build", folder, "-o", out, "--workers", "1")
    assert ran.returncode == 0, ran.stderr
    built = {
        (record["id"], split, record.get("text") or None)
        for split in dataset_json(out)["splits"]
        for record in pipeline.read(out, split).to_pandas().to_dict("records")
    }
    rows = (row + EMPTY[len(row) :] for row in CORPORA[name][1])
    # VCTK's speaker p315 has no texts, so those clips are filtered.
    assert built == {
        (id, split or "train", text) for id, split, text, *_ in rows if "p315" not in id
    }


def test_clips_that_the_publisher_knows_to_be_bad_are_listed_as_filtered(tmp_path, out, cli):
    good, corrupt, absent = (
        f"1092_134562_0000{n}" for n in ("01_000001", "13_000004", "02_000001")
    )
    table = "".join(f"{clip}\tGo.\tGo.\n" for clip in (good, corrupt, absent))
    files = {"1092_134562.trans.tsv": table, f"{good}.wav": sound(good), f"{corrupt}.wav": "RIFF"}
    make(tmp_path / "LibriTTS_R/train-clean-360/1092/134562", files)
    assert cli("build", tmp_path / "LibriTTS_R", "-o", out).returncode == 0
    reasons = {line["id"]: line["reason"] for line in jsonl(out / "filtered.jsonl")}
    assert reasons == {corrupt: "known_bad", absent: "known_bad"}
    # The same files of the first edition are sound, so a fault there is the user's to mend.
    (tmp_path / "LibriTTS_R").rename(tmp_path / "LibriTTS")
    assert read(tmp_path / "LibriTTS").drops == {absent: "missing"}


def test_gigaspeech_is_known_when_the_downloaded_subset_comes_last(tmp_path, monkeypatch):
    monkeypatch.setattr(described, "_ROWS_TRIED", 2)
    segment = {"begin_time": 0.0, "end_time": 0.05, "text_tn": "GO", "subsets": ["{XL}"]}
    audios = [
        {"aid": f"P{n}", "category": "News", "path": f"audio/podcast/P{n}.opus", "segments": [segment | {"sid": f"S{n}"}]}
        for n in range(5)
    ]  # fmt: skip
    make(
        tmp_path,
        {"GigaSpeech.json": json.dumps({"audios": audios}), "audio/podcast/P4.opus": "sound"},
    )
    found = read(tmp_path)
    assert (found.kind, found.texts, found.labels) == ("gigaspeech", {"S4": "GO"}, {"S4": ()})
    assert set(found.drops.values()) == {"not_downloaded"}


def test_whole_videos_are_not_given_the_labels_of_audioset_s_ten_seconds(tmp_path):
    table = AUDIOSET + 'abcdefghijk, 2.000, 12.000, "/m/d"\n'
    make(tmp_path, {"eval_segments.csv": table, "abcdefghijk.wav": sound("video", seconds=13)})
    with pytest.raises(SoundshardError, match=r"lasts 13 s.*--column offset=start_seconds"):
        read(tmp_path)
    (row,) = read(tmp_path, columns={"offset": "start_seconds", "end": "end_seconds"}).rows.values()
    assert (row.offset, row.duration) == (2, 10)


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
