"""What an archive holds, as each format reports it, and the ways in which it can be unfit."""

import bisect
import posixpath
import re
from typing import NamedTuple

MOST_MEMBERS = 20_000_000  # English MLS has about half as many
DEEPEST_NESTING = 3
GREATEST_GROWTH = 200
ALWAYS_ALLOWED_BYTES = 2**30

STORED, DEFLATED, KEPT, BROKEN_LINK = range(4)

_LINKS_IN_A_ROW = 40
_LINKED_COPIES = 10
_TEXT = re.compile(r"\.(txt|[ct]sv|jsonl?|lab|cls|stm|srt|vtt|wrd|phn)$|/[^./]+$", re.I)
_LARGEST_KEPT = 16 * 2**20
_MOST_KEPT = 256 * 2**20


class CutShortError(Exception):
    """The bytes end before the archive does."""


class CorruptError(Exception):
    """Its argument says what is wrong."""


class UnsupportedError(Exception):
    """Its argument completes "The archive…", and another program can unpack it."""


class LimitError(Exception):
    """Its argument completes "The archive…"."""


class Member(NamedTuple):
    method: int
    offset: int  # in a tar, of the data; in a zip, of the header; if kept, in the kept texts
    size: int
    packed_size: int = 0
    crc: int = 0


class Listing:
    """Names are only ever keys. No file is made under one, so none can lead anywhere."""

    def __init__(self, most_bytes: int) -> None:
        self.members: dict[str, Member] = {}
        self.texts = bytearray()
        self.latest = ""
        self._links: dict[str, str] = {}
        self._most_bytes = most_bytes
        self._bytes = 0
        self._count = 0

    def count(self, members: int = 1) -> None:
        self._count += members
        if self._count > MOST_MEMBERS:
            raise too_many()

    def check_size(self, size: int) -> None:
        if size > self._most_bytes:
            raise too_large(self._most_bytes)

    def add(self, name: str, member: Member) -> None:
        self._bytes += member.size
        self.check_size(self._bytes)
        if name := _clean(name):
            self.members[name], self.latest = member, name

    def wants_text(self, name: str, size: int) -> bool:
        """Layouts read transcripts in an order of their own, which would cost another pass."""
        fits = size <= _LARGEST_KEPT and len(self.texts) + size <= _MOST_KEPT
        return fits and _TEXT.search("/" + name) is not None

    def keep(self, name: str, text: bytes) -> None:
        self.add(name, Member(KEPT, len(self.texts), len(text)))
        self.texts += text

    def hard_link(self, name: str, target: str) -> None:
        if name := _clean(name):
            self.members[name] = self.members.get(_clean(target), Member(BROKEN_LINK, 0, 0))

    def symbolic_link(self, name: str, target: str) -> None:
        if name := _clean(name):
            self._links[name] = posixpath.normpath(posixpath.join(posixpath.dirname(name), target))

    def follow_links(self) -> None:
        """As on a disk, except that a link to anything outside the archive is a broken one."""
        targets = {name: self._resolve(target) for name, target in self._links.items()}
        self.members |= {n: self.members[to] for n, to in targets.items() if to in self.members}
        files = sorted(self.members) if targets else []
        most = min(MOST_MEMBERS, _LINKED_COPIES * (len(files) + len(targets)))
        for name, target in targets.items():
            if target in self.members or target == "." or name.startswith(target + "/"):
                continue
            below = names_below(files, target)
            self.members |= {name + file[len(target) :]: self.members[file] for file in below}
            if not below:
                self.members[name] = Member(BROKEN_LINK, 0, 0)
            if len(self.members) > most:
                raise LimitError(f"has links that repeat its files over {_LINKED_COPIES} times")

    def _resolve(self, path: str) -> str:
        for _ in range(_LINKS_IN_A_ROW):
            parts = path.split("/")
            starts = ("/".join(parts[: n + 1]) for n in range(len(parts)))
            link = next((start for start in starts if start in self._links), None)
            if link is None:
                break
            path = posixpath.normpath(self._links[link] + path[len(link) :])
        return path


def names_below(sorted_names: list[str], folder: str) -> list[str]:
    start = bisect.bisect_left(sorted_names, folder + "/")
    end = bisect.bisect_left(sorted_names, folder + "0")  # the character after the slash
    return sorted_names[start:end]


def is_hidden(name: str) -> bool:
    return "/." in "/" + name or "__MACOSX/" in name


def too_many() -> LimitError:
    return LimitError(f"has more than {MOST_MEMBERS:,} members")


def too_large(most_bytes: int) -> LimitError:
    return LimitError(
        f"unpacks to more than {most_bytes:,} bytes (the limit is {GREATEST_GROWTH} times the "
        "download's size, or 1 GiB)"
    )


def _clean(name: str) -> str:
    parts = name.partition("\0")[0].split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))
