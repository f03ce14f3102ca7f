"""Prepare a new dataset.json to take the place of the old one, and keep the old one's history."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from soundshard import storage
from soundshard.core.errors import SoundshardError
from soundshard.core.words import count
from soundshard.dataset import history
from soundshard.dataset.exclusions import Exclusions, holds_any
from soundshard.dataset.model import LABEL_MAP, Dataset, File, KeptFile, Version
from soundshard.dataset.published import Published
from soundshard.storage.intact import force_to_disk, stamp_if_intact

# Chooses among the earlier versions, given their files and the size of the new dataset.
Retention = Callable[[list[Version], list[KeptFile], int], list[Version]]


def is_new_version(old: Dataset | None, new: Dataset) -> bool:
    """Whether a reader would get other records, or other meanings for their ids.

    The index and the lists of dropped rows may change within a version, as when a corpus moves.
    """

    def content(dataset: Dataset) -> set[tuple[str, str]]:
        folders = tuple(f"{split.vocabulary}/" for split in dataset.splits.values())
        ids = [f for f in dataset.files if f.path == LABEL_MAP or f.path.startswith(folders)]
        shards = [shard for split in dataset.splits.values() for shard in split.shards]
        return {(file.path, file.sha256) for file in (*shards, *ids)}

    return old is None or content(old) != content(new)


@dataclass
class HistoryUpdate:
    """Decides which earlier versions `new` keeps, and copies the files that only those will need.

    It drops the versions that hold excluded data, that the retention rule lets go, or that have
    lost a file. If a tagged one has lost a file, it stops the build instead.

    It changes nothing that `old` lists, so it does no harm if `new` is never committed.
    """

    old: Published
    new: Dataset
    entry: Version | None  # None if `new` only updates the old version's index and lists

    def prepare(self, retention: Retention, excluded: Exclusions) -> None:
        folder, new = self.old.folder, self.new
        earlier = history.available_versions(folder, self.old.dataset)
        files = dict(self.old.dataset.kept_files)
        old_json = self._old_dataset_json()
        if self.entry is None:
            latest = earlier.pop()
        else:
            latest, sha256 = self.entry, hashlib.sha256(old_json).hexdigest()
            number = self.old.dataset.version
            earlier[-1] = msgspec.structs.replace(earlier[-1], json_sha256=sha256)
            files[sha256] = KeptFile(len(old_json), [(number, number)])

        outgoing = self._carry_over_files(latest.version, files)
        if not excluded.is_empty:
            earlier = self._without(excluded, earlier)
        in_new = {file.sha256 for file in new.all_files()}
        dataset_bytes = sum(file.bytes for file in new.all_files())
        earlier = retention(earlier, [files[key] for key in files.keys() - in_new], dataset_bytes)

        # Each attempt copies into its own folder: a slow one may find new files under old names.
        attempt = f"{history.FOLDER}/{os.urandom(8).hex()}"
        files = history.files_for(earlier, files)
        to_save = [key for key, file in files.items() if not file.path and key not in in_new]

        def save(sha256: str) -> bool:
            files[sha256].path = f"{attempt}/{sha256}"
            target = storage.join(folder, attempt, sha256)
            if sha256 not in outgoing:
                storage.write(target, old_json)
            elif not self._copy_if_intact(outgoing[sha256], target):
                return False
            force_to_disk(target)
            return True

        were_saved = list(storage.map_near(folder, save, to_save))
        for sha256, is_saved in zip(to_save, were_saved, strict=True):
            if not is_saved:
                earlier = self._without_damaged(outgoing[sha256], files[sha256], earlier)
        for sha256 in in_new.intersection(files):
            files[sha256].path = None  # it lies under its usual name again
        new.history, new.kept_files = [*earlier, latest], history.files_for(earlier, files)

    def _old_dataset_json(self) -> bytes:
        """The old dataset.json, without what changes after its version has been replaced."""
        return msgspec.structs.replace(
            self.old.dataset, history=[], kept_files={}, replaces=[], outgoing=[]
        ).to_json()

    def _carry_over_files(self, version: int, kept: dict[str, KeptFile]) -> dict[str, File]:
        """Set `since` on the new files. Add the old files that go to `kept`, and return them."""
        old_files = {file.sha256: file for file in self.old.dataset.all_files()}
        outgoing = dict(old_files)
        for file in self.new.all_files():
            file.since = old_files[file.sha256].since if file.sha256 in old_files else version
            outgoing.pop(file.sha256, None)
        for sha256, file in outgoing.items():
            spans = kept[sha256].spans if sha256 in kept else []
            kept[sha256] = KeptFile(file.bytes, [*spans, (file.since, version - 1)])
        return outgoing

    def _without(self, excluded: Exclusions, versions: list[Version]) -> list[Version]:
        """Delete the versions that hold removed data, and say so in the new dataset's warnings."""
        folder, clean, deleted = self.old.folder, [], []
        for entry in versions:
            dataset = history.version_of(folder, self.old.dataset, entry)
            if holds_any(Published(folder, dataset), excluded):
                tags = f" ({', '.join(entry.tags)})" if entry.tags else ""
                deleted.append(f"{entry.version}{tags}")
            else:
                clean.append(entry)
        if deleted:
            self.new.warnings.append(
                f"Deleted {count(len(deleted), 'earlier version')} that held excluded data: "
                f"{', '.join(deleted)}."
            )
        return clean

    def _without_damaged(
        self, file: File, kept: KeptFile, versions: list[Version]
    ) -> list[Version]:
        """A version that has lost a file cannot be kept. The user must give up a tagged one."""
        lost = [entry for entry in versions if kept.is_in_version(entry.version)]
        folder = self.old.folder
        for entry in lost:
            if entry.tags:
                raise SoundshardError(
                    f"Not published: {folder}/{file.path} is missing or was changed, and version "
                    f"{entry.version} needs it. Restore the file, or give that version up with: "
                    f"soundshard tag {folder} {entry.tags[0]} --delete"
                )
        if lost:
            numbers = ", ".join(str(entry.version) for entry in lost)
            self.new.warnings.append(
                f"{file.path} was missing or changed, so version {numbers} could not be kept."
            )
        return [entry for entry in versions if entry not in lost]

    def _copy_if_intact(self, file: File, target: str) -> bool:
        location = file.location(self.old.folder)
        if not stamp_if_intact(location, file, trusts_disk=True):
            return False
        storage.copy(location, target)  # on a disk, only a hard link
        return True
