"""Read local shards with TensorFlow's own operations, and follow them while builds publish.

This does inside the graph what `dataset.following` does in Python, so that the pipeline can be
saved or sent elsewhere. An attempt looks the shard up in dataset.json, opens it, and looks it up
again. If both answers agree, the open file is the right one, and no build can change it any more.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from soundshard.dataset.history import VersionGoneError
from soundshard.dataset.model import DATASET
from soundshard.dataset.reading.shards import ShardFile

_COMPRESSION_TYPES = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}
_READ_BUFFER = 2**20
# Records pass the checks in blocks, because a function call for each record would be slow.
_BLOCK_BYTES, _BLOCK_RECORDS = 2**20, 256
_ATTEMPTS = 8  # one fails only if a build changes the shard's entry just as the shard is opened
_LONGEST_PATH = 2**13


def no_autograph(function: Callable[..., Any]) -> Any:
    """Skip AutoGraph. It takes a second, and we write no `if` on a tensor."""
    return tf.autograph.experimental.do_not_convert(function)


class _Found(NamedTuple):
    """What dataset.json says about a shard."""

    path: tf.Tensor
    entry: tf.Tensor  # the text after its hash, which changes when it leaves and comes back


class LocalShards:
    """Shards of one version of a dataset on a disk. Methods take a position in `files`."""

    def __init__(self, files: Sequence[ShardFile]) -> None:
        folder = files[0].folder
        self._folder = f"{folder}/".encode(errors="surrogateescape")
        self._gone = str(VersionGoneError(folder, files[0].version)).encode(errors="replace")
        # The path is repeated for each shard. TensorFlow would read a constant path only once.
        self._dataset_jsons = tf.constant([self._folder + DATASET.encode()] * len(files))
        self._hashes = tf.constant([f'"{file.shard.sha256}"' for file in files])
        self._compressions = tf.constant([_COMPRESSION_TYPES[f.split.compression] for f in files])
        self._counts = tf.constant([file.shard.records for file in files], tf.int64)
        self._block_sizes = tf.constant(list(map(_block_size, files)), tf.int64)
        self._find = tf.function(self._look_up, autograph=False)  # so that it is traced only once

    def records(self, number: tf.Tensor) -> tf.data.Dataset:
        """The shard's records. Take no more than it has, or the other attempts are made too."""
        once = tf.data.Dataset.from_tensors(number)
        blocks = once.repeat(_ATTEMPTS).flat_map(no_autograph(lambda n: self._attempt(n)))
        new_blocks = blocks.scan(tf.constant(0, tf.int64), no_autograph(_without_repeats))
        return new_blocks.unbatch().concatenate(
            once.flat_map(no_autograph(lambda n: self._raise_damage(n)))
        )

    def _attempt(self, number: tf.Tensor) -> tf.data.Dataset:
        """Blocks of records, each with its position. They end in silence at any fault."""
        before, size = self._find(number), self._block_sizes[number]
        # After an error, `ignore_errors` asks again. The range ends that, and skips a position.
        starts = tf.data.Dataset.range(0, self._counts[number], size)
        blocks = tf.data.Dataset.zip(starts, self._open(number, before).batch(size)).ignore_errors()

        def has_stayed(number: tf.Tensor) -> tf.data.Dataset:
            after = self._find(number)
            is_same = tf.equal(before.path, after.path) & tf.equal(before.entry, after.entry)
            return tf.data.Dataset.from_tensors(is_same).repeat()

        def is_sound(block: Any, expected_start: tf.Tensor, is_same: tf.Tensor) -> tf.Tensor:
            return is_same & tf.equal(block[0], expected_start)

        # A file is opened when its first record is read. The zip looks it up right after that.
        verdicts = tf.data.Dataset.from_tensors(number).flat_map(no_autograph(has_stayed))
        checked = tf.data.Dataset.zip(blocks, starts, verdicts).take_while(no_autograph(is_sound))
        return checked.map(no_autograph(lambda block, *_: block))

    def _raise_damage(self, number: tf.Tensor) -> tf.data.Dataset:
        """When all attempts have failed, read once more, only to raise TensorFlow's own error."""
        return self._open(number, self._find(number)).filter(no_autograph(lambda _: False))

    def _open(self, number: tf.Tensor, found: _Found) -> tf.data.Dataset:
        return tf.data.TFRecordDataset(found.path, self._compressions[number], _READ_BUFFER)

    def _look_up(self, number: tf.Tensor) -> _Found:
        """TensorFlow cannot parse JSON, so this relies on the order of the keys.

        A hash comes first in a split's shard, if the current version has it. Otherwise it comes
        first as a key of `kept_files`, which is followed by the path in the history.
        """
        text = tf.io.read_file(self._dataset_jsons[number])
        before, after = _partition(text, self._hashes[number])
        entry, _ = _partition(after, "}")
        is_current = tf.strings.regex_full_match(entry, r'\s*,\C*"records"\C*')
        is_kept = tf.strings.regex_full_match(entry, r'\s*:\C*"path"\C*')
        with tf.control_dependencies([tf.debugging.Assert(is_current | is_kept, [self._gone])]):
            start = tf.maximum(0, tf.strings.length(before) - _LONGEST_PATH)
            end_of_before = tf.strings.substr(before, start, _LONGEST_PATH)
            path = self._folder + _last_value("path", tf.where(is_kept, entry, end_of_before))

        def waiting_or_usual_path() -> tf.Tensor:
            waiting = _last_value("waiting", entry)
            pattern = re.sub(rb"[*?[\\]", rb"\\\g<0>", self._folder) + waiting
            is_there = tf.size(tf.io.matching_files(pattern)) > 0
            return tf.where(is_there, self._folder + waiting, path)

        is_waiting = tf.strings.regex_full_match(entry, r'\C*"waiting"\C*')
        return _Found(tf.cond(is_waiting, waiting_or_usual_path, lambda: path), entry)


def _block_size(file: ShardFile) -> int:
    fitting = _BLOCK_BYTES * file.shard.records // max(file.shard.bytes, 1)
    return max(1, min(fitting, _BLOCK_RECORDS))


def _without_repeats(given: tf.Tensor, block: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """Leave out the records that an earlier attempt gave. `given` counts those."""
    start, records = block
    return tf.maximum(given, start + tf.size(records, tf.int64)), records[given - start :]


def _partition(text: tf.Tensor, separator: tf.Tensor | str) -> tuple[tf.Tensor, tf.Tensor]:
    """The text before the first separator, and the text after it, which is empty without one."""
    parts = tf.raw_ops.StringSplitV2(input=[text], sep=separator, maxsplit=1).values
    return parts[0], tf.strings.reduce_join(parts[1:])


def _last_value(key: str, text: tf.Tensor) -> tf.Tensor:
    """The last string that has this key in a piece of JSON."""
    escaped = tf.strings.regex_replace(text, rf'^\C*"{key}":\s*"((?:[^"\\]|\\.)*)"\C*$', r"\1")
    return tf.strings.regex_replace(escaped, r"\\(.)", r"\1")
