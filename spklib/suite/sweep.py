"""Running one notebook over a grid of parameters, and gathering one table."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from spklib._util import SpklibError, compute_digest
from spklib._util.progress import log_message
from spklib.evaluation.output import validate_figure_width
from spklib.evaluation.summary import DIFFERENCE_COLUMNS
from spklib.plots.sweep import plot_sweep
from spklib.settings import parse_list
from spklib.statistics import Effect, compute_group_means, difference, rates
from spklib.suite import run
from spklib.suite.execution import run_notebook
from spklib.suite.kernels import KernelLauncher
from spklib.suite.notebooks import Notebook, find_notebooks
from spklib.suite.parameters import assign_parameters, find_recipients
from spklib.tables import read_csv, write_csv

MAX_POINTS = 1000
# The columns of a trial table that a sweep's table is grouped by. It pools over the others.
_GROUP_COLUMNS = (
    *("system", "variant", "speech", "condition", "split"),
    *("order", "set_size", "iteration", "trial_seconds"),
)
_TRIAL_COLUMNS = ("speech", "condition", "split", "trial_seconds")  # equal within a pair
_BASELINES = ("mfcc24", "mfcc12")  # of the paired differences; otherwise the first system


def _select_baseline_trials(trials: pd.DataFrame, labels: dict[str, Any]) -> pd.DataFrame:
    """Return the baseline's `trials` that pair with a row's `labels`; empty if that is ambiguous.

    A setting such as `order` need not match if the baseline has a single value of it.
    """
    for column, value in labels.items():
        is_match = trials[column].isna() if pd.isna(value) else trials[column] == value
        if column in _TRIAL_COLUMNS or trials[column].nunique(dropna=False) > 1:
            trials = trials[is_match]
    return trials


def _summarize_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the rates of a trial table, and their paired differences from a baseline system."""
    columns = [column for column in _GROUP_COLUMNS if column in trials]
    summary = rates(trials, columns)
    systems = list(trials["system"].unique()) if "system" in trials else []
    if len(systems) < 2:
        return summary
    baseline = next(name for name in (*_BASELINES, *systems) if name in systems)
    baseline_trials = trials[trials["system"] == baseline]
    effects = []
    for values, group in trials.groupby(columns, sort=False, dropna=False):
        labels = dict(zip(columns, values, strict=True))
        effects.append(Effect(math.nan, math.nan, math.nan))
        if labels.pop("system") != baseline:
            with suppress(SpklibError):  # the baseline did not run on these trials
                effects[-1] = difference(group, _select_baseline_trials(baseline_trials, labels))
    summary["baseline"] = baseline
    summary[DIFFERENCE_COLUMNS] = effects
    return summary


def _summarize_tables(directory: Path) -> Iterator[pd.DataFrame]:
    """Yield the rates, mean correlations or final separabilities of each of a run's tables."""
    for notebook, record in run.read_records(directory).items():
        for name in record["tables"]:
            table = read_csv(run.get_table_path(directory, notebook, name))
            if "decision" in table and "stranger" not in table:
                summary = _summarize_trials(table)
            elif "correlation" in table:
                summary = compute_group_means(
                    table, "correlation", ["system", "noise", "snr", "control"]
                )
            elif "separability" in table:
                summary = table[table["iteration"] == table["iteration"].max()]
            else:
                continue
            yield summary.assign(table=name, synthetic=record["corpus"]["synthetic"])


def _get_column_name(parameter: str) -> str:
    return "trials_asked" if parameter == "trials" else parameter  # `trials` is a rate's count


