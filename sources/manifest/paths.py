"""Finds the files that a manifest's path cells name."""

import contextlib
import copy
import itertools
import os
import posixpath
import re
import urllib.parse
from collections.abc import Iterable, Sequence
from typing import Any

from soundshard import storage
from soundshard.core.drops import Drop, reject, rejected
from soundshard.core.errors import SoundshardError, printable, quoted
from soundshard.core.row import Row
from soundshard.core.unicode import nfc
from soundshard.sources.files import FileFinder
from soundshard.sources.manifest.table import AUDIO_NAME, as_text
from soundshard.storage import Entry

_AUDIO_FOLDERS = ("clips", "wavs", "audios", "audio")
_TABLE_FOLDERS = ("meta", "metadata", "manifests", "lists", "annotations", "labels")
_PLACEHOLDER = re.compile(r"(?:\$?\{|\$)\w*(?:root|dir|folder|path)\}?/", re.I)  # SpeechBrain's
_ABSOLUTE = ("/", "gs://", "s3://")
# What `clean_path` or `find` treats specially. A line feed stands for the start or end of a cell.
_NOT_PLAIN = ("\\", "./", "//", "\n\n", "\n{", "\n$", "\n~", "\n.")
_MOST_FILES_SEARCHED = 1_000_000


def path_in(cell: Any) -> str:
    """The clean path that a cell holds. Raises DropError if it holds none."""
    if type(cell) is not str:
        cell = cell.get("path", cell) if isinstance(cell, dict) else cell  # Hugging Face's audio
        if isinstance(cell, list | dict):
            raise reject("bad_row", "The path should be text that names one file.")
        cell = as_text(cell)
    if not (path := cell.strip()):
        raise reject("bad_row", "The row has no path. Add one or remove the row.")
    return clean_path(path)


def clean_path(cell: str) -> str:
    """One spelling for each path: forward slashes, no `./`, no `~`."""
    path = cell.replace("\\", "/")
    if path[0] in "{$" and (root := _PLACEHOLDER.match(path)):
        path = path[root.end() :] or path
    if "://" in path and (url := re.match(r"([A-Za-z][\w+.-]+)://(.*)", path, re.DOTALL)):
        scheme, rest = url[1].lower(), url[2]
        if scheme == "file":
            return posixpath.normpath("/" + urllib.parse.unquote(rest).partition("/")[2])
        if scheme in ("gs", "s3") and re.fullmatch(r"[a-z0-9][\w.-]{1,220}/.{1,1024}", rest, re.A):
            return f"{scheme}://{rest}"
        raise reject("bad_row", "Give a local path, gs://bucket/name or s3://bucket/name.")
    if path[0] == "~" and "\0" not in path:
        path = os.path.expanduser(path)
    return posixpath.normpath(path) if "./" in path or "//" in path else path


