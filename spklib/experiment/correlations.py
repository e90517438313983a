"""Noise robustness of a feature, measured as the correlation of clean and noisy features."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spklib._util import Array, compute_digest, make_rng
from spklib._util.parallel import parallel_map
from spklib.corpus import Split, Utterance
from spklib.experiment.conditions import Condition
from spklib.experiment.feature_cache import (
    FeatureRequest,
    get_or_compute_result,
    get_utterance_keys,
)
from spklib.experiment.trials import get_split_columns
from spklib.models.ica import compute_aligned_correlation
from spklib.noise import Noise, make_chain
from spklib.systems import System, get_system
from spklib.systems.zhang import Independence

CONTROL_NAMES = (
    "another ICA seed",
    "same speaker, other speech",
    "different speaker",
    "white noise alone",
)
DEFAULT_CORRELATION_SPEAKER_COUNT = 6


class _SpeakerUtterances(NamedTuple):
    """One speaker's trial and the utterances of its control comparisons."""

    trial: Utterance
    same_speaker: Utterance
    different_speaker: Utterance


def run_correlations(
    split: Split,
    systems: Iterable[System | str],
    noises: Iterable[Noise],
    *,
    speakers: int = DEFAULT_CORRELATION_SPEAKER_COUNT,
) -> pd.DataFrame:
    """Correlate clean and noisy features of one trial per speaker (Zhang, Section 4.2).

    The frame-level features of a baseline are correlated directly. ICA unmixing matrices are
    aligned first, which raises the correlation of any two matrices, so ICA systems also get four
    controls, in which no noise is added to speech.

    Parameters
    ----------
    split : Split
        Source of the trials and the seed.
    systems : iterable of System or str
        Systems, or names of registered systems.
    noises : iterable of Noise
        Each is added to every selected trial, at its own SNR.
    speakers : int
        Number of speakers, selected pseudo-randomly from the seed of `split`.

    Returns
    -------
    DataFrame
        One row per system, speaker and noise or control. The columns are `system`, `seed`,
        `speaker`, `condition`, `noise`, `snr` (dB), `correlation` and `control`, which is empty or
        one of `CONTROL_NAMES`, followed by settings and provenance as in `run_trials`.
    """
    first_trials = {utterance.speaker: utterance for utterance in reversed(split.trials)}
    shuffled = sorted(
        split.train,
        key=lambda utterance: compute_digest(split.seed, "correlate", utterance.speaker),
    )
    selected = shuffled[:speakers]
    speaker_utterances = [
        _SpeakerUtterances(
            trial=first_trials[train_utterance.speaker],
            same_speaker=train_utterance.truncate_to(split.protocol.test_seconds),
            different_speaker=first_trials[selected[index - 1].speaker],
        )
        for index, train_utterance in enumerate(selected)
    ]
    babble_recordings = [
        segment.recording for utterance in shuffled[speakers:] for segment in utterance.segments
    ]
    noises = [
        noise.with_babble_speakers([*babble_recordings, *split.held_out_recordings])
        for noise in noises
    ]
    cache_key = (
        "correlations",
        [get_utterance_keys(utterances) for utterances in speaker_utterances],
        noises,
        split.seed,
    )
    rows = []
    for system in systems:
        system = get_system(system).limit_sample_rate(split.sample_rate)
        correlate_speaker = partial(_compute_correlations, system, noises, split.seed)
        compute_rows = partial(parallel_map, correlate_speaker, speaker_utterances, "Correlating")
        for speaker_rows in get_or_compute_result(system, cache_key, compute_rows):
            rows += [row | system.settings for row in speaker_rows]
    return pd.DataFrame(rows).assign(**get_split_columns(split))


def _compute_correlations(
    system: System, noises: list[Noise], seed: int, utterances: _SpeakerUtterances
) -> list[dict[str, Any]]:
    """Compare one trial's features with its noisy versions and, for ICA, with the controls."""
    is_ica = isinstance(system.back_end, Independence)

    def compute_matrix(
        utterance: Utterance, noise: Noise | None = None, ica_seed: int = seed
    ) -> Array:
        request = FeatureRequest(system, utterance, make_chain(noise), seed, "test")
        signal, clean = request.load_signals()
        return fit_matrix(system.compute_features(signal, clean=clean), ica_seed)

    def fit_matrix(features: Array, ica_seed: int = seed) -> Array:
        return system.back_end.learn(features, ica_seed)["unmixing"] if is_ica else features

    reference = compute_matrix(utterances.trial)

    def make_row(matrix: Array, noise: Noise | None = None, control: str = "") -> dict[str, Any]:
        if is_ica:
            correlation = compute_aligned_correlation(reference, matrix)
        else:
            correlation = np.corrcoef(reference.ravel(), matrix.ravel())[0, 1]
        labels = {"system": system.name, "seed": seed, "speaker": utterances.trial.speaker}
        labels |= Condition(test=noise).get_columns()
        return labels | {"control": control, "correlation": correlation}

    rows = [make_row(compute_matrix(utterances.trial, noise), noise) for noise in noises]
    if is_ica:
        sample_count = len(utterances.trial.load_signal(system.rate))
        rng = make_rng(seed, "noise alone", utterances.trial.digest)
        controls = (
            compute_matrix(utterances.trial, ica_seed=seed + 1),
            compute_matrix(utterances.same_speaker),
            compute_matrix(utterances.different_speaker),
            fit_matrix(system.compute_features(rng.standard_normal(sample_count))),
        )
        for name, matrix in zip(CONTROL_NAMES, controls, strict=True):
            rows.append(make_row(matrix, control=name))
    return rows
