"""`soundshard compat las`, which replaces Listen-Attend-Spell's two preprocessing scripts.

Those are preprocess.py and create_tfrecord.py.
"""

import argparse
import posixpath
from typing import TYPE_CHECKING

from soundshard.core.errors import UsageError
from soundshard.pipeline.cli.compat.script import (
    ALLOW_UNUSED_FILES,
    Parser,
    Script,
    order_flags,
    positive,
    say,
    set_flags,
)

if TYPE_CHECKING:
    from soundshard.pipeline.request import Request

_CORPUS_FLAGS = {
    "train-100": "--train_100hr_corpus_dir",
    "train-360": "--train_360hr_corpus_dir",
    "train-500": "--train_500hr_corpus_dir",
    "dev": "--dev_data_dir",
    "test": "--test_data_dir",
}
_FEATURES_FOLDER = "data/features_mfcc_bpe_5k/"
_FEATURE_SIZE = 13


def _boolean(text: str) -> bool:
    if text.lower() in ("true", "t", "yes", "y", "1"):
        return True
    if text.lower() in ("false", "f", "no", "n", "0"):
        return False
    raise argparse.ArgumentTypeError("must be true or false")


_parser = Parser("las", "LibriSpeech or its features to Listen-Attend-Spell records.")
_add = _parser.add_argument
_add(
    "--unit",
    type=str.lower,
    choices=["subword", "char"],
    default="subword",
    help="(default: subword)",
)
_add(
    "--subword_dir",
    metavar="DIR",
    help="holds bpe-vocab.json and bpe-merges.txt (default: subword/)",
)
_add("--save_dir", metavar="DIR", help="(default: data/tfrecord_FEAT_TYPE_bpe_5k)")
_add(
    "--feat_dir",
    metavar="DIR",
    help=f"pickles, read if no corpus is named (default: {_FEATURES_FOLDER})",
)

_add = _parser.add_argument_group("from audio").add_argument
for _split, _flag in _CORPUS_FLAGS.items():
    _add(_flag, dest=_split, metavar="DIR")
_add("--feat_type", choices=["mfcc", "fbank"], default="mfcc", help="(default: mfcc)")
_add("--feat_dim", type=positive, metavar="N", help=f"(default: {_FEATURE_SIZE})")
_add("--frame_length", type=float, default=25, metavar="MS", help="(default: 25)")
_add("--frame_step", type=float, default=10, metavar="MS", help="(default: 10)")
_add("--cmvn", type=_boolean, default=True, metavar="BOOL", help="(default: true)")
_add("--sample_rate", type=positive, default=16_000, metavar="HZ", help="(default: 16000)")
_add("--augmentation", type=_boolean, default=False, metavar="BOOL", help="has no effect")


def _translate(flags: argparse.Namespace, user_request: "Request") -> list[str]:
    corpora = [f"{split}={path}" for split in _CORPUS_FLAGS if (path := getattr(flags, split))]
    source = (
        _from_audio(corpora, flags, user_request) if corpora else _from_pickles(flags, user_request)
    )
    out = flags.save_dir or f"data/tfrecord_{flags.feat_type}_bpe_5k"
    if not flags.save_dir:
        say(user_request, f"--save_dir defaults to {out}, which is where the trainer looks.")
    return [
        *source,
        *ALLOW_UNUSED_FILES,
        *("-o", out, "--recipe", "las"),
        *set_flags(*_tokens(flags, needs_vocabulary=bool(corpora))),
        *order_flags(user_request, "--seed", "0"),
        "--keep-splits",
    ]


def _from_pickles(flags: argparse.Namespace, user_request: "Request") -> list[str]:
    folder = flags.feat_dir or _FEATURES_FOLDER
    if not user_request.allow_pickle:
        raise UsageError(
            f"The features in {folder} are pickles, and loading one can run any code. If you trust "
            "them, add --allow-pickle. To start from audio, name the subsets with "
            f"{', '.join(_CORPUS_FLAGS.values())}."
        )
    return [folder, "--source-kind", "las-features"]


def _from_audio(
    corpora: list[str], flags: argparse.Namespace, user_request: "Request"
) -> list[str]:
    if flags.feat_dim is None:
        say(
            user_request,
            f"--feat_dim defaults to {_FEATURE_SIZE}, which run.sh trains with, and not 39.",
        )
    if flags.feat_dir:
        say(
            user_request,
            f"Features go straight into the records; nothing is saved in {flags.feat_dir}.",
        )
    if flags.augmentation:
        say(
            user_request, "--augmentation has no effect: augmented audio never reached the records."
        )
    size = "num_coefficients" if flags.feat_type == "mfcc" else "num_bins"
    needed = {
        f"features.kind=speechpy-{flags.feat_type}": flags.feat_type != "mfcc",
        f"features.{size}={flags.feat_dim or _FEATURE_SIZE}": True,
        f"features.window_ms={flags.frame_length:g}": flags.frame_length != 25,
        f"features.hop_ms={flags.frame_step:g}": flags.frame_step != 10,
        "features.cmvn=false": not flags.cmvn,
        f"audio.sample_rate={flags.sample_rate}": flags.sample_rate != 16_000,
    }
    overrides = [override for override, is_needed in needed.items() if is_needed]
    return [*corpora, "--source-kind", "librispeech", *set_flags(*overrides)]


def _tokens(flags: argparse.Namespace, needs_vocabulary: bool) -> list[str]:
    from soundshard import storage

    if flags.unit == "char":
        return []
    if not needs_vocabulary and not flags.subword_dir:
        return ["text.kind=subwords"]
    vocabulary = posixpath.join(flags.subword_dir or "subword", "bpe-vocab.json")
    if not storage.stat(storage.absolute(vocabulary)):
        raise UsageError(
            f"There is no {vocabulary}. Name its folder with --subword_dir, or pass --unit char."
        )
    return ["text.kind=subwords", f"text.vocabulary={vocabulary}"]


command = Script(_parser, _translate)
