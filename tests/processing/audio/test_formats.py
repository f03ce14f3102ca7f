import csv
import struct
import subprocess
import sys

import av
import numpy as np
import pytest
import soundfile

from soundshard.core.errors import MissingExtraError
from tests.processing.audio import files
from tests.processing.audio.files import (
    RATE,
    by_ffmpeg,
    by_libsndfile,
    decoded,
    example,
    sound,
    verdict,
)

MP3_TOLERANCE = 5e-5
ID3 = b"ID3\x04\x00\x00\x00\x00\x01\x00" + bytes(128)
ID3V1 = b"TAG" + bytes(125)


@pytest.fixture
def without_av(monkeypatch):
    for kind in files.KINDS:
        example(kind)
    monkeypatch.setitem(sys.modules, "av", None)


def test_every_format_sample_gives_its_true_rate_channels_and_length(corpora, capfd):
    with open(corpora / "formats/expected.tsv", newline="") as table:
        rows = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert len(rows) == 72
    for row in rows:
        path = corpora / "formats" / row["path"]
        if row["expect"] == "reject":
            reason = "changing_format" if "midway" in row["note"] else "undecodable"
            assert verdict(path) == reason, path
            continue
        audio = decoded(path)
        assert audio.sample_rate == int(row["sample_rate"]), path
        assert audio.samples[0].size == int(row["channels"]), path
        assert abs(len(audio.samples) - int(row["frames"])) <= int(row["tolerance_frames"]), path
    assert capfd.readouterr() == ("", "")


def test_wav_sample_formats_are_scaled_as_libsndfile_scales_them(corpora):
    unread = ("36bit", "45bit", "53bit", "5S-64bit")
    paths = [p for p in corpora.glob("formats/scipy/*.wav") if not p.stem.endswith(unread)]
    assert len(paths) == 14
    for path in [*paths, *corpora.glob("formats/*/*.sph")]:
        assert np.array_equal(decoded(path).samples, soundfile.read(path, dtype="float32")[0]), path


def test_odd_flac_depths_are_scaled_to_full_range(corpora):
    path = corpora / "formats/flac-test-files/subset/37 - 20 bit per sample.flac"
    with av.open(path) as container:
        first = next(container.decode(audio=0)).to_ndarray().reshape(-1, 2)
    assert np.array_equal(decoded(path).samples[: len(first)], first / 2**31)


@pytest.mark.parametrize(
    "kind", [*files.LOSSLESS, "wav-piped", "aiff-piped", "au-piped", "caf-piped"]
)
def test_lossless_formats_give_back_every_sample(kind):
    assert np.array_equal(decoded(example(kind)).samples, sound(2 * RATE, 2) / 32768)


@pytest.mark.parametrize("kind", ["vorbis", "opus", "mp3", "m4a"])
def test_lossy_formats_keep_time_and_channel_order(kind):
    error = decoded(example(kind)).samples[: 2 * RATE] - sound(2 * RATE, 2) / 32768
    assert error.std() < 0.03


def test_amr_has_160_samples_a_frame():
    audio = decoded(b"#!AMR\n" + (b"\x3c" + bytes(range(31))) * 50)
    assert (audio.sample_rate, audio.samples.shape) == (8000, (8000,))


def test_eight_planar_channels_stay_apart():
    samples = decoded(by_ffmpeg(sound(9000, 8), format="wv", codec="wavpack")).samples
    assert np.array_equal(samples, sound(9000, 8) / 32768)


def test_common_voice_needs_no_extra_and_agrees_with_libmpg123(corpora, without_av):
    paths = sorted(corpora.glob("common_voice/*/clips/*.mp3"))[::5]
    assert paths
    for path in paths:
        expected = soundfile.read(path, dtype="float32")[0].clip(-1, 1)
        np.testing.assert_allclose(decoded(path).samples, expected, atol=MP3_TOLERANCE, rtol=0)


@pytest.mark.parametrize("kind", ["m4a", "webm", "adts", "wavpack", "ogg-flac", "wma"])
def test_a_format_that_needs_av_names_the_extra(kind, without_av):
    with pytest.raises(MissingExtraError, match=r"needs the av extra"):
        decoded(example(kind))


def test_flac_of_an_odd_depth_names_the_extra(corpora, without_av):
    with pytest.raises(MissingExtraError, match="12-bit FLAC needs the av extra"):
        decoded(corpora / "formats/flac-test-files/subset/22 - 12 bit per sample.flac")


