"""Windows over a recording's concatenated speech."""

import numpy as np

from spklib import waveform
from spklib._util import Array, SpklibError
from spklib.speech import find_speech_intervals

MIN_SPEECH_SECONDS = 0.5


class DetectedSpeech(waveform.SignalView):
    """The speech `intervals` of `source`, as one signal at `sample_rate` Hz.

    Intervals and windows are half-open ranges of sample indices.
    """

    def __init__(self, source: waveform.Signal, intervals: Array, sample_rate: int) -> None:
        super().__init__(source, intervals)
        self.sample_rate = sample_rate

    def read_window(self, window: Array) -> Array:
        """Return the samples of a row of `make_windows`, with zero mean and unit RMS."""
        return waveform.normalize_rms(self[slice(*window)])

    def make_windows(
        self, window_seconds: float, overlap: bool, interval: Array | None = None
    ) -> Array:
        """Return equal windows of about `window_seconds`, shape (n, 2).

        They cover `interval`, by default all of the speech. If `overlap` is true, consecutive
        windows overlap by 50%.
        """
        start, stop = (0, len(self)) if interval is None else interval
        hops_per_window = 2 if overlap else 1
        hop_count = round(hops_per_window * (stop - start) / self.sample_rate / window_seconds)
        boundaries = np.linspace(start, stop, max(hops_per_window, hop_count) + 1).astype(int)
        return np.column_stack([boundaries[:-hops_per_window], boundaries[hops_per_window:]])

    def to_file_times(self, start: float, stop: float) -> list[list[float]]:
        """Return the intervals of the file, in seconds, that samples [start, stop) come from."""
        return np.round(
            np.divide(self.to_file_intervals(start, stop), self.sample_rate), 2
        ).tolist()


def detect_speech(signal: waveform.Signal, sample_rate: int) -> DetectedSpeech:
    """Run the VAD, and raise `SpklibError` if it finds less than `MIN_SPEECH_SECONDS` of speech."""
    nonsilent = waveform.trim_recording(signal, sample_rate)
    speech = DetectedSpeech(nonsilent, find_speech_intervals(nonsilent, sample_rate), sample_rate)
    speech_seconds = len(speech) / sample_rate
    if not speech_seconds:
        raise SpklibError("The recording contains no speech.")
    if speech_seconds < MIN_SPEECH_SECONDS:
        raise SpklibError(
            f"The recording is too short: it contains {speech_seconds:.2f} s of speech, and the "
            f"minimum is {MIN_SPEECH_SECONDS} s."
        )
    return speech
