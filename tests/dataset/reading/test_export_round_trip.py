"""A build of an export gives the records that were exported, whatever their names and texts."""

import json
import random

import pytest
import soundfile

from soundshard.pipeline import build, read
from tests.dataset.reading.corpus import RATE, noise
from tests.dataset.reading.test_export import (
    assert_sounds_like,
    export,
    rows_of,
    samples_of,
)

IDS = [
    *("a", "A", "a.wav", "a.b.c", "a%2Eb", "a/b", "../up", "/root", ".hidden", "__key__", "007"),
    *("1.10", "NA", "null", "x#sp0.9", "x@1.5", "two words", "狗", "é" * 90, "README", "a\\b"),
]
LABELS = [
    *("Inside, small room", "Inside", "small room", "a;b", "['x']", "7", "1.0", "-1"),
    *('say "hi"', "狗", "[unk]", "a/b"),
]
TEXTS = [
    *("plain", 'a "quote", a comma', "two\nlines", "tab\there", "12", "null", "ağaç", "=1+1"),
    *("back\\slash", "two  spaces", "line\u2028separator", '{"id": 1}'),
]
# The second name is the one in the export.
COLUMNS = {
    "split": "column_column_split",
    "column_split": "column_split",
    "Audio": "column_Audio",
    "ID": "column_ID",
    "label_ids": "column_label_ids",
    "labels": "column_labels",
    "cls": "column_cls",
    "Text": "column_Text",
    "speech": "speech",
    "segments": "segments",
    "json": "json",
    "a.b": "a.b",
    "note": "note",
    "path": "path",
}
ROLES = {"path": "f0", "id": "f1", "split": "f2", "label": "f3", "text": "f4"}


def build_rows(folder, rows, columns=(), recipe="waveform"):
    """The roles have meaningless names here, so that kept columns are free to take any."""
    lines = []
    for number, row in enumerate(rows):
        soundfile.write(folder / f"{number}.wav", noise(number)[:400], RATE)
        cells = {"path": f"{number}.wav", **row}
        roles = {ROLES[role]: cells[role] for role in ROLES if role in cells}
        lines.append(json.dumps(roles | row.get("columns", {})))
    (folder / "rows.jsonl").write_text("\n".join(lines))
    roles = {role: ROLES[role] if role in cells else "" for role in ROLES}
    build(
        [folder / "rows.jsonl"],
        folder / "first",
        recipe=recipe,
        columns=roles,
        overrides=settings(columns),
        workers=1,
    )
    return folder / "first"


def settings(columns):
    return [f"output.keep_columns={json.dumps(list(columns))}"]


def contents(out, columns):
    names = {number: name for name, number in read(out).dataset.labels.items()}
    return {
        (split, record["id"]): {
            "audio": record["audio"].tobytes(),
            "label": [names[number] for number in record.get("label", [])],
            "text": record.get("text", ""),
            "columns": [record[column] for column in columns],
        }
        for split in read(out).splits
        for record in read(out, split)
    }


@pytest.mark.parametrize(
    ("seed", "most_labels", "has_text"), [(0, 1, True), (1, 3, True), (2, 0, False)]
)
def test_awkward_ids_labels_texts_and_columns_come_back(tmp_path, seed, most_labels, has_text):
    rng = random.Random(seed)
    columns = COLUMNS if has_text else {"note": "note"}
    rows = []
    for number, record_id in enumerate(rng.sample(IDS, len(IDS))):
        row = {"id": record_id, "split": rng.choice(["train", "dev-clean", "test"])}
        row["columns"] = {column: rng.choice([*TEXTS, "test", ""]) for column in columns}
        if most_labels:
            count = rng.randint(0, most_labels)
            row["label"] = [LABELS[number]] if number < len(LABELS) else rng.sample(LABELS, count)
        if has_text:
            row["text"] = rng.choice([*TEXTS, ""])
        rows.append(row)
    expected = {
        (row["split"], row["id"]): {
            "audio": noise(number)[:400].tobytes(),
            "label": row.get("label", []),
            "text": row.get("text", ""),
            "columns": list(row["columns"].values()),
        }
        for number, row in enumerate(rows)
    }
    first = build_rows(tmp_path, rows, columns)
    assert contents(first, columns) == expected

    for to in ("parquet", "webdataset"):
        exported, again = export(first, to, tmp_path / to), tmp_path / f"from-{to}"
        build([exported], again, overrides=settings(columns.values()), workers=1)
        assert contents(again, columns.values()) == expected, to


def test_a_kept_column_replaces_neither_the_split_nor_the_sample_rate(tmp_path, capsys):
    columns = {"split": "test", "sample_rate": "44100", "audio": "studio"}
    rows = [{"id": "a", "split": "train", "text": "one", "columns": columns}]
    first = build_rows(tmp_path, rows, columns, recipe="wav2vec2")
    (cells,) = rows_of(export(first, "parquet", tmp_path / "parquet"))
    (sample,) = samples_of(export(first, "webdataset", tmp_path / "tars"))
    for found in (cells, sample):
        assert (found["split"], found["column_split"]) == ("train", "test")
        assert (found["sample_rate"], found["column_audio"]) == ("44100", "studio")
    assert_sounds_like(cells["audio"]["bytes"], read(first)[0]["speech"])
    assert 'The key "split" is exported as "column_split"' in capsys.readouterr().out
