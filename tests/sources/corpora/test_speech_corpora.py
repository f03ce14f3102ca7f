import pytest

from soundshard.core.errors import SoundshardError
from tests.sources.corpora.helpers import make, read


def chapter(folder, transcript, *audio):
    files = {f"dev-clean/7/42/{name}": "" for name in audio}
    return make(folder, {**files, "dev-clean/7/42/7-42.trans.txt": transcript})


def test_librispeech_keeps_one_word_and_the_last_letter_of_an_unended_file(tmp_path):
    text = "7-42-0 MARY\r\n\r\n7-42-1  A  COLD\tDAY"
    found = read(chapter(tmp_path, text, "7-42-0.flac", "7-42-1.flac"), wanted_columns=("chapter",))
    assert found.texts == {"7-42-0": "MARY", "7-42-1": "A COLD DAY"}
    row = found.rows["7-42-1"]
    assert (row.split, row.speaker, row.columns) == ("dev-clean", "7", {"chapter": "42"})
    assert row.origin == "dev-clean/7/42/7-42.trans.txt:3"


def test_librispeech_lists_audio_without_text_and_text_without_audio(tmp_path):
    make(tmp_path, ["dev-clean/8/1/8-1-0.flac"])
    found = read(chapter(tmp_path, "7-42-0 GONE\n", "7-42-1.flac"))
    assert found.transcribed
    assert found.texts == {"7-42-1": None, "8-1-0": None}
    assert found.drops == {"7-42-0": "missing"}


def test_librispeech_rejects_a_repeated_id_and_keeps_the_first_text(tmp_path):
    found = read(chapter(tmp_path, "7-42-0 FIRST\n7-42-0 SECOND\n", "7-42-0.flac"))
    assert (found.texts, list(found.drops.values())) == ({"7-42-0": "FIRST"}, ["duplicate_id"])


def test_librispeech_takes_no_stray_file_for_a_transcript_or_a_clip(tmp_path):
    make(tmp_path, {"dev-clean/7/42/0notes.txt": "7-42-0 NOT THIS", "extra.wav": ""})
    chapter(tmp_path, "7-42-0 THIS\n", "7-42-0.flac", "7-42-0.wav")
    with pytest.raises(SoundshardError, match=r"(?s)extra\.wav.*0notes\.txt"):
        read(tmp_path)
    found = read(tmp_path, ignore=("extra.wav", "0notes.txt"))
    assert found.texts == {"7-42-0": "THIS"}
    assert found.rows["7-42-0"].path.endswith(".flac")


def test_a_damaged_transcript_rejects_only_its_chapter(tmp_path):
    make(tmp_path, {"dev-clean/8/1/8-1-0.flac": "", "dev-clean/8/1/8-1.trans.txt": "8-1-0 YES"})
    found = read(chapter(tmp_path, b"7-42-0 CUT\0\0\0 OFF BY A CRASH", "7-42-0.flac"))
    assert (found.texts, found.drops) == ({"8-1-0": "YES"}, {"7-42-0": "bad_transcript"})


@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_timit_is_read_in_either_case_with_one_row_for_riff_twins(tmp_path, case):
    speaker = "data/train/dr1/fcjf0"
    files = {"sa1.wav": "", "sa1.txt": "0 32000 We saw 2 dogs.\n", "sa1.phn": "", "sa1.wrd": ""}
    make(tmp_path, {case(f"{speaker}/{name}"): text for name, text in files.items()})
    make(tmp_path, [case(f"{speaker}/sa1.wav") + ".wav"])
    found = read(tmp_path, wanted_columns=("dialect", "sex"))
    (row,) = found.rows.values()
    assert (found.kind, found.notes) == ("timit", "")
    assert (row.split, row.speaker, row.text) == ("train", "FCJF0", "We saw 2 dogs.")
    assert row.columns == {"dialect": "DR1", "sex": "F"}


def test_timit_takes_a_twin_that_is_alone_and_lists_orphans(tmp_path):
    files = {"SA1.WAV.wav": "", "SA1.TXT": "0 1 Hi.", "SA2.TXT": "0 1 Gone.", "SX9.WAV": ""}
    found = read(make(tmp_path / "TEST/DR2/MABC0", files))
    assert found.texts == {"SA1.WAV.wav": "Hi.", "SX9.WAV": None}
    assert (list(found.drops.values()), found.sizes) == (["missing"], {"test": 3})


