"""Scoring a trial list. Each recording is decoded once, and its features wait in a file."""

import logging
import pickle
import tempfile
from collections.abc import Iterable, Set
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spklib import waveform
from spklib._util import Array, SpklibError, compute_array_digest
from spklib._util.parallel import parallel_map, single_blas_thread, workers
from spklib.audio.decoders import open_decoder
from spklib.corpus import Corpus
from spklib.corpus.fingerprint import compute_fingerprint
from spklib.corpus.listing import Entry, format_truncated_list
from spklib.corpus.parsing import error_context
from spklib.corpus.recording import read_entry_audio
from spklib.corpus.trial_list import Speech, TrialList
from spklib.evaluation.background import (
    MAX_BACKGROUND_SPEAKERS,
    Fingerprints,
    find_copies,
    train_on_background,
    validate_background,
)
from spklib.systems import System, pairs
from spklib.systems.back_end import ModelParameters

log = logging.getLogger("spklib")


def _read_sample_rate(path: Path) -> int:
    with error_context(path):
        try:
            with path.open("rb", buffering=0) as file, open_decoder(file) as decoder:
                sample_rate = decoder.sample_rate
        except OSError as error:
            raise SpklibError(f"The file cannot be opened ({error.strerror}).") from None
        if sample_rate < waveform.NARROWBAND_SAMPLE_RATE:
            raise SpklibError(f"The sample rate must be at least 8000 Hz; got {sample_rate} Hz.")
    return sample_rate


def _limit_sample_rates(systems: list[System], speech: list[Speech]) -> list[System]:
    """Open every file, so that an invalid one fails early, and apply their lowest sample rate."""
    paths = list(dict.fromkeys(Path(str(entry.source)) for item in speech for entry in item))
    sample_rate, path = min(zip(parallel_map(_read_sample_rate, paths), paths, strict=True))
    if any(sample_rate < system.rate and not system.any_band for system in systems):
        log.warning("All speech is compared at %d Hz, the sample rate of %s.", sample_rate, path)
    return [item if item.any_band else item.limit_sample_rate(sample_rate) for item in systems]


