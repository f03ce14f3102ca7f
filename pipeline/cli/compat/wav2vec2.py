"""`soundshard compat wav2vec2`, which replaces gsoc-wav2vec2's make_tfrecords.py."""

import argparse
import os
import posixpath
import re
from typing import TYPE_CHECKING

from soundshard.pipeline.cli.compat.script import (
    ALLOW_REJECTS,
    ALLOW_UNUSED_FILES,
    Parser,
    Script,
    order_flags,
    positive,
    set_flags,
    sharding_flags,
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


def _translate(flags: argparse.Namespace, user_request: "Request") -> list[str]:
    from soundshard import storage

    prefix = posixpath.basename(storage.absolute(flags.tfrecord_dir))
    split = re.sub(r"[^\w.+-]|^\W|^$", "_", prefix)[:60]
    escaped_prefix = prefix.replace("{", "{{").replace("}", "}}")
    overrides = [f"shards.name={escaped_prefix}-{{index}}.tfrecord"]
    if os.path.exists(_VOCABULARY):
        overrides.append(f"text.vocabulary={_VOCABULARY}")
    return [
        f"{split}={flags.data_dir}",
        *("-o", flags.tfrecord_dir, "--recipe", "wav2vec2", "--source-kind", "librispeech"),
        *set_flags(*overrides),
        *sharding_flags(user_request, "--num-shards", flags.num_shards),
        *order_flags(user_request, "--seed", "0"),  # the reader trains in stored order
        *ALLOW_UNUSED_FILES,
        *ALLOW_REJECTS,  # the script passed over transcripts whose audio was not there
    ]


command = Script(_parser, _translate)
