"""Text files as editors and spreadsheets save them."""

import codecs
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from soundshard.core.errors import SoundshardError, UsageError, quoted

_MARKED = ("utf-32-le", "utf-32-be", "utf-8", "utf-16-le", "utf-16-be")  # the longer marks first
_LATIN = ["cp1252", "cp1250", "cp1254", "cp1257", "cp850", "iso8859-2", "mac-roman"]
_OTHER_SCRIPTS = [f"cp{number}" for number in (1251, 1253, 1255, 1256, 866, 874, 932, 949)]
_OTHER_SCRIPTS += ["big5hkscs", "euc_jis_2004", "gb18030", "koi8-r"]
_WHOLE_WORD = re.compile(rb"[\x80-\xff]{3}|[\x82\x83].[\x82\x83]")  # Italian's "è" is no Russian
_GARBLED_WORD = re.compile(rb"[A-Za-z][\x80-\x90\x93-\x95\xa1-\xac\xb3\xb9][a-z]|[a-z][\xc0-\xde]")
# What a code page's bytes seldom spell by chance. "HYVÄ…" would, after its capital.
_SIGN_OF_UTF8 = re.compile("(?<![A-Z])[\xa0-\u017f]|[\u2010-\u2026]|[^\0-\x7f\ufffd]{3}")
# Windows-1252 would also decode UTF-8, other scripts, and the accents of Mac Roman and DOS.
_NOT_WESTERN = re.compile(
    rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80|[\xc0-\xff]{5}|(?:[\xb0-\xff][\xa1-\xff]){3}"
    rb"|[a-z][\x82\x83\x87\x88\x8a\x8e\x9f]"
)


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

    codec, line = "", 1
    decoder = codecs.getincrementaldecoder("ascii")()
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    for block, ahead in itertools.pairwise(itertools.chain(blocks, [b"", b""])):
        if not codec and (encoding or not block.isascii() or 0 in block):
            codec = encoding_of(block + ahead.partition(b"\n")[0], encoding, kin)
            decoder = codecs.getincrementaldecoder(codec)()
            if not (encoding or codec.startswith("utf")):
                shown = codec.replace("cp125", "Windows-125")
                warnings.append(f"{name} is not UTF-8 and was read as {shown}; see --encoding.")
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(codec)
            raise refusal(before, f"the text is not valid {codec}") from None
        if codec == "cp1252" and not encoding and (odd := _NOT_WESTERN.search(block)):
            raise refusal(text[: odd.start()], "the text is neither UTF-8 nor Windows-1252")
        if "\0" in text:
            raise refusal(text.partition("\0")[0], "a NUL byte shows damage, or that it is no text")
        text = newlines.decode(text.lstrip("\ufeff") if line == 1 else text, final=not block)
        line += text.count("\n")
        yield text


def encoding_of(data: bytes, requested: str | None = None, kin: Callable[[], bytes] = bytes) -> str:
    """What a byte order mark says, or else the user, or else chardet."""
    codec = requested and _codec_name(requested)
    if marked := [name for name in _MARKED if data.startswith("\ufeff".encode(name))]:
        return marked[0]
    if codec in ("utf-16", "utf-32"):
        return _likeliest(data * 4, [f"{codec}-le", f"{codec}-be"])
    if 0 in data and not codec:
        return _likeliest(data * 4, ["utf-8", "utf-16-le", "utf-16-be"])  # it needs ten bytes
    if codec or _is_utf8(data):
        return codec or "utf-8"
    sample = data + kin()
    return _likeliest(sample, _LATIN + _OTHER_SCRIPTS if _WHOLE_WORD.search(sample) else _LATIN)


def _likeliest(sample: bytes, among: list[str]) -> str:
    """The first has a head start, or a lone "lunedì" would pass for Czech. "Ma³a" forfeits it."""
    import chardet

    ranked = chardet.detect_all(
        sample,
        max_bytes=2**20,
        include_encodings=among,
        ignore_threshold=True,
        compat_names=False,
        no_match_encoding=None,
        empty_input_encoding=None,
    )
    scores = dict.fromkeys(among, 0.0) | {it["encoding"]: it["confidence"] for it in ranked}
    if not _GARBLED_WORD.search(sample):
        scores[among[0]] += 0.035 if len(set(sample) - set(range(128))) > 1 else 0.1
    return max(among, key=scores.__getitem__)


def _is_utf8(data: bytes) -> bool:
    """Or one of its lines is: no other encoding would read a damaged or joined file rightly."""
    text = data.decode(errors="replace")
    signs = (len(_SIGN_OF_UTF8.findall(s)) > 2 * s.count("\ufffd") for s in text.split("\n"))
    return text.encode() == data or any(signs)


def _codec_name(encoding: str) -> str:
    try:
        b"a".decode(encoding, "ignore")  # refuses codecs such as hex too
        return codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise UsageError(
            f"--encoding {quoted(encoding)} is not a known encoding. "
            "Examples: utf-8, utf-16, cp1251, shift_jis, mac_roman."
        ) from None
