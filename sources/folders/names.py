"""What the name of a file or folder says about it."""

import re

from soundshard.processing.arrays.containers import SUFFIXES
from soundshard.sources.manifest.table import SPLIT_WORDS

_AUDIO = re.compile(
    r"\.(wave?|flac|mp[234]|og[ga]|opus|m4[ab]|aac|we(bm|ba)|sph|nist|aif[fc]?|au|snd|caf|w64|rf64"
    r"|bwf|voc|wma|wv|ape|mpc|spx|amr|ac3|3gp|mk[av]|mov)"
)
is_archive = re.compile(
    r"(?i)\.(tar(\.(gz|bz2|xz|zst))?|t[gx]z|tbz2?|(zip|7z)(\.\d+)?|rar)$"
).search
is_table = re.compile(r"(?i)\.(csv|tsv|psv|jsonl?|ndjson|parquet)(\.gz)?$").search
is_split = re.compile(f"(?i){SPLIT_WORDS}").fullmatch
is_subset = re.compile(f"(?i)({SPLIT_WORDS})(-.+)?").fullmatch  # such as dev-clean
is_paperwork = re.compile(  # nobody expects a record from these
    r"(?i)((\w+[-_])?(readme|licen[cs]e)([-_]\w+)?|copying|notice|changelog|citation)(\.txt|\.rst)?"
    r"|.*\.md|thumbs\.db|desktop\.ini"
).fullmatch


def suffix(name: str) -> str:
    """The last suffix in lower case, with its dot."""
    return name[dot:].lower() if (dot := name.rfind(".")) > 0 else ""


def stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def is_audio(name: str) -> bool:
    return _AUDIO.fullmatch(suffix(name)) is not None


def is_array(name: str) -> bool:
    return suffix(name) in SUFFIXES


def is_text(name: str) -> bool:
    return suffix(name) == ".txt" and not is_paperwork(name)
