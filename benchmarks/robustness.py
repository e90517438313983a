"""Error rates of `identify` on non-speech sounds, surrounding room tone and shared channels.

python -m benchmarks.robustness --speech SUBSET... --sounds FILE...

SUBSET is a LibriSpeech subset directory. Each FILE is a non-speech recording.
"""

import argparse
import logging
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.signal

from benchmarks.channels import CHANNEL_SIMULATORS
from benchmarks.harness import (
    ENROLLMENT_SECONDS,
    SAMPLE_RATE,
    Harness,
    SignalsBySpeaker,
    format_proportion,
    get_accepted_speaker,
)
from spklib import audio, waveform
from spklib._util import Array, make_rng
from spklib.systems import Model

TRIAL_SECONDS = 5
TRIALS_PER_SPEAKER = 3
ENROLLED_SPEAKER_COUNT = 20  # in the non-speech and room tone benchmarks
GROUP_SIZE = 5  # enrolled speakers in the channel benchmark
NONTARGETS_PER_GROUP = 10
SOUND_DURATIONS_SECONDS = (0.5, 1, 2, 5, 15, 60)
ROOM_TONE_DURATIONS_SECONDS = (2, 10, 120)  # total: half before the speech and half after


def read_speakers(subsets: Iterable[Path], rng: np.random.Generator) -> SignalsBySpeaker:
    """Return the start of each speaker's longest chapter, with the speakers in random order."""
    sample_count = (ENROLLMENT_SECONDS + TRIALS_PER_SPEAKER * TRIAL_SECONDS) * SAMPLE_RATE
    signals = {}
    for directory in sorted(directory for subset in subsets for directory in subset.glob("*/")):
        chapters = [sorted(chapter.glob("*.flac")) for chapter in sorted(directory.glob("*/"))]
        files = max(chapters, key=len)
        signal = np.empty(0, np.float32)
        while files and len(signal) < sample_count:
            signal = np.r_[signal, audio.read(files.pop(0)).samples]
        if len(signal) >= sample_count:
            signals[directory.name] = signal[:sample_count]
    return {str(speaker): signals[speaker] for speaker in rng.permutation(list(signals))}


def split_trials(signal: Array) -> list[Array]:
    """Split the part of `signal` after the enrollment speech into trials."""
    return np.array_split(signal[ENROLLMENT_SECONDS * SAMPLE_RATE :], TRIALS_PER_SPEAKER)


# Non-speech sounds


def _generate_note(frequency: float, seconds: float, rng: np.random.Generator) -> Array:
    """Return a harmonic note with a random timbre, vibrato and decay."""
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    vibrato = rng.choice([0, 0.015]) * np.sin(2 * np.pi * rng.uniform(4, 7) * time)
    phase = 2 * np.pi * np.cumsum(frequency * (1 + vibrato)) / SAMPLE_RATE
    harmonics = np.arange(1, min(12, SAMPLE_RATE / 2 / frequency))
    amplitudes = rng.uniform(0.2, 1, len(harmonics)) / harmonics ** rng.uniform(0.5, 2)
    envelope = np.minimum(time / 0.02, 1) * np.exp(-time * rng.choice([0, 3, 8]))
    return envelope * (amplitudes @ np.sin(harmonics[:, None] * phase))


def generate_tone(seconds: float, rng: np.random.Generator) -> Array:
    """Return one or two sinusoids, continuous or gated."""
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    frequencies = np.exp(rng.uniform(np.log(100), np.log(3000), rng.integers(1, 3)))
    gate = time % 0.8 < rng.choice([0.5, 1])
    return gate * np.sin(2 * np.pi * frequencies[:, None] * time).sum(axis=0)


def generate_hum(seconds: float, rng: np.random.Generator) -> Array:
    """Return the mains frequency with its harmonics."""
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    mains_frequency = rng.choice([50, 60])
    return sum(
        rng.random() / k * np.sin(2 * np.pi * k * mains_frequency * time) for k in range(1, 16)
    )


