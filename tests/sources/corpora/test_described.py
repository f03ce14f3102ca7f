import pytest

from soundshard.configs.description import SHIPPED_NAMES, shipped_description
from soundshard.core.errors import SoundshardError, UsageError
from soundshard.sources import SourceOptions, open_source
from soundshard.sources.labels import label_splitter
from tests.sources.corpora.helpers import make, read
from tests.sources.corpora.shapes import SHAPES

EMPTY = ("", "", None, (), None, None, None)


def lay_out(folder, kind):
    return make(folder, {name: text or "sound" for name, text in SHAPES[kind][0].items()})


def kept(found):
    assert [
        row.drop for row in found.rows.values() if row.drop and row.drop.outcome == "rejected"
    ] == []
    rows = (row for row in found.rows.values() if not row.drop)
    return [(r.id, r.split, r.text, r.labels, r.speaker, r.offset, r.duration) for r in rows]


@pytest.mark.parametrize("kind", [n for n in SHIPPED_NAMES if not shipped_description(n).layout])
def test_a_shipped_corpus_is_recognised_and_read_as_its_makers_meant(tmp_path, kind):
    found = read(lay_out(tmp_path, kind), split_labels=label_splitter(",", ()))
    assert found.kind == kind
    assert kept(found) == [row + EMPTY[len(row) :] for row in SHAPES[kind][1]]


@pytest.mark.parametrize(
    ("kind", "table"),
    [
        ("libritts", "LibriTTS/dev-clean/11/100/11_100.trans.tsv"),
        ("mls", "mls_polish/train/transcripts.txt"),
        ("fleurs", "en_us/dev.tsv"),
        ("gigaspeech", "GigaSpeech.json"),
        ("common-voice-spontaneous", "sps/ss-corpus-xx.tsv"),
        ("urbansound8k", "US/metadata/UrbanSound8K.csv"),
        ("esc-50", "ESC-50-master/meta/esc50.csv"),
        ("audioset", "eval_segments.csv"),
        ("clotho", "clotho_captions_development.csv"),
        ("nsynth", "nsynth-valid/examples.json"),
    ],
)
def test_a_corpus_s_table_can_be_named_in_place_of_its_folder(tmp_path, kind, table):
    found = read(lay_out(tmp_path, kind) / table, split_labels=label_splitter(",", ()))
    assert [row[1:] for row in kept(found)] == [(r + EMPTY[len(r) :])[1:] for r in SHAPES[kind][1]]


@pytest.mark.parametrize(
    ("kind", "label", "number"),
    [
        ("esc-50", "rain", 10),
        ("urbansound8k", "siren", 8),
        ("fsd50k", "Dog", 2),
        ("audioset", "Dog", 1),
        ("nsynth", "reed", 7),
    ],
)
def test_label_ids_are_the_corpus_s_own(tmp_path, kind, label, number):
    corpus = open_source(str(lay_out(tmp_path, kind)), SourceOptions())
    list(corpus.rows)
    assert corpus.label_ids[label] == number


def test_folds_can_be_splits(tmp_path):
    found = read(lay_out(tmp_path, "urbansound8k"), columns={"split": "fold{fold}"})
    assert found.sizes == {"fold10": 1}


def test_voxceleb_without_its_table_is_read_only_if_the_user_gives_the_splits(tmp_path):
    (lay_out(tmp_path, "voxceleb") / "vox1_meta.csv").unlink()
    with pytest.raises(SoundshardError, match=r"lacks vox1_meta\.csv.*SPLIT=SOURCE"):
        read(tmp_path)
    speakers = [row[4] for row in kept(read(tmp_path, needs_splits=False))]
    assert speakers == ["id10001", "id10001", "id10002"]


def test_a_table_stays_with_the_audio_of_its_own_language(tmp_path):
    for language in "de", "fr":
        line = f"1\t1.wav\tx\t{language}\tx\t1\tMALE\n"
        make(tmp_path / language, {"dev.tsv": line, "audio/dev/1.wav": ""})
    assert read(tmp_path).texts == {"de/audio/dev/1.wav": "de", "fr/audio/dev/1.wav": "fr"}


def test_a_listed_clip_that_is_absent_and_a_faulty_line_are_rejected(tmp_path):
    make(
        lay_out(tmp_path, "mls"),
        {"mls_polish/train/transcripts.txt": "11_100_000000\ta\ngone\tb\nno tab\n"},
    )
    assert read(tmp_path).drops == {
        "gone": "missing",
        "mls_polish/train/transcripts.txt:3": "bad_row",
    }


def test_a_user_s_description_gives_columns_units_splits_and_classes(tmp_path):
    description = """
table: lists/{part}.csv
columns:
  path: "{site}/{tape}.wav"
  offset: "{a} ms"
  end: "{b} ms"
  label: bird
  split: part
splits: {holdout: test}
classes: [wren, owl]
"""
    files = {
        "birds.yaml": description,
        "lists/holdout.csv": "site;tape;a;b;bird\nfen;07;1500;2000;owl\n",
        "fen/07.wav": "",
    }
    make(tmp_path, files)
    for source in tmp_path, tmp_path / "lists/holdout.csv":
        found = read(source, kind=str(tmp_path / "birds.yaml"))
        assert kept(found) == [("fen/07.wav@1.5", "test", None, ("owl",), None, 1.5, 0.5)]


def test_a_path_pattern_is_a_description_by_itself(tmp_path):
    make(tmp_path, ["test/ann/dog_1.wav"])
    found = read(tmp_path, columns={"path": "{speaker}/{label}_*.wav"})
    assert kept(found) == [("test/ann/dog_1.wav", "test", None, ("dog",), "ann", None, None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tabel: a.csv", 'c.yaml:1: "tabel" is not a description key. Closest: "table"'),
        ("note: x", "give table, audio or both"),
        ("table: b.csv", "does not fit .* needs b.csv"),
        ("audio: '{a:(}.wav'", "is faulty"),
        ("table: a.csv\ncolumns: {lable: x}", "not a role"),
        ("table: a.csv\ncolumns: {path: '{nam}.wav'}", 'no column "nam".*Closest: "name"'),
    ],
)
def test_a_mistake_in_a_description_is_explained(tmp_path, text, message):
    make(tmp_path, {"c.yaml": text, "a.csv": "name,x\na,1\n", "a.wav": ""})
    with pytest.raises(UsageError, match=message):
        read(tmp_path, kind=str(tmp_path / "c.yaml"))
