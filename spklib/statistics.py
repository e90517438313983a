"""Identification rates and paired effects with 95% confidence intervals, and verdict rules.

Errors are correlated within a speaker, so the speaker is the sampling unit of every interval. More
trials or seeds reduce the variance of an estimate, but only more speakers make its interval narrow.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit

from spklib._util import Array, SpklibError, make_rng

__all__ = ["Effect", "above", "beats", "difference", "equals", "error_ratio", "rates"]

TAIL_PROBABILITY = 0.025  # in each tail of a 95% interval
RESAMPLE_COUNT = 10_000
EQUIVALENCE_MARGIN_POINTS = 2.0  # rates within this many percentage points are equivalent
MIN_INTERVAL_SPEAKERS = 6  # five differences share a sign by chance with probability > 0.05
_TRIAL_KEY_COLUMNS = ("seed", "draw", "speaker", "trial", "trial_seconds")


class Effect(NamedTuple):
    """A point estimate and its 95% confidence interval.

    Attributes
    ----------
    effect : float
        The estimate, in the unit of the statistic.
    ci_low, ci_high : float
        The bounds of the interval; NaN if there are too few data to compute them.
    """

    effect: float
    ci_low: float
    ci_high: float


def is_correct(trials: pd.DataFrame) -> pd.Series:
    """Return whether the decision in each row of a trial table is the true speaker."""
    return trials["speaker"] == trials["decision"]


def compute_identification_rate(trials: pd.DataFrame) -> Effect:
    """Return the identification rate of a trial table, in percent (Zhang, Eq. 8).

    Examples
    --------
    >>> trials = pd.DataFrame({"speaker": list("abcd"), "decision": list("abca")})
    >>> compute_identification_rate(trials).effect
    75.0
    """
    return compute_proportion(trials["speaker"], is_correct(trials))


def rates(trials: pd.DataFrame, by: Sequence[str] = ("system", "condition")) -> pd.DataFrame:
    """Compute the identification rate of each group of a trial table.

    Parameters
    ----------
    trials : DataFrame
        A trial table, with the columns `speaker`, `decision` and those in `by`.
    by : sequence of str
        Columns to group by.

    Returns
    -------
    DataFrame
        One row per group, in order of first appearance: the columns in `by`; the counts `trials`
        and `correct`; and, in percent, `rate` and its 95% confidence interval, `ci_low` and
        `ci_high`.
    """
    outcomes = trials[list({*by, "speaker"})].assign(correct=is_correct(trials).to_numpy())
    rows = []
    for labels, group in outcomes.groupby(list(by), sort=False, dropna=False):
        counts = _sum_by_label(group["speaker"], group["correct"])
        rows.append((*labels, len(group), int(counts[0].sum()), *compute_rate_interval(*counts)))
    return pd.DataFrame(rows, columns=[*by, "trials", "correct", "rate", "ci_low", "ci_high"])


def compute_proportion(speakers: ArrayLike, mask: ArrayLike) -> Effect:
    """Return the percentage of trials for which `mask` is true, given each trial's speaker."""
    return compute_rate_interval(*_sum_by_label(speakers, mask))


def compute_rate_interval(correct_counts: Array, trial_counts: Array) -> Effect:
    """Return a rate in percent, with a confidence interval that allows for unsampled speakers.

    The interval is a Bayesian bootstrap over speakers, with one added pseudo-speaker whose trials
    are all incorrect for the lower bound and all correct for the upper bound. A rate of 100%
    therefore has an interval of non-zero width, and an additional error never raises either bound.
    With one trial per speaker, this is the Clopper-Pearson interval.

    Parameters
    ----------
    correct_counts, trial_counts : array, shape (n_speakers,)
        Each speaker's number of correct trials, and of all trials.
    """
    weights = _draw_bootstrap_weights(len(trial_counts) + 1)
    pseudo_trials = weights[:, -1] * trial_counts.mean()
    weighted_correct = weights[:, :-1] @ correct_counts
    weighted_total = weights[:, :-1] @ trial_counts + pseudo_trials
    low = np.quantile(weighted_correct / weighted_total, TAIL_PROBABILITY)
    high = np.quantile((weighted_correct + pseudo_trials) / weighted_total, 1 - TAIL_PROBABILITY)
    return Effect(
        float(100 * correct_counts.sum() / trial_counts.sum()), float(100 * low), float(100 * high)
    )


