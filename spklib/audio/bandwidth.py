"""Detecting speech whose bandwidth is below its Nyquist frequency, such as an upsampled call.

A bandwidth that only some speakers have would identify them, so all speakers are compared at the
lowest one. Each of the first three estimates adds a test to the one before it:

- `estimate_sample_rate_from_energy`: no energy above 4 kHz. For scans and the papers' protocols.
- `estimate_source_sample_rate`: also spectral imaging. For `identify`.
- `estimate_effective_sample_rate`: also a codec's cutoff, or only noise above it. For `enroll`.
- `compute_narrowband_score`: a soft energy test on a filterbank. For the calibration of `neural`.

The constants were tuned on LibriSpeech dev-other and on AN4.
"""

import numpy as np
import scipy.fft

from spklib import waveform
from spklib._util import Array
from spklib.waveform import NARROWBAND_SAMPLE_RATE, WIDEBAND_SAMPLE_RATE

_IMAGING_BAND_HZ = (1000, 3400)
_MIN_IMAGING_COHERENCE = 0.4  # interpolated calls give 0.99, or 0.6 with noise; other speech < 0.2
_MAX_WEIGHT_QUANTILE = 0.95  # caps a frame's weight, so that one loud click does not decide
_BAND_WIDTH_HZ = 250  # resolution of the cutoff search
_MIN_CUTOFF_DROP_DB = 30.0  # a codec's filter drops this far within _CUTOFF_BANDS; speech does not
_CUTOFF_BANDS = 3
_CUTOFF_RANGE_HZ = (3150, 6750)  # from a telephone's, to one that removes little that systems use
_MIN_ACTIVE_RANGE_DB = 6.0  # dynamic range of a band with speech; stationary noise has 4 dB
_MIN_SPEECH_BANDWIDTH_HZ = 5750  # above this, wideband speech may be below the noise floor
_SEGMENT_SECONDS = 5.0
_SAMPLE_RATE_QUANTILE = 0.25  # this proportion of narrowband segments makes a speaker narrowband

# Bands of `compute_kaldi_fbank`, and the level differences between them that score 1 and 0.
_UPPER_TELEPHONE_BANDS = slice(45, 55)
_HIGH_BANDS = slice(64, 78)  # 4600 to 7500 Hz
_NARROWBAND_RANGE_NEPERS = (-9, -5)


def _compute_spectra(frames: Array, sample_rate: int) -> tuple[Array, Array]:
    """Return the complex spectra of `frames`, shape (n_frames, n_bins), and the bins in Hz."""
    window = np.blackman(frames.shape[1]).astype(np.float32)
    return scipy.fft.rfft(frames * window), scipy.fft.rfftfreq(len(window), 1 / sample_rate)


