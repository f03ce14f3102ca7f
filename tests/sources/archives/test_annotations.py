"""Long recordings with time annotations."""

import shutil

import pytest

from soundshard.pipeline import SoundshardError, UsageError, build
from soundshard.processing.audio import decode
from tests.sources.corpora.helpers import make, read
from tests.support import RATE, audio_of, dataset_json, examples_by_id, write_clip

SRT = "1\n00:00:00,500 --> 00:00:01,000\n<i>one</i>\ntwo\n\n2\n00:00:01,000 --> 00:00:02,250\n42\n"
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)"
TEXTGRID = """File type = "ooTextFile"
Object class = "TextGrid"

0
3
<exists>
2
"IntervalTier"
"words"
0
3
2
0
1
""
1
3
"say ""hi\"\"\"
"IntervalTier"
"sounds"
0
3
1
0
3
"speech"
"""


def cues(location, **options):
    return [
        (row.offset, row.duration, row.text or row.labels, row.speaker, row.channel)
        for row in read(location, **options).rows.values()
        if not row.drop
    ]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.en.srt", SRT, [(0.5, 0.5, "one two", None, None), (1, 1.25, "42", None, None)]),
        (
            "a.vtt",
            "\ufeffWEBVTT\n\nNOTE no cue\n\nfirst\n00:01.000 --> 00:02.500 align:start\n"
            "<v Ann Lee>you &amp; <b>me</b>\n\nNOTE nor this\n\nlast\n"
            "01:00:00.000 --> 01:00:01.000\nlate\n",
            [(1, 1.5, "you & me", "Ann Lee", None), (3600, 1, "late", None, None)],
        ),
        (
            "a.vtt",  # as YouTube writes it
            "WEBVTT\n\n00:00.000 --> 00:01.000\n \nso<00:00.500><c> now</c>\n\n"
            "00:01.000 --> 00:01.010\nso now\n \n\n"
            "00:01.010 --> 00:02.000\nso now\nwe<00:01.500><c> go</c>\n",
            [(0, 1, "so now", None, None), (1.01, 0.99, "we go", None, None)],
        ),
        (
            "all.stm",
            ";; comment\na B bob 2 3 <unk> two\na A ann 0 1.5 <o,f0,female> one\n"
            "a A gap 4 5 <o,,> IGNORE_TIME_SEGMENT_IN_SCORING\n",
            [(0, 1.5, "one", "ann", 0), (2, 1, "<unk> two", "bob", 1)],
        ),
        (
            "all.rttm",
            "SPKR-INFO a 1 <NA> <NA> <NA> adult ann <NA>\nSPEAKER a 1 0.1 0.2 <NA> <NA> ann <NA>\n"
            "SPEAKER a 1 0.1 0.3 <NA> <NA> bob <NA> <NA>\n",
            [(0.1, 0.2, (), "ann", None), (0.1, 0.3, (), "bob", None)],
        ),
        (
            "a.Table.1.selections.txt",
            f"{RAVEN}\tCall\n1\tWaveform 1\t2\t1\t2\t9\towl\n1\tSpectrogram 1\t2\t1\t2\t9\towl\n",
            [(1, 1, ("owl",), None, 1)],
        ),
        (
            "night.txt",
            f"{RAVEN}\tBegin Path\tFile Offset (s)\tSpecies\tObserver\n"
            "1\tSpectrogram 1\t1\t601\t602.5\t9\tC:\\rec\\a.wav\t1\twren\tann\n",
            [(1, 1.5, ("wren",), None, 0)],
        ),
        (
            "a.txt",
            "0,5\t1,5\tgreat tit\r\n\\\t100\t900\r\n2\t2\tpoint\r\n",
            [(0.5, 1, ("great tit",), None, None)],
        ),
    ],
)
def test_each_cue_is_a_row_whether_the_file_or_its_folder_is_named(tmp_path, name, text, expected):
    make(tmp_path, {"a.wav": "sound", name: text})
    assert cues(tmp_path) == cues(tmp_path / name) == expected
    assert set(read(tmp_path).drops.values()) <= {"no_length", "repeated_caption", "skipped"}


def test_one_of_a_textgrids_tiers_must_be_chosen(tmp_path):
    make(tmp_path, {"a.wav": "sound", "a.TextGrid": TEXTGRID.encode("utf-16")})
    with pytest.raises(UsageError, match=r'a\.TextGrid: it has the tiers "words", "sounds"'):
        read(tmp_path)
    assert cues(tmp_path, columns={"text": "words"}) == [(1, 2, 'say "hi"', None, None)]
    assert cues(tmp_path, columns={"label": "sounds"}) == [(0, 3, ("speech",), None, None)]
    assert [cue[3] for cue in cues(tmp_path, columns={"speaker": "tier"})] == ["sounds", "words"]


def test_column_gives_a_field_another_role(tmp_path):
    make(tmp_path, {"a.wav": "sound", "a.txt": "0\t1\thello there\n"})
    (row,) = read(tmp_path, columns={"text": "label"}).rows.values()
    assert (row.text, row.labels) == ("hello there", ())


@pytest.mark.parametrize("suffix", ["srt", "vtt"])
@pytest.mark.parametrize("timing", ["00:00:02.000 --> 00:0x", "00:00:03.000 --> 00:00:02.000"])
def test_a_cue_with_faulty_times_is_a_reject_and_leaves_the_others_alone(tmp_path, suffix, timing):
    text = f"1\n00:00:00.000 --> 00:00:01.000\none\n\n2\n{timing}\ntwo\n"
    found = read(make(tmp_path, {"a.wav": "sound", f"a.{suffix}": text}))
    assert (found.texts, found.drops) == ({"a.wav@0": "one"}, {f"a.{suffix}:6": "bad_row"})


