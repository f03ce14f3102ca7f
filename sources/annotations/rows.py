"""Find each annotation's recording, and make a row of each cue."""

import collections
import itertools
import math
import posixpath
from collections.abc import Iterable, Iterator

from soundshard import storage
from soundshard.core.drops import filtered, rejected
from soundshard.core.errors import SoundshardError, UsageError, closest, printable, quoted
from soundshard.core.row import Row
from soundshard.core.textfile import decode_text
from soundshard.core.unicode import nfc
from soundshard.sources.annotations.formats import PARSERS, Cue, format_of_txt
from soundshard.sources.corpus import Corpus, SourceOptions
from soundshard.sources.files import reject_invalid_name
from soundshard.sources.folders import names
from soundshard.sources.folders.generic import grouped
from soundshard.sources.folders.layout import FolderCorpus, layout
from soundshard.sources.folders.tree import File, Folder, build_tree
from soundshard.sources.manifest.rows import default_id

_SUFFIXES = (".srt", ".vtt", ".stm", ".rttm", ".textgrid")
_NAMING_RECORDINGS = ("stm", "rttm", "raven")
_WITH_TEXT = ("srt", "vtt", "stm")
_TEXTS_TRIED = 3
_SHORTEST_CUE = len("0\t1")
_LARGEST_FILE = 2**28
_NO_TIMES = rejected("bad_row", "The cue needs a start and an end that is not before it. Mend it.")
_NO_LENGTH = filtered("no_length", "The cue marks a point in time.")


def open_annotation(file: File, options: SourceOptions) -> Corpus | None:
    """A file that the user named. Its recordings lie beside it, or below --audio-root."""
    folder = file.folder.path
    if not (kind := _may_annotate(file.name) and _format(file)):
        return None
    beside = build_tree(folder, [] if options.audio_root else storage.children(folder).files)
    rows = map(reject_invalid_name, _rows({file: kind}, beside, options))
    return Corpus(kind="annotations", rows=rows, transcribed=_is_transcribed([kind], options))


def _may_annotate(name: str) -> bool:
    return names.suffix(name) in (*_SUFFIXES, ".txt") and not names.is_paperwork(name)


def _format(file: File) -> str | None:
    suffix = names.suffix(file.name)
    try:
        return suffix[1:] if suffix in _SUFFIXES else format_of_txt(file.head())
    except storage.StorageError:
        raise
    except SoundshardError:  # whatever else reads the file will say so
        return None


def _annotations(top: Folder) -> dict[File, str]:
    """With their formats. If the first few text files are none, the others are not opened."""
    texts = top.files_below(lambda name: _may_annotate(name) and names.suffix(name) == ".txt")
    tried = itertools.islice(
        (file for file in texts if file.folder.sizes[file.position] >= _SHORTEST_CUE), _TEXTS_TRIED
    )
    with_texts = any(map(_format, tried))
    files = top.files_below(_may_annotate if with_texts else lambda n: names.suffix(n) in _SUFFIXES)
    return {file: kind for file in files if (kind := _format(file))}


class _Recordings:
    def __init__(self, top: Folder) -> None:
        self.count = 0
        self._named: dict[str, list[File]] = collections.defaultdict(list)
        for file in top.files_below(names.is_audio):
            self.count += 1
            self._named[nfc(file.name)].append(file)
            self._named[nfc(names.stem(file.name))].append(file)

    def find(self, annotation: File, name: str = "") -> list[File]:
        """Those of that name which lie nearest. `talk.en.srt` belongs to `talk.mp3`."""
        candidates = [name] if name else _shortened(annotation.name)
        found = next(filter(None, (self._named.get(nfc(n)) for n in candidates)), [])
        home = annotation.folder.path.split("/")
        by_folder: dict[int, dict[str, File]] = collections.defaultdict(dict)
        for file in found:  # of two in one folder, one is a converted copy
            parts = file.folder.path.split("/")
            shared = len(posixpath.commonprefix([home, parts])) + (parts == home)
            by_folder[shared].setdefault(file.folder.path, file)
        return list(by_folder[max(by_folder)].values()) if found else []


def _shortened(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:count]) for count in range(len(parts) - 1, 0, -1)]


def _is_root(top: Folder) -> bool:
    """A few annotations among many clips do not count, nor do alignments beside transcripts."""
    annotations = _annotations(top)
    if not annotations:
        return False
    recordings, annotated = _Recordings(top), set()
    for file, kind in annotations.items():
        cues = _cues(file, kind, {"label": ""}, None) if kind in _NAMING_RECORDINGS else []
        for name in {cue.recording for cue in cues} or {""}:
            annotated.update(recordings.find(file, name))
    for audio in list(annotated):
        beside = (audio.folder.file(names.stem(audio.name) + end) for end in (".txt", ".lab"))
        if any(text and text not in annotations for text in beside):
            annotated.remove(audio)
    return 2 * len(annotated) >= recordings.count


