"""The folder that an export writes to, and the proof of which files in it are the export's own.

An export writes its files into a hidden work folder, and moves them into place when all are
complete. If it is killed, the next export removes what is left. A name never proves that a file is
ours, because a user can choose any name. Only the content does:

- A file that is still being written starts with `_MARKER`, in place of its real first bytes.
- Before the real first bytes are put in, a receipt records the file's name, size and hash.
- A receipt starts with `_MARKER` too.

So at every moment, each file that we wrote either starts with the marker or matches a receipt.
"""

import contextlib
import io
import itertools
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, cast

import msgspec
import xxhash

from soundshard import storage
from soundshard.core.errors import SoundshardError, UsageError, quoted
from soundshard.dataset.model import stays_inside
from soundshard.storage.ahead import map_ahead

DATA, README = "data", "README.md"

_WORK = ".soundshard-export"  # hidden, so that no reader takes what is in it
_MARKER = b"soundshard export, unfinished\n"  # shorter than any exported file
_RECEIPT_SUFFIX = ".receipt"
_MOST_NAMED = 5


class _Written(msgspec.Struct):
    """What a receipt says about one file."""

    name: str  # its final path, relative to the destination
    size: int
    digest: str


class Destination:
    """Call `prepare`, then `create` for each file, and then `publish`."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._work = storage.join(folder, _WORK)
        # A new name for each run, so that nothing can be there yet.
        self._staging = storage.join(self._work, secrets.token_hex(8))
        self._written: dict[str, _Written] = {}  # by the path of the file's receipt

    def prepare(self) -> None:
        """Remove what an unfinished export left. Stop if other files are in the way."""
        if storage.stat(self._folder):
            raise UsageError(f"{self._folder} is not an empty folder. Name another with -o.")
        work_files = list(storage.walk(self._work, hidden=True))
        marked = [file.path for file in work_files if _starts_with_marker(file)]
        listed = [written for path in marked for written in _read_receipt(path)]
        complete = self._files_that_match(listed, work_files)
        ours = {*marked, *complete}

        # A kill can leave an empty file, which has no content to prove anything. It may stay.
        others = [file.path for file in work_files if file.size and file.path not in ours]
        if storage.stat(self._work):
            others.append(self._work)
        self._refuse(others)
        self._refuse(path for path in self._files_in_the_way() if path not in ours)

        storage.delete(complete)
        storage.delete(marked)  # last, since a rerun needs the receipts while the files exist
        if any(not path.startswith(f"{self._work}/") for path in complete):
            _remove_empty_folders(storage.join(self._folder, DATA))
        _remove_empty_folders(self._work)
        self._check_names_are_free()

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """Write the file that `publish` will give this name. Threads may call this."""
        receipt = self._new_receipt_path()
        with storage.create(storage.join(self._staging, name)) as file:
            writer = _MarkedWriter(file)
            yield cast(BinaryIO, writer)
            written = _Written(name, writer.tell(), writer.digest())
            _write_receipt(receipt, [written])
            writer.remove_marker()
        self._written[receipt] = written

    def publish(self) -> None:
        """Move all the files into place, and remove the work folder."""
        names = [written.name for written in self._written.values()]
        # One receipt for all files, so that a single deletion marks the export as finished.
        last_receipt = self._new_receipt_path()
        _write_receipt(last_receipt, list(self._written.values()))
        storage.delete(list(self._written))

        staged = {file.path for file in storage.walk(self._staging)}
        if any(storage.join(self._staging, name) not in staged for name in names):
            raise SoundshardError(
                f"Files vanished from {self._work}, perhaps because another export writes to the "
                "same folder. Run one export at a time."
            )
        self._refuse(self._files_in_the_way())
        self._check_names_are_free()

        # The README comes first. It lists every file, so `datasets` notices a missing one.
        self._move(README)
        data_names = [name for name in names if name != README]
        if data_names and storage.is_local(self._folder):
            os.rename(storage.join(self._staging, DATA), storage.join(self._folder, DATA))
        else:  # a store cannot rename a folder
            list(map_ahead(self._move, data_names))
        storage.delete([last_receipt])
        _remove_empty_folders(self._work)

    def _new_receipt_path(self) -> str:
        return storage.join(self._staging, secrets.token_hex(8) + _RECEIPT_SUFFIX)

    def _move(self, name: str) -> None:
        target = storage.join(self._folder, name)
        if storage.stat(target):
            self._refuse([target])
        storage.move(storage.join(self._staging, name), target)

    def _files_that_match(
        self, listed: Sequence[_Written], work_files: Sequence[storage.Entry]
    ) -> list[str]:
        """The files, in the work folder or in their final place, that a receipt describes."""
        sizes = {written.size for written in listed}
        digests = {written.digest for written in listed}
        found = [f.path for f in work_files if f.size in sizes and _digest(f.path) in digests]
        for name, size, digest in {msgspec.structs.astuple(written) for written in listed}:
            path = storage.join(self._folder, name)
            file = storage.stat(path)
            if file and file.size == size and _digest(path) == digest:
                found.append(path)
        return found

    def _files_in_the_way(self) -> Iterator[str]:
        """Every visible file, and hidden ones in `data/`. Others, such as `.git`, do no harm."""
        data = storage.join(self._folder, DATA)
        for file in storage.walk(self._folder):
            if not file.path.startswith(f"{data}/"):
                yield file.path
        for file in storage.walk(data, hidden=True):
            yield file.path

    def _check_names_are_free(self) -> None:
        """On a disk, a folder or a link can take a name that we need, without holding a file."""
        if not storage.is_local(self._folder):
            return
        readme, data = storage.join(self._folder, README), storage.join(self._folder, DATA)
        if os.path.lexists(readme):
            self._refuse([readme])
        if os.path.islink(data) or storage.children(data).folders:
            self._refuse([data])

    def _refuse(self, paths: Iterable[str]) -> None:
        """Stop if there are any of these paths."""
        first = list(itertools.islice(paths, _MOST_NAMED + 1))
        if not first:
            return
        names = [quoted(path.removeprefix(f"{self._folder}/")) for path in first[:_MOST_NAMED]]
        more = " and more" if len(first) > _MOST_NAMED else ""
        raise UsageError(
            f"{self._folder} is not an empty folder: it holds {', '.join(names)}{more}. "
            "Move that away, or name another folder with -o."
        )


class _MarkedWriter(io.RawIOBase):
    """Hashes what it is given and passes it on, but with the marker as the first bytes."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._real_start = b""
        self._size = 0
        self._hash = xxhash.xxh3_128()
        file.write(_MARKER)
        file.flush()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        held_back = len(_MARKER) - len(self._real_start)
        self._real_start += view[:held_back].tobytes()
        self._file.write(view[held_back:])
        self._hash.update(view)
        self._size += len(view)
        return len(view)

    def tell(self) -> int:
        return self._size

    def digest(self) -> str:
        return self._hash.hexdigest()

    def remove_marker(self) -> None:
        self._file.seek(0)  # this flushes the rest, so the file is whole before the marker goes
        self._file.write(self._real_start)


def _starts_with_marker(file: storage.Entry) -> bool:
    return file.size >= len(_MARKER) and storage.read(file.path, 0, len(_MARKER)) == _MARKER


def _write_receipt(path: str, files: list[_Written]) -> None:
    storage.write(path, _MARKER + msgspec.json.encode(files))


def _read_receipt(path: str) -> list[_Written]:
    """What a file that starts with the marker lists: nothing, unless it is a whole receipt."""
    if not path.endswith(_RECEIPT_SUFFIX):
        return []
    try:
        listed = msgspec.json.decode(storage.read(path, len(_MARKER)), type=list[_Written])
    except msgspec.MsgspecError:
        return []
    return [written for written in listed if stays_inside(written.name)]


def _digest(path: str) -> str:
    digest = xxhash.xxh3_128()
    with storage.reader(path) as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def _remove_empty_folders(top: str) -> None:
    if storage.is_local(top):
        for folder, _, _ in os.walk(top, topdown=False):
            with contextlib.suppress(OSError):  # it is not empty
                os.rmdir(folder)
