import io
import random

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from soundshard.core.drops import DropError
from tests.processing.audio import files
from tests.processing.audio.files import by_libsndfile, decoded, example, sound, verdict

REASONS = {None, "empty", "undecodable", "truncated", "changing_format", "non_finite", "too_large"}


def flipped(data, position, bit):
    return data[:position] + bytes([data[position] ^ 1 << bit]) + data[position + 1 :]


@pytest.mark.parametrize("kind", [*files.LOSSLESS, *files.LOSSY])
def test_a_cut_off_file_is_rejected_as_truncated(kind):
    data = example(kind)
    for share in (0.3, 0.5, 0.77, 0.99):
        assert verdict(data[: int(len(data) * share)]) == "truncated", share


@pytest.mark.parametrize("kind", ["wav", "sphere", "aiff", "flac", "flac-unstated", "mp3", "opus"])
def test_one_missing_byte_is_noticed(kind):
    assert verdict(example(kind)[:-1]) == "truncated"


def test_a_cut_between_frames_is_noticed():
    data = example("flac")
    assert verdict(data[: data.rindex(b"\xff\xf8\x75")]) == "truncated"


def test_an_ogg_file_that_ends_after_its_headers_is_truncated():
    data = example("vorbis")
    assert verdict(b"OggS".join(data.split(b"OggS")[:3])) == "truncated"


def test_an_mp3_that_ends_in_its_first_frame_is_truncated():
    assert verdict(example("mp3")[:80]) == "truncated"


@pytest.mark.parametrize("kind", ["flac", "flac-unstated", "mp3", "mp3-piped", "vorbis", "adts"])
def test_a_hole_in_a_file_is_rejected(kind):
    data = example(kind, frames=100_000)
    third = len(data) // 3
    assert verdict(data[:third] + bytes(third) + data[2 * third :]) == "undecodable"
    assert verdict(data[:third] + data[2 * third + 1 :]) in ("undecodable", "truncated")


def test_joined_flac_files_are_not_taken_for_the_first():
    assert verdict(example("flac") * 2) == "undecodable"


@pytest.mark.parametrize("kind", ["flac", "flac-24", "flac-unstated", "vorbis", "opus"])
def test_a_flipped_bit_never_changes_the_samples_of_a_checksummed_format(kind):
    data = example(kind, frames=14_000, channels=1)
    expected = decoded(data).samples
    choose = random.Random(0)
    for position in [*range(100), *choose.sample(range(len(data)), 200)]:
        damaged = flipped(data, position, choose.randrange(8))
        if verdict(damaged) is None:
            assert position < 100, "only metadata may go unchecked"
            assert np.array_equal(decoded(damaged).samples, expected)


def test_a_flac_file_is_passed_on_only_if_libflac_reads_it():
    data = example("flac", frames=5000, channels=1)
    passed = 0
    for position in range(90):
        for bit in range(8):
            damaged = flipped(data, position, bit)
            if verdict(damaged) is None and decoded(damaged).flac:
                passed += 1
                samples, _ = soundfile.read(io.BytesIO(damaged), dtype="int16")
                assert np.array_equal(samples, sound(5000))
    assert passed


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38])
@pytest.mark.parametrize("subtype", ["FLOAT", "DOUBLE"])
def test_non_finite_samples_are_rejected(value, subtype):
    samples = np.zeros((100, 2))
    samples[50, 1] = value
    assert verdict(by_libsndfile(samples, subtype=subtype), {"channels": "mono"}) == "non_finite"


def test_a_reject_gives_the_evidence_and_the_remedy():
    with pytest.raises(DropError, match=r"promises 128,044 bytes and 1,000 are there\. Fetch it"):
        decoded(example("wav")[:1000])


@given(st.binary(max_size=200))
def test_any_bytes_give_audio_or_a_reject(data):
    assert verdict(data) in REASONS


@settings(max_examples=600)
@given(
    kind=st.sampled_from(sorted(files.KINDS)),
    edits=st.lists(
        st.tuples(st.integers(0, 120) | st.integers(0, 4000), st.binary(min_size=1, max_size=4)),
        max_size=4,
    ),
    cut=st.none() | st.integers(0, 4000),
    offset=st.none() | st.just(0.01),
)
def test_any_damage_gives_audio_or_a_quiet_reject(capfd, kind, edits, cut, offset):
    data = bytearray(example(kind, frames=3000, channels=1))
    for position, replacement in edits:
        data[position : position + len(replacement)] = replacement
    reason = verdict(bytes(data[:cut]), {"channels": "mono", "sample_rate": 8000}, offset=offset)
    assert reason in REASONS | {"bad_range"}
    assert capfd.readouterr() == ("", "")
