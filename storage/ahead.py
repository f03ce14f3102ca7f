"""Hide a store's latency by asking for things before they are needed."""

import contextvars
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")


def map_ahead(
    function: Callable[[_In], _Out], items: Iterable[_In], ahead: int = 8
) -> Iterator[_Out]:
    """Like `map`, on threads, with at most `ahead` results in flight or waiting.

    The threads work for the caller's current `Storage`.
    """
    pending: deque[Future[_Out]] = deque()
    with ThreadPoolExecutor(ahead) as threads:
        for item in items:
            pending.append(threads.submit(contextvars.copy_context().run, function, item))
            if len(pending) == ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
