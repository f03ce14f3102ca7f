"""Recognise the names of archives and of their pieces. The format is told from the bytes."""

import functools
import re
from collections.abc import Iterator

_SUFFIX = r"\.(?:tar(?:\.(?:gz|bz2|xz|zst|tar))?|tgz|tbz2?|txz|zip|7z|rar)"
_QUERY = r"(?:\?download=\w+)?"  # what wget keeps of a Zenodo address
_COUNTER = (
    rf"(?:{_SUFFIX}[._-]?(?:part[._-]?)?(?P<digits>\d+)|[._]part[._-]?(?P<letters>[a-z]{{2}}))"
)
_WHOLE = re.compile(rf"{_SUFFIX}{_QUERY}$", re.I)
_PIECE = re.compile(rf"{_COUNTER}{_QUERY}$", re.I)
_DISK = re.compile(rf"\.(z)(?:ip|\d\d+)({_QUERY})$", re.I)
_CONTAINER = re.compile(rf"(?:{_SUFFIX}|{_COUNTER}|\.parquet){_QUERY}(?=/)", re.I)


def is_archive(path: str) -> bool:
    """Whether the name is that of an archive, or of a piece of one."""
    return any(pattern.search(path) for pattern in (_WHOLE, _PIECE, _DISK))


def possible_containers(path: str) -> tuple[str, ...]:
    """The folders on a path that may be archives, innermost first."""
    return _possible_containers(path[: path.rfind("/") + 1])


@functools.lru_cache(maxsize=4096)
def _possible_containers(folder: str) -> tuple[str, ...]:
    return tuple(folder[: match.end()] for match in _CONTAINER.finditer(folder))[::-1]


def main_piece_names(path: str) -> list[str]:
    """Possible names of the piece that stands for the whole archive: its first, or its `.zip`."""
    if disk := _DISK.search(path):
        if _WHOLE.search(path):
            return [path]
        return [_disk(disk, "ip" if disk[1] == "z" else "IP")]  # .z01 belongs to .zip
    if piece := _PIECE.search(path):
        if piece["letters"]:
            return [_numbered(piece, 0)]
        return [_numbered(piece, 0), _numbered(piece, 1)]
    return [path]


def later_pieces(first: str) -> Iterator[str]:
    """The names that would follow a first piece, without end. None follow a whole archive."""
    if piece := _PIECE.search(first):
        number = int(piece["digits"] or 0)
        while True:
            number += 1
            yield _numbered(piece, number)


def earlier_disks(last: str) -> Iterator[str]:
    """The names that would come before the `.zip` of a multi-disk zip, without end."""
    if disk := _DISK.search(last):
        number = 0
        while True:
            number += 1
            yield _disk(disk, f"{number:02d}")


def _disk(disk: re.Match[str], ending: str) -> str:
    return disk.string[: disk.end(1)] + ending + disk[2]


def _numbered(piece: re.Match[str], number: int) -> str:
    if piece["digits"]:
        group, counter = "digits", str(number).zfill(len(piece["digits"]))
    else:
        group, counter = "letters", "".join(chr(ord("a") + n) for n in divmod(number, 26))
    return piece.string[: piece.start(group)] + counter + piece.string[piece.end(group) :]
