"""CSV and LaTeX output that escapes user-supplied strings, and the matching CSV reader."""

import gzip
import re
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from spklib._util import SpklibError
from spklib._util.files import atomic_write

__all__ = ["read_csv"]

# Always parsed as str, since a speaker name may be 007 or NA.
_STRING_COLUMNS = (
    "speaker",
    "decision",
    "session",
    "enrollment",
    "test",
    "file",
    "system",
    "condition",
    "noise",
    "control",
    "baseline",
    "corpus",
    "origin_id",
    "draw",
    "readings",
    "speech",
    "variant",
    "paper",
    "reading",
    "claim",
    "part",
    "verdict",
    "unit",
    "detail",
)
# A spreadsheet evaluates such a cell as a formula, unless it is prefixed with an apostrophe.
_FORMULA_PATTERN = r"^(?=[=+\-@\t\r'])"
MAX_LINE_CHARACTERS = 70  # the text width of an article page
_LATEX_ESCAPES = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, LaTeX parses [ and * as arguments of the line break
    "*": "{*}",
    "\n": " ",
    "Δ": r"$\Delta$",
    "±": r"$\pm$",
}


def _replace_in_strings(table: pd.DataFrame, pattern: str, replacement: str) -> pd.DataFrame:
    table = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        strings = [value for value in table[column].unique() if isinstance(value, str)]
        matches = [text for text in strings if re.match(pattern, text)]
        if replacements := {text: re.sub(pattern, replacement, text) for text in matches}:
            table[column] = table[column].replace(replacements)
    return table


def encode_csv(table: pd.DataFrame, *, header: bool = True) -> bytes:
    """Return a table as UTF-8 CSV in which no cell is a formula."""
    escaped = _replace_in_strings(table, _FORMULA_PATTERN, "'")
    text = escaped.to_csv(index=False, header=header, float_format="%.7g", lineterminator="\n")
    return text.encode()


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table atomically. A `path` ending in .gz is compressed, without a timestamp."""
    data = encode_csv(table)
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)


def read_csv(path: Path) -> pd.DataFrame:
    """Read a CSV table that spklib wrote.

    Label columns such as `speaker` are parsed as str, so that `007` and `NA` are preserved. The
    apostrophe that escapes a spreadsheet formula is removed.

    Parameters
    ----------
    path : Path
        A .csv or .csv.gz file.

    Returns
    -------
    DataFrame
        An empty cell is "" in a label column, and NaN in any other.

    Raises
    ------
    SpklibError
        If the file is missing or cannot be parsed.
    """
    dtypes = dict.fromkeys(_STRING_COLUMNS, str)
    try:
        table = pd.read_csv(
            path, dtype=dtypes, keep_default_na=False, na_values=[""], low_memory=False
        )
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise SpklibError(f"{path} cannot be read ({str(error).strip()}).") from None
    return _replace_in_strings(table.fillna(dict.fromkeys(_STRING_COLUMNS, "")), "^'", "")


class Markup(str):
    """LaTeX source that is neither escaped nor wrapped. The caller must make it fit the page."""


def escape_latex(text: str) -> str:
    r"""Escape `text` so that LaTeX prints it literally.

    Examples
    --------
    >>> print(escape_latex("50% of a_b"))
    50\% of a\_b
    """
    return text if isinstance(text, Markup) else text.translate(str.maketrans(_LATEX_ESCAPES))


def format_latex_cell(text: str) -> str:
    """Format a table cell with true minus signs, and no line breaks inside parentheses."""
    if isinstance(text, Markup):
        return text
    # LaTeX may break a line after a hyphen, but not after a minus sign.
    text = re.sub(r"(?<![\w-])-(?=\d)", "$-$", escape_latex(text))
    return re.sub(r"\([^()]*\)", lambda match: match[0].replace(" ", "~"), text)


def format_latex_table(header: Sequence[str], rows: Iterable[Sequence[str]], caption: str) -> str:
    """Format a LaTeX table that needs no package. A table wider than the page wraps its cells.

    Parameters
    ----------
    header : sequence of str
        Column headings.
    rows : iterable of sequences of str
        Each row has the length of `header`.
    caption : str
        The caption and all cells are escaped, unless they are `Markup`.

    Returns
    -------
    str
        A `table` environment.
    """
    table = [header, *rows]
    column_count = len(header)
    widths = [[0 if isinstance(cell, Markup) else len(cell) for cell in row] for row in table]
    is_wide = sum(map(max, zip(*widths, strict=True))) > MAX_LINE_CHARACTERS
    wrapped_spec = rf"*{{{column_count}}}{{p{{\dimexpr\linewidth/{column_count}-2\tabcolsep}}}}"
    column_spec = wrapped_spec if is_wide else "l" + "r" * (column_count - 1)
    header_line, *body_lines = (" & ".join(map(format_latex_cell, row)) + r" \\" for row in table)
    lines = [r"\begin{table}", r"\centering\footnotesize\setlength{\tabcolsep}{3pt}"]
    lines += [
        rf"\caption{{{escape_latex(caption)}}}",
        rf"\begin{{tabular}}{{{column_spec}}}",
        r"\hline",
    ]
    lines += [header_line, r"\hline", *body_lines, r"\hline", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"
