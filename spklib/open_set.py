"""Open-set experiments: non-target trials, and false acceptance and false rejection rates."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import pandas as pd

from spklib._util import Array, SpklibError, compute_digest
from spklib.corpus import Split
from spklib.experiment import CLEAN, Condition, run_trials
from spklib.statistics import compute_proportion
from spklib.systems import System
from spklib.verification import compute_error_curve, equal_error_rate

__all__ = ["add_non_target_trials", "run_open_set_trials"]

MAX_SPEAKER_GROUPS = 4
DEFAULT_ENROLLED_COUNTS = (3, 30, 50)


def add_non_target_trials(split: Split, other_split: Split) -> Split:
    """Add the trials of another split's unenrolled speakers as non-target trials.

    Parameters
    ----------
    split : Split
        Source of the enrolled speakers and the target trials.
    other_split : Split
        Source of the added trials. Those of speakers enrolled in `split` are ignored.

    Returns
    -------
    Split
        A copy of `split` with the added trials, at the lower of the two sample rates.
    """
    enrolled_speakers = {utterance.speaker for utterance in split.train}
    non_target_trials = (
        trial for trial in other_split.trials if trial.speaker not in enrolled_speakers
    )
    return replace(
        split,
        trials=(*split.trials, *non_target_trials),
        sample_rate=min(split.sample_rate, other_split.sample_rate),
    )


def run_open_set_trials(
    splits: Iterable[Split],
    enrolled_counts: Sequence[int] | None = None,
    conditions: Sequence[Condition] = (CLEAN,),
    system: System | str = "noise-matched",
) -> pd.DataFrame:
    """Enroll subsets of each split's speakers, and score the trials of all its speakers.

    Parameters
    ----------
    splits : iterable of Split
        Training speech and trials, from `draw_split` or `add_non_target_trials`.
    enrolled_counts : sequence of int, optional
        Numbers of speakers to enroll. Each must leave at least one non-target speaker. The default
        is those of 3, 30 and 50 that do. A small count is repeated with up to four disjoint groups
        of speakers.
    conditions : sequence of Condition
        As for `run_trials`.
    system : System or str
        A system, or the name of a registered system.

    Returns
    -------
    DataFrame
        The table of `run_trials`, with the columns `enrolled` (the count) and `stranger` (true for
        a non-target trial). It is empty if no default count is possible.
    """
    tables = []
    for split in splits:
        shuffled = sorted(
            split.train,
            key=lambda utterance: compute_digest(split.seed, "enrolled", utterance.speaker),
        )
        max_count = min(len({trial.speaker for trial in split.trials}) - 1, len(shuffled))
        if enrolled_counts and max(enrolled_counts) > max_count:
            raise SpklibError(
                f"enrolled must be at most {max_count} for {split}, so that a speaker is left as a "
                f"non-target; got enrolled={list(enrolled_counts)}."
            )
        default_counts = [count for count in DEFAULT_ENROLLED_COUNTS if count <= max_count]
        for count in enrolled_counts or default_counts:
            for group_index in range(max(1, min(MAX_SPEAKER_GROUPS, len(shuffled) // count // 4))):
                start = group_index * count
                group_split = replace(split, train=tuple(shuffled[start : start + count]))
                table = run_trials(group_split, [system], conditions)
                tables.append(table.assign(enrolled=count, stranger=table["true_score"].isna()))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _partition_scores(trials: pd.DataFrame) -> tuple[Array, Array]:
    """Return the best scores of the target trials, and those of the non-target trials."""
    scores = trials["best_score"].to_numpy()
    is_non_target = trials["stranger"].to_numpy(bool)
    return scores[~is_non_target], scores[is_non_target]


def compute_det_curve(trials: pd.DataFrame) -> tuple[Array, Array]:
    """Return the false acceptance and false rejection rates in percent, by threshold."""
    return compute_error_curve(*_partition_scores(trials))


def compute_error_rates(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the EER, and both error rates with intervals at each model's threshold, in percent.

    The column `accepted` is the false acceptance rate, and `refused` is the false rejection rate.
    """
    key_columns = ["system", "split", "condition", "enrolled"]
    rows = []
    for labels, group in trials.groupby(key_columns, sort=False):
        non_targets, targets = group[group["stranger"]], group[~group["stranger"]]
        is_accepted = non_targets["best_score"] >= non_targets["threshold"]
        is_rejected = targets["best_score"] < targets["threshold"]
        false_accept_rate = compute_proportion(non_targets["speaker"], is_accepted)
        false_reject_rate = compute_proportion(targets["speaker"], is_rejected)
        eer = equal_error_rate(*_partition_scores(group))
        rows.append((*labels, *false_accept_rate, *false_reject_rate, eer))
    rate_columns = [
        f"{name}{suffix}" for name in ("accepted", "refused") for suffix in ("", "_low", "_high")
    ]
    return pd.DataFrame(rows, columns=[*key_columns, *rate_columns, "equal_error_rate"])
