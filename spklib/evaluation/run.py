"""Comparison of systems on any corpus and in any conditions, with confidence intervals."""

import inspect
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import product
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from spklib._util import SpklibError, compute_digest, validate_choice
from spklib.corpus import ZHANG, Corpus, Protocol, Split, draw_split, open_corpus
from spklib.corpus.protocol import MAX_TRIALS_PER_SPEAKER
from spklib.evaluation import record
from spklib.evaluation.background import (
    fingerprint_utterances,
    open_background,
    train_on_background,
    validate_background,
)
from spklib.evaluation.output import (
    OUTPUT_FILE_NAMES,
    RECORD_FILE_NAME,
    EvaluationDirectory,
    append_trials,
    validate_figure_width,
    write_results,
)
from spklib.evaluation.summary import EER_NOTE, add_baseline_comparison, summarise
from spklib.experiment import Condition
from spklib.experiment.conditions import to_conditions
from spklib.experiment.feature_cache import get_utterance_keys
from spklib.experiment.trials import get_score_columns, iterate_trial_tables
from spklib.noise import make_chain, make_noise
from spklib.noise.parser import TransformSpec
from spklib.systems import SYSTEMS, System
from spklib.systems.registry import resolve_systems
from spklib.verification import compute_equal_error_rates
from spklib.waveform import MIN_DURATION_SECONDS

log = logging.getLogger("spklib")

DEFAULT_SNR_DB = 10.0
DEFAULT_BASELINE = "mfcc24"
MAX_SEED_COUNT = 1000
DEFAULT_PROTOCOL = replace(ZHANG, speakers=None, trials_per_speaker=10, split="cross-session")

ConditionSpecs = Condition | TransformSpec | Iterable[Condition | TransformSpec]


def _list_specs(name: str, conditions: ConditionSpecs) -> list[Any] | None:
    """Return the option `name` as a list, or None if it is not set."""
    if isinstance(conditions, dict):
        raise SpklibError(
            f"{name} must be a list; got a dict with the keys {list(conditions)}. "
            "To name a condition, use Condition(name=...)."
        )
    if isinstance(conditions, Iterable) and not isinstance(conditions, str):
        return list(conditions)
    return None if conditions is None else [conditions]


def _resolve_transforms(options: dict[str, Any], prefix: str = "") -> list[Any]:
    """Return the transform specifications of one partition: its `conditions`, or else its `noise`.

    `prefix` is prepended to the names of the options.
    """
    specs, noise, snr = (options[prefix + name] for name in ("conditions", "noise", "snr"))
    if noise is None and snr is not None:
        raise SpklibError(f"{prefix}snr={snr:g} requires {prefix}noise; got {prefix}noise=None.")
    if noise is None:
        return specs or [None]
    snr = DEFAULT_SNR_DB if snr is None else snr
    if specs is not None:
        raise SpklibError(
            f"Pass {prefix}noise or {prefix}conditions, not both. To use {prefix}noise={noise}, "
            f"add '{noise}:{snr:g}' to {prefix}conditions."
        )
    return [make_noise(noise, snr)]


def _combine_conditions(train_specs: list[Any], test_specs: list[Any]) -> list[Condition]:
    """Return the Cartesian product of `train_specs` and `test_specs`, without duplicates."""
    conditions = to_conditions(test_specs)
    if train_specs != [None]:
        for condition in conditions:
            if condition.train or condition.name:
                raise SpklibError(
                    f"The condition '{condition}' has a name or a training transform, so it "
                    "cannot be combined with train_conditions or train_noise."
                )
        pairs = product(map(make_chain, train_specs), conditions)
        conditions = to_conditions(Condition(train, condition.test) for train, condition in pairs)
    return list(dict.fromkeys(conditions))


def _resolve_seeds(first_seed: int, seeds: int | Iterable[int]) -> list[int]:
    if isinstance(seeds, Iterable) and first_seed:
        raise SpklibError(
            f"Pass seed or a list of seeds, not both; got seed={first_seed} and seeds={seeds!r}."
        )
    if isinstance(seeds, Integral) and 1 <= int(seeds) <= MAX_SEED_COUNT:
        return list(range(int(first_seed), int(first_seed) + int(seeds)))
    unique_seeds = list(dict.fromkeys(seeds)) if isinstance(seeds, Iterable) else []
    if not (unique_seeds and all(isinstance(seed, Integral) for seed in unique_seeds)):
        raise SpklibError(
            f"seeds must be an int from 1 to {MAX_SEED_COUNT} or a non-empty list of int; "
            f"got seeds={seeds!r}."
        )
    return [int(seed) for seed in unique_seeds]


