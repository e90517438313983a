"""Enrollment and identification of signals through audio files and the public API."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path

import numpy as np
import soundfile

from spklib import enroll, identify
from spklib._util import Array
from spklib.recognition import IdentificationResult
from spklib.systems import Model

SAMPLE_RATE = 16_000
ENROLLMENT_SECONDS = 20

SignalsBySpeaker = dict[str, Array]


class Harness:
    """Writes signals as 16-bit files in a temporary directory, for `enroll` and `identify`."""

    def __init__(self, directory: Path, system: str) -> None:
        self.unused_paths = (directory / str(index) for index in count())
        self.system = system

    def _write_signal(self, signal: Array, path: Path) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, 0.9 * signal / np.abs(signal).max(), SAMPLE_RATE)
        return path

    def enroll(self, signals: SignalsBySpeaker) -> Model:
        directory = next(self.unused_paths)
        for speaker, signal in signals.items():
            self._write_signal(
                signal[: ENROLLMENT_SECONDS * SAMPLE_RATE], directory / speaker / "speech.wav"
            )
        return enroll(directory, self.system)

    def identify(
        self, model: Model, signals: Iterable[Array], **options
    ) -> list[IdentificationResult]:
        files = [
            self._write_signal(signal, next(self.unused_paths).with_suffix(".wav"))
            for signal in signals
        ]
        results = identify(model, files, **options)
        for file in files:
            file.unlink()
        return results


def get_accepted_speaker(result: IdentificationResult) -> str | None:
    """Return the accepted speaker, or None if the result is a rejection or an error."""
    return None if result.known is False else result.speaker


def format_proportion(outcomes: Iterable[bool]) -> str:
    outcomes = list(outcomes)
    return f"{sum(outcomes)} of {len(outcomes)} ({100 * np.mean(outcomes):.1f}%)"
