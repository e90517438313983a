"""Escaping of user-supplied strings in CSV and LaTeX."""

import csv

import pandas as pd
from hypothesis import example, given
from hypothesis import strategies as st

from spklib.tables import Markup, format_latex_table, read_csv, write_csv

SPEAKER_NAMES = st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1, max_size=8)


@given(st.lists(SPEAKER_NAMES, min_size=1, max_size=5))
@example(["007", "NA", "=1+1", "'quoted", "-x", "Zoë, Jr.", "@a", "nan", "True"])
def test_write_csv_round_trips_names_and_escapes_formulas(tmp_path_factory, names):
    directory = tmp_path_factory.mktemp("csv")
    table = pd.DataFrame({"speaker": names, "score": -1.5})
    for file_name in ("a.csv", "a.csv.gz"):
        write_csv(table, directory / file_name)
        assert read_csv(directory / file_name).to_dict("list") == table.to_dict("list")
    with (directory / "a.csv").open(encoding="utf-8", newline="") as file:
        assert not any(row[0].startswith(tuple("=+-@")) for row in csv.reader(file))


def test_format_latex_table_escapes_special_characters():
    latex = format_latex_table(["a_b"], [[r"50% \input{x} & $"]], "<c>")
    assert r"50\% \textbackslash{}input\{x\} \& \$ \\" in latex
    assert r"a\_b" in latex
    assert "a-1 $-$2 ($-$3~to~4)" in format_latex_table(["a"], [["a-1 -2 (-3 to 4)"]], "")
    assert r"\textless{}c\textgreater{}" in latex


def test_format_latex_table_neither_escapes_nor_wraps_markup():
    source = r"\textbf{-1 (a b)}" * 10
    latex = format_latex_table(["a", "b"], [["-1_", Markup(source)]], Markup("$x$"))
    assert rf"$-$1\_ & {source} \\" in latex
    assert "\\caption{$x$}\n\\begin{tabular}{lr}" in latex
    assert r"\linewidth/2" in format_latex_table(["a", "b"], [["-1_", source]], "")


def test_read_csv_keeps_provenance_columns_as_text(tmp_path):
    table = pd.DataFrame({"corpus": ["2024", "007"], "origin_id": ["0123", "12e4"]})
    write_csv(table, tmp_path / "trials.csv")
    assert read_csv(tmp_path / "trials.csv").to_dict("list") == table.to_dict("list")
