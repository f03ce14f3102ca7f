import sys

import numpy as np
import pytest

from soundshard.core.drops import DropError
from soundshard.core.errors import SoundshardError, UsageError
from soundshard.processing.features import check, is_reusable
from tests.processing.features.oracles import ours, settings

SAMPLES = np.arange(6, dtype=np.float32)


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes my_features.py in the current directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    yield (tmp_path / "my_features.py").write_text
    sys.modules.pop("my_features", None)


def returning(module, expression):
    module(f"import numpy as np\ndef f(samples, rate, gain=1):\n    return {expression}\n")


def test_a_function_in_the_current_directory_gets_samples_rate_and_options(module):
    returning(module, "(samples.astype('f8').reshape(2, 3) * gain + rate).T")
    features = ours("custom", SAMPLES, 100, function="my_features:f", options={"gain": 2})
    assert features.tolist() == [[100, 106], [102, 108], [104, 110]]
    assert features.dtype == np.float32
    assert features.flags.c_contiguous


def test_a_function_that_works_in_place_leaves_the_audio_alone(module):
    returning(module, "np.negative(samples, out=samples)")
    assert ours("custom", SAMPLES, function="my_features:f")[1] == -1
    assert SAMPLES[1] == 1


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("1 / 0", r"my_features:f failed: ZeroDivisionError.*my_features.py:3"),
        ("None", "my_features:f must return an array of real numbers"),
        ("np.fft.rfft(samples)", "gave complex"),
        ("[[1], [1, 2]]", "my_features:f failed: ValueError"),
    ],
)
def test_a_faulty_function_fails_the_run_by_name(module, expression, message):
    returning(module, expression)
    with pytest.raises(SoundshardError, match=message):
        ours("custom", SAMPLES, function="my_features:f")


@pytest.mark.parametrize(
    ("expression", "reason"),
    [("[np.nan]", "non_finite"), ("[1e300]", "non_finite"), ("np.zeros((0, 4))", "too_short")],
)
def test_unusable_values_drop_only_the_clip(module, expression, reason):
    returning(module, expression)
    with pytest.raises(DropError) as raised:
        ours("custom", SAMPLES, function="my_features:f")
    assert raised.value.drop.reason == reason


@pytest.mark.parametrize(
    ("source", "keys", "message"),
    [
        ("", {"function": "no_such_features:f"}, "No module named 'no_such_features'.*PYTHONPATH"),
        ("def f(:", {}, "SyntaxError"),
        ("raise SystemExit(3)", {}, "SystemExit"),
        ("def chroma(x, r): ...", {"function": "my_features:croma"}, 'Closest: "chroma"'),
        ("def f(x): ...", {}, "cannot be called as"),
        ("def f(x, r): ...", {"options": {"bins": 3}}, "bins"),
    ],
)
def test_a_function_that_cannot_be_called_is_refused_before_the_run(module, source, keys, message):
    module(source)
    with pytest.raises(UsageError, match=message):
        check(settings("custom", **{"function": "my_features:f", **keys}), None)


def test_records_are_reused_only_if_the_function_has_a_version():
    assert not is_reusable(settings("custom", function="m:f"))
    versioned = settings("custom", function="m:f", version=2)
    assert is_reusable(versioned)
    assert versioned.version == "2"
