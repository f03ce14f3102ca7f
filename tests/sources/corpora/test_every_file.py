"""Every file of a source is used, harmless or ignored. Any other stops the run, and is named."""

import json
import posixpath
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from soundshard import storage
from soundshard.core.errors import SoundshardError
from soundshard.pipeline import build, plan
from soundshard.pipeline.request import Request
from soundshard.sources.globs import Globs
from tests.sources.archives.packing import cut, pack
from tests.sources.archives.test_downloads import CORPORA
from tests.sources.archives.test_other_tools import lines, parquet
from tests.sources.corpora.helpers import make, read, sound
from tests.support import dataset_json

SRT = "1\n00:00:00,000 --> 00:00:00,050\nAdded words.\n"
CLASSES = ["dog/a.wav", "dog/b.wav", "cat/c.wav"]


def refusal(location, **options):
    with pytest.raises(SoundshardError) as error:
        read(location, **options)
    return str(error.value)


def advised_patterns(message):
    words = shlex.split(" ".join(re.findall("To leave out: pass (.*)", message)))
    return tuple(words[1::2])


def test_speakers_folders_do_not_become_classes_beside_a_table(tmp_path, cli, out, monkeypatch):
    monkeypatch.chdir(tmp_path)
    header = "path,speakerId,transcription\n"
    files = {
        "commands/data/train_data.csv": header + "wavs/ann/1.wav,ann,Turn the light on\n",
        "commands/data/test_data.csv": header + "wavs/bo/2.wav,bo,Turn the heat up\n",
        "commands/wavs/ann/1.wav": sound("1"),
        "commands/wavs/bo/2.wav": sound("2"),
    }
    make(tmp_path, files)
    ran = cli("build", "commands", "-o", out)
    assert ran.returncode == 1
    assert cli("build", "commands", "-o", out, "--limit", "1").returncode == 1
    tables = shlex.split(re.search("name (.*) in place of the folder", ran.stderr)[1])
    rows = plan(tables, out, audio_root="commands", quiet=True).first_rows
    assert [(row.split, row.speaker, row.text, row.labels) for row in rows] == [
        ("test", "bo", "Turn the heat up", ()),
        ("train", "ann", "Turn the light on", ()),
    ]


def test_a_table_beside_one_folder_of_clips_is_not_passed_over(tmp_path):
    make(tmp_path, {"dev.csv": "Utterance,Dialogue_ID\nHi.,0\n", "dev_splits/dia0_utt0.wav": "x"})
    assert "Tables: dev.csv" in refusal(tmp_path)


def test_files_that_cannot_change_a_record_need_no_flag(tmp_path):
    names = ["README.txt", "dog/LICENSE", "paper.pdf", "dog/a.png", "get.sh", "MD5SUMS", "run.log"]
    make(tmp_path, dict.fromkeys(CLASSES + names, "x") | {"_SUCCESS": ""})
    assert set(read(tmp_path).rows) == set(CLASSES)


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("a.wav", {"dog/b.wav", "cat/c.wav", "cat/dog/d.wav"}),
        ("dog", {"cat/c.wav"}),
        ("/dog/", {"cat/c.wav", "cat/dog/d.wav"}),
        ("./cat/*.wav", {"dog/a.wav", "dog/b.wav", "cat/dog/d.wav"}),
        ("cat/**/?.wav", {"dog/a.wav", "dog/b.wav"}),
        ("corpus/cat", {"dog/a.wav", "dog/b.wav"}),
        ("{top}/cat", {"dog/a.wav", "dog/b.wav"}),
        ("corpus", {*CLASSES, "cat/dog/d.wav"}),
    ],
)
def test_ignored_files_give_no_rows(tmp_path, pattern, left):
    top = make(tmp_path / "corpus", [*CLASSES, "cat/dog/d.wav"])
    assert set(read(top, ignore=(pattern.format(top=top),)).rows) == left


def test_ignore_is_a_repeatable_flag_and_a_keyword(tmp_path, cli):
    make(tmp_path, {"a.wav": sound("a"), "x.csv": "x", "y.json": "{}"})
    assert cli("plan", tmp_path, "--ignore", "x.csv").returncode == 1
    assert cli("plan", tmp_path, "--ignore", "x.csv", "--ignore", "*.json").returncode == 0
    assert plan(tmp_path, "out", ignore="?.*s*", quiet=True).rows == 1


def test_the_advised_patterns_leave_out_only_what_is_unused(tmp_path):
    strays = [f"old/{n}.wav" for n in range(30)] + [f"wavs/{n}.lab" for n in range(30)]
    make(tmp_path, [*strays, "wavs/a.wav", "a.wav", "it's [1].csv"])
    make(tmp_path, {"metadata.csv": "a|Hello.\n"})
    patterns = advised_patterns(refusal(tmp_path))
    assert read(tmp_path, ignore=patterns).texts == {"a": "Hello."}


