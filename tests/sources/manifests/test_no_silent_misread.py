"""Inputs as users really have them. Where the run stops, its advice is followed."""

import contextlib
import csv
import io
import json
import re
import shlex

import numpy as np
import pyarrow as pa
import pytest
import soundfile
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from soundshard.configs.recipe import Limits
from soundshard.core.errors import SoundshardError
from soundshard.pipeline import build
from soundshard.pipeline.console import Console
from soundshard.pipeline.preparing.codebook import make_codebook, supplied_label_map
from soundshard.pipeline.preparing.gather import Gathered
from soundshard.pipeline.preparing.recipes import Recipes
from soundshard.pipeline.request import Request
from tests.sources.corpora.helpers import make
from tests.sources.manifests.helpers import opened, rows_of
from tests.sources.manifests.test_json_and_parquet import parquet
from tests.support import dataset_json, write_clip

WARM, RAIN = "The kettle is warm, I think.", "Rain fell on the shed."


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "rec.wav", 48_000)
    for name in "abcd":
        write_clip(tmp_path / f"{name}.wav")
    return tmp_path


def gather(*sources, **arguments):
    request = Request(sources, "out", **arguments)
    recipes = Recipes(request)
    supplied = supplied_label_map(request, recipes)
    gathered = Gathered(request, recipes, supplied or {}, Console(quiet=True))
    gathered.label_map = make_codebook(gathered, recipes, supplied, None).label_map
    return gathered


def fields(gathered, *names):
    assert [row.drop for row in gathered.rows if row.drop] == []
    return [tuple(getattr(row, name) for name in names) for row in gathered.rows]


def ids(gathered):
    return [
        [gathered.label_map[label] for label in labels] for (labels,) in fields(gathered, "labels")
    ]


def advice(message):
    """The first run of flags in a message that has values, as arguments of `gather`."""
    flag = r"--(?:column|encoding|source-kind) (?:'[^']+'|(?!path=NAME)[\w=-]+(?:\.\w+)*)"
    words = shlex.split(re.search(rf"{flag}(?: {flag})*", message)[0])
    pairs = list(zip(words[::2], words[1::2], strict=True))
    columns = dict(value.split("=") for name, value in pairs if name == "--column")
    return {name[2:].replace("-", "_"): v for name, v in pairs if name != "--column"} | {
        "columns": columns
    }


def wide(text):
    return "".join(chr(ord(letter) + 0xFEE0) for letter in text)


def as_advised(*sources):
    with pytest.raises(SoundshardError) as refusal:
        gather(*sources)
    return gather(*sources, **advice(str(refusal.value)))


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


def test_a_time_before_an_offset_may_be_its_onset(here):
    make(here, {"m.csv": "path,debut_ms,offset_ms\nrec.wav,1000,2000\n"})
    with pytest.raises(SoundshardError) as refusal:
        gather("m.csv")
    flags = advice(str(refusal.value).partition("For an onset")[2])
    assert fields(gather("m.csv", **flags), "offset", "duration") == [(1, 1)]


def test_two_unknown_columns_that_cut_a_file_in_several_ways_stop_the_run(here):
    make(here, {"m.csv": "id,path,debut,fin\nx,rec.wav,1,2\ny,rec.wav,2,2.5\n"})
    assert fields(as_advised("m.csv"), "offset", "duration") == [(1, 1), (2, 0.5)]
    assert fields(gather("m.csv", columns={"offset": ""}), "offset") == [(None,)] * 2


def test_a_file_is_known_again_through_a_pattern_and_told_apart_under_a_nested_key(here):
    rows = [{"audio": {"path": f"{n}.wav"}, "low": n, "high": 2} for n in range(2)]
    make(here, {"m.csv": "rec,debut,fin\n0,1,2\n0,2,2.5\n", "m.json": json.dumps(rows)})
    for number in range(2):
        write_clip(here / f"{number}.wav", 48_000 + 16_000 * number)
    with pytest.raises(SoundshardError, match="--column offset=debut --column end=fin"):
        gather("m.csv", columns={"path": "{rec}.wav"})
    gathered = gather("m.json")
    assert fields(gathered, "offset") == [(None,)] * 2
    assert ["--column offset=low" in warning for warning in gathered.warnings] == [True]


