"""The files that gave no row: a note on each sort, and a doubt where they tell of the clips."""

import json
import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable

from soundshard import storage
from soundshard.core.errors import SoundshardError, UsageError
from soundshard.sources.folders import names
from soundshard.sources.folders.tree import File, Folder
from soundshard.sources.manifest.columns import flags, roles_named
from soundshard.sources.manifest.guesses import may_matter

_LISTS = ("", ".txt", ".lst", ".list")
_FILES_OPENED = 20
_TRANSCRIPT = re.compile(r"\.(te?xt|lab|tra?ns?|transcript|wrd|norm\w*)$", re.I)
_NOTES = {
    "audio": "Audio that is not part of the {kind} corpus was left out: {0}.",
    "table": "Not used: {0}. To build from a manifest, name the file, not its folder.",
    "archive": "Archives beside loose audio are not opened: {0}. Name them as sources.",
    "other": "Ignored, as no part of the {kind} layout: {0} ({1}).",
}


def leftover_notes(top: Folder, kind: str) -> dict[str, str]:
    tallies = _tally(file for folder in top.descend() for file in folder.untaken())
    sorts = (sort for sort in _NOTES if sort in tallies)
    return {sort: _NOTES[sort].format(*tallies[sort], kind=kind) for sort in sorts}


def nothing_to_read(location: str, top: Folder) -> SoundshardError:
    """The error for a place that holds no corpus, with the likeliest remedy."""
    if not top.holds(bool) and not (storage.is_local(location) and os.path.isdir(location)):
        if storage.is_local(location) and os.path.lexists(location):
            return UsageError(f"{location} is not a regular file or a folder. Save it as a file.")
        return UsageError(f"{location} does not exist. Name a manifest or a corpus folder.")
    remedy = "Name the folder that holds the corpus; hidden files and folders are ignored."
    if tables := (tallies := _tally(top.files_below())).get("table"):
        remedy = f"To build from a manifest, name the file, not its folder. It has {tables[0]}."
    elif others := tallies.get("other"):
        remedy = f"Its files are {others[1]}. If they are audio, list them in a manifest."
    return SoundshardError(f"{location} holds no audio. {remedy}")


def _tally(files: Iterable[File]) -> dict[str, tuple[str, str]]:
    """For each sort, a few of its files, and their commonest suffixes."""
    examples: dict[str, list[str]] = defaultdict(list)
    suffixes: dict[str, Counter[str]] = defaultdict(Counter)
    for file in files:
        suffixes[sort := _sort_of(file.name)][names.suffix(file.name) or "without a suffix"] += 1
        if len(examples[sort]) < 3:
            examples[sort].append(file.place)
    tallies = {}
    for sort, counts in suffixes.items():
        more = f" and {counts.total() - 3:,} more" if counts.total() > 3 else ""
        common = ", ".join(f"{count:,} {suffix}" for suffix, count in counts.most_common(6))
        common += ", …" if len(counts) > 6 else ""
        tallies[sort] = ", ".join(examples[sort]) + more, common
    return tallies


def _sort_of(name: str) -> str:
    if names.is_audio(name):
        return "audio"
    if names.is_table(name) and "vocab" not in name:
        return "table"
    return "archive" if names.is_archive(name) else "" if names.is_paperwork(name) else "other"


def unused_evidence(top: Folder, kind: str, warnings: list[str]) -> str:
    """Why a folder should not be read as bare audio: other files in it are about its clips."""
    others = list(top.files_below(lambda name: _sort_of(name) in ("other", "table")))
    clips: dict[str, list[File]] = defaultdict(list)
    for clip in top.files_below(names.is_audio) if others else ():
        clips[_first_stem(clip.name)].append(clip)
    settle = f"If it is meant to be left out, pass --source-kind {kind}."
    if texts := [f for f in others if _TRANSCRIPT.search(f.name) and _first_stem(f.name) in clips]:
        advice = _pairing_flags(clips[_first_stem(texts[0].name)], texts[0])
        doubt = f"{texts[0].place} looks like a transcript. To use such files, pass {advice}."
        if 2 * len(texts) >= sum(map(len, clips.values())):
            return f"{doubt} {settle}"
        warnings.append(f"No clip has text, but {doubt}")
    lists = (f for f in others if names.is_table(f.name) or names.suffix(f.name) in _LISTS)
    for file in sorted(lists, key=lambda f: f.place.count("/"))[:_FILES_OPENED]:
        if _first_stem(file.name) not in clips and _says_more(file, clips, kind != "flat"):
            doubt = f"{file.place} says more about these clips than their folders do."
            doubt += f" {_how_to_use(file)} {settle}"
            if kind == "flat" or not has_only_a_path(file):
                return doubt
            warnings.append(doubt)
    return ""


def _how_to_use(table: File) -> str:
    if re.match(r"[^\s,;|]+ [^\t|]+$", table.head().partition("\n")[0]):
        description = json.dumps({"table": table.place, "line": "{id} {text}", "audio": "{id}.*"})
        return f"If it has their texts, save {description} as c.yaml and pass --source-kind c.yaml."
    return f"Build from it and any like it: name {shlex.quote(table.path)} in place of the folder."


def _first_stem(name: str) -> str:
    """a.normalized.txt belongs to a.wav, but blues.00001.wav is not blues.00002.wav."""
    return re.sub(r"(\.[^\W\d]\w*)+$", "", name)


def _says_more(table: File, clips: dict[str, list[File]], labelled: bool) -> bool:
    """Whether most lines name a clip, with something other than a number or its folder's name."""
    if names.suffix(table.name) in (".parquet", ".gz"):
        return table.name.lower().startswith(("metadata", "manifest", "train"))
    lines, telling = [line for line in table.head().splitlines()[:50] if line.strip()], 0
    for cells in (re.findall(r"[^\s,;|\"'\[\]{}]+", line) for line in lines):
        for place, name in enumerate(re.split(r"[\\/]", cell)[-1] for cell in cells):
            if (place == 0 or not name.isdecimal()) and (found := clips.get(_first_stem(name))):
                rest = {*cells[:place], *cells[place + 1 :]}
                folders = {folder for clip in found[:100] for folder in clip.place.split("/")[:-1]}
                is_class_again = labelled and folders & rest
                telling += any(map(names.is_split, rest - folders) if is_class_again else rest)
                break
    return telling > 0 and (names.suffix(table.name) == ".json" or 2 * telling >= len(lines) - 1)


def has_only_a_path(table: File) -> bool:
    """Whether it has a header, in which no other column is named for a role."""
    header = re.split("[\t,;|]", table.head().partition("\n")[0])
    return roles_named(header) == {"path"} and not any(map(may_matter, header))


def _pairing_flags(clips: list[File], text: File) -> str:
    """Patterns for all pairs that lie like this one."""
    clip = max(clips, key=lambda f: len(set(f.place.split("/")) & set(text.place.split("/"))))
    own, others = clip.place.split("/")[:-1], text.place.split("/")[:-1]
    while own and others and own[0] == others[0]:
        own, others = own[1:], others[1:]
    fields = {name: f"{{folder{n}}}" for n, name in enumerate(own, 1) if name in others}
    audio, texts = ("".join(f"{fields.get(n, n)}/" for n in folders) for folders in (own, others))
    suffix = text.name.removeprefix(_first_stem(clip.name))
    return flags(path=f"{audio}{{name}}.*", text=f"{texts}{{name}}{suffix}")
