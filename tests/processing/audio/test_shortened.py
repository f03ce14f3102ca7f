"""SPHERE with Shorten's lossless mu-law, as the telephone corpora have it."""

import io
import sys

import numpy as np
import pytest
import soundfile

from soundshard.core.errors import MissingExtraError
from tests.processing.audio.files import decoded, verdict

RATE, BLOCK = 8000, 250
NATIVE = {"sample_rate": "native", "channels": "native"}
CODES = np.random.default_rng(0).integers(0, 256, (RATE, 2), np.uint8)


def rice(value, bits):
    return "0" * (value >> bits) + "1" + f"{value:032b}"[32 - bits :]


def shortened(codes, frames=RATE):
    """Each block holds the differences between the codes' ranks (Robinson 1994)."""
    ranks = np.where(codes >= 128, 255 - codes.astype(int), codes.astype(int) - 128)
    steps = np.diff(ranks, axis=0, prepend=0)
    bits = "".join(rice(8, 2) + rice(field, 8) for field in (8, 2, BLOCK, 0, 0, 0))
    for block in steps.reshape(-1, BLOCK, 2):
        for channel in block.T.tolist():
            folded = (2 * step if step >= 0 else -2 * step - 1 for step in channel)
            bits += rice(1, 2) + rice(6, 3) + "".join(rice(value, 7) for value in folded)
    bits += rice(4, 2)
    bits += "0" * (-len(bits) % 32)
    header = (
        f"NIST_1A\n   1024\nsample_count -i {frames}\nsample_rate -i {RATE}\nchannel_count -i 2\n"
        "sample_n_bytes -i 1\nsample_byte_format -s1 1\n"
        "sample_coding -s27 ulaw,embedded-shorten-v2.00\nend_head\n"
    )
    return header.ljust(1024).encode() + b"ajkg\2" + int(bits, 2).to_bytes(len(bits) // 8)


def test_shortened_mu_law_has_the_samples_of_plain_mu_law():
    plain = io.BytesIO(CODES.tobytes())
    raw = {"format": "RAW", "subtype": "ULAW", "channels": 2, "samplerate": RATE}
    expected, _ = soundfile.read(plain, dtype="int16", **raw)
    assert np.array_equal(decoded(shortened(CODES), NATIVE).pcm16, expected)
    part = decoded(shortened(CODES), NATIVE, offset=0.25, duration=0.5)
    assert np.array_equal(part.pcm16, expected[2000:6000])


def test_shortened_mu_law_that_is_cut_off_is_rejected():
    assert verdict(shortened(CODES)[:-100]) == "undecodable"
    assert verdict(shortened(CODES, frames=2 * RATE)) in ("truncated", "undecodable")


def test_without_its_decoder_the_run_fails_and_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "desphere", None)
    with pytest.raises(MissingExtraError, match=r"\[sphere\]"):
        decoded(shortened(CODES))
