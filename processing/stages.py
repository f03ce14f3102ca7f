"""What happens to one row, stage by stage, free of Beam. Any stage may raise DropError."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import xxhash

from soundshard.configs.recipe import Recipe
from soundshard.core.clip import Audio, Clip, Lineage, Samples, current_lineage
from soundshard.core.drops import Drop, DropError, filter_out, reject
from soundshard.core.row import Row
from soundshard.processing.arrays import load_arrays
from soundshard.processing.audio import silence, speech, spool
from soundshard.processing.audio.decode import LastRecording, decode_unlevelled
from soundshard.processing.audio.fit import Fitted, fit, to_samples
from soundshard.processing.audio.normalize import level
from soundshard.processing.audio.resample import at_speed
from soundshard.processing.features import extractor
from soundshard.processing.length import judge_length


class Stages:
    """The stages as one split's recipe sets them up."""

    def __init__(self, recipe: Recipe, stores_text: bool) -> None:
        self._recipe = recipe
        self._levels = recipe.audio.normalize != "none"
        self._cuts_at_pauses = recipe.fit.long == "speech"
        if self._cuts_at_pauses:
            speech.check_installed()
        self._extract = extractor(recipe.features) if recipe.features else None
        self._guards_text = stores_text and not recipe.fit.allow_text
        self._last_recording = LastRecording()

    def decode(self, row: Row, data: bytes | None = None) -> Clip:
        """The row's audio, trimmed and levelled."""
        if row.container:
            clip = _clip_of(Lineage(row), None, 0)
            clip.features, clip.arrays = load_arrays(row, self._recipe.limits, data)
            return clip

        settings = self._recipe.audio
        original = decode_unlevelled(row, settings, self._recipe.limits, data, self._last_recording)
        audio = original
        rate, start, shortfall = audio.sample_rate, row.offset or 0.0, None
        seconds = len(audio.samples) / rate
        if seconds >= (settings.first_seconds or float("inf")) and self._has_text(row.text):
            self._check_length(seconds)
            self._guard_text(row.text)
        if settings.trim:
            audible = silence.audible_range(audio.samples, rate, settings.silence_db)
            if audible is None:
                raise filter_out("silent", "Every sample is zero, so audio.trim leaves nothing.")
            audio, start = Audio(audio.samples[slice(*audible)], rate), start + audible[0] / rate
        if self._levels and not self._cuts_at_pauses:  # where each piece is levelled instead
            shortfall = level(audio.samples, rate, settings)
        seconds = len(audio.samples) / rate
        lineage = Lineage(
            row,
            seconds=seconds,
            digest=_digest(audio),
            decoded=audio,
            place=(start, start + seconds),
            length=seconds,
            source_rate=original.source_rate,
            unended=original.unended,
            loudness_shortfall=shortfall,
        )
        return _clip_of(lineage, audio.samples, rate)

    def pad_or_tile(self, clip: Clip) -> Iterator[Clip]:
        """A copy at each speed, cut at its pauses, and then fitted."""
        if clip.samples is None:
            yield clip
            return
        if (lineage := current_lineage(clip)) is not clip.lineage:
            clip = replace(clip, lineage=lineage)
        copies = (self._at_speed(clip, speed) for speed in self._recipe.augment.speed)
        pieces = [piece for copy in copies for piece in self._at_pauses(copy)]
        # A clip must know how many its row gives, so all are counted before the first is made.
        plans = [self._plan(piece) for piece in pieces]
        counts = (plan.count if isinstance(plan, Fitted) else 1 for plan in plans)
        *firsts, parts = itertools.accumulate(counts, initial=0)
        share, shares = clip.lineage.row.share
        own = range(parts * share // shares, parts * (share + 1) // shares)
        for piece, plan, first in zip(pieces, plans, firsts, strict=True):
            if (piece.lineage.parts, piece.lineage.part) != (parts, first):
                piece = replace(piece, lineage=replace(piece.lineage, parts=parts, part=first))
            if isinstance(plan, Fitted):
                yield from self._windows(self._levelled(piece), own)
            elif parts == 1:
                raise DropError(plan)
            elif first in own:
                yield replace(piece, lineage=replace(piece.lineage, drop=plan))

    def extract_features(self, clip: Clip) -> Clip:
        if self._extract is None or clip.samples is None or clip.lineage.drop:
            return clip
        return replace(clip, features=self._extract(clip.samples, clip.sample_rate))

    def _at_speed(self, clip: Clip, speed: float) -> Clip:
        if speed == 1 or not clip.seconds:
            return clip
        samples = at_speed(_samples(clip), speed)
        seconds = len(samples) / clip.sample_rate
        lineage = replace(clip.lineage, seconds=seconds, length=seconds, speed=speed)
        return replace(clip, id=f"{clip.id}#sp{speed:g}", samples=samples, lineage=lineage)

    def _at_pauses(self, clip: Clip) -> list[Clip]:
        samples, rate = _samples(clip), clip.sample_rate
        if not self._cuts_at_pauses:
            return [clip]
        longest = max(1, to_samples(self._recipe.fit.seconds or 0, rate))
        if len(samples) <= longest:
            return [clip]
        self._guard_text(clip.text)
        found = speech.pieces(samples, rate, longest)
        if not found:
            raise filter_out("no_speech", f"No speech was found in its {clip.seconds:,.1f} s.")
        pieces = [_part(clip, f"#{n}", at, samples[at:stop]) for n, (at, stop) in enumerate(found)]
        return [replace(p, lineage=replace(p.lineage, seconds=p.seconds)) for p in pieces]

    def _plan(self, clip: Clip) -> Fitted | Drop:
        try:
            # The encoder would find the same, but only after features, or a reject, of the clip.
            self._check_length(clip.seconds)
            fitted = fit(_samples(clip), clip.sample_rate, self._recipe.fit)
        except DropError as error:
            return error.drop
        if fitted.alters_content:
            self._guard_text(clip.text)
        return fitted

    def _levelled(self, clip: Clip) -> Clip:
        is_new = self._cuts_at_pauses or clip.lineage.speed != 1
        if not (self._levels and is_new and clip.seconds):
            return clip
        samples = spool.gather(block.copy() for block in spool.blocks(_samples(clip)))
        shortfall = level(samples, clip.sample_rate, self._recipe.audio)
        lineage = replace(clip.lineage, loudness_shortfall=shortfall)
        return replace(clip, samples=samples, lineage=lineage)

    def _windows(self, clip: Clip, own: range) -> Iterator[Clip]:
        fitted, first = fit(_samples(clip), clip.sample_rate, self._recipe.fit), clip.lineage.part
        for number in range(max(0, own.start - first), min(fitted.count, own.stop - first)):
            start, samples = fitted.window(number)
            if self._cuts_at_pauses:
                samples = spool.excerpt(samples, 0, len(samples))
            yield _part(clip, f"#{number}" if fitted.count > 1 else "", start, samples, number)

    def _check_length(self, seconds: float) -> None:
        if drop := judge_length(self._recipe.filter, seconds):
            raise DropError(drop)

    def _has_text(self, text: str | None) -> bool:
        return self._guards_text and bool(text)

    def _guard_text(self, text: str | None) -> None:
        if self._has_text(text):
            raise reject(
                "text_would_be_untrue",
                "Cropping, segmenting or tiling this clip would make its transcript untrue. Pass "
                "--set text.kind=none to leave text out, or --set fit.allow_text=true to keep it.",
            )


def _clip_of(lineage: Lineage, samples: Samples | None, rate: int) -> Clip:
    row = lineage.row
    return Clip(
        id=row.id,
        samples=samples,
        sample_rate=rate,
        labels=row.labels,
        text=row.text,
        speaker=row.speaker,
        columns=row.columns or {},
        lineage=lineage,
    )


def _samples(clip: Clip) -> Samples:
    assert clip.samples is not None
    return clip.samples


def _part(clip: Clip, suffix: str, start: int, samples: Samples, number: int = 0) -> Clip:
    """`samples` begin at `start` in the clip, and may be padded beyond its end."""
    if samples is clip.samples and not suffix:
        return clip
    place, step = clip.lineage.place, clip.lineage.speed / clip.sample_rate
    if place:
        place = place[0] + start * step, min(place[1], place[0] + (start + len(samples)) * step)
    length, part = len(samples) / clip.sample_rate, clip.lineage.part + number
    lineage = replace(clip.lineage, place=place, length=length, part=part)
    return replace(clip, id=clip.id + suffix, samples=samples, lineage=lineage)


def _digest(audio: Audio) -> int:
    digest = xxhash.xxh3_64()
    for block in spool.blocks(audio.samples):
        digest.update(block.reshape(-1).data)
    return digest.intdigest() >> 1
