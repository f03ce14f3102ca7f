"""From what subtitles show to what is said: each spoken line once, with its own audio.

Subtitles tell when a text is on the screen, and automatic captions keep it there after it was
said. Rolling captions show a line again in the next cue. Lingering captions let a cue last until
the next but one starts.
"""

import bisect
import itertools
from dataclasses import dataclass

from soundshard.core.drops import Drop, filtered, rejected
from soundshard.core.errors import quoted
from soundshard.sources.annotations.cue import Cue
from soundshard.sources.annotations.markup import Line

_SAME_TIME = 0.021  # seconds by which times may differ, from rounding to frames
_TOO_SHORT_TO_SPEAK = 0.05
_MOST_ROLLING_LINES = 8
_LONG_RUN = 4  # so many cues in a row do not repeat each other's lines by chance
_REPEATED = filtered("repeated_caption", "The cue only shows again what the one before has shown.")


@dataclass(slots=True, eq=False)
class Caption:
    """A cue of a subtitle file, while its spoken part is worked out."""

    line: int
    start: float
    end: float
    lines: list[Line]
    payload: str  # with its markup
    repeated_words: int = 0  # how many of its first words were said in an earlier cue
    drop: Drop | None = None
    warning: str = ""

    @property
    def words(self) -> list[str]:
        return [word for line in self.lines for word in line.words]

    @property
    def voices(self) -> set[str]:
        """Of the lines that are new."""
        ends = itertools.accumulate(len(line.words) for line in self.lines)
        lines = zip(self.lines, ends, strict=True)
        return {voice for line, end in lines if end > self.repeated_words for voice in line.voices}

    @property
    def is_flash(self) -> bool:
        return self.end - self.start <= _TOO_SHORT_TO_SPEAK

    def touches(self, previous: "Caption") -> bool:
        return self.start - previous.end <= _TOO_SHORT_TO_SPEAK


def spoken_cues(captions: list[Caption]) -> list[Cue]:
    """A cue for every caption. One that says nothing new has a `drop`."""
    spoken = [caption for caption in captions if caption.words and caption.start < caption.end]
    spoken.sort(key=lambda caption: caption.start)
    for step in (_join_copies, _remove_rolled_lines, _end_lingering):
        step(spoken)
        spoken = [caption for caption in spoken if not caption.drop]
    return [_cue(caption) for caption in captions]


def _cue(caption: Caption) -> Cue:
    voices = caption.voices
    fields = {
        "text": " ".join(caption.words[caption.repeated_words :]),
        "speaker": voices.pop() if len(voices) == 1 else "",
    }
    return Cue(
        caption.line, caption.start, caption.end, fields, drop=caption.drop, warning=caption.warning
    )


def _join_copies(captions: list[Caption]) -> None:
    """Join cues that show one text at the same time, or that only move a highlight through it."""
    first = None
    for previous, caption in itertools.pairwise(captions):
        first = first if previous.drop and first else previous
        if (caption.words, caption.voices) != (previous.words, previous.voices):
            continue
        is_simultaneous = caption.start - previous.start <= _SAME_TIME
        if is_simultaneous or (caption.touches(previous) and _moves_highlight(previous, caption)):
            first.end, caption.drop = max(first.end, caption.end), _REPEATED


def _moves_highlight(previous: Caption, caption: Caption) -> bool:
    """As in Whisper's subtitles, which have a cue for each word, with that word underlined."""
    if any(line.has_word_times for line in previous.lines + caption.lines):
        return False
    has_tags = "</" in previous.payload + caption.payload
    return has_tags and previous.payload.split() != caption.payload.split()


def _remove_rolled_lines(captions: list[Caption]) -> None:
    """People do repeat themselves, so words are removed only where the file as a whole rolls."""
    by_lines = _repeated_word_counts(captions, within_lines=False)
    by_words = _repeated_word_counts(captions, within_lines=True)
    rolls_by_lines, rolls_by_words = _rolls(captions, by_lines), _rolls(captions, by_words)
    # Some captions grow word by word, and some converters join the lines of a cue. Speech repeats
    # words more often than whole lines, so that needs more evidence.
    is_by_words = sum(rolls_by_words) > 1.2 * sum(rolls_by_lines)
    if is_by_words and _is_rolling(captions, by_words, least_share=2 / 3):
        counts = by_words
    elif _is_rolling(captions, by_lines, least_share=1 / 3):
        counts = by_lines
    else:
        _judge_single_repeats(captions, by_lines)
        return
    for caption, count in zip(captions, counts, strict=True):
        if count == len(caption.words):
            caption.drop = _REPEATED
        else:
            caption.repeated_words = count


