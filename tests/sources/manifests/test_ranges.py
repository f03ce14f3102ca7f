"""A time range is read under any name, or the run stops. It never gives whole files unasked."""

import contextlib
import csv
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soundshard.core.errors import SoundshardError
from soundshard.processing.audio import decode
from tests.sources.corpora.helpers import make
from tests.sources.manifests.gathering import (
    WARM,
    as_advised,
    choices,
    fields,
    gather,
    refusal,
)
from tests.sources.manifests.helpers import rows_of
from tests.sources.manifests.test_json_and_parquet import parquet
from tests.support import write_clip


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("begin_time,end_time", "1.0,2.0"),
        ("start,stop_time", "1.0,2.0"),
        ("Begin Time (s),End Time (s)", "1.0,2.0"),
        ("tmin,tmax", "1,2"),
        ("begin_time,end_time", "1E+00,2E+00"),
        ("segmentStartMs,segmentEndMs", "1000,2000"),
        ("start_sample,end_sample", "16000,32000"),
        ("onset,dur", "1,1"),
        ("duration,start,stop", "1.0,16000,32000"),
        ("duration,start,stop", "1.0,1000,2000"),
    ],
)
def test_a_range_is_read_whole_under_any_plain_name_and_unit(here, header, cells):
    make(here, {"m.csv": f"path,{header}\nrec.wav,{cells}\n"})
    assert fields(gather("m.csv"), "offset", "duration") == [(1, 1)]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("onset_ms,offset_ms", "1000,2000"),
        ("event_onset,event_offset", "1,2"),
        ("start,fin", "1.0,2.0"),
        ("anfang,end", "1,2"),
        ("start,call_length", "1,1"),
        ("call_start,call_end", "1,2"),
        ("start_frame,end_frame", "16000,32000"),
        ("start,file_offset,end", "1,0.5,2"),
        ("debut,end", "1,2"),
        ("debut,duration", "1,1"),
        ("debut,turn_duration", "1,1"),
        ("debut_ms,duration_ms", "1000,1000"),
        ("debut_samples,length", "16000,1"),
        ("開始,終了", "0:01,0:02"),
        ("von_ms,bis_ms", "1000,2000"),
        ("von (s),bis (s)", "1,2"),
    ],
)
def test_a_doubtful_range_stops_the_run_with_flags_that_give_it(here, header, cells):
    make(here, {"m.csv": f"path,{header}\nrec.wav,{cells}\n"})
    assert fields(as_advised("m.csv"), "offset", "duration") == [(1, 1)]


def test_a_time_before_an_offset_may_be_its_onset_or_its_length(here):
    make(here, {"m.csv": "path,debut_ms,offset_ms\nrec.wav,1000,2000\n"})
    found = [
        fields(gather("m.csv", **it), "offset", "duration") for it in choices(refusal("m.csv"))
    ]
    assert found == [[(2, 1)], [(1, 1)], [(2, None)]]


def test_two_unknown_columns_that_cut_a_file_in_several_ways_stop_the_run(here):
    make(here, {"m.csv": "id,path,debut,fin\nx,rec.wav,1,2\ny,rec.wav,2,2.5\n"})
    assert fields(as_advised("m.csv"), "offset", "duration") == [(1, 1), (2, 0.5)]
    assert fields(gather("m.csv", columns={"offset": ""}), "offset") == [(None,)] * 2


def test_a_range_is_suspected_whatever_way_the_path_is_given(here):
    rows = [{"audio": {"path": "rec.wav"}, "low": 1, "high": 2}]
    make(here, {"m.csv": "name,debut,fin\nrec,1,2\n", "m.json": json.dumps(rows)})
    message = refusal("m.csv", columns={"path": "{name}.wav"})
    assert "--column offset=debut --column end=fin" in message
    assert fields(as_advised("m.json"), "offset", "duration") == [(1, 1)]


