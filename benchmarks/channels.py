"""Telephone and codec channels, simulated independently of `spklib.noise.telephone`."""

import tempfile
from pathlib import Path

import av
import numpy as np
import scipy.signal
import soundfile

from benchmarks.harness import SAMPLE_RATE
from spklib import audio, waveform
from spklib._util import Array


def _simulate_narrowband_call(signal: Array) -> Array:
    """Return `signal` at 8 kHz, band-limited to 300-3400 Hz and quantized to 8-bit mu-law."""
    bandpass_sos = scipy.signal.butter(4, (300, 3400), "bandpass", fs=8000, output="sos")
    call_signal = scipy.signal.sosfilt(bandpass_sos, waveform.resample(signal, SAMPLE_RATE, 8000))
    with tempfile.TemporaryFile() as file:
        soundfile.write(
            file, 0.9 * call_signal / np.abs(call_signal).max(), 8000, "ULAW", format="WAV"
        )
        file.seek(0)
        return soundfile.read(file)[0]


def simulate_interpolated_call(signal: Array, rng: np.random.Generator) -> Array:
    call_signal = _simulate_narrowband_call(signal)
    return np.interp(np.arange(2 * len(call_signal)) / 2, np.arange(len(call_signal)), call_signal)


def simulate_resampled_call(signal: Array, rng: np.random.Generator | None = None) -> Array:
    return waveform.resample(_simulate_narrowband_call(signal), 8000, SAMPLE_RATE)


def simulate_noisy_call(signal: Array, rng: np.random.Generator) -> Array:
    """Return a resampled call with white noise at 25 dB SNR."""
    call_signal = simulate_resampled_call(signal, rng)
    return call_signal + rng.normal(0, call_signal.std() * 10 ** (-25 / 20), len(call_signal))


def simulate_low_bitrate_mp3(signal: Array, rng: np.random.Generator) -> Array:
    """Return `signal` after MP3 encoding at 24 kbit/s and decoding."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "speech.mp3")
        with av.open(path, "w") as container:
            stream = container.add_stream(
                "libmp3lame", rate=SAMPLE_RATE, layout="mono", bit_rate=24_000
            )
            frame = av.AudioFrame.from_ndarray(signal[None], format="flt", layout="mono")
            frame.sample_rate = SAMPLE_RATE
            container.mux([*stream.encode(frame), *stream.encode(None)])
        return audio.read(path).samples


CHANNEL_SIMULATORS = {
    "interpolated": simulate_interpolated_call,
    "resampled": simulate_resampled_call,
    "noisy": simulate_noisy_call,
    "mp3": simulate_low_bitrate_mp3,
}
