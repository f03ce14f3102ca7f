"""Subword vocabularies, applied by the tokenizers or sentencepiece library."""

import functools
import importlib
import json
from collections.abc import Mapping
from typing import Any

from soundshard.configs.text import Text
from soundshard.core.errors import MissingExtraError, UsageError, printable
from soundshard.processing.text.encoder import Encoder

TOKENIZER = "tokenizer.json"
BPE_VOCABULARY, BPE_MERGES = "bpe-vocab.json", "bpe-merges.txt"
SENTENCEPIECE = "sentencepiece.model"
WORD_END = "</w>"


def load(settings: Text, files: Mapping[str, bytes]) -> Encoder:
    library = _import("sentencepiece" if SENTENCEPIECE in files else "tokenizers")
    try:
        if SENTENCEPIECE in files:
            model = library.SentencePieceProcessor()
            model.LoadFromSerializedProto(files[SENTENCEPIECE])
        elif TOKENIZER in files:
            model = library.Tokenizer.from_buffer(files[TOKENIZER])
        else:
            model = _char_bpe(library, files)
    except Exception as error:  # tokenizers raises nothing narrower
        raise UsageError(
            f"{settings.vocabulary}: {library.__name__} cannot read this vocabulary: "
            f"{printable(str(error).strip())}"
        ) from None
    return (_SentencePiece if SENTENCEPIECE in files else _Tokenizer)(settings, model)


class _Tokenizer(Encoder):
    """A Hugging Face tokenizer, with padding, truncation and dropout switched off."""

    def __init__(self, settings: Text, tokenizer: Any) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if getattr(tokenizer.model, "dropout", None):
            tokenizer.model.dropout = None
        model = json.loads(tokenizer.to_str())["model"]
        pieces = tokenizer.get_vocab(with_added_tokens=False)
        self._unknown = model.get("unk_id", pieces.get(model.get("unk_token")))
        if self._unknown is None and model["type"] == "BPE":
            tokenizer.model.unk_token = None
        elif self._unknown is None:
            raise UsageError(
                f"{settings.vocabulary}: the tokenizer's unknown token is not in its vocabulary, "
                "so it would fail at the first strange character. Train it with one."
            )
        super().__init__(settings, tokenizer.get_vocab(), self._unknown)
        self._tokenizer = tokenizer
        self._skips = self._unknown is None and not model["byte_fallback"]
        self._alphabet = set("".join(pieces))
        self._is_skipped = functools.cache(self._lacks)

    def encode(self, text: str) -> tuple[list[int], str]:
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        ids = encoding.ids
        if self._skips:
            return ids, "".join(filter(self._is_skipped, text))
        if self._unknown not in ids:
            return ids, ""
        spans = zip(ids, encoding.offsets, strict=True)
        unknown = "".join(
            [text[start:stop] for id_, (start, stop) in spans if id_ == self._unknown]
        )
        return _replaced(ids, self._unknown, self._unknown_ids), unknown

    def _lacks(self, character: str) -> bool:
        """Whether the vocabulary lacks a character. BPE without an unknown token skips it."""
        normalizer, splitter = self._tokenizer.normalizer, self._tokenizer.pre_tokenizer
        text = normalizer.normalize_str(character) if normalizer else character
        if splitter:
            text = "".join(word for word, _ in splitter.pre_tokenize_str(text))
        return not self._alphabet.issuperset(text)


class _SentencePiece(Encoder):
    def __init__(self, settings: Text, model: Any) -> None:
        self._model = model
        self._unknown = model.unk_id()
        pieces = model.id_to_piece(list(range(model.get_piece_size())))
        super().__init__(settings, {piece: n for n, piece in enumerate(pieces)}, self._unknown)

    def encode(self, text: str) -> tuple[list[int], str]:
        ids = self._model.encode(text)
        if self._unknown not in ids:
            return ids, ""
        pieces = zip(ids, self._model.encode_as_pieces(text), strict=True)
        unknown = "".join([piece for id_, piece in pieces if id_ == self._unknown])
        return _replaced(ids, self._unknown, self._unknown_ids), unknown


def _char_bpe(tokenizers: Any, files: Mapping[str, bytes]) -> Any:
    lines = files[BPE_MERGES].decode().splitlines()
    merges = [tuple(line.split(" ")) for line in lines if not line.startswith("#version")]
    pair = tokenizers.CharBPETokenizer(json.loads(files[BPE_VOCABULARY]), merges, suffix=WORD_END)
    return tokenizers.Tokenizer.from_str(pair.to_str())


def _replaced(ids: list[int], old: int, new: list[int]) -> list[int]:
    return [result for id_ in ids for result in (new if id_ == old else [id_])]


def _import(name: str) -> Any:
    try:
        library = importlib.import_module(name)
    except ImportError:
        raise MissingExtraError("A subword vocabulary", "text") from None
    if name == "tokenizers" and not library.__version__.startswith("0."):
        purpose = f"A subword vocabulary cannot be read with tokenizers {library.__version__}, and"
        raise MissingExtraError(purpose, "text")
    return library
