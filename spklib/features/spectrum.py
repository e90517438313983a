"""The short-time spectrum weighted by a filterbank: the first stage of MFCC, LPCC and PLP."""

import numpy as np
import scipy.fft

from spklib._util import Array, SpklibError, validate_sample_rate, validate_signal
from spklib.features import kernels

POWER_FLOOR = 1e-10  # applied before every logarithm: 100 dB below a signal of unit RMS

# Zhang specifies only that the baselines have 24 coefficients. The rest is common practice.
BASELINE_N_CEPSTRA = 24
BASELINE_N_BANDS = 30  # as many as the gammatone filterbank has channels
PREEMPHASIS_COEFFICIENT = 0.97
_FRAME_SECONDS = 0.025
_HOP_SECONDS = 0.010

_FRAMES_PER_BATCH = 512  # the FFTs of one batch fit in the CPU cache


def compute_band_spectrum(
    signal: Array,
    window: Array,
    hop_length: int,
    filterbank: Array,
    *,
    preemphasis: float = 0.0,
    squared: bool = True,
) -> Array:
    """Apply a filterbank to each frame's spectrum (Mildner, Eq. 6 to 8, before the logarithm).

    Parameters
    ----------
    signal : array, shape (n_samples,)
        Mono audio samples.
    window : array, shape (frame_length,)
        The analysis window.
    hop_length : int
        Samples between frames. An incomplete last frame is dropped.
    filterbank : array, shape (n_bands, n_fft / 2 + 1)
        Weights of the FFT bins.
    preemphasis : float
        Coefficient a of the pre-emphasis filter x[n] - a x[n - 1].
    squared : bool
        Use the power spectrum if true, and the magnitude spectrum if false.

    Returns
    -------
    array, shape (n_frames, n_bands)
        Weighted sums, with the dtype of `filterbank`.

    Examples
    --------
    The equivalent NumPy code, for the second frame:

    >>> signal, window, filterbank = np.sin(np.arange(20.0)), np.hanning(8), np.tri(3, 5)
    >>> expected = filterbank @ np.abs(np.fft.rfft(signal[4:12] * window))
    >>> spectrum = compute_band_spectrum(signal, window, 4, filterbank, squared=False)
    >>> np.allclose(spectrum[1], expected)
    True
    """
    signal = validate_signal(signal)
    n_bins = filterbank.shape[1]
    n_fft = 2 * (n_bins - 1)
    if len(window) > n_fft:
        raise SpklibError(f"The window has {len(window)} samples, but the filterbank has {n_fft=}.")
    if not (isinstance(hop_length, int | np.integer) and hop_length > 0):
        raise SpklibError(
            f"The hop length must be a positive integer number of samples; got step={hop_length!r}."
        )
    n_frames = 1 + (len(signal) - len(window)) // hop_length
    if n_frames < 1:
        raise SpklibError(
            f"The signal is too short: it has {len(signal)} samples, and one frame needs "
            f"{len(window)}."
        )
    window = window.astype(np.float32)
    bin_ranges = _find_bin_ranges(filterbank)
    frame_buffer = np.zeros((_FRAMES_PER_BATCH, n_fft), np.float32)
    out = np.empty((n_frames, len(filterbank)), filterbank.dtype)
    for first_frame in range(0, n_frames, _FRAMES_PER_BATCH):
        frames = frame_buffer[: n_frames - first_frame]
        start = first_frame * hop_length
        kernels.extract_frames(signal, start, window, hop_length, preemphasis, frames)  # Eq. 6
        spectra = scipy.fft.rfft(frames).view(np.float32)  # Eq. 7
        kernels.sum_bands(spectra, squared, filterbank, bin_ranges, out[first_frame:])  # in Eq. 8
    return out


def _find_bin_ranges(filterbank: Array) -> Array:
    """Return the half-open range of each filter's nonzero bins, shape (n_bands, 2)."""
    is_nonzero = filterbank != 0
    starts = is_nonzero.argmax(axis=1)
    stops = filterbank.shape[1] - is_nonzero[:, ::-1].argmax(axis=1)
    return np.column_stack([starts, stops])


def compute_fft_size(frame_length: int) -> int:
    """Return the smallest power of two that is at least `frame_length`.

    Examples
    --------
    >>> compute_fft_size(400)
    512
    """
    return 1 << (frame_length - 1).bit_length()


def make_baseline_framing(sample_rate: int) -> tuple[Array, int]:
    """Return the window (Hamming, 25 ms) and hop length (10 ms) of Zhang's baselines.

    Examples
    --------
    >>> window, hop_length = make_baseline_framing(16000)
    >>> len(window), hop_length
    (400, 160)
    """
    validate_sample_rate(sample_rate)
    return np.hamming(round(_FRAME_SECONDS * sample_rate)), round(_HOP_SECONDS * sample_rate)


def power_to_db(power: Array) -> Array:
    """Return 10 log10(max(power, POWER_FLOOR)), elementwise.

    Examples
    --------
    >>> power_to_db(np.array([100.0, 0.0])).round().tolist()
    [20.0, -100.0]
    """
    out = np.maximum(power, POWER_FLOOR)
    np.log(out, out=out)
    out *= np.float32(10 / np.log(10))
    return out