def test_a_table_may_list_a_part_of_the_audio_if_the_user_allows_it(tmp_path):
    make(tmp_path, [f"{n}.wav" for n in range(30)])
    make(tmp_path, {"metadata.csv": "file_name,text\n7.wav,Seven.\n"})
    assert "--allow-unused '*.wav'" in refusal(tmp_path)
    assert read(tmp_path, allow_unused=("*.wav",)).texts == {"7.wav": "Seven."}


def test_a_manifest_is_only_itself_and_what_it_lists(tmp_path):
    make(tmp_path, {"m.csv": "path\na.wav\nb.wav\n", "other.csv": "x"})
    make(tmp_path, ["a.wav", "b.wav", "c.wav"])
    assert list(read(tmp_path / "m.csv").splits) == ["a.wav", "b.wav"]
    assert read(tmp_path / "m.csv", ignore=("b.*",)).drops == {"b.wav": "ignored"}


def test_of_two_clips_with_one_stem_the_user_chooses(tmp_path):
    make(tmp_path, {"a.flac": "x", "a.wav": "x", "a.lab": "Hello."})
    columns = {"path": "{name}.*", "text": "{name}.lab"}
    assert "Audio: a.wav" in refusal(tmp_path, columns=columns)
    assert read(tmp_path, columns=columns, ignore=("*.flac",)).texts == {"a.wav": "Hello."}


def test_a_named_table_does_not_pick_one_of_two_clips_with_one_stem(tmp_path):
    make(tmp_path, {"dev/transcripts.txt": "1_2_0\tHello.\n"})
    make(tmp_path, ["dev/audio/1/2/1_2_0.flac", "dev/audio/1/2/1_2_0.opus"])
    assert "--ignore '*.opus'" in refusal(tmp_path / "dev/transcripts.txt")
    (row,) = read(tmp_path / "dev/transcripts.txt", ignore=("*.flac",)).rows.values()
    assert (row.drop, row.path[-5:]) == (None, ".opus")


def test_a_transcript_that_only_points_at_another_file_is_rejected(tmp_path):
    make(tmp_path, {"a.wav": "x", "a.txt": "../data/a.wav.trn\n"})
    assert read(tmp_path).drops == {"a.wav": "bad_transcript"}


def test_archives_beside_a_sample_are_not_left_out(tmp_path):
    for name in "ab":
        pack(tmp_path / f"{name}.zip", {f"{name}{n}.wav": b"x" for n in range(3)})
    make(tmp_path, ["sample.wav"])
    assert "Archives: a.zip, b.zip" in refusal(tmp_path)
    assert len(read(tmp_path, ignore=("sample.wav",)).rows) == 6


def test_a_piece_after_a_gap_is_not_left_out(tmp_path):
    for number in (1, 3):
        pack(tmp_path / "c.tar.gz", {f"{number}.wav": b"x"}).rename(tmp_path / f"c.tar.gz.{number}")
    for source in (tmp_path, tmp_path / "c.tar.gz.3"):
        assert re.search(r"c\.tar\.gz\.3 .* c\.tar\.gz\.2 is missing", refusal(source))


def test_an_ignored_archive_is_not_opened(tmp_path):
    cut(pack(tmp_path / "a.zip", {"a.wav": b"x"}), ["a.zip.001", "a.zip.002"])
    make(tmp_path, ["broken.zip"])
    assert list(read(tmp_path, ignore=("broken.zip",)).rows) == ["a.wav"]


def test_two_archives_may_not_give_one_clip_different_texts(tmp_path):
    pack(tmp_path / "a.zip", {"a.wav": b"x", "a.txt": b"one", "README": b"a"})
    pack(tmp_path / "b.zip", {"a.txt": b"one", "README": b"b"})
    assert read(tmp_path).texts == {"a.wav": "one"}
    pack(tmp_path / "c.zip", {"a.txt": b"two"})
    assert "c.zip/a.txt would replace" in refusal(tmp_path)


@pytest.mark.parametrize("name", ["notes.txt", "metadata.csv", "old.tar.gz", "dog/a.srt", "latest"])
def test_a_broken_link_that_is_not_audio_counts_as_absent(tmp_path, name):
    make(tmp_path, CLASSES)
    (tmp_path / name).symlink_to("nowhere")
    found = read(tmp_path)
    assert set(found.labels) == set(CLASSES)
    assert name in found.warnings[0]


