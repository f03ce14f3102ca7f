"""Try single rows in a child process, where a file that crashes or hangs does no harm.

A build uses this to estimate its size from a sample, and to check again a row that failed before.
"""

import contextlib
import functools
import time
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from soundshard import storage
from soundshard.configs.recipe import Recipe
from soundshard.core.drops import Drop, DropError, rejected
from soundshard.core.errors import SoundshardError
from soundshard.core.row import Row
from soundshard.dataset.records.framing import OVERHEAD
from soundshard.pipeline import children

if TYPE_CHECKING:
    from soundshard.dataset.encoding.stages_with_encoder import StagesWithEncoder

CRASHED = "crashed"

# A row's time limit is this, plus the time that a very slow machine needs for a file of its size.
TIMEOUT_SECONDS = 120
_SLOWEST_BYTES_PER_SECOND = 10_000


class OutputSize(NamedTuple):
    """How much output one or more rows give, and how much processor time that takes."""

    records: float = 0
    bytes: float = 0
    seconds: float = 0  # of audio
    cpu_seconds: float = 0

    def plus(self, other: "OutputSize", times: float = 1) -> "OutputSize":
        return OutputSize(*(a + b * times for a, b in zip(self, other, strict=True)))


class SplitSettings(NamedTuple):
    """What the child needs in order to make one split's records."""

    recipe: Recipe
    label_map: dict[str, int]
    vocabulary: dict[str, bytes]
    files: storage.Storage
    # Whether a failure to encode rejects the row. Not with a user's step, which may mend the row.
    encode: bool


class Trial:
    """Makes the records of single rows in a child process, and reports only their size.

    The child starts when it is first needed, and again after a crash.
    """

    def __init__(self, settings: dict[str, SplitSettings]) -> None:
        self._settings = settings
        self._child: children.Child | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._child:
            self._stop_child()

    def run(self, row: Row, first_seconds: float | None = None) -> OutputSize | Drop:
        """The size of the row's records, or the reason why it has none.

        With `first_seconds`, only that much is decoded, and the result is scaled to the whole row.
        """
        if self._child is None:
            self._start_child()
        timeout = TIMEOUT_SECONDS + row.size // _SLOWEST_BYTES_PER_SECOND
        try:
            answer: OutputSize | Drop | Exception = self._ask((row, first_seconds), timeout)
        except TimeoutError:
            self._stop_child()
            return rejected(CRASHED, f"Reading it did not end in {timeout:,} s. Remove or mend it.")
        except ChildProcessError:
            cause = self._stop_child()
            return rejected(
                CRASHED, f"It crashed the process that read it ({cause}). Remove or mend it."
            )
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _start_child(self) -> None:
        """Wait until the child is ready, so that no file is blamed if it cannot start."""
        self._child = children.Child(_serve)
        try:
            self._ask(self._settings)
        except ChildProcessError:
            cause = self._stop_child()
            raise SoundshardError(f"A child process could not start ({cause}).") from None

    def _ask(self, question: object, timeout: float | None = None) -> Any:
        assert self._child
        connection = self._child.connection
        try:
            connection.send(question)
            if not connection.poll(timeout):
                raise TimeoutError
            return connection.recv()
        except (EOFError, ConnectionError):
            self._child.process.wait()
            raise ChildProcessError from None

    def _stop_child(self) -> str:
        """Returns how the child ended, in words."""
        assert self._child
        child, self._child = self._child, None
        return children.cause_of_death(child.stop())


def _serve(connection: Connection) -> None:
    """In the child: receive the settings, and then answer rows until the parent goes away."""
    from soundshard.dataset.encoding.stages_with_encoder import StagesWithEncoder

    @functools.cache
    def maker_for(split: str) -> StagesWithEncoder:
        recipe, label_map, vocabulary, files, _ = settings[split]
        storage.use(files)  # this process serves one build
        return StagesWithEncoder(recipe, label_map, vocabulary)

    with contextlib.suppress(EOFError, ConnectionError):
        settings: dict[str, SplitSettings] = connection.recv()
        connection.send("ready")
        while True:
            row, first_seconds = connection.recv()
            answer: OutputSize | Drop | Exception
            try:
                answer = _measure(maker_for(row.split), settings[row.split], row, first_seconds)
            except DropError as error:
                answer = error.drop
            except Exception as error:
                answer = error
            connection.send(answer)


def _measure(
    maker: "StagesWithEncoder", settings: SplitSettings, row: Row, first_seconds: float | None
) -> OutputSize:
    scale = _shorten(row, first_seconds) if first_seconds else 1
    started, total = time.process_time(), OutputSize()
    for clip in map(maker.extract_features, maker.pad_or_tile(maker.decode(row))):
        try:
            records = maker.encode(clip).records
        except DropError as error:
            if settings.encode and error.drop.outcome == "rejected":
                raise
            records = []
        for record, _ in records:
            total = total.plus(OutputSize(1, record.length + OVERHEAD, record.seconds))
    total = total._replace(cpu_seconds=time.process_time() - started)
    scaled = OutputSize().plus(total, times=scale)
    if scale == 1 or settings.recipe.fit.cuts:
        return scaled
    return scaled._replace(records=1)  # a row that is not cut gives one record, however long


def _shorten(row: Row, seconds: float) -> float:
    """Cut a row down to its first seconds. Returns how many times as long it was."""
    from soundshard.processing.audio.decode import claimed_seconds

    whole = row.duration or (claimed_seconds(row) or 0) - (row.offset or 0)
    if whole <= seconds:
        return 1
    row.offset, row.duration = row.offset or 0.0, seconds
    return whole / seconds
