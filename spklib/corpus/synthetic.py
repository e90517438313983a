"""Synthetic speech from a source-filter model. Results on it are no evidence about real speech."""

from dataclasses import dataclass

import numpy as np

from spklib._util import Array, make_rng
from spklib._util.jit import compile_kernel
from spklib.waveform import WIDEBAND_SAMPLE_RATE

_HOP_LENGTH = 80  # samples between updates of the vocal tract filter
# Each phone: its first three formants in Hz, then the amplitudes of voicing and of frication.
_PHONES = np.array(
    [
        *([280, 2250, 2950, 1, 0], [400, 1950, 2550, 1, 0], [540, 1800, 2500, 1, 0]),  # vowels
        *([680, 1700, 2400, 1, 0], [720, 1100, 2450, 1, 0], [570, 860, 2400, 1, 0]),
        *([440, 1050, 2250, 1, 0], [310, 880, 2250, 1, 0], [500, 1350, 1700, 1, 0]),
        *([250, 1100, 2200, 0.4, 0], [250, 1600, 2700, 0.4, 0]),  # nasals
        *([1400, 2600, 3100, 0, 0.1], [900, 1900, 2700, 0, 0.1], [300, 1500, 2600, 0.3, 0.1]),
        [500, 1500, 2500, 0, 0],  # silence
    ]
)
_UPPER_FORMANTS_HZ = np.array([3500, 4400, 5400, 6300])
_BANDWIDTHS_HZ = np.array([70, 100, 150, 220, 300, 400, 500])


@compile_kernel
def _apply_formant_filter(source: Array, formants: Array, bandwidths: Array) -> Array:
    """Filter `source` with a cascade of two-pole resonators, updated every _HOP_LENGTH samples."""
    y = source.copy()
    for k in range(len(bandwidths)):
        radius = np.exp(-np.pi * bandwidths[k] / WIDEBAND_SAMPLE_RATE)
        y1 = y2 = 0.0  # y[t - 1] and y[t - 2]
        for frame in range(len(formants)):
            a = 2 * radius * np.cos(2 * np.pi * formants[frame, k] / WIDEBAND_SAMPLE_RATE)
            for t in range(frame * _HOP_LENGTH, (frame + 1) * _HOP_LENGTH):
                y[t] = (1 - a + radius**2) * y[t] - radius**2 * y2 + a * y1
                y1, y2 = y[t], y1
    return y


def _smooth_track(values: Array, window_length: int) -> Array:
    window = np.hanning(window_length + 2)[1:-1]
    padded = np.pad(values, (window_length // 2, window_length // 2), mode="edge")
    return np.convolve(padded, window / window.sum(), mode="valid")


@dataclass(frozen=True)
class SyntheticUtterance:
    """A deterministic synthetic recording of about four seconds.

    `speaker` determines the vocal tract, formant targets, F0, breathiness and speaking rate.
    `session` perturbs the vocal tract and F0, and determines the microphone response and noise
    level. `index` selects the phone sequence within the session.
    """

    speaker: str
    session: int
    index: int

    def synthesize_signal(self) -> Array:
        """Return the float32 samples at 16 kHz."""
        speaker_rng = make_rng(0, "voice", self.speaker)
        session_rng = make_rng(0, "session", self.speaker, self.session)
        rng = make_rng(0, "take", self.speaker, self.session, self.index)

        formant_scales = speaker_rng.uniform(0.92, 1.12) * speaker_rng.normal(1, 0.025, 7)
        formant_scales *= session_rng.normal(1, 0.01, 7)
        phones = _PHONES.copy()
        phones[:, :3] *= speaker_rng.normal(1, 0.03, (len(phones), 3))
        mean_f0 = speaker_rng.uniform(95, 215) * session_rng.normal(1, 0.06)
        speaking_rate = speaker_rng.uniform(0.8, 1.25)
        breathiness = speaker_rng.uniform(0.01, 0.04)

        phone_count = round(36 * speaking_rate)
        phone_indices = rng.integers(len(phones), size=phone_count)
        phone_indices[[0, -1]] = len(phones) - 1
        durations = np.ceil(rng.uniform(10, 32, phone_count) / speaking_rate).astype(int)
        jitter = rng.normal(1, [0.06, 0.05, 0.03, 0.2, 0.2], (phone_count, 5))
        targets = np.repeat(phones[phone_indices] * jitter, durations, axis=0)
        tracks = np.apply_along_axis(_smooth_track, 0, targets, 7)
        upper_formants = np.tile(_UPPER_FORMANTS_HZ, (len(tracks), 1))
        formants = np.hstack([tracks[:, :3], upper_formants]) * formant_scales
        contour = _smooth_track(np.repeat(rng.normal(1, 0.1, phone_count), durations), 31)

        phase_steps = np.repeat(mean_f0 * contour / WIDEBAND_SAMPLE_RATE, _HOP_LENGTH)
        cycles = np.cumsum(phase_steps).reshape(-1, _HOP_LENGTH)  # the tracks broadcast over rows
        voicing, frication = tracks[:, 3:4], tracks[:, 4:5]
        sawtooth = cycles - np.floor(cycles) - 0.5  # `cycles % 1` is much slower
        noise = rng.standard_normal((2, *cycles.shape), np.float32)
        source = voicing * sawtooth + (breathiness * voicing + frication / 3) * noise[0]
        bandwidths = _BANDWIDTHS_HZ * speaker_rng.uniform(0.8, 1.3, 7)
        signal = _apply_formant_filter(source.ravel(), formants, bandwidths)

        microphone_response = np.r_[1, session_rng.normal(0, 0.1, 5)]
        signal = np.convolve(signal, microphone_response, mode="same")
        signal = signal / signal.std() + session_rng.uniform(0.004, 0.01) * noise[1].ravel()
        return (0.03 * signal).astype(np.float32)
