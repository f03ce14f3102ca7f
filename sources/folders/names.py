"""What the name of a file says about its contents."""

import re

from soundshard.processing.arrays.containers import SUFFIXES as ARRAY_SUFFIXES
from soundshard.storage.archives import names as archive_names


def _suffixes(words: str) -> frozenset[str]:
    return frozenset(f".{word}" for word in words.split())


_AUDIO = _suffixes(
    "wav wave flac mp2 mp3 mp4 ogg oga opus m4a m4b aac webm weba sph nist aif aiff aifc au snd "
    "caf w64 rf64 bwf voc wma wv ape mpc spx amr ac3 3gp mka mkv mov"
)
_DOCUMENTS = _suffixes("md rst pdf doc docx odt rtf htm html css bib cff log")
_PICTURES = _suffixes("png jpg jpeg gif svg bmp webp ico tif tiff")
_PROGRAMS = _suffixes("py pyc ipynb sh bat pl js m r")
_CHECKSUMS = _suffixes("md5 sha1 sha256 sha512 sfv sig asc crc")
_HARMLESS = _DOCUMENTS | _PICTURES | _PROGRAMS | _CHECKSUMS

_TABLE = re.compile(r"\.(csv|tsv|psv|jsonl?|ndjson|parquet)(\.gz)?$", re.IGNORECASE)
_PAPERWORK = re.compile(
    r"""
    ( (\w+[-_])? (readme|licen[cs]e) ([-_][\w-]+)?
    | copying | copyright | notice | changelog | changes | citation | authors | credits
    | attributions? | acknowledge?ments? | (md5|sha\d+)(sums?)? | checksums?
    ) (\.txt|\.rst)?
    | .*\.md | thumbs\.db | desktop\.ini
    """,
    re.IGNORECASE | re.VERBOSE,
)


def suffix(name: str) -> str:
    """The last suffix in lower case, with its dot."""
    dot = name.rfind(".")
    return name[dot:].lower() if dot > 0 else ""


def stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def is_audio(name: str) -> bool:
    return suffix(name) in _AUDIO


def is_array(name: str) -> bool:
    return suffix(name) in ARRAY_SUFFIXES


def is_archive(name: str) -> bool:
    """Whether it is an archive, or a piece of one."""
    return archive_names.is_archive(name)


def is_table(name: str) -> bool:
    return _TABLE.search(name) is not None


def is_text(name: str) -> bool:
    return suffix(name) == ".txt" and not is_paperwork(name)


def is_paperwork(name: str) -> bool:
    """Whether it is a README, a licence or the like, even if it is named like a transcript."""
    return _PAPERWORK.fullmatch(name) is not None


def is_harmless(name: str) -> bool:
    """Whether it is a kind of file that cannot change a record."""
    return suffix(name) in _HARMLESS or is_paperwork(name)