def _make_protocol(corpus: Corpus, whole_files: bool, sizes: dict[str, Any]) -> Protocol:
    protocol = DEFAULT_PROTOCOL
    if corpus.recordings[0].role:
        use_all_training_speech = sizes.get("train_seconds") is None
        min_train_seconds = MIN_DURATION_SECONDS if whole_files else protocol.train_seconds
        protocol = replace(
            protocol,
            train_seconds=min_train_seconds,
            trials_per_speaker=MAX_TRIALS_PER_SPEAKER,
            use_all_training_speech=use_all_training_speech,
        )
    return protocol.with_whole_files() if whole_files else protocol


def _describe_splits(splits: Sequence[Split], corpus: Corpus) -> str:
    """Return the description of the corpus and split sizes for captions and footnotes."""
    first_split, *other_splits = splits
    description = f"{first_split}."
    if other_splits:
        trial_count = sum(len(split.trials) for split in splits)
        description = f"{first_split}; {len(splits)} seeds, {trial_count} trials in all."
    return description + " The voices are synthetic." * corpus.synthetic


def _open_output_directory(
    path: Path, request: dict[str, Any], systems: list[System], conditions: list[Condition]
) -> EvaluationDirectory:
    """Return the output directory, or raise SpklibError if it holds a different evaluation.

    A user-defined system or transform is identified only by its name, so its code may change.
    """
    builtin_systems = [system for system in systems if system.is_builtin]
    chains = [chain for condition in conditions for chain in (condition.train, condition.test)]
    transforms = [step for chain in chains for step in record.list_builtin_transforms(chain)]
    digest = compute_digest(request, builtin_systems, transforms)
    directory = EvaluationDirectory(path, request, digest)
    directory.check_conflicts(OUTPUT_FILE_NAMES)
    return directory


def _iterate_with_background(
    splits: list[Split], systems: list[System], conditions: list[Condition], background: Corpus
) -> Iterator[tuple[Split, pd.DataFrame]]:
    """Yield as `iterate_trial_tables`, after training on `background` with each split's seed."""
    trials = [trial for split in splits for trial in split.trials]
    recordings = {segment.recording for trial in trials for segment in trial.segments}
    validate_background(background, recordings, {recording.digest for recording in recordings})
    tests = fingerprint_utterances(trials)
    for split in splits:
        trained = train_on_background(systems, background, tests, split.sample_rate, split.seed)
        yield from iterate_trial_tables([split], trained, conditions, include_scores=True)


