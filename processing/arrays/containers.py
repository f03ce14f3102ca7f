"""The values of `Row.container`. They carry --allow-pickle to the workers."""

from soundshard.core.errors import UsageError
from soundshard.core.row import Row

SUFFIXES = (".npy", ".npz")
PICKLES_ALLOWED = "+pickle"
JOBLIB = "joblib" + PICKLES_ALLOWED


def mark_arrays(row: Row, allow_pickle: bool = False) -> Row:
    """Set `container` if the row's file is named like an array file. Returns the same row."""
    suffix = row.path[-4:].lower()
    if suffix in SUFFIXES:
        row.container = suffix[1:] + (PICKLES_ALLOWED if allow_pickle else "")
    return row


def pickle_refusal(what: str) -> UsageError:
    return UsageError(
        f"{what} must be unpickled, and loading a pickle can run any code. "
        "If you trust whoever made it, pass --allow-pickle."
    )
