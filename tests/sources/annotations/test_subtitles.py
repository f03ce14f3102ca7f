"""SubRip and WebVTT: every cue is a row or is listed, and its clip holds what its text says."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soundshard.core.errors import SoundshardError
from soundshard.sources import SourceOptions, open_source
from tests.sources.corpora.helpers import make, read


def clock(seconds, mark):
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{mark}{milliseconds:03}"


def subtitles(suffix, cues):
    header, mark = ("WEBVTT\n\n", ".") if suffix == "vtt" else ("", ",")
    blocks = (
        f"{number}\n{clock(start, mark)} --> {clock(end, mark)}\n{text}\n"
        for number, (start, end, text) in enumerate(cues, 1)
    )
    return header + "\n".join(blocks)


class Read:
    """The rows of a recording with these subtitles, given as a text or as a list of cues."""

    def __init__(self, folder, suffix, content):
        text = content if isinstance(content, str) else subtitles(suffix, content)
        make(folder, {"talk.wav": "sound", f"talk.{suffix}": text})
        corpus = open_source(str(folder), SourceOptions())
        self.rows, self.warnings = list(corpus.rows), corpus.warnings
        kept = [row for row in self.rows if not row.drop]
        self.clips = [(row.offset, round(row.offset + row.duration, 6), row.text) for row in kept]
        self.speakers = [row.speaker for row in kept]
        self.drops = {row.origin: row.drop for row in self.rows if row.drop}
        self.reasons = [drop.reason for drop in self.drops.values()]


@pytest.fixture(params=["srt", "vtt"])
def suffix(request):
    return request.param


class TestRollingCaptions:
    @pytest.mark.parametrize("empty_line", [" \n", "\n", ""])
    def test_each_line_is_given_once(self, tmp_path, suffix, empty_line):
        cues = [
            (0, 0.19, f"{empty_line}the tide turns"),
            (0.19, 0.2, "the tide turns\n "),
            (0.2, 0.39, "the tide turns\nwind rose"),
            (0.39, 0.4, "wind rose\n "),
            (0.4, 0.6, "wind rose\ngulls left"),
        ]
        found = Read(tmp_path, suffix, cues)
        assert found.clips == [
            (0, 0.19, "the tide turns"),
            (0.2, 0.39, "wind rose"),
            (0.4, 0.6, "gulls left"),
        ]
        assert found.reasons == ["repeated_caption"] * 2

    @pytest.mark.parametrize(
        "texts",
        [
            ["a b", "a b\nc", "c\nd e", "d e\nf"],
            ["a b", "a b\nc", "a b\nc\nd e", "c\nd e\nf"],
            ["a b", "a b c", "c d e", "d e f"],
            ["a b", "a b c", "a b c\nd e", "a b c\nd e f"],
        ],
        ids=["two lines", "three lines", "joined lines", "growing lines"],
    )
    def test_any_way_of_rolling_gives_the_new_words(self, tmp_path, suffix, texts):
        found = Read(tmp_path, suffix, [(n, n + 1, text) for n, text in enumerate(texts)])
        assert found.clips == [(0, 1, "a b"), (1, 2, "c"), (2, 3, "d e"), (3, 4, "f")]

    def test_a_line_that_is_said_twice_is_given_twice(self, tmp_path, suffix):
        texts = ["go", "go\nno", "no\nno", "no\nstop"]
        found = Read(tmp_path, suffix, [(n, n + 1, text) for n, text in enumerate(texts)])
        assert [text for _, _, text in found.clips] == ["go", "no", "no", "stop"]

    def test_repeats_in_ordinary_subtitles_are_kept(self, tmp_path, suffix):
        texts = ["No.", "No.", "No.\nI said no.", "Why?", "Why? Because.", "Fine."]
        found = Read(tmp_path, suffix, [(n, n + 1, text) for n, text in enumerate(texts)])
        assert [text for _, _, text in found.clips] == [t.replace("\n", " ") for t in texts]

    def test_a_file_too_short_to_tell_is_refused_with_a_remedy(self, tmp_path, suffix):
        (drop,) = Read(tmp_path, suffix, [(0, 1, "No."), (1, 2, "No.\nNever.")]).drops.values()
        assert 'repeats the line "No."' in drop.message
        assert "on one line" in drop.message
        mended = Read(tmp_path, suffix, [(0, 1, "No."), (1, 2, "No. Never.")])
        assert mended.clips == [(0, 1, "No."), (1, 2, "No. Never.")]

    def test_a_highlight_that_moves_through_a_sentence_gives_one_clip(self, tmp_path, suffix):
        texts = ["<u>wind</u> rose", "wind rose", "wind <u>rose</u>", "<u>gulls</u> left"]
        found = Read(tmp_path, suffix, [(n, n + 1, text) for n, text in enumerate(texts)])
        assert found.clips == [(0, 3, "wind rose"), (3, 4, "gulls left")]

    def test_a_highlighted_sentence_that_is_said_twice_gives_two_clips(self, tmp_path, suffix):
        texts = ["<u>thank</u> you", "thank <u>you</u>"] * 2
        found = Read(tmp_path, suffix, [(n, n + 1, text) for n, text in enumerate(texts)])
        assert found.clips == [(0, 2, "thank you"), (2, 4, "thank you")]

    def test_a_highlighted_word_without_length_still_joins_its_sentence(self, tmp_path, suffix):
        cues = [(0, 0, "<u>a</u> b"), (0, 1, "a b"), (1, 2, "a <u>b</u>")]
        assert Read(tmp_path, suffix, cues).clips == [(0, 2, "a b")]

    @pytest.mark.parametrize(
        "texts",
        [
            ["<i>Good night.</i>", "Good night."],
            ['<font color="cyan">Good night.</font>', '<font color="lime">Good night.</font>'],
        ],
    )
    def test_a_text_that_returns_in_another_style_is_said_again(self, tmp_path, suffix, texts):
        found = Read(tmp_path, suffix, [(n, n + 1, text) for n, text in enumerate(texts)])
        assert found.clips == [(0, 1, "Good night."), (1, 2, "Good night.")]

    def test_a_word_that_is_said_twice_among_word_times_is_given_twice(self, tmp_path):
        cues = [(0, 1, "so<00:00.500> then"), (1, 2, "no"), (2, 3, "no")]
        assert Read(tmp_path, "vtt", cues).clips == [(0, 1, "so then"), *cues[1:]]

    def test_one_rolled_line_in_an_ordinary_file_is_rejected(self, tmp_path, suffix):
        texts = ["a", "b", "the tide turns", "the tide turns\nwind rose", "c", "d", "e"]
        found = Read(tmp_path, suffix, [(n, n + 1, text) for n, text in enumerate(texts)])
        (drop,) = found.drops.values()
        assert 'repeats the line "the tide turns"' in drop.message
        with_pauses = Read(tmp_path, suffix, [(n, n + 0.9, text) for n, text in enumerate(texts)])
        assert (3, 3.9, "the tide turns wind rose") in with_pauses.clips

    def test_a_repeat_after_a_pause_is_no_clip_if_it_is_too_short_to_say(self, tmp_path, suffix):
        cues = [(0, 1, "a b"), (5, 5.01, "a b"), (5.01, 6, "a b\nc d")]
        assert Read(tmp_path, suffix, cues).clips == [(0, 1, "a b"), (5.01, 6, "c d")]

    def test_an_excerpt_does_not_start_with_a_line_that_was_said_before_it(self, tmp_path):
        cues = [(0, 1, "a b\nc<00:00.500><c> d</c>"), (1, 2, "c d\ne<00:01.500><c> f</c>")]
        assert Read(tmp_path, "vtt", cues).clips == [(0, 1, "c d"), (1, 2, "e f")]


class TestOverlappingCues:
    @pytest.mark.parametrize("ends", [(2, 3, 4, 4), (3, 4, 4, 4), (1.5, 2.5, 3.5, 4), (2, 2, 4, 4)])
    def test_a_lingering_cue_ends_where_the_next_starts(self, tmp_path, suffix, ends):
        found = Read(tmp_path, suffix, zip(range(4), ends, "abcd", strict=True))
        assert found.clips == [(0, 1, "a"), (1, 2, "b"), (2, 3, "c"), (3, 4, "d")]
        assert not found.warnings

    def test_a_lingering_part_of_a_file_is_found(self, tmp_path, suffix):
        ordinary = [(n, n + 1, f"line {n}") for n in range(3, 12)]
        found = Read(tmp_path, suffix, [(0, 2, "a"), (1, 3, "b"), (2, 3, "c"), *ordinary])
        assert found.clips == [(0, 1, "a"), (1, 2, "b"), (2, 3, "c"), *ordinary]

    def test_captions_linger_even_if_they_name_their_speakers(self, tmp_path, suffix):
        texts = ["<v Ann>a", "<v Bo>b", "<v Ann>c", "<v Bo>d"]
        found = Read(tmp_path, suffix, zip(range(4), (2, 3, 4, 4), texts, strict=True))
        assert found.clips == [(0, 1, "a"), (1, 2, "b"), (2, 3, "c"), (3, 4, "d")]

    @pytest.mark.parametrize("second", [(1.5, 3), (0.5, 1)], ids=["staggered", "within"])
    def test_a_rare_overlap_that_may_hold_a_word_is_rejected(self, tmp_path, suffix, second):
        cues = [(0, 2, "a"), (*second, "b"), (3, 4, "c"), (4, 5, "d")]
        found = Read(tmp_path, suffix, cues)
        assert (found.clips, found.reasons) == (cues[1:], ["bad_row"])

    @pytest.mark.parametrize("second_end", [3, 3.04])
    def test_inexact_timing_keeps_its_times(self, tmp_path, suffix, second_end):
        cues = [(0, 2.1, "a"), (2, second_end, "b"), (3, 4, "c"), (4, 5, "d")]
        assert Read(tmp_path, suffix, cues).clips == cues

    def test_cues_that_start_together_do_not_each_get_the_whole_audio(self, tmp_path, suffix):
        found = Read(tmp_path, suffix, [(0, 2, "the tide"), (0, 2, "turns"), (2, 3, "c")])
        assert (found.clips, found.reasons) == ([(2, 3, "c")], ["bad_row"] * 2)
        named = Read(tmp_path, suffix, [(0, 2, "<v Ann>a"), (0, 2, "<v Bo>b")])
        assert named.clips == [(0, 2, "a"), (0, 2, "b")]

    def test_copies_of_a_cue_give_one_clip(self, tmp_path, suffix):
        found = Read(tmp_path, suffix, [(0, 2, "a")] * 3 + [(2, 3, "b")])
        assert found.clips == [(0, 2, "a"), (2, 3, "b")]

    def test_an_unclear_overlap_is_refused_until_the_speakers_are_named(self, tmp_path, suffix):
        (drop,) = Read(tmp_path, suffix, [(0, 2, "a"), (1, 3, "b")]).drops.values()
        assert "<v Ann>" in drop.message
        named = Read(tmp_path, suffix, [(0, 2, "<v Ann>a"), (1, 3, "<v Bo>b")])
        assert (named.clips, named.speakers) == ([(0, 2, "a"), (1, 3, "b")], ["Ann", "Bo"])


class TestCues:
    FIRST, LAST = "00:00:00.000 --> 00:00:01.000", "00:00:02.000 --> 00:00:03.000"

    @pytest.mark.parametrize(
        ("text", "line"),
        [
            (f"1\n{FIRST}\none\n\n2\ntwo\n\n3\n{LAST}\nthree\n", 5),
            (f"1\n{FIRST}\none\n\ntwo\n\n3\n{LAST}\nthree\n", 5),
            (f"{FIRST}\none\n\ntwo\n\n{LAST}\nthree\n", 4),
            (f"1\n{FIRST}\none\n2\ntwo\n3\n{LAST}\nthree\n", 4),
            (f"1\ntwo\n\n2\n{FIRST}\none\n\n3\n{LAST}\nthree\n", 1),
            (f"1\n{FIRST}\none\n\n2\n{LAST}\nthree\n\n3\ntwo", 9),
            (f"1\n{FIRST}\none\n\n2\n{LAST}\nthree\n\ntwo", 9),
            (f"1\n{FIRST}\none\n2\n{LAST}\nthree\n3\ntwo", 7),
            (f"1\n{FIRST}\none\n\n2\n00:00:01.000 00:00:02.000\ntwo\n\n3\n{LAST}\nthree\n", 6),
        ],
    )
    def test_a_cue_without_times_is_a_reject_and_joins_no_other(self, tmp_path, suffix, text, line):
        found = Read(tmp_path, suffix, text)
        assert found.clips == [(0, 1, "one"), (2, 3, "three")]
        assert (list(found.drops), found.reasons) == ([f"talk.{suffix}:{line}"], ["bad_row"])

    @pytest.mark.parametrize(
        "text",
        [
            f"1\n{FIRST}\none\n\nmore\n\n2\n{LAST}\n42\n",
            f"1\n\n{FIRST}\n\none\n\nmore\n\n\n\n2\n\n{LAST}\n\n42\n\n",
            f"1\n{FIRST}\none\nmore\n2\n{LAST}\n42",
            f"1\r\n{FIRST}\r\none\r\nmore\r\n\r\n2\r\n{LAST}\r\n42\r\n\r\n\x1a",
            f"1\n{FIRST}\none more\n\n\ufeff1\n{LAST} X1:40 X2:600\n42\n",
        ],
    )
    def test_blank_lines_do_not_change_a_subrip_file(self, tmp_path, text):
        found = Read(tmp_path, "srt", text)
        assert (found.clips, found.drops) == ([(0, 1, "one more"), (2, 3, "42")], {})

    @pytest.mark.parametrize(
        ("timing", "times"),
        [
            ("00:00:00,000 --> 00:00:00,1000", (0, 1)),
            ("00:00:00 --> 00:00:01", (0, 1)),
            ("0:0:1.5 -> 0:0:2.25", (1.5, 2.25)),
            ("00:00:00,0500-->00:00:00,1000", (0.05, 0.1)),
            ("00:00:01,000000 --> 00:00:01,234567", (1, 1.234567)),
            ("00:00:01:250 --> 00:00:60:000", (1.25, 60)),
            ("01:02.500 --> 100:00:00.000", (62.5, 360_000)),
        ],
    )
    def test_times_are_read_as_programs_write_them(self, tmp_path, suffix, timing, times):
        assert Read(tmp_path, suffix, f"1\n{timing}\nrain\n").clips == [(*times, "rain")]

    @pytest.mark.parametrize(
        ("timing", "cause"),
        [
            ("00:00:00,000 --> 00:00:00,1500", "may mean 0.15 s or 1.5 s"),
            ("00:00:00,50 --> 00:00:01,250", "may mean 0.5 s or 0.05 s"),
            ("00:00:00:12 --> 00:00:01:12", "cannot be read"),
            ("-00:00:01,000 --> 00:00:01,000", "cannot be read"),
            ("00:00:02,000 --> 00:00:01,000", "must not end before it starts"),
        ],
    )
    def test_doubtful_times_are_rejected_with_their_cause(self, tmp_path, suffix, timing, cause):
        (drop,) = Read(tmp_path, suffix, f"1\n{timing}\nrain\n").drops.values()
        assert (drop.outcome, cause in drop.message) == ("rejected", True)

    def test_a_code_page_is_read_and_named(self, tmp_path):
        text = "дождь стучит по крыше, и ворота открыты"
        make(
            tmp_path, {"a.wav": "sound", "a.srt": subtitles("srt", [(0, 1, text)]).encode("cp1251")}
        )
        found = read(tmp_path)
        assert found.texts == {"a.wav@0": text}
        assert ["a.srt is not UTF-8" in warning for warning in found.warnings] == [True]

    def test_a_file_without_any_times_is_refused(self, tmp_path, suffix):
        with pytest.raises(
            SoundshardError, match=f"talk.{suffix}:1: the file has no line of times"
        ):
            Read(tmp_path, suffix, "Only a transcript.\n")

    @given(st.lists(st.sampled_from(["1", "2", "", " ", "a", "b", "NOTE", FIRST, LAST, "x --> 1"])))
    def test_every_line_of_times_is_accounted_for(self, tmp_path, suffix, lines):
        lines = [self.FIRST, *lines]
        origins = {row.origin for row in Read(tmp_path, suffix, "\n".join(lines)).rows}
        timings = (n for n, line in enumerate(lines, 1) if line in (self.FIRST, self.LAST))
        assert origins >= {f"talk.{suffix}:{number}" for number in timings}


class TestText:
    @pytest.mark.parametrize(
        "text",
        [
            "if x < y and y > z",
            "if a<b and c>d",
            "the set {a, b} or {b} is small",
            "cut&copy at AT&T",
            "turn --> left",
            "from 10:30 --> 11:00",
            r"open C:\new\Notes",
            "NOTE that I <3 you",
        ],
    )
    def test_text_that_resembles_markup_stays(self, tmp_path, suffix, text):
        assert Read(tmp_path, suffix, [(0, 1, text)]).clips == [(0, 1, text)]

    @pytest.mark.parametrize(
        ("marked", "text"),
        [
            ("wind<br>rose<BR />again", "wind rose again"),
            ('{\\an8}<font color="#fff"><I>wind</I></font> ro<b>se</b>', "wind rose"),
            ("<c.loud>you</c> &amp; <lang en-GB>me</lang> &lt;i&gt;", "you & me <i>"),
            ("<ruby>風<rt>かぜ</rt></ruby>が<ruby>吹<rp>(</rp><rt.small>ふ</ruby>く", "風が吹く"),
        ],
    )
    def test_markup_is_removed(self, tmp_path, suffix, marked, text):
        assert Read(tmp_path, suffix, [(0, 1, marked)]).clips == [(0, 1, text)]

    def test_only_webvtt_drops_unknown_tags(self, tmp_path):
        cues = [(0, 1, "so <unk> then")]
        assert Read(tmp_path / "a", "srt", cues).clips == [(0, 1, "so <unk> then")]
        assert Read(tmp_path / "b", "vtt", cues).clips == [(0, 1, "so then")]

    def test_a_cue_with_one_voice_has_a_speaker(self, tmp_path):
        texts = ["<v.loud  Cy &amp; Di >a\nb", "<v Cy>c</v> <v Di>d</v>", "e"]
        found = Read(tmp_path, "vtt", [(n, n + 1, text) for n, text in enumerate(texts)])
        assert found.speakers == ["Cy & Di", None, None]
