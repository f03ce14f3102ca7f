"""How each script's trainer finds, parses and batches records, in TensorFlow 2."""

import csv

import tensorflow as tf

from tests.pipeline.switching.helpers import flac

_STRING = tf.io.FixedLenFeature([], tf.string)


def _glob(pattern):
    return tf.io.gfile.glob(str(pattern))


def _parse(data, **spec):
    parsed = tf.io.parse_single_example(data, spec)
    return [
        tf.sparse.to_dense(parsed[key]) if isinstance(kind, tf.io.VarLenFeature) else parsed[key]
        for key, kind in spec.items()
    ]


def audax(shard_list, samples, classes, batch_size):
    """The trainer decodes with tensorflow-io; libsndfile stands in for it."""

    def parse(data):
        audio, label, duration = _parse(
            data,
            audio=_STRING,
            label=tf.io.VarLenFeature(tf.int64),
            duration=tf.io.FixedLenFeature([], tf.int64),
        )
        pcm = tf.numpy_function(lambda file: flac([file])[0], [audio], tf.int16)
        wave = tf.reshape(tf.cast(pcm, tf.float32) / 32768, [-1])
        start = (tf.size(wave) - samples) // 2
        return wave[start : start + samples], tf.reduce_sum(tf.one_hot(label, classes), 0), duration

    with open(shard_list, newline="") as file:
        paths = [row["files"] for row in csv.DictReader(file)]
    shards = tf.data.Dataset.from_tensor_slices(paths)
    data = shards.interleave(lambda path: tf.data.TFRecordDataset(path, "ZLIB"), block_length=32)
    return data.map(parse).batch(batch_size, drop_remainder=True)


def wav2vec2(folder, batch_size, samples=246_000, characters=256):
    def parse(data):
        speech, label = _parse(data, speech=_STRING, label=_STRING)
        speech, label = tf.io.parse_tensor(speech, tf.float32), tf.io.parse_tensor(label, tf.int32)
        return speech[:samples], label[:characters]

    data = tf.data.TFRecordDataset(_glob(folder / "*.tfrecord")).map(parse)
    return data.padded_batch(batch_size, ([samples], [characters]), (0.0, 0))


def samplecnn(folder, split, batch_size):
    def parse(data):
        if split == "test":
            steps = {"segments": tf.io.FixedLenSequenceFeature([], tf.string)}
            context, sequence = tf.io.parse_single_sequence_example(data, {"label": _STRING}, steps)
            audio, label = sequence["segments"], context["label"]
        else:
            audio, label = _parse(data, segment=_STRING, label=_STRING)
        label = tf.cast(tf.io.decode_raw(label, tf.uint8), tf.float32)
        return tf.io.decode_raw(audio, tf.float32)[..., None], label

    return (
        tf.data.TFRecordDataset(_glob(folder / f"{split}-*.tfrecord")).map(parse).batch(batch_size)
    )


def las(folder, training, feat_dim=13):
    """Padding to a bucket's boundary and to a fixed number of tokens is what sets the caps."""

    def parse(data):
        feat, shape, token = _parse(
            data,
            feat=tf.io.VarLenFeature(tf.float32),
            shape=tf.io.FixedLenFeature([3], tf.int64),
            token=tf.io.VarLenFeature(tf.int64),
        )
        return tf.reshape(feat, [shape[0], shape[1], 3]), token

    paths = _glob(folder / "train-*.tfrecord") if training else [str(folder / "dev-1.tfrecord")]
    shards = tf.data.Dataset.from_tensor_slices(paths)
    return (
        shards.interleave(tf.data.TFRecordDataset, cycle_length=16)
        .map(parse)
        .bucket_by_sequence_length(
            lambda feat, token: tf.shape(feat)[0],
            [639, 1062, 1275, 1377, 1449, 1506, 1563, 1710 if training else 3600],
            [96] + [48] * 8,
            padded_shapes=([None, feat_dim, 3], [219 if training else 227]),
            pad_to_bucket_boundary=True,
        )
    )


def voxforge(folder):
    def parse(data):
        return tuple(
            _parse(
                data,
                features=tf.io.VarLenFeature(tf.float32),
                targets=tf.io.VarLenFeature(tf.int64),
                seq_len=tf.io.VarLenFeature(tf.int64),
                original=_STRING,
            )
        )

    padding = (-1.1, tf.constant(-99, tf.int64), tf.constant(0, tf.int64), "")
    data = tf.data.TFRecordDataset(str(folder / "train_data_batched1.tfrecords")).map(parse)
    batches = data.padded_batch(2, ([None], [None], [None], []), padding)
    return batches.map(lambda x, *rest: (tf.reshape(x, [tf.shape(x)[0], -1, 26]), *rest))
