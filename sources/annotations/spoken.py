"""From what subtitles show to what is said: each spoken line once, with its own audio.

Subtitles tell when a text is on the screen, and automatic captions keep it there after it was
said. This module joins cues that show one text. `rolling` removes the lines that a cue shows
again, and `overlaps` ends the cues that stay on the screen while the next is spoken.
"""

import itertools
import re
from collections.abc import Iterator

from soundshard.sources.annotations.caption import REPEATED, SAME_TIME, Caption
from soundshard.sources.annotations.cue import Cue
from soundshard.sources.annotations.overlaps import settle_overlaps
from soundshard.sources.annotations.rolling import remove_rolled_lines

_TAGS = re.compile(r"(?:<[^<>]*+>)++")


def spoken_cues(captions: list[Caption]) -> list[Cue]:
    """A cue for every caption. One that says nothing new has a `drop`."""
    spoken = [caption for caption in captions if caption.words and caption.start <= caption.end]
    spoken.sort(key=lambda caption: caption.start)
    for step in (_join_highlights, _join_copies, remove_rolled_lines, settle_overlaps):
        step(spoken)
        spoken = [caption for caption in spoken if not caption.drop and caption.start < caption.end]
    return [caption.to_cue() for caption in captions]


def _join(first: Caption, later: Caption) -> None:
    first.end, later.drop = max(first.end, later.end), REPEATED


def _have_same_text(one: Caption, other: Caption) -> bool:
    return one.words == other.words and one.voices == other.voices


def _join_copies(captions: list[Caption]) -> None:
    """Join cues that show one text from the same time on, as the pieces of a stream have them."""
    for first, caption in _with_last_kept(captions):
        if caption.start - first.start <= SAME_TIME and _have_same_text(first, caption):
            _join(first, caption)


def _with_last_kept(captions: list[Caption]) -> Iterator[tuple[Caption, Caption]]:
    """Each caption but the first, after the last one before it that has not been dropped."""
    kept = None
    for previous, caption in itertools.pairwise(captions):
        if kept is None or not previous.drop:
            kept = previous
        yield kept, caption


def _join_highlights(captions: list[Caption]) -> None:
    """Join cues that only move a highlight through one text.

    Whisper can write a cue for each word of a sentence, with that word underlined. A text that
    merely returns in italics or in another colour is said again, since nothing moves within it.
    """
    for first, *others in _showings(captions):
        if others and len(set(filter(None, map(_tag_places, [first, *others])))) > 1:
            for caption in others:
                _join(first, caption)


def _showings(captions: list[Caption]) -> list[list[Caption]]:
    """Group the cues that keep one text on the screen, until its highlight starts over."""
    groups: list[list[Caption]] = []
    seen: set[tuple[str, ...]] = set()
    for caption in captions:
        previous, places = groups[-1][-1] if groups else None, _tag_places(caption)
        stays = previous and caption.touches(previous) and _have_same_text(previous, caption)
        if not stays or (places and places in seen):
            groups.append([])
            seen = set()
        groups[-1].append(caption)
        seen.add(places)
    return groups


def _tag_places(caption: Caption) -> tuple[str, ...]:
    """The pieces into which its tags cut its text. Empty if it highlights nothing."""
    if "</" not in caption.payload or any(line.has_word_times for line in caption.lines):
        return ()
    return tuple(_TAGS.split(caption.payload))