def test_two_unknown_columns_that_may_be_a_range_are_warned_of_with_flags_that_give_it(here):
    make(here, {"m.csv": "path,debut,fin\nrec.wav,1,2\n"})
    (warning,) = gather("m.csv").warnings
    assert fields(gather("m.csv", **advice(warning)), "offset", "duration") == [(1, 1)]
    assert gather("m.csv", columns={"offset": ""}).warnings == []


@pytest.mark.parametrize("cells", ["2,1", "1,40", "0,3"])
def test_two_numbers_that_select_no_part_of_a_file_are_not_warned_of(here, cells):
    make(here, {"m.csv": f"path,low,high\nrec.wav,{cells}\n"})
    assert gather("m.csv").warnings == []


@pytest.mark.parametrize("cells", ["3.0,1", "2.6,0.2", "1,40"])
def test_a_number_that_cannot_be_a_start_does_not_stop_the_run(here, cells):
    make(here, {"m.csv": f"path,duration,snr\nrec.wav,{cells}\n"})
    assert fields(gather("m.csv"), "offset", "duration") == [(None, None)]


@pytest.mark.parametrize(
    ("content", "field", "value"),
    [
        ("path,channel\na.wav,left\n", "channel", None),
        ("path,offset,duration,end\nrec.wav,1,9,2\n", "duration", 1),
        ("path,label,class_id\n" + "a.wav,x,1\n" * 1000 + "b.wav,y,1\n", "labels", ("y",)),
        (f"path,remark\na.wav,{RAIN}\n", "text", RAIN),
        ("path,duration\nrec.wav,1\n", "duration", 1),
        ('{"path": "rec.wav", "parts": [{"start": 1, "end": 2}]}', "offset", None),
    ],
    ids=["channel", "duration", "label_id", "prose", "lone duration", "segments"],
)
def test_the_flag_in_a_reject_a_warning_or_a_note_does_what_it_says(here, content, field, value):
    corpus = opened(here, content)
    *_, last = corpus.rows
    said = [last.drop.message] if last.drop else [*corpus.warnings, *corpus.notes]
    role, column = re.findall(r"--column (\w+)=(\w*)", said[0])[0]
    *_, last = rows_of(here, content, columns={role: column})
    assert (getattr(last, field), last.drop) == (value, None)


def test_either_spelling_that_is_advised_for_an_ambiguous_time_is_read(here):
    (row,) = rows_of(here, 'path,offset\nrec.wav,"1,234"\n')
    advised = re.search(r"Write (\S+) for the one, or (\S+) for", row.drop.message).groups()
    offsets = [rows_of(here, f'path,offset\nrec.wav,"{cell}"\n')[0].offset for cell in advised]
    assert offsets == [1.234, 1234]


def test_of_two_columns_of_text_the_advised_one_is_read(here):
    make(here, {"m.csv": "path,raw_text,clean_text\na.wav,Gate 2,Gate two\n"})
    assert fields(as_advised("m.csv"), "text") == [("Gate two",)]


def test_of_two_corpora_in_a_folder_either_can_be_chosen_or_named(here):
    make(here / "c", {"k/wav.scp": "u a.wav", "v/etc/PROMPTS": "x GO", "v/wav/x.wav": ""})
    with pytest.raises(SoundshardError, match="source of its own, or choose with --source-kind"):
        gather("c")
    assert fields(gather("c", source_kind="kaldi"), "id") == [("u",)]
    assert fields(gather("c/k", "c/v"), "id") == [("u",), ("v/x",)]


def test_paths_on_a_windows_drive_are_read_once_they_are_relative_to_the_audio_root(here):
    (row,) = rows_of(here, "path\nD:\\clips\\a.wav\n")
    assert "Make the paths relative, and pass --audio-root" in row.drop.message
    make(here, {"far/clips/a.wav": "", "m.csv": "path\nclips\\a.wav\n"})
    assert fields(gather("m.csv", audio_root="far"), "path") == [(f"{here}/far/clips/a.wav",)]