def estimate_sample_rate_from_energy(signal: Array, sample_rate: int) -> int:
    """Return 8000 if the power above 4.4 kHz is 40 dB below that at 2-3.4 kHz, else `sample_rate`.

    Examples
    --------
    >>> narrowband = np.random.default_rng(0).normal(size=8000)
    >>> estimate_sample_rate_from_energy(waveform.resample(narrowband, 8000, 16_000), 16_000)
    8000
    """
    frames = waveform.split_frames(signal, sample_rate)
    if sample_rate <= 10_000 or not len(frames):
        return sample_rate
    frames = frames[:: 1 + len(frames) // 100]  # 100 frames are sufficient
    spectra, frequencies = _compute_spectra(frames, sample_rate)
    power = (np.abs(spectra) ** 2).mean(axis=0)
    passband_power = power[(frequencies > 2000) & (frequencies < 3400)].mean()
    stopband_power = power[(frequencies > 4400) & (frequencies < 7000)].mean()
    return NARROWBAND_SAMPLE_RATE if stopband_power < 1e-4 * passband_power else sample_rate


def _has_spectral_imaging(signal: Array) -> bool:
    """Return whether the band above 4 kHz of a 16 kHz signal is an image of the band below.

    Upsampling from 8 kHz by linear interpolation or sample repetition leaves such an image. The
    phases at f and 8000 - f then have the same sum for every f, and in every frame up to a sign.
    A click or a plosive also has a constant sum, but its value depends on the impulse's position.
    """
    spectra, frequencies = _compute_spectra(
        waveform.split_frames(signal, WIDEBAND_SAMPLE_RATE), WIDEBAND_SAMPLE_RATE
    )
    bins = np.arange(*np.searchsorted(frequencies, _IMAGING_BAND_HZ))
    products = spectra[:, bins] * spectra[:, -1 - bins]
    magnitudes = np.abs(products) + np.finfo(np.float32).tiny
    phasors = (products / magnitudes).mean(axis=1)
    phasors *= np.sign(phasors)  # doubles the angle, which removes the sign
    weights = magnitudes.mean(axis=1)
    weights = np.minimum(weights, np.quantile(weights, _MAX_WEIGHT_QUANTILE))
    return bool(np.abs(np.average(phasors, weights=weights)) > _MIN_IMAGING_COHERENCE)


def estimate_source_sample_rate(signal: Array, sample_rate: int) -> int:
    """Return 8000 for a signal that was upsampled from 8 kHz, and otherwise `sample_rate`.

    Examples
    --------
    >>> estimate_source_sample_rate(np.repeat(np.random.default_rng(0).normal(size=8000), 2), 16000)
    8000
    """
    if sample_rate == WIDEBAND_SAMPLE_RATE and _has_spectral_imaging(signal):
        return NARROWBAND_SAMPLE_RATE
    return estimate_sample_rate_from_energy(signal, sample_rate)


def _estimate_cutoff_frequency(signal: Array) -> float:
    """Return the frequency in Hz above which a 16 kHz signal has at most stationary noise."""
    spectra, frequencies = _compute_spectra(
        waveform.split_frames(signal, WIDEBAND_SAMPLE_RATE), WIDEBAND_SAMPLE_RATE
    )
    edges = np.arange(0, WIDEBAND_SAMPLE_RATE // 2, _BAND_WIDTH_HZ)
    power = np.add.reduceat(np.abs(spectra) ** 2, np.searchsorted(frequencies, edges), axis=1)
    power = power[: len(power) // 3 * 3].reshape(-1, 3, len(edges)).mean(axis=1)  # 60 ms frames

    mean_power = power.mean(axis=0)
    max_power_above = np.maximum.accumulate(mean_power[::-1])[::-1]
    thresholds = max_power_above[_CUTOFF_BANDS:] * 10 ** (_MIN_CUTOFF_DROP_DB / 10)
    drops = edges[:-_CUTOFF_BANDS][mean_power[:-_CUTOFF_BANDS] > thresholds]
    cutoffs = [edge for edge in drops if _CUTOFF_RANGE_HZ[0] <= edge < _CUTOFF_RANGE_HZ[1]]

    noise_floor, peak = np.quantile(power, [0.3, 0.97], axis=0)
    last_active_edge = edges[peak > noise_floor * 10 ** (_MIN_ACTIVE_RANGE_DB / 10)].max(initial=0)
    if last_active_edge < _MIN_SPEECH_BANDWIDTH_HZ:
        cutoffs.append(last_active_edge - _BAND_WIDTH_HZ)  # that band is only partly filled
    return float(min(cutoffs, default=WIDEBAND_SAMPLE_RATE / 2))


def estimate_effective_sample_rate(speech: Array) -> int:
    """Return twice the bandwidth of a speaker's speech, from 8000 to 16000 Hz.

    It is below 16000 for calls, with any resampler or added noise, and for low-pass codecs.

    Parameters
    ----------
    speech : array, shape (n_samples,)
        At least one second of speech at 16 kHz.

    Examples
    --------
    >>> from spklib.corpus.synthetic import SyntheticUtterance
    >>> estimate_effective_sample_rate(SyntheticUtterance("anna", 1, 0).synthesize_signal())
    16000
    """
    segment_count = max(1, round(len(speech) / WIDEBAND_SAMPLE_RATE / _SEGMENT_SECONDS))
    estimates = [
        min(
            estimate_source_sample_rate(signal, WIDEBAND_SAMPLE_RATE),
            2 * _estimate_cutoff_frequency(signal),
        )
        for signal in np.array_split(speech, segment_count)
    ]
    return max(
        NARROWBAND_SAMPLE_RATE, int(np.quantile(estimates, _SAMPLE_RATE_QUANTILE, method="nearest"))
    )


def compute_narrowband_score(filterbank: Array) -> float:
    """Score `compute_kaldi_fbank` output, shape (n_frames, 80): 0 is wideband, 1 narrowband."""
    levels = np.log(np.exp(filterbank).mean(axis=0))
    difference = levels[_HIGH_BANDS].mean() - levels[_UPPER_TELEPHONE_BANDS].mean()
    return float(np.interp(difference, _NARROWBAND_RANGE_NEPERS, (1, 0)))
