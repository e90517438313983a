"""The files that `evaluate` writes."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from spklib._util import SpklibError
from spklib._util.files import compute_checksum, write_text
from spklib._util.output_directory import UNKNOWN_CHECKSUM, Manifest, OutputDirectory
from spklib.corpus import Split
from spklib.evaluation.latex import format_differences_latex, format_rates_latex
from spklib.experiment.trials import SCORE_COLUMN_PREFIX
from spklib.tables import encode_csv, write_csv

RECORD_FILE_NAME = "evaluation.json"
OUTPUT_FILE_NAMES = (
    *("trials.csv", "splits.csv", "table.csv", "table.tex", "differences.tex"),
    *("rates.pdf", "rates.png", RECORD_FILE_NAME),
)
_TRIAL_COLUMNS = (
    *("system", "condition", "split", "seed", "draw", "trial", "file", "seconds", "speaker"),
    *("decision", "best_score", "true_score"),
)


class EvaluationDirectory(OutputDirectory):
    """The output directory of an evaluation. `request` identifies the evaluation in its record."""

    def __init__(self, path: Path, request: dict[str, Any], inputs: str) -> None:
        super().__init__(path, "evaluate", inputs)
        self._request = request

    def infer_manifest(self) -> Manifest:
        """List the files that 0.2.0 wrote for this request. Its record did not identify noises."""
        names = []
        with suppress(OSError, ValueError, LookupError, TypeError):
            record = json.loads((self.path / RECORD_FILE_NAME).read_bytes())
            if record["request"] == self._request:
                names.append(RECORD_FILE_NAME)
                for name in record["files"]:
                    if compute_checksum(self.path / name) == record["files"][name]:
                        names.append(name)
        files = {name: {"owner": self.owner, "checksums": [UNKNOWN_CHECKSUM]} for name in names}
        return {"inputs": {}, "files": files}


def append_trials(
    directory: Path, trials: pd.DataFrame, split: Split, all_splits: Sequence[Split]
) -> None:
    """Append one system's trials in one condition to trials.csv, so their scores can be freed."""
    speakers = sorted({utterance.speaker for other in all_splits for utterance in other.train})
    columns = [*_TRIAL_COLUMNS, *(SCORE_COLUMN_PREFIX + speaker for speaker in speakers)]
    files = [" + ".join(item.recording.name for item in trial.segments) for trial in split.trials]
    seconds = [sum(stop - start for _, start, stop in trial.segments) for trial in split.trials]
    rows = trials.assign(file=files, seconds=seconds)
    rows = rows.reindex(columns=columns + ["synthetic"] * split.synthetic)
    with (directory / "trials.csv").open("ab") as file:
        file.write(encode_csv(rows, header=not file.tell()))


def validate_figure_width(figure_width: float | None) -> None:
    """Raise SpklibError unless `figure_width` is None or a width in inches that can be drawn."""
    if figure_width is not None and not 2 <= figure_width <= 20:
        raise SpklibError(f"figure_width must be from 2 to 20 inches; got {figure_width=}.")


def write_results(
    directory: Path,
    summary: pd.DataFrame,
    splits: Sequence[Split],
    footnote: str,
    width: float | None,
) -> str:
    """Write the splits, and `summary` as CSV, LaTeX and a figure. Return the figure's caption.

    `summary` is a result of `add_baseline_comparison`, and `width` is in inches.
    """
    from spklib.plots import curves  # importing matplotlib takes a second
    from spklib.plots.style import get_figure_width

    width = get_figure_width(width)
    write_csv(pd.concat(split.to_dataframe() for split in splits), directory / "splits.csv")
    table = summary.assign(eer_normalization="enrolled speakers")
    write_csv(
        table.assign(synthetic=True) if splits[0].synthetic else table, directory / "table.csv"
    )
    write_text(directory / "table.tex", format_rates_latex(summary, footnote, width))
    if summary["system"].nunique() > 1:
        latex = format_differences_latex(summary, footnote, width)
        write_text(directory / "differences.tex", latex)
    caption = f"Bars are 95% intervals. {footnote}"
    figure = curves(summary, "condition", use_paper_labels=False, width=width)
    figure.save(directory / "rates", caption)
    return caption
