"""RTTM, STM, TextGrid and Raven, as programs and people really write them."""

import pytest

from soundshard.core.errors import SoundshardError
from soundshard.pipeline import build
from tests.sources.archives.test_annotations import RAVEN, cues
from tests.sources.corpora.helpers import make, read
from tests.support import RATE, jsonl, write_clip


def rttm(*last_fields, recording="talk"):
    lines = (
        f"SPEAKER {recording} 1 {number} 0.5 <NA> <NA> {fields}\n"
        for number, fields in enumerate(last_fields)
    )
    return "".join(lines)


def textgrid(intervals, size=None):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "xmin = 0", "xmax = 3"]
    lines += ["tiers? <exists>", "size = 1", "item []:", "item [1]:", 'class = "IntervalTier"']
    lines += ['name = "words"', "xmin = 0", "xmax = 3"]
    lines.append(f"intervals: size = {size or len(intervals)}")
    for number, (start, end, text) in enumerate(intervals, 1):
        lines += [f"intervals [{number}]:", f"xmin = {start}", f"xmax = {end}", f'text = "{text}"']
    return "\n".join(lines)


def messages(location):
    return [row.drop.message for row in read(location).rows.values() if row.drop]


class TestRttm:
    @pytest.mark.parametrize(
        ("written", "audio"),
        [
            ("<NA>", "talk.wav"),
            ("waveform", "talk.wav"),
            ("my talk", "my talk.wav"),
            ("take 2 1", "take 2 1.wav"),
            ("my_talk", "My Talk.wav"),
            ("m1", "m1.Mix-Headset.wav"),
            ("./m1.wav", "m1.wav"),
        ],
    )
    def test_the_recording_is_found(self, tmp_path, written, audio):
        make(tmp_path, {audio: "sound", "talk.rttm": rttm("ann <NA> <NA>", recording=written)})
        for location in (tmp_path, tmp_path / "talk.rttm"):
            assert list(read(location).rows) == [f"{audio}@0"]
            assert cues(location) == [(0, 0.5, (), "ann", None)]

    def test_no_recording_is_picked_from_several_or_by_the_files_name(self, tmp_path):
        make(tmp_path, ["m1.Headset.wav", "m1.Array.wav", "talk.wav"])
        make(tmp_path, {"talk.rttm": rttm("ann", recording="m1") + rttm("bo", recording="m2")})
        several, none = messages(tmp_path / "talk.rttm")
        assert '"m1.Array.wav" and "m1.Headset.wav"' in several
        assert 'No recording is called "m2"' in none

    @pytest.mark.parametrize(
        ("last_fields", "speakers"),
        [
            (["Speaker 1 <NA> <NA>", "Speaker 2 <NA> <NA>"], ["Speaker 1", "Speaker 2"]),
            (["Speaker 0 <NA>", "Speaker 1 <NA>"], ["Speaker 0", "Speaker 1"]),
            (["Ann van Lee 0.9 <NA>", "Bo Li <NA>", "Cy Ng"], ["Ann van Lee", "Bo Li", "Cy Ng"]),
            (["ann 1 <NA>", "bo 1 <NA>", "7 0.5 0.0", "<NA> <NA>"], ["ann", "bo", "7", None]),
        ],
    )
    def test_a_speakers_name_is_whole(self, tmp_path, last_fields, speakers):
        make(tmp_path, {"talk.wav": "sound", "talk.rttm": rttm(*last_fields)})
        assert [cue[3] for cue in cues(tmp_path)] == speakers

    def test_every_line_with_times_is_a_row_or_is_listed(self, tmp_path):
        text = rttm("ann 87 <NA>", "bo 9 <NA>") + "SPEAKR talk 1 3 1 <NA> <NA> cy\n"
        text += "SPEAKER talk 1 4 1\nLEXEME talk 1 5 1 hi lex ann <NA>\n"
        found = read(make(tmp_path, {"talk.wav": "sound", "talk.rttm": text}) / "talk.rttm")
        reasons = ["bad_row"] * 4 + ["skipped"]
        assert found.drops == {f"talk.rttm:{n}": reason for n, reason in enumerate(reasons, 1)}


class TestStm:
    def test_a_speaker_with_a_space_does_not_shift_the_times(self, tmp_path):
        text = "talk 1 Speaker 1 3.0 5.0 hello\ntalk 1 ann 6 7.5 2.5 litres\n"
        make(tmp_path, {"talk.wav": "sound", "talk.stm": text})
        assert cues(tmp_path) == [(6, 1.5, "2.5 litres", "ann", None)]
        assert read(tmp_path).drops == {"talk.stm:1": "bad_row"}

    @pytest.mark.parametrize(
        ("written", "channels"),
        [("12", [0, 1]), ("01", [0, 1]), ("11", [None] * 2), ("00", [None] * 2), ("LR", [])],
    )
    def test_channels_that_differ_are_never_mixed(self, tmp_path, written, channels):
        text = "".join(f"talk {name} ann {n} {n + 1} hi\n" for n, name in enumerate(written))
        make(tmp_path, {"talk.wav": "sound", "talk.stm": text})
        assert [cue[4] for cue in cues(tmp_path)] == channels


