"""Names for versions. A tagged version is kept until its tag is deleted."""

import os
import re

from soundshard import storage
from soundshard.core.errors import UsageError, quoted
from soundshard.dataset import commit, history
from soundshard.dataset.model import Dataset

_TAG = re.compile(r"\w[\w.+-]{0,99}")


def tag(
    out: str | os.PathLike[str],
    name: str,
    version: history.VersionName | None = None,
    *,
    delete: bool = False,
) -> int:
    """Tag a version, by default the current one, or delete a tag. Gives the version's number.

    It takes no lock, so it works while a build is running.
    """
    if not _TAG.fullmatch(name) or name.isdecimal():
        raise UsageError(
            f"{quoted(name)} cannot be a tag. Use up to 100 letters, digits and . _ + -, "
            "and not digits alone."
        )
    if delete and version is not None:
        raise UsageError("A tag is deleted by its name alone. Leave the version out.")
    folder = storage.absolute(out)
    number = 0

    def change(dataset: Dataset) -> None:
        nonlocal number
        dataset.history = dataset.kept_versions
        if delete:
            entry = history.find_version(folder, dataset, name)
            entry.tags.remove(name)
        else:
            wanted = dataset.version if version is None else version
            entry = history.find_version(folder, dataset, wanted)
            history.version_of(folder, dataset, entry)  # fails if its files are gone
            _check_unused(name, dataset, entry.version)
            entry.tags = sorted({*entry.tags, name})
        number = entry.version

    commit.update(folder, change)
    return number


def _check_unused(name: str, dataset: Dataset, version: int) -> None:
    for entry in dataset.history:
        if name in entry.tags and entry.version != version:
            raise UsageError(
                f"Version {entry.version} has the tag {quoted(name)} already. To move the tag, "
                "first remove it with --delete."
            )