@pytest.mark.parametrize(
    ("header", "cells", "span"),
    [
        ("debut,fin", "1,2", (1, 1)),
        ("debut,fin", "0.25,2.75", (0.25, 2.5)),
        ("debut,take,fin", "1,70,2", (1, 1)),
        ("debut_ms,duree_ms", "2000,500", (2, 0.5)),
        ("video_start,video_end", "1,2", (1, 1)),
        ("word_start", "1", (1, None)),
    ],
)
def test_unknown_columns_that_may_be_a_range_stop_the_run(here, header, cells, span):
    make(here, {"m.csv": f"path,{header}\nrec.wav,{cells}\n"})
    first, *_, whole = choices(refusal("m.csv"))
    assert fields(gather("m.csv", **first), "offset", "duration") == [span]
    assert fields(gather("m.csv", **whole), "offset", "duration") == [(None, None)]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("low,high", "2,1"),
        ("low,high", "1,40"),
        ("low,high", "0,3"),
        ("video_start,video_end", "30,33"),
        ("start_year", "1999"),
    ],
)
def test_numbers_that_select_no_part_of_a_file_do_not_stop_the_run(here, header, cells):
    make(here, {"m.csv": f"path,{header}\nrec.wav,{cells}\n"})
    assert fields(gather("m.csv"), "offset", "duration") == [(None, None)]


@pytest.mark.parametrize("cells", ["3.0,1", "2.9,0.1", "1,40"])
def test_a_number_that_cannot_be_a_start_is_not_offered_as_one(here, cells):
    make(here, {"m.csv": f"path,duration,snr\nrec.wav,{cells}\n"})
    if cells == "1,40":
        assert "offset=snr" not in refusal("m.csv")
    else:
        assert fields(gather("m.csv"), "offset", "duration") == [(None, None)]


@pytest.mark.parametrize(
    ("name", "cell"),
    [("duration", "0.5"), ("dur", "0.5"), ("length_ms", "500"), ("duration", "500")],
)
def test_a_duration_that_is_shorter_than_its_file_stops_the_run(here, name, cell):
    write_clip(here / "two.wav", 32_000)
    make(here, {"m.csv": f"path,{name}\ntwo.wav,{cell}\n"})
    message = refusal("m.csv")
    assert message.startswith("m.csv:2: ")
    cut, whole = choices(message)
    assert fields(gather("m.csv", **cut), "duration") == [(0.5,)]
    assert fields(gather("m.csv", **whole), "duration") == [(None,)]


@pytest.mark.parametrize("cell", ["2.468", "2.47", "2.5", "2.4", "2", "3", "2.0", "2468", "39488"])
def test_a_duration_that_restates_the_length_of_its_file_needs_no_flag(here, cell):
    write_clip(here / "x.wav", 39_488)
    make(here, {"m.csv": f"path,duration\nx.wav,{cell}\n"})
    assert fields(gather("m.csv"), "duration") == [(None,)]


def test_one_short_duration_is_found_among_many_by_opening_few_files(here, monkeypatch):
    for number in range(60):
        write_clip(here / f"{number}.wav", 16_000 + 160 * number)
    lines = [f"u{n},{n % 60}.wav,{1 + n % 60 / 100:.2f}\n" for n in range(1500)]
    make(here, {"m.csv": "id,path,duration\n" + "".join(lines) + "last,rec.wav,2.5\n"})
    opened_files, claimed_seconds = [], decode.claimed_seconds
    monkeypatch.setattr(
        decode, "claimed_seconds", lambda row: opened_files.append(row) or claimed_seconds(row)
    )
    assert refusal("m.csv").startswith("m.csv:1502: ")
    assert len(opened_files) <= 3


def test_a_start_that_only_late_rows_have_is_not_overlooked(here):
    early = "".join(f"u{n},a.wav,\n" for n in range(1000))
    make(here, {"m.csv": f"id,path,begin_time\n{early}last,rec.wav,1\n"})
    assert fields(as_advised("m.csv"), "offset")[-1] == (1,)