def test_raven_s_two_views_give_a_row_a_selection_whatever_columns_are_named(here):
    lines = ["Selection|View|Channel|Begin Time (s)|End Time (s)|Begin File|Annotation"]
    for number, cells in enumerate(["1|1|2|rec.wav|wren", "2|0|1|rec.wav|owl"]):
        lines += [f"{number}|{view} 1|{cells}" for view in ("Waveform", "Spectrogram")]
    make(here, {"rec.selections.txt": "\n".join(lines).replace("|", "\t")})
    columns = {"path": "Begin File", "offset": "Begin Time (s)", "label": "Annotation"}
    found = fields(gather("rec.selections.txt", columns=columns), "labels", "channel", "offset")
    assert found == [(("owl",), 1, 0), (("wren",), 0, 1)]


def test_times_in_a_recording_that_the_clips_were_cut_from_cut_nothing(here):
    make(here, {"m.csv": "path,start,end\na.wav,0,0.1\nb.wav,0.06,0.16\n"})
    assert fields(as_advised("m.csv"), "offset", "duration") == [(None, None)] * 2


def test_nemo_s_duration_of_zero_means_to_the_end(here):
    make(here, {"m.json": '{"audio_filepath": "rec.wav", "offset": 1.0, "duration": 0.0}\n'})
    assert fields(gather("m.json"), "offset", "duration") == [(1, None)]


@pytest.mark.parametrize("separator", "|\t")
def test_the_advice_for_a_list_without_a_header_gives_its_texts_with_their_quotes(here, separator):
    make(here, {"m.txt": f'a.wav|{WARM}|0\nb.wav|"Shut the gate."|1\n'.replace("|", separator)})
    assert fields(as_advised("m.txt"), "text", "speaker") == [
        (WARM, "0"),
        ('"Shut the gate."', "1"),
    ]


@pytest.mark.parametrize(
    "content", ["clip,label\na.wav,x\n", '{"r": {"f": ["a.wav"]}, "label": "x"}']
)
def test_the_column_that_names_the_audio_is_suggested(here, content):
    assert fields(as_advised(make(here, {"m": content}) / "m"), "id") == [("a.wav",)]


def test_a_third_column_of_speakers_is_not_taken_for_normalised_text(here):
    make(
        here / "c",
        {"metadata.csv": f"a|{WARM}|ann\nb|{RAIN}|bo\n", "wavs/a.wav": "", "wavs/b.wav": ""},
    )
    assert fields(as_advised("c"), "id", "text", "speaker") == [
        ("a", WARM, "ann"),
        ("b", RAIN, "bo"),
    ]


@pytest.mark.parametrize(
    "names",
    [
        ("train.csv", "dev.csv", "test.csv"),
        ("cv-valid-train.csv", "cv-valid-dev.csv", "manifest_test_01.csv"),
        ("train/m.csv", "dev/m.csv", "test/m.csv"),
    ],
)
def test_manifests_that_are_named_for_splits_stay_apart(here, names):
    make(
        here, {name: f"path\n{here}/{clip}.wav\n" for name, clip in zip(names, "abc", strict=True)}
    )
    assert fields(gather(*names), "split") == [("train",), ("dev",), ("test",)]
    assert fields(gather(names[2]), "split") == [("train",)]


def test_a_column_of_split_names_gives_the_splits_whatever_it_is_called(here):
    make(here, {"m.csv": "path,usage\na.wav,train\nb.wav,test\n"})
    assert fields(gather("m.csv"), "split") == [("train",), ("test",)]


@pytest.mark.parametrize("kind", [pa.string(), pa.dictionary(pa.int8(), pa.string())])
def test_parquet_s_columns_of_unknown_names_are_looked_at_as_a_csv_s_are(here, kind):
    splits = ["train", "test"] * 2500  # more than one batch
    columns = {
        "id": [str(number) for number in range(5000)],
        "path": ["a.wav"] * 5000,
        "usage": pa.array(splits, kind),
        "remark": [RAIN] * 5000,
        "score": np.ones(5000, np.float16),
        "scan": ["x" * 2**21] + [""] * 4999,
        "late_scan": [""] * 2000 + ["x" * 2**21] + [""] * 2999,
    }
    corpus = opened(here, parquet(columns), limits=Limits(line_bytes=2**20))
    assert [row.split for row in corpus.rows] == splits
    assert ["--column text=remark" in warning for warning in corpus.warnings] == [True]


