"""The speech corpora that pair texts and audio by rules that a description cannot give."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from soundshard.core.drops import DropError, rejected
from soundshard.core.errors import SoundshardError, quoted
from soundshard.core.row import Row
from soundshard.core.unicode import nfc
from soundshard.sources.folders.generic import text_beside, texts_without_audio
from soundshard.sources.folders.layout import FolderCorpus, layout, malformed, split_of_root
from soundshard.sources.folders.names import is_audio, is_text, stem
from soundshard.sources.folders.tree import File, Folder
from soundshard.sources.lines import key_and_rest
from soundshard.sources.manifest import read_table
from soundshard.sources.manifest.rows import RowMaker
from soundshard.sources.splits import is_split_word, is_subset_name

Utterance = tuple[str, str, str]  # the origin, the stem of its audio file, and its text

_TRANS = re.compile(r"\.trans\.txt$").search
_PROMPTS = ("etc/PROMPTS", "etc/prompts-original", "etc/prompts.txt")
_VOICE_TABLES = ("train.tsv", "dev.tsv", "test.tsv", "validated.tsv")


def _pair(utterances: Iterable[Utterance], folders: list[Folder], suffix: str) -> Iterator[Row]:
    """A row for each text, then one for each audio file that has none. Ids are the stems."""
    audio: dict[str, File] = {}
    for clip in (clip for folder in folders for clip in folder.files(is_audio)):
        first = audio.setdefault(nfc(stem(clip.name)), clip)
        # A copy beside the publisher's own file says nothing new. Other pairs stop the run.
        if first.name.endswith(suffix):
            clip.take()
    seen, unreadable = set(), None
    try:
        for origin, key, text in utterances:
            file = audio.get(key)
            row = file.row(key, origin) if file else folders[0].missing(key + suffix, origin, key)
            row.text = text or None
            if key in seen:
                message = f"{quoted(key)} has an earlier line in this file. Delete one of the two."
                row.id, row.drop = f"{key}@{origin}", rejected("duplicate_id", message)
            seen.add(key)
            yield row
    except DropError as error:
        unreadable = error.drop
    for row in (clip.row(key) for key, clip in audio.items() if key not in seen):
        row.drop = unreadable
        yield row


def _is_chapter(folder: Folder) -> bool:
    """A chapter that has lost its transcript is still known by the names of its audio."""
    prefix = "-".join(folder.path.split("/")[-2:])
    flac = folder.files(lambda name: name.startswith(f"{prefix}-") and name.endswith(".flac"))
    return any(map(_TRANS, folder.names)) or (prefix.replace("-", "").isdigit() and any(flac))


@layout(_is_chapter, "folders that hold audio and a .trans.txt file", transcribed=True)
def librispeech(corpus: FolderCorpus) -> Iterator[Row]:
    """`<subset>/<speaker>/<chapter>/`, with one `.trans.txt` in each chapter."""

    def read(chapter: Folder) -> list[Row]:
        lines = (line for file in chapter.files(_TRANS) for line in corpus.transcript(file).items())
        texts = ((origin, *key_and_rest(" ".join(line.split()))) for origin, line in lines)
        return list(_pair(texts, [chapter], ".flac"))

    subsets = [f"//{chapter.path}".split("/")[-3] for chapter in corpus.roots]
    are_several = len(set(subsets)) > 1
    for subset, rows in zip(subsets, corpus.map(read, corpus.roots), strict=True):
        for row in rows:
            row.split = subset if are_several or is_subset_name(subset) else ""
            if parts := re.fullmatch(r"([^-]+)-([^-]+)-[^-]+", row.id):
                row.speaker, row.columns = parts[1], corpus.columns({"chapter": parts[2]})
            yield row


def _is_speaker(folder: Folder) -> bool:
    sentences = (re.match(r"(?i)S[AIX]\d+\.(WAV|TXT)", name) for name in folder.names)
    return bool(re.fullmatch(r"(?i)[FM][A-Z]{3}\d", folder.name)) and any(sentences)


@layout(_is_speaker, "speakers' folders such as FCJF0, with SA1.WAV and SA1.TXT", transcribed=True)
def timit(corpus: FolderCorpus) -> Iterator[Row]:
    """`<TRAIN or TEST>/<dialect>/<speaker>/SA1.WAV`, with a `.TXT` beside it, in any case."""

    def read(folder: Folder) -> Iterator[Row]:
        folder.pass_over(is_audio)
        for audio in folder.files(is_audio):
            twin = stem(audio.name) if is_audio(stem(audio.name)) else ""
            if not folder.file(twin):  # some copies add SA1.WAV.wav, in RIFF
                yield corpus.with_text(audio.row(), text_beside(folder, twin or audio.name))
        yield from texts_without_audio(folder)

    for folder, rows in corpus.map(lambda root: (root, list(read(root))), corpus.roots):
        *_, part, dialect, speaker = f"//{folder.path}".upper().split("/")
        part, dialect = (part, dialect) if re.fullmatch(r"DR\d", dialect) else (dialect, "")
        for row in rows:
            row.text = re.sub(r"^\d+ \d+( |$)", "", " ".join((row.text or "").split())) or None
            row.split, row.speaker = part.lower() if is_split_word(part) else "", speaker
            row.columns = corpus.columns({"dialect": dialect, "sex": speaker[0]})
            yield row


def _recordings(submission: Folder) -> list[Folder]:
    return [it for it in map(submission.child, ("wav", "flac")) if any(it.files(is_audio))]


def _is_submission(folder: Folder) -> object:
    is_marked = "txt" in folder.folders or any(map(folder.file, ("etc/README", *_PROMPTS)))
    return folder.file("etc/PROMPTS") or (is_marked and _recordings(folder))


@layout(_is_submission, "folders with wav/ or flac/, and etc/PROMPTS or txt/", transcribed=True)
def voxforge(corpus: FolderCorpus) -> Iterator[Row]:
    """A file in `txt/` wins over a line of `etc/PROMPTS`, because it is what people correct."""

    def utterances(submission: Folder, texts: dict[str, File]) -> Iterator[Utterance]:
        file = next(filter(None, map(submission.file, _PROMPTS)), None)
        for origin, line in corpus.transcript(file).items() if file else ():
            path, text = key_and_rest(line)
            key = stem(key) if is_audio(key := re.split(r"[\\/]", path)[-1]) else key
            if key not in texts and not line.startswith(";"):
                yield origin, key, text
        yield from ((text.place, key, "") for key, text in texts.items())

    def read(submission: Folder) -> list[Row]:
        texts = {nfc(stem(file.name)): file for file in submission.child("txt").files(is_text)}
        folders, name = _recordings(submission) or [submission.child("wav")], nfc(submission.name)
        rows = list(_pair(utterances(submission, texts), folders, f".{folders[0].name}"))
        user = found[1] if (found := re.fullmatch(r"(.+?)-\d{8}(-.*)?", name)) else None
        for row in rows:
            if text := texts.get(row.id):
                row.drop = None if row.stamp else row.drop  # it needs no prompt
                corpus.with_text(row, text, comment=(";",))
            row.id, row.speaker = f"{name}/{row.id}", name if user == "anonymous" else user
            row.split = next(filter(is_split_word, submission.path.split("/")[:-3:-1]), "")
        return rows

    # A submission without any text is no sign of VoxForge, but it is part of it.
    submissions = (f for f in corpus.top.descend() if _is_submission(f) or _recordings(f))
    return itertools.chain.from_iterable(corpus.map(read, submissions))


def _is_locale(folder: Folder) -> bool:
    headers = (file.head().lower().split("\n")[0] for file in folder.files(_VOICE_TABLES.count))
    names = ({cell.strip(' "\r') for cell in header.split("\t")} for header in headers)
    return "clips" in folder.folders and any({"path", "sentence"} <= cells for cells in names)


@layout(_is_locale, "clips/, and validated.tsv or train.tsv with sentences", transcribed=True)
def common_voice(corpus: FolderCorpus) -> Iterator[Row]:
    """`validated.tsv` counts only where the tables of the splits have no rows."""
    # --column and --delimiter are meant for the manifests among the sources.
    options = dataclasses.replace(corpus.options, columns={}, delimiter=None)
    corpus.may_lack_splits = True  # a small language has only validated.tsv
    for locale in corpus.roots:
        row = None
        for file in filter(None, map(locale.file, _VOICE_TABLES)):
            split = stem(file.name).removeprefix("validated")
            if not file.take().size or (row and not split):
                continue
            for record in (table := read_table(file.path, options)).records:
                cells = {name.lower(): cell.strip() for name, cell in record.named.items()}
                origin, name = f"{file.place}:{record.line}", cells.get("path")
                if record.problem or not name:
                    row = malformed(file, origin, record.problem or "It has no path. Mend it.")
                else:
                    row = locale.row(f"clips/{name}{'' if is_audio(name) else '.mp3'}", origin)
                    row.text = cells.get("sentence") or None
                    row.speaker = cells.get("client_id") or None
                    accent = cells.get("accents", cells.get("accent", ""))  # releases differ
                    row.columns = corpus.columns({**cells, "accent": accent, "accents": accent})
                row.split = split
                yield row
            corpus.notes += table.notes
            corpus.warnings += table.warnings


def _is_ljspeech(folder: Folder) -> bool:
    """Other corpora have a metadata.csv too, so some line must begin with a clip's id and a bar."""
    file, wavs = folder.file("metadata.csv"), folder.child("wavs")
    lines = file.head().splitlines() if file and wavs.names else []
    keys = {nfc(line.partition("|")[0].strip()) for line in lines if "|" in line}
    return bool(keys) and any(nfc(stem(name)) in keys for name in wavs.names)


