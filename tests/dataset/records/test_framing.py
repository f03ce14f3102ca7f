import gzip
import io
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from soundshard.dataset.records import framing
from soundshard.dataset.records.compression import Compressor, decompressed, sniff

COMPRESSIONS = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}
RECORDS = [b"", b"one", bytes(range(256)) * 3000, b"last"]


def framed(records):
    return b"".join(b"".join(framing.frame(data, framing.checksum(data))) for data in records)


def compressed(data, compression, cuts=(), is_dense=False):
    if compression == "none":
        return data
    pieces = []
    compressor = Compressor(pieces.append, compression, is_dense)
    for start, stop in zip([0, *cuts], [*cuts, len(data)], strict=True):
        compressor.write(data[start:stop])
    compressor.finish()
    return b"".join(pieces)


def read(data, compression="none"):
    return [f.data for f in framing.read_frames(decompressed(io.BytesIO(data), compression))]


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_tensorflow_and_we_read_each_others_files(tmp_path, compression):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    ours.write_bytes(compressed(framed(RECORDS), compression))
    with tf.io.TFRecordWriter(str(theirs), COMPRESSIONS[compression]) as writer:
        for record in RECORDS:
            writer.write(record)

    dataset = tf.data.TFRecordDataset(str(ours), COMPRESSIONS[compression])
    assert list(dataset.as_numpy_iterator()) == RECORDS
    assert read(theirs.read_bytes(), compression) == RECORDS
    assert sniff(theirs.read_bytes()[:12]) == sniff(ours.read_bytes()[:12]) == compression


@pytest.mark.parametrize(
    ("compression", "inflate"), [("gzip", gzip.decompress), ("zlib", zlib.decompress)]
)
def test_compressed_bytes_do_not_depend_on_how_the_input_is_cut(compression, inflate):
    data = np.random.default_rng(0).integers(0, 9, 900_000, np.uint8).tobytes()

    whole = compressed(data, compression)

    assert compressed(data, compression, [1, 70_000, 70_001, 800_000]) == whole
    assert inflate(whole) == data


@given(st.sampled_from(list(COMPRESSIONS)), st.data())
def test_a_file_cut_short_never_gives_wrong_records(compression, draws):
    records = [b"one", b"two" * 50]
    data = compressed(framed(records), compression)
    cut = draws.draw(
        st.integers(1, len(data) - 1).filter(lambda at: at != len(framed(records[:1])))
    )

    with pytest.raises(framing.DamagedRecordError, match=r"record \d at byte"):
        read(data[:cut], compression)


@given(st.integers(0, 137), st.integers(1, 255))
def test_any_changed_byte_is_found(position, change):
    data = bytearray(framed([b"first", b"x" * 101]))
    data[position] ^= change

    with pytest.raises(framing.DamagedRecordError, match=f"record {int(position >= 21)} at byte"):
        read(bytes(data))


@given(st.binary(min_size=1, max_size=200), st.sampled_from(list(COMPRESSIONS)))
def test_random_bytes_get_a_clear_error(data, compression):
    with pytest.raises(framing.DamagedRecordError):
        read(data, compression)


def test_an_absurd_length_allocates_nothing():
    length = struct.pack("<Q", 2**62)

    with pytest.raises(framing.DamagedRecordError, match="cut short"):
        read(length + struct.pack("<I", framing.checksum(length)) + b"data")


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_dense_input_loses_its_padding_and_tensorflow_reads_it(tmp_path, compression):
    noise = np.random.default_rng(0).bytes(200_000)
    records = [bytes(8192) + noise[start:] for start in (0, 3, 70_000, 70_000, 199_999)]
    data = framed(records)

    (tmp_path / "ours").write_bytes(packed := compressed(data, compression, is_dense=True))

    dataset = tf.data.TFRecordDataset(str(tmp_path / "ours"), COMPRESSIONS[compression])
    assert list(dataset.as_numpy_iterator()) == read(packed, compression) == records
    assert compressed(data, compression, [5, 40_000, 500_000], is_dense=True) == packed
    assert len(packed) < len(data) - 4 * 8192