class PathResolver:
    """All of a manifest's relative paths start from one folder: the one that holds most of them."""

    def __init__(self, manifest: str, audio_root: str | None, finder: FileFinder | None = None):
        self._finder = finder or FileFinder()
        self._may_search_by_name = finder is None
        home = storage.absolute(audio_root) if audio_root else posixpath.dirname(manifest)
        self._home = home
        self._top = self._finder.top
        # The folders that paths may start from, in order, each with its name for messages.
        self.roots = {home: "--audio-root" if audio_root else "the manifest's folder"}
        if not audio_root and not self._top:
            self.roots.setdefault(os.getcwd(), "the working folder")
        self.roots |= {storage.join(home, name): f"the {name} folder" for name in _AUDIO_FOLDERS}
        is_in_table_folder = not audio_root and posixpath.basename(home).lower() in _TABLE_FOLDERS
        above = posixpath.dirname(home) if is_in_table_folder else home
        self._corpus = above
        self.roots.setdefault(above, "the folder above")
        self.roots.setdefault(storage.join(above, "audio"), "the audio folder")
        self.root = ""
        self._by_name: dict[str, Entry | None] = {}

    def settle(self, sample: Sequence[str]) -> None:
        """Choose the root by the first rows' paths."""
        paths = [path for path in sample if not path.startswith(_ABSOLUTE)]
        self._choose_root(paths)
        are_bare_names = paths and not any("/" in path for path in paths)
        if are_bare_names and not self.root and self._may_search_by_name:
            self._search_by_name(paths)
        self.list_ahead(sample)

    def list_ahead(self, paths: Iterable[str]) -> None:
        """Call `FileFinder.list_ahead` for clean paths, which may be relative."""
        if not self._by_name:
            self._finder.list_ahead(map(self.absolute, paths))

    def for_other_column(self, sample: Sequence[str]) -> "PathResolver":
        """A resolver that is settled on another column's paths. It tries this one's root first."""
        other = copy.copy(self)
        if self.root in self.roots:
            other.roots = {self.root: self.roots[self.root]} | self.roots
        other.root, other._by_name = "", {}
        other._may_search_by_name = bool(self._by_name)
        other.settle(list(filter(None, sample)))
        return other

    def _search_by_name(self, paths: Sequence[str]) -> None:
        """Many tables give bare names for files that lie in a folder for each fold or speaker."""
        found: dict[str, Entry | None] = {}  # None where several files have the name
        with contextlib.suppress(OSError, SoundshardError):  # then they are simply missing
            walk = storage.walk(self._corpus)
            for entry in itertools.islice(walk, _MOST_FILES_SEARCHED):
                if AUDIO_NAME.search(name := nfc(posixpath.basename(entry.path))):
                    for key in name, name.rpartition(".")[0]:
                        found[key] = None if key in found else entry
            known = sum(bool(found.get(nfc(name))) for name in paths)
            has_seen_all = next(walk, None) is None
            if 2 * known > len(paths) and has_seen_all:
                self._by_name, self.root = found, self._corpus

    def find(self, path: str, cell: str = "") -> Entry | None:
        """The file at a clean path. `cell` is the path as written, which may begin with a space."""
        if not path.startswith(_ABSOLUTE):
            if not self.root:
                self._choose_root([path])
            if self._by_name:
                return self._by_name.get(nfc(path))
            if cell[:1] == " " and (entry := self._finder.find(self.absolute(cell.rstrip()))):
                return entry
            root = self.root or self._home
            path = _join(root, path) if path[0] == "." or root == "/" else f"{root}/{path}"
        finder = self._finder
        return finder.find(path) or self._with_extension(path) or finder.find_padded(path)

    def are_plain(self, cells: Sequence[str]) -> bool:
        """Whether `find_plain` can take these cells: each is a local path that is clean already."""
        root = self.root or self._home
        if self._top or self._by_name or root == "/" or not storage.is_local(root):
            return False
        text = "\n".join(["", *cells, ""])
        has_root = self.root or text.count("\n/") == len(cells)
        return (
            bool(has_root)
            and not any(mark in text for mark in _NOT_PLAIN)
            and "".join([root, *cells]).isprintable()  # so it is valid Unicode
            and list(map(str.strip, cells)) == list(cells)
        )

    def find_plain(
        self, cells: Sequence[str]
    ) -> tuple[Iterable[str], list[str], list[tuple[int, str] | None]]:
        """For each cell its default id, its path, and the size and stamp of a file of that name."""
        paths = [cell if cell[0] == "/" else f"{self.root}/{cell}" for cell in cells]
        text = "\n".join(["", *cells])
        ids = cells if text.isascii() and "\n/" not in text else map(self.relative, cells)
        return ids, paths, storage.sizes_and_stamps(paths)

    def absolute(self, path: str) -> str:
        return path if path.startswith(_ABSOLUTE) else _join(self.root or self._home, path)

    def relative(self, path: str) -> str:
        """The path for a default id. It stays the same when the corpus moves."""
        if self._top or path.startswith(_ABSOLUTE):
            return nfc(self.absolute(path)).removeprefix(nfc(self._top or self._home) + "/")
        return path if path.isascii() else nfc(path)

    def attach(self, row: Row, path: str, entry: Entry | None) -> None:
        """Give a row the file that was found for a path, or a drop."""
        if entry:
            row.path, row.size, row.stamp = entry
        else:
            row.path, row.drop = self.absolute(path), self._missing(path)

    def _missing(self, path: str) -> Drop:
        if nfc(path) in self._by_name:
            return rejected("missing", f"Several files are called {quoted(path)}. Give its folder.")
        if re.match("[A-Za-z]:/", path):
            remedy = "It is on a Windows drive. Make the paths relative, and pass --audio-root."
        elif path.startswith(_ABSOLUTE):
            remedy = "Fix the path or remove the row."
        else:
            remedy = (
                f"Fix {quoted(path)}, or name the folder that paths start from with --audio-root. "
                "If cells say which folder, use them: --column 'path=fold{fold}/{file}'."
            )
        return rejected("missing", f"There is no such file. {remedy}")

    def note(self) -> str:
        """Where relative paths start, once that is known."""
        where = printable(self.root)
        if self._by_name:
            return f"files were found by their names below {where}."
        return where and f"relative paths start from {self.roots[self.root]}, {where}."

    def _choose_root(self, paths: Sequence[str]) -> None:
        most = 0
        for root in self.roots:
            if most == len(paths):
                break
            tried = [_join(root, path) for path in paths]
            self._finder.list_ahead(tried)
            found = sum(bool(self._finder.find(it) or self._with_extension(it)) for it in tried)
            if found > most:
                self.root, most = root, found

    def _with_extension(self, path: str) -> Entry | None:
        """The file for an absolute path that was written without its extension."""
        if AUDIO_NAME.search(path):
            return None
        completed = (self._finder.find(path + suffix) for suffix in (".wav", ".mp3", ".flac"))
        return next(filter(None, completed), None)


def _join(root: str, path: str) -> str:
    if path.startswith("../") and storage.is_local(root):  # from a link, .. leads elsewhere
        return posixpath.normpath(posixpath.join(os.path.realpath(root), path))
    while path.startswith("../") and root.count("/") > 2:
        root, path = posixpath.dirname(root), path[3:]
    return f"{root}/{path}" if root != "/" else root + path
