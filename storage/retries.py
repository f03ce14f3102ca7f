"""Decide which failed requests are repeated, and for how long.

The clients' own retries are not enough. botocore counts attempts rather than time, and does not
retry while the body of a reply is being read.
"""

import logging
import math
import os
import random
from collections.abc import Callable
from typing import TypeVar

import tenacity

from soundshard.core.errors import UsageError, quoted
from soundshard.storage.base import StorageError

PATIENCE_VARIABLE = "SOUNDSHARD_STORAGE_PATIENCE"
CONNECT_SECONDS = 10
SILENCE_SECONDS = 60
FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 10.0
_PATIENCE_SECONDS = 120.0
_RETRIES_BEFORE_WARNING = 5

_T = TypeVar("_T")
_log = logging.getLogger(__name__)
_backoff = tenacity.wait_exponential(FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS)
_jitter = random.SystemRandom()  # leaves the state of a seeded `random` alone


class TransientError(Exception):
    """The request may or may not have taken effect, and is worth repeating."""


class RefusalError(Exception):
    """The store understood the request and said no."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"HTTP {status}: {detail}".rstrip(": ."))
        self.status = status


def failure(status: int, detail: str) -> Exception:
    """The error for an HTTP status: a TransientError or a RefusalError."""
    refusal = RefusalError(status, " ".join(detail.split())[:300])
    is_transient = status in (408, 429) or (status >= 500 and status != 501)
    return TransientError(str(refusal)) if is_transient else refusal


def patiently(task: str, attempt: Callable[[], _T]) -> _T:
    """Repeat `attempt` with growing pauses, until it has kept failing for too long."""
    seconds = patience()
    try:
        return attempt()  # however long this takes, the clock starts when it fails
    except TransientError as error:
        if not seconds:
            raise outage(task, error) from None

    def warn(state: tenacity.RetryCallState) -> None:
        if state.outcome and state.attempt_number == _RETRIES_BEFORE_WARNING:
            cause = state.outcome.exception()
            _log.warning("Cannot %s yet (%s). Trying for up to %g s.", task, cause, seconds)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientError),
        stop=tenacity.stop_after_delay(seconds),
        wait=lambda state: _backoff(state) * _jitter.uniform(0.5, 1),
        before_sleep=warn,
        reraise=True,
    )
    try:
        return retrying(attempt)
    except TransientError as error:
        raise outage(task, error) from None


def outage(task: str, cause: object) -> StorageError:
    return StorageError(
        f"Cannot {task}: still failing after {patience():g} s ({cause}). Check the "
        f"network and the service, then run again. {PATIENCE_VARIABLE} sets the wait."
    )


def patience() -> float:
    """For how many seconds a failing request is repeated."""
    text = os.environ.get(PATIENCE_VARIABLE)
    if not text:
        return _PATIENCE_SECONDS
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise UsageError(f"{PATIENCE_VARIABLE} is {quoted(text)}. Give a number of seconds.")
    return seconds
