"""Reverberation by convolution with a measured or synthetic room impulse response (RIR)."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from spklib import audio, waveform
from spklib._util import Array, SpklibError, compute_array_digest, compute_digest
from spklib._util.parallel import parallel_map
from spklib.audio.discovery import find_audio_files
from spklib.corpus.listing import escape_invalid_bytes
from spklib.corpus.recording import get_stat_signature

MAX_RIR_SECONDS = 30
_NUMBER_PATTERN = re.compile(r"-?\d*\.?\d+")
_DIRECT_PATH_THRESHOLD = 0.25  # relative to the peak, since a reflection may exceed the direct path
_DECAY_DB = 60  # by the definition of the reverberation time, RT60


def apply_rir(signal: Array, rir: Array) -> Array:
    """Convolve `signal` with an RIR of the same sample rate; return float32 of the same length.

    The output is aligned to the direct path, taken as the first sample of `rir` that reaches a
    quarter of its peak. `rir` is normalized to unit energy, so the level changes little.

    Examples
    --------
    >>> apply_rir(np.array([1.0, 0, 0]), np.array([0, 0, 4.0, 3.0])).round(3) + 0
    array([0.8, 0.6, 0. ], dtype=float32)
    """
    from scipy.signal import oaconvolve  # slow to import, and most commands apply no RIR

    magnitudes = np.abs(rir)
    if not magnitudes.any():
        raise SpklibError("The room impulse response is silent.")
    direct_index = int(np.argmax(magnitudes >= _DIRECT_PATH_THRESHOLD * magnitudes.max()))
    taps = (rir / np.linalg.norm(rir)).astype(np.float32)
    reverberant_signal = oaconvolve(np.asarray(signal, np.float32), taps)
    return reverberant_signal[direct_index : direct_index + len(signal)]


def generate_rir(rng: np.random.Generator, sample_rate: int, rt60_seconds: float) -> Array:
    """Return a synthetic RIR: a direct-path impulse, then exponentially decaying Gaussian noise.

    The direct-to-reverberant ratio is 0 dB, as at 1 to 2 m from the speaker. The noise decays by
    60 dB in `rt60_seconds`, which is also the duration of the RIR.

    Examples
    --------
    >>> generate_rir(np.random.default_rng(0), 16_000, 0.5).shape
    (8000,)
    """
    times = np.arange(1, max(2, round(rt60_seconds * sample_rate))) / sample_rate
    tail = rng.standard_normal(len(times)) * 10 ** (-_DECAY_DB / 20 * times / rt60_seconds)
    return np.r_[1, tail / np.linalg.norm(tail)].astype(np.float32)


@dataclass(frozen=True)
class SyntheticRir:
    """A source of synthetic RIRs with a given reverberation time (RT60)."""

    rt60_seconds: float

    def __post_init__(self) -> None:
        if not 0 < self.rt60_seconds <= MAX_RIR_SECONDS:
            raise SpklibError(
                f"The reverberation time must be in (0, {MAX_RIR_SECONDS}] s; got "
                f"{self.rt60_seconds:g} s."
            )

    def draw_rir(self, rng: np.random.Generator, sample_rate: int) -> Array:
        """Generate a new RIR at `sample_rate` (Hz)."""
        return generate_rir(rng, sample_rate, self.rt60_seconds)

    def __str__(self) -> str:
        return f"synthetic room {self.rt60_seconds:g} s"


@dataclass(frozen=True)
class MeasuredRir:
    """A set of RIR files, which are read on each use. Create one with `make_room`."""

    name: str
    digest: str  # hash of the files' samples
    # The path and stat signature of each file.
    files: tuple[tuple[Path, tuple[int, ...]], ...] = field(compare=False, repr=False)

    def draw_rir(self, rng: np.random.Generator, sample_rate: int) -> Array:
        """Return a randomly selected RIR, resampled to `sample_rate` (Hz)."""
        path, stat_signature = self.files[rng.integers(len(self.files))]
        if get_stat_signature(path) != stat_signature:
            raise SpklibError(
                f"{path}: The file has changed since it was read. Create the condition again."
            )
        rir_audio = _read_rir(path)
        return waveform.resample(rir_audio.samples, rir_audio.sample_rate, sample_rate)

    def __str__(self) -> str:
        return self.name


def _read_rir(path: Path) -> audio.Audio:
    """Read the first channel only, since a downmix of spaced microphones is not a valid RIR."""
    rir_audio = audio.read(path, max_rate=waveform.WIDEBAND_SAMPLE_RATE, channel=1)
    if not rir_audio.samples.any():
        raise SpklibError(f"{path}: The room impulse response is silent.")
    if len(rir_audio.samples) > MAX_RIR_SECONDS * rir_audio.sample_rate:
        raise SpklibError(
            f"{path}: A room impulse response must be at most {MAX_RIR_SECONDS} s long; got "
            f"{len(rir_audio.samples) / rir_audio.sample_rate:g} s."
        )
    return rir_audio


def _compute_rir_digest(path: Path) -> tuple[int, str]:
    rir_audio = _read_rir(path)
    return rir_audio.sample_rate, compute_array_digest(rir_audio.samples)


def make_room(source: str | Path | float) -> MeasuredRir | SyntheticRir:
    """Create a reverberation transform from measured or synthetic room impulse responses (RIRs).

    Parameters
    ----------
    source : str, Path or float
        An RIR file, a directory of RIR files, or the reverberation time (RT60) in seconds of
        synthetic RIRs. An RIR may be up to 30 s long.

    Returns
    -------
    MeasuredRir or SyntheticRir
        A transform for `make_chain` or a `Condition`. It draws one RIR per utterance.

    Examples
    --------
    >>> print(make_room(0.5))
    synthetic room 0.5 s
    """
    path = Path(str(source)).expanduser()
    if isinstance(source, int | float) or (
        _NUMBER_PATTERN.fullmatch(str(source)) and not path.exists()
    ):
        return SyntheticRir(float(str(source)))
    if not path.exists():
        raise SpklibError(
            f"The room source '{source}' is not a file, a directory or an RT60 in seconds."
        )
    paths = find_audio_files(path) if path.is_dir() else [path]
    if not paths:
        raise SpklibError(f"The room impulse response directory {path} contains no audio files.")
    files = tuple((file.absolute(), get_stat_signature(file)) for file in paths)
    digest = compute_digest(parallel_map(_compute_rir_digest, paths, "Reading RIRs"))
    name = f"room {paths[0].name}"
    if len(paths) > 1:
        name = f"room from {path.resolve().name} ({len(paths)} responses)"
    return MeasuredRir(escape_invalid_bytes(name), digest, files)