def generate_music(seconds: float, rng: np.random.Generator) -> Array:
    """Return a sum of one to three random melodies."""
    sample_count = round(seconds * SAMPLE_RATE)
    beat_seconds = rng.uniform(0.15, 0.5)
    mixture = np.zeros(sample_count)
    for tonic_frequency in rng.uniform(100, 400, rng.integers(1, 4)):
        semitones = rng.choice([0, 2, 4, 5, 7, 9, 12], 24)
        notes = [
            _generate_note(
                tonic_frequency * 2 ** (semitone / 12), beat_seconds * rng.integers(1, 4), rng
            )
            for semitone in semitones
        ]
        mixture += np.resize(np.concatenate(notes), sample_count)
    return mixture


def generate_room_tone(seconds: float, rng: np.random.Generator) -> Array:
    """Return noise of unit RMS, white or low-pass filtered, with mains hum."""
    white_noise = rng.normal(size=round(seconds * SAMPLE_RATE))
    noise = scipy.signal.lfilter([1], [1, -rng.choice([0, 0.9, 0.99])], white_noise)
    hum_signal = np.resize(waveform.normalize_rms(generate_hum(1, rng)), len(noise))
    return waveform.normalize_rms(waveform.normalize_rms(noise) + rng.uniform(0, 0.5) * hum_signal)


def evaluate_nonspeech(
    harness: Harness, model: Model, files: list[Path], rng: np.random.Generator
) -> Iterator[dict]:
    """Yield the VAD false alarm rate and the false acceptance rate for each sound duration.

    A closed-set system would assign a speaker to every VAD false alarm.
    """
    recordings = [audio.read(file, max_rate=SAMPLE_RATE) for file in files]
    source_signals = [
        waveform.resample(recording.samples, recording.sample_rate, SAMPLE_RATE)
        for recording in recordings
    ]
    source_signals = [
        waveform.remove_digital_silence(signal, SAMPLE_RATE) for signal in source_signals
    ]
    generators = (generate_tone, generate_hum, generate_music, generate_music, generate_room_tone)
    for seconds in SOUND_DURATIONS_SECONDS:
        signals = [np.resize(signal, round(seconds * SAMPLE_RATE)) for signal in source_signals]
        signals += [generate(seconds, rng) for generate in generators * 6]
        results = harness.identify(model, signals)
        yield {
            "seconds": seconds,
            "VAD false alarms": format_proportion(not result.error for result in results),
            "false acceptances": format_proportion(
                bool(get_accepted_speaker(result)) for result in results
            ),
        }


# Speech in room tone


def evaluate_room_tone(
    harness: Harness, model: Model, signals: SignalsBySpeaker, rng: np.random.Generator
) -> Iterator[dict]:
    """Yield the proportion of decisions changed by room tone 20 to 50 dB below the speech."""

    def pad_with_room_tone(trial: Array, seconds: float) -> Array:
        room_tone = (
            generate_room_tone(seconds, rng) * trial.std() * 10 ** (-rng.uniform(20, 50) / 20)
        )
        split_index = len(room_tone) // 2 + rng.integers(1000)
        return np.r_[room_tone[:split_index], trial, room_tone[split_index:]]

    trials = [
        trial
        for speaker in list(signals)[: 2 * ENROLLED_SPEAKER_COUNT]
        for trial in split_trials(signals[speaker])
    ]
    unpadded_results = harness.identify(model, trials)
    for seconds in ROOM_TONE_DURATIONS_SECONDS:
        results = harness.identify(model, (pad_with_room_tone(trial, seconds) for trial in trials))
        is_changed = (
            get_accepted_speaker(expected) != get_accepted_speaker(actual)
            for expected, actual in zip(unpadded_results, results, strict=True)
        )
        yield {"room tone (s)": seconds, "decisions changed": format_proportion(is_changed)}


# Channels


