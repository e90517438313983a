"""Synthetic substitutes for the NOISEX-92 and ICRA noises. Their names end in "-like".

Each is fitted to statistics of the recording that it replaces, never to an experiment's outcome.
Each generator takes `rng` and `sample_rate` (Hz), and returns `NOISE_DURATION_SECONDS` of samples.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import scipy.fft

from spklib import waveform
from spklib._util import Array

NOISE_DURATION_SECONDS = 120

# One-third-octave band levels from 16 Hz to 8 kHz, in dB relative to the total power. The first
# band extends to 0 Hz. Measured at 16 kHz on 20 s of NOISEX-92's factory1, factory2 and volvo.
_UPPER_EDGES_HZ = 1000 * 2 ** ((np.arange(-18, 10) + 0.5) / 3)
# fmt: off
_FACTORY_1_LEVELS_DB = (-14, -22, -13, -19, -17, -12, -15, -15, -15, -15, -15, -13, -10, -14,
                        -14, -13, -12, -12, -13, -14, -15, -16, -16, -17, -17, -18, -17, -23)
_FACTORY_2_LEVELS_DB = (-9, -19, -7, -15, -14, -10, -10, -13, -14, -18, -17, -13, -14, -18,
                        -16, -17, -16, -17, -18, -19, -20, -23, -25, -27, -30, -32, -35, -43)
_VEHICLE_LEVELS_DB = (-4, -6, -12, -11, -13, -13, -16, -19, -16, -15, -22, -23, -29, -31,
                      -33, -34, -33, -35, -38, -38, -40, -44, -46, -49, -53, -57, -59, -65)
# fmt: on

# The factory noises are nonstationary. These are the standard deviations in dB of the level near
# each frequency in the same recordings, in excess of that of stationary noise. The mid and high
# frequencies are modulated almost independently.
_MODULATION_BANDS_HZ = (250, 500, 1000, 2000, 4000, 8000)
_FACTORY_1_MODULATION_DB = {"mid": (0, 1.9, 2.2, 1.3, 0, 0), "high": (0, 0.5, 0.8, 1.5, 3.1, 4.4)}
_FACTORY_2_MODULATION_DB = {"high": (0, 0, 0, 0.5, 1.3, 1.4)}
_IMPULSES_PER_SECOND = 10
_IMPULSE_LOG_POWER_STD = 1.5  # standard deviation of the natural logarithm of an impulse's power
_DECAY_SECONDS = 0.1
_ENVELOPE_POWER_FLOOR = 0.02  # relative to the median impulse power
_ENVELOPE_SAMPLE_RATE = 400  # Hz


def _generate_shaped_noise(
    rng: np.random.Generator, sample_rate: int, gain_function: Callable[[Array], Array]
) -> Array:
    """Return unit-power Gaussian noise whose amplitude spectrum is `gain_function(frequency)`."""
    n_samples = NOISE_DURATION_SECONDS * sample_rate
    spectrum = scipy.fft.rfft(rng.standard_normal(n_samples, np.float32))
    spectrum *= gain_function(scipy.fft.rfftfreq(n_samples, 1 / sample_rate))
    return waveform.normalize_rms(scipy.fft.irfft(spectrum, n_samples))


def _generate_from_band_levels(
    rng: np.random.Generator, sample_rate: int, levels_db: Sequence[float]
) -> Array:
    """Return stationary noise with the one-third-octave band levels `levels_db`."""
    bandwidths = np.diff(np.minimum(_UPPER_EDGES_HZ, waveform.WIDEBAND_SAMPLE_RATE / 2), prepend=0)
    gains = np.sqrt(10 ** (np.array(levels_db) / 10) / bandwidths)
    return _generate_shaped_noise(
        rng, sample_rate, lambda frequencies: gains[np.searchsorted(_UPPER_EDGES_HZ, frequencies)]
    )


def _generate_envelope(rng: np.random.Generator) -> Array:
    """Return the log power of random decaying impulses, with zero mean and unit variance."""
    n_samples = NOISE_DURATION_SECONDS * _ENVELOPE_SAMPLE_RATE
    is_impulse = rng.random(n_samples) < _IMPULSES_PER_SECOND / _ENVELOPE_SAMPLE_RATE
    powers = is_impulse * rng.lognormal(0, _IMPULSE_LOG_POWER_STD, n_samples)
    decay = np.exp(-np.arange(_ENVELOPE_SAMPLE_RATE) / _ENVELOPE_SAMPLE_RATE / _DECAY_SECONDS)
    envelope = np.log(_ENVELOPE_POWER_FLOOR + np.convolve(powers, decay, mode="same"))
    return (envelope - envelope.mean()) / envelope.std()


def _modulate_bands(
    rng: np.random.Generator,
    sample_rate: int,
    stationary_noise: Array,
    modulation_db: Mapping[str, Sequence[float]],
) -> Array:
    """Amplitude-modulate each band of `stationary_noise`, preserving its mean power."""
    envelopes = np.array([_generate_envelope(rng) for _ in modulation_db])
    band_gains_db = np.transpose(list(modulation_db.values())) @ envelopes  # (band, time)
    spectrum = scipy.fft.rfft(stationary_noise)
    frequencies = scipy.fft.rfftfreq(len(stationary_noise), 1 / sample_rate)
    positions = np.linspace(0, envelopes.shape[1] - 1, len(stationary_noise))
    modulated_noise = np.zeros_like(stationary_noise)
    for gain_db, one_hot in zip(band_gains_db, np.eye(len(_MODULATION_BANDS_HZ)), strict=True):
        band_weights = np.interp(frequencies, _MODULATION_BANDS_HZ, one_hot).astype(np.float32)
        gain = 10 ** (gain_db / 20)
        gain /= np.sqrt(np.mean(gain**2))
        band_signal = scipy.fft.irfft(spectrum * band_weights)
        modulated_noise += band_signal * np.interp(positions, range(len(gain)), gain)
    return modulated_noise


def generate_white_noise(rng: np.random.Generator, sample_rate: int) -> Array:
    """Return white Gaussian noise."""
    return _generate_shaped_noise(rng, sample_rate, np.ones_like)


def generate_icra_noise(rng: np.random.Generator, sample_rate: int) -> Array:
    """Return male speech-shaped noise: flat from 100 to 500 Hz, then falling 9 dB per octave."""
    return _generate_shaped_noise(
        rng, sample_rate, lambda f: np.minimum(f / 100, 1) ** 2 * np.maximum(f / 500, 1) ** -1.5
    )


def generate_vehicle_noise(rng: np.random.Generator, sample_rate: int) -> Array:
    """Return stationary low-frequency noise with the spectrum of NOISEX-92's volvo."""
    return _generate_from_band_levels(rng, sample_rate, _VEHICLE_LEVELS_DB)


def generate_factory_1_noise(rng: np.random.Generator, sample_rate: int) -> Array:
    """Return noise with the spectrum and amplitude modulation of NOISEX-92's factory1."""
    stationary_noise = _generate_from_band_levels(rng, sample_rate, _FACTORY_1_LEVELS_DB)
    return _modulate_bands(rng, sample_rate, stationary_noise, _FACTORY_1_MODULATION_DB)


def generate_factory_2_noise(rng: np.random.Generator, sample_rate: int) -> Array:
    """Return noise like NOISEX-92's factory2: more low-pass and less modulated than factory1."""
    stationary_noise = _generate_from_band_levels(rng, sample_rate, _FACTORY_2_LEVELS_DB)
    return _modulate_bands(rng, sample_rate, stationary_noise, _FACTORY_2_MODULATION_DB)


NOISE_GENERATORS = {
    "white": generate_white_noise,
    "factory-like": generate_factory_1_noise,
    "factory2-like": generate_factory_2_noise,
    "vehicle-like": generate_vehicle_noise,
    "icra-1-like": generate_icra_noise,
}