def test_of_two_lengths_neither_is_picked(here):
    make(here, {"m.csv": "path,start,dur,file_length\nrec.wav,1,1,2\n"})
    found = [fields(gather("m.csv", **it), "duration") for it in choices(refusal("m.csv"))]
    assert found == [[(1,)], [(2,)]]


def test_either_spelling_that_is_advised_for_an_ambiguous_time_is_read(here):
    (row,) = rows_of(here, 'path,offset\nrec.wav,"1,234"\n')
    advised = re.search(r"Write (\S+) for the one, or (\S+) for", row.drop.message).groups()
    offsets = [rows_of(here, f'path,offset\nrec.wav,"{cell}"\n')[0].offset for cell in advised]
    assert offsets == [1.234, 1234]


def test_times_in_a_recording_that_the_clips_were_cut_from_cut_nothing(here):
    make(here, {"m.csv": "path,start,end\na.wav,0,0.1\nb.wav,0.06,0.16\n"})
    assert fields(as_advised("m.csv"), "offset", "duration") == [(None, None)] * 2


def test_nemo_s_duration_of_zero_means_to_the_end(here):
    make(here, {"m.json": '{"audio_filepath": "rec.wav", "offset": 1.0, "duration": 0.0}\n'})
    assert fields(gather("m.json"), "offset", "duration") == [(1, None)]


def test_a_faulty_cell_does_not_hide_half_of_a_range(here):
    make(here, {"m.csv": "path,begin_time,end\nrec.wav,soon,2\n"})
    gathered = gather("m.csv")
    assert [row.drop.reason for row in gathered.rows] == ["bad_row"]


STARTS = ["start", "begin", "onset", "offset", "from", "seg_start", "t0", "turn_start", "debut"]
ENDS = ["end", "stop", "finish", "offset", "to", "seg_end", "t1", "turn_end", "fin"]
LENGTHS = ["duration", "dur", "length", "len", "turn_duration"]
UNITS = {"": 1, "_s": 1, "_time": 1, " (sec)": 1, "_ms": 1000, " [msec]": 1000, "_samples": 16_000}


@settings(max_examples=300)
@given(
    spans=st.lists(st.tuples(st.integers(1, 10), st.integers(1, 10)), min_size=1, max_size=3),
    names=st.tuples(st.sampled_from(STARTS), st.sampled_from(ENDS + LENGTHS)).filter(
        lambda names: names[0] != names[1]
    ),
    unit=st.sampled_from(list(UNITS)),
    text=st.sampled_from(["text", "sentence", "words", "caption", "utterance", "raw_text"]),
    case=st.sampled_from([str, str.upper, str.title]),
    form=st.sampled_from([",", ";", "\t", "|", "jsonl", "parquet"]),
)
def test_rows_under_any_names_units_and_dialects_give_the_same_records_or_a_refusal(
    here, spans, names, unit, text, case, form
):
    header = [case(name) for name in ("path", names[0] + unit, names[1] + unit, text)]
    scale, is_length = UNITS[unit] / 8, names[1] in LENGTHS
    table = [["rec.wav", a * scale, (b if is_length else a + b) * scale, WARM] for a, b in spans]
    if form == "jsonl":
        content = "\n".join(json.dumps(dict(zip(header, row, strict=True))) for row in table)
    elif form == "parquet":
        content = parquet(dict(zip(header, zip(*table, strict=True), strict=True)))
    else:
        written = [
            [str(c).replace(".", ",") if form == ";" and type(c) is float else c for c in r]
            for r in table
        ]
        csv.writer(buffer := io.StringIO(), delimiter=form).writerows([header, *written])
        content = buffer.getvalue()
    with contextlib.suppress(SoundshardError):
        for row, (a, b) in zip(rows_of(here, content), spans, strict=True):
            assert row.drop or (row.offset, row.duration, row.text) == (a / 8, b / 8, WARM)
