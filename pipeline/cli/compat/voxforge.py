"""tf-record-padded-batch.py, which had no flags."""

import argparse
from typing import TYPE_CHECKING

from soundshard.pipeline.cli.compat.script import CARRY_ON, OTHER_FILES, Parser, Script, order

if TYPE_CHECKING:
    from soundshard.pipeline.request import Request

_parser = Parser("voxforge", "./Voxforge to MFCCs and CTC targets in ./data.")


def _translate(flags: argparse.Namespace, asked: "Request") -> list[str]:
    return [
        "train=Voxforge",
        *("-o", "data", "--recipe", "voxforge-ctc", "--source-kind", "voxforge"),
        *order(asked, "--seed", "0"),
        *OTHER_FILES,
        *CARRY_ON,  # the script never noticed a prompt whose audio was not there
    ]


command = Script(_parser, _translate)