def _run_experiments(
    splits: list[Split],
    systems: list[System],
    conditions: list[Condition],
    background: Corpus | None,
    output_directory: Path | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the trial table and the EERs. Only one experiment's scores are in memory at once."""
    trial_tables = []
    eer_tables = []
    for split, table in (
        _iterate_with_background(splits, systems, conditions, background)
        if background
        else iterate_trial_tables(splits, systems, conditions, include_scores=True)
    ):
        if output_directory:
            append_trials(output_directory, table, split, splits)
        eer_tables.append(compute_equal_error_rates(table))
        trial_tables.append(table.drop(columns=get_score_columns(table)))
    return pd.concat(trial_tables, ignore_index=True), pd.concat(eer_tables)


def evaluate(
    corpus: Corpus | str | Path,
    systems: System | str | Iterable[System | str] | None = None,
    *,
    conditions: ConditionSpecs = None,
    train_conditions: ConditionSpecs = None,
    noise: str | Path | None = None,
    snr: float | None = None,
    train_noise: str | Path | None = None,
    train_snr: float | None = None,
    seed: int = 0,
    seeds: int | Iterable[int] = 1,
    whole_files: bool = False,
    baseline: System | str | None = None,
    background: Corpus | str | Path | None = None,
    figure_width: float | None = None,
    out: str | Path | None = None,
    **sizes: Any,
) -> pd.DataFrame:
    """Compute each system's identification rate and EER in each condition, on the same trials.

    By default, every speaker has 18 s of training speech and up to ten trials of 5 s, from other
    sessions if the corpus has them. If a manifest assigns roles, both partitions are used in full.
    The EER is from scores that are normalized over the enrolled speakers; `verify` uses raw scores.

    Parameters
    ----------
    corpus : Corpus, str or Path
        A corpus, or any source that `open_corpus` accepts.
    systems : System, str or iterable of these, optional
        By default, all built-in systems except `gmm-ubm` and `neural`.
    conditions : transform specification, Condition or list of these, optional
        Each is applied to the trials: a string such as `"room:hall.wav+factory:10"`, a function
        (signal, sample_rate) -> signal, or a list of these to chain. A `Condition` specifies both
        the training and the test transforms.
    train_conditions : transform specification or list of these, optional
        Each is applied to the training speech, and is combined with each of `conditions`.
    noise : str or Path, optional
        Name or path of one noise to add to the trials, instead of `conditions`.
    snr : float, optional
        SNR of `noise` in dB; 10 by default.
    train_noise : str or Path, optional
        Name or path of one noise to add to the training speech, instead of `train_conditions`.
    train_snr : float, optional
        SNR of `train_noise` in dB; 10 by default.
    seed : int
        The first seed, if `seeds` is a count.
    seeds : int or iterable of int
        Number of consecutive seeds (at most 1000), or the seeds themselves. Each seed draws its
        own split, noise, room impulse responses and model initialization.
    whole_files : bool
        Whether each test file or listed segment is one trial, regardless of its duration.
    baseline : System or str, optional
        One of `systems`, against which the others are tested.
    background : Corpus, str or Path, optional
        Speech on which to train a UBM, or to search for Gabor filters. It must contain no trial.
        The default is the enrolled speakers' training speech.
    figure_width : float, optional
        Width of the figure in inches; see `spklib.plots.curves`. The LaTeX tables are divided to
        fit it too.
    out : str or Path, optional
        Output directory for the trials with all scores, the tables and the figure. If `baseline`
        is None, these tables use mfcc24 as the baseline, or else the first system.
    **sizes
        `speakers`, `train_seconds`, `test_seconds`, `trials` or `split`; see `draw_split`.

    Returns
    -------
    DataFrame
        One row per system and condition, with the columns of `summarise`. A `baseline` adds the
        columns `best`, `baseline`, `difference` (percentage points), its 95% confidence interval
        `difference_low` and `difference_high`, and `significant`. A synthetic corpus adds
        `synthetic`.

    Examples
    --------
    >>> evaluate("demo:3", "mfcc24", conditions=["clean", "telephone"])["condition"].tolist()
    ['clean', 'clean / telephone']
    """
    options = dict(locals())
    del options["sizes"]
    summary = run_evaluation(options | sizes, None if out is None else Path(out).expanduser())
    if out is not None:
        log.warning("The trials, tables and figure are in %s.", out)
    return summary


def run_evaluation(
    options: dict[str, Any], path: Path | None, expected_inputs: record.Checksums | None = None
) -> pd.DataFrame:
    """Run `evaluate` with its arguments `options`, after checking any `expected_inputs`."""
    named_options = inspect.signature(evaluate).parameters.keys() - {"sizes"}
    sizes = {name: value for name, value in options.items() if name not in named_options}
    systems = resolve_systems(options["systems"] or SYSTEMS)
    system_names = [system.name for system in systems]
    baseline = getattr(options["baseline"], "name", options["baseline"])
    default_baseline = DEFAULT_BASELINE if DEFAULT_BASELINE in system_names else system_names[0]
    validate_choice("baseline", baseline or default_baseline, system_names)
    validate_figure_width(options["figure_width"])
    seeds = _resolve_seeds(options["seed"], options["seeds"])
    options = options | {"systems": systems, "baseline": baseline, "seed": 0, "seeds": seeds}
    for name in ("train_conditions", "conditions"):
        options[name] = _list_specs(name, options[name])
    conditions = _combine_conditions(
        _resolve_transforms(options, "train_"), _resolve_transforms(options)
    )

    corpus = open_corpus(options["corpus"])
    corpus.log_summary()
    background = open_background(options["background"], systems)
    inputs = record.list_checksums(systems, conditions, corpus=corpus, background=background)
    record.validate_checksums(inputs, expected_inputs or {})
    protocol = _make_protocol(corpus, options["whole_files"], sizes)
    splits = [draw_split(corpus, protocol, seed=seed, **sizes) for seed in seeds]
    description = _describe_splits(splits, corpus)
    messages = dict.fromkeys(message for split in splits for message in split.messages.values())
    log.warning("%s", " ".join([description, *messages]))

    keys = [(get_utterance_keys(split.train), get_utterance_keys(split.trials)) for split in splits]
    request = {
        "corpus": corpus.name,
        "synthetic": corpus.synthetic,
        "speech": compute_digest(keys),
        "systems": system_names,
        "conditions": list(map(str, conditions)),
        "seeds": seeds,
    }
    if background:
        request["background"] = background.fingerprint
        description += f" Background: {background.name}."
    output_directory = _open_output_directory(path, request, systems, conditions) if path else None
    with output_directory.stage_files() if output_directory else nullcontext() as directory:
        trials, eer_table = _run_experiments(splits, systems, conditions, background, directory)
        comparison = summary = summarise(trials, eer_table)
        if directory or baseline:
            comparison = add_baseline_comparison(summary, trials, baseline or default_baseline)
        if directory:
            width = options["figure_width"]
            caption = write_results(directory, comparison, splits, description, width)
            notes = [*corpus.messages, *messages]
            fields = {"request": request, "notes": notes, "caption": caption}
            record.write_record(directory / RECORD_FILE_NAME, options, inputs, fields)
    log.warning("%s", EER_NOTE)
    summary = comparison if baseline else summary
    return summary.assign(synthetic=True) if corpus.synthetic else summary
