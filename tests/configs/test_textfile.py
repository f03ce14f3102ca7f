import pytest

from soundshard.configs.errors import SoundshardError
from soundshard.configs.textfile import decode_text

WESTERN = "Größe, „groß“, café, AÇÃO, 5 €\n"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_text_is_the_same_however_it_was_saved(encoding, ending):
    assert decode_text(WESTERN.replace("\n", ending).encode(encoding), "f") == WESTERN


@pytest.mark.parametrize("word", ["crème", "naïve", "mañana", "Núñez", "lunedì", "déjà vu"])
def test_a_word_of_windows_1252_is_not_taken_for_another_code_page(word):
    assert decode_text(f"a.wav,{word}".encode("cp1252"), "f") == f"a.wav,{word}"


def test_utf16_without_a_mark_is_recognised_in_chinese():
    text = "一个人在这里说话\n" * 3
    assert decode_text(text.encode("utf-16-le"), "f") == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("собака", "cp1251"),
        ("こんにちは", "shift_jis"),
        ("你好世界", "gbk"),
        ("café", "mac_roman"),
        ("café", "cp850"),
    ],
)
def test_other_encodings_are_refused_until_named(text, encoding):
    data = f"first\n{text}".encode(encoding)
    with pytest.raises(SoundshardError, match=r"f:2: .*--encoding"):
        decode_text(data, "f")
    assert decode_text(data, "f", encoding) == f"first\n{text}"


def test_damaged_utf8_is_not_taken_for_windows_1252():
    with pytest.raises(SoundshardError, match="f:2: "):
        decode_text("café\n".encode() + b"\xe9\n", "f")
