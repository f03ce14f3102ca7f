"""soundshard plan"""

from typing import TYPE_CHECKING

from soundshard.pipeline.cli.arguments import request_command

if TYPE_CHECKING:
    from soundshard.pipeline.request import Request


def _plan(request: "Request") -> object:
    from soundshard.pipeline.planning import forecast

    return forecast(request)


command = request_command(
    "plan", "Estimate a build's size, shards and time, and write nothing.", _plan
)
