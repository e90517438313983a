"""Channel variability: a smooth random frequency response for each session of a signal."""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from spklib._util import Array, SpklibError
from spklib.waveform import MEL_CORNER_HZ, NARROWBAND_SAMPLE_RATE

SESSION_SECONDS = 45.0  # KING's sessions are telephone calls of 30 to 60 s
MAX_SPREAD_DB = 20.0
_COSINE_ORDERS = np.arange(1, 7)
_PADDING_SECONDS = 0.1  # longer than the impulse response, so the convolution does not wrap around


@dataclass(frozen=True)
class RandomChannel:
    """A zero-phase filter whose gain in dB is a sum of six cosines over the mel axis.

    The k-th cosine has k half periods from 0 to 4 kHz, whatever the sample rate, and a Gaussian
    amplitude proportional to 1 / k. The sum is scaled to an RMS of `spread_db` over that band. A
    new response is drawn for every `session_seconds` of a signal.
    """

    spread_db: float
    session_seconds: float = SESSION_SECONDS

    def __post_init__(self) -> None:
        if not 0 <= self.spread_db <= MAX_SPREAD_DB:
            raise SpklibError(
                f"A spread must be from 0 to {MAX_SPREAD_DB:g} dB; got channel:{self.spread_db:g}."
            )

    def __call__(self, signal: Array, sample_rate: int, rng: np.random.Generator) -> Array:
        """Filter `signal`, shape (n_samples,), with responses drawn from `rng`."""
        session_length = round(self.session_seconds * sample_rate)
        sessions = np.split(signal, range(session_length, len(signal), session_length))
        return np.concatenate([self._filter_session(x, sample_rate, rng) for x in sessions])

    def _filter_session(self, signal: Array, sample_rate: int, rng: np.random.Generator) -> Array:
        amplitudes = rng.standard_normal(len(_COSINE_ORDERS)) / _COSINE_ORDERS
        amplitudes *= self.spread_db / np.sqrt((amplitudes**2).sum() / 2)  # cos^2 averages 1/2
        n_fft = scipy.fft.next_fast_len(len(signal) + int(_PADDING_SECONDS * sample_rate), True)
        mels = np.log1p(scipy.fft.rfftfreq(n_fft, 1 / sample_rate) / MEL_CORNER_HZ)
        phases = np.pi * mels / np.log1p(NARROWBAND_SAMPLE_RATE / 2 / MEL_CORNER_HZ)
        gain_db = np.polynomial.chebyshev.chebval(np.cos(phases), [0, *amplitudes])  # cos(k phase)
        gain = (10 ** (gain_db / 20)).astype(np.float32)
        return scipy.fft.irfft(scipy.fft.rfft(signal, n_fft) * gain, n_fft)[: len(signal)]

    def __str__(self) -> str:
        return f"channel {self.spread_db:g} dB"
