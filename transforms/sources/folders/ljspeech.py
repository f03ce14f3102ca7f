"""LJSpeech: `wavs/`, and a `metadata.csv` of `id|text|normalised text` without any quoting."""

from collections.abc import Iterator

from soundshard.transforms.row import Row
from soundshard.transforms.sources.folders import names, transcripts
from soundshard.transforms.sources.folders.layout import (
    Contents,
    Layout,
    Source,
    head,
    malformed_row,
)
from soundshard.transforms.sources.folders.transcripts import Utterance
from soundshard.transforms.sources.folders.tree import File, Folder, audio_by_stem
from soundshard.transforms.unicode import nfc

_METADATA = "metadata.csv"


def _is_root(folder: Folder) -> bool:
    """Other corpora have a metadata.csv too, so some line must begin with a clip's id and a bar."""
    metadata, wavs = folder.file(_METADATA), folder.folders.get("wavs")
    if metadata is None or wavs is None:
        return False
    lines = head(metadata).splitlines()
    keys = {nfc(line.partition("|")[0].strip()) for line in lines if "|" in line}
    return any(nfc(names.stem(name)) in keys for name in wavs.names)


def _utterances(file: File, source: Source, malformed: list[Row]) -> Iterator[Utterance]:
    for number, line in source.lines(file):
        key, *texts = (cell.strip() for cell in line.split("|"))
        if key and texts and not any(texts[2:]):
            text = next(filter(None, reversed(texts)), "")
            yield Utterance(nfc(key), text, f"{file.place}:{number}")
        else:
            message = "The line is not id|text or id|text|normalised text. Mend it."
            malformed.append(malformed_row(file, number, message))


def _root_rows(metadata: File, source: Source) -> Iterator[Row]:
    wavs = metadata.folder.folders["wavs"]
    malformed: list[Row] = []
    utterances = _utterances(metadata, source, malformed)
    yield from transcripts.pair(utterances, audio_by_stem(wavs), lambda k: f"{wavs.path}/{k}.wav")
    yield from malformed


def _rows(source: Source) -> Iterator[Row]:
    for metadata in filter(None, (root.file(_METADATA) for root in source.roots)):
        name = metadata.folder.name
        for row in _root_rows(metadata, source):
            row.split = name if names.is_split(name) else ""
            yield row


LAYOUT = Layout(
    "wavs/ and a metadata.csv of id|text lines",
    _is_root,
    lambda source: Contents(_rows(source), transcribed=True),
)
