"""The reasons not to publish, in words."""

import shutil
from collections import Counter
from collections.abc import Collection, Mapping
from typing import NoReturn

from soundshard import storage
from soundshard.core.errors import SoundshardError, listed, one_line
from soundshard.dataset.listings import DropList, Listed
from soundshard.dataset.model import DATASET, REJECTS, STATE_FOLDER, Dataset


class NotPublishedError(SoundshardError):
    """The run was refused, and its rejects have been written."""


def refuse(out: str, why: str, rejects: DropList) -> NoReturn:
    write_rejects(out, rejects)
    raise NotPublishedError(f"Not published: {why}")


def write_rejects(out: str, rejects: DropList) -> None:
    with storage.create(_rejects_path(out)) as file:
        rejects.file.seek(0)
        shutil.copyfileobj(rejects.file, file)


def failed_rejects_path(out: str) -> str:
    return storage.join(out, STATE_FOLDER, REJECTS)


def _rejects_path(out: str) -> str:
    """A run that fails leaves the published dataset's list alone."""
    has_dataset = storage.stat(storage.join(out, DATASET))
    return failed_rejects_path(out) if has_dataset else storage.join(out, REJECTS)


def too_many_rejects(out: str, rejects: DropList, rows: int, decoded: bool) -> str:
    return (
        f"{len(rejects):,} of {rows:,} rows were rejected ({by_reason(rejects.reasons)}); "
        f"{_examples(out, rejects)}\nMend them or pass --max-rejects {len(rejects)}; "
        + ("finished work is kept." if decoded else "no audio has been decoded.")
    )


def nothing_kept(out: str, rejects: DropList, filtered: Counter[str]) -> str:
    if not rejects and not filtered:
        return "the sources have no rows."
    reasons = by_reason(filtered + rejects.reasons)
    if not rejects:
        return f"every row was filtered out ({reasons}). Check the recipe against the corpus."
    return f"no row was kept ({reasons}); {_examples(out, rejects)}"


def shrinkage(old: Dataset, rows: Mapping[str, int], kept_splits: Collection[str]) -> str | None:
    """Why going from `old` to these counts of kept rows looks like an accident, if it does."""
    remedy = "Is a disk unmounted, or a source left out? If it is meant, pass --allow-shrink."
    before = {name: s.counts.kept for name, s in old.splits.items() if name not in kept_splits}
    if gone := [name for name in before if not rows.get(name)]:
        return f"this would remove the published split {', '.join(gone)}. {remedy}"
    was, now = sum(before.values()), sum(rows.values())
    if now * 2 < was:
        return f"this would shrink the dataset from {was:,} rows to {now:,}. {remedy}"
    return None


def by_reason(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.most_common())


def _examples(out: str, rejects: DropList) -> str:
    lines = [one_line(_describe(line)) for line in rejects.examples()]
    return f"see {_rejects_path(out)}.\n{listed(lines, len(rejects))}"


def _describe(line: Listed) -> str:
    is_about_the_row = line.reason in ("bad_row", "unknown_label", "duplicate_id")
    if is_about_the_row or not line.path:
        return f"{line.origin}: {line.message}"
    place = line.path if line.path.endswith(line.origin) else f"{line.path} ({line.origin})"
    return f"{place}: {line.message}"