@layout(_is_ljspeech, "wavs/ and a metadata.csv of id|text", transcribed=True)
def ljspeech(corpus: FolderCorpus) -> Iterator[Row]:
    """`id|text|normalised text`, without any quoting, unless --column numbers the columns."""

    def numbered_rows(file: File) -> Iterator[Row]:
        columns = {"path": "1", "id": "1", **corpus.options.columns}
        options = dataclasses.replace(corpus.options, columns=columns, delimiter="|")
        table = read_table(file.take().path, options)
        table.name = file.place
        yield from RowMaker(table, corpus.paths(file.path)).rows()
        corpus.warnings += table.warnings

    def rows() -> Iterator[Row]:
        for file in filter(None, (root.file("metadata.csv") for root in corpus.roots)):
            for row in numbered_rows(file) if is_numbered else _ljspeech_rows(file, corpus):
                row.split = row.split or split_of_root(file.folder)
                yield row

    if is_numbered := "".join(corpus.options.columns.values()).isdecimal():
        corpus.ignores = ("--delimiter",)
    return rows()


def _ljspeech_rows(file: File, corpus: FolderCorpus) -> Iterator[Row]:
    lines = {origin: [cell.strip() for cell in s.split("|")] for origin, s in corpus.lines(file)}
    # Corpora that borrow this layout often put a speaker or an emotion in the third column.
    pairs = [cells[1:3] for cells in itertools.islice(lines.values(), 100) if any(cells[2:3])]
    unlike = [(a, b) for a, b in pairs if SequenceMatcher(None, a.lower(), b.lower()).ratio() < 0.5]
    if 2 * len(unlike) > len(pairs):
        second, third = ("".join(set(column)) for column in zip(*unlike, strict=True))
        if len(third) < len(second) or third.count(" ") < second.count(" "):
            raise SoundshardError(
                f"{file.place}: the third column, with {quoted(unlike[0][1])}, does not look like "
                "the second one normalised. Pass --column text=2 --column speaker=3, or "
                "--column text=3 if it is the text."
            )
    sound = {origin: c for origin, c in lines.items() if c[0] and c[1:] and not any(c[3:])}
    texts = ((origin, nfc(c[0]), "".join(c[2:]) or c[1]) for origin, c in sound.items())
    yield from _pair(texts, [file.folder.child("wavs")], ".wav")
    message = "The line is not id|text or id|text|normalised text. Mend it."
    yield from (malformed(file, origin, message) for origin in lines if origin not in sound)
