"""The `features` section of a recipe. docs/features.md describes every key."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    PositiveFloat,
    field_validator,
    model_validator,
)

from soundshard.configs.section import Section

Milliseconds = Annotated[float, Field(gt=0, le=10_000)]
SampleCount = Annotated[int, Field(gt=0, le=2**16)]
BinCount = Annotated[int, Field(gt=0, le=1024)]


class Framed(Section):
    """Features of overlapping frames. Unless it is given, the FFT size follows the window."""

    window_ms: Milliseconds = 25.0
    hop_ms: Milliseconds = 10.0
    fft_size: SampleCount | None = None


class TimeDeltas(Section):
    """How many orders of differences over time follow each frame's own values."""

    deltas: Annotated[int, Field(ge=0, le=2)] = 0
    delta_width: Annotated[int, Field(ge=3, le=99)] = 9

    @field_validator("delta_width")
    @classmethod
    def _has_a_middle(cls, width: int) -> int:
        if width % 2 == 0:
            raise ValueError("must be an odd number of frames")
        return width


class MelBand(Section):
    """The number of mel filters, and the frequencies that they cover."""

    num_bins: BinCount = 80
    min_hz: NonNegativeFloat = 0.0
    max_hz: PositiveFloat | None = None

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if self.max_hz is not None and self.max_hz <= self.min_hz:
            raise ValueError("max_hz must be above min_hz")
        return self


class Cepstral(Section):
    """The number of mel filters, and how many cepstral coefficients are kept."""

    num_bins: BinCount = 40
    num_coefficients: BinCount = 13

    @model_validator(mode="after")
    def _has_enough_bins(self) -> Self:
        if self.num_coefficients > self.num_bins:
            raise ValueError(f"num_coefficients cannot exceed num_bins, which is {self.num_bins}")
        return self


class Stft(TimeDeltas, Framed):
    """librosa's conventions. A length in samples takes the place of the one in milliseconds."""

    window_samples: SampleCount | None = None
    hop_samples: SampleCount | None = None
    padding: Literal["zeros", "reflect", "none"] = "zeros"
    power: Annotated[float, Field(gt=0, le=4)] = 2.0
    log: Literal["db", "ln", "log10", "none"] = "db"
    floor: Annotated[float, Field(ge=1e-30, le=1e30)] = 1e-10
    top_db: PositiveFloat | None = 80.0

    @model_validator(mode="after")
    def _fft_holds_the_window(self) -> Self:
        if self.fft_size and self.window_samples and self.fft_size < self.window_samples:
            raise ValueError("fft_size cannot be less than window_samples")
        return self


class MelStft(MelBand, Stft):
    """The settings that librosa's mel spectrogram and MFCCs share."""

    mel_scale: Literal["slaney", "htk"] = "slaney"
    mel_norm: Literal["slaney", "none"] = "slaney"


class Spectrogram(Stft):
    """librosa's spectrogram."""

    kind: Literal["spectrogram"] = "spectrogram"


class LogMel(MelStft):
    """librosa's mel spectrogram."""

    kind: Literal["log-mel"] = "log-mel"


class Mfcc(Cepstral, MelStft):
    """librosa's MFCCs."""

    kind: Literal["mfcc"] = "mfcc"


class KaldiFbank(TimeDeltas, MelBand, Framed):
    """Kaldi's log filterbank."""

    kind: Literal["kaldi-fbank"] = "kaldi-fbank"
    min_hz: NonNegativeFloat = 20.0
    snip_edges: bool = True


class Whisper(Section):
    """The input of Whisper models."""

    kind: Literal["whisper"] = "whisper"
    num_bins: Literal[80, 128] = 80
    pad: bool = True


class SpeechpyMfcc(Cepstral, Framed):
    """The MFCCs of speechpy 2.4."""

    kind: Literal["speechpy-mfcc"] = "speechpy-mfcc"
    cmvn: bool = True


class SpeechpyFbank(Framed):
    """The filterbank energies of speechpy 2.4."""

    kind: Literal["speechpy-fbank"] = "speechpy-fbank"
    num_bins: BinCount = 40
    cmvn: bool = True


class PsfMfcc(TimeDeltas, Cepstral, Framed):
    """The MFCCs of python_speech_features."""

    kind: Literal["psf-mfcc"] = "psf-mfcc"
    num_bins: BinCount = 26
    standardize: bool = False


class Custom(Section):
    """A user's own `function(samples, sample_rate, **options)`."""

    kind: Literal["custom"] = "custom"
    function: str
    options: dict[str, JsonValue] = Field(default_factory=dict)
    version: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None

    @field_validator("function")
    @classmethod
    def _names_a_function(cls, function: str) -> str:
        module, _, name = function.partition(":")
        if not all(part.isidentifier() for part in (*module.split("."), name)):
            raise ValueError("must be module:name, such as my_features:chroma")
        return function


Features = Annotated[
    LogMel
    | Spectrogram
    | Mfcc
    | KaldiFbank
    | Whisper
    | SpeechpyMfcc
    | SpeechpyFbank
    | PsfMfcc
    | Custom,
    Field(discriminator="kind"),
]