class _PairScorer:
    """The stages of `score_trial_list`. An index refers to an element of `speech`."""

    def __init__(self, trial_list: TrialList, directory: Path, seed: int) -> None:
        self.directory = directory
        self.seed = seed
        self.fingerprints: Fingerprints = {}
        self.speech = list(dict.fromkeys(trial_list.speech.values()))
        index_by_speech = {speech: index for index, speech in enumerate(self.speech)}
        indices = {name: index_by_speech[speech] for name, speech in trial_list.speech.items()}
        self.pairs = [
            (indices[trial.enrollment], indices[trial.test]) for trial in trial_list.trials
        ]
        self.enrollments = dict.fromkeys(enrollment for enrollment, _ in self.pairs)
        self.enrollments_by_test: dict[int, list[int]] = {}
        for enrollment, test in self.pairs:
            self.enrollments_by_test.setdefault(test, []).append(enrollment)

    def _get_name(self, index: int) -> str:
        return format_truncated_list([entry.name for entry in self.speech[index]], 2)

    def _decode_entry(self, entry: Entry, systems: list[System]) -> tuple[Array, int, str]:
        """Return the signal as a corpus loads it, its sample rate, and its samples' digest."""
        with error_context(entry.name):
            audio = read_entry_audio(entry)
            if audio.speaker_channels:
                raise SpklibError("The channels contain different speakers. Save each as a file.")
            samples = waveform.trim_recording(audio.samples, audio.sample_rate)[:]
        if audio.warning:
            log.warning("%s: %s", entry.name, audio.warning)
        if any(pairs.requires_background(system.back_end) for system in systems):
            self.fingerprints[entry] = compute_fingerprint(audio.samples, audio.sample_rate)
        return waveform.normalize_rms(samples), audio.sample_rate, compute_array_digest(samples)

    def get_fingerprints(self, indices: Iterable[int]) -> Fingerprints:
        return {entry: self.fingerprints[entry] for i in indices for entry in self.speech[i]}

    def extract_features(self, systems: list[System], index: int) -> tuple[str, ...]:
        """Store each system's results of `learn` and `condense`, and return the sample digests."""
        signals = [self._decode_entry(entry, systems) for entry in self.speech[index]]
        for system_index, system in enumerate(systems):
            signal = np.concatenate(
                [waveform.resample(x, rate, system.rate) for x, rate, _ in signals]
            )
            back_end = system.back_end
            with error_context(f"{self._get_name(index)} ({system.name})"):
                features = system.compute_features(signal)
                speaker = back_end.learn(features, self.seed) if index in self.enrollments else None
                trial = back_end.condense(features) if hasattr(back_end, "condense") else features
            (self.directory / f"{system_index}-{index}").write_bytes(pickle.dumps((speaker, trial)))
        return tuple(digest for _, _, digest in signals)

    def load_features(self, system_index: int, index: int) -> tuple[Any, Array]:
        return pickle.loads((self.directory / f"{system_index}-{index}").read_bytes())

    def select_background(self, system: System, keys: list[Any], copies: Set[Entry]) -> list[int]:
        """Return enrollments with none of `copies`, and none of the tests' audio `keys`."""
        test_keys = {key for index in self.enrollments_by_test for key in keys[index]}
        indices = [index for index in self.enrollments if test_keys.isdisjoint(keys[index])]
        indices = [index for index in indices if copies.isdisjoint(self.speech[index])]
        if 2 * len(indices) < len(self.enrollments):
            raise SpklibError(
                f"{system.name} requires background speech that is not tested, but "
                f"{len(self.enrollments) - len(indices)} of {len(self.enrollments)} enrollments "
                "are also test recordings. Pass a corpus of other speakers as --background."
            )
        return indices[:: 1 + len(indices) // (MAX_BACKGROUND_SPEAKERS + 1)]

    def score_trials(self, system_index: int, system: System) -> Array:
        """Return the score of each trial."""

        def enroll_speaker(index: int) -> ModelParameters:
            speaker, _ = self.load_features(system_index, index)
            with error_context(f"{self._get_name(index)} ({system.name})"):
                return pairs.pool_speaker(system.back_end, speaker, self.seed)

        def score_test(test: int) -> dict[int, float]:
            indices = self.enrollments_by_test[test]
            _, trial = self.load_features(system_index, test)
            with error_context(f"{self._get_name(test)} ({system.name})"):
                scores = pairs.score_pairs(system.back_end, [models[i] for i in indices], trial)
                if np.isnan(scores).any():
                    raise SpklibError("The back end returned a NaN score.")
            return dict(zip(indices, scores, strict=True))

        def map_indices(function: Any, indices: Any, label: str) -> dict[int, Any]:
            results = parallel_map(function, list(indices), f"{label} ({system.name})")
            return dict(zip(indices, results, strict=True))

        models = map_indices(enroll_speaker, self.enrollments, "Enrolling")
        scores_by_test = map_indices(score_test, self.enrollments_by_test, "Scoring")
        return np.array([scores_by_test[test][enrollment] for enrollment, test in self.pairs])


def score_trial_list(
    trial_list: TrialList, systems: list[System], background: Corpus | None, seed: int
) -> tuple[list[Array], dict[str, str]]:
    """Return each system's scores, shape (n_trials,), and each recording's sample digest by name.

    The work runs in this process even if a Dask scheduler is set, since it shares local files.
    """
    with tempfile.TemporaryDirectory(prefix="spklib-") as directory, workers(scheduler=""):
        scorer = _PairScorer(trial_list, Path(directory), seed)
        speech = scorer.speech
        systems = list(map(pairs.to_pair_system, _limit_sample_rates(systems, speech)))
        test_indices = scorer.enrollments_by_test
        untrained = [system for system in systems if pairs.requires_background(system.back_end)]
        if background:  # these checks are repeated below, when copies can be recognized
            validate_background(background, [speech[index][0] for index in test_indices], ())
        elif untrained:
            scorer.select_background(untrained[0], speech, set())

        extract_features = partial(scorer.extract_features, systems)
        digests = parallel_map(extract_features, range(len(speech)), "Features")
        tests = scorer.get_fingerprints(test_indices if untrained else ())
        if background:
            validate_background(background, (), {digests[index][0] for index in test_indices})
            sample_rate = waveform.WIDEBAND_SAMPLE_RATE
            systems = train_on_background(systems, background, tests, sample_rate, seed)
        elif untrained:
            candidates = scorer.get_fingerprints(
                i for i in scorer.enrollments if i not in test_indices
            )
            indices = scorer.select_background(
                untrained[0], digests, find_copies(candidates, tests)
            )
        scores = []
        for system_index, system in enumerate(systems):
            if pairs.requires_background(system.back_end):
                log.warning("The background of %s is %d enrollments.", system.name, len(indices))
                features = [scorer.load_features(system_index, index)[1] for index in indices]
                with single_blas_thread:
                    system = pairs.fit_background(system, features, seed)
            scores.append(scorer.score_trials(system_index, system))
    return scores, {
        entry.name: digest
        for entries, entry_digests in zip(speech, digests, strict=True)
        for entry, digest in zip(entries, entry_digests, strict=True)
    }
