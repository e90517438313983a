"""Additive noise: loading or generating it, and mixing it with speech at a given SNR."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from spklib import audio, waveform
from spklib._util import Array, SpklibError, compute_array_digest, compute_digest, make_rng
from spklib._util.cache import get_or_compute, lru_cache_arrays
from spklib.corpus import Recording, Utterance
from spklib.corpus.split import to_segments
from spklib.corpus.synthetic import SyntheticUtterance
from spklib.noise.generators import NOISE_DURATION_SECONDS, NOISE_GENERATORS

NOISE_NAMES = (*NOISE_GENERATORS, "babble")
_NOISE_ALIASES = {
    "factory": "factory-like",
    "factory2": "factory2-like",
    "vehicle": "vehicle-like",
    "icra": "icra-1-like",
}
# Modulated noises take 20 times as long to generate as to load. The others are not worth 8 MB each.
_DISK_CACHED_NOISES = ("factory-like", "factory2-like")
SNR_RANGE_DB = (-60, 120)
NOISEX_SAMPLE_RATE = 19_980  # the MAT files of NOISEX-92 do not store it
BABBLE_SPEAKER_COUNT = 8
MIN_BABBLE_SPEAKERS = 4
_BABBLE_SECONDS_PER_SPEAKER = 30


def _generate_babble(
    rng: np.random.Generator, sample_rate: int, utterances: Sequence[Utterance]
) -> Array:
    """Return the sum of eight speech signals of equal power, each looped from a random offset."""
    signals = [utterance.load_signal(sample_rate) for utterance in utterances]
    for index in range(0 if utterances else BABBLE_SPEAKER_COUNT):
        signal = np.concatenate(
            [SyntheticUtterance(f"babble-{index}", 1, i).synthesize_signal() for i in range(5)]
        )
        signals.append(waveform.resample(signal, waveform.WIDEBAND_SAMPLE_RATE, sample_rate))
    babble = np.zeros(NOISE_DURATION_SECONDS * sample_rate, np.float32)
    for index in range(BABBLE_SPEAKER_COUNT):
        signal = waveform.normalize_rms(signals[index % len(signals)])
        babble += _draw_segment(signal, len(babble), rng)
    return babble


def _draw_segment(signal: Array, n_samples: int, rng: np.random.Generator) -> Array:
    """Return `n_samples` of `signal` from a random offset, wrapping around at its end."""
    start = rng.integers(len(signal))
    head = signal[start : start + n_samples]
    if len(head) < n_samples:
        return np.concatenate([head, np.resize(signal, n_samples - len(head))])
    return head


def _read_mat_file(path: Path) -> Array:
    import scipy.io

    try:
        variables = scipy.io.loadmat(path).values()
    except Exception as error:  # SciPy raises many exception types for an invalid MAT file
        raise SpklibError(f"{path}: The file is not a readable MAT file ({error}).") from None
    arrays = [np.squeeze(value) for value in variables if isinstance(value, np.ndarray)]
    vectors = [array for array in arrays if array.ndim == 1 and array.dtype.kind in "iuf"]
    if len(vectors) != 1:
        raise SpklibError(f"{path}: The file must hold one numeric vector; got {len(vectors)}.")
    return vectors[0].astype(np.float32)


def _read_noise(path: Path) -> Array:
    """Return the samples of a noise file at 16 kHz, with digital silence removed."""
    if path.suffix.lower() == ".mat":
        samples, sample_rate = _read_mat_file(path), NOISEX_SAMPLE_RATE
    else:
        decoded_audio = audio.read(path, max_rate=waveform.WIDEBAND_SAMPLE_RATE)
        samples, sample_rate = decoded_audio.samples, decoded_audio.sample_rate
    try:
        samples = waveform.normalize_rms(waveform.remove_digital_silence(samples, sample_rate))
    except SpklibError as error:
        raise SpklibError(f"{path}: {error}") from None
    if len(samples) < 0.1 * sample_rate:
        raise SpklibError(
            f"{path}: The noise must have at least 0.1 s of non-silent audio; got "
            f"{len(samples) / sample_rate:.3g} s."
        )
    return waveform.resample(samples, sample_rate, waveform.WIDEBAND_SAMPLE_RATE)


def mix(speech: Array, noise: Array, snr: float, rate: int, *, segmental: bool = False) -> Array:
    """Add noise to speech at a given signal-to-noise ratio (SNR).

    Parameters
    ----------
    speech, noise : array, shape (n_samples,)
        Signals of equal length. Only `noise` is scaled.
    snr : float
        Target SNR in dB.
    rate : int
        Sample rate in Hz.
    segmental : bool
        If true, `snr` is the segmental SNR: the unclamped mean in dB over the 20 ms speech frames.
        If false, it is the power ratio of the whole signals.

    Returns
    -------
    array, shape (n_samples,)
        The noisy speech.
    """
    mean_noise_power = waveform.compute_power(noise)
    if not mean_noise_power > 0:
        raise SpklibError("The noise signal is silent.")
    if segmental:
        speech_power = waveform.compute_frame_power(speech, rate)
        noise_power = waveform.compute_frame_power(noise, rate)
        frame_mask = waveform.detect_speech_frames(speech, rate) & (noise_power > 0)
        current_snr = 10 * np.log10(speech_power[frame_mask] / noise_power[frame_mask]).mean()
    else:
        current_snr = 10 * np.log10(waveform.compute_power(speech) / mean_noise_power)
    return speech + np.float32(10 ** ((current_snr - snr) / 20)) * noise


@dataclass(frozen=True)
class Noise:
    """A noise source and an SNR. Create one with `make_noise`.

    Attributes
    ----------
    name : str
        Name of the synthetic noise, or of the noise file.
    snr : float
        Signal-to-noise ratio in dB, from -60 to 120.
    segmental : bool
        Whether `snr` is a segmental SNR; see `mix`.
    digest : str
        Hash of `samples` or of `babble_utterances`. It is empty for synthetic noise.
    samples : array of shape (n_samples,), or None
        Samples of the noise file, at 16 kHz.
    babble_utterances : tuple of Utterance
        One utterance per babble speaker. If it is empty, babble uses synthetic speakers.
    cutoff : float, optional
        The noise is low-pass filtered at this frequency in Hz, before it is scaled to `snr`.
    """

    name: str
    snr: float
    segmental: bool = False
    digest: str = ""
    samples: Array | None = field(default=None, compare=False, repr=False)
    babble_utterances: tuple[Utterance, ...] = field(default=(), compare=False, repr=False)
    cutoff: float | None = None

    def __post_init__(self) -> None:
        min_snr, max_snr = SNR_RANGE_DB
        if not min_snr <= self.snr <= max_snr:
            raise SpklibError(
                f"The SNR must be from {min_snr} to {max_snr} dB; got snr={self.snr}."
            )

    def with_snr(self, snr: float) -> Noise:
        """Return a copy with a different SNR.

        Parameters
        ----------
        snr : float
            In dB, from -60 to 120.

        Returns
        -------
        Noise
            The same noise source at `snr`.
        """
        return replace(self, snr=float(snr))

    def with_cutoff(self, cutoff: float) -> Noise:
        """Return a low-pass filtered copy, as if it had been stored at twice that sample rate.

        Parameters
        ----------
        cutoff : float
            In Hz. From 8000 up, the noise is not filtered.

        Returns
        -------
        Noise
            The SNR is that of the filtered noise.
        """
        return replace(self, cutoff=cutoff if 2 * cutoff < waveform.WIDEBAND_SAMPLE_RATE else None)

    def with_babble_speakers(self, held_out_recordings: Sequence[Recording]) -> Noise:
        """Select the speakers of babble noise.

        Parameters
        ----------
        held_out_recordings : sequence of Recording
            Recordings of speakers outside the experiment, grouped by speaker.

        Returns
        -------
        Noise
            Babble of up to eight of these speakers, or of synthetic speakers if there are fewer
            than four. Other noises, and babble that already has speakers, are returned unchanged.
        """
        if self.name != "babble" or self.digest:
            return self
        recordings_by_speaker = {
            speaker: list(group)
            for speaker, group in groupby(held_out_recordings, lambda recording: recording.speaker)
        }
        if len(recordings_by_speaker) < MIN_BABBLE_SPEAKERS:
            return replace(self, name="babble (synthetic voices)")
        speakers = sorted(recordings_by_speaker, key=compute_digest)[:BABBLE_SPEAKER_COUNT]
        utterances = tuple(
            Utterance(speaker, to_segments(recordings_by_speaker[speaker])).truncate_to(
                _BABBLE_SECONDS_PER_SPEAKER
            )
            for speaker in speakers
        )
        digest = compute_digest([utterance.digest for utterance in utterances])
        return replace(self, digest=digest, babble_utterances=utterances)

    def get_signal(self, sample_rate: int, seed: int = 0, partition: str = "test") -> Array:
        """Return the noise signal from which `add_to_signal` draws segments.

        Parameters
        ----------
        sample_rate : int
            In Hz.
        seed : int
            Random seed.
        partition : {"train", "test"}
            Each partition has an independent realization of a synthetic noise or of babble.

        Returns
        -------
        array, shape (n_samples,)
            120 s of generated noise with unit RMS, or the resampled noise file. It is not scaled to
            the SNR. The array is cached, so do not modify it.
        """
        return _get_cached_signal(
            replace(self, snr=0.0, segmental=False), sample_rate, seed, partition
        )

    def add_to_signal(
        self,
        signal: Array,
        sample_rate: int,
        *,
        seed: int = 0,
        partition: str = "test",
        utterance_digest: str = "",
    ) -> Array:
        """Add a random segment of the noise to a signal, at this object's SNR.

        Parameters
        ----------
        signal : array, shape (n_samples,)
            Mono audio samples.
        sample_rate : int
            In Hz.
        seed : int
            Random seed.
        partition : {"train", "test"}
            Each partition has an independent realization of a synthetic noise or of babble.
        utterance_digest : str
            Identifies the utterance. The segment's offset depends on this and on `seed`, and not on
            the SNR.

        Returns
        -------
        array, shape (n_samples,)
            The noisy signal.
        """
        rng = make_rng(seed, "stretch", utterance_digest)
        segment = _draw_segment(self.get_signal(sample_rate, seed, partition), len(signal), rng)
        return mix(signal, segment, self.snr, sample_rate, segmental=self.segmental)

    def __str__(self) -> str:
        band = f" below {self.cutoff:g} Hz" if self.cutoff else ""
        return f"{self.name}{band} {self.snr:g} dB"


@lru_cache_arrays(megabytes=96)
def _get_cached_signal(noise: Noise, sample_rate: int, seed: int, partition: str) -> Array:
    if noise.cutoff:
        signal = replace(noise, cutoff=None).get_signal(sample_rate, seed, partition)
        low_rate = min(round(2 * noise.cutoff), sample_rate)
        low_rate_signal = waveform.resample(signal, sample_rate, low_rate)
        return waveform.resample(low_rate_signal, low_rate, sample_rate)
    if noise.samples is not None:
        return waveform.resample(noise.samples, waveform.WIDEBAND_SAMPLE_RATE, sample_rate)
    rng = make_rng(seed, "noise", noise.name, partition)
    generate_babble = partial(_generate_babble, utterances=noise.babble_utterances)
    generate_noise = partial(NOISE_GENERATORS.get(noise.name, generate_babble), rng, sample_rate)
    if noise.name in _DISK_CACHED_NOISES:
        key = ("noise", noise.name, sample_rate, seed, partition)
        return waveform.normalize_rms(get_or_compute(key, generate_noise))
    return waveform.normalize_rms(generate_noise())


def is_builtin_noise(source: str | Path) -> bool:
    """Return whether `source` is the name of a built-in noise rather than a path."""
    return isinstance(source, str) and source.lower() in (*NOISE_NAMES, *_NOISE_ALIASES)


def make_noise(source: str | Path, snr: float = 10.0, *, segmental: bool = False) -> Noise:
    """Create a noise from a built-in name, an audio file or a NOISEX-92 MAT file.

    Parameters
    ----------
    source : str or Path
        "white", "factory", "factory2", "vehicle", "icra", "babble", or the path of a file.
    snr : float
        Signal-to-noise ratio in dB, from -60 to 120.
    segmental : bool
        If true, `snr` is the mean in dB over the speech frames; if false, that of the whole signal.

    Returns
    -------
    Noise
        A transform for `make_chain` or a `Condition`.

    Examples
    --------
    >>> print(make_noise("factory", 15))
    factory-like 15 dB
    """
    if is_builtin_noise(source):
        name = str(source).lower()
        return Noise(_NOISE_ALIASES.get(name, name), float(snr), segmental)
    if not (path := Path(source).expanduser()).is_file():
        raise SpklibError(
            f"The noise source '{source}' is not a file, nor one of {', '.join(NOISE_NAMES)}."
        )
    samples = _read_noise(path)
    return Noise(path.name, float(snr), segmental, compute_array_digest(samples), samples)
