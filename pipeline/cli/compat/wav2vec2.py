"""gsoc-wav2vec2's make_tfrecords.py."""

import argparse
import os
import posixpath
import re
from typing import TYPE_CHECKING

from soundshard.pipeline.cli.compat.script import (
    CARRY_ON,
    OTHER_FILES,
    Parser,
    Script,
    order,
    positive,
    settings,
    sharding,
)

if TYPE_CHECKING:
    from soundshard.pipeline.request import Request

_VOCABULARY = "vocab.json"

_parser = Parser("wav2vec2", "A LibriSpeech subset to normalised waves and character ids.")
_add = _parser.add_argument
_add(
    "--data_dir",
    default="../data/LibriSpeech/dev-clean",
    metavar="DIR",
    help="(default: %(default)s)",
)
_add(
    "-d",
    "--tfrecord_dir",
    default="dev-clean",
    metavar="DIR",
    help="the shards' folder, whose name is their prefix (default: %(default)s)",
)
_add("-n", "--num_shards", type=positive, default=1, metavar="N", help="(default: 1)")


def _translate(flags: argparse.Namespace, asked: "Request") -> list[str]:
    from soundshard import storage

    prefix = posixpath.basename(storage.absolute(flags.tfrecord_dir))
    split = re.sub(r"[^\w.+-]|^\W|^$", "_", prefix)[:60]
    overrides = ["shards.name=" + re.sub(r"[{}]", r"\g<0>\g<0>", prefix) + "-{index}.tfrecord"]
    if os.path.exists(_VOCABULARY):
        overrides.append(f"text.vocabulary={_VOCABULARY}")
    return [
        f"{split}={flags.data_dir}",
        *("-o", flags.tfrecord_dir, "--recipe", "wav2vec2", "--source-kind", "librispeech"),
        *settings(*overrides),
        *sharding(asked, "--num-shards", flags.num_shards),
        *order(asked, "--seed", "0"),  # the reader trains in stored order
        *OTHER_FILES,
        *CARRY_ON,  # the script passed over transcripts whose audio was not there
    ]


command = Script(_parser, _translate)
