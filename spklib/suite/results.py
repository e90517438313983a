"""Writing one result: its files, and its entry in the notebook's record."""

import json
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spklib._util import SpklibError
from spklib._util.files import write_text
from spklib.claims import Claim
from spklib.formatting import FormattedTable, format_claim_table, make_claim_table
from spklib.plots import Plot
from spklib.plots.style import save_figure
from spklib.tables import format_latex_table, write_csv

ResultEntry = dict[str, Any]
FOOTNOTE_KEY = "small_print"  # these two spellings are stored in records
TABLE_KIND = "sheet"


def write_result(output: Any, entry: ResultEntry, directory: Path) -> Figure | FormattedTable:
    """Write a figure as PDF and PNG, or a table or claims as LaTeX, and their values as CSV.

    Completes `entry` in place, and returns the object to display, with the entry's footnote.
    """
    stem = directory / Path(entry["name"]).name
    footnote = entry[FOOTNOTE_KEY]
    if isinstance(output, Axes | Figure):
        output = _add_footnote(output.figure, footnote)
        save_figure(output, stem)
        entry["kind"] = "figure"
    else:
        output = _format_table(output, entry).add_footnote(footnote)
        header = list(map(str, output.cells))
        cells = output.cells.astype(str).to_numpy().tolist()
        entry |= {"kind": TABLE_KIND, "header": header, "cells": cells, "note": output.footnote}
        write_text(Path(f"{stem}.tex"), format_latex(entry))
    if (values := getattr(output, "values", None)) is not None:
        provenance = {name: entry[name] for name in ("corpus", "synthetic") if name in entry}
        write_csv(values.assign(**provenance), Path(f"{stem}.csv"))
    return output


def format_latex(entry: ResultEntry) -> str:
    """Return the .tex file of the table in an entry."""
    return format_latex_table(
        entry["header"], entry["cells"], f"{entry['caption']} {entry['note']}"
    )


def get_recorded_table(entry: ResultEntry) -> FormattedTable:
    """Return the formatted table that `write_result` stored in an entry."""
    return FormattedTable(pd.DataFrame(entry["cells"], columns=entry["header"]), entry["note"])


def move_index_to_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table with its index among its columns, unless that only numbers the rows."""
    is_numbering = table.index.names == [None] and pd.api.types.is_integer_dtype(table.index)
    return table if is_numbering else table.reset_index(allow_duplicates=True)


def _format_table(output: Any, entry: ResultEntry) -> FormattedTable:
    if isinstance(output, FormattedTable):
        return output
    if isinstance(output, pd.DataFrame | pd.Series):
        table = move_index_to_columns(pd.DataFrame(output))
        return FormattedTable(table.round(3).astype(str), values=table)
    claims = list(output) if isinstance(output, Iterable) else [output]
    if not all(isinstance(claim, Claim) for claim in claims):
        raise SpklibError(
            f"The result {entry['name']} must be a matplotlib figure, a table or claims; got "
            f"{type(output).__name__}."
        )
    rows = make_claim_table(claims)
    entry["claims"] = json.loads(rows.to_json(orient="records"))
    return format_claim_table(rows, include_verdicts=not entry.get("synthetic"))


def _add_footnote(figure: Any, footnote: str) -> Figure:
    if isinstance(figure, Plot):
        return figure.add_footnote(footnote)
    lines = filter(None, [figure.get_suptitle(), textwrap.fill(footnote, 110)])
    figure.suptitle("\n".join(lines), size=8, parse_math=False)
    return figure
