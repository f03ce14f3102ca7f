"""The stages of `load`'s tf.data pipeline."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from soundshard import storage
from soundshard.dataset.reading.options import pad_value
from soundshard.dataset.reading.shards import ShardFile, ShardPart
from soundshard.dataset.reading.tf_files import LocalShards, no_autograph
from soundshard.dataset.reading.tf_parse import Tensors

_SHARDS_AT_ONCE = 8

_Opener = Callable[[tf.Tensor], tf.data.Dataset]


def serialized(
    parts: Sequence[ShardPart], shuffle_buffer: int, seed: int | None
) -> tf.data.Dataset:
    """One epoch of unparsed records. Without a buffer they come in stored order."""
    if not parts:
        return tf.data.Dataset.from_tensor_slices(tf.constant([], tf.string))
    numbers = tf.data.Dataset.range(len(parts))
    files = [part.file for part in parts]
    is_local = storage.is_local(files[0].folder)
    open_shard = LocalShards(files).records if is_local else _open_in_python(files)
    open_part = no_autograph(_open_only_wanted(open_shard, parts))
    if shuffle_buffer:
        records = (
            numbers.shuffle(len(parts), seed)
            .interleave(open_part, _SHARDS_AT_ONCE, num_parallel_calls=tf.data.AUTOTUNE)
            .shuffle(shuffle_buffer, seed)
        )
    else:
        records = numbers.flat_map(open_part)
    total = sum(part.records for part in parts)
    return records.apply(tf.data.experimental.assert_cardinality(total))


def _open_in_python(files: Sequence[ShardFile]) -> _Opener:
    """Open shards with our own clients. TensorFlow lacks S3, and has its own settings for GCS."""

    settings = storage.current()  # TensorFlow's threads do not inherit it

    def generate(number: int) -> Iterator[bytes]:
        return (frame.data for frame in settings.iterate(files[number].frames()))

    def open_object(number: tf.Tensor) -> tf.data.Dataset:
        spec = tf.TensorSpec([], tf.string)
        return tf.data.Dataset.from_generator(generate, args=[number], output_signature=spec)

    return open_object


def _open_only_wanted(open_shard: _Opener, parts: Sequence[ShardPart]) -> _Opener:
    spans = tf.constant([(each.skip, len(each.wanted)) for each in parts], tf.int64)

    def open_span(number: tf.Tensor) -> tf.data.Dataset:
        return open_shard(number).skip(spans[number, 0]).take(spans[number, 1])

    if all(each.wanted.all() for each in parts):
        return open_span
    wanted = tf.constant(np.concatenate([each.wanted for each in parts]))
    starts = tf.constant([0, *itertools.accumulate(len(each.wanted) for each in parts)])

    def open_wanted(number: tf.Tensor) -> tf.data.Dataset:
        flags = tf.data.Dataset.from_tensor_slices(wanted[starts[number] : starts[number + 1]])
        flagged = tf.data.Dataset.zip(open_span(number), flags)
        return flagged.filter(no_autograph(lambda _, flag: flag)).map(
            no_autograph(lambda record, _: record)
        )

    return open_wanted


def mapped(records: tf.data.Dataset, function: Callable[[Any], Tensors]) -> tf.data.Dataset:
    return records.map(no_autograph(function), num_parallel_calls=tf.data.AUTOTUNE)


def batched(
    records: tf.data.Dataset,
    size: int,
    pad: Mapping[str, float | str],
    buckets: Mapping[str, Sequence[int]],
    drop_remainder: bool,
    shares: tuple[int, int, int] | None,
) -> tf.data.Dataset:
    """Padded batches.

    `shares` makes all workers give equally many batches. It holds three counts of records: this
    worker's, the smallest of any worker, and the largest.
    """
    own_keys = set(records.element_spec)
    records = mapped(records, _with_lengths)
    specs = records.element_spec
    values = {
        key: tf.constant(pad_value(key, pad.get(key), spec.dtype.name), spec.dtype)
        for key, spec in specs.items()
    }

    def batch(group: tf.data.Dataset) -> tf.data.Dataset:
        if all(spec.shape.is_fully_defined() for spec in specs.values()):
            return group.batch(size, drop_remainder)
        return group.padded_batch(size, padding_values=values, drop_remainder=drop_remainder)

    if buckets:
        bucket_of = no_autograph(lambda record: _bucket(record, buckets))
        batches = records.group_by_window(
            bucket_of, no_autograph(lambda _, group: batch(group)), size
        )
    else:
        batches = batch(records)
    if shares is None:
        return batches

    # A worker cannot see the others' buckets, so all use a count that any share can reach.
    own, fewest, most = shares
    groups = math.prod(len(bounds) + 1 for bounds in buckets.values())
    if drop_remainder:
        return batches.take(max(0, -(-(fewest - groups * (size - 1)) // size)))
    steps = min(fewest, (most + groups * (size - 1)) // size)
    if not buckets and -(-own // size) >= steps:
        return batches
    lengths = [key for key in specs if key not in own_keys]
    batches = _split_into_steps(batches, own, steps, size, groups, lengths)
    return batches if buckets else batches.apply(tf.data.experimental.assert_cardinality(steps))


def _split_into_steps(
    batches: tf.data.Dataset, records: int, steps: int, size: int, groups: int, lengths: list[str]
) -> tf.data.Dataset:
    """Give exactly `steps` batches, by splitting a batch whenever too few others can follow."""

    def count_pieces(left: tuple[tf.Tensor, ...], batch: Tensors) -> Any:
        count = _count(batch)
        records, steps = left[0] - count, left[1]
        groups = left[2] - tf.cast(count < size, tf.int64)  # a short batch is its bucket's last
        most_to_come = tf.minimum(records, (records + groups * (size - 1)) // size)
        pieces = tf.clip_by_value(steps - most_to_come, 1, count)
        return (records, steps - pieces, groups), (batch, pieces)

    def split(batch: Tensors, pieces: tf.Tensor) -> tf.data.Dataset:
        def piece(number: tf.Tensor) -> Tensors:
            start, stop = (_count(batch) * n // pieces for n in (number, number + 1))
            part = {key: value[start:stop] for key, value in batch.items()}
            for length in lengths:
                key = length.removesuffix("_length")
                part[key] = part[key][:, : tf.reduce_max(part[length])]
            return part

        return tf.data.Dataset.range(pieces).map(no_autograph(piece))

    left = tuple(tf.constant(number, tf.int64) for number in (records, steps, groups))
    return batches.scan(left, no_autograph(count_pieces)).flat_map(no_autograph(split))


def _count(batch: Tensors) -> tf.Tensor:
    return tf.shape(next(iter(batch.values())), tf.int64)[0]


def finished(records: tf.data.Dataset, is_share: bool) -> tf.data.Dataset:
    """Add prefetching. Let tf.distribute divide the records, unless `worker` has done so."""
    policies = tf.data.experimental.AutoShardPolicy
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = policies.OFF if is_share else policies.DATA
    return records.prefetch(tf.data.AUTOTUNE).with_options(options)


def _with_lengths(record: Tensors) -> Tensors:
    lengths = {
        f"{key}_length": tf.shape(value)[0]
        for key, value in record.items()
        if value.shape.rank and value.shape[0] is None
    }
    return lengths | record


def _bucket(record: Tensors, buckets: Mapping[str, Sequence[int]]) -> tf.Tensor:
    """With several keys, each combination of their buckets is a bucket."""
    number = tf.constant(0, tf.int64)
    for key, bounds in buckets.items():
        reached = tf.shape(record[key], tf.int64)[0] >= tf.constant(list(bounds), tf.int64)
        number = number * (len(bounds) + 1) + tf.math.count_nonzero(reached)
    return number
