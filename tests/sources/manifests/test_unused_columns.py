"""A split, a label or a text is never lost because its column has an unusual name or form."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.sources.corpora.helpers import make, sound
from tests.sources.manifests.gathering import RAIN, WARM, choices, fields, gather, refusal


def with_first_choice(source, *names):
    return fields(gather(source, **choices(refusal(source))[0]), *names)


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("column", "values"),
    [("set", ["train-clean", "test-clean"]), ("use", ["unused", "test"]), ("is_test", ["0", "1"])],
)
def test_a_column_that_marks_test_rows_in_other_words_is_offered(here, column, values):
    make(here, {"m.csv": f"path,text,{column}\na.wav,hi,{values[0]}\nb.wav,ho,{values[1]}\n"})
    assert with_first_choice("m.csv", "split") == [(value,) for value in values]
    assert fields(gather("m.csv", columns={"split": ""}), "split") == [("train",)] * 2
    assert fields(gather("dev=m.csv"), "split") == [("dev",)] * 2


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("column", "early", "late", "field", "expected"),
    [
        ("event_labels", "", "Dog", "labels", ("Dog",)),
        ("bird", "owl", "wren", "labels", ("wren",)),
        ("digit", "0", "1", "labels", ("1",)),
        ("set", "", "test", "split", "test"),
        ("set", "train-clean", "test-clean", "split", "test-clean"),
        ("talker", "", "ann", "speaker", "ann"),
    ],
)
def test_a_column_that_shows_its_role_only_late_is_offered(
    here, form, column, early, late, field, expected
):
    count = 5000 if form == "parquet" else 1001  # more than one batch
    table = {
        "id": [f"u{number}" for number in range(count)],
        "path": ["a.wav"] * count,
        "size": [str(1000 + number) for number in range(count)],
        column: [early] * (count - 1) + [late],
    }
    lines = map(",".join, [table, *zip(*table.values(), strict=True)])
    make(here, {"m": parquet(**table) if form == "parquet" else "\n".join(lines)})
    assert with_first_choice("m", field)[-1] == (expected,)


def test_a_column_that_changes_late_and_has_no_role_is_left_alone(here):
    early = "".join(f"u{number},a.wav,hi,en,16000\n" for number in range(1000))
    make(here, {"m.csv": f"id,path,text,language,rate\n{early}last,b.wav,salut,fr,8000\n"})
    assert fields(gather("m.csv"), "text")[-1] == ("salut",)


@pytest.mark.parametrize("header", ["path,digit,speaker_note", "path,emotion,speaker"])
def test_classes_are_offered_as_numbers_and_beside_speakers(here, header):
    make(here, {"m.csv": f"{header}\na.wav,1,\nb.wav,2,\n"})
    assert with_first_choice("m.csv", "labels") == [(("1",),), (("2",),)]


@pytest.mark.parametrize(("column", "different"), [("fold", 2), ("num_words", 2), ("row", 20)])
def test_folds_counts_and_row_numbers_are_no_classes(here, column, different):
    lines = "".join(f"u{number},a.wav,{number % different}\n" for number in range(20))
    make(here, {"m.csv": f"id,path,{column}\n{lines}"})
    assert fields(gather("m.csv"), "labels") == [((),)] * 20


NESTED = [
    {"meta": {"Text": RAIN}},
    {"speaker": "ann", "a": {"b": {"c": {"d": {"text": RAIN}}}}},
    {"annotations": [{"text": RAIN}]},
]


@pytest.mark.parametrize("nested", NESTED, ids=lambda nested: list(nested)[-1])
@pytest.mark.parametrize("form", ["jsonl", "parquet", "hugging-face", "sidecar"])
def test_a_text_inside_a_nested_field_is_offered(here, form, nested):
    columns = {name: [cell] for name, cell in nested.items()}
    audio = [{"bytes": sound("a"), "path": "a.wav"}]
    source, files = {
        "jsonl": ("m.jsonl", {"m.jsonl": json.dumps({"path": "a.wav"} | nested)}),
        "parquet": ("m.parquet", {"m.parquet": parquet(path=["a.wav"], **columns)}),
        "hugging-face": ("c", {"c/train.parquet": parquet(flac=audio, **columns)}),
        "sidecar": ("c", {"c/a.wav": "", "c/a.json": json.dumps(nested)}),
    }[form]
    make(here, files)
    assert with_first_choice(source, "text") == [(RAIN,)]


def test_the_first_of_a_clip_s_segments_is_not_offered_as_its_text(here):
    segments = [{"start": 0, "text": RAIN}, {"start": 1, "text": WARM}]
    make(here, {"c/a.wav": "", "c/a.json": json.dumps({"segments": segments})})
    message = refusal("c")
    assert RAIN in message
    assert "--column text" not in message


@pytest.mark.parametrize("form", ["hugging-face", "audiofolder"])
def test_the_classes_of_a_hugging_face_dataset_are_offered_under_any_name(here, form):
    names, birds = [f"{letter}.wav" for letter in "abcd"], ["owl", "wren"] * 2
    if form == "audiofolder":
        lines = map(",".join, [("file_name", "bird"), *zip(names, birds, strict=True)])
        make(here / "c", dict.fromkeys(names, "") | {"metadata.csv": "\n".join(lines)})
    else:
        audio = [{"bytes": sound(name), "path": name} for name in names]
        make(here / "c", {"train.parquet": parquet(audio=audio, bird=birds)})
    assert with_first_choice("c", "labels") == [((bird,),) for bird in birds]


GERMAN = "Regen fiel auf den alten Schuppen."


@pytest.mark.parametrize(
    ("source", "files"),
    [
        ("m.csv", {"m.csv": f"path,src_text,tgt_text\na.wav,{GERMAN},{RAIN}\n"}),
        ("c", {"c/metadata.csv": f"a|{GERMAN}|{RAIN}\n", "c/wavs/a.wav": ""}),
    ],
)
def test_a_translation_is_not_taken_for_the_text(here, source, files):
    make(here, files)
    texts = {fields(gather(source, **it), "text")[0][0] for it in choices(refusal(source))}
    assert texts - {None} == {GERMAN, RAIN}


def test_numbers_that_are_spelt_out_are_a_normalised_text(here):
    make(here, {"c/metadata.csv": "a|In 1990.|In nineteen ninety.\n", "c/wavs/a.wav": ""})
    assert fields(gather("c"), "text") == [("In nineteen ninety.",)]
