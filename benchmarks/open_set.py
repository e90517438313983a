"""Open-set identification and false acceptance rates, and diarization accuracy, in groups of four.

python -m benchmarks.open_set --speech SUBSET... --shared CORPUS --noises FILE... --rooms FILE...

SUBSET is a LibriSpeech subset directory. All speakers of CORPUS share one microphone.
"""

import argparse
import logging
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.channels import simulate_resampled_call
from benchmarks.harness import (
    ENROLLMENT_SECONDS,
    SAMPLE_RATE,
    Harness,
    SignalsBySpeaker,
    format_proportion,
    get_accepted_speaker,
)
from spklib import audio, open_corpus, waveform
from spklib._util import Array, make_rng
from spklib._util.parallel import parallel_map
from spklib.models.encoder import get_encoder
from spklib.noise import make_noise
from spklib.noise.reverb import apply_rir
from spklib.systems.neural import Filterbank

GROUP_SIZE = 4
TRIAL_SECONDS = 5
TRIALS_PER_SPEAKER = 6
NONTARGET_TRIALS_PER_GROUP = 80
SHARED_SEED_COUNT = 5  # random groupings, since the shared corpus is small
TURNS_PER_CONVERSATION = 12
TURN_RANGE_SECONDS = (3, 15)
MAX_TEST_SECONDS = 60  # per speaker

LabeledSignals = list[tuple[str, Array]]


class SpeakerSignals(NamedTuple):
    """Enrollment signals of the possible target speakers, and test signals of all speakers."""

    enrollment_signals: SignalsBySpeaker
    test_signals: SignalsBySpeaker


def _read_prefix(files: list[Path], seconds: float) -> Array:
    signal = np.empty(0, np.float32)
    while files and len(signal) < seconds * SAMPLE_RATE:
        signal = np.r_[signal, audio.read(files.pop(0)).samples]
    return signal[: round(seconds * SAMPLE_RATE)]


def read_librispeech(subsets: list[Path]) -> SpeakerSignals:
    """Read each speaker's longest chapter for enrollment, and the other chapters for testing.

    A speaker with too little speech in other chapters is used only as a non-target.
    """
    dataset = SpeakerSignals({}, {})
    for directory in sorted(directory for subset in subsets for directory in subset.glob("*/")):
        chapters = [sorted(chapter.glob("*.flac")) for chapter in sorted(directory.glob("*/"))]
        longest_chapter, *other_chapters = sorted(chapters, key=len, reverse=True)
        parts = [
            _read_prefix(files, MAX_TEST_SECONDS / len(other_chapters)) for files in other_chapters
        ]
        test_signal = np.concatenate([np.empty(0, np.float32), *parts])
        if len(test_signal) >= TRIALS_PER_SPEAKER * TRIAL_SECONDS * SAMPLE_RATE:
            dataset.enrollment_signals[directory.name] = _read_prefix(
                longest_chapter, ENROLLMENT_SECONDS
            )
            dataset.test_signals[directory.name] = test_signal
        else:
            dataset.test_signals[directory.name] = _read_prefix(longest_chapter, MAX_TEST_SECONDS)
    return dataset


def read_shared_corpus(corpus: str) -> tuple[SignalsBySpeaker, LabeledSignals]:
    """Return the files of each speaker's first 20 s for enrollment, and the others as trials."""
    enrollment_signals = {}
    trials = []
    for speaker, recordings in open_corpus(corpus).speakers.items():
        signals = [audio.read(recording.source).samples for recording in recordings]
        end_offsets = np.cumsum([len(signal) for signal in signals])
        file_count = np.searchsorted(end_offsets, ENROLLMENT_SECONDS * SAMPLE_RATE) + 1
        enrollment_signals[speaker] = np.concatenate(signals[:file_count])
        trials += [(speaker, signal) for signal in signals[file_count:]]
    return enrollment_signals, trials


def draw_groups(enrollment_signals: SignalsBySpeaker, seed: int = 0) -> Iterator[SignalsBySpeaker]:
    speakers = make_rng(seed, "groups").permutation(sorted(enrollment_signals)).tolist()
    for start in range(0, len(speakers) - GROUP_SIZE + 1, GROUP_SIZE):
        yield {
            speaker: enrollment_signals[speaker] for speaker in speakers[start : start + GROUP_SIZE]
        }