def difference(first: pd.DataFrame, second: pd.DataFrame, *, value: str = "rate") -> Effect:
    """Compute the difference between two identification rates, paired by speaker.

    Parameters
    ----------
    first, second : DataFrame
        Trial tables with the same trials. Their conditions must also be the same, unless they hold
        one system in two conditions.
    value : str
        `"rate"`, or the name of a numeric column whose mean is compared instead.

    Returns
    -------
    Effect
        `first` minus `second`, in percentage points or the unit of the column. The interval is a
        bootstrap over speakers, and is NaN for fewer than six speakers.

    Raises
    ------
    SpklibError
        If the tables cannot be paired.

    Examples
    --------
    >>> trials = pd.DataFrame({"speaker": list("abcd"), "decision": list("abcd")})
    >>> difference(trials, trials.assign(decision=list("abca"))).effect
    25.0
    """
    _validate_pairing(first, second)
    first_sums, first_counts = _sum_by_speaker(first, value)
    second_sums, second_counts = _sum_by_speaker(second, value)
    differences = first_sums - second_sums * first_counts / second_counts
    if value == "rate":
        return compute_rate_difference(differences / 100, first_counts)
    return _bootstrap_ratio(differences, first_counts)


def compute_rate_difference(differences: Array, trial_counts: Array) -> Effect:
    """Return a paired difference of rates in percentage points, with a bootstrap interval.

    The bootstrap interval collapses if two systems agree on all, or nearly all, sampled speakers,
    so a minimum half-width is applied. It is the largest percentage of speakers that a sample of
    this size could miss entirely, divided by 1 + the number of speakers with a non-zero difference.

    Parameters
    ----------
    differences : array, shape (n_speakers,)
        The first system's number of correct trials minus the second's.
    trial_counts : array, shape (n_speakers,)
        Each speaker's number of trials.
    """
    max_unsampled_percent = 100 * (1 - TAIL_PROBABILITY ** (1 / len(trial_counts)))
    min_half_width = max_unsampled_percent / (1 + np.count_nonzero(differences.round(9)))
    effect, low, high = _bootstrap_ratio(100 * differences, trial_counts)
    bounds = (np.minimum(low, effect - min_half_width), np.maximum(high, effect + min_half_width))
    return Effect(effect, *np.clip(bounds, -100, 100).tolist())


def error_ratio(first: pd.DataFrame, second: pd.DataFrame) -> Effect:
    """Compute the ratio of two error rates on the same trials.

    Parameters
    ----------
    first, second : DataFrame
        Trial tables that can be paired, as for `difference`.

    Returns
    -------
    Effect
        The error rate of `first` divided by that of `second`; NaN if `second` has no errors. The
        interval is a bootstrap over speakers, and is NaN for fewer than six speakers. Its upper
        bound is infinite if `second` has no errors in 2.5% of the resamples.
    """
    _validate_pairing(first, second)
    first_errors = _compute_speaker_errors(first)
    second_errors = _compute_speaker_errors(second)
    ratio = _bootstrap_ratio(first_errors, second_errors)
    if ratio.ci_high == 0:  # no errors observed: the rule of three gives the upper bound
        return ratio._replace(ci_high=3 / np.count_nonzero(second_errors))
    return ratio


def compute_error_overlap(first: pd.DataFrame, second: pd.DataFrame) -> Effect:
    """Return the percentage of the better system's misidentified speakers that the other shares.

    A speaker is misidentified in a seed if any of their trials is incorrect.
    """
    _validate_pairing(first, second)
    better, worse = sorted((first, second), key=lambda table: -is_correct(table).mean())
    better_errors, worse_errors = (
        (~is_correct(table)).groupby([table["speaker"], table["seed"]]).any()
        for table in (better, worse)
    )
    if not better_errors.any():
        return Effect(np.nan, np.nan, np.nan)
    overlap = worse_errors[better_errors]
    return compute_proportion(overlap.index.get_level_values("speaker"), overlap)


