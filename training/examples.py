"""Training examples: segments of the development set with data augmentation.

Every noise and room impulse response (RIR) is synthetic, and babble is mixed from the UBM speakers.
The names of the conditions seed the random generators, so changing one changes the results.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from spklib import waveform
from spklib._util import Array, make_rng
from spklib._util.parallel import parallel_map
from spklib.noise import make_noise, mix
from spklib.noise.reverb import apply_rir, generate_rir
from spklib.noise.telephone import simulate_telephone_channel
from spklib.recognition.enrollment import MIN_ENROLLMENT_SECONDS
from spklib.speech import extract_speech
from training.development_set import SAMPLE_RATE, DevelopmentSet, DevelopmentSpeaker

MAX_ENROLLMENT_SECONDS = 20
SHARED_ROOM_COUNT = 2
_SHARED_ROOM_SNR_DB = 20
NOISE_NAMES = ("white", "factory", "factory2", "vehicle", "icra", "babble", "babble")
CONDITIONS = ("clean", "short", "shortest", "noise", "loud noise", "room", "telephone", "any")


class TrainingExample(NamedTuple):
    """A segment of one session in one condition, after voice activity detection (VAD)."""

    speaker: str
    corpus: str
    session: int
    condition: str
    signal: Array


class ExampleSet(NamedTuple):
    """Long examples for enrollment, and short clips for trials."""

    enrollments: list[TrainingExample]
    clips: list[TrainingExample]


class Augmenter:
    """Cuts examples from sessions, and applies random noise, reverberation and channels."""

    def __init__(self, babble_speakers: list[DevelopmentSpeaker]) -> None:
        signals = [waveform.normalize_rms(speaker.sessions[0]) for speaker in babble_speakers[:16]]
        self.noises = {
            name: make_noise(name).get_signal(SAMPLE_RATE)
            for name in NOISE_NAMES
            if name != "babble"
        }
        self.noises["babble"] = sum(np.resize(signal, 120 * SAMPLE_RATE) for signal in signals)

    def add_noise(self, signal: Array, snr_db: float, rng: np.random.Generator) -> Array:
        noise = self.noises[rng.choice(NOISE_NAMES)]
        offset = rng.integers(len(noise) - len(signal))
        return mix(signal, noise[offset : offset + len(signal)], snr_db, SAMPLE_RATE)

    def add_reverberation(self, signal: Array, rng: np.random.Generator) -> Array:
        rir = generate_rir(rng, SAMPLE_RATE, rng.uniform(0.2, 1.4))
        rir[0] *= 10 ** (rng.uniform(-10, 6) / 20)  # varies the direct-to-reverberant ratio
        early_reflections = np.r_[1, rng.normal(0, 0.25, 12)]
        return apply_rir(signal, np.convolve(rir, early_reflections))

    def apply_condition(self, signal: Array, condition: str, rng: np.random.Generator) -> Array:
        """Apply one of the `CONDITIONS` to `signal`. "any" is a random chain of them."""
        is_random = condition == "any"
        if condition == "room" or (is_random and rng.random() < 0.4):
            signal = self.add_reverberation(signal, rng)
        if condition == "loud noise":
            signal = self.add_noise(signal, rng.uniform(-2, 3), rng)
        if condition == "noise" or (is_random and rng.random() < 0.6):
            signal = self.add_noise(signal, rng.uniform(5, 20), rng)
        if condition == "telephone" or (is_random and rng.random() < 0.25):
            signal = simulate_telephone_channel(signal, SAMPLE_RATE)
        return signal

    def make_example(
        self, speaker: DevelopmentSpeaker, session: int, segment: Array, condition: str, seed: int
    ) -> TrainingExample:
        rng = make_rng(seed, speaker.name, session, condition)
        speech = extract_speech(self.apply_condition(segment, condition, rng), SAMPLE_RATE)
        return TrainingExample(speaker.name, speaker.corpus, session, condition, speech)

    def generate_enrollments(self, speaker: DevelopmentSpeaker) -> Iterator[TrainingExample]:
        """Yield the clean start of each session, and that of the first in a random condition."""
        for session, signal in enumerate(speaker.sessions):
            segment = signal[: _count_enrollment_samples(speaker, signal) or None]
            is_augmented = not session and speaker.corpus in ("dev-other", "an4")
            for condition in ("clean", "any") if is_augmented else ("clean",):
                example = self.make_example(speaker, session, segment, condition, seed=-1)
                if len(example.signal) >= MIN_ENROLLMENT_SECONDS * SAMPLE_RATE:
                    yield example

    def simulate_shared_room(
        self, speakers: list[DevelopmentSpeaker], room_index: int
    ) -> list[DevelopmentSpeaker]:
        """Return one session of each speaker, all with the same RIR and the same noise."""
        room_speakers = []
        for speaker in speakers:
            rng = make_rng(room_index, "one room")
            signal = speaker.sessions[room_index % len(speaker.sessions)]
            signal = self.add_noise(self.add_reverberation(signal, rng), _SHARED_ROOM_SNR_DB, rng)
            room_speakers.append(DevelopmentSpeaker(speaker.name, f"room {room_index}", [signal]))
        return room_speakers

    def generate_clips(
        self, speaker: DevelopmentSpeaker, repeat_count: int, *, skip_enrollment: bool = True
    ) -> Iterator[TrainingExample]:
        """Yield `repeat_count` clips per session and condition, by default after the enrollment."""
        for session, signal in enumerate(speaker.sessions):
            if skip_enrollment:
                signal = signal[_count_enrollment_samples(speaker, signal) :]
            for condition, seed in product(CONDITIONS, range(repeat_count)):
                rng = make_rng(seed, "cut", speaker.name, session, condition)
                sample_count = min(len(signal), round(_draw_duration(condition, rng) * SAMPLE_RATE))
                offset = rng.integers(len(signal) - sample_count + 1)
                segment = signal[offset : offset + sample_count]
                example = self.make_example(speaker, session, segment, condition, seed)
                if len(example.signal) >= SAMPLE_RATE / 2:
                    yield example


def _count_enrollment_samples(speaker: DevelopmentSpeaker, signal: Array) -> int:
    """Return the number of samples at the start of a session that are reserved for enrollment."""
    if speaker.corpus == "readers":  # one utterance is too short to split; its clips are non-target
        return 0
    return min(MAX_ENROLLMENT_SECONDS * SAMPLE_RATE, len(signal) * 3 // 5)


def _draw_duration(condition: str, rng: np.random.Generator) -> float:
    """Return a random clip duration in seconds."""
    if condition == "any":
        return np.exp(rng.uniform(0, 2))
    return rng.uniform(*{"short": (1.5, 2.7), "shortest": (0.6, 1.4)}.get(condition, (3, 7.5)))


def _collect_examples(
    generate_examples: Callable[[DevelopmentSpeaker], Iterable[TrainingExample]],
    speakers: list[DevelopmentSpeaker],
) -> list[TrainingExample]:
    batches = parallel_map(lambda speaker: list(generate_examples(speaker)), speakers, "Augmenting")
    return list(chain(*batches))


def make_ubm_examples(development_set: DevelopmentSet, repeat_count: int) -> ExampleSet:
    """Return each UBM speaker's whole session, and `repeat_count` clips in every condition."""
    speakers = development_set.ubm_speakers
    augmenter = Augmenter(speakers)
    sessions = _collect_examples(
        lambda speaker: [augmenter.make_example(speaker, 0, speaker.sessions[0], "clean", 0)],
        speakers,
    )
    clips = _collect_examples(
        lambda speaker: augmenter.generate_clips(speaker, repeat_count, skip_enrollment=False),
        speakers,
    )
    min_samples = MIN_ENROLLMENT_SECONDS * SAMPLE_RATE
    enrollments = [example for example in sessions if len(example.signal) >= min_samples]
    return ExampleSet(enrollments, clips)


def make_calibration_examples(development_set: DevelopmentSet) -> ExampleSet:
    """Return examples of the calibration speakers, with those of dev-other also in shared rooms."""
    augmenter = Augmenter(development_set.ubm_speakers)
    speakers = list(development_set.calibration_speakers)
    dev_other_speakers = [speaker for speaker in speakers if speaker.corpus == "dev-other"]
    for room_index in range(SHARED_ROOM_COUNT):
        speakers += augmenter.simulate_shared_room(dev_other_speakers, room_index)

    def generate_clips(speaker: DevelopmentSpeaker) -> Iterator[TrainingExample]:
        return augmenter.generate_clips(speaker, 2 if speaker.corpus in ("dev-other", "an4") else 1)

    enrollments = _collect_examples(augmenter.generate_enrollments, speakers)
    return ExampleSet(enrollments, _collect_examples(generate_clips, speakers))