def make_trials_by_condition(
    test_signals: SignalsBySpeaker, noise_paths: list[Path], rir_paths: list[Path]
) -> dict[str, LabeledSignals]:
    """Return the same trials in each condition, cycling through the noises and the RIRs."""
    sample_count = TRIAL_SECONDS * SAMPLE_RATE
    trials = [
        (speaker, signal[start : start + sample_count])
        for speaker, signal in test_signals.items()
        for start in np.linspace(0, len(signal) - sample_count, TRIALS_PER_SPEAKER).astype(int)
    ]
    noises = [make_noise(file) for file in noise_paths]
    rir_recordings = [audio.read(file) for file in rir_paths]
    rirs = [
        waveform.resample(recording.samples, recording.sample_rate, SAMPLE_RATE)
        for recording in rir_recordings
    ]

    def crop_center(seconds: int, index: int, signal: Array) -> Array:
        return signal[(sample_count - seconds * SAMPLE_RATE) // 2 :][: seconds * SAMPLE_RATE]

    def add_noise(snr: float, index: int, signal: Array) -> Array:
        noise = noises[index % len(noises)].with_snr(snr)
        return noise.add_to_signal(signal, SAMPLE_RATE, utterance_digest=str(index))

    transforms: dict[str, Callable[[int, Array], Array]] = {
        "Cross-session, 5 s": lambda index, signal: signal,
        "Cross-session, 2 s": partial(crop_center, 2),
        "Cross-session, 1 s": partial(crop_center, 1),
        "Noise, 10 dB SNR": partial(add_noise, 10),
        "Noise, 0 dB SNR": partial(add_noise, 0),
        "Reverberation": lambda index, signal: apply_rir(signal, rirs[index % len(rirs)]),
        "Telephone": lambda index, signal: simulate_resampled_call(signal),
    }
    return {
        condition: [
            (speaker, transform(index, signal)) for index, (speaker, signal) in enumerate(trials)
        ]
        for condition, transform in transforms.items()
    }


def _select_trials(targets: SignalsBySpeaker, trials: LabeledSignals) -> LabeledSignals:
    """Return all target trials, and a random sample of the non-target trials."""
    target_trials = [trial for trial in trials if trial[0] in targets]
    nontarget_trials = [trial for trial in trials if trial[0] not in targets]
    indices = make_rng(0, *targets).permutation(len(nontarget_trials))[:NONTARGET_TRIALS_PER_GROUP]
    return target_trials + [nontarget_trials[index] for index in indices]


def score_with_spklib(
    harness: Harness, targets: SignalsBySpeaker, trials_by_condition: dict[str, LabeledSignals]
) -> Iterator[dict]:
    """Yield one row per trial. An error or a misidentified target counts as not accepted."""
    model = harness.enroll(targets)
    for condition, trials in trials_by_condition.items():
        speakers, signals = zip(*_select_trials(targets, trials), strict=True)
        for speaker, result in zip(speakers, harness.identify(model, signals), strict=True):
            accepted_speaker = get_accepted_speaker(result)
            is_accepted = (
                accepted_speaker == speaker if speaker in targets else bool(accepted_speaker)
            )
            yield {"condition": condition, "target": speaker in targets, "accepted": is_accepted}


def score_with_cosine(
    targets: SignalsBySpeaker, trials_by_condition: dict[str, LabeledSignals]
) -> Iterator[dict]:
    """Yield one row per trial for the baseline: cosine scoring of one embedding per speaker."""

    def compute_embedding(signal: Array) -> Array:
        return get_encoder()(Filterbank()(waveform.normalize_rms(signal), SAMPLE_RATE))

    speaker_embeddings = np.array(
        [
            compute_embedding(signal[: ENROLLMENT_SECONDS * SAMPLE_RATE])
            for signal in targets.values()
        ]
    )
    for condition, trials in trials_by_condition.items():
        speakers, signals = zip(*_select_trials(targets, trials), strict=True)
        embeddings = parallel_map(compute_embedding, signals)
        for speaker, embedding in zip(speakers, embeddings, strict=True):
            cosines = speaker_embeddings @ embedding
            is_misidentified = speaker in targets and speaker != list(targets)[cosines.argmax()]
            cosine = -1 if is_misidentified else cosines.max()
            yield {"condition": condition, "target": speaker in targets, "cosine": cosine}


def _compute_acceptance_rates(rows: pd.DataFrame) -> pd.DataFrame:
    table = 100 * rows.pivot_table("accepted", "condition", "target", sort=False)
    return pd.DataFrame({"target": table[True], "non-target": table[False]})


def _compute_error_rate(rows: pd.DataFrame) -> float:
    """Return the miss rate plus the false acceptance rate, in percent, averaged over conditions."""
    table = _compute_acceptance_rates(rows)
    return (100 - table["target"] + table["non-target"]).mean()


def apply_oracle_threshold(rows: pd.DataFrame) -> pd.DataFrame:
    """Accept trials at the single threshold that minimizes the error rate on `rows` itself."""
    thresholds = np.arange(0.2, 0.8, 0.005)
    best_threshold = min(
        thresholds,
        key=lambda threshold: _compute_error_rate(
            rows.assign(accepted=rows["cosine"] >= threshold)
        ),
    )
    print(f"\nThe cosine baseline's oracle threshold is {best_threshold:.3f}.")
    return rows.assign(accepted=rows["cosine"] >= best_threshold)


def draw_conversation(
    test_signals: SignalsBySpeaker, speakers: list[str], rng: np.random.Generator
) -> LabeledSignals:
    """Return random turns that include all `speakers`, with no consecutive turns by one speaker."""
    speaker_order = list(rng.permutation(speakers))
    while len(speaker_order) < TURNS_PER_CONVERSATION:
        speaker_order.append(
            rng.choice([speaker for speaker in speakers if speaker != speaker_order[-1]])
        )
    turns = []
    for speaker in speaker_order:
        sample_count = round(rng.uniform(*TURN_RANGE_SECONDS) * SAMPLE_RATE)
        start = rng.integers(len(test_signals[speaker]) - sample_count)
        turns.append((str(speaker), test_signals[speaker][start : start + sample_count]))
    return turns


def _compare_frame_labels(
    turns: LabeledSignals, targets: SignalsBySpeaker, predicted_turns: tuple
) -> Array:
    """Return whether each 20 ms speech frame, selected by energy, has the correct speaker label."""
    correct_masks = []
    turn_start = 0.0
    for speaker, signal in turns:
        frame_indices = np.flatnonzero(waveform.detect_speech_frames(signal, SAMPLE_RATE))
        times = turn_start + (frame_indices + 0.5) * waveform.FRAME_SECONDS
        is_correct = np.zeros(len(times), bool)
        for start, end, predicted_speaker in predicted_turns:
            if predicted_speaker == (speaker if speaker in targets else None):
                is_correct |= (start <= times) & (times < end)
        correct_masks.append(is_correct)
        turn_start += len(signal) / SAMPLE_RATE
    return np.concatenate(correct_masks)


def evaluate_diarization(harness: Harness, dataset: SpeakerSignals) -> dict[str, str]:
    """Test each group on a conversation with one non-target, and on each of its five speakers."""
    correct_masks = []
    conversation_results = []
    monologue_results = []
    for targets in draw_groups(dataset.enrollment_signals):
        rng = make_rng(0, "conversation", *targets)
        speakers = [*targets, rng.choice(sorted(dataset.test_signals.keys() - targets.keys()))]
        turns = draw_conversation(dataset.test_signals, speakers, rng)
        signal = np.concatenate([signal for _, signal in turns])
        model = harness.enroll(targets)
        (result,) = harness.identify(model, [signal], timeline=True)
        correct_masks.append(_compare_frame_labels(turns, targets, result.turns))
        conversation_results += harness.identify(model, [signal])
        monologue_results += harness.identify(
            model, [dataset.test_signals[speaker] for speaker in speakers]
        )
    accuracies = [100 * is_correct.mean() for is_correct in correct_masks]
    return {
        "frame accuracy": f"{100 * np.concatenate(correct_masks).mean():.1f}%",
        "minimum over conversations": f"{min(accuracies):.1f}%",
        "conversations detected as multi-speaker": format_proportion(
            bool(result.several) for result in conversation_results
        ),
        "monologues detected as multi-speaker": format_proportion(
            bool(result.several) for result in monologue_results
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speech", type=Path, nargs="+", required=True)
    parser.add_argument("--shared", required=True)
    parser.add_argument("--noises", nargs="+", required=True)
    parser.add_argument("--rooms", type=Path, nargs="+", required=True)
    parser.add_argument("--systems", nargs="+", default=["noise-matched", "neural", "cosine"])
    parser.add_argument("--only", choices=["identification", "diarization"])
    arguments = parser.parse_args()
    logging.getLogger("spklib").setLevel(logging.ERROR)

    dataset = read_librispeech(arguments.speech)
    trials_by_condition = make_trials_by_condition(
        dataset.test_signals, arguments.noises, arguments.rooms
    )
    shared_signals, shared_trials = read_shared_corpus(arguments.shared)
    tasks = [(targets, trials_by_condition) for targets in draw_groups(dataset.enrollment_signals)]
    for seed in range(SHARED_SEED_COUNT):
        tasks += [
            (targets, {"Shared microphone": shared_trials})
            for targets in draw_groups(shared_signals, seed)
        ]
    target_count = len(dataset.enrollment_signals)
    print(f"{target_count} of {len(dataset.test_signals)} speakers can be targets.")

    with tempfile.TemporaryDirectory() as directory:
        for system in arguments.systems:
            harness = Harness(Path(directory, system), system)
            is_baseline = system == "cosine"
            if arguments.only != "diarization":
                score_group = (
                    score_with_cosine if is_baseline else partial(score_with_spklib, harness)
                )
                rows = pd.DataFrame([row for task in tasks for row in score_group(*task)])
                rows = apply_oracle_threshold(rows) if is_baseline else rows
                rates = _compute_acceptance_rates(rows).round(1)
                print(f"\n{system}: percent accepted\n{rates.to_string()}")
                print(f"Mean miss plus false acceptance rate: {_compute_error_rate(rows):.1f}")
                print(
                    rows.pivot_table("accepted", "condition", "target", "count").drop_duplicates()
                )
            if arguments.only != "identification" and not is_baseline:
                metrics = pd.Series(evaluate_diarization(harness, dataset))
                print(f"\n{system}\n{metrics.to_string()}", flush=True)


if __name__ == "__main__":
    main()
