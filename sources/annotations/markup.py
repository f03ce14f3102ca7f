"""The spoken text of a subtitle, without its tags.

Only what a format defines as markup is removed. `x < y` and `{a, b}` are text.
"""

import html
import re
from typing import NamedTuple

_CLASSES = r"(?:\.[^\s.<>]++)*+"
_TAGS = rf"""
      <v{_CLASSES}[ \t]++(?P<voice>[^<>\n]*+)>
    | (?P<voice_end></v>)
    | (?P<word_time><(?:\d++:)?\d\d:\d\d[.,]\d++>)
    | (?P<line_break></?br\s*+/?>|\n)
    | (?P<reading_aid><r[tp]{_CLASSES}>)
    | (?P<reading_aid_end></(?:r[tp]|ruby)>)
    | </?(?:[ibuscv]|em|strong|ruby|rb|lang|font|span){_CLASSES}\s*+>
    | <lang{_CLASSES}\s++[\w-]++>
    | <(?:font|span|[ibus])\s++[\w-]++\s*+=[^<>]*+>
    | \{{\\[^{{}}]*+\}}                      # SubStation's codes, as for the place on the screen
    | \{{(?:y:[ibus,]++|c:\$[0-9a-f]++)\}}   # MicroDVD's codes
"""
_SRT_MARKUP = re.compile(_TAGS, re.VERBOSE | re.IGNORECASE)
# WebVTT tells a reader to pass over tags that it does not know.
_WEBVTT_MARKUP = re.compile(rf"{_TAGS} | </?[a-z][\w.-]*+>", re.VERBOSE | re.IGNORECASE)
_REFERENCE = re.compile(r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")


class Line(NamedTuple):
    """One line of a subtitle, as it is shown."""

    words: list[str]
    voices: set[str]
    has_word_times: bool


def shown_lines(payload: str, is_webvtt: bool) -> list[Line]:
    if not is_webvtt:
        payload = _without_srt_codes(payload)
    lines: list[Line] = []
    pieces: list[str] = []
    voices: set[str] = set()
    voice, position = "", 0
    has_word_times = is_reading_aid = False
    payload += "\n"
    for tag in (_WEBVTT_MARKUP if is_webvtt else _SRT_MARKUP).finditer(payload):
        piece, position = payload[position : tag.start()], tag.end()
        if not is_reading_aid:  # ruby text tells how to read the word before, and is not spoken
            pieces.append(piece)
            if voice and piece.strip():
                voices.add(voice)
        match tag.lastgroup:
            case "voice":
                voice = " ".join(_unescaped(tag["voice"]).split())
            case "voice_end":
                voice = ""
            case "word_time":
                has_word_times = True
            case "reading_aid" | "reading_aid_end":
                is_reading_aid = tag.lastgroup == "reading_aid"
            case "line_break":
                lines.append(Line(_unescaped("".join(pieces)).split(), voices, has_word_times))
                pieces, voices, has_word_times = [], set(), False
    return lines


def _without_srt_codes(payload: str) -> str:
    for letter in "ibu":  # SubRip allows braces for these tags. Alone, {b} is more likely a set
        if f"{{/{letter}}}" in payload:
            payload = payload.replace(f"{{{letter}}}", "").replace(f"{{/{letter}}}", "")
    if ":\\" in payload:  # a Windows path
        return payload
    # Converters from SubStation leave its codes for a line break and a space.
    return payload.replace("\\N", "\n").replace("\\h", " ")


def _unescaped(text: str) -> str:
    """Only references that end in a semicolon, since HTML would also change `cut&copy`."""
    return _REFERENCE.sub(lambda reference: html.unescape(reference[0]), text)