def make_groups(signals: SignalsBySpeaker) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the target speakers and the non-target speakers of each group."""
    speakers = list(signals)
    for start in range(0, len(speakers) - GROUP_SIZE + 1, GROUP_SIZE):
        rotated_speakers = speakers[start:] + speakers[:start]
        yield (
            rotated_speakers[:GROUP_SIZE],
            rotated_speakers[GROUP_SIZE : GROUP_SIZE + NONTARGETS_PER_GROUP],
        )


def evaluate_channels(
    harness: Harness, signals: SignalsBySpeaker, channels: Iterable[str], rng: np.random.Generator
) -> Iterator[dict]:
    """Yield acceptance rates with all trials and one speaker's enrollment on the same channel.

    That speaker, the first of each group, has the role "matched".
    """
    for channel in channels:
        simulate_channel = CHANNEL_SIMULATORS[channel]
        degraded_signals = {
            speaker: simulate_channel(signal, rng) for speaker, signal in signals.items()
        }
        rows = []
        for targets, nontargets in make_groups(signals):
            matched_speaker = targets[0]
            model = harness.enroll(
                {speaker: signals[speaker] for speaker in targets}
                | {matched_speaker: degraded_signals[matched_speaker]}
            )
            trials = [
                (speaker, trial)
                for speaker in targets
                for trial in split_trials(degraded_signals[speaker])[:2]
            ]
            trials += [
                (speaker, split_trials(degraded_signals[speaker])[0]) for speaker in nontargets
            ]
            roles = dict.fromkeys(targets, "target") | {matched_speaker: "matched"}
            results = harness.identify(model, (trial for _, trial in trials))
            for (speaker, _), result in zip(trials, results, strict=True):
                decision = get_accepted_speaker(result)
                role = roles.get(speaker, "non-target")
                rows.append((role, decision == matched_speaker, decision == speaker, decision))
        table = pd.DataFrame(rows, columns=["role", "as_matched", "correct", "decision"])
        rows_by_role = dict(list(table.groupby("role")))
        yield {
            "channel": channel,
            "targets accepted as matched": format_proportion(rows_by_role["target"]["as_matched"]),
            "non-targets accepted as matched": format_proportion(
                rows_by_role["non-target"]["as_matched"]
            ),
            "matched identified": format_proportion(rows_by_role["matched"]["correct"]),
            "targets identified": format_proportion(rows_by_role["target"]["correct"]),
            "non-targets accepted": format_proportion(
                rows_by_role["non-target"]["decision"].notna()
            ),
        }


def main() -> None:
    benchmark_names = ("sounds", "room-tone", "channels")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speech", type=Path, nargs="+", required=True)
    parser.add_argument("--sounds", type=Path, nargs="*", default=[])
    parser.add_argument("--system", default="noise-matched")
    parser.add_argument("--only", nargs="+", choices=benchmark_names, default=benchmark_names)
    parser.add_argument(
        "--channels", nargs="+", choices=CHANNEL_SIMULATORS, default=CHANNEL_SIMULATORS
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.getLogger("spklib").setLevel(logging.ERROR)

    signals = read_speakers(arguments.speech, make_rng(arguments.seed, "speakers"))
    print(f"{arguments.system}, {len(signals)} speakers")
    with tempfile.TemporaryDirectory() as directory:
        harness = Harness(Path(directory), arguments.system)
        model = harness.enroll(dict(list(signals.items())[:ENROLLED_SPEAKER_COUNT]))
        tables = {
            "sounds": evaluate_nonspeech(
                harness, model, arguments.sounds, make_rng(arguments.seed, "sounds")
            ),
            "room-tone": evaluate_room_tone(
                harness, model, signals, make_rng(arguments.seed, "pauses")
            ),
            "channels": evaluate_channels(
                harness, signals, arguments.channels, make_rng(arguments.seed, "channels")
            ),
        }
        for benchmark_name in arguments.only:
            print(f"\n{pd.DataFrame(tables[benchmark_name]).to_string(index=False)}", flush=True)


if __name__ == "__main__":
    main()
