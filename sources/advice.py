"""The messages for files that no reader used. They offer choices, and never pick one."""

import json
import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence

from soundshard import storage
from soundshard.core.errors import SoundshardError, UsageError, printable, quoted
from soundshard.core.unicode import nfc
from soundshard.sources.folders import names
from soundshard.sources.folders.generic import grouped
from soundshard.sources.folders.tree import File, FileTest, Folder
from soundshard.sources.globs import Globs
from soundshard.sources.manifest.choices import Choice, flags, offer, some_cells
from soundshard.storage.archives.view import View

_FILES_SHOWN = 3
_TABLES_SHOWN = 8
_PATTERNS_SHOWN = 12
_ANNOTATIONS = (".srt", ".vtt", ".stm", ".ctm", ".rttm", ".textgrid")
_TRANSCRIPT = re.compile(r"\.(te?xt|lab|tra?ns?|transcript|wrd|norm\w*)$", re.IGNORECASE)
_LISTS = ("", ".txt", ".lst", ".list")
_ID_AND_TEXT = re.compile(r"([^\s,;|]+) [^\t|]+")


def unused_files_error(
    top: Folder,
    kind: str,
    unused: Sequence[File],
    view: View | None,
    still_to_read: FileTest | None,
) -> SoundshardError:
    """Names the files by their sort, each with the ways to use it and to ignore it."""
    advisor = _Advisor(top, view)
    used = [
        file
        for file in top.files_below()
        if file.is_taken or (still_to_read and still_to_read(file))
    ]
    by_sort = defaultdict(list)
    for file in unused:
        by_sort[advisor.sort_of(file)].append(file)

    lists = (f for f in used if not names.is_audio(f.name) and not names.is_array(f.name))
    evidence = next((f" (with {advisor.shown(file)})" for file in lists), "")
    lines = [f"{top.path} was read as {kind}{evidence}, which leaves files unused."]
    for sort, files in by_sort.items():
        lines += [
            f"{sort.capitalize()}: {_examples([advisor.shown(f) for f in files[:3]], len(files))}",
            f"  To use: {advisor.how_to_use(sort, files)}",
            f"  To leave out: {_how_to_ignore(top, files, used)}",
        ]
    if kind == "class-folders":
        classes = dict.fromkeys(label for _, _, label in grouped(top, names.is_audio) if label)
        shown = _examples([quoted(name) for name in classes], len(classes))
        lines.append(
            f"Without these files, the classes are the folders' names: {shown}. If those are "
            "speakers or the like, add --source-kind flat."
        )
    return SoundshardError(printable("\n".join(lines)))


def no_corpus_error(location: str, top: Folder) -> SoundshardError:
    """The error for a place that holds no corpus, with the likeliest remedy."""
    is_local = storage.is_local(location)
    if not top.holds(bool) and not (is_local and os.path.isdir(location)):
        if is_local and os.path.lexists(location):
            return UsageError(f"{location} is not a regular file or a folder. Save it as a file.")
        return UsageError(f"{location} does not exist. Name a manifest or a corpus folder.")
    tables = [file.place for file in top.files_below(names.is_table)]
    others = top.files_below(lambda name: not names.is_harmless(name))
    suffixes = Counter(names.suffix(file.name) or "without a suffix" for file in others)
    if tables:
        shown = _examples(tables, len(tables))
        remedy = f"To build from a manifest, name the file, not its folder. It has {shown}."
    elif suffixes:
        shown = ", ".join(f"{number:,} {suffix}" for suffix, number in suffixes.most_common(6))
        remedy = f"Its files are {shown}. If they are audio, list them in a manifest."
    else:
        remedy = "Name the folder that holds the corpus; hidden and ignored files do not count."
    return SoundshardError(printable(f"{location} holds no audio. {remedy}"))


def _examples(first: Sequence[str], total: int) -> str:
    more = f" and {total - _FILES_SHOWN:,} more" if total > _FILES_SHOWN else ""
    return ", ".join(first[:_FILES_SHOWN]) + more


