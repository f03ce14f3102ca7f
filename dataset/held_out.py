"""Which split --split has given to each piece of audio, so that the audio can stay there.

The index says this for the records that a dataset has. held-out.jsonl says it for held-out audio
that has left the dataset, and that must not come back as training data.
"""

import posixpath
from collections.abc import Callable, Iterator, Mapping

import msgspec

from soundshard.configs.recipe import is_training
from soundshard.dataset.index import IndexFile
from soundshard.dataset.model import HELD_OUT, INDEX, Split
from soundshard.dataset.published import Published

_COLUMNS = ["split", "id", "path", "stamp", "file_hash", "channel", "start", "end"]


class AssignedAudio(msgspec.Struct, gc=False):
    """A record's place in its source file, and its split. Fields are named as in the index."""

    rule: str | None  # its split's `split_rule`
    split: str
    id: str
    path: str
    stamp: int | None
    file_hash: int | None
    channel: int | None
    start: float | None
    end: float | None

    @property
    def file_key(self) -> int | str:
        """What tells its file after a move. Parts of a file on a store have no hash."""
        return self.file_hash or posixpath.basename(self.path)


def assigned_audio(published: Published) -> Iterator[AssignedAudio]:
    """The held-out audio that has left the dataset, and then all the audio that it has."""
    yield from _departed(published)
    if published.index:
        yield from _indexed(published.index, published.dataset.splits, lambda split: True)


def lost_file(published: Published) -> str | None:
    """The path of a file that `assigned_audio` needs and cannot read, if there is one."""
    if published.index is None and any(s.split_rule for s in published.dataset.splits.values()):
        return posixpath.join(published.folder, INDEX)
    if published.has_file(HELD_OUT) and not published.intact_path(HELD_OUT):
        return posixpath.join(published.folder, HELD_OUT)
    return None


def departed_after(old: Published, splits: Mapping[str, Split], index: IndexFile) -> bytes:
    """The content of held-out.jsonl for the dataset that follows `old`. It is usually empty."""

    def key(audio: AssignedAudio) -> tuple[object, ...]:
        return audio.file_key, audio.channel, audio.start, audio.end

    def is_held_out(split: str) -> bool:
        return not is_training(split)

    departed = {key(audio): audio for audio in _departed(old)}
    assigned = {name: split for name, split in old.dataset.splits.items() if split.split_rule}
    if assigned and old.index:
        departed |= {key(audio): audio for audio in _indexed(old.index, assigned, is_held_out)}
    if departed:
        for audio in _indexed(index, splits, is_held_out):
            departed.pop(key(audio), None)
    return msgspec.json.Encoder().encode_lines(departed.values())


def _departed(published: Published) -> list[AssignedAudio]:
    data = published.read_intact(HELD_OUT) or b""
    return msgspec.json.Decoder(AssignedAudio).decode_lines(data)


def _indexed(
    index: IndexFile, splits: Mapping[str, Split], is_wanted: Callable[[str], bool]
) -> Iterator[AssignedAudio]:
    rules = {
        shard.path: split.split_rule
        for name, split in splits.items()
        for shard in split.shards
        if split.split_rule != "" and is_wanted(name)
    }
    for shard, table in index.by_shard(_COLUMNS) if rules else ():
        if shard in rules:
            for values in zip(*(table[name].to_pylist() for name in _COLUMNS), strict=True):
                audio = AssignedAudio(rules[shard], *values)
                if audio.path:  # the oldest indexes have no paths
                    yield audio
