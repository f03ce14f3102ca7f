"""Settings of the whole process that builds in several threads need at the same time."""

import contextlib
import threading
from collections.abc import Callable, Iterator


class SharedSetting:
    """Wraps a context manager: the first thread enters it, and the last thread exits it.

    If each thread saved and restored the setting by itself, the last could restore another's value.
    """

    def __init__(self, apply: Callable[[], contextlib.AbstractContextManager[object]]) -> None:
        self._apply = apply
        self._applied = contextlib.ExitStack()
        self._users = 0
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._applied.enter_context(self._apply())
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._applied.close()
