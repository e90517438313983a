"""The trial table: enroll a split's speakers, score its trials, and return one row per trial."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from spklib._util import Array, compute_digest
from spklib._util.parallel import track_progress
from spklib.corpus import Split
from spklib.experiment.conditions import CLEAN, Condition, to_conditions
from spklib.experiment.feature_cache import (
    get_or_compute_result,
    get_utterance_keys,
    make_feature_loaders,
)
from spklib.noise import make_chain
from spklib.noise.parser import TransformSpec
from spklib.noise.transforms import TransformChain
from spklib.systems import Model, System, get_system
from spklib.systems.system import select_best_speakers

SCORE_COLUMN_PREFIX = "score:"  # followed by an enrolled speaker's name


def run_trials(
    splits: Split | Sequence[Split],
    systems: Iterable[System | str],
    conditions: Iterable[Condition | TransformSpec] = (CLEAN,),
    *,
    scores: bool = False,
) -> pd.DataFrame:
    """Enroll and test every system on every split in every condition.

    Parameters
    ----------
    splits : Split or sequence of Split
        Training speech and trials, from `draw_split`.
    systems : iterable of System or str
        Systems, or names of registered systems.
    conditions : iterable of Condition or transform specification
        A transform specification, such as `"telephone"`, applies to the trials only.
    scores : bool
        Whether to add a score column for every enrolled speaker, such as `score:anna`.

    Returns
    -------
    DataFrame
        One row per trial, system and condition. The columns are the `system` and its settings;
        those of `Condition.get_columns` and `get_split_columns`; the `trial` index, the true
        `speaker` and the `decision`; `best_score` and `true_score` (NaN for a non-target trial);
        the model's `threshold` (NaN if it has none); and `converged`, the proportion of speakers
        whose training converged.

    Examples
    --------
    >>> from spklib.corpus import ZHANG, draw_split, open_corpus
    >>> split = draw_split(open_corpus("demo:3"), ZHANG, train_seconds=10)
    >>> run_trials(split, ["mfcc24"])[["system", "speaker", "decision"]].head(1)
       system        speaker       decision
    0  mfcc24  synthetic-001  synthetic-001
    """
    splits = [splits] if isinstance(splits, Split) else splits
    tables = iterate_trial_tables(splits, systems, conditions, include_scores=scores)
    return pd.concat([table for _, table in tables], ignore_index=True)


def iterate_trial_tables(
    splits: Sequence[Split],
    systems: Iterable[System | str],
    conditions: Iterable[Condition | TransformSpec],
    *,
    include_scores: bool = False,
) -> Iterable[tuple[Split, pd.DataFrame]]:
    """Yield each split with its rows of `run_trials`, one system and condition at a time."""
    runs = list(product(splits, map(get_system, systems)))
    condition_list = to_conditions(conditions)
    tables = (
        (split, table)
        for split, system in runs
        for table in _run_conditions(
            split, system.limit_sample_rate(split.sample_rate), condition_list, include_scores
        )
    )
    return track_progress(tables, "Experiments", len(runs) * len(condition_list))


def _run_conditions(
    split: Split, system: System, conditions: list[Condition], include_scores: bool
) -> Iterator[pd.DataFrame]:
    enroll_speakers = cache(partial(enroll_split, split, system))  # once per training chain
    cache_key = (
        "trials",
        get_utterance_keys(split.train),
        get_utterance_keys(split.trials),
        split.seed,
    )
    for condition in conditions:
        condition = condition.with_babble_speakers(split)
        compute_result = partial(_enroll_and_score, split, enroll_speakers, condition)
        result_columns, scores = get_or_compute_result(
            system, cache_key, compute_result, condition.train, condition.test
        )
        labels = {"system": system.name} | system.settings | condition.get_columns()
        table = pd.DataFrame(labels | get_split_columns(split) | result_columns)
        if include_scores:
            columns = [SCORE_COLUMN_PREFIX + utterance.speaker for utterance in split.train]
            table = table.join(pd.DataFrame(scores, columns=columns))
        yield table


def get_score_columns(trials: pd.DataFrame) -> list[str]:
    """Return the names of the per-speaker score columns of a trial table."""
    return [name for name in trials.columns if name.startswith(SCORE_COLUMN_PREFIX)]


def enroll_split(split: Split, system: System | str, transforms: TransformSpec = None) -> Model:
    """Enroll the speakers of a split on their training speech.

    Parameters
    ----------
    split : Split
        Source of the training speech and the seed.
    system : System or str
        A system, or the name of a registered system.
    transforms : str, Noise, callable or list of these, optional
        Applied to the training speech; see `spklib.noise.make_chain`.

    Returns
    -------
    Model
    """
    system = get_system(system).limit_sample_rate(split.sample_rate)
    chain = make_chain(transforms).with_babble_speakers(split.held_out_recordings)
    speakers = [utterance.speaker for utterance in split.train]
    loaders = make_feature_loaders(system, split.train, chain, split.seed, "train")
    features = dict(zip(speakers, loaders, strict=True))
    enroll_speakers = partial(system.enroll_features, features, seed=split.seed)
    return get_or_compute_result(
        system, ("model", get_utterance_keys(split.train), split.seed), enroll_speakers, chain
    )


def score_split(split: Split, model: Model, transforms: TransformSpec = None) -> Array:
    """Score a split's trials against a model, shape (n_trials, n_speakers)."""
    chain = make_chain(transforms).with_babble_speakers(split.held_out_recordings)
    loaders = make_feature_loaders(model.system, split.trials, chain, split.seed, "test")
    return model.score_features(loaders)


def get_split_columns(split: Split) -> dict[str, Any]:
    """Return the provenance columns, which identify the speech behind a table's rows.

    Parameters
    ----------
    split : Split
        The split from which the rows were computed.

    Returns
    -------
    dict
        `corpus` and `synthetic`; `origin_id`, by which a study identifies its own rows; the
        `split` type and its `seed`; `draw`, a hash of the trial audio; and the durations
        `train_seconds` (NaN if all training speech is used) and `trial_seconds` (NaN if trials
        are whole files).
    """
    return {
        "corpus": split.corpus,
        "synthetic": split.synthetic,
        "origin_id": split.origin_id,
        "split": split.protocol.split,
        "seed": split.seed,
        "draw": compute_digest(get_utterance_keys(split.trials))[:8],
        "train_seconds": np.nan
        if split.protocol.use_all_training_speech
        else split.protocol.train_seconds,
        "trial_seconds": np.nan if split.protocol.whole_files else split.protocol.test_seconds,
    }


def _enroll_and_score(
    split: Split, enroll_speakers: Callable[[TransformChain | None], Model], condition: Condition
) -> tuple[dict[str, Any], Array]:
    """Return the result columns of the trial table, and scores of shape (n_trials, n_speakers)."""
    model = enroll_speakers(condition.train)
    scores = score_split(split, model, condition.test)
    trial_indices = np.arange(len(scores))
    speakers = [trial.speaker for trial in split.trials]
    target_indices = pd.Index(model.speakers).get_indexer(speakers)  # -1 for a non-target
    result_columns = {
        "trial": trial_indices,
        "speaker": speakers,
        "decision": [model.speakers[index] for index in select_best_speakers(scores)],
        "best_score": scores.max(axis=1),
        "true_score": np.where(target_indices < 0, np.nan, scores[trial_indices, target_indices]),
        "threshold": np.nan if model.threshold is None else model.threshold,
        "converged": np.mean(model.parameters.get("converged", np.nan)),
    }
    return result_columns, scores
