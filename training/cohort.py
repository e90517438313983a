"""Cross-validating the score offsets that a cohort of children gives the speakers of `neural`."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from spklib._util import Array, make_rng
from spklib.models.calibration import CalibrationFeatures, calibrate_scores
from spklib.models.threshold import (
    compute_impostor_statistics,
    compute_score_offsets,
    compute_threshold,
)
from spklib.systems.back_end import ModelParameters
from training.calibration import DevelopmentScores
from training.examples import TrainingExample

COHORT_CORPUS = "children"
_ADULT_CORPUS = "readers"
_GROUP_COUNT = 300
# The numbers of children and of adults in a group.
_COMPOSITIONS = ((1, 1), (1, 2), (1, 3), (2, 2), (1, 0), (2, 0), (4, 0), (16, 0))


def find_clean_examples(examples: Sequence[TrainingExample], corpus: str) -> Array:
    """Return the indices of the clean examples of `corpus`."""
    return np.flatnonzero([(x.corpus, x.condition) == (corpus, "clean") for x in examples])


def _select_features(
    scores: DevelopmentScores, features: Sequence[CalibrationFeatures], group: Array
) -> CalibrationFeatures:
    """Stack the features of several trials, for the enrollments in `group` alone."""
    return CalibrationFeatures(
        np.array([trial.cosine_scores[group] for trial in features]),
        scores.get_enrollment_quality(group.tolist()),
        np.array([trial.trial_quality for trial in features]),
    )


def fit_group(
    scores: DevelopmentScores, parameters: ModelParameters, group: Array, cohort: Array
) -> tuple[Array, Array]:
    """Return the threshold and the score offsets. `group` and `cohort` index the enrollments."""
    weights = parameters["calibration"]
    cosines, enrollment_quality, trial_quality = _select_features(
        scores, [scores.held_out_features[index] for index in group], group
    )
    statistics = compute_impostor_statistics(
        len(group),
        lambda index: CalibrationFeatures(cosines[index], enrollment_quality, trial_quality[index]),
        weights,
    )
    threshold = compute_threshold(len(group), statistics, parameters["threshold_margins"])
    cohort_features = [scores.held_out_features[index] for index in cohort]
    cohort_scores = calibrate_scores(_select_features(scores, cohort_features, group), weights)
    return threshold, compute_score_offsets(cohort_scores, threshold)


def _simulate_groups(
    scores: DevelopmentScores, parameters: ModelParameters, child_count: int, adult_count: int
) -> Iterator[dict]:
    """Yield each group's rates on children's trials, with and without the offsets.

    A random half of the children is the cohort. The other half supplies the group and the trials.
    """
    enrollments, clips = scores.examples
    children = find_clean_examples(enrollments, COHORT_CORPUS)
    adults = find_clean_examples(enrollments, _ADULT_CORPUS)
    child_clips = [index for index, clip in enumerate(clips) if clip.corpus == COHORT_CORPUS]
    rng = make_rng(0, "mixed groups", child_count, adult_count)
    for _ in range(_GROUP_COUNT):
        cohort, test_children = np.array_split(rng.permutation(children), 2)
        group = np.r_[test_children[:child_count], rng.choice(adults, adult_count, replace=False)]
        threshold, offsets = fit_group(scores, parameters, group, cohort)
        cohort_speakers = {enrollments[index].speaker for index in cohort}
        trials = [index for index in child_clips if clips[index].speaker not in cohort_speakers]
        features = _select_features(scores, [scores.clip_features[i] for i in trials], group)
        raw_scores = calibrate_scores(features, parameters["calibration"])
        is_same_speaker = np.c_[[clips[index].speaker for index in trials]] == [
            enrollments[index].speaker for index in group
        ]
        is_target = is_same_speaker.any(axis=1)
        is_clean = np.array([clips[index].condition == "clean" for index in trials])
        for has_offsets in (False, True):
            trial_scores = raw_scores - has_offsets * offsets
            is_accepted = trial_scores.max(axis=1) >= threshold
            is_correct = trial_scores.argmax(axis=1) == is_same_speaker.argmax(axis=1)
            is_identified = is_accepted & is_correct
            yield {
                "children": child_count,
                "adults": adult_count,
                "offsets": has_offsets,
                "clean, identified": 100 * is_identified[is_target & is_clean].mean(),
                "clean, false acceptance": 100 * is_accepted[~is_target & is_clean].mean(),
                "degraded, identified": 100 * is_identified[is_target & ~is_clean].mean(),
                "degraded, false acceptance": 100 * is_accepted[~is_target & ~is_clean].mean(),
            }


def validate_cohort(scores: DevelopmentScores, parameters: ModelParameters) -> pd.DataFrame:
    """Return children's rates in percent. `parameters` must not have been fitted to children."""
    rows = pd.DataFrame(
        row for counts in _COMPOSITIONS for row in _simulate_groups(scores, parameters, *counts)
    )
    return rows.pivot_table(index=["children", "adults"], columns="offsets", sort=False).round(1)
