"""What a run tells its user while it works. The summary alone goes to stdout."""

import sys
from dataclasses import dataclass

from soundshard.core.errors import printable


@dataclass(frozen=True)
class Console:
    """Prints progress and warnings to stderr, unless it is quiet."""

    quiet: bool = False

    def say(self, text: str) -> None:
        if not self.quiet:
            print(printable(text), file=sys.stderr, flush=True)
