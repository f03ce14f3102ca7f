"""Large corpora made from a few real clips."""

import csv
import itertools
from pathlib import Path

import soundfile

_CLIPS_PER_CHAPTER = 50


def linked_corpus(
    source: Path, hours: float, target: Path, subset: str = "train-clean-100"
) -> Path:
    """A LibriSpeech folder of `hours`, made by linking the source's clips under new names."""
    texts = _texts(source)
    clips = [(clip, soundfile.info(clip).duration) for clip in sorted(source.rglob("*.flac"))]
    if not clips:
        raise SystemExit(f"{source} holds no LibriSpeech clips.")
    seconds = 0.0
    for number, (clip, duration) in enumerate(itertools.cycle(clips)):
        if seconds >= hours * 3600:
            break
        chapter, utterance = divmod(number, _CLIPS_PER_CHAPTER)
        folder = target / subset / str(chapter) / "1"
        folder.mkdir(parents=True, exist_ok=True)
        name = f"{chapter}-1-{utterance:04d}"
        (folder / f"{name}.flac").symlink_to(clip.resolve())
        with open(folder / f"{chapter}-1.trans.txt", "a") as transcript:
            transcript.write(f"{name} {texts[clip.stem]}\n")
        seconds += duration
    return target


def audio_folder(corpus: Path, target: Path) -> Path:
    """A LibriSpeech folder's clips and texts, laid out as Hugging Face's `audiofolder`."""
    target.mkdir()
    texts = _texts(corpus)
    with open(target / "metadata.csv", "w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file_name", "text"])
        for clip in sorted(corpus.rglob("*.flac")):
            (target / clip.name).symlink_to(clip.resolve())
            table.writerow([clip.name, texts[clip.stem]])
    return target


def long_recording(source: Path, hours: float, target: Path) -> Path:
    """A folder with one FLAC file, in which the source's clips follow one another."""
    target.mkdir()
    clips = itertools.cycle(sorted(source.rglob("*.flac")))
    with soundfile.SoundFile(target / "long.flac", "w", 16_000, 1, "PCM_16") as file:
        while (missing := round(hours * 3600 * 16_000) - file.frames) > 0:
            file.write(soundfile.read(next(clips), dtype="int16")[0][:missing])
    return target


def one_second_clips(source: Path, count: int, target: Path) -> Path:
    """Class folders of `count` links to 500 one-second WAVs cut from the source's clips."""
    originals = target.with_name(f"{target.name}-originals")
    originals.mkdir(parents=True)
    blocks = (
        block
        for clip in sorted(source.rglob("*.flac"))
        for block in soundfile.blocks(clip, 16_000, dtype="int16")
        if len(block) == 16_000
    )
    for number, block in enumerate(itertools.islice(blocks, 500)):
        soundfile.write(originals / f"{number}.wav", block, 16_000)
    for number, original in zip(range(count), itertools.cycle(sorted(originals.iterdir()))):
        folder = target / f"class{number % 35}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.wav").symlink_to(original)
    return target


def long_manifest(clips: Path, rows: int, path: Path) -> Path:
    """A CSV of `rows` distinct rows with an id, a label, a speaker and a sentence."""
    files = itertools.cycle(sorted(clip.relative_to(clips) for clip in clips.rglob("*.wav")))
    with open(path, "w") as manifest:
        manifest.write("path,id,label,speaker,text\n")
        for number, file in zip(range(rows), files, strict=False):
            manifest.write(
                f"{clips / file},u{number},{file.parent},s{number % 2000},"
                f'"sentence {number}, which is about as long as a spoken one"\n'
            )
    return path


def _texts(corpus: Path) -> dict[str, str]:
    return dict(
        line.split(" ", 1)
        for transcript in corpus.rglob("*.trans.txt")
        for line in transcript.read_text().splitlines()
    )
