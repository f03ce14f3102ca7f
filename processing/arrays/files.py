"""Open an array file. A damaged file rejects its row, and a storage failure stops the run."""

import contextlib
import errno
import io
from collections.abc import Iterator
from typing import BinaryIO

from soundshard import storage
from soundshard.core.drops import DropError, reject
from soundshard.core.errors import SoundshardError, quoted


@contextlib.contextmanager
def open_array_file(path: str, data: bytes | None) -> Iterator[BinaryIO]:
    try:
        file = storage.reader(path) if data is None else io.BytesIO(data)
    except FileNotFoundError:
        raise reject("missing", "The file is not there. Restore it.") from None
    except OSError as error:
        raise reject("unreadable", f"The file cannot be opened: {error.strerror}.") from None
    with file:
        try:
            yield file
        except (DropError, SoundshardError, MemoryError):
            raise
        except Exception as error:  # zipfile, NumPy and pickle raise almost anything on bad bytes
            # A damaged zip can ask for a seek to before the file's start, which is EINVAL.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise storage.StorageError(f"Cannot read {path}: {error.strerror}.") from None
            raise damaged(f"reading it gave {quoted(str(error) or type(error).__name__)}") from None


def damaged(cause: str) -> DropError:
    return reject("corrupt", f"The array file is damaged: {cause}. Save it again.")


def require_within(size: int, limit: int) -> None:
    if size > limit:
        raise reject(
            "too_large",
            f"The arrays take {size:,} bytes, more than the limit of {limit:,}. "
            "If that is right, raise limits.clip_bytes.",
        )
