"""Read a published dataset: `load` for TensorFlow, `read` for everything else."""

from soundshard.dataset.reading.loading import load
from soundshard.dataset.reading.mixing import mix
from soundshard.dataset.reading.records import Records, read

__all__ = ["Records", "load", "mix", "read"]
