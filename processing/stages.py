"""The stages that a row goes through, as plain Python. Any stage may raise DropError."""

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
from soundshard.processing.audio.decode import LastRecording, decode_without_normalizing
from soundshard.processing.audio.fit import Fitted, fit, to_samples
from soundshard.processing.audio.normalize import normalize
from soundshard.processing.audio.resample import at_speed
from soundshard.processing.features import extractor
from soundshard.processing.length import judge_length


class Stages:
    """Decodes rows, fits their clips and extracts features, as one split's recipe says."""

    def __init__(self, recipe: Recipe, stores_text: bool) -> None:
        self._recipe = recipe
        self._normalizes = recipe.audio.normalize != "none"
        self._cuts_at_pauses = recipe.fit.long == "speech"
        if self._cuts_at_pauses:
            speech.check_installed()
        self._extract = extractor(recipe.features) if recipe.features else None
        self._text_must_match_audio = stores_text and not recipe.fit.allow_text
        self._last_recording = LastRecording()

    def decode(self, row: Row, data: bytes | None = None) -> Clip:
        """Decode, trim and normalise the row's audio. `data` is its file, if already fetched."""
        if row.container:
            clip = _new_clip(Lineage(row), None, 0)
            clip.features, clip.arrays = load_arrays(row, self._recipe.limits, data)
            return clip

        settings = self._recipe.audio
        original = decode_without_normalizing(
            row, settings, self._recipe.limits, data, self._last_recording
        )
        audio = original
        rate = audio.sample_rate
        start = row.offset or 0.0
        shortfall = None
        seconds = len(audio.samples) / rate
        is_cropped = settings.first_seconds is not None and seconds >= settings.first_seconds
        if is_cropped and self._has_protected_text(row.text):
            self._check_length(seconds)
            self._reject_if_transcribed(row.text)
        if settings.trim:
            audible = silence.audible_range(audio.samples, rate, settings.silence_db)
            if audible is None:
                raise filter_out("silent", "Every sample is zero, so audio.trim leaves nothing.")
            audio = Audio(audio.samples[slice(*audible)], rate)
            start += audible[0] / rate
        if self._normalizes and not self._cuts_at_pauses:  # pieces are normalised one by one
            shortfall = normalize(audio.samples, rate, settings)
        seconds = len(audio.samples) / rate
        lineage = Lineage(
            row,
            unfitted_seconds=seconds,
            audio_digest=_digest(audio),
            decoded=audio,
            time_range=(start, start + seconds),
            expected_seconds=seconds,
            source_rate=original.source_rate,
            unended=original.unended,
            loudness_shortfall=shortfall,
        )
        return _new_clip(lineage, audio.samples, rate)

    def pad_or_tile(self, clip: Clip) -> Iterator[Clip]:
        """Copy the clip at each speed, cut the copies at pauses, and fit each piece's length."""
        if clip.samples is None:
            yield clip
            return
        if (lineage := current_lineage(clip)) is not clip.lineage:
            clip = replace(clip, lineage=lineage)
        copies = (self._at_speed(clip, speed) for speed in self._recipe.augment.speed)
        pieces = [piece for copy in copies for piece in self._cut_at_pauses(copy)]
        # Each clip carries the number of clips in its row, so count them before making any.
        plans = [self._plan(piece) for piece in pieces]
        counts = (plan.count if isinstance(plan, Fitted) else 1 for plan in plans)
        *first_parts, parts = itertools.accumulate(counts, initial=0)
        # A very long recording is divided among several workers, which each make some of its clips.
        share, shares = clip.lineage.row.share
        own_parts = range(parts * share // shares, parts * (share + 1) // shares)
        for piece, plan, first in zip(pieces, plans, first_parts, strict=True):
            if (piece.lineage.parts, piece.lineage.part) != (parts, first):
                piece = replace(piece, lineage=replace(piece.lineage, parts=parts, part=first))
            if isinstance(plan, Fitted):
                yield from self._windows(self._normalized(piece), own_parts)
            elif parts == 1:
                raise DropError(plan)
            elif first in own_parts:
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
        lineage = replace(
            clip.lineage, unfitted_seconds=seconds, expected_seconds=seconds, speed=speed
        )
        return replace(clip, id=f"{clip.id}#sp{speed:g}", samples=samples, lineage=lineage)

    def _cut_at_pauses(self, clip: Clip) -> list[Clip]:
        samples, rate = _samples(clip), clip.sample_rate
        if not self._cuts_at_pauses:
            return [clip]
        longest = max(1, to_samples(self._recipe.fit.seconds or 0, rate))
        if len(samples) <= longest:
            return [clip]
        self._reject_if_transcribed(clip.text)
        found = speech.pieces(samples, rate, longest)
        if not found:
            raise filter_out("no_speech", f"No speech was found in its {clip.seconds:,.1f} s.")
        pieces = []
        for number, (start, stop) in enumerate(found):
            piece = _sub_clip(clip, f"#{number}", start, samples[start:stop])
            pieces.append(
                replace(piece, lineage=replace(piece.lineage, unfitted_seconds=piece.seconds))
            )
        return pieces

    def _plan(self, clip: Clip) -> Fitted | Drop:
        try:
            # The encoder checks the length too, but by then we would have computed the features.
            self._check_length(clip.seconds)
            fitted = fit(_samples(clip), clip.sample_rate, self._recipe.fit)
        except DropError as error:
            return error.drop
        if fitted.alters_content:
            self._reject_if_transcribed(clip.text)
        return fitted

    def _normalized(self, clip: Clip) -> Clip:
        """Normalise a piece of speech or a copy at another speed. Decoding did all others."""
        is_new = self._cuts_at_pauses or clip.lineage.speed != 1
        if not (self._normalizes and is_new and clip.seconds):
            return clip
        samples = spool.gather(block.copy() for block in spool.blocks(_samples(clip)))
        shortfall = normalize(samples, clip.sample_rate, self._recipe.audio)
        lineage = replace(clip.lineage, loudness_shortfall=shortfall)
        return replace(clip, samples=samples, lineage=lineage)

    def _windows(self, clip: Clip, own_parts: range) -> Iterator[Clip]:
        fitted = fit(_samples(clip), clip.sample_rate, self._recipe.fit)
        first = clip.lineage.part
        begin = max(0, own_parts.start - first)
        end = min(fitted.count, own_parts.stop - first)
        for number in range(begin, end):
            start, samples = fitted.window(number)
            if self._cuts_at_pauses:
                samples = spool.excerpt(samples, 0, len(samples))
            yield _sub_clip(clip, f"#{number}" if fitted.count > 1 else "", start, samples, number)

    def _check_length(self, seconds: float) -> None:
        if drop := judge_length(self._recipe.filter, seconds):
            raise DropError(drop)

    def _has_protected_text(self, text: str | None) -> bool:
        return self._text_must_match_audio and bool(text)

    def _reject_if_transcribed(self, text: str | None) -> None:
        if self._has_protected_text(text):
            raise reject(
                "text_would_be_untrue",
                "Cropping, segmenting or tiling this clip would make its transcript untrue. Pass "
                "--set text.kind=none to leave text out, or --set fit.allow_text=true to keep it.",
            )


def _new_clip(lineage: Lineage, samples: Samples | None, rate: int) -> Clip:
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


def _sub_clip(clip: Clip, suffix: str, start: int, samples: Samples, number: int = 0) -> Clip:
    """A clip for `samples`, which begin at sample `start` of `clip` and may end in padding."""
    if samples is clip.samples and not suffix:
        return clip
    time_range = clip.lineage.time_range
    if time_range:
        clip_start, clip_end = time_range
        seconds_per_sample = clip.lineage.speed / clip.sample_rate
        end = clip_start + (start + len(samples)) * seconds_per_sample
        time_range = clip_start + start * seconds_per_sample, min(clip_end, end)
    lineage = replace(
        clip.lineage,
        time_range=time_range,
        expected_seconds=len(samples) / clip.sample_rate,
        part=clip.lineage.part + number,
    )
    return replace(clip, id=clip.id + suffix, samples=samples, lineage=lineage)


def _digest(audio: Audio) -> int:
    digest = xxhash.xxh3_64()
    for block in spool.blocks(audio.samples):
        digest.update(block.reshape(-1).data)
    return digest.intdigest() >> 1
