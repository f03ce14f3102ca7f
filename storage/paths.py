"""Paths and URLs as text. Nothing here touches a file."""

import os
import posixpath


def is_local(path: str) -> bool:
    return path.startswith("/") or "://" not in path


def absolute(path: str | os.PathLike[str]) -> str:
    """The form in which paths are kept and compared."""
    text = os.fspath(path)
    return os.path.abspath(os.path.expanduser(text)) if is_local(text) else text.rstrip("/")


def join(folder: str, *names: str) -> str:
    return posixpath.join(folder, *names)
