"""The `soundshard build` command."""

from typing import TYPE_CHECKING

from soundshard.pipeline.cli.arguments import request_command

if TYPE_CHECKING:
    from soundshard.pipeline.request import Request


def _build(request: "Request") -> object:
    from soundshard.pipeline.building import run_request

    return run_request(request)


command = request_command(
    "build",
    """Build a dataset, or bring one up to date.

    A SOURCE is a manifest, a corpus folder or an archive. Write SPLIT=SOURCE to put all its rows
    in one split. If OUT already holds a dataset, only new and changed rows are decoded.""",
    _build,
)
