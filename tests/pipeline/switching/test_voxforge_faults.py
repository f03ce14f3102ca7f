"""What the VoxForge script got wrong is absent."""

import numpy as np
import pytest
import soundfile

from tests.pipeline.switching.helpers import by_id, dropped, records, shard_names, soundshard, write
from tests.support import write_clip

TEXTS = {
    "plain": "It's a dog.",
    "odd": "a? 1 é b",
    "lines": "; a comment\nab\ncd\n\n",
    "spaces": "a   b - c x-y",
    "empty": "",
    "comments": "; only this\n",
    **dict.fromkeys(["stereo", "deep", "fast"], "a"),
}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("voxforge")
    kim = folder / "Voxforge/kim.wav-20200101-abc"
    for name, text in TEXTS.items():
        pcm = write_clip(kim / f"wav/{name}.wav")
        write(kim, {f"txt/{name}.txt": text})
    soundfile.write(kim / "wav/stereo.wav", np.stack([pcm, pcm], axis=1), 16_000)
    soundfile.write(kim / "wav/deep.wav", pcm, 16_000, "PCM_24")
    write_clip(kim / "wav/fast.wav", 4800, rate=48_000)
    write_clip(kim / "wav/untold.wav")
    write_clip(folder / "Voxforge/lee-20200102-def/flac/a1.flac")
    write(kim, {"wav/notes.log": "stray", "../README": "stray"})
    write(folder, {"Voxforge/lee-20200102-def/etc/PROMPTS": "lee-20200102-def/mfc/a1 HI\n"})
    ran = soundshard(folder, "compat voxforge")
    found = {name.partition("/")[2]: record for name, record in by_id(folder / "data").items()}
    return folder, found, ran.stdout


def test_text_is_found_with_forward_slashes_and_with_wav_in_a_folders_name(awkward):
    record = awkward[1]["plain"]
    assert record["original"] == [b"its a dog"]
    assert record["targets"] == [9, 20, 19, 0, 1, 0, 4, 15, 7]


def test_flac_submissions_stray_files_and_missing_text_do_not_end_the_run(awkward):
    folder, found, _ = awkward
    assert found["a1"]["targets"] == [8, 9]
    names = ["empty.wav", "comments.wav", "untold.wav"]
    assert dropped(folder / "data") == dict.fromkeys(names, "no_text")


def test_other_characters_give_no_invalid_id_and_are_reported(awkward):
    _, found, summary = awkward
    assert found["odd"]["targets"] == [1, 0, 2]
    assert '"1" (1), "?" (1), "é" (1)' in summary


def test_every_line_of_text_counts_and_a_final_blank_one_does_not(awkward):
    assert awkward[1]["lines"]["targets"] == [1, 2, 0, 3, 4]


def test_a_run_of_spaces_is_one_id_and_hyphenated_words_still_run_together(awkward):
    assert awkward[1]["spaces"]["targets"] == [1, 0, 2, 0, 3, 0, 24, 25]


def test_channels_depth_and_rate_do_not_change_the_frames(awkward):
    found = awkward[1]
    assert found["fast"]["seq_len"] == found["plain"]["seq_len"] == [9]
    for name in ("stereo", "deep"):
        assert found[name]["features"] == found["plain"]["features"]


def test_the_order_is_repeatable_and_there_may_be_several_files(awkward):
    folder, *_ = awkward
    soundshard(folder, "compat voxforge -o several --num-shards 2")
    names = shard_names(folder / "several")
    assert names == ["train_data_batched1.tfrecords", "train_data_batched2.tfrecords"]
    first, second = (records(folder / "several" / name) for name in names)
    assert first + second == records(folder / "data/train_data_batched1.tfrecords")
