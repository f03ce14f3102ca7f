import pytest

from tests.sources.manifests.helpers import opened, rows_of


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("1.5", 1.5),
        ("1,5", 1.5),
        ("0,250", 0.25),
        ("1.250", 1.25),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1 234,5", 1234.5),
        ("1e-2", 0.01),
        ("1.5 s", 1.5),
        ("250ms", 0.25),
        ("2:03.5", 123.5),
        ("01:02:03,250", 3723.25),
    ],
)
def test_times_are_read_as_people_write_them(folder, cell, seconds):
    (row,) = rows_of(folder, f'path,Start (s)\na.wav,"{cell}"\n')
    assert (row.offset, row.drop) == (seconds, None)


@pytest.mark.parametrize(
    "cells", ["-1,,", "nan,,", "1e999,,", "1_0,,", "5 min,,", "1,0,", "2,,1", "1,5,2", '"1,234",,']
)
def test_an_impossible_or_ambiguous_time_rejects_its_row(folder, cells):
    (row,) = rows_of(folder, f"path,offset,duration,end\na.wav,{cells}\n")
    assert row.drop.reason == "bad_row"


def test_other_rows_settle_whether_a_comma_is_decimal(folder):
    rows = rows_of(folder, 'path,offset\na.wav,"1,234"\na.wav,"2,5"\n')
    assert [row.offset for row in rows] == [1.234, 2.5]


def test_an_end_gives_the_same_row_as_a_duration(folder):
    (by_end,) = rows_of(folder, "path,channel,start,end\na.wav,1,0.10,0.3\n")
    (by_duration,) = rows_of(folder, "path;channel;offset;duration\na.wav;1;0,1;0,2\n")
    assert by_end == by_duration
    assert (by_end.id, by_end.duration) == ("a.wav#1@0.1", 0.2)


def test_columns_named_for_milliseconds_are_in_milliseconds(folder):
    (row,) = rows_of(folder, "path,Start (ms),end_ms\na.wav,1500,1750\n")
    assert (row.id, row.offset, row.duration) == ("a.wav@1.5", 1.5, 0.25)


def test_a_duration_alone_cuts_nothing_unless_asked_to(folder):
    content = "path,duration\na.wav,1.5\n"
    corpus = opened(folder, content)
    assert [row.duration for row in corpus.rows] == [None]
    assert "--column duration=duration" in corpus.notes[0]
    assert rows_of(folder, content, columns={"duration": "duration"})[0].duration == 1.5
