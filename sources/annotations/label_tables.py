"""Raven's selection tables and Audacity's label tracks, which both have tabs between cells."""

import re
from collections import defaultdict
from collections.abc import Iterator

from soundshard.core.errors import UsageError, quoted
from soundshard.sources.annotations.cue import (
    Cue,
    FormatError,
    Roles,
    faulty,
    number,
    unreadable_times,
    with_samples,
)

_USUAL_LABEL_COLUMNS = ("annotation", "species", "label", "class")
# Raven's own columns, its measurements (which have a unit in brackets), and free remarks.
_NOT_A_LABEL = re.compile(r"selection|view|channel|(begin|end) .*|.*\(.*\)|notes?|comments?|", re.I)
_BEGIN, _END, _FILE_OFFSET = "Begin Time (s)", "End Time (s)", "File Offset (s)"


def parse_audacity(text: str, _: Roles) -> Iterator[Cue]:
    for line_number, line in _filled_lines(text):
        if line.startswith("\\"):  # the frequencies of the label above
            continue
        start, end, label = [*line.split("\t", 2), "", ""][:3]
        if problem := unreadable_times(start, end):
            yield faulty(line_number, problem)
        else:
            yield Cue(line_number, number(start), number(end), {"label": label.strip()})


def parse_raven(text: str, roles: Roles) -> Iterator[Cue]:
    (_, first_line), *lines = _filled_lines(text)
    header = [name.strip() for name in first_line.split("\t")]
    rows: dict[int, dict[str, str]] = {}
    for line_number, line in lines:
        cells = [cell.strip() for cell in line.split("\t")]
        if any(cells[len(header) :]):
            yield faulty(line_number, "The line has more cells than the header. Remove a tab.")
        else:
            rows[line_number] = dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))

    label_column = _label_column(header, list(rows.values()), roles)
    _check_files_are_known(rows)
    seen = set()
    recordings = _recording_names(rows)
    for line_number, row in rows.items():
        label = row.get(label_column, "")
        recording = recordings[line_number]
        selection = (*map(row.get, ("Selection", "Channel", _BEGIN, _END)), recording, label)
        if selection not in seen:  # a selection has a row for each view, such as the waveform
            seen.add(selection)
            yield _raven_cue(line_number, row, label, recording)


def _filled_lines(text: str) -> Iterator[tuple[int, str]]:
    return ((n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip())


def _label_column(header: list[str], rows: list[dict[str, str]], roles: Roles) -> str:
    added_by_user = [name for name in header if not _NOT_A_LABEL.fullmatch(name)]
    usual = [name for name in added_by_user if name.lower() in _USUAL_LABEL_COLUMNS]
    candidates = usual or added_by_user
    if len(candidates) > 1 and "label" not in roles:
        samples = {name: [row[name] for row in rows] for name in candidates}
        raise UsageError(
            f"the label may be in {' or '.join(map(quoted, candidates))}. "
            f"Choose with --column label=NAME.{with_samples(samples)}"
        )
    return candidates[0] if candidates else ""


def _file_of(row: dict[str, str]) -> str:
    return re.split(r"[\\/]", row.get("Begin File") or row.get("Begin Path", ""))[-1]


def _recording_names(rows: dict[int, dict[str, str]]) -> dict[int, str]:
    """For each line, its file's name. Files of one name in several folders keep their paths."""
    paths_by_name = defaultdict(set)
    for row in rows.values():
        paths_by_name[_file_of(row)].add(row.get("Begin Path", ""))
    return {
        line_number: row["Begin Path"] if len(paths_by_name[_file_of(row)]) > 1 else _file_of(row)
        for line_number, row in rows.items()
    }


def _check_files_are_known(rows: dict[int, dict[str, str]]) -> None:
    """In a table over several files, the begin and end times run on from one file to the next."""
    files = set()
    for line_number, row in rows.items():
        files.add((_file_of(row), row.get("Begin Path")))
        if _FILE_OFFSET not in row:
            missing = _FILE_OFFSET if len(files) > 1 else ""
        elif _file_of(row) or unreadable_times(row[_BEGIN], row[_FILE_OFFSET]):
            missing = ""
        else:
            is_in_a_later_file = number(row[_BEGIN]) - number(row[_FILE_OFFSET]) > 0.1
            missing = "Begin File" if is_in_a_later_file else ""
        if missing:
            raise FormatError(
                f"the table covers several files. Add the measurement {quoted(missing)} in Raven.",
                line_number,
            )


def _raven_cue(line_number: int, row: dict[str, str], label: str, recording: str) -> Cue:
    times = row[_BEGIN], row.get(_END, ""), row.get(_FILE_OFFSET, "0")
    if problem := unreadable_times(*times):
        return faulty(line_number, problem, recording)
    start, end, offset = map(number, times)
    if _FILE_OFFSET in row:
        start, end = offset, round(offset + end - start, 9)
    fields = row | {"label": label}
    return Cue(line_number, start, end, fields, recording, row.get("Channel", ""))