def test_voxforge_reads_flac_only_submissions_and_keeps_equal_ids_apart(tmp_path):
    files = {
        "kim-20200101-abc/flac/a1.flac": "",
        "kim-20200101-abc/flac/stray.log": "",
        "kim-20200101-abc/etc/PROMPTS": "kim-20200101-abc/mfc/a1 IT'S A DOG",
        "anonymous-20200102-x.wav/wav/a1.wav": "",
        "anonymous-20200102-x.wav/etc/prompts-original": "a1 Grüße. \n".encode("latin-1"),
        "bare/wav/a1.wav": "",
        "index.html": "",
    }
    found = read(make(tmp_path, files), encoding="latin-1")
    assert {id: (row.text, row.speaker) for id, row in found.rows.items()} == {
        "kim-20200101-abc/a1": ("IT'S A DOG", "kim"),
        "anonymous-20200102-x.wav/a1": ("Grüße.", "anonymous-20200102-x.wav"),
        "bare/a1": (None, None),
    }


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("first line\nsecond line\n", "first line second line"),
        ("a dog\n\n", "a dog"),
        ("; a comment\na dog\n;another", "a dog"),
        ("; only a comment\n", None),
        ("", None),
    ],
)
def test_voxforge_txt_keeps_every_line_that_is_no_comment(tmp_path, content, text):
    found = read(make(tmp_path, {"s/wav/a.wav": "", "s/txt/a.txt": content, "s/wav/b.wav": ""}))
    assert found.texts == {"s/a": text, "s/b": None}


def test_voxforge_txt_wins_over_prompts_which_fill_its_gaps(tmp_path):
    files = {"wav/a.wav": "", "wav/b.wav": "", "txt/a.txt": "mended", "etc/PROMPTS": "a OLD\nb TWO"}
    assert read(make(tmp_path / "s", files)).texts == {"s/a": "mended", "s/b": "TWO"}


def test_ljspeech_has_one_row_a_line_and_prefers_normalised_text(tmp_path):
    lines = 'a|"Page 2.|"Page two.\nb|Only raw|\nc|Two fields\nno bars\nd|Gone|Gone\n'
    make(tmp_path, [f"wavs/{name}.wav" for name in "abce"])
    found = read(make(tmp_path, {"metadata.csv": lines.encode("utf-8-sig")}))
    assert found.texts == {"a": '"Page two.', "b": "Only raw", "c": "Two fields", "e": None}
    assert found.drops == {"d": "missing", "metadata.csv:4": "bad_row"}


def test_ljspeech_takes_its_own_wav_and_not_a_converted_copy(tmp_path):
    make(tmp_path, {"metadata.csv": "a|Hi.\n", "wavs/a.mp3": "", "wavs/a.wav": ""})
    assert read(tmp_path).rows["a"].path.endswith("a.wav")


def test_another_kind_of_metadata_csv_is_not_taken_for_ljspeech(tmp_path):
    make(tmp_path, {"metadata.csv": "file,text\nwavs/a.wav,hi\n", "wavs/a.wav": ""})
    with pytest.raises(SoundshardError, match=r"(?s)read as flat.*Tables: metadata\.csv"):
        read(tmp_path)


def test_common_voice_prefers_its_split_files_and_goes_by_column_name(tmp_path):
    header = "client_id\tpath\tsentence_id\tsentence\taccents\tlocale\n"
    files = {
        "train.tsv": header + 'k\ta.mp3\t1\t"Lone quote\tIrish\ten\nk\tb\t2\tShort row\n',
        "dev.tsv": header + "m\tgone.mp3\t3\tGone\t\ten\n",
        "test.tsv": header,
        "validated.tsv": header + "k\ta.mp3\t1\tAgain\t\ten\nn\tc.mp3\t4\tSpare\t\ten\n",
        **{f"clips/{name}.mp3": "" for name in "abc"},
    }
    make(tmp_path / "cv-corpus-17/en", files)
    found = read(tmp_path / "cv-corpus-17", wanted_columns=("accents", "locale"))
    assert found.texts == {"en/clips/a.mp3": '"Lone quote', "en/clips/b.mp3": "Short row"}
    assert (found.drops, found.sizes) == ({"en/clips/gone.mp3": "missing"}, {"train": 2, "dev": 1})
    row = found.rows["en/clips/a.mp3"]
    assert (row.speaker, row.origin) == ("k", "en/train.tsv:2")
    assert row.columns == {"accents": "Irish", "locale": "en"}
    assert "en/clips/c.mp3" in found.notes


def test_common_voice_falls_back_to_validated_when_its_split_files_are_empty(tmp_path):
    header = "client_id\tpath\tsentence\taccents\n"
    files = {
        "train.tsv": header,
        "validated.tsv": header + "k\ta.mp3\tHi\tIrish\n",
        "clips/a.mp3": "",
    }
    (row,) = read(make(tmp_path, files), wanted_columns=("accent",)).rows.values()
    assert (row.text, row.split, row.columns) == ("Hi", "", {"accent": "Irish"})


def test_other_tables_beside_clips_are_not_taken_for_common_voice(tmp_path):
    make(tmp_path, {"train.tsv": "path\tlabel\nclips/a.wav\tdog\n", "clips/a.wav": ""})
    with pytest.raises(SoundshardError, match=r"(?s)read as flat.*Tables: train\.tsv"):
        read(tmp_path)