def _cues(file: File, kind: str, roles: dict[str, str], encoding: str | None) -> list[Cue]:
    try:
        data = storage.read(file.path, 0, _LARGEST_FILE + 1)
    except OSError as error:
        raise SoundshardError(f"Cannot read {printable(file.path)}: {error.strerror}.") from None
    if len(data) > _LARGEST_FILE:
        raise SoundshardError(f"{printable(file.place)} is over 256 MiB. Split it by recording.")
    text = decode_text(data, file.place, encoding)
    try:
        cues = list(PARSERS[kind](text, roles))
    except SoundshardError as error:
        raise type(error)(f"{printable(file.place)}: {error}") from None
    if kind == "srt" and text.strip() and not cues:
        raise SoundshardError(f"{printable(file.place)} has no line of times. Save it as SubRip.")
    return cues


def _rows(annotations: dict[File, str], top: Folder, options: SourceOptions) -> Iterator[Row]:
    if options.audio_root:
        top = build_tree(options.audio_root, storage.walk(options.audio_root))
    recordings = _Recordings(top)
    splits = {file.folder: split for file, split, _ in grouped(top, names.is_audio)}
    annotated_by: dict[File, tuple[File, str]] = {}
    copies: collections.Counter[str] = collections.Counter()
    for file, kind in annotations.items():
        file.take()
        by_recording = collections.defaultdict(list)
        for cue in _cues(file, kind, dict(options.columns), options.encoding):
            by_recording[cue.recording].append(cue)
        for name, cues in by_recording.items():
            found = recordings.find(file, name)
            audio = found[0] if len(found) == 1 else None
            if audio:
                _check_one_annotation(annotated_by.setdefault(audio, (file, kind)), file, kind)
            name = name or names.stem(file.name)
            for row in _recording_rows(cues, kind, file, audio.place if audio else name, options):
                if audio:
                    row.path, row.size, row.stamp = audio.take()
                    row.split = splits.get(audio.folder, "")
                elif row.drop is not _NO_TIMES:
                    row.drop = rejected("missing", _why_missing(name, found))
                copies[row.id] += 1  # two speakers or two birds may start together
                row.id += f"~{copies[row.id]}" if copies[row.id] > 1 else ""
                yield row


def _check_one_annotation(first: tuple[File, str], file: File, kind: str) -> None:
    if first[0] != file and (first[1], kind) != ("raven", "raven"):
        raise UsageError(
            printable(
                f"{first[0].place} and {file.place} annotate the same recording. "
                "Name the files that you want as the sources, as in *.en.srt."
            )
        )


def _why_missing(name: str, found: list[File]) -> str:
    problem = "Several recordings are" if found else "No recording is"
    return f"{problem} called {quoted(name)}. Name the folder that it is in with --audio-root."


def _recording_rows(
    cues: Iterable[Cue], kind: str, file: File, recording: str, options: SourceOptions
) -> Iterator[Row]:
    """In the order of time, so that one pass over the recording serves them all."""
    cues = sorted(cues, key=lambda cue: cue.start if cue.start >= 0 else -1)
    # STM and RTTM say 1 for a whole recording too.
    has_channels = kind == "raven" or any(cue.channel for cue in cues)
    for cue in cues:
        origin = f"{file.place}:{cue.line}"
        row = Row(origin, file.path, origin)
        if not 0 <= cue.start <= cue.end < math.inf:
            row.drop = _NO_TIMES
            yield row
            continue
        row.offset, row.duration = abs(cue.start), round(cue.end - cue.start, 9)
        row.channel = cue.channel if has_channels else None
        row.drop = None if row.duration else _NO_LENGTH
        row.id = nfc(default_id(recording, row.channel or None, row.offset))
        _describe(row, {**cue.fields, "recording": recording}, options)
        yield row


def _describe(row: Row, fields: dict[str, str], options: SourceOptions) -> None:
    def cell(name: str, is_required: bool) -> str:
        if is_required and name and name not in fields:
            raise UsageError(
                f"{printable(row.origin)} has no column {quoted(name)}, only "
                f"{', '.join(map(quoted, fields))}.{closest(name, fields)}"
            )
        return nfc(fields.get(name, "")) if name else ""

    chosen = options.columns
    # A field that is given another role, as in --column text=label, loses its own.
    text, label, speaker = (
        cell(chosen.get(role, "" if role in chosen.values() else role), role in chosen)
        for role in ("text", "label", "speaker")
    )
    row.text, row.speaker = text or None, speaker or None
    row.labels = options.split_labels(label) if label else ()
    row.columns = {name: cell(name, True) for name in options.wanted_columns} or None


def _is_transcribed(kinds: Iterable[str], options: SourceOptions) -> bool:
    is_text_moved = options.columns.get("text") == "" or options.columns.get("label") == "text"
    return all(kind in _WITH_TEXT for kind in kinds) and not is_text_moved


@layout(
    _is_root,
    "recordings with subtitles or other time annotations",
    generic=_may_annotate,
    flags=("--column", "--audio-root"),
)
def annotations(corpus: FolderCorpus) -> Iterator[Row]:
    found = _annotations(corpus.top)
    corpus.transcribed = _is_transcribed(found.values(), corpus.options)
    return _rows(found, corpus.top, corpus.options)
