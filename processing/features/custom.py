"""A user's own feature function."""

import contextlib
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable

import numpy as np

from soundshard.configs.features import Custom
from soundshard.core import drops
from soundshard.core.clip import Samples
from soundshard.core.errors import SoundshardError, UsageError, closest, printable
from soundshard.processing.features.conversion import to_float32
from soundshard.processing.features.matrices import Floats


def load(settings: Custom) -> Callable[..., object]:
    """Import the function, and see that it takes the arguments it will be given."""
    module_name, _, name = settings.function.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # last, so that the user's files shadow no library
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"features.function {settings.function} cannot be imported: {_describe(error)}. "
            "Its module must be in the current directory or on PYTHONPATH, "
            "and on a cluster also on the workers (--extra_package)."
        ) from error
    function: Callable[..., object] | None = getattr(module, name, None)
    if not callable(function):
        raise UsageError(
            f"features.function: {module_name} has no function {name}.{closest(name, dir(module))}"
        )
    try:
        with contextlib.suppress(ValueError):  # compiled functions may have no signature
            inspect.signature(function).bind("samples", "sample_rate", **settings.options)
    except TypeError as error:
        raise UsageError(
            f"features.function {settings.function} cannot be called as "
            f"{name}(samples, sample_rate, **features.options): {printable(str(error))}."
        ) from None
    return function


def extractor(settings: Custom) -> Callable[[Samples, int], Floats]:
    function = load(settings)

    def extract(samples: Samples, sample_rate: int) -> Floats:
        try:
            # A copy, so that a function that works in place cannot change the stored audio.
            result = np.asarray(function(samples.copy(), sample_rate, **settings.options))
        except drops.DropError:
            raise
        except (Exception, SystemExit) as error:
            raise SoundshardError(
                f"The feature function {settings.function} failed: {_describe(error)}."
            ) from error
        if result.dtype.kind not in "biuf" or result.ndim == 0:
            raise SoundshardError(
                f"The feature function {settings.function} must return an array of real numbers, "
                f"frames first, but gave {result.dtype} of shape {result.shape}."
            )
        if result.size == 0:
            raise drops.filter_out("too_short", f"{settings.function} gave no values for it.")
        return to_float32(result)

    return extract


def _describe(error: BaseException) -> str:
    """The error, and the line of the user's code that led to it."""
    ours = (__file__, importlib.__file__, "<frozen")
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((frame for frame in frames if not frame.filename.startswith(ours)), None)
    place = f" ({frame.filename}:{frame.lineno})" if frame else ""
    return printable(f"{type(error).__name__}: {error}{place}")
