"""Each format of time annotations, from its text to cues."""

import csv
import html
import io
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from soundshard.core.errors import SoundshardError, UsageError, quoted

Roles = Mapping[str, str]  # --column

_TIMING = re.compile(r"\s*[\d:.,-]*\d\s*-+>|.*-->")
_INLINE_TIME = re.compile(r"<\d[\d:]+\.\d+>")
_NUMBER = r"-?\d+(?:[.,]\d*)?"
_AUDACITY_LINE = re.compile(rf"{_NUMBER}\t{_NUMBER}(\t|\r|\n|$)")
_RAVEN_LABELS = ("annotation", "species", "label", "class")
_RAVEN_OWN = re.compile(r"selection|view|channel|(begin|end) .*|.*\(.*\)|notes?|comments?|", re.I)


class Cue(NamedTuple):
    line: int
    start: float = math.nan  # a cue whose times cannot be read has neither
    end: float = math.nan
    fields: Mapping[str, str] = {}  # `text`, `label` and `speaker` play those roles
    recording: str = ""  # where the file names it
    channel: int | None = None  # from 0


def _seconds(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def _channel(cell: str) -> int | None:
    """These formats count from 1, or from A."""
    if re.fullmatch("[1-9][0-9]?", cell):
        return int(cell) - 1
    return {"A": 0, "B": 1}.get(cell.upper())


def _blocks(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """Each timing line, with its number and the lines up to the next.

    Given a whole file, the parsers skip a cue with a faulty time, or add it to the one before.
    """
    lines = text.split("\n")
    starts = [number for number, line in enumerate(lines) if _TIMING.match(line)]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        yield start + 1, lines[start].strip(), lines[start + 1 : end]


def _srt(text: str, _: Roles) -> Iterator[Cue]:
    import pysubs2

    blocks = list(_blocks(text))
    for number, timing, lines in blocks:
        if lines and lines[-1].strip().isdigit() and number != blocks[-1][0]:
            lines.pop()  # the next cue's number
        events = pysubs2.SSAFile.from_string(f"{timing}\n{' '.join(lines)}", format_="srt")
        if len(events) == 1 and "-" not in timing.partition("->")[0].rstrip("-"):
            words = " ".join(html.unescape(events[0].plaintext).split())
            yield Cue(number, events[0].start / 1000, events[0].end / 1000, {"text": words})
        else:
            yield Cue(number)


def _webvtt(text: str, _: Roles) -> Iterator[Cue]:
    import webvtt

    is_rolling, previous = _INLINE_TIME.search(text) is not None, None
    for number, timing, following in _blocks(text):
        payload = "\n".join(["", *following]).partition("\n\n")[0]
        lines = [line for line in payload.split("\n") if line.strip()]
        try:
            (caption,) = webvtt.from_string("\n".join(["WEBVTT\n", timing, *(lines or ["<c>"])]))
        except (ValueError, webvtt.errors.MalformedCaptionError):
            yield Cue(number)
            continue
        shown = [" ".join(html.unescape(line).split()) for line in caption.text.split("\n")]
        # YouTube's automatic captions show each line again above the next.
        is_repeat = is_rolling and shown[0] == previous and not _INLINE_TIME.search(lines[0])
        new = shown[1:] if is_repeat else shown
        previous = shown[-1] or previous
        voices = set(re.findall(r"<v(?:\.\S+)?\s+([^>]+)>", payload))
        if new:
            fields = {"text": " ".join(new), "speaker": voices.pop() if len(voices) == 1 else ""}
            start, end = (
                time.in_seconds() + time.milliseconds / 1000
                for time in (caption.start_time, caption.end_time)
            )
            yield Cue(number, round(start, 3), round(end, 3), fields)


def _records(text: str, most_fields: int) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith((";;", "#")):
            cells = line.split(maxsplit=most_fields - 1)
            yield number, cells + [""] * (most_fields - len(cells))


def _stm(text: str, _: Roles) -> Iterator[Cue]:
    for number, (recording, channel, speaker, start, end, rest) in _records(text, 6):
        # A label is optional, and <unk> is a word.
        words = re.sub(r"^<([^>\s]*,[^>\s]*|NA|[A-Za-z]\d?|)>", "", rest).split()
        if " ".join(words).lower() != "ignore_time_segment_in_scoring":
            fields = {"text": " ".join(words), "speaker": speaker}
            yield Cue(number, _seconds(start), _seconds(end), fields, recording, _channel(channel))


def _rttm(text: str, _: Roles) -> Iterator[Cue]:
    for number, (kind, recording, channel, start, length, *rest) in _records(text, 9):
        if kind.upper() == "SPEAKER":
            end = round(_seconds(start) + _seconds(length), 9)
            fields = {"speaker": rest[2].replace("<NA>", "")}
            yield Cue(number, _seconds(start), end, fields, recording, _channel(channel))
        elif not re.fullmatch(r"[A-Z][A-Z_/-]+", kind):
            yield Cue(number)


def _textgrid(text: str, roles: Roles) -> Iterator[Cue]:
    """A cue's line is its place among the intervals that have text."""
    from praatio.utilities import errors, textgrid_io

    try:
        grid = textgrid_io.parseTextgridStr(text, includeEmptyIntervals=False)
    except (errors.PraatioException, ValueError, LookupError, AttributeError):
        raise SoundshardError(
            "it is no TextGrid in text form. Save it from Praat as one."
        ) from None
    tiers = [tier for tier in grid["tiers"] if tier["class"] == "IntervalTier"]
    names = [tier["name"] for tier in tiers]
    chosen = [tier for tier in tiers if tier["name"] in (roles.get("text"), roles.get("label"))]
    is_unclear = len(tiers) > 1 or roles.get("text") or roles.get("label")
    if is_unclear and not chosen and "tier" not in roles.values():
        raise UsageError(
            f"it has the tiers {', '.join(map(quoted, names))}. Choose one with --column "
            "text=TIER or --column label=TIER, or take all with --column speaker=tier."
        )
    entries = ((tier["name"], *entry) for tier in chosen or tiers for entry in tier["entries"])
    for number, (name, start, end, mark) in enumerate(entries, 1):
        words = " ".join(mark.split())
        fields = {"text": "" if name == roles.get("label") else words, name: words, "tier": name}
        yield Cue(number, _seconds(str(start)), _seconds(str(end)), fields)


def _raven(text: str, roles: Roles) -> Iterator[Cue]:
    table = csv.DictReader(io.StringIO(text), delimiter="\t", quoting=csv.QUOTE_NONE, restval="")
    header = table.fieldnames or []
    own = [name for name in header if not _RAVEN_OWN.fullmatch(name)]
    labels = [name for name in own if name.lower() in _RAVEN_LABELS] or own
    if len(labels) > 1 and "label" not in roles:
        raise UsageError(
            f"the label may be in {' or '.join(map(quoted, labels))}. "
            "Choose with --column label=NAME."
        )
    seen, files = set(), set()
    for cells in table:
        selection = cells.get("Selection"), cells.get("Channel"), cells.get("Begin Time (s)")
        if selection in seen or not any(selection):  # a selection has a row for each view
            continue
        seen.add(selection)
        start, end = (_seconds(cells.get(f"{edge} Time (s)", "")) for edge in ("Begin", "End"))
        file = re.split(r"[\\/]", cells.get("Begin File") or cells.get("Begin Path", ""))[-1]
        files.add(file)
        if "File Offset (s)" in cells:  # times run on across the files of a table
            offset = _seconds(cells["File Offset (s)"])
            start, end = offset, round(offset + end - start, 9)
        elif len(files) > 1:
            raise SoundshardError('it covers several files. Add the measurement "File Offset (s)".')
        fields = {name: cells[name].strip() for name in header}
        fields["label"] = fields[labels[0]] if labels else ""
        yield Cue(table.line_num, start, end, fields, file, _channel(cells.get("Channel", "")))


def _audacity(text: str, _: Roles) -> Iterator[Cue]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.startswith("\\"):  # that gives the frequencies of a label
            start, end, label = (*line.split("\t", 2), "", "")[:3]
            yield Cue(number, _seconds(start), _seconds(end), {"label": label.strip()})


PARSERS: dict[str, Callable[[str, Roles], Iterator[Cue]]] = {
    "srt": _srt,
    "vtt": _webvtt,
    "stm": _stm,
    "rttm": _rttm,
    "textgrid": _textgrid,
    "raven": _raven,
    "audacity": _audacity,
}


def format_of_txt(head: str) -> str | None:
    first = head.lstrip().partition("\n")[0]
    if {"Selection", "Begin Time (s)"} <= set(first.strip().split("\t")):
        return "raven"
    return "audacity" if _AUDACITY_LINE.match(first) else None
