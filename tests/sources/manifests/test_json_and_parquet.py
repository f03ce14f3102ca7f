import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from soundshard.configs.recipe import Limits
from soundshard.core.errors import SoundshardError
from tests.sources.manifests.helpers import rows_of


def parquet(columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def test_nemo_keys_take_precedence_row_by_row(folder):
    (folder / "t.txt").write_text("from a file\n")
    lines = [
        {"audio_filepath": "z.wav", "audio_filename": "a.wav", "text": "x", "normalized_text": "y"},
        {"audio_filepath": "b.wav", "text_filepath": "t.txt", "normalized_text": "y"},
        {"audio_filepath": "c.wav", "normalized_text": "y", "duration": 1.23},
    ]
    rows = rows_of(folder, "\n".join(map(json.dumps, lines)), name="m.json")
    assert [(row.id, row.text, row.duration) for row in rows] == [
        ("a.wav", "x", None),
        ("b.wav", "from a file", None),
        ("c.wav", "y", None),
    ]


def test_json_numbers_keep_their_spelling_and_lists_of_labels_are_not_split(folder):
    line = '{"path": "a.wav", "id": 1.10, "speaker": 7.0, "labels": ["a, b", 3], "x": [1.50, true]}'
    (row,) = rows_of(folder, line, wanted_columns=("x",))
    assert (row.id, row.speaker, row.labels) == ("1.10", "7", ("a, b", "3"))
    assert row.columns == {"x": "[1.50,true]"}


@pytest.mark.parametrize(
    "line",
    [
        '{"path": "b.wav"',
        '{"path": "b.wav"} {"path": "c.wav"}',
        '{"path": "b.wav", "path": "c.wav"}',
        '{"path": "b.wav", "text": "\\ud800"}',
        '{"path": ["b.wav"]}',
        '{"path": "b.wav", "label": {"dog": 1}}',
        '{"text": "no path"}',
        "[" * 5000,
        "7",
    ],
    ids=lambda line: line[:40],
)
def test_a_faulty_json_line_rejects_only_itself(folder, line):
    rows = rows_of(folder, f'{{"path": "a.wav"}}\n{line}\n{{"path": "c.wav"}}\n')
    assert [row.drop and row.drop.reason for row in rows] == [None, "bad_row", None]
    assert rows[1].origin == "m.csv:2"


CLIPS = [{"path": "a.wav", "text": "one, two"}, {"path": "b.wav", "text": "three"}]


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("\n".join(map(json.dumps, CLIPS)), 1),
        (json.dumps(CLIPS), 1),
        (json.dumps(CLIPS, indent=2), 2),
        (json.dumps({"train": CLIPS}, indent=2), 3),
    ],
    ids=["lines", "array", "indented", "wrapped"],
)
@pytest.mark.parametrize(
    ("above", "below"),
    [("Clips of 3 May, 2026\n", ""), ("[INFO] exporting\n\n", ""), ("```json\n", "\n```")],
)
def test_a_title_or_a_code_fence_around_json_is_skipped(folder, body, line, above, below):
    rows = rows_of(folder, above + body + below)
    assert [{"path": row.id, "text": row.text} for row in rows if not row.drop] == CLIPS
    assert (len(rows), rows[0].origin) == (2, f"m.csv:{line + above.count(chr(10))}")


@pytest.mark.parametrize("above", ["c.wav", "path,text\nc,hello"])
def test_a_row_above_json_is_not_taken_for_a_title(folder, above):
    assert len(rows_of(folder, f"{above}\n{json.dumps(CLIPS[0])}\n")) == 2


def test_json_lines_that_begin_within_a_row_reject_only_that(folder):
    for cut in range(1, len(json.dumps(CLIPS[0]))):
        rows = rows_of(folder, "\n".join(map(json.dumps, CLIPS))[cut:])
        assert [row.drop.reason if row.drop else row.text for row in rows] == ["bad_row", "three"]


def test_json_in_the_first_cell_of_a_table_stays_a_cell(folder):
    (row,) = rows_of(folder, 'meta\tpath\tmore\n{"a": 1}\ta.wav\t{"b": 2}\n')
    assert (row.id, row.drop) == ("a.wav", None)


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_is_read_across_blocks_with_true_line_numbers(folder, indent):
    texts = [f"é{n} ]}}\\" * 20 for n in range(3000)]
    content = json.dumps([{"path": "a.wav", "text": text} for text in texts], indent=indent)
    rows = rows_of(folder, content)
    assert [row.text for row in rows] == texts
    assert rows[-1].origin == ("m.csv:11998" if indent else "m.csv:1")


@pytest.mark.parametrize(
    "content",
    [
        '["a.wav", "b.wav"]',
        '// clips\n[\n{"path": "a.wav"},\n{"path": "b.wav"},\n]',
        '{\n "path": "a.wav"\n}\n{\n "path": "b.wav"\n}',
        '{"audio": {"path": "a.wav"}}\n{"audio": {"path": "b.wav"}}',
    ],
)
def test_other_layouts_of_json_are_read(folder, content):
    assert [(r.id, r.drop) for r in rows_of(folder, content)] == [("a.wav", None), ("b.wav", None)]


