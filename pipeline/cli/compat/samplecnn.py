"""`soundshard compat samplecnn`, which replaces SampleCNN's build_dataset.py."""

import argparse
import posixpath
from typing import TYPE_CHECKING

from soundshard.pipeline.cli.compat.script import (
    ALLOW_REJECTS,
    ALLOW_UNUSED_FILES,
    Parser,
    Script,
    order_flags,
    set_flags,
)

if TYPE_CHECKING:
    from soundshard.pipeline.request import Request

_SOURCE_KINDS = {"mtt": "magnatagatune", "scd": "speech-commands", "dcs": "dcase2017"}

_parser = Parser("samplecnn", "MagnaTagATune, Speech Commands or DCASE 2017 to raw segments.")
_add = _parser.add_argument
_add("dataset", choices=list(_SOURCE_KINDS))
_add(
    "--data-dir",
    default="./data",
    metavar="DIR",
    help="holds DATASET/raw, and gets DATASET/tfrecord (default: %(default)s)",
)


def _translate(flags: argparse.Namespace, user_request: "Request") -> list[str]:
    folder = posixpath.join(flags.data_dir, flags.dataset)
    return [
        f"{folder}/raw",
        *("-o", f"{folder}/tfrecord", "--recipe", f"samplecnn-{flags.dataset}"),
        *("--source-kind", _SOURCE_KINDS[flags.dataset]),
        *set_flags("audio.resampler=kaiser_best", "fit.short=stretch"),
        *order_flags(user_request, "--seed", "123"),
        *ALLOW_UNUSED_FILES,
        *ALLOW_REJECTS,
    ]


command = Script(_parser, _translate)
