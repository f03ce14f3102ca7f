"""SubRip (SRT) and WebVTT: divides a file into cues, so that every line of it is accounted for."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from soundshard.core.drops import DropError
from soundshard.core.errors import quoted
from soundshard.sources.annotations.caption import Caption
from soundshard.sources.annotations.cue import Cue, FormatError, Roles, faulty
from soundshard.sources.annotations.markup import shown_lines
from soundshard.sources.annotations.spoken import spoken_cues
from soundshard.sources.annotations.timestamps import TimeReader, looks_like_timing

_WEBVTT_OTHER_BLOCK = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
_CUE_NUMBER = re.compile(r"\s*+\d{1,9}\s*+", re.ASCII)


class _Block(NamedTuple):
    """A cue as the file has it. Positions are those of the file's lines, from 0."""

    first: int  # the cue's number or name if it has one, or else its timing
    timing: int
    number: int | None


def parse_srt(text: str, _: Roles) -> list[Cue]:
    return _Subtitles(text, is_webvtt=text.lstrip().startswith("WEBVTT")).cues()


def parse_webvtt(text: str, _: Roles) -> list[Cue]:
    return _Subtitles(text, is_webvtt=True).cues()


class _Subtitles:
    """The lines of one file. Cues are found by their timings, as blank lines are unreliable."""

    def __init__(self, text: str, is_webvtt: bool) -> None:
        # Files that were joined have a byte order mark in the middle.
        self._lines = [line.lstrip("\ufeff") for line in text.split("\n")]
        self._is_webvtt = is_webvtt
        self._blocks: list[_Block] = []
        for position in filter(self._is_timing, range(len(self._lines))):
            self._blocks.append(self._block_at(position))

    def cues(self) -> list[Cue]:
        lines, blocks = self._lines, self._blocks
        strays = self._paragraphs(0, blocks[0].first if blocks else len(lines))
        if strays and not blocks:
            raise FormatError("the file has no line of times. Save it as SubRip or WebVTT.")
        times = TimeReader(lines[block.timing] for block in blocks)
        captions, faults = [], []
        for block, following in itertools.zip_longest(blocks, blocks[1:]):
            payload, others = self._payload(block, following)
            strays += others
            try:
                start, end = times.start_and_end(lines[block.timing])
            except DropError as error:
                faults.append(Cue(block.timing + 1, drop=error.drop))
                continue
            shown = shown_lines(payload, self._is_webvtt)
            captions.append(Caption(block.timing + 1, start, end, shown, payload))
        for stray in strays:
            text = quoted(" ".join(lines[stray.start : stray.stop]).strip())
            message = f"The cue {text} has no line of times. Add one, or remove the cue."
            faults.append(faulty(stray.start + 1, message))
        return [*faults, *spoken_cues(captions)]

    def _is_blank(self, position: int) -> bool:
        return position < 0 or not self._lines[position].strip()

    def _number_at(self, position: int) -> int | None:
        is_number = position >= 0 and _CUE_NUMBER.fullmatch(self._lines[position])
        return int(self._lines[position]) if is_number else None

    def _is_timing(self, position: int) -> bool:
        line = self._lines[position]
        if looks_like_timing(line):
            return True
        if "-->" not in line or self._starts_other_block(position):
            return False
        # An arrow is text, except where a cue starts.
        before = position - 1 if self._number_at(position - 1) is None else position - 2
        return self._is_blank(before) and any(map(str.isdigit, line))

    def _starts_other_block(self, position: int) -> bool:
        return self._is_webvtt and _WEBVTT_OTHER_BLOCK.match(self._lines[position]) is not None

    def _block_at(self, timing: int) -> _Block:
        """Finds the number or name above a timing, which must not join the cue before."""
        previous = self._blocks[-1] if self._blocks else _Block(-1, -1, None)
        above = timing - 1
        while above > previous.timing and self._is_blank(above):
            above -= 1
        if above == previous.timing:
            return _Block(timing, timing, None)

        number, is_adjacent = self._number_at(above), above == timing - 1
        stands_alone = self._is_blank(above - 1)
        if not self._is_webvtt:
            # Some programs write a blank line after every line.
            is_heading = number is not None and (is_adjacent or stands_alone)
        else:
            # Automatic captions have a line with one space above their first text.
            is_first_text = above == previous.timing + 2 and self._lines[above - 1] != ""
            is_later_number = previous.number is not None and (number or 0) > previous.number
            is_heading = is_adjacent and (is_later_number or (stands_alone and not is_first_text))
        return _Block(above, timing, number) if is_heading else _Block(timing, timing, None)

    def _paragraphs(self, start: int, stop: int) -> list[range]:
        """The runs of lines between blank ones, without WebVTT's header, notes and styles."""
        paragraphs = []
        for is_blank, run in itertools.groupby(range(start, stop), self._is_blank):
            positions = list(run)
            is_cue_text = start > 0 and positions[0] == start  # which may well begin with NOTE
            if not is_blank and (is_cue_text or not self._starts_other_block(positions[0])):
                paragraphs.append(range(positions[0], positions[-1] + 1))
        return paragraphs

    def _payload(self, block: _Block, following: _Block | None) -> tuple[str, list[range]]:
        """A cue's text, and the paragraphs after it that are cues without times."""
        start = block.timing + 1
        paragraphs = self._paragraphs(start, following.first if following else len(self._lines))
        paragraphs = list(self._cut_at_skipped_number(paragraphs, block, following))
        own: list[range] = []
        for paragraph in paragraphs:
            if paragraph.start > start and not self._continues(paragraph, own, block, following):
                break
            own.append(paragraph)
        text = "\n".join(self._lines[position] for paragraph in own for position in paragraph)
        # An empty top line tells that rolling captions have nothing to show again.
        has_empty_top_line = own and own[0].start > start and self._lines[start] != ""
        return f"\n{text}" if has_empty_top_line else text, paragraphs[len(own) :]

    def _cut_at_skipped_number(
        self, paragraphs: list[range], block: _Block, following: _Block | None
    ) -> Iterator[range]:
        """In a file without blank lines, only its number shows where a cue without times starts."""
        skipped = range(0)
        if block.number is not None:
            next_number = following.number if following else block.number + 2
            skipped = range(block.number + 1, next_number or 0)
        for paragraph in paragraphs:
            cuts = [at for at in paragraph[1:] if (self._number_at(at) or -1) in skipped]
            bounds = [paragraph.start, *cuts, paragraph.stop]
            yield from itertools.starmap(range, itertools.pairwise(bounds))

    def _continues(
        self, paragraph: range, own: list[range], block: _Block, following: _Block | None
    ) -> bool:
        """Whether a paragraph that does not directly follow the timing is still this cue's text."""
        number = self._number_at(paragraph.start)
        if number is not None:
            is_next_number = block.number is not None and number == block.number + 1
            return not own and len(paragraph) == 1 and not is_next_number
        if not own:
            return True
        if self._is_webvtt:  # only an empty line ends a cue, and a line of spaces does not
            return "" not in self._lines[own[-1].stop : paragraph.start]
        if block.number is None:
            return False
        # The next number shows that no cue lies between. After the last cue, only spacing can.
        is_double_spaced = own[0].start > block.timing + 1
        return following.number == block.number + 1 if following else is_double_spaced