@pytest.mark.parametrize("odd", ["train.", "TRAIN", wide("train")])
@pytest.mark.parametrize("order", [1, -1])
def test_splits_that_look_alike_stop_the_run_with_the_setting_that_joins_them(here, odd, order):
    make(here, {"m.csv": "path,split\na.wav,{}\nb.wav,{}\n".format(*["train", odd][::order])})
    with pytest.raises(SoundshardError) as refusal:
        gather("m.csv")
    overrides = shlex.split(re.search(r"--set (.*)\.$", str(refusal.value))[1])
    assert fields(gather("m.csv", overrides=overrides), "split") == [("train",)] * 2


def test_a_split_that_was_asked_for_and_is_absent_is_named(here):
    make(here, {"m.csv": "path,speaker\na.wav,s1\nb.wav,s2\n", "empty.csv": "path,speaker\n"})
    with pytest.raises(SoundshardError, match=r"empty\.csv has no rows for the split test"):
        gather("train=m.csv", "test=empty.csv")
    with pytest.raises(SoundshardError, match='"dev", but the splits are train'):
        gather("m.csv", overrides=["splits.dev.filter.max_seconds=5"])
    gathered = gather("m.csv", split={"train": 0.8, "dev": 0.1, "test": 0.1}, split_by="speaker")
    assert "no row to dev or test: there are only 2 speakers" in gathered.warnings[0]


@pytest.mark.parametrize(
    "flag", [{"columns": {"text": "x"}}, {"delimiter": ";"}, {"audio_root": "."}]
)
def test_a_flag_that_no_source_obeys_stops_the_run(here, flag):
    with pytest.raises(SoundshardError, match="has no effect on a source of the kind flat"):
        gather(".", **flag)


@pytest.mark.parametrize("text", ["{}/{}.lab", "{}/{}.normalized.txt", "../texts/{}/{}.txt"])
def test_transcripts_that_would_be_dropped_stop_the_run_with_flags_that_pair_them(here, text):
    files = {
        "ann/1.wav": "",
        "bo/1.wav": "",
        text.format("ann", 1): WARM,
        text.format("bo", 1): RAIN,
    }
    make(here / "c/sound", files)
    assert fields(as_advised("c"), "text", "labels") == [(WARM, ()), (RAIN, ())]
    assert fields(gather("c", source_kind="class-folders"), "labels") == [(("ann",),), (("bo",),)]


def test_a_table_about_a_folder_s_clips_stops_the_run_and_is_named(here):
    make(
        here / "c",
        {"x/1.wav": "", "y/2.wav": "", "info.csv": "file,label\nx/1.wav,dog\ny/2.wav,cat\n"},
    )
    with pytest.raises(SoundshardError) as refusal:
        gather("c")
    table = re.search(r"name (\S+) in place", str(refusal.value))[1]
    assert fields(gather(table), "labels") == [(("dog",),), (("cat",),)]


def test_a_list_of_texts_beside_the_clips_is_given_a_description_that_reads_it(here):
    make(here / "c", {"x/a1.wav": "", "y/b1.wav": "", "all.txt": f"a1 {WARM}\nb1 {RAIN}\n"})
    with pytest.raises(SoundshardError) as refusal:
        gather("c")
    make(here, {"c.yaml": re.search("save (.*) as c.yaml", str(refusal.value))[1]})
    assert fields(gather("c", source_kind="c.yaml"), "id", "text") == [("a1", WARM), ("b1", RAIN)]