def compute_group_means(table: pd.DataFrame, column: str, by: Sequence[str]) -> pd.DataFrame:
    """Return the mean of `column`, with a bootstrap interval, for each group of `table`."""
    groups = table.groupby(list(by), sort=False, dropna=False)
    rows = [(*labels, *_bootstrap_ratio(*_sum_by_speaker(part, column))) for labels, part in groups]
    return pd.DataFrame(rows, columns=[*by, column, "ci_low", "ci_high"])


def compute_mean_distance(trials: pd.DataFrame, reference_column: str, by: Sequence[str]) -> Effect:
    """Return the mean absolute difference between the groups' rates and their reference rates.

    All groups of `by` must have the same trials. The interval is a bootstrap over speakers.
    """
    groups = [group for _, group in trials.groupby(list(by), dropna=False)]
    sums, counts = np.array([_sum_by_speaker(group, "rate") for group in groups]).transpose(1, 2, 0)
    references = [group[reference_column].iloc[0] for group in groups]
    weights = np.vstack([np.ones(len(sums)), _draw_bootstrap_counts(len(sums))])
    distances = np.abs(weights @ sums / (weights @ counts) - references).mean(axis=1)
    bounds = np.quantile(distances[1:], [TAIL_PROBABILITY, 1 - TAIL_PROBABILITY])
    return Effect(float(distances[0]), *bounds.tolist())


def compute_mean_interval(values: Iterable[float]) -> Effect:
    """Return the mean of one value per run, with a Student's t interval (NaN for one run).

    Use this for a statistic of a whole set of speakers, such as Mildner's separability J.
    """
    sample = np.fromiter(values, float)
    sample_mean = float(sample.mean())
    if len(sample) < 2:
        return Effect(sample_mean, np.nan, np.nan)
    t_quantile = stdtrit(len(sample) - 1, 1 - TAIL_PROBABILITY)
    half_width = t_quantile * sample.std(ddof=1) / np.sqrt(len(sample))
    return Effect(sample_mean, sample_mean - half_width, sample_mean + half_width)


def above(effect: Effect, margin: float = 0.0) -> str:
    """Return the verdict on the hypothesis that an effect exceeds a margin.

    Parameters
    ----------
    effect : Effect
        An estimate with its confidence interval.
    margin : float
        In the unit of `effect`.

    Returns
    -------
    str
        "reproduced" if the confidence interval is entirely above `margin`, "contradicted" if it is
        entirely below, and otherwise "inconclusive".
    """
    if effect.ci_low > margin:
        return "reproduced"
    return "contradicted" if effect.ci_high < margin else "inconclusive"


def beats(effect: Effect) -> str:
    """Return the verdict on the hypothesis that system A has a higher rate than system B.

    Parameters
    ----------
    effect : Effect
        The rate of A minus that of B, in percentage points.

    Returns
    -------
    str
        "reproduced" if the confidence interval is entirely above zero, and "contradicted" if it is
        entirely below. Otherwise "no effect" if it is within 2 points of zero, or "inconclusive".

    Examples
    --------
    >>> beats(Effect(0.2, -1.1, 1.5))
    'no effect'
    """
    verdict = above(effect)
    return "no effect" if verdict == "inconclusive" and equals(effect) == "reproduced" else verdict


def equals(effect: Effect) -> str:
    """Return the verdict on the hypothesis that two rates are within 2 percentage points.

    Parameters
    ----------
    effect : Effect
        The difference between the rates, in percentage points.

    Returns
    -------
    str
        "reproduced" if the confidence interval is entirely inside [-2, 2], "contradicted" if it is
        entirely outside, and otherwise "inconclusive".
    """
    if effect.ci_low >= -EQUIVALENCE_MARGIN_POINTS and effect.ci_high <= EQUIVALENCE_MARGIN_POINTS:
        return "reproduced"
    is_outside = (
        effect.ci_low > EQUIVALENCE_MARGIN_POINTS or effect.ci_high < -EQUIVALENCE_MARGIN_POINTS
    )
    return "contradicted" if is_outside else "inconclusive"


