"""Put single rows through the stages in a child process, which a bad file is free to crash."""

import contextlib
import functools
import os
import pickle
import select
import subprocess
import time
from typing import Any, NamedTuple, Self

from soundshard import storage
from soundshard.configs.recipe import Recipe
from soundshard.core.drops import Drop, DropError, rejected
from soundshard.core.errors import SoundshardError
from soundshard.core.row import Row
from soundshard.dataset.records.framing import OVERHEAD
from soundshard.pipeline import children

CRASHED = "crashed"

# A decoder may also hang on a file. A slow machine gets through 10 kB in a second.
PATIENCE_SECONDS, _SLOWEST_BYTES_A_SECOND = 120, 10_000


class Yield(NamedTuple):
    """What one row or many give."""

    records: float = 0
    bytes: float = 0
    seconds: float = 0
    cpu_seconds: float = 0

    def plus(self, other: "Yield", times: float = 1) -> "Yield":
        return Yield(*(a + b * times for a, b in zip(self, other, strict=True)))


class Setting(NamedTuple):
    """What the child needs to set up one split's stages."""

    recipe: Recipe
    label_map: dict[str, int]
    vocabulary: dict[str, bytes]
    files: storage.Storage
    encode: bool  # not before a user's step, which may be what makes a row fit to encode


class Trial:
    """The child starts when it is first needed, and again after a crash."""

    def __init__(self, settings: dict[str, Setting]) -> None:
        self._settings = settings
        self._child: subprocess.Popen[bytes] | children.Fork | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def run(self, row: Row, first_seconds: float | None = None) -> Yield | Drop:
        """With `first_seconds`, only that much is decoded, and the rest is taken to be alike."""
        if self._child is None:
            may_fork = children.Fork.is_safe()
            self._child = children.Fork(serve) if may_fork else children.start_module(__name__)
            if self._ask(self._settings) is None:
                raise SoundshardError(f"A child process could not start ({self._stop()}).")
        limit = PATIENCE_SECONDS + row.size // _SLOWEST_BYTES_A_SECOND
        try:
            answer = self._ask((row, first_seconds), limit)
        except TimeoutError:
            self._stop()
            return rejected(CRASHED, f"Reading it did not end in {limit:,} s. Remove or mend it.")
        if answer is None:
            return rejected(
                CRASHED, f"It crashed the process that read it ({self._stop()}). Remove or mend it."
            )
        if isinstance(answer, Exception):
            raise answer
        result: Yield | Drop = answer
        return result

    def _ask(self, question: object, seconds: float | None = None) -> Any:
        assert self._child and self._child.stdin and self._child.stdout  # noqa: PT018
        try:
            pickle.dump(question, self._child.stdin)
            self._child.stdin.flush()
            if not select.select([self._child.stdout], [], [], seconds)[0]:
                raise TimeoutError
            return pickle.load(self._child.stdout)
        except (EOFError, BrokenPipeError):
            self._child.wait()
            return None

    def _stop(self) -> str:
        child, self._child = self._child, None
        if child is None:
            return ""
        child.kill()
        for pipe in filter(None, (child.stdin, child.stdout)):
            with contextlib.suppress(BrokenPipeError):
                pipe.close()
        return children.cause_of_death(child.wait())


def serve() -> None:
    from soundshard.dataset.encoding.record_maker import RecordMaker

    reading, writing = children.become_child()
    with open(reading, "rb") as questions, open(writing, "wb", buffering=0) as answers:
        settings: dict[str, Setting] = pickle.load(questions)
        pickle.dump(True, answers)

        @functools.cache
        def stages(split: str) -> RecordMaker:
            recipe, label_map, vocabulary, files, _ = settings[split]
            storage.use(files)  # this process serves one build
            return RecordMaker(recipe, label_map, vocabulary)

        with contextlib.suppress(EOFError, BrokenPipeError):
            while True:
                row, first_seconds = pickle.load(questions)
                answer: object
                try:
                    answer = _try(stages(row.split), settings[row.split], row, first_seconds)
                except DropError as error:
                    answer = error.drop
                except Exception as error:
                    answer = error
                pickle.dump(answer, answers)
    os._exit(0)


def _try(stages: Any, setting: Setting, row: Row, first_seconds: float | None) -> Yield:
    scale = _shorten(row, first_seconds) if first_seconds else 1
    started, total = time.process_time(), Yield()
    for clip in map(stages.extract_features, stages.pad_or_tile(stages.decode(row))):
        try:
            records = stages.encode(clip).records
        except DropError as error:
            if setting.encode and error.drop.outcome == "rejected":
                raise
            records = []
        for record, _ in records:
            total = total.plus(Yield(1, record.length + OVERHEAD, record.seconds))
    total = Yield().plus(total._replace(cpu_seconds=time.process_time() - started), scale)
    return total if setting.recipe.fit.cuts or scale == 1 else total._replace(records=1)


def _shorten(row: Row, seconds: float) -> float:
    """Cut a row down to its first seconds. Returns how many times as long it was."""
    from soundshard.processing.audio.decode import claimed_seconds

    whole = row.duration or (claimed_seconds(row) or 0) - (row.offset or 0)
    if whole <= seconds:
        return 1
    row.offset, row.duration = row.offset or 0.0, seconds
    return whole / seconds


if __name__ == "__main__":
    # Under its real name, so that the parent can unpickle what is defined here.
    from soundshard.pipeline.preparing import trial

    trial.serve()
