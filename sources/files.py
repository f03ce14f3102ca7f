"""Finding the files that rows name, in either Unicode form and with few requests."""

import contextlib
import functools
import itertools
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator

import xxhash

from soundshard import storage
from soundshard.core.drops import rejected
from soundshard.core.row import Row
from soundshard.core.unicode import nfc
from soundshard.storage import Entry
from soundshard.storage.ahead import in_groups, map_ahead
from soundshard.storage.archives.names import possible_containers

_PAGE_ENTRIES = 1000  # what one request to an object store lists
_LISTINGS_BEFORE_WALKING = 4
_LISTINGS_AT_ONCE = 8
_BAD_NAME = rejected("bad_name", "The file's path is not valid UTF-8. Rename the file or folder.")


class FileFinder:
    """Finds files on any store. It remembers what it has listed, so keep one for a whole source."""

    def __init__(self, lists_buckets: bool = True) -> None:
        self.top = ""  # the folder that the user named, if this answers from its listing
        self._lists_buckets = lists_buckets  # or else asks for each object
        self._buckets: dict[str, _Bucket] = defaultdict(_Bucket)
        self._odd_spellings = functools.lru_cache(maxsize=2**16)(_odd_spellings)

    def find(self, path: str) -> Entry | None:
        """The file at an absolute path or URL. The entry's path is spelt as the store spells it."""
        try:
            entry = storage.stat(path) if path[:1] == "/" else self._exactly(path)
            return entry if entry or path.isascii() else self._exactly(self._respell(path))
        except PermissionError:
            return None

    def list_ahead(self, paths: Iterable[str]) -> None:
        """List these paths' folders on a store, several at a time. Then `find` need not wait.

        An archive counts as a folder.
        """
        if not self._lists_buckets:
            return
        paths_by_bucket = defaultdict(list)
        for path in paths:
            if not storage.is_local(path) and (bucket := _bucket_of(path)) != path:
                paths_by_bucket[bucket].append(path)
        for bucket, wanted in paths_by_bucket.items():
            with contextlib.suppress(PermissionError):  # `find` handles it for each path
                self._buckets[bucket].list_folders_of(wanted)

    def find_padded(self, path: str) -> Entry | None:
        """A local file whose name differs from this one only by spaces around it."""
        folder, name = posixpath.split(path)
        with contextlib.suppress(OSError):
            is_listable = storage.is_local(path) and "\0" not in path
            if is_listable and (odd := self._odd_spellings(folder).get(nfc(name).strip())):
                return self.find(f"{folder}/{odd}")
        return None

    def _exactly(self, path: str) -> Entry | None:
        if storage.is_local(path) or not self._lists_buckets:
            return storage.stat(path)
        bucket = _bucket_of(path)
        return None if bucket == path else self._buckets[bucket].find(path)

    def _respell(self, path: str) -> str:
        """The path in the Unicode forms that the store has.

        Each name is looked up alone, because a folder and its files often come from two systems.
        """
        names = path.split("/")
        if len(names) > 256 or "\0" in path:
            return path
        for index in range(1 if storage.is_local(path) else 3, len(names)):
            if not names[index].isascii():
                name = nfc(names[index])
                names[index] = self._odd_spellings("/".join(names[:index]) or "/").get(name, name)
        return "/".join(names)


def _bucket_of(url: str) -> str:
    return "/".join(url.split("/", 3)[:3])


def _odd_spellings(folder: str) -> dict[str, str]:
    """The names in a folder that are padded or not in composed form, by their plain form."""
    folders, files = storage.children(folder)
    names = map(posixpath.basename, [*folders, *(entry.path for entry in files)])
    return {plain: name for name in names if (plain := nfc(name).strip()) != name}


class _Bucket:
    """What is known of one bucket's objects.

    With a few large folders, it is cheapest to list each row's folder. With a folder for each clip,
    it is cheapest to walk the whole tree. We do not know which is the case, so we fetch one page of
    the walk for each folder that we list. That takes about twice the requests of the better way.
    """

    def __init__(self) -> None:
        self._objects: dict[int, str] = {}  # hashed and packed: half the memory of entries
        self._listed: set[str] = set()
        self._tree = ""  # the deepest folder that holds all those listed, with its final slash
        self._walk: Iterator[Entry] | None = None
        self._is_walked = False

    def find(self, path: str) -> Entry | None:
        if entry := self._recall(path):
            return entry
        self.list_folders_of([path])
        return self._recall(path)

    def list_folders_of(self, paths: Iterable[str]) -> None:
        """List the folders of these paths, except those whose files are known already."""
        one_path_each = {path[: path.rindex("/") + 1]: path for path in paths}
        # A generator, so that a folder is skipped if the walk has reached it in the meantime.
        unknown = (
            folder
            for folder, path in one_path_each.items()
            if not self._recall(path) and not self._is_known(folder)
        )
        for folders in in_groups(unknown, _LISTINGS_AT_ONCE):
            without_slashes = [folder[:-1] for folder in folders]
            listings = map_ahead(storage.children, without_slashes, _LISTINGS_AT_ONCE)
            for folder, listing in zip(folders, listings, strict=True):
                self._remember(listing.files)
                self._listed.add(folder)
                if not _is_in_archive(folder):
                    self._continue_walk(folder)

    def _is_known(self, folder: str) -> bool:
        # A walk does not look inside an archive.
        was_walked = self._is_walked and folder.startswith(self._tree)
        return folder in self._listed or (was_walked and not _is_in_archive(folder))

    def _recall(self, path: str) -> Entry | None:
        if not (packed := self._objects.get(_key(path)) or self._objects.get(_key(nfc(path)))):
            return None
        size, stamp, spelling = packed.split("\0", 2)
        return Entry(spelling or nfc(path), int(size), stamp)

    def _continue_walk(self, folder: str) -> None:
        """Fetch a page of the walk, after a folder has been listed."""
        shared = posixpath.commonprefix([self._tree or folder, folder])
        tree = shared[: shared.rindex("/") + 1]
        if tree != self._tree:
            self._tree, self._walk, self._is_walked = tree, None, False
        if len(self._listed) >= _LISTINGS_BEFORE_WALKING:
            self._walk = self._walk or storage.walk(tree[:-1], hidden=True)
            page = list(itertools.islice(self._walk, _PAGE_ENTRIES))
            self._remember(page)
            self._is_walked = len(page) < _PAGE_ENTRIES

    def _remember(self, entries: list[Entry]) -> None:
        for path, size, stamp in entries:
            composed = nfc(path)
            packed = f"{size}\0{stamp}\0{'' if path == composed else path}"
            self._objects[_key(path)] = packed
            if path != composed:
                self._objects.setdefault(_key(composed), packed)


def _is_in_archive(folder: str) -> bool:
    return bool(possible_containers(folder))


def _key(path: str) -> int:
    return xxhash.xxh3_128_intdigest(path.encode(errors="surrogatepass"))


def _escaped(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def reject_invalid_name(row: Row) -> Row:
    """Reject a row whose path is not Unicode. Its fields are escaped, so JSON can hold them."""
    if row.path.isascii() or _escaped(row.path) == row.path:
        return row
    for field in "id", "path", "origin", "split", "speaker":
        if text := getattr(row, field):
            setattr(row, field, _escaped(text))
    for file in (row.further_audio or {}).values():
        file.path = _escaped(file.path)
    row.labels, row.drop = tuple(map(_escaped, row.labels)), _BAD_NAME
    return row
