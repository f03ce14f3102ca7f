import pytest

from soundshard.core.errors import SoundshardError
from soundshard.core.textfile import decode_blocks, decode_text

WESTERN = "Größe, „groß“, café, AÇÃO, 5 €\n"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_text_is_the_same_however_it_was_saved(encoding, ending):
    assert decode_text(WESTERN.replace("\n", ending).encode(encoding), "f") == WESTERN


@pytest.mark.parametrize(
    "word", ["crème", "naïve", "mañana", "Núñez", "lunedì", "déjà vu", "„groß“", "ÅÄÖ", "è", "5 €"]
)
def test_a_word_of_windows_1252_is_not_taken_for_another_code_page(word):
    assert decode_text(f"a.wav,{word}".encode("cp1252"), "f") == f"a.wav,{word}"


@pytest.mark.parametrize("text", ["Non è qui\nÈ già così\nLa città è là\n", "HYVÄ…\nPäivää\n"])
def test_windows_1252_is_not_taken_for_cyrillic_or_for_damaged_utf8(text):
    assert decode_text(text.encode("cp1252"), "f") == text


@pytest.mark.parametrize("text", ["一个人在这里说话\n" * 3, "yes"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("named", [None, "utf-16"])
def test_utf16_without_a_mark_is_recognised(text, encoding, named):
    assert decode_text(text.encode(encoding), "f", named) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("собака", "cp1251"),
        ("дождь стучит по крыше", "koi8-r"),
        ("こんにちは", "shift_jis"),
        ("今日は雨が降っています。", "euc-jp"),
        ("你好世界", "gbk"),
        ("今天早上我們在這裡說話", "big5"),
        ("비가 내리고 있습니다", "euc-kr"),
        ("Mała łódka płynie przez jezioro.", "cp1250"),
        ("música", "cp850"),
        ("Bäume", "mac_roman"),
    ],
)
def test_other_code_pages_are_read_with_a_warning(text, encoding):
    data, warnings = f"first\n{text}".encode(encoding), []
    assert "".join(decode_blocks([data], "f", None, warnings)) == f"first\n{text}"
    assert decode_text(data, "f", encoding) == f"first\n{text}"
    assert ["f is not UTF-8" in warning for warning in warnings] == [True]


def test_a_word_that_windows_1252_would_garble_is_refused_until_its_encoding_is_named():
    data = "first\ncafé".encode("mac_roman")
    with pytest.raises(SoundshardError, match=r"f:2: .*--encoding"):
        decode_text(data, "f")
    assert decode_text(data, "f", "mac_roman") == "first\ncafé"


def test_damaged_utf8_is_not_taken_for_windows_1252():
    with pytest.raises(SoundshardError, match="f:2: "):
        decode_text("café\n".encode() + b"\xe9\n", "f")


@pytest.mark.parametrize(
    ("line", "encoding"), [("дождь стучит\n", "cp1251"), ("Mała łódka\n", "cp1250")]
)
def test_one_line_of_utf8_among_many_in_a_code_page_is_not_garbled(line, encoding):
    with pytest.raises(SoundshardError, match="f:2: "):
        decode_text(line.encode() + line.encode(encoding) * 20, "f")
