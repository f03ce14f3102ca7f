"""Manifests and transcripts in legacy code pages are read rightly, or refused."""

import pytest

from soundshard.core.errors import SoundshardError
from tests.sources.corpora.helpers import make
from tests.sources.manifests.gathering import (
    fields,
    gather,
    refusal,
)
from tests.sources.manifests.helpers import opened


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


def test_a_turkish_word_is_not_published_as_icelandic(here):
    make(here, {"m.csv": "path,text\na.wav,ağaç\n".encode("cp1254")})
    assert '"a.wav,ağaç" with cp1254' in refusal("m.csv")
    assert fields(gather("m.csv", encoding="cp1254"), "text") == [("ağaç",)]


def test_the_text_files_of_a_manifest_are_judged_together(here):
    texts = ["да", "чайник тёплый", "дождь стучит по крыше", "мы считали лодки"]
    make(here, {f"{n}.txt": text.encode("cp1251") for n, text in zip("abcd", texts, strict=True)})
    make(here, {"m.csv": "path,text_filepath\n" + "".join(f"{n}.wav,{n}.txt\n" for n in "abcd")})
    assert fields(gather("m.csv"), "text") == [(text,) for text in texts]


def test_the_table_tells_the_encoding_that_was_chosen(here):
    content = "path;text\na.wav;дождь стучит по крыше и мы считали лодки\n"
    table = opened(here, content.encode("koi8-r"))
    assert (table.encoding[:4], table.delimiter) == ("koi8", ";")
    assert opened(here, content).encoding == ""