def test_recordings_are_found_in_a_neighbouring_folder_or_below_the_audio_root(tmp_path):
    names = ("train/audio/a.wav", "test/audio/a.wav")
    make(tmp_path, {**dict.fromkeys(names, "x"), "train/srt/a.srt": SRT, "test/srt/a.srt": SRT})
    assert read(tmp_path).sizes == {"train": 2, "test": 2}
    assert set(read(tmp_path / "test/srt").drops.values()) == {"missing"}
    assert len(cues(tmp_path / "test/srt", audio_root=str(tmp_path / "test"))) == 2


def test_two_annotations_of_one_recording_are_refused(tmp_path):
    with pytest.raises(UsageError, match=r"a\.de\.srt and a\.en\.srt annotate the same recording"):
        read(make(tmp_path, {"a.wav": "sound", "a.de.srt": SRT, "a.en.srt": SRT}))


@pytest.mark.parametrize(("source", "root"), [("", None), ("a.srt", None), ("a.srt", "audio")])
def test_the_user_chooses_among_recordings_that_differ_only_in_suffix(tmp_path, source, root):
    make(tmp_path, {"a.srt": SRT})
    make(tmp_path / (root or ""), ["a.mp3", "a.wav"])
    audio_root = root and str(tmp_path / root)
    with pytest.raises(UsageError, match=r"a\.mp3 or a\.wav.*--ignore '\*\.mp3'"):
        read(tmp_path / source, audio_root=audio_root)
    chosen = read(tmp_path / source, audio_root=audio_root, ignore=("*.mp3",))
    assert list(chosen.texts) == ["a.wav@0.5", "a.wav@1"]


def test_the_audio_root_may_lie_within_the_source(tmp_path):
    make(tmp_path, {"audio/a.wav": "sound", "a.srt": SRT})
    assert len(cues(tmp_path, audio_root=str(tmp_path / "audio"))) == 2


def test_a_recording_without_an_annotation_stops_the_run(tmp_path):
    make(tmp_path, {"a.wav": "sound", "a.srt": SRT, "b.wav": "sound"})
    with pytest.raises(SoundshardError, match=r"b\.wav"):
        read(tmp_path)


def test_stray_annotations_and_alignments_are_named_and_do_not_change_a_folders_kind(tmp_path):
    make(tmp_path / "x", {f"dog/{name}.wav": "sound" for name in "abc"} | {"dog/a.srt": SRT})
    with pytest.raises(SoundshardError, match=r"(?s)read as class-folders.*dog/a\.srt"):
        read(tmp_path / "x")
    make(tmp_path / "y", {"a.wav": "sound", "a.txt": "say hi", "a.TextGrid": TEXTGRID})
    with pytest.raises(SoundshardError, match=r"(?s)read as text-files.*a\.TextGrid"):
        read(tmp_path / "y")


def test_a_recording_is_opened_once_and_its_rows_can_stay_in_one_split(tmp_path, out, monkeypatch):
    samples = {
        name: write_clip(tmp_path / f"in/{name}.flac", 3 * RATE, ord(name)) for name in "abcdef"
    }
    make(tmp_path / "in", {f"{name}.srt": SRT for name in samples})
    opened, open_stream = [], decode.open_stream
    monkeypatch.setattr(decode, "open_stream", lambda s: opened.append(s) or open_stream(s))
    build(tmp_path / "in", out, split={"x": 0.5, "y": 0.5}, split_by="recording", quiet=True)
    assert len(opened) <= len(samples)
    records = {split: examples_by_id(out, split) for split in dataset_json(out)["splits"]}
    for name, pcm in samples.items():
        (split,) = {s for s in records for id in records[s] if id.startswith(name)}
        assert (audio_of(records[split][f"{name}.flac@1"]) == pcm[RATE : RATE * 9 // 4]).all()


@pytest.mark.parametrize(
    ("name", "options", "rows"),
    [
        ("srt/missing_caption_text.srt", {}, 5),
        ("webvtt/using_identifiers.vtt", {}, 6),
        ("webvtt/metadata_headers.vtt", {}, 2),
        ("stm/ref.stm", {}, 6),
        ("rttm/afjiv.rttm", {}, 28),
        ("raven/Recording_1_Segment_01.Table.1.selections.txt", {}, 0),
        ("raven/Recording_1_Segment_02.Table.1.selections.txt", {}, 6),
        ("audacity/spinetail.txt", {}, 18),
        ("textgrid/bobby_phones_elan.TextGrid", {}, 13),
        ("textgrid/mary_longfile_with_negative_zero.TextGrid", {"columns": {"text": "word"}}, 4),
        ("textgrid/bobby_words_with_newlines.TextGrid", {"columns": {"text": '"word"'}}, 4),
    ],
)
def test_files_that_other_programs_wrote_are_read(tmp_path, test_data, name, options, rows):
    file = shutil.copy(test_data / "shipped-samples" / name, tmp_path)
    recordings = ("recordingA", "recordingB", name.split("/")[1].split(".")[0])
    make(tmp_path, [f"{recording}.wav" for recording in recordings])
    assert len(cues(file, **options)) == rows