class _Advisor:
    """Works out what an unused file probably is, and how it could be read."""

    def __init__(self, top: Folder, view: View | None) -> None:
        self._top, self._view = top, view
        self._clips: dict[str, list[File]] = defaultdict(list)
        for clip in top.files_below(names.is_audio):
            self._clips[_clip_name(clip.name)].append(clip)

    def _real_path(self, file: File) -> str:
        return self._view.real(file.path) if self._view else file.path

    def shown(self, file: File) -> str:
        """The file's place in the source, with the archive that holds it."""
        return self._real_path(file).removeprefix(f"{self._top.path}/")

    def sort_of(self, file: File) -> str:
        suffix, belongs_to_clip = names.suffix(file.name), _clip_name(file.name) in self._clips
        if names.is_audio(file.name):
            return "audio"
        if names.is_archive(file.name):
            return "archives"
        if suffix in _ANNOTATIONS:
            return "annotations"
        if belongs_to_clip and suffix in (".json", ".cls"):
            return "sidecar files"
        if belongs_to_clip and _TRANSCRIPT.search(file.name):
            return "transcripts"
        return "tables" if names.is_table(file.name) or suffix in _LISTS else "other files"

    def how_to_use(self, sort: str, files: Sequence[File]) -> str:
        match sort:
            case "tables":
                return self._how_to_use_tables(files)
            case "transcripts":
                return self._how_to_use_transcripts(files)
            case "sidecar files":
                return (
                    "pass --source-kind webdataset, and say with --column which key is the text or "
                    f"the label. The first one starts with {quoted(files[0].head())}."
                )
            case "annotations":
                return "to get a row for each cue, name these files in place of the folder."
            case "archives":
                return (
                    "name each as a source of its own, or unpack it. Archives that lie beside "
                    "loose audio or another tool's dataset are not opened."
                )
            case "audio":
                return "add them to the corpus's tables, or name them as a source of their own."
        return "if they are audio, list them in a manifest. If they are tables, save them as CSV."

    def _how_to_use_transcripts(self, transcripts: Sequence[File]) -> str:
        """A clip may have several, such as a.en.txt and a.ko.txt. Each is a choice."""
        by_ending: dict[str, File] = {}
        for file in transcripts:
            by_ending.setdefault(nfc(file.name).removeprefix(_clip_name(file.name)), file)
        choices = [
            Choice(
                _pairing_flags(self._clips[_clip_name(file.name)], file),
                some_cells([file.head().strip()]),
            )
            for file in list(by_ending.values())[:_TABLES_SHOWN]
        ]
        if len(choices) == 1:
            return (
                f"if they are the clips' texts, pass {choices[0].flags}. "
                f"The first is {choices[0].result}."
            )
        return offer("choose the clips' texts, and leave the others out:", choices)

    def _how_to_use_tables(self, tables: Sequence[File]) -> str:
        paths = shlex.join(self._real_path(table) for table in tables[:_TABLES_SHOWN])
        more = " and the others" if len(tables) > _TABLES_SHOWN else ""
        ways = [f"if they list the clips, name {paths}{more} in place of the folder."]
        first = tables[0]
        if first.folder is self._top or self._view:
            ways.append("--audio-root names the folder from which their paths start.")
        else:
            root = shlex.quote(self._top.path)
            ways.append(f"If their paths start from that folder, add --audio-root {root}.")
        line = _ID_AND_TEXT.fullmatch(first.head().partition("\n")[0].strip())
        if line and line[1] in self._clips:
            keys = {"table": first.place, "line": "{id} {text}", "audio": "{id}.*"}
            ways.append(
                f"The first line is {some_cells([line[0]])}. If that is a clip's name and its "
                f"text, save {json.dumps(keys)} as c.yaml and pass --source-kind c.yaml. "
                "For a label, write {label} in place of {text}."
            )
        return " ".join(ways)


def _clip_name(name: str) -> str:
    """a.normalized.txt belongs to a.wav, but blues.00001.wav is not blues.00002.wav."""
    return re.sub(r"(\.[^\W\d]\w*)+$", "", nfc(name))


def _pairing_flags(clips: list[File], text: File) -> str:
    """The patterns for all clips and transcripts that lie like this transcript and its clip."""
    text_folders = text.place.split("/")[:-1]
    clip = max(clips, key=lambda file: len(set(file.place.split("/")) & set(text_folders)))
    clip_folders = clip.place.split("/")[:-1]
    while clip_folders and text_folders and clip_folders[0] == text_folders[0]:
        clip_folders, text_folders = clip_folders[1:], text_folders[1:]
    # A folder's name that is in both paths, such as a speaker's, becomes a field.
    fields = {
        name: f"{{folder{number}}}"
        for number, name in enumerate(clip_folders, 1)
        if name in text_folders
    }
    audio_start = "".join(f"{fields.get(name, name)}/" for name in clip_folders)
    text_start = "".join(f"{fields.get(name, name)}/" for name in text_folders)
    ending = nfc(text.name).removeprefix(_clip_name(clip.name))
    return flags(path=f"{audio_start}{{name}}.*", text=f"{text_start}{{name}}{ending}")


def _how_to_ignore(top: Folder, files: Sequence[File], used: Sequence[File]) -> str:
    """Flags that cover the files, and none that is used."""
    patterns: list[str] = []
    rest = list(files)
    while rest and len(patterns) < _PATTERNS_SHOWN:
        for pattern in _patterns_for(rest[0], is_one_of_many=len(files) > _FILES_SHOWN):
            globs = Globs([pattern], top.path)
            if not any(globs.match(file.path) for file in used):
                break
        patterns.append(pattern)
        rest = [file for file in rest[1:] if not globs.match(file.path)]
    advice = "pass " + " ".join(f"--ignore {shlex.quote(pattern)}" for pattern in patterns)
    if rest:
        wide = shlex.quote(f"*{names.suffix(rest[0].name)}")
        return f"{advice} and so on. --allow-unused {wide} leaves out all that no row needs."
    return advice


def _patterns_for(file: File, is_one_of_many: bool) -> list[str]:
    """From the widest to the narrowest."""
    folders = file.place.split("/")[:-1]
    wide = ["/".join(folders[:depth]) + "/" for depth in range(1, len(folders) + 1)]
    if "." in file.name and not names.is_archive(file.name):
        wide.insert(0, "*." + file.name.rpartition(".")[2])
    patterns = [*wide, file.place] if is_one_of_many else [file.place]
    return [*(text for text in patterns if not text.startswith("-")), f"/{file.place}"]
