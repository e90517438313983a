"""Numba kernels for feature extraction. The calling modules document the algorithms."""

import numpy as np

from spklib._util import Array
from spklib._util.jit import compile_kernel

_N_LANES = 32  # channels per batch; a constant, so that the compiler can vectorize over them
_CHUNK_LENGTH = 128  # samples between writes to the filterbank's output
_DENORMAL_OFFSET = 1e-12  # added to each sample, to avoid slow denormal arithmetic in silence
_SQRT_HALF_BITS = np.float32(0.5**0.5).view(np.int32)
_LN_2 = np.float32(np.log(2))


@compile_kernel
def extract_frames(
    signal: Array, start: int, window: Array, hop_length: int, preemphasis: float, out: Array
) -> None:
    """Fill the rows of `out` with pre-emphasized, windowed frames, from sample index `start`."""
    window_tail = window[1:]
    a = np.float32(preemphasis)
    for frame_index in range(len(out)):
        offset = start + frame_index * hop_length
        previous_samples = signal[offset:]
        samples = signal[offset + 1 :]
        row = out[frame_index, 1:]
        out[frame_index, 0] = (signal[offset] - a * (signal[offset - 1] if offset else 0)) * window[
            0
        ]
        for k in range(len(window_tail)):
            row[k] = (samples[k] - a * previous_samples[k]) * window_tail[k]


@compile_kernel
def sum_bands(
    spectra: Array, squared: bool, filterbank: Array, bin_ranges: Array, out: Array
) -> None:
    """Apply `filterbank` over `bin_ranges` to `spectra`, stored as (real, imaginary) pairs."""
    spectrum = np.zeros(filterbank.shape[1], filterbank.dtype)
    unsigned = np.uint64  # an unsigned index needs no check for wrap-around
    for frame_index in range(len(spectra)):
        for k in range(spectra.shape[1] // 2):
            power = spectra[frame_index, 2 * k] ** 2 + spectra[frame_index, 2 * k + 1] ** 2
            spectrum[k] = power if squared else np.sqrt(power)
        for m in range(len(filterbank)):
            total = filterbank.dtype.type(0)
            for k in range(unsigned(bin_ranges[m, 0]), unsigned(bin_ranges[m, 1])):
                total += spectrum[k] * filterbank[m, k]
            out[frame_index, m] = total


@compile_kernel
def compute_levinson_cepstra(
    autocorrelation: Array, white_noise_fraction: float, power_floor: float
) -> Array:
    """Return each frame's all-pole cepstrum.

    Lag 0 is regularized: it is multiplied by 1 + `white_noise_fraction`, and `power_floor` added.
    """
    n_frames = autocorrelation.shape[0]
    order = autocorrelation.shape[1] - 1
    out = np.empty((n_frames, order), np.float32)
    a = np.zeros(order + 1)  # predictor coefficients
    previous_a = np.zeros(order + 1)  # those of the previous order
    c = np.zeros(order + 1)  # n times the cepstrum
    for frame_index in range(n_frames):
        r = autocorrelation[frame_index]
        prediction_error = r[0] * (1 + white_noise_fraction) + power_floor
        for i in range(1, order + 1):  # Levinson-Durbin recursion
            residual = r[i]
            for j in range(1, i):
                previous_a[j] = a[j]
                residual -= a[j] * r[i - j]
            a[i] = residual / prediction_error
            for j in range(1, i):
                a[j] -= a[i] * previous_a[i - j]
            prediction_error *= 1 - a[i] * a[i]
        for n in range(1, order + 1):  # LPC-to-cepstrum recursion
            total = n * a[n]
            for k in range(1, n):
                total += c[k] * a[n - k]
            c[n] = total
            out[frame_index, n - 1] = total / n
    return out


@compile_kernel
def replace_by_log_magnitude(values: Array, offset: float) -> None:
    """Replace each float32 x of a vector by log(|x| + offset), in a quarter of NumPy's time."""
    for t in range(len(values)):
        # Split x into 2 ** exponent times a mantissa m, which is within a factor of sqrt(2) of 1.
        bits = np.float32(abs(values[t]) + np.float32(offset)).view(np.int32)
        exponent = np.int32(bits - _SQRT_HALF_BITS) >> 23
        m = np.int32(bits - (exponent << 23)).view(np.float32)
        s = (m - np.float32(1)) / (m + np.float32(1))  # log m = 2 (s + s^3 / 3 + s^5 / 5 + ...)
        series = np.float32(2 / 3) + s * s * (np.float32(2 / 5) + s * s * np.float32(2 / 7))
        values[t] = s * (np.float32(2) + s * s * series) + np.float32(np.int32(exponent)) * _LN_2


def apply_sos_filterbank(signal: Array, sections: Array) -> Array:
    """Filter as `scipy.signal.sosfilt` does for each channel; return (n_channels, n_samples).

    `sections` has shape (n_channels, 4, 6). A channel's sections share their poles, and b2 is 0.
    """
    n_channels = len(sections)
    coefficients = np.vstack([sections[:, :, 0].T, sections[:, :, 1].T, sections[:, 0, 4:].T])
    coefficients = np.pad(coefficients, ((0, 0), (0, -n_channels % _N_LANES))).astype(np.float32)
    out = np.empty((n_channels, len(signal)), np.float32)
    for first_channel in range(0, n_channels, _N_LANES):
        batch = slice(first_channel, first_channel + _N_LANES)
        _filter_lanes(signal, coefficients[:, batch].ravel(), out[batch])
    return out


@compile_kernel
def _filter_lanes(signal: Array, coefficients: Array, out: Array) -> None:
    """Filter up to _N_LANES channels. `coefficients` is b0 (4 rows), b1 (4), a1, a2, flattened."""
    # A single buffer lets the compiler rule out aliasing. It has ten rows of coefficients, eight of
    # filter state, and one of output.
    buffer = np.zeros(19 * _N_LANES, np.float32)
    state_offset = 10 * _N_LANES
    output_offset = 18 * _N_LANES
    buffer[:state_offset] = coefficients
    chunk_output = np.empty(_CHUNK_LENGTH * _N_LANES, np.float32)
    for start in range(0, len(signal), _CHUNK_LENGTH):
        samples = signal[start : start + _CHUNK_LENGTH]
        for t in range(len(samples)):
            sample = samples[t] + np.float32(_DENORMAL_OFFSET)
            for c in range(_N_LANES):
                x = sample
                a1 = buffer[8 * _N_LANES + c]
                a2 = buffer[9 * _N_LANES + c]
                for s in range(4):  # transposed direct form II
                    b0 = buffer[s * _N_LANES + c]
                    b1 = buffer[(4 + s) * _N_LANES + c]
                    z1 = state_offset + s * _N_LANES + c
                    z2 = state_offset + (4 + s) * _N_LANES + c
                    y = b0 * x + buffer[z1]
                    buffer[z1] = b1 * x + buffer[z2] - a1 * y
                    buffer[z2] = -a2 * y
                    x = y
                buffer[output_offset + c] = x
            for c in range(_N_LANES):
                chunk_output[t * _N_LANES + c] = buffer[output_offset + c]
        for c in range(len(out)):
            channel_output = out[c, start : start + _CHUNK_LENGTH]
            for t in range(len(samples)):
                channel_output[t] = chunk_output[t * _N_LANES + c]
