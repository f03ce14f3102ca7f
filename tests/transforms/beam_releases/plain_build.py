"""A build in a user's own pipeline: plain_build.py SOURCE OUT [BEAM'S FLAGS]"""

import sys

# Before Beam, as its first import is what warns.
from soundshard.pipeline import (
    Decode,
    ExtractFeatures,
    PadOrTile,
    ReadCorpus,
    WriteDataset,
    prepare,
)

# isort: split
import apache_beam as beam

source, out, *flags = sys.argv[1:]
with (
    prepare(source, out, recipe="log-mel", seed=7, num_shards=3, quiet=True) as job,
    beam.Pipeline(argv=flags) as pipeline,
):
    clips = pipeline | ReadCorpus(job) | Decode(job) | PadOrTile(job) | ExtractFeatures(job)
    clips | WriteDataset(job)
