"""What character and subword vocabularies have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from soundshard.configs.text import Text
from soundshard.core.errors import UsageError, closest, quoted


class Encoder(ABC):
    def __init__(self, settings: Text, ids: Mapping[str, int], own_unknown: int | None) -> None:
        self._ids = ids
        self._source = settings.vocabulary or "the vocabulary"
        # The ids that stand for something outside the vocabulary: one, or none to drop it.
        self._stand_in: list[int] = []
        if settings.unknown not in ("auto", "drop"):
            self._stand_in = [self.require("unknown", settings.unknown)]
        elif settings.unknown == "auto" and own_unknown is not None:
            self._stand_in = [own_unknown]

    @abstractmethod
    def encode(self, text: str) -> tuple[list[int], str]:
        """The ids of normalised text, and the characters in it that the vocabulary lacks."""

    def require(self, key: str, symbol: str) -> int:
        """The id of the symbol that a recipe key names."""
        if symbol not in self._ids:
            raise UsageError(
                f"text.{key} is {quoted(symbol)}, which is not in {self._source} "
                f"({len(self._ids):,} symbols). Name one that is.{closest(symbol, self._ids)}"
            )
        return self._ids[symbol]
