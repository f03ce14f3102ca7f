import csv
import hashlib
import posixpath
import shutil
from collections import Counter

import pytest

from soundshard.core.errors import SoundshardError
from tests.sources.corpora.helpers import read

SAMPLES = [
    ("corpora/common_voice", "common-voice", {"": 130}, {}),
    ("corpora/common_voice/ja", "common-voice", {"": 15}, {}),
    ("corpora/esc10", "class-folders", {"": 50}, {}),
    ("corpora/fleurs_opus", "text-files", {"": 50}, {}),
    ("corpora/librispeech", "librispeech", {"test-clean": 4, "train-clean-5": 256}, {}),
    ("corpora/librispeech/LibriSpeech/test-clean", "librispeech", {"test-clean": 4}, {}),
    ("corpora/librispeech/LibriSpeech/test-clean/1089", "librispeech", {"test-clean": 4}, {}),
    ("corpora/ljspeech", "ljspeech", {"": 8}, {}),
    ("corpora/speech_commands", "speech-commands", {"": 240}, {}),
    ("corpora/voxforge", "voxforge", {"": 2}, {"missing": 8}),
    ("corpora/voxforge/1337ad-20170321-kgs", "voxforge", {"": 2}, {"missing": 8}),
    ("golden/audax/input/clips", "flat", {"": 7}, {}),
    ("golden/audax/input/manifest.csv", "csv", {"": 7}, {}),
    ("golden/npz/input", "arrays", {"": 3}, {}),
    ("golden/samplecnn-dcs/input", "dcase2017", {"train": 2, "val": 1, "test": 1}, {"missing": 3}),
    (
        "golden/samplecnn-mtt/input",
        "magnatagatune",
        {"train": 1, "test": 1},
        {"missing": 54, "no_label": 1},
    ),
    ("golden/samplecnn-scd/input", "speech-commands", {"train": 7, "val": 2, "test": 3}, {}),
    ("golden/voxforge-ctc/input", "voxforge", {"": 6}, {}),
    ("golden/wav2vec2/input/LibriSpeech", "librispeech", {"train-clean-5": 7}, {}),
    (
        "golden/las/input/LibriSpeech",
        "librispeech",
        {
            "train-clean-100": 3,
            "train-clean-360": 2,
            "train-other-500": 2,
            "dev-clean": 2,
            "test-clean": 2,
        },
        {},
    ),
]


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.mark.parametrize(("place", "kind", "kept", "dropped"), SAMPLES, ids=[s[0] for s in SAMPLES])
def test_a_real_corpus_opens_from_its_folder_alone(test_data, place, kind, kept, dropped):
    found = read(test_data / place)
    assert found.kind == kind
    assert Counter(found.splits.values()) == kept
    assert Counter(found.drops.values()) == dropped
    for id in found.splits:
        row = found.rows[id]
        assert row.size == (test_data / row.path).stat().st_size
        assert row.stamp
        assert row.text or not found.transcribed


def test_every_file_of_every_format_is_a_row_or_is_named_in_the_refusal(corpora):
    with pytest.raises(SoundshardError, match=r"(?s)expected\.tsv.*mono\.raw"):
        read(corpora / "formats")
    found = read(corpora / "formats", kind="class-folders", ignore=("*.tsv", "*.txt", "*.raw"))
    names = {next(iter(line.values())) for line in table(corpora / "formats/expected.tsv")}
    assert names - set(found.rows) <= {"python-soundfile/mono.raw"}


@pytest.mark.parametrize("recipe", ["mtt", "dcs"])
def test_splits_and_label_ids_are_those_of_the_reference_records(golden, recipe):
    folder = golden / f"samplecnn-{recipe}"
    found = read(folder / "input" / recipe / "raw")
    ours = {
        (posixpath.basename(id), found.splits[id], tuple(map(found.classes.index, labels)))
        for id, labels in found.labels.items()
    }
    assert ours == {
        (
            posixpath.basename(line["source"]),
            line["file"].partition("-")[0],
            tuple(map(int, line["classes"].split(","))),
        )
        for line in table(folder / "expected/records.tsv")
    }


def test_the_real_dcase_lists_give_the_published_split(corpora):
    found = read(corpora / "metadata/dcase2017_task4")
    assert found.sizes == {"train": 46_042, "val": 5_618, "test": 1_103}
    assert set(found.drops.values()) == {"missing"}
    val = sorted(posixpath.basename(id)[1:] for id, r in found.rows.items() if r.split == "val")
    assert hashlib.sha256("\n".join(val).encode()).hexdigest() == (
        "f92221d377a92a1cd652b2532f8e1ffba42c8e6c4bb9f75a81466fd2350ee219"
    )


def test_the_real_speech_commands_lists_give_the_published_split(corpora):
    found = read(corpora / "metadata/speech_commands_v0.02")
    assert found.sizes == {"val": 9_981, "test": 11_005}
    assert len({row.labels for row in found.rows.values()}) == 35
    speakers = {(row.speaker, row.split) for row in found.rows.values()}
    assert len(speakers) == len(dict(speakers))


def test_silence_and_unknown_are_classes_of_the_twelve_class_set(corpora):
    found = read(corpora / "speech_commands")
    assert Counter(found.labels.values())["_silence_",] == 20
    row = found.rows["_unknown_/backward_0c540988_nohash_0.wav.wav"]
    assert (row.labels, row.speaker) == (("_unknown_",), "0c540988")


def test_common_voice_reads_rows_that_are_quoted_as_in_csv(corpora):
    texts = read(corpora / "common_voice/en").texts.values()
    assert any('"public"' in text for text in texts)
    assert not any('""' in text for text in texts)


def test_ljspeech_keeps_bare_quotes_and_spells_out_numbers(corpora):
    text = read(corpora / "ljspeech").texts["LJ001-0007"]
    assert '"forty-two line Bible"' in text
    assert "fourteen fifty-five" in text


def test_voxforge_prompts_say_what_its_txt_folders_say(golden, tmp_path):
    original = golden / "voxforge-ctc/input"
    shutil.copytree(original, tmp_path / "copy", ignore=shutil.ignore_patterns("txt"))

    def words(folder):
        texts = read(folder).texts
        return {id: text.lower().replace(",", "").rstrip(".") for id, text in texts.items()}

    assert words(tmp_path / "copy") == words(original)
