"""The section that shows a few records, to look at and to listen to."""

import base64
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from soundshard.configs import recipe
from soundshard.core.drops import DropError
from soundshard.core.errors import SoundshardError
from soundshard.core.row import Row
from soundshard.dataset.reading import Records, media
from soundshard.dataset.reading.display import TEXT_KEYS, DisplayRecord, record_for_display
from soundshard.pipeline.report.markup import Content, Html, note, tag, verbatim
from soundshard.processing.audio import pcm
from soundshard.processing.audio.decode import decode

_SAMPLES = 6
_PLAYED_SECONDS = 15
_PLACE = ("path", "channel", "start", "end")
# To reach a record in a compressed shard, all that lies before it must be read.
_DEEPEST_COMPRESSED = 2**24


def samples(records: Records) -> Content:
    cards = [_card(records, position) for position in _choose(records)]
    return cards and tag("div", cards, class_="grid")


def _choose(records: Records) -> list[int]:
    """Evenly spaced records of each split, so that an unshuffled dataset shows some variety."""
    index = records.index.table
    chosen: list[int] = []
    for name, split in records.splits.items():
        eligible = pc.equal(index["split"], name)
        if split.compression != "none":
            eligible = pc.and_(eligible, pc.less(index["offset"], _DEEPEST_COMPRESSED))
        positions = np.flatnonzero(eligible.to_numpy())
        count = min(len(positions), max(1, _SAMPLES // len(records.splits)))
        chosen += [int(positions[n * len(positions) // count]) for n in range(count)]
    return chosen[: 2 * _SAMPLES]


def _card(records: Records, position: int) -> Html:
    record = record_for_display(records, position)
    seconds, speaker = records.indexed(position, "seconds"), records.indexed(position, "speaker")
    picture = media.picture_of(record.values)
    facts = [
        records.indexed(position, "split"),
        seconds and f"{seconds:,.2f} s",
        speaker and f"speaker {speaker}",
        picture and picture.subject,
    ]
    texts = [*map(record.values.get, TEXT_KEYS), record.decoded_tokens]
    return tag(
        "article",
        tag("h3", verbatim(records.indexed(position, "id"))),
        note(verbatim(" · ".join(filter(None, facts)))),
        picture and tag("img", src=_embedded("image/png", picture.png), alt=picture.subject),
        _player(record) or _source_player(records, position),
        tag("p", [tag("span", verbatim(label), class_="badge") for label in record.labels]),
        [tag("blockquote", verbatim(text)) for text in texts if isinstance(text, str) and text],
    )


def _player(record: DisplayRecord) -> Content:
    audio, rate = media.samples_of(record.values), record.sample_rate
    if audio is None:
        return None
    if rate is None:
        return note("The audio cannot be played, as its sample rate is unknown.")
    return _audio(audio, rate)


def _source_player(records: Records, position: int) -> Content:
    """For a record that has only features, play its time range of the source file."""
    path, channel, start, end = (records.indexed(position, name) for name in _PLACE)
    if start is None:
        return note("The record holds no audio to play.")
    own = records.splits[records.indexed(position, "split")].recipe["audio"]["channels"]
    settings = recipe.Audio(channels=own, first_seconds=_PLAYED_SECONDS + 1)
    try:
        row = Row("", path, "", channel=channel, offset=start, duration=end - start)
        audio = decode(row, settings, recipe.Limits())
    except (DropError, SoundshardError, OSError):
        return note("The record holds no audio, and its source cannot be read from here.")
    return [_audio(audio.samples, audio.sample_rate), note("From the source file, as it is now.")]


def _audio(audio: NDArray[Any], rate: int) -> Content:
    excerpt = media.mono(audio[: _PLAYED_SECONDS * rate])
    # Standardised audio goes far beyond full scale.
    wav = media.wav(pcm.to_int16(excerpt / max(1, np.abs(excerpt).max())), rate)
    cut = note(f"The first {_PLAYED_SECONDS} s.") if len(excerpt) < len(audio) else None
    return [tag("audio", controls="", preload="metadata", src=_embedded("audio/wav", wav)), cut]


def _embedded(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