def test_garbage_and_cut_off_files_are_rejected_without_av(without_av):
    assert verdict(b"<html>404 Not Found</html>") == "undecodable"
    assert verdict(np.random.default_rng(0).bytes(100_000)) == "undecodable"
    assert verdict((sound(RATE) // 300).tobytes()) == "undecodable"
    assert verdict(example("m4a")[:5000]) == "truncated"


def test_common_formats_and_library_versions_import_nothing_heavy(tmp_path):
    for kind in ("wav", "flac", "mp3", "opus"):
        (tmp_path / kind).write_bytes(example(kind))
    script = """
import sys, pathlib
from soundshard.configs.recipe import Audio, Limits
from soundshard.processing.audio.decode import Row, decode, library_versions
for path in pathlib.Path(sys.argv[1]).iterdir():
    decode(Row("a", str(path), ""), Audio(sample_rate=8000), Limits())
print(library_versions()["av"], *{"av", "scipy", "miniaudio", "apache_beam"} & set(sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert output.split() == [av.__version__]


def test_the_name_of_a_file_plays_no_part(tmp_path):
    for name in ("SA1.WAV", "a.mp3", "a.raw", "a"):
        (tmp_path / name).write_bytes(example("sphere"))
        assert np.array_equal(decoded(tmp_path / name).pcm16, sound(2 * RATE, 2))


def test_a_playlist_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.aac").write_bytes(example("adts"))
    for text in (
        "ffconcat version 1.0\nfile a.aac\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\na.aac\n#EXT-X-ENDLIST\n",
    ):
        (tmp_path / "list.m4a").write_text(text)
        assert verdict(tmp_path / "list.m4a") == "undecodable"


@pytest.mark.parametrize("kind", ["wav", "flac", "flac-24", "mp3", "mp3-piped", "vorbis", "adts"])
def test_id3_tags_around_a_file_change_nothing(kind):
    tagged = decoded(ID3 + example(kind) + ID3V1)
    assert np.array_equal(tagged.samples, decoded(example(kind)).samples)


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000])
def test_a_wav_whose_size_was_never_set_is_whole(size):
    data = example("wav")
    assert len(decoded(data[:40] + struct.pack("<I", size) + data[44:]).samples) == 2 * RATE


@pytest.mark.parametrize("chunk", [b"JUNK\3\0\0\0abc\0", b"JUNK\3\0\0\0abc", b"LIST\0\0\0\0"])
def test_other_wav_chunks_are_not_taken_for_sound(chunk):
    data = example("wav")
    assert np.array_equal(decoded(data[:36] + chunk + data[36:] + chunk).pcm16, sound(2 * RATE, 2))


@pytest.mark.parametrize("kind", ["vorbis", "opus"])
def test_every_link_of_a_chained_ogg_is_decoded(kind):
    links = [example(kind), example(kind, frames=5000)]
    expected = np.concatenate([decoded(link).samples for link in links])
    assert len(expected) == 2 * RATE + 5000
    assert np.array_equal(decoded(b"".join(links)).samples, expected)


def test_joined_mp3_files_are_decoded_to_the_end():
    first, second = example("mp3"), example("mp3", frames=5000)
    expected = np.concatenate([decoded(first).samples, decoded(second).samples])
    assert np.array_equal(decoded(first + ID3V1 + ID3 + second).samples, expected)
    assert len(decoded(first + second).samples) >= len(expected)


def test_an_mp3_that_was_cut_out_of_a_stream_keeps_its_timing():
    data = example("mp3-piped")
    whole, rest = decoded(data).samples, decoded(data[3001:]).samples
    assert len(whole) * 0.7 < len(rest) < len(whole) * 0.8
    assert np.array_equal(rest[-RATE:], whole[-RATE:])


@pytest.mark.parametrize("kind", ["mp3", "mp3-piped", "mp2", "vorbis", "adts"])
@pytest.mark.parametrize(("rate", "channels"), [(24_000, 2), (RATE, 1)])
def test_a_stream_that_changes_format_midway_is_rejected(kind, rate, channels):
    other = files.KINDS[kind](sound(RATE, channels), rate)
    assert verdict(example(kind) + other + example(kind)) == "changing_format"


def test_a_flac_that_states_its_length_and_changes_rate_midway_is_rejected(corpora):
    data = (corpora / "formats/flac-test-files/uncommon/01 - changing samplerate.flac").read_bytes()
    assert verdict(files.flac_stating(200_000, data)) == "changing_format"


@pytest.mark.parametrize("format", ["WAV", "AIFF", "NIST", "OGG"])
def test_a_file_without_samples_is_empty(format):
    assert verdict(by_libsndfile(sound(0), format=format)) == "empty"