@pytest.mark.parametrize("end", ["", ',\n{"path": "b.w'])
def test_a_cut_off_array_is_refused(folder, end):
    with pytest.raises(SoundshardError, match=r"m\.csv:\d"):
        rows_of(folder, '[{"path": "a.wav"}' + end)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet_types_read_as_the_text_of_a_csv(folder, pack):
    content = parquet({
        "audio": [{"bytes": b"RIFF", "path": "a.wav"}, {"bytes": None, "path": "b.wav"}],
        "labels": [["dog", "rain"], None],
        "offset": pa.array([0.1, float("nan")], pa.float32()),
        "speaker": [7.0, None],
        "split": pa.array(["dev", "dev"]).dictionary_encode(),
        "unused": [b"\xff", b""],
    })  # fmt: skip
    rows = rows_of(folder, pack(content))
    assert [(r.id, r.labels, r.offset, r.speaker, r.split, r.drop) for r in rows] == [
        ("a.wav@0.1", ("dog", "rain"), 0.1, "7", "dev", None),
        ("b.wav", (), None, None, "dev", None),
    ]


def test_cut_off_parquet_is_refused(folder):
    with pytest.raises(SoundshardError, match="not readable Parquet"):
        rows_of(folder, parquet({"path": ["a.wav"]})[:-20])


def test_a_parquet_row_is_held_to_the_line_limit(folder):
    content = parquet({"path": ["a.wav"] * 2, "text": ["x", "x" * 2000]})
    with pytest.raises(SoundshardError, match=r"m\.csv:2: .*limits\.line_bytes"):
        rows_of(folder, content, limits=Limits(line_bytes=1000))


@pytest.mark.parametrize(
    "content",
    [
        '{"version": 2, "data": [{"path": "a.wav", "text": "x"}, {"path": "b.wav", "text": "y"}]}',
        '{"data": [\n{"path": "a.wav", "text": "x"},\n{"path": "b.wav", "text": "y"}\n]}',
        '{"u1": {"wav": "{data_root}/a.wav", "wrd": "x"}, "u2": {"wav": "b.wav", "wrd": "y"}}',
        '// mine\n{"a.wav": {"text": "x"}, "b.wav": {"text": "y"}}',
        '{"utts": {"u1": {"path": "a.wav", "text": "x"}, "u2": {"path": "b.wav", "text": "y"}}}',
        '{"v": 1, "u": {"1": {"wav": "a.wav", "text": "x"}, "2": {"wav": "b.wav", "text": "y"}}}',
    ],
)  # fmt: skip
def test_rows_wrapped_in_an_object_are_read(folder, content):
    assert [(r.path, r.text, r.drop) for r in rows_of(folder, content)] == [
        (f"{folder}/a.wav", "x", None),
        (f"{folder}/b.wav", "y", None),
    ]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("keyed", [False, True])
def test_an_object_may_be_larger_than_any_row(folder, indent, keyed):
    rows = [{"id": f"u{n}", "path": "a.wav", "text": "x" * 200} for n in range(3000)]
    content = {"dev": {row["id"]: row for row in rows} if keyed else rows}
    found = rows_of(folder, json.dumps(content, indent=indent), limits=Limits(line_bytes=2**19))
    assert [(row.id, row.split) for row in found] == [(row["id"], "dev") for row in rows]


def test_segments_inherit_from_their_recording_all_but_its_id_and_times(folder):
    segments = [
        {"id": 0, "start": 1, "end": 2, "text": "x"},
        {"id": 1, "start": 2, "end": 4, "text": "y"},
    ]
    content = json.dumps(
        {"id": "r", "path": "a.wav", "duration": 9, "speaker": "s", "parts": segments}
    )
    assert [(r.id, r.offset, r.duration, r.text, r.speaker) for r in rows_of(folder, content)] == [
        ("a.wav@1", 1, 1, "x", "s"),
        ("a.wav@2", 2, 2, "y", "s"),
    ]
    assert [row.id for row in rows_of(folder, content, columns={"rows": ""})] == ["r"]


@pytest.mark.parametrize(
    ("audio", "form"),
    [
        (b"RIFF\0\xff", "the bytes of audio files"),
        ({"bytes": b"RIFF\0\xff"}, "the bytes of audio files"),
        ({"path": "gone.wav", "array": [0.5], "sampling_rate": 8000}, "decoded samples"),
    ],
)
def test_audio_inside_a_parquet_manifest_is_called_what_it_is(folder, audio, form):
    with pytest.raises(SoundshardError, match=form):
        rows_of(folder, parquet({"audio": [audio], "text": ["rain"]}))
