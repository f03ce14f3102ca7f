"""Rolling captions, in which a line moves up and is shown again above the next one."""

import itertools

from soundshard.core.drops import rejected
from soundshard.core.errors import quoted
from soundshard.sources.annotations.caption import REPEATED, Caption

_MOST_ROLLING_LINES = 8
_LONG_RUN = 4  # so many cues in a row do not repeat each other's lines by chance
_FEW_CUES = 3  # too few to show whether a file rolls
_LONGEST_REMARK = 16  # in bytes of UTF-8, which is about two words in any script
_SENTENCE_ENDS = tuple(".!?\u2026\u061f\u3002\uff01\uff1f")


def remove_rolled_lines(captions: list[Caption]) -> None:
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
            caption.drop = REPEATED
        else:
            caption.repeated_words = count or _words_without_times(caption)


def _words_without_times(caption: Caption) -> int:
    """The length of a top line that has rolled up from a cue that the file lacks.

    Where the new line has word times, a line of several words without them is an old one.
    """
    top_line, *others = caption.lines
    is_old = len(top_line.words) > 1 and not top_line.has_word_times
    return len(top_line.words) if is_old and any(line.has_word_times for line in others) else 0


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
        if len(words) in matches and caption.is_flash:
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
        # A single word has no word times even where it is new, so its repeat proves nothing.
        return any(len(caption.words) > 1 for caption in repeating)
    rolls = _rolls(captions, counts)
    if any(rolls) and any(caption.is_flash for caption in repeating):
        return True
    runs = (len(list(run)) for does_roll, run in itertools.groupby(rolls) if does_roll)
    is_common = sum(rolls) >= 2 and sum(rolls) >= least_share * (len(captions) - 1)
    return is_common or max(runs, default=0) >= _LONG_RUN


def _judge_single_repeats(captions: list[Caption], counts: list[int]) -> None:
    """In a file that does not roll as a whole, reject the cues that look as if they did."""
    for (previous, caption), count in zip(itertools.pairwise(captions), counts[1:], strict=True):
        if count == len(caption.words):
            caption.drop = REPEATED if caption.is_flash else None
        elif count and caption.touches(previous) and not caption.has_other_speaker_than(previous):
            line = " ".join(caption.words[:count])
            if len(captions) <= _FEW_CUES or not _is_short_remark(line):
                caption.drop = rejected(
                    "bad_row",
                    f"The cue repeats the line {quoted(line)} of the cue before, as rolling "
                    "captions do. Delete the line if it is said once. If it is said twice, write "
                    "this cue's text on one line.",
                )


def _is_short_remark(line: str) -> bool:
    """Such as "No." or "Come on!", which people often say twice."""
    return len(line.encode()) <= _LONGEST_REMARK and line.endswith(_SENTENCE_ENDS)
