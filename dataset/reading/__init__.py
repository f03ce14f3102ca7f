"""Read a published dataset: `load` for TensorFlow, `read` for everything else.

records, stored_records, shards    `read`: from views of records down to the bytes of a shard
batches, epoch, padding, mixing    `batches` and `mix`
loading, tf_*                      `load`
inspection                         what the command `inspect` shows, and in which order
display                            one record with its class names, also for the report
describe                           schemas and records as lines of text
"""

from soundshard.dataset.reading.loading import load
from soundshard.dataset.reading.mixing import mix
from soundshard.dataset.reading.records import Records, read

__all__ = ["Records", "load", "mix", "read"]
