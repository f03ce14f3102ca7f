import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soundshard.configs.recipe import Fit
from soundshard.core.drops import DropError
from soundshard.processing.audio.fit import fit, to_samples


def counting(frames):
    return np.arange(1, frames + 1, dtype=np.float32)


def windows(frames, **settings):
    fitted = fit(counting(frames), 1, Fit(**settings))
    found = [(start, window.tolist()) for start, window in fitted]
    assert fitted.count == len(found)
    return found


@pytest.mark.parametrize(
    ("seconds", "rate", "samples"),
    [
        (1.001, 8000, 8008),
        (0.025, 44_100, 1103),
        (0.01, 22_050, 221),
        (0.285, 100, 29),
        (0.24, 10, 2),
    ],
)
def test_seconds_round_to_the_nearest_sample_with_halves_up(seconds, rate, samples):
    assert to_samples(seconds, rate) == samples


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"seconds": 5, "short": "tile", "long": "segment"},
        {"seconds": 5, "short": "drop", "long": "drop"},
        {"seconds": 9, "long": "crop"},
        {"seconds": 2, "short": "pad"},
    ],
)
def test_a_clip_that_needs_no_change_is_the_same_array(settings):
    samples = counting(5)
    fitted = fit(samples, 1, Fit(**settings))
    [(start, window)] = fitted
    assert window is samples
    assert (start, fitted.count, fitted.alters_content) == (0, 1, False)


@pytest.mark.parametrize(
    ("settings", "expected", "alters"),
    [
        ({"seconds": 7, "short": "pad"}, [1, 2, 3, 0, 0, 0, 0], False),
        ({"seconds": 7, "short": "tile"}, [1, 2, 3, 1, 2, 3, 1], True),
        ({"seconds": 7, "short": "stretch"}, [1, 1, 1, 2, 2, 2, 3], True),
        ({"seconds": 6, "short": "stretch"}, [1, 1, 1, 2, 2, 2], True),
        ({"seconds": 2, "long": "crop"}, [1, 2], True),
    ],
)
def test_lengths_change_along_time_for_any_channel_count(settings, expected, alters):
    assert windows(3, **settings) == [(0, expected)]
    fitted = fit(np.outer(counting(3), counting(3)), 1, Fit(**settings))
    [(_, window)] = fitted
    assert np.array_equal(window, np.outer(expected, [1, 2, 3]))
    assert window.dtype == np.float32
    assert fitted.alters_content == alters


@pytest.mark.parametrize(("frames", "reason"), [(2, "too_short"), (4, "too_long")])
def test_drop_filters_the_row(frames, reason):
    with pytest.raises(DropError) as raised:
        fit(counting(frames), 1, Fit(seconds=3, short="drop", long="drop"))
    assert (raised.value.drop.outcome, raised.value.drop.reason) == ("filtered", reason)


@pytest.mark.parametrize(
    ("short", "last"),
    [
        ("keep", [(3, [4, 5])]),
        ("pad", [(3, [4, 5, 0])]),
        ("tile", [(3, [4, 5, 4])]),
        ("stretch", [(3, [4, 4, 5])]),
        ("drop", []),
    ],
)
def test_the_last_segment_is_treated_as_a_short_clip(short, last):
    assert windows(5, seconds=3, long="segment", short=short) == [(0, [1, 2, 3]), *last]
    assert fit(counting(5), 1, Fit(seconds=3, long="segment", short=short)).alters_content


@given(st.integers(1, 40), st.integers(1, 12), st.integers(1, 15))
def test_segments_start_every_hop_until_the_audio_is_covered(frames, length, hop):
    expected = []
    for start in range(0, frames, hop):
        expected.append((start, counting(frames)[start : start + length].tolist()))
        if start + length >= frames:
            break
    assert windows(frames, seconds=length, long="segment", hop_seconds=hop) == expected
