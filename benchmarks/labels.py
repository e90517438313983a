"""False alarms and detections of the enrollment check for a second speaker under one name.

python -m benchmarks.labels SUBSET...

SUBSET is a LibriSpeech subset directory.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.harness import SAMPLE_RATE, format_proportion
from benchmarks.open_set import read_librispeech
from spklib import waveform
from spklib._util import Array, make_rng
from spklib.recognition.clustering import CHUNK_SECONDS, find_other_speakers
from spklib.speech import extract_speech
from spklib.systems import System, get_system

SPEAKER_SECONDS = 60
INTERVIEW_COUNT = 30
TURN_COUNT = 3  # of the interviewer, and of the speaker
QUESTION_RANGE_SECONDS = (3, 6)
ANSWER_RANGE_SECONDS = (6, 12)


def make_interview(speaker: Array, interviewer: Array, rng: np.random.Generator) -> Array:
    """Return alternating turns of `interviewer` and `speaker`, at equal levels."""

    def split_turns(signal: Array, range_seconds: tuple[int, int]) -> list[Array]:
        boundaries = np.cumsum(rng.uniform(*range_seconds, TURN_COUNT) * SAMPLE_RATE).astype(int)
        return np.split(waveform.normalize_rms(signal), boundaries)[:TURN_COUNT]

    questions = split_turns(interviewer, QUESTION_RANGE_SECONDS)
    answers = split_turns(speaker, ANSWER_RANGE_SECONDS)
    return np.concatenate([turn for pair in zip(questions, answers, strict=True) for turn in pair])


def compute_excluded_proportion(system: System, speech: Array) -> float:
    chunks = np.array_split(speech, round(len(speech) / SAMPLE_RATE / CHUNK_SECONDS))
    signals = list(map(waveform.normalize_rms, chunks))
    trials = map(system.compute_trial_features, signals)
    return float(find_other_speakers(system, signals, trials).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, nargs="+")
    parser.add_argument("--systems", nargs="+", default=["noise-matched", "neural"])
    arguments = parser.parse_args()
    first_chapters, other_chapters = read_librispeech(arguments.speech)
    monologues = []
    for speaker, signal in other_chapters.items():
        sessions = [first_chapters[speaker], signal] if speaker in first_chapters else [signal]
        signal = np.concatenate(list(map(waveform.normalize_rms, sessions)))
        monologues.append(extract_speech(signal[: SPEAKER_SECONDS * SAMPLE_RATE], SAMPLE_RATE))
    rng = make_rng(0, "interviews")
    interviews = [
        make_interview(monologues[first], monologues[second], rng)
        for first, second in pairwise(rng.permutation(len(monologues))[: INTERVIEW_COUNT + 1])
    ]
    for system in map(get_system, arguments.systems):
        for name, signals in (("single speakers", monologues), ("interviews", interviews)):
            proportions = [compute_excluded_proportion(system, signal) for signal in signals]
            print(
                f"{system.name}, {name}: {format_proportion(map(bool, proportions))} flagged, "
                f"with {np.mean(proportions):.1%} of all speech",
                flush=True,
            )


if __name__ == "__main__":
    main()