def _has_same_distribution(
    first: pd.DataFrame, second: pd.DataFrame, columns: Sequence[str]
) -> bool:
    """Return whether each combination of values in `columns` is equally frequent in both tables.

    A column that either table lacks is ignored. This is several times faster than `groupby`.
    """
    groups = np.zeros(len(first) + len(second), int)
    for name in columns:
        if name in first and name in second:
            values = np.concatenate([first[name], second[name]])
            codes, unique_values = pd.factorize(values, use_na_sentinel=False)
            groups = pd.factorize(groups * len(unique_values) + codes)[0]
    weights = np.repeat([len(second), -len(first)], [len(first), len(second)])
    return not np.bincount(groups, weights).any()


def _validate_pairing(first: pd.DataFrame, second: pd.DataFrame) -> None:
    """Raise SpklibError if a difference in trials or conditions would confound the comparison."""
    has_same_distribution = partial(_has_same_distribution, first, second)
    has_rows = len(first) and len(second)
    if has_rows and has_same_distribution([*_TRIAL_KEY_COLUMNS, "condition"]):
        return
    if not (has_rows and has_same_distribution(_TRIAL_KEY_COLUMNS)):
        raise SpklibError(
            "A paired comparison needs the same speakers, seeds and trials in first and second; "
            f"got tables of {len(first)} and {len(second)} rows that are empty or differ in the "
            f"columns {_TRIAL_KEY_COLUMNS}."
        )
    is_single_condition = first["condition"].nunique() == second["condition"].nunique() == 1
    if not (is_single_condition and has_same_distribution(["speaker", "system"])):
        raise SpklibError(
            "A paired comparison needs the same conditions in first and second, or one system "
            f"in two conditions; got the conditions {first['condition'].unique().tolist()} "
            f"and {second['condition'].unique().tolist()}."
        )


def _sum_by_speaker(table: pd.DataFrame, value: str) -> tuple[Array, Array]:
    """Return the sum of `value` and the row count of each speaker, sorted by speaker name."""
    values = 100.0 * is_correct(table) if value == "rate" else table[value]
    return _sum_by_label(table["speaker"], values)


def _sum_by_label(labels: ArrayLike, values: ArrayLike) -> tuple[Array, Array]:
    """Return the sum of `values` and their count for each label, in sorted order."""
    indices = pd.factorize(np.asarray(labels), sort=True)[0]
    return np.bincount(indices, np.asarray(values)), np.bincount(indices)


def _compute_speaker_errors(trials: pd.DataFrame) -> Array:
    """Return each speaker's contribution to the table's error rate, in percentage points."""
    sums, counts = _sum_by_speaker(trials, "rate")
    return 100 * counts / len(trials) * (1 - sums / 100 / counts)


@lru_cache(4)
def _draw_bootstrap_weights(n_speakers: int) -> Array:
    return make_rng(0, "weights").standard_exponential((RESAMPLE_COUNT, n_speakers))


@lru_cache(4)
def _draw_bootstrap_counts(n_speakers: int) -> Array:
    """Return how often each speaker is drawn, shape (RESAMPLE_COUNT, n_speakers)."""
    probabilities = np.full(n_speakers, 1 / n_speakers)
    counts = make_rng(0, "bootstrap").multinomial(n_speakers, probabilities, RESAMPLE_COUNT)
    return counts.astype(float)


def _bootstrap_ratio(numerators: Array, denominators: Array) -> Effect:
    """Return sum(numerators) / sum(denominators), with a bootstrap interval over speakers."""
    n = len(numerators)
    ratio = float(numerators.sum() / denominators.sum()) if denominators.any() else np.nan
    if n < MIN_INTERVAL_SPEAKERS or not denominators.any():
        return Effect(ratio, np.nan, np.nan)
    numerator_sums = _draw_bootstrap_counts(n) @ numerators
    denominator_sums = _draw_bootstrap_counts(n) @ denominators
    # Percentile intervals are too narrow for small n, so the tails are expanded by Student's t.
    tail_probability = ndtr(stdtrit(n - 1, TAIL_PROBABILITY) * np.sqrt(n / (n - 1)))
    # A resample with a zero denominator bounds nothing above, nor below if it is 0 / 0.
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = numerator_sums / denominator_sums
        low = np.quantile(np.nan_to_num(ratios, nan=0), tail_probability)
        high = np.quantile(np.where(denominator_sums > 0, ratios, np.inf), 1 - tail_probability)
    high = np.inf if np.isnan(high) else high  # interpolated between two infinite values
    return Effect(ratio, float(low), float(high))
