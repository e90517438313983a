"""Running the notebooks, after validating all that can be validated without running them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from spklib._util import SpklibError
from spklib._util.parallel import get_job_count
from spklib._util.progress import log_message
from spklib.suite.execution import run_notebook
from spklib.suite.kernels import KernelLauncher
from spklib.suite.notebooks import Notebook, find_notebooks
from spklib.suite.parameters import assign_parameters
from spklib.suite.report import report
from spklib.suite.study import Study, load_corpus

MAX_KERNELS = 2  # each holds audio in memory; further cores go to their threads


def _validate_studies(studies: Mapping[Notebook, Study]) -> None:
    """Try all that could stop a notebook, and log a summary of the corpus and the splits."""
    load_shared_corpus = cache(load_corpus)
    owners: dict[object, Notebook] = {}
    messages = []
    for notebook, study in studies.items():
        study._load_corpus = load_shared_corpus
        messages += study._validate_parameters()
        other = owners.setdefault((study.output_directory, study.notebook), notebook)
        if other is not notebook:
            raise SpklibError(
                f"{other.path.name} and {notebook.path.name} both name their Study "
                f"{study.notebook!r}, so one would replace the other's results. Rename one."
            )
    next(iter(studies.values())).corpus.log_summary(*dict.fromkeys(messages))


def _run_notebooks(
    studies: Mapping[Notebook, Study],
    overrides: Mapping[Notebook, dict[str, Any]],
    launcher: KernelLauncher,
) -> None:
    """Run each paper's notebooks in order, since they share cached results, in a thread per paper.

    A failure or an interrupt kills all kernels. The report covers the notebooks that finished.
    """
    by_paper = defaultdict(list)
    for notebook, study in studies.items():
        by_paper[study.paper.name].append(notebook)
    thread_count = min(MAX_KERNELS, get_job_count(), len(by_paper))
    launcher.job_count = get_job_count(thread_count)
    counter = count(1)
    report_directories = set()

    def run_paper(notebooks: list[Notebook]) -> None:
        for notebook in notebooks:
            if launcher.is_cancelled:
                return
            log_message(f"[{next(counter)}/{len(studies)}] {notebook.name}")
            if run_notebook(notebook, overrides[notebook], studies[notebook], launcher):
                report_directories.add(studies[notebook].output_directory)

    executor = ThreadPoolExecutor(thread_count)
    try:
        for future in as_completed(executor.submit(run_paper, n) for n in by_paper.values()):
            future.result()
    finally:
        launcher.kill_kernels()
        executor.shutdown()
        for directory in report_directories:
            report(directory, redraw=False)


def reproduce(
    corpus: str | Path | None = None,
    *,
    out: str | Path | None = None,
    only: str | Path | Iterable[str | Path] | None = None,
    settings: Mapping[str, Any] | None = None,
    config: str | Path | None = None,
) -> Path:
    """Run the notebooks, and write their results and the report.

    Parameters
    ----------
    corpus : str or Path, optional
        Anything that `open_corpus` takes. The default is the synthetic "demo".
    out : str or Path, optional
        The output directory. The default is figures/CORPUS.
    only : str, Path or list of them, optional
        Names, numbers, results or paths of notebooks, or "papers" for the papers' own results.
    settings : dict, optional
        Parameter values by NAME or NOTEBOOK.NAME. They override those of `config`.
    config : str or Path, optional
        A YAML file of parameter values.

    Returns
    -------
    Path
        The output directory.
    """
    with KernelLauncher() as launcher:
        notebooks = find_notebooks(*[only] if isinstance(only, str | Path) else only or ["all"])
        overrides = assign_parameters(notebooks, settings, config, corpus=corpus, out=out)
        studies = {notebook: notebook.dry_run(overrides[notebook]) for notebook in notebooks}
        _validate_studies(studies)
        _run_notebooks(studies, overrides, launcher)
    return studies[notebooks[0]].output_directory
