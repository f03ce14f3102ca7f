"""Files as recorders, pipes and scripts really leave them."""

import io
import re
import struct

import av
import numpy as np
import pytest
import soundfile
from scipy.io import wavfile

from soundshard.core.drops import DropError
from soundshard.processing.audio.formats.ogg import _checksum
from tests.processing.audio.files import decoded, example, verdict


def tone(hertz, seconds=1.0, rate=16_000):
    return np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate) / 2


def pitch(samples):
    return round(np.abs(np.fft.rfft(samples)).argmax() * 16_000 / len(samples), -1)


def wav(samples):
    wavfile.write(file := io.BytesIO(), 16_000, samples)
    return file.getvalue()


def with_data_size(data, size):
    return data[:40] + struct.pack("<I", size) + data[44:]


def by_ffmpeg(container, codec, seconds, rate=48_000):
    """A tone of 400 Hz times n + 1 in each second n that is listed."""
    with av.open(file := io.BytesIO(), "w", container) as output:
        track = output.add_stream(codec, rate, layout="mono")
        frames = [
            av.AudioFrame.from_ndarray(np.float32([tone(400 * (n + 1), 1, rate)]), "flt", "mono")
            for n in range(max(seconds) + 1)
        ]
        for n, frame in enumerate(frames):
            frame.sample_rate, frame.pts = rate, n * rate
        for packet in [p for frame in [*frames, None] for p in track.encode(frame)]:
            if max(0, int(packet.pts * packet.time_base)) in seconds:
                output.mux(packet)
    return file.getvalue()


PCM = np.int16(tone(400) * 32768)


@pytest.mark.parametrize("size", [2 * 10**9, 10**9, 2**30, 0x7FFF0000])
def test_a_round_placeholder_for_the_size_means_to_the_end(size):
    assert np.array_equal(decoded(with_data_size(wav(PCM), size)).pcm16, PCM)


def test_the_ffmpeg_option_that_is_advised_for_a_size_too_small_keeps_every_sample():
    data = with_data_size(wav(PCM), 8000)
    with pytest.raises(DropError) as refusal:
        decoded(data)
    options = dict([re.search(r"ffmpeg -(\w+) (\w+) -i", str(refusal.value)).groups()])
    with av.open(io.BytesIO(data), options=options) as file:
        copied = np.concatenate([frame.to_ndarray()[0] for frame in file.decode()])
    assert np.array_equal(copied, PCM)


def test_samples_past_the_stated_size_are_not_dropped_without_a_word():
    assert verdict(with_data_size(wav(PCM), 8000)) == "undecodable"
    assert verdict(wav(PCM) + bytes(4096)) is None


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64])
def test_sixteen_bit_values_in_another_type_are_rejected_until_normalised(dtype):
    data = wav(PCM.astype(dtype))
    assert verdict(data) == "undecodable"
    assert np.allclose(
        decoded(data, {"normalize": "peak", "peak": 0.5}).samples, tone(400), atol=1e-4
    )


def test_near_silence_in_24_bits_is_kept():
    soundfile.write(file := io.BytesIO(), tone(400) / 10**5, 16_000, "PCM_24", format="WAV")
    assert verdict(file.getvalue()) is None


def test_channels_that_cancel_are_rejected_until_one_is_chosen():
    data = wav(np.stack([PCM, -PCM], axis=1))
    assert verdict(data, {"channels": "mono"}) == "bad_channel"
    assert np.array_equal(decoded(data, {"channels": 0}).pcm16, PCM)


@pytest.mark.parametrize(
    ("container", "codec"), [("webm", "libopus"), ("matroska", "flac"), ("mp4", "aac")]
)
def test_sound_after_lost_packets_stays_where_its_timestamps_put_it(container, codec):
    samples = decoded(by_ffmpeg(container, codec, [0, 2, 3]), {"sample_rate": 16_000}).samples
    assert pitch(samples[36_000:44_000]) == 1200


def test_an_ogg_file_without_an_end_mark_is_read_as_far_as_it_goes():
    data = example("vorbis", frames=100_000)
    part = decoded(data[: data.rindex(b"OggS")]).samples
    assert len(part) > 50_000
    assert np.array_equal(part, decoded(data).samples[: len(part)])


@pytest.mark.parametrize(("container", "codec"), [("voc", "pcm_s16le"), ("ac3", "ac3")])
def test_voc_and_ac3_are_decoded(container, codec):
    data = by_ffmpeg(container, codec, [0])
    assert pitch(decoded(data, {"sample_rate": 16_000}).samples) == 400


def test_a_voc_file_that_is_cut_off_is_truncated():
    assert verdict(by_ffmpeg("voc", "pcm_s16le", [0])[:-100]) == "truncated"


def test_an_aiff_whose_sound_chunk_was_shortened_is_truncated():
    data = example("aiff")
    at = data.index(b"SSND") + 4
    size = int.from_bytes(data[at : at + 4]) - 4000
    assert verdict(data[:at] + size.to_bytes(4) + data[at + 4 : -4000]) == "truncated"


def test_an_opus_file_whose_last_page_states_too_few_samples_is_not_shortened():
    data = example("opus", frames=200_000)
    last = data.rindex(b"OggS")
    page = bytearray(data[last:])
    page[6:14], page[22:26] = (1000).to_bytes(8, "little"), bytes(4)
    page[22:26] = _checksum(bytes(page))
    assert verdict(data[:last] + page) == "undecodable"