class TestTextGrid:
    def test_the_last_interval_needs_no_line_break(self, tmp_path):
        header = 'File type = "ooTextFile short"\n"TextGrid"\n0 2 <exists> 1 ! a "comment" 7\n'
        text = header + '"IntervalTier"\n"words"\n0\n2\n2\n0\n1\n"wind"\n1\n2\n"gulls"'
        make(tmp_path, {"talk.wav": "sound", "talk.TextGrid": text})
        assert [cue[:3] for cue in cues(tmp_path)] == [(0, 1, "wind"), (1, 1, "gulls")]

    @pytest.mark.parametrize(
        "text", ["see item [2] now", "intervals [3]: xmin = 4", 'an ""IntervalTier"" ! here']
    )
    def test_any_text_and_any_form_of_number_is_read(self, tmp_path, text):
        intervals = [("-0", "6.25e-05", ""), ("6.25e-05", "2E0", text)]
        make(tmp_path, {"talk.wav": "sound", "talk.TextGrid": textgrid(intervals)})
        assert [cue[:3] for cue in cues(tmp_path)] == [
            (6.25e-5, 1.9999375, text.replace('""', '"'))
        ]

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            (textgrid([(0, 1, "a"), (1, 2, "b")], 3), ":21: the file ends within interval 3 of 3"),
            (textgrid([(0, 1, "a"), (1, 2, "b")], 1), ":19: the file goes on after interval 1 of"),
            (textgrid([(0, 1, "a")])[:-1], ":17: a text has no closing quote"),
            (textgrid([(0, 1, 'a "b" c'), (1, 2, "d")]), ":17: .* a quote within a text"),
            (b"ooBinaryFile\x08TextGrid\0\0", ": it is no TextGrid in text form"),
        ],
    )
    def test_a_file_that_differs_from_its_own_sizes_is_refused(self, tmp_path, text, message):
        with pytest.raises(SoundshardError, match=f"talk.TextGrid{message}"):
            read(make(tmp_path, {"talk.wav": "sound", "talk.TextGrid": text}))


class TestRaven:
    def test_selections_that_only_start_together_are_both_kept(self, tmp_path):
        rows = "1\tS\t1\t0\t2\t9\ta.wav\t0\towl\n1\tS\t1\t0\t2\t9\tb.wav\t0\twren\n"
        table = f"{RAVEN}\tBegin File\tFile Offset (s)\tSpecies\n{rows}"
        make(tmp_path, {"a.wav": "sound", "b.wav": "sound", "night.txt": table})
        assert read(tmp_path).labels == {"a.wav@0": ("owl",), "b.wav@0": ("wren",)}

    def test_files_of_one_name_are_told_apart_by_their_folders(self, tmp_path):
        rows = "1\tS\t1\t0\t2\t9\tD:\\x\\a.wav\t0\towl\n2\tS\t1\t9\t11\t9\tD:\\y\\a.wav\t0\twren\n"
        table = f"{RAVEN}\tBegin Path\tFile Offset (s)\tSpecies\n{rows}"
        make(tmp_path, {"x/a.wav": "sound", "y/a.wav": "sound", "x/night.txt": table})
        assert read(tmp_path).labels == {"x/a.wav@0": ("owl",), "y/a.wav@0": ("wren",)}

    def test_an_offset_into_an_unnamed_file_is_refused(self, tmp_path):
        table = f"{RAVEN}\tFile Offset (s)\n1\tS\t1\t601\t602\t9\t1\n"
        with pytest.raises(SoundshardError, match=r'a\.txt:2: .* "Begin File"'):
            read(make(tmp_path, {"a.wav": "sound", "a.txt": table}))


def test_a_listed_line_without_a_speaker_does_not_hinder_a_split_by_speaker(tmp_path, out):
    write_clip(tmp_path / "in/talk.wav", RATE)
    make(tmp_path, {"in/talk.rttm": rttm("ann") + "NOSCORE talk 1 0.5 0.5 <NA> <NA> <NA> <NA>\n"})

    build(tmp_path / "in", out, split={"train": 1.0}, split_by="speaker")

    assert [line["reason"] for line in jsonl(out / "filtered.jsonl")] == ["skipped"]
