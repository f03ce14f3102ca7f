import json
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soundshard.configs.loader import load_recipe
from tests.processing.features.reference_records import reference_records
from tests.processing.text.helpers import of_recipe


def transcript(audio):
    lines = next(audio.parent.glob("*.trans.txt")).read_text().splitlines()
    return dict(line.split(" ", 1) for line in lines)[audio.stem]


def test_wav2vec2_has_the_original_vocabulary_and_labels(golden):
    import tensorflow as tf

    original = json.loads((golden / "wav2vec2" / "input" / "vocab.json").read_text())
    assert {s: n for n, s in enumerate(load_recipe("wav2vec2").text.symbols)} == original
    tokenize = of_recipe("wav2vec2")
    for audio, record in reference_records(golden / "wav2vec2"):
        label = tf.io.parse_tensor(record["label"].bytes_list.value[0], tf.int32)
        assert tokenize(transcript(audio)).ids == label.numpy().tolist()


@pytest.mark.parametrize(
    ("unit", "overrides"),
    [
        ("char", []),
        ("subword", ["text.vocabulary={}"]),
        ("subword", ["text.kind=subwords", "text.vocabulary={}"]),
    ],
)
def test_las_tokens_match_the_original_records(golden, unit, overrides):
    tokenize = of_recipe("las", *(item.format(golden / "las" / "input") for item in overrides))
    for audio, record in reference_records(golden / "las", unit):
        assert tokenize(transcript(audio)).ids == record["token"].int64_list.value


@pytest.mark.parametrize(
    ("text", "ids", "unknown"),
    [
        ("IRAQ", [123, 4, 3, 2], "Q"),
        ("A 42", [46, 3, 3, 2], "42"),
        ("the cat", [3, 3, 3, 3, 3, 3, 2], "thecat"),
        ("THE  CAT", [57, 6, 69, 2], ""),
    ],
)
def test_las_subwords_are_those_of_the_original_tokenizer(golden, text, ids, unknown):
    tokenize = of_recipe("las", f"text.vocabulary={golden / 'las' / 'input'}")
    assert tokenize(text)[1:] == (ids, unknown)


def test_voxforge_targets_and_text_match_the_original_records(golden):
    tokenize = of_recipe("voxforge-ctc")
    for audio, record in reference_records(golden / "voxforge-ctc"):
        text, ids, _ = tokenize((audio.parent.parent / "txt" / f"{audio.stem}.txt").read_text())
        assert [text.encode()] == record["original"].bytes_list.value
        assert ids == record["targets"].int64_list.value


@pytest.mark.parametrize(
    ("recipe", "raw", "ids", "unknown"),
    [
        ("wav2vec2", " TWO \t WORDS\n", [6, 18, 8, 4, 18, 8, 13, 14, 12], ""),
        ("wav2vec2", "a - b 42 c", [7, 4, 4, 4, 24, 4, 4, 19], "42"),
        ("wav2vec2", "né", [9], "É"),
        ("las", "IT'S A", [12, 23, 22, 3, 4, 2], ""),
        ("las", string.punctuation, [2], ""),
        ("las", "A7b", [4, 2], "7b"),
        ("voxforge-ctc", "It's a dog.", [9, 20, 19, 0, 1, 0, 4, 15, 7], ""),
        ("voxforge-ctc", "a - b", [1, 0, 2], ""),
        ("voxforge-ctc", "a ? b", [1, 0, 2], "?"),
        ("voxforge-ctc", "a? 1", [1, 0], "?1"),
        ("voxforge-ctc", "-  well-off", [0, 23, 5, 12, 12, 15, 6, 6], ""),
    ],
)
def test_awkward_text_gives_the_stated_ids_and_counts(recipe, raw, ids, unknown):
    assert of_recipe(recipe)(raw)[1:] == (ids, unknown)


@pytest.mark.parametrize(
    ("recipe", "valid"),
    [("wav2vec2", range(4, 32)), ("las", range(2, 30)), ("voxforge-ctc", range(27))],
)
def test_no_text_gives_an_invalid_id(recipe, valid):
    tokenize = of_recipe(recipe)

    @given(st.text())
    def holds(text):
        assert set(tokenize(text).ids) <= set(valid)

    holds()