def _repeated_word_counts(captions: list[Caption], within_lines: bool) -> list[int]:
    """For each caption, how many of its first words are the last ones of the caption before."""
    counts = [0] * min(1, len(captions))
    for previous, caption in itertools.pairwise(captions):
        shown, words = previous.words, caption.words
        last_lines = reversed(previous.lines[-_MOST_ROLLING_LINES:])
        lengths = set(itertools.accumulate(len(line.words) for line in last_lines))
        if within_lines and caption.touches(previous):
            lengths.add(len(shown) - counts[-1])  # the part that was new
        else:
            lengths &= set(itertools.accumulate(len(line.words) for line in caption.lines))
        matches = sorted(n for n in lengths if n and shown[-n:] == words[:n])
        partial = [n for n in matches if n < len(words)]
        is_whole_repeat = len(words) in matches and caption.touches(previous)
        top_line = caption.lines[0]
        if is_whole_repeat and caption.is_flash:
            counts.append(len(words))
        elif top_line.has_word_times or not top_line.words:  # either shows that nothing rolled up
            counts.append(0)
        else:
            counts.append(max(partial, default=len(words) if is_whole_repeat else 0))
    return counts


def _rolls(captions: list[Caption], counts: list[int]) -> list[bool]:
    """Which captions show old words and then new ones."""
    return [0 < count < len(caption.words) for caption, count in zip(captions, counts, strict=True)]


def _is_rolling(captions: list[Caption], counts: list[int], least_share: float) -> bool:
    """Word times, or repeats too short to be spoken, settle it. Otherwise many cues must roll."""
    repeating = [caption for caption, count in zip(captions, counts, strict=True) if count]
    if any(line.has_word_times for caption in captions for line in caption.lines):
        return bool(repeating)
    rolls = _rolls(captions, counts)
    if any(rolls) and any(caption.is_flash for caption in repeating):
        return True
    runs = (len(list(run)) for does_roll, run in itertools.groupby(rolls) if does_roll)
    is_common = sum(rolls) >= 2 and sum(rolls) >= least_share * (len(captions) - 1)
    return is_common or max(runs, default=0) >= _LONG_RUN


def _judge_single_repeats(captions: list[Caption], counts: list[int]) -> None:
    is_too_short_to_tell = len(captions) <= 3
    for position, (caption, count) in enumerate(zip(captions, counts, strict=True)):
        if count == len(caption.words):
            caption.drop = _REPEATED if caption.is_flash else None
        elif count and is_too_short_to_tell and caption.touches(captions[position - 1]):
            caption.drop = rejected(
                "bad_row",
                f"The cue repeats the line {quoted(' '.join(caption.words[:count]))} of the cue "
                "before, as rolling captions do. Delete the line if it is said once. If it is "
                "said twice, write this cue's text on one line.",
            )


def _end_lingering(captions: list[Caption]) -> None:
    """End each lingering cue where the next starts. Other overlaps are people talking at once."""
    starts = sorted({caption.start for caption in captions})
    first_at = {caption.start: caption for caption in reversed(captions)}
    pairs = [
        (caption, first_at[starts[position]])
        for caption in captions
        if (position := bisect.bisect(starts, caption.start)) < len(starts)
    ]
    overlapping = [pair for pair in pairs if _overlap(*pair)]
    # A short remark within a long cue is not how captions linger.
    staggered = [(one, next_) for one, next_ in overlapping if one.end <= next_.end + _SAME_TIME]
    replaced = {one for one, next_ in staggered if _ends_with_a_later_cue(one, next_, starts)}
    is_common = bool(staggered) and 2 * len(staggered) >= len(pairs)
    is_nearly_all = len(staggered) >= 2 and len(staggered) >= 0.8 * len(pairs)

    for run in _runs(overlapping):
        in_run_are_replaced = sum(caption in replaced for caption, _ in run)
        lingers = is_nearly_all or (is_common and bool(replaced)) or in_run_are_replaced >= 2
        for caption, following in run:
            overlap = f"The cue overlaps the one at line {following.line}"
            if lingers:
                caption.end = following.start
            elif is_common or (in_run_are_replaced and len(run) > 1):
                caption.drop = rejected(
                    "bad_row",
                    f"{overlap}, so its clip may hold words that its text lacks. End it where "
                    "that cue starts. If two people talk at once, start each cue's text with its "
                    "speaker, as in <v Ann>.",
                )
            else:
                caption.warning = f"{overlap}. This is read as two people who talk at once."


def _overlap(caption: Caption, following: Caption) -> bool:
    if caption.end - following.start <= _SAME_TIME:
        return False
    are_two_speakers = caption.voices and following.voices and caption.voices != following.voices
    return not are_two_speakers


def _ends_with_a_later_cue(caption: Caption, following: Caption, starts: list[float]) -> bool:
    """Whether it ends just as another cue appears, or as the screen is cleared."""
    position = bisect.bisect_left(starts, caption.end - _SAME_TIME)
    moments = [following.end, *starts[position : position + 1]]
    return any(abs(moment - caption.end) <= _SAME_TIME for moment in moments)


def _runs(pairs: list[tuple[Caption, Caption]]) -> list[list[tuple[Caption, Caption]]]:
    """Group the pairs in which the second caption of one is the first of the next."""
    runs: list[list[tuple[Caption, Caption]]] = []
    for pair in pairs:
        if runs and runs[-1][-1][1] is pair[0]:
            runs[-1].append(pair)
        else:
            runs.append([pair])
    return runs
