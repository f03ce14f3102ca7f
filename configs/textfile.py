"""Text files as editors and spreadsheets save them."""

import codecs
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from soundshard.configs.errors import SoundshardError, UsageError, quoted

_MARKED = ("utf-32-le", "utf-32-be", "utf-8", "utf-16-le", "utf-16-be")  # the longer marks first
_CODE_PAGES = [f"cp{number}" for number in (*range(1250, 1258), 850, 866, 874, 932, 949)]
_CODE_PAGES += ["big5", "euc-jp", "gb18030", "iso8859-2", "koi8-r", "mac-roman"]
_WORD = re.compile(rb"[\x40-\xff]+")  # with the second bytes of Shift JIS and its like
# The accents of UTF-8, Mac Roman and DOS, which Windows-1252 would decode without complaint.
_NOT_WESTERN = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80|[a-z][\x82\x83\x87\x88\x8a\x8e\x9f]")
_ENOUGH_BYTES = 40  # beyond ASCII. On fewer, chardet takes "crème" for Czech


def decode_text(data: bytes, name: str, encoding: str | None = None) -> str:
    """The text of the file called `name`, with every line ending as a line feed."""
    return "".join(decode_blocks([data], name, encoding, []))


def decode_blocks(
    blocks: Iterable[bytes],
    name: str,
    encoding: str | None,
    warnings: list[str],
    kin: Callable[[], bytes] = bytes,
) -> Iterator[str]:
    """As `decode_text`, piece by piece. `kin` gives text of the same origin to judge it with."""

    def refusal(before: str, cause: str) -> SoundshardError:
        number = line + len(re.findall("\r\n?|\n", before))
        return SoundshardError(
            f"{name}:{number}: {cause}. Save it as UTF-8, or name its encoding with --encoding."
        )

    first = next(blocks := iter(blocks), b"")
    codec, guess, line = stated_encoding(first, encoding), "", 1
    decoder = codecs.getincrementaldecoder(codec or "utf-8")()
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    for block in itertools.chain([first], blocks, [b""]):
        try:
            text = decoder.decode(data := block, final=not block)
        except UnicodeDecodeError as error:
            data, before = error.object, error.object[: error.start].decode(codec or "utf-8")
            valid = data.decode(errors="ignore").encode()
            if codec or 2 * _beyond_ascii(valid) > _beyond_ascii(data):  # damaged, not legacy
                raise refusal(before, f"the text is not valid {codec or 'utf-8'}") from None
            guess, is_sure = _code_page(data + b"\n" + kin())
            decoder = codecs.getincrementaldecoder(codec := guess)("replace")
            text, decoder.errors = decoder.decode(data, final=not block), "strict"
            if not is_sure or "\ufffd" in text:
                cause = f"the text is not UTF-8, and looks most like --encoding {guess}"
                raise refusal(before, cause) from None
            shown = guess.replace("cp125", "Windows-125")
            warnings.append(f"{name} is not UTF-8 and was read as {shown}; see --encoding.")
        if guess == "cp1252" and (odd := _NOT_WESTERN.search(data)):
            raise refusal(text[: odd.start()], "the text is neither UTF-8 nor Windows-1252")
        if "\0" in text:
            raise refusal(text.partition("\0")[0], "a NUL byte shows damage, or that it is no text")
        codec = codec or (None if text.isascii() else "utf-8")
        text = newlines.decode(text.lstrip("\ufeff") if line == 1 else text, final=not block)
        line += text.count("\n")
        yield text


def stated_encoding(start: bytes, requested: str | None = None) -> str | None:
    """The codec that a byte order mark calls for, or else the user, or else UTF-16's zeros."""
    try:
        b"a".decode(requested or "ascii", "ignore")  # refuses codecs such as hex too
    except (LookupError, ValueError):
        raise UsageError(
            f"--encoding {quoted(requested or '')} is not a known encoding. "
            "Examples: utf-8, utf-16, cp1251, shift_jis, mac_roman."
        ) from None
    if marked := [codec for codec in _MARKED if start.startswith("\ufeff".encode(codec))]:
        return marked[0]
    sample = start[:4096]
    wide = "utf-16" if sample.count(0) > max(1, len(sample) // 100) else None
    codec = codecs.lookup(requested).name if requested else wide
    if codec not in ("utf-16", "utf-32"):
        return codec
    # chardet misses Chinese without a mark, and a word or two in any script.
    texts = {f"{codec}-{end}": sample.decode(f"utf-16-{end}", "ignore") for end in ("le", "be")}
    return max(texts, key=lambda c: (texts[c].count("\n"), sum(map(str.isascii, texts[c]))))


def _code_page(data: bytes) -> tuple[str, bool]:
    """The likeliest, and whether to rely on it. Windows-1252 stands unless clearly beaten."""
    import chardet

    words = dict.fromkeys(w for w in _WORD.findall(data) if not w.strip(b"\xa0\x80").isascii())
    sample = b" ".join(words)
    if len(set(sample) - set(range(0x81))) < 2:
        return "cp1252", True
    ranked = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=_CODE_PAGES, compat_names=False
    )
    scores = {found["encoding"] or "cp1252": found["confidence"] for found in ranked}
    best, is_enough = max(scores, key=scores.__getitem__), _beyond_ascii(sample) >= _ENOUGH_BYTES
    to_beat = (1.2 if is_enough else 2) * scores.get("cp1252", 0) + 0.015
    is_western = scores[best] < to_beat and ("cp1252" in scores or not is_enough)
    if is_western or sample.decode(best, "replace") == sample.decode("cp1252", "replace"):
        return "cp1252", True
    return best, is_enough


def _beyond_ascii(data: bytes) -> int:
    return len(data) - len(data.decode("ascii", "ignore"))