def _run_point(
    notebook: Notebook,
    overrides: dict[str, Any],
    point: dict[str, Any],
    directory: Path,
    launcher: KernelLauncher,
) -> pd.DataFrame:
    """Run one point in a subdirectory named by a hash of its inputs, and return its rows."""
    summaries = []
    status = {"point": "", "error": ""}
    try:
        point = notebook.convert_parameters(point)
        overrides = overrides | point
        fingerprint = notebook.dry_run(overrides).corpus.fingerprint
        name = f"point-{compute_digest(notebook.code, fingerprint, sorted(overrides.items()))[:6]}"
        study = notebook.dry_run(overrides)
        study.parameters.out = str(directory / name)
        study._validate_parameters()
        run_notebook(notebook, overrides, study, launcher)
        summaries = list(_summarize_tables(study.output_directory))
        status["point"] = name
    except SpklibError as error:
        status["error"] = str(error)
        log_message(f"Failed: {error}")
    table = pd.concat(summaries) if summaries else pd.DataFrame(index=[0])
    labels = {
        _get_column_name(key): str(value) if isinstance(value, list) else value
        for key, value in point.items()
    }
    table = table.assign(**labels, **status)
    return table[list(dict.fromkeys([*labels, *table]))]


def sweep(
    notebook: str | Path,
    grid: Mapping[str, str | Sequence[Any]],
    corpus: str | Path | None = None,
    *,
    out: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    config: str | Path | None = None,
    figure_width: float | None = None,
) -> pd.DataFrame:
    """Run a notebook at every combination of a grid's values, and write a table and a figure.

    Parameters
    ----------
    notebook : str or Path
        A notebook's name, number or path.
    grid : dict
        The values of each parameter, as a list or as a comma-separated string.
    corpus, out, settings, config : optional
        As for `reproduce`.
    figure_width : float, optional
        Width of the figure in inches; see `spklib.plots.curves`.

    Returns
    -------
    DataFrame
        The rates at each point, and their paired `difference` from a `baseline` system with its
        95% interval. The column `point` names the subdirectory of its results. A point that failed
        has one row, with its `error`. `attrs["file"]` is the path of the table, sweep.csv.
    """
    validate_figure_width(figure_width)
    source, *others = find_notebooks(notebook)
    if others:
        raise SpklibError(f"'{notebook}' names {1 + len(others)} notebooks, but a sweep takes one.")
    axes = {}
    for key, values in grid.items():
        find_recipients([source], key)
        axes[key.rpartition(".")[2]] = parse_list(values) if isinstance(values, str) else [*values]
    if not 0 < (point_count := math.prod(map(len, axes.values()))) <= MAX_POINTS or "out" in axes:
        raise SpklibError(
            f"grid must have 1 to {MAX_POINTS} points and cannot vary out; got {point_count} "
            f"points over {', '.join(axes)}."
        )
    overrides = assign_parameters([source], settings, config, corpus=corpus, out=out)[source]
    study = source.dry_run(overrides)
    study.corpus.log_summary()
    if out := overrides.pop("out", None) or study.parameters.out:
        path = run.get_base_directory() / Path(out).expanduser()
    else:
        path = study.output_directory / f"sweep-{source.name}"
    sweep_id = "sweep-" + compute_digest(source.code, study.corpus.fingerprint, overrides, axes)[:6]

    tables = []
    with KernelLauncher() as launcher:
        for number, values in enumerate(product(*axes.values()), 1):
            point = dict(zip(axes, values, strict=True))
            log_message(
                f"[{number}/{point_count}] {', '.join(f'{name}={point[name]}' for name in point)}"
            )
            tables.append(_run_point(source, overrides, point, path, launcher))
            table = pd.concat(tables, ignore_index=True).assign(sweep=sweep_id)
            has_results = (table["error"] == "").any()
            if has_results or number == point_count:  # a table of failures replaces no results
                directory = run.RunDirectory(
                    path, sweep_id if has_results else f"{sweep_id}-failed"
                )
                with directory.stage_files() as staging_directory:
                    write_csv(table, staging_directory / "sweep.csv")
    table.attrs["file"] = path / directory.written_files["sweep.csv"]
    if result := plot_sweep(table, list(map(_get_column_name, axes)), _GROUP_COLUMNS, figure_width):
        figure, caption = result
        with directory.stage_files() as staging_directory:
            figure.save(staging_directory / table.attrs["file"].stem, caption)
    return table
