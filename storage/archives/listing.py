"""The members of an archive as its format reports them, and the reasons for refusing one."""

import bisect
import posixpath
import re
from typing import NamedTuple

from soundshard.core.errors import quoted

MOST_MEMBERS = 20_000_000  # English MLS has about half as many
DEEPEST_NESTING = 3  # of archives within archives
DEEPEST_FOLDERS = 100
LONGEST_NAME = 4096  # in characters, with its folders
GREATEST_GROWTH = 200
ALWAYS_ALLOWED_BYTES = 2**30

# How a member is read. KEPT is a text that the saved listing holds a copy of.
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


class NameEncodingError(Exception):
    """Its argument completes "The archive…", and gives the remedy."""


class RepeatedNameError(Exception):
    """Two different members have one name, which is its argument."""


class Member(NamedTuple):
    """Where one file lies in its archive."""

    method: int
    offset: int  # in a tar, of the data; in a zip, of the header; if kept, in the kept texts
    size: int
    packed_size: int = 0
    crc: int = 0


class Listing:
    """Collects an archive's members, and stops at the first one that is past a limit.

    Names are only keys of a dict. No file is created under one, so `../` can do no harm.
    """

    def __init__(self, most_bytes: int) -> None:
        self.members: dict[str, Member] = {}
        self.texts = bytearray()
        self.latest = ""
        self.repeats: list[tuple[str, Member, Member]] = []  # two members with one name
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
            self._put(name, member)
            self.latest = name

    def wants_text(self, name: str, size: int) -> bool:
        """Whether to keep a copy. Transcripts are read in any order, which is slow in a tar.gz."""
        fits = size <= _LARGEST_KEPT and len(self.texts) + size <= _MOST_KEPT
        return fits and _TEXT.search("/" + name) is not None

    def keep(self, name: str, text: bytes) -> None:
        self.add(name, Member(KEPT, len(self.texts), len(text)))
        self.texts += text

    def hard_link(self, name: str, target: str) -> None:
        if name := _clean(name):
            self._put(name, self.members.get(_clean(target), Member(BROKEN_LINK, 0, 0)))

    def symbolic_link(self, name: str, target: str) -> None:
        check_name(target)
        if name := _clean(name):
            target = posixpath.normpath(posixpath.join(posixpath.dirname(name), target))
            if self._links.setdefault(name, target) != target and not is_hidden(name):
                raise RepeatedNameError(name)

    def follow_links(self) -> None:
        """As on a disk, except that a link to anything outside the archive is a broken one."""
        targets = {name: self._resolve(target) for name, target in self._links.items()}
        for name, target in targets.items():
            if name in self.members and not is_hidden(name):
                raise RepeatedNameError(name)
            if target in self.members:
                self.members[name] = self.members[target]
        files = sorted(self.members) if targets else []
        most = min(MOST_MEMBERS, _LINKED_COPIES * (len(files) + len(targets)))
        for name, target in targets.items():
            leads_to_ancestor = target == "." or name.startswith(target + "/")
            if target in self.members or leads_to_ancestor:
                continue
            below = names_below(files, target)
            for file in below:
                self._put(_clean(name + file.removeprefix(target)), self.members[file])
            if not below:
                self.members[name] = Member(BROKEN_LINK, 0, 0)
            if len(self.members) > most:
                raise LimitError(f"has links that repeat its files over {_LINKED_COPIES} times")

    def _put(self, name: str, member: Member) -> None:
        earlier = self.members.get(name, member)
        if earlier != member and not is_hidden(name):
            self.repeats.append((name, earlier, member))
        self.members[name] = member

    def _resolve(self, path: str) -> str:
        """Replace each link on the path by its target."""
        for _ in range(_LINKS_IN_A_ROW):
            parts = path.split("/")
            if len(parts) > 2 * DEEPEST_FOLDERS:  # a loop of links
                break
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


def check_name(name: str) -> None:
    if len(name) > LONGEST_NAME:
        raise LimitError(f"has a name of over {LONGEST_NAME:,} characters, {quoted(name)}")
    if name.count("/") > DEEPEST_FOLDERS:
        raise LimitError(f"has a member more than {DEEPEST_FOLDERS} folders deep, {quoted(name)}")


def _clean(name: str) -> str:
    """The name as a relative path without `.` or `..`."""
    check_name(name)
    parts = name.partition("\0")[0].split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))
