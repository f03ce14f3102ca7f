from pathlib import Path

import pytest

from soundshard.configs.loader import load_recipe
from soundshard.core.errors import UsageError
from soundshard.pipeline import build
from tests.processing.text.helpers import of_recipe
from tests.support import Corpus, examples_by_id

PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
WHISPER = {
    "text.vocabulary": "hf://openai/whisper-tiny",
    "text.start": PROMPT,
    "text.end": "<|endoftext|>",
}


def test_whispers_labels_are_those_of_its_own_processor(corpora, out):
    from transformers import WhisperProcessor

    processor = WhisperProcessor.from_pretrained(
        "openai/whisper-tiny", language="en", task="transcribe"
    )
    source = corpora / "librispeech/LibriSpeech"
    build({"all": source}, out, overrides=WHISPER)
    lines = (line for path in source.rglob("*.trans.txt") for line in path.read_text().splitlines())
    texts = dict(line.split(" ", 1) for line in lines)
    records = examples_by_id(out, "all")
    assert len(records) == 260
    for name, record in records.items():
        assert record["tokens"] == processor(text=texts[name]).input_ids
    assert (out / "vocabulary/tokenizer.json").is_file()


def test_a_model_with_characters_gives_those():
    from huggingface_hub import hf_hub_download

    # By its one file: some mirrors cannot list this model.
    folder = Path(hf_hub_download("facebook/wav2vec2-base-960h", "vocab.json")).parent
    tokenize = of_recipe("waveform", f"text.vocabulary={folder}")
    assert tokenize("A TE").ids == [7, 4, 6, 5]


def test_a_name_that_cannot_be_fetched_is_a_plain_error():
    with pytest.raises(UsageError, match=r"cannot fetch hf://a/b/c: .*hf://OWNER/NAME"):
        of_recipe("waveform", "text.vocabulary=hf://a/b/c")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ('["<s>", "<en>"]', ("<s>", "<en>")),
        ("[<s>,<en>]", ("<s>", "<en>")),
        ("['[CLS]']", ("[CLS]",)),
        ("[CLS]", "[CLS]"),
    ],
)
def test_a_list_of_symbols_can_be_typed_after_set(typed, meant):
    assert load_recipe("waveform", [f"text.start={typed}"]).text.start == meant


def test_a_derived_vocabulary_takes_in_every_symbol_of_the_lists(tmp_path, out):
    text = {"kind": "characters", "start": ["<s>", "<en>"], "end": ["</s>"]}
    build(Corpus(tmp_path / "in", 1, text=["ba"]).manifest, out, recipe={"text": text})
    assert examples_by_id(out)["00.wav"]["tokens"] == [1, 2, 5, 4, 3]