def test_bare_names_are_found_in_the_folders_below_unless_they_repeat(here):
    make(here / "c", ["audio/1/x.wav", "audio/2/y.wav", "audio/1/z.wav", "audio/2/z.wav"])
    make(here / "c", {"meta/m.tsv": f"x1\t{WARM}\n", "meta/m.csv": "file\nx.wav\ny\nz.wav\n"})
    gathered = gather("c/meta/m.csv")
    x, y, z = gathered.rows
    assert (x.path, y.path) == (f"{here}/c/audio/1/x.wav", f"{here}/c/audio/2/y.wav")
    assert "Several files" in z.drop.message
    make(here / "c", ["audio/1/x1.wav"])
    assert fields(as_advised("c/meta/m.tsv"), "id", "text") == [("x1", WARM)]


def test_a_test_folder_that_goes_into_train_is_warned_of(here):
    make(here, {"train/a.wav": "", "test/b.wav": "", "m.csv": "path\ntrain/a.wav\ntest/b.wav\n"})
    assert "test/b.wav are in the split train" in gather("m.csv").warnings[0]
    assert gather("train=m.csv").warnings == []


def test_a_faulty_cell_does_not_hide_half_of_a_range(here):
    make(here, {"m.csv": "path,begin_time,end\nrec.wav,soon,2\n"})
    gathered = gather("m.csv")
    assert [row.drop.reason for row in gathered.rows] == ["bad_row"]


def test_a_table_that_only_repeats_the_class_folders_does_not_stop_the_run(here):
    make(
        here / "c",
        {"x/1.wav": "", "y/2.wav": "", "info.csv": "file,tempo,label\n1.wav,90,x\n2.wav,80,y\n"},
    )
    assert fields(gather("c"), "labels") == [(("x",),), (("y",),)]


@pytest.mark.parametrize("header", ["path,label,x", "path,target,category"])
def test_a_corpus_s_own_label_numbers_are_the_ids(here, header):
    make(here, {"m.csv": f"{header}\na.wav,2,pig\nb.wav,10,rain\nc.wav,0,dog\n"})
    assert ids(gather("m.csv")) == [[2], [10], [0]]


def test_numbered_class_folders_with_gaps_are_names(here):
    gathered = gather(make(here / "c", ["11/a.wav", "22/a.wav"]))
    assert (ids(gathered), len(gathered.warnings)) == ([[0], [1]], 1)


@pytest.mark.parametrize("odd", ["Dog", "dog  bark", "NA", "1.0"])
def test_a_doubtful_label_stays_a_class_and_is_warned_of_until_a_map_lists_it(here, odd):
    labels = ["dog", "dog bark", "1", odd]
    make(here, {"m.csv": "path,label\n" + "".join(map("{}.wav,{}\n".format, "abcd", labels))})
    gathered = gather("m.csv")
    assert (len(gathered.label_map), len(gathered.warnings)) == (4, 1)
    assert f'"{odd}"' in gathered.warnings[0]
    assert (
        gather("m.csv", labels_map=make(here, {"l.json": json.dumps(labels)}) / "l.json").warnings
        == []
    )


@pytest.mark.parametrize("odd", ["dog.", wide("dog")])
def test_a_slip_in_a_label_stops_the_run_until_a_map_lists_it(here, odd):
    make(here, {"m.csv": f"path,label\na.wav,dog\nb.wav,{odd}\n", "l.txt": f"dog\n{odd}\n"})
    with pytest.raises(SoundshardError, match=f'"dog", "{odd}" are separate.*--labels-map'):
        gather("m.csv")
    assert ids(gather("m.csv", labels_map="l.txt")) == [[0], [1]]


@pytest.mark.parametrize("cell", ["/m/a,/m/c", "Speech,Dog"])
@pytest.mark.parametrize(
    "label_map",
    [
        "index,mid,display_name\n0,/m/a,Speech\n1,/m/b,Rain\n2,/m/c,Dog\n",
        "0,Speech,/m/a\n1,Rain,/m/b\n2,Dog,/m/c\n",
    ],
)
def test_rows_may_name_a_label_by_any_column_of_its_map(here, label_map, cell):
    make(here, {"m.csv": f'path,labels\na.wav,"{cell}"\n', "map.csv": label_map})
    assert ids(gather("m.csv", labels_map="map.csv")) == [[0, 2]]


