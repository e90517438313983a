"""Claims as statistical comparisons, each with a verdict."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from spklib.statistics import (
    MIN_INTERVAL_SPEAKERS,
    TAIL_PROBABILITY,
    Effect,
    above,
    beats,
    difference,
    is_correct,
)

__all__ = ["Claim", "compare", "versus"]

TablePair = tuple[pd.DataFrame, pd.DataFrame]
VerdictRule = Callable[[Effect], str]

MAX_REQUIRED_SPEAKERS = 10_000  # a larger sample size estimate is not meaningful
_DECISIVE_VERDICTS = {"reproduced", "contradicted"}


@dataclass(frozen=True)
class ComparisonResult:
    """An effect, and its verdict under `rule`.

    If the verdict is inconclusive, `required_speaker_count` estimates the sample size needed.
    """

    effect: Effect
    unit: str
    verdict: str
    required_speaker_count: int | None = None
    rule: VerdictRule = field(default=above, compare=False, repr=False)


@dataclass(frozen=True)
class Claim:
    """A statement and the results of testing it.

    Attributes
    ----------
    statement : str
        The hypothesis. If it ends in "?", tables show the verdict as yes, no or unclear.
    pooled_result : ComparisonResult
        The `effect`, its `unit` and the `verdict`, pooled over all parts.
    parts : mapping of str to ComparisonResult
        The result of each named comparison. Empty if the claim is a single comparison.
    variant : str
        The alternative interpretation of the paper that was tested; empty for the default.
    is_check : bool
        Whether the statement holds almost by construction, so that it is not tallied as a claim.
    """

    statement: str
    pooled_result: ComparisonResult
    parts: Mapping[str, ComparisonResult]
    variant: str = ""
    is_check: bool = False

    @property
    def verdict(self) -> str:
        """The pooled verdict, unless the claim has parts.

        It is then, in this order: "reproduced" if every part is; "contradicted" if the pooled
        effect is; "partly" if a part is reproduced after Holm's correction; or else the pooled
        verdict, with "inconclusive" in place of "reproduced".
        """
        pooled_verdict = self.pooled_result.verdict
        if not self.parts:
            return pooled_verdict
        if all(part.verdict == "reproduced" for part in self.parts.values()):
            return "reproduced"
        if pooled_verdict != "contradicted" and self.corrected_part_count:
            return "partly"
        return "inconclusive" if pooled_verdict == "reproduced" else pooled_verdict

    @property
    def corrected_part_count(self) -> int:
        """The number of parts that are reproduced after Holm's correction.

        With k parts undecided, each interval is widened to the level 1 - 0.05 / k by the ratio of
        the normal quantiles. Parts that it decides are removed, until none is.
        """
        undecided = list(self.parts.values())
        reproduced_count = 0
        while undecided:
            scale = ndtri(TAIL_PROBABILITY / len(undecided)) / ndtri(TAIL_PROBABILITY)
            verdicts = [part.rule(_scale_interval(part.effect, scale)) for part in undecided]
            if not _DECISIVE_VERDICTS.intersection(verdicts):
                break
            reproduced_count += verdicts.count("reproduced")
            pairs = zip(undecided, verdicts, strict=True)
            undecided = [part for part, verdict in pairs if verdict not in _DECISIVE_VERDICTS]
        return reproduced_count

    @property
    def required_speaker_count(self) -> int | None:
        """Estimated number of speakers needed to decide an inconclusive claim, or None."""
        if self.verdict != "inconclusive":
            return None
        part_counts = filter(None, (part.required_speaker_count for part in self.parts.values()))
        return self.pooled_result.required_speaker_count or min(part_counts, default=None)

    def with_variant(self, variant: str) -> Claim:
        """Return a copy that is labelled with an alternative interpretation of the paper.

        Parameters
        ----------
        variant : str
            Name of the interpretation.

        Returns
        -------
        Claim
        """
        return replace(self, variant=variant)


def filter_rows(table: pd.DataFrame, **values: object) -> pd.DataFrame:
    """Return the rows in which the named columns have the given values."""
    mask = np.ones(len(table), bool)
    for name, value in values.items():
        mask &= np.asarray(table[name]) == value  # several times faster than comparing a Series
    return table[mask]


def versus(table: pd.DataFrame, first: str, second: str) -> TablePair:
    """Select the rows of two systems, as a pair for `compare` or `statistics.difference`.

    Parameters
    ----------
    table : DataFrame
        A table with a `system` column, such as a trial table.
    first, second : str
        System names.

    Returns
    -------
    tuple of DataFrame
        The rows of `first` and the rows of `second`.
    """
    return filter_rows(table, system=first), filter_rows(table, system=second)


def find_best_system(table: pd.DataFrame, systems: Iterable[str], value: str = "rate") -> str:
    """Return the one of `systems` with the highest rate, or mean of the column `value`."""
    values = is_correct(table) if value == "rate" else table[value]
    means = values.groupby(table["system"].to_numpy()).mean()
    return max(systems, key=lambda system: means.get(system, -np.inf))


def pool_pairs(pairs: Iterable[TablePair]) -> TablePair:
    """Concatenate the first tables of `pairs`, and the second tables."""
    first_tables, second_tables = zip(*pairs, strict=True)
    return pd.concat(first_tables), pd.concat(second_tables)


def _scale_interval(effect: Effect, scale: float) -> Effect:
    return Effect(*(effect.effect + np.subtract(effect, effect.effect) * scale))


def evaluate_effect(
    effect: Effect, unit: str, rule: VerdictRule = above, speaker_count: int = 0
) -> ComparisonResult:
    """Apply a verdict rule to an effect that was measured on `speaker_count` speakers.

    The interval width is inversely proportional to the square root of the number of speakers. The
    result's `required_speaker_count` is the number at which the same effect would be conclusive.
    """
    result = ComparisonResult(effect, unit, rule(effect), rule=rule)
    if result.verdict != "inconclusive" or not speaker_count or np.isnan(effect.effect):
        return result
    if np.isnan(effect.ci_low):
        return replace(result, required_speaker_count=MIN_INTERVAL_SPEAKERS)
    required_count = speaker_count
    while required_count < MAX_REQUIRED_SPEAKERS:
        required_count = math.ceil(1.1 * required_count)
        projected = _scale_interval(effect, math.sqrt(speaker_count / required_count))
        if rule(projected) != "inconclusive":
            break
    return replace(result, required_speaker_count=min(required_count, MAX_REQUIRED_SPEAKERS))


def evaluate_paired_difference(
    pair: TablePair, rule: VerdictRule = beats, value: str = "rate"
) -> ComparisonResult:
    """Apply `rule` to the difference of two tables. The verdict is "not run" if one is empty."""
    if pair[0].empty or pair[1].empty:
        return ComparisonResult(Effect(np.nan, np.nan, np.nan), "", "not run")
    unit = "points" if value == "rate" else value
    return evaluate_effect(difference(*pair, value=value), unit, rule, pair[0]["speaker"].nunique())


def compare(
    statement: str,
    pairs: TablePair | Mapping[str, TablePair],
    rule: VerdictRule = beats,
    value: str = "rate",
) -> Claim:
    """Test a claim by the paired difference between two tables, or within each of several pairs.

    Parameters
    ----------
    statement : str
        The text of the claim.
    pairs : tuple of two DataFrames, or mapping of str to such tuples
        Trial tables, such as `versus` returns. Each entry of a mapping is one part of the claim.
        A pair with an empty table has the verdict "not run".
    rule : callable
        Maps the `Effect`, first minus second, to a verdict: `statistics.beats`, `equals` or
        `above`.
    value : str
        `"rate"`, or the name of a numeric column to compare instead.

    Returns
    -------
    Claim

    Examples
    --------
    >>> correct = pd.DataFrame({"speaker": list("abcdefgh"), "decision": list("abcdefgh")})
    >>> compare("The oracle beats a constant", (correct, correct.assign(decision="a"))).verdict
    'reproduced'
    """
    if not isinstance(pairs, Mapping):
        return Claim(statement, evaluate_paired_difference(pairs, rule, value), {})
    parts = {name: evaluate_paired_difference(pair, rule, value) for name, pair in pairs.items()}
    completed_pairs = [pair for name, pair in pairs.items() if parts[name].verdict != "not run"]
    pooled_pair = pool_pairs(completed_pairs or [(pd.DataFrame(), pd.DataFrame())])
    return Claim(statement, evaluate_paired_difference(pooled_pair, rule, value), parts)


def compare_differences(statement: str, first: TablePair, second: TablePair) -> Claim:
    """Test whether the difference in rate within `first` exceeds that within `second`."""
    half_effect = difference(*pool_pairs([first, second[::-1]]))  # the mean of two differences
    effect = Effect(*np.multiply(2, half_effect).tolist())
    return Claim(statement, evaluate_effect(effect, "points", beats), {})
