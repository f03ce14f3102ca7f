"""Beam's pipeline options, without the cost of parsing the flags again and again."""

from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions


class CachedOptions(PipelineOptions):
    """Options that make each view only once. All views share their values, so none gets stale.

    Beam asks for a view more than 200 times in one build, and builds a new parser every time.
    """

    def view_as(self, cls: type) -> Any:
        views = self.__dict__.setdefault("_views", {})  # Beam's `__setattr__` takes only options
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]

    def __getstate__(self) -> dict[str, Any]:
        """Leave the views out, because a copy has values of its own."""
        return {name: value for name, value in super().__getstate__().items() if name != "_views"}
