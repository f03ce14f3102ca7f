"""`soundshard compat voxforge`, which replaces tf-record-padded-batch.py. That had no flags."""

import argparse
from typing import TYPE_CHECKING

from soundshard.pipeline.cli.compat.script import (
    ALLOW_REJECTS,
    ALLOW_UNUSED_FILES,
    Parser,
    Script,
    order_flags,
)

if TYPE_CHECKING:
    from soundshard.pipeline.request import Request

_parser = Parser("voxforge", "./Voxforge to MFCCs and CTC targets in ./data.")


def _translate(flags: argparse.Namespace, user_request: "Request") -> list[str]:
    return [
        "train=Voxforge",
        *("-o", "data", "--recipe", "voxforge-ctc", "--source-kind", "voxforge"),
        *order_flags(user_request, "--seed", "0"),
        *ALLOW_UNUSED_FILES,
        *ALLOW_REJECTS,  # the script never noticed a prompt whose audio was not there
    ]


command = Script(_parser, _translate)