@pytest.mark.parametrize("mark", ["~", "^", ":", "::", "#", "\x01"])
@pytest.mark.parametrize("table", ["path,label\na.wav,dog\n", "label,path\ndog,a.wav\n"])
def test_a_rare_separator_is_known_by_the_header(here, mark, table):
    make(here, {"m.csv": table.replace(",", mark)})
    assert fields(gather("m.csv"), "id", "labels") == [("a.wav", ("dog",))]


def test_a_name_that_begins_with_a_space_is_found_and_wins_over_its_twin(here):
    make(here, {" gate.wav": "", " a.wav": "", "m.csv": "path,text\n gate.wav,x\n a.wav,y\n"})
    assert fields(gather("m.csv"), "path") == [(f"{here}/ gate.wav",), (f"{here}/ a.wav",)]


@pytest.mark.parametrize(
    ("texts", "encoding"),
    [
        (["Mała łódka płynie przez jezioro.", "Dzięki i do później."], "cp1250"),
        (["Kapı sabah açıldı.", "Yağmur akşam başladı."], "cp1254"),  # noqa: RUF001
    ],
)
def test_a_little_text_in_a_code_page_is_read_once_that_is_named(here, texts, encoding):
    make(here, {"m.csv": "path,text\na.wav,{}\nb.wav,{}\n".format(*texts).encode(encoding)})
    with pytest.raises(SoundshardError, match=rf'(?s){texts[0]}" with {encoding}.*--encoding'):
        gather("m.csv")
    assert fields(gather("m.csv", encoding=encoding), "text") == [(text,) for text in texts]


def test_short_transcripts_are_judged_together_and_their_code_page_is_named(here):
    texts = [
        "чайник тёплый",
        "дождь стучит",
        "мы считали лодки",
        "ворота открыты",
        "ветер стих",
        "да",
    ]
    for number, text in enumerate(texts):
        make(here / "c", {f"{number}.wav": "", f"{number}.txt": text.encode("cp1251")})
    gathered = gather("c")
    assert fields(gathered, "text") == [(text,) for text in texts]
    assert ["Windows-1251" in warning for warning in gathered.warnings] == [True]


def test_a_few_transcripts_in_a_code_page_are_read_once_that_is_named(here):
    texts = ["Kapı sabah açıldı.", "Yağmur akşam başladı."]  # noqa: RUF001
    for number, text in enumerate(texts):
        make(here / "c", {f"{number}.wav": "", f"{number}.txt": text.encode("cp1254")})
    assert fields(gather("c", encoding="cp1254"), "text") == [(text,) for text in texts]


def test_an_ogg_file_without_an_end_mark_is_counted_in_a_warning(here):
    soundfile.write("long.ogg", np.random.default_rng(0).uniform(-0.5, 0.5, 80_000), 16_000)
    data = (here / "long.ogg").read_bytes()
    make(here, {"open.ogg": data[: data.rindex(b"OggS")]})
    (warning,) = build(["long.ogg", "open.ogg"], "out").warnings
    assert f'end mark: 1 record, such as that of "{here / "open.ogg"}"' in warning


def test_a_warning_reaches_the_summary_and_the_dataset_even_when_quiet(here, cli):
    make(here, {"m.csv": "path,label\na.wav,dog\nb.wav,Dog\n"})
    result = cli("build", "m.csv", "-o", "out", "--quiet")
    assert (result.returncode, 'Warning: The labels "Dog", "dog"' in result.stdout) == (0, True)
    assert any('"Dog"' in warning for warning in dataset_json(here / "out")["warnings"])


def test_plan_shows_the_first_rows_as_they_were_understood(here, cli):
    header = "file,begin_ms,end_ms,words,tag,spk,split\n"
    make(here, {"m.csv": header + "rec.wav,500,2000,Go on,dog,ann,dev\n"})
    shown = " ".join(cli("plan", "m.csv").stdout.split())
    assert f"m.csv:2 audio {here}/rec.wav range 0.5 s to 2 s" in shown
    assert 'text "Go on" labels "dog" speaker "ann" split dev' in shown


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
    # With no known name, no unit and one pair a file, they may be anything. That is a warning.
    assume(names != ("debut", "fin") or unit or len(set(spans)) > 1)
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
