"""A folder is not read as bare audio when other files in it say more about its clips."""

import re

import pytest

from soundshard.core.errors import SoundshardError
from tests.sources.corpora.helpers import make
from tests.sources.manifests.gathering import RAIN, WARM, as_advised, fields, gather


def test_of_two_corpora_in_a_folder_either_can_be_chosen_or_named(here):
    make(here / "c", {"k/wav.scp": "u a.wav", "v/etc/PROMPTS": "x GO", "v/wav/x.wav": ""})
    with pytest.raises(SoundshardError, match="source of its own, or choose with --source-kind"):
        gather("c")
    assert fields(gather("c", source_kind="kaldi", ignore=["v/*"]), "id") == [("u",)]
    assert fields(gather("c/k", "c/v"), "id") == [("u",), ("v/x",)]


def test_raven_s_two_views_give_a_row_a_selection_whatever_columns_are_named(here):
    lines = ["Selection|View|Channel|Begin Time (s)|End Time (s)|Begin File|Annotation"]
    for number, cells in enumerate(["1|1|2|rec.wav|wren", "2|0|1|rec.wav|owl"]):
        lines += [f"{number}|{view} 1|{cells}" for view in ("Waveform", "Spectrogram")]
    make(here, {"rec.selections.txt": "\n".join(lines).replace("|", "\t")})
    columns = {"path": "Begin File", "offset": "Begin Time (s)", "label": "Annotation"}
    found = fields(gather("rec.selections.txt", columns=columns), "labels", "channel", "offset")
    assert found == [(("owl",), 1, 0), (("wren",), 0, 1)]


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
    gathered = gather("c", ignore=["*.lab", "*.txt"])
    assert fields(gathered, "labels") == [(("ann",),), (("bo",),)]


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


def test_a_table_that_only_repeats_the_class_folders_can_be_ignored(here):
    make(
        here / "c",
        {"x/1.wav": "", "y/2.wav": "", "info.csv": "file,tempo,label\n1.wav,90,x\n2.wav,80,y\n"},
    )
    assert fields(gather("c", ignore=["info.csv"]), "labels") == [(("x",),), (("y",),)]
