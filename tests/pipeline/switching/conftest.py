import functools

import pytest

from tests.pipeline.switching.helpers import AUDAX, LAS_CORPORA, copy, soundshard

_LAS = f"compat las --feat_type mfcc --feat_dim 13 --subword_dir . {LAS_CORPORA}"
_LAS_PICKLES = "compat las --feat_dir features --allow-pickle"

# The reference folder, the commands that made its records with only their program changed, and
# where those commands write.
_RUNS = {
    "audax": (
        "audax",
        f"{AUDAX} --split_name train --files_per_record 3 --desired_duration 1 --clip_larger_files",
        f"{AUDAX} --split_name eval --files_per_record 7 --desired_duration 2.5",
        "out",
    ),
    "wav2vec2": (
        "wav2vec2",
        "compat wav2vec2 --data_dir LibriSpeech/train-clean-5 -d train-clean-5 -n 2",
        ".",
    ),
    "mtt": ("samplecnn-mtt", "compat samplecnn mtt --data-dir .", "mtt/tfrecord"),
    "scd": ("samplecnn-scd", "compat samplecnn scd --data-dir .", "scd/tfrecord"),
    "dcs": ("samplecnn-dcs", "compat samplecnn dcs --data-dir .", "dcs/tfrecord"),
    "las char": ("las", f"{_LAS} --unit char --save_dir out/", "out"),
    "las subword": ("las", _LAS, "data/tfrecord_mfcc_bpe_5k"),
    "las char pickles": ("las", f"{_LAS_PICKLES} --unit char --save_dir out", "out"),
    "las subword pickles": ("las", f"{_LAS_PICKLES} --save_dir out/", "out"),
    "voxforge": ("voxforge-ctc", "compat voxforge", "data"),
}


@pytest.fixture(scope="session")
def built(golden, tmp_path_factory):
    """Gives the output folder of one of the runs above, which is made when first asked for."""

    @functools.cache
    def build(name):
        reference, *commands, out = _RUNS[name]
        folder = copy(golden / reference / "input", tmp_path_factory.mktemp(reference))
        for command in commands:
            soundshard(folder, command)
        return folder / out

    return build
