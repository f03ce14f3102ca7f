import pytest

from soundshard.core.errors import SoundshardError
from tests.sources.corpora.helpers import make, read

TRAINING = "unbalanced_train_segments_training_set_audio_formatted_and_segmented_downloads"


def commands(folder, val, test, *clips):
    make(folder, clips)
    return read(make(folder, {"validation_list.txt": val, "testing_list.txt": test}))


def test_speech_commands_lists_may_have_blank_lines_and_windows_habits(tmp_path):
    clips = ["yes/a_nohash_0.wav", "no/b_nohash_0.wav", "no/c_nohash_0.wav"]
    found = commands(tmp_path, "\nyes\\a_nohash_0.wav\r\n\r\n", clips[1], *clips)
    assert found.splits == dict(zip(clips, ["val", "test", "train"], strict=True))
    assert (found.drops, found.rows[clips[0]].speaker) == ({}, "a")


def test_a_clip_in_both_lists_enters_only_test(tmp_path):
    found = commands(tmp_path, "yes/a.wav\n", "yes/a.wav\nyes/a.wav\n", "yes/a.wav")
    assert found.splits == {"yes/a.wav": "test"}
    assert "both lists" in found.notes


def test_a_listed_clip_that_is_absent_is_rejected_at_its_line(tmp_path):
    row = commands(tmp_path, "\nno/gone.wav\n", "", "yes/a.wav").rows["no/gone.wav"]
    assert (row.drop.reason, row.origin, row.split) == ("missing", "validation_list.txt:2", "val")


def test_an_unknown_word_is_a_class_and_background_noise_is_not(tmp_path):
    found = commands(tmp_path, "", "", "hello/a.wav", "_background_noise_/hum.wav")
    assert found.labels == {"hello/a.wav": ("hello",)}
    assert "_background_noise_" in found.notes


def tagged(folder, tags, clips):
    lines = [["clip_id", *tags, "mp3_path"]]
    lines += [["1", *(str(int(t in own)) for t in tags), path] for path, own in clips.items()]
    text = "".join("\t".join(f'"{cell}"' for cell in line) + "\r\n" for line in lines)
    make(folder, [f"mp3/{path}" for path in clips])
    return make(folder, {"annotations_final.csv": text})


def test_magnatagatune_splits_by_folder_and_rejects_one_that_is_not_hexadecimal(tmp_path):
    clips = {f"{folder}/a.mp3": ["loud"] for folder in ["0", "b", "c", "D", "f", "10", "extra"]}
    found = read(tagged(tmp_path, ["loud"], clips))
    assert list(found.splits.values()) == ["train", "train", "val", "test", "test"]
    assert found.drops == {"mp3/10/a.mp3": "bad_row", "mp3/extra/a.mp3": "bad_row"}


@pytest.mark.parametrize("order", [list, reversed])
def test_tied_tags_are_ranked_by_name_whatever_the_column_order(tmp_path, order):
    tags = [f"tag{n:02d}" for n in range(52)]
    clips = {"0/a.mp3": tags[1:], "0/b.mp3": ["tag02"], "0/rare.mp3": ["tag00"]}
    found = read(tagged(tmp_path, list(order(tags)), clips))
    assert found.classes == (*tags[3:], "tag02")
    assert found.drops == {"mp3/0/rare.mp3": "no_label"}
    assert found.rows["mp3/0/rare.mp3"].drop.outcome == "filtered"


def test_the_known_fifty_tags_keep_their_published_order_whatever_their_counts(golden, tmp_path):
    known = read(golden / "samplecnn-mtt/input").classes
    assert (known[:3], known[-1], len(known)) == (("choral", "female voice", "metal"), "guitar", 50)
    found = read(tagged(tmp_path, sorted(known), {"0/a.mp3": known, "0/b.mp3": ["choral"]}))
    assert found.classes == known


def test_a_damaged_annotation_is_rejected_and_a_lost_header_is_an_error(tmp_path):
    text = "clip_id\tloud\tmp3_path\n1\tyes\t0/a.mp3\n2\t1\n"
    found = read(make(tmp_path, {"annotations_final.csv": text}))
    assert found.drops == {f"annotations_final.csv:{n}": "bad_row" for n in (2, 3)}
    with pytest.raises(SoundshardError, match="no mp3_path column"):
        read(make(tmp_path, {"annotations_final.csv": "1\t0\t0/a.mp3\n"}))


def test_dcase_rejects_only_the_clip_with_an_unknown_label(tmp_path):
    lines = (
        "a.wav\t0\t10\tTruck\n\na.wav\t0\t10\tAir horn, truck horn\n"
        "b.wav\t0\t10\tCar\nb.wav\t0\t10\tTrucks\nc.wav\t0\t10\tBus\nbroken"
    )
    make(tmp_path, [f"{TRAINING}/{name}" for name in ("Ya.wav", "Yb.wav", "c.wav")])
    found = read(make(tmp_path, {"groundtruth_weak_label_training_set.csv": lines}))
    assert list(found.labels.values()) == [("Air horn, truck horn", "Truck"), ("Bus",)]
    assert list(found.drops.values()) == ["unknown_label", "bad_row"]
    row = found.rows[f"{TRAINING}/Yb.wav"]
    assert row.origin.endswith(".csv:5")
    assert 'Closest: "Truck"' in row.drop.message
    assert "evaluation_set.csv is absent" in found.notes


def test_speech_commands_with_one_of_its_two_lists_stops_until_the_other_is_there(tmp_path):
    make(tmp_path, {"yes/a.wav": "", "yes/b.wav": "", "validation_list.txt": "yes/a.wav"})
    with pytest.raises(SoundshardError, match=r"lacks testing_list\.txt.*an empty file"):
        read(tmp_path)
    assert read(make(tmp_path, {"testing_list.txt": ""})).sizes == {"val": 1, "train": 1}
