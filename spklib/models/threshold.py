"""The open-set decision threshold on calibrated scores.

Some populations, such as children, have far higher non-target scores than the calibration assumes.
The threshold is therefore that of the hardest development population, and is lowered only as far as
low scores between the enrolled speakers justify. `training/threshold.py` fits the margins.

A child who is enrolled among adults has low scores against them, and yet attracts other children.
Such a speaker's scores are lowered by an offset, which a cohort of children determines.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from spklib._util import Array
from spklib.models.calibration import CalibrationFeatures, calibrate_scores

# One pair is no evidence: a man and a woman score low against each other in any population.
MIN_HELD_OUT_SPEAKERS = 3
_MAX_HELD_OUT_SPEAKERS = 16
_HELD_OUT_QUANTILE = 0.34  # of the held-out scores; low, to tolerate one speaker with two labels
# Interpolation points (x, y). As that quantile rises from 2.5 below the minimum threshold to equal
# it, the threshold rises by up to 4.5. Both values were chosen, not fitted.
_OUT_OF_DOMAIN_MARGIN_POINTS = ((-2.5, 0), (0, 4.5))
_COHORT_Z_SCORE = 2.17  # 1.5% of a normal distribution lies above it


class ImpostorStatistics(NamedTuple):
    """Leave-one-out impostor scores of the enrolled speakers. The defaults mean no evidence.

    Attributes
    ----------
    pair_score : float
        The mean score between two speakers, without removal of the common component.
    best_score : float
        A low quantile of a speaker's best score against all the others.
    enrollment_quality : float
        The mean enrollment quality measure.
    """

    pair_score: float = np.inf
    best_score: float = -np.inf
    enrollment_quality: float = 0.0


def compute_min_threshold(n_speakers: int) -> float:
    """Return ln(`n_speakers`), the threshold for the population of the calibration.

    Each enrolled speaker is a chance of a false acceptance, so the required odds are proportional
    to their number.

    >>> round(compute_min_threshold(4), 2)
    1.39
    """
    return float(np.log(n_speakers))


def compute_impostor_statistics(
    n_speakers: int, score_held_out_speaker: Callable[[int], CalibrationFeatures], weights: Array
) -> ImpostorStatistics:
    """Score up to 16 enrolled speakers in turn as non-targets against the others.

    `score_held_out_speaker(index)` returns the features of a segment of that speaker's enrollment.
    """
    if n_speakers < MIN_HELD_OUT_SPEAKERS:
        return ImpostorStatistics()
    indices = range(0, n_speakers, 1 + n_speakers // _MAX_HELD_OUT_SPEAKERS)
    held_out_features = map(score_held_out_speaker, indices)
    cosines, enrollment_quality, trial_quality = map(np.array, zip(*held_out_features, strict=True))
    is_other = np.arange(n_speakers) != np.c_[indices]

    def score_others(*shape: int) -> Array:
        features = CalibrationFeatures(
            cosines[is_other].reshape(len(indices), *shape, -1),
            enrollment_quality[is_other].reshape(len(indices), *shape),
            trial_quality[:, None],
        )
        return calibrate_scores(features, weights)

    # Each other speaker as a model of its own, then all of them as one model.
    pair_scores = score_others(n_speakers - 1, 1)
    best_scores = score_others(1, n_speakers - 1).max(axis=-1)
    best_score = float(np.quantile(best_scores, _HELD_OUT_QUANTILE, method="lower"))
    return ImpostorStatistics(pair_scores.mean(), best_score, enrollment_quality.mean())


def compute_threshold(n_speakers: int, statistics: ImpostorStatistics, margins: Array) -> Array:
    """Return the default threshold: ln(`n_speakers`) plus a margin that follows `statistics`.

    A row of `margins` holds a speaker count, the maximum margin, the offset from `pair_score` to
    the margin, and the weight of `enrollment_quality`. The rows are interpolated by speaker count.
    Only out-of-domain speakers, such as synthetic ones, exceed the maximum margin: they score
    highly against each other even without the common component.

    >>> margins = np.array([[1, 6.0, 9.0, 0.0]])
    >>> compute_threshold(1, ImpostorStatistics(), margins)
    array(6.)
    >>> compute_threshold(4, ImpostorStatistics(pair_score=-8.0), margins).round(2)
    np.float64(2.39)
    """
    min_threshold = compute_min_threshold(n_speakers)
    speaker_counts, *columns = margins.T
    max_margin, offset, quality_weight = (
        np.interp(min_threshold, np.log(speaker_counts), column) for column in columns
    )
    similarity = statistics.pair_score + quality_weight * statistics.enrollment_quality
    margin = np.clip(similarity + offset, 0, max_margin)
    excess = statistics.best_score - min_threshold
    out_of_domain_margin = np.interp(excess, *_OUT_OF_DOMAIN_MARGIN_POINTS) + np.maximum(excess, 0)
    return np.array(min_threshold + np.maximum(margin, out_of_domain_margin))


def estimate_threshold(
    parameters: dict[str, Array],
    segments: Sequence[Array] | Array,
    score_segment: Callable[[dict[str, Array], Array], CalibrationFeatures],
) -> Array:
    """Return the default threshold of a model, from one of `segments` per enrolled speaker."""
    statistics = compute_impostor_statistics(
        len(segments),
        lambda index: score_segment(parameters, segments[index]),
        parameters["calibration"],
    )
    return compute_threshold(len(segments), statistics, parameters["threshold_margins"])


def compute_score_offsets(cohort_scores: Array, threshold: Array) -> Array:
    """Return the amount by which to lower each speaker's scores, shape (n_speakers,).

    It is the least at which a speaker accepts at most 1.5% of a normal distribution with the mean
    and variance of the non-target `cohort_scores`, shape (n_trials, n_speakers). This is a
    one-sided form of Z-norm: it leaves unchanged a speaker whom the cohort does not resemble.

    >>> compute_score_offsets(np.array([[-9.0, 1.0], [-7.0, 3.0]]), np.array(2.0)).round(2)
    array([0.  , 2.17])
    """
    upper_scores = cohort_scores.mean(axis=0) + _COHORT_Z_SCORE * cohort_scores.std(axis=0)
    return np.maximum(upper_scores - threshold, 0)