@pytest.mark.parametrize("output", ["out", "."])
def test_the_run_s_own_files_may_lie_in_the_source(tmp_path, output):
    make(tmp_path, {name: sound(name) for name in CLASSES} | {"classes.txt": "dog\ncat\n"})
    out = tmp_path / output
    settings = {"work_dir": tmp_path / "work", "labels_map": tmp_path / "classes.txt"}
    build(tmp_path, out, quiet=True, **settings)
    # As a run that was cut off leaves it, with audio that was copied out of an archive.
    work = Path(Request(tmp_path, out, **settings).work_folder)
    make(work, {"unpacked/a.tar": "x", "unpacked/a.wav": sound("copy")})
    assert plan(tmp_path, out, quiet=True, **settings).rows == len(CLASSES)
    assert len(dataset_json(out)["splits"]) == 1
    # Another run does not take that dataset for stray tables either.
    assert plan(tmp_path, "elsewhere", ignore=["work", "classes.txt"], quiet=True).rows == 3


def test_a_file_that_is_a_source_of_its_own_is_used(tmp_path):
    make(tmp_path, {"a.wav": sound("a")})
    archive = pack(tmp_path / "more.zip", {"b.wav": sound("b")})
    assert plan([tmp_path, archive], "out", quiet=True).rows == 2


def lay_out(folder, corpus):
    """One of the public corpora, or of the layouts that other tools and users make."""
    if corpus in CORPORA:
        make(folder, {name: text or "sound" for name, text in CORPORA[corpus][0].items()})
    elif corpus == "class folders":
        make(folder, CLASSES)
    elif corpus == "text files":
        make(folder, ["a.wav", "a.txt", "b.wav", "b.txt"])
    elif corpus == "subtitles":
        make(folder, {"a.wav": "sound", "a.srt": SRT.replace("Added", "Own")})
    elif corpus == "kaldi":
        make(folder, {"a.wav": "sound", "wav.scp": "u a.wav", "text": "u HELLO"})
    elif corpus == "parquet":
        parquet(folder / "data/train-00000-of-00001.parquet", [(b"sound", "a.wav")])
    elif corpus == "shards":
        pack(folder / "train-000000.tar", {"a.wav": b"sound", "a.txt": b"Hello."})
    elif corpus == "nemo":
        pack(folder / "audio_0.tar", {"a.wav": b"sound"})
        row = {"audio_filepath": "a.wav", "shard_id": 0}
        make(folder, {"tarred_audio_manifest.json": lines(row)})
    return folder


def add_file(path, clip):
    """A file that gives `clip` the text "Added words.", or that holds a new clip."""
    if path.name.endswith((".zip", ".tar", ".tar.gz")):
        pack(path, {"new.wav": b"added"})
    elif path.suffix == ".parquet":
        parquet(path, [(b"added", "new.wav")])
    else:
        contents = {
            ".csv": f"file_name,text\n{clip},Added words.\n",
            ".tsv": f"path\tsentence\n{clip}\tAdded words.\n",
            ".jsonl": json.dumps({"audio_filepath": clip, "text": "Added words."}),
            ".json": json.dumps({"text": "Added words."}),
            ".txt": "Added words.",
            ".srt": SRT,
            ".stm": f"{Path(clip).stem} 1 ann 0 0.05 Added words.\n",
        }
        path.write_text(contents[path.suffix])


@settings(max_examples=200)
@given(
    corpus=st.sampled_from(
        [*CORPORA, "class folders", "text files", "subtitles", "kaldi", "parquet", "shards", "nemo"]
    ),
    stem=st.sampled_from(["extra", "metadata", "train", "test_0", "{clip}"]),
    suffix=st.sampled_from(
        [".csv", ".tsv", ".jsonl", ".json", ".txt", ".parquet", ".srt", ".stm", ".zip", ".tar.gz"]
    ),
    data=st.data(),
)
def test_any_added_file_reaches_the_records_or_is_named_in_a_refusal(
    tmp_path_factory, corpus, stem, suffix, data
):
    top = lay_out(tmp_path_factory.mktemp("corpus"), corpus)
    before = read(top)
    clip = next(row.path for row in before.rows.values() if not row.drop)
    folders = sorted({top, *(path.parent for path in top.rglob("*"))})
    folder = data.draw(st.sampled_from(folders))
    added = folder / (stem.format(clip=Path(clip).stem) + suffix)
    assume(not added.exists())
    add_file(added, posixpath.relpath(clip, folder))

    try:
        after = read(top)
    except SoundshardError:
        assert added.name in refusal(top)
        return
    rejects = [row for row in after.rows.values() if row.drop and row.drop.outcome == "rejected"]
    kept = [row for row in after.rows.values() if not row.drop]
    if rejects:  # these stop a build, and their list gives each one's origin
        assert any(added.name in row.origin + row.drop.message for row in rejects)
    elif added.suffix == ".json" and added.with_suffix(".txt").exists():
        assert after.texts == before.texts  # it is a sidecar, and the .txt file gives the text
    elif after.rows == before.rows:
        ignorable = Globs([*before.description.may_be_unused, *before.description.copies], str(top))
        assert ignorable.match(str(added))
    else:
        assert any(row.text == "Added words." or storage.read(row.path) == b"added" for row in kept)
        assert {row.path for row in kept} >= {before.rows[id].path for id in before.texts}
