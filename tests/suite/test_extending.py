"""What a user adds, outside the checkout, reaches the record and the report."""

import json
import shutil

import pytest

import spklib
from spklib.corpus.sources import write_demo_corpus
from spklib.suite import notebooks
from spklib.tables import read_csv

FIGURE = '''
import matplotlib.pyplot as plt


def scores(trials):
    """The true speaker's <scores>."""
    figure, axes = plt.subplots()
    axes.hist(trials["true_score"], bins=bins)
    return figure


study.show(scores, table)
'''

TOY_PAPER = '''
from spklib.claims import compare, versus
from spklib.corpus import ZHANG, draw_split
from spklib.paper import Paper
from spklib.plots import curves
from spklib.statistics import rates


def protocol(corpus, p, seed):
    return [draw_split(corpus, ZHANG, seed=seed, train_seconds=4, test_seconds=1)]


PAPER = Paper("Toy", "A toy paper on cepstra", protocol, citation="Nobody, Toy cepstra")


@PAPER.result("Fig. 1")
def fig1(trials):
    """The toy's rates."""
    return curves(rates(trials), "condition")


@PAPER.result(about=fig1)
def claims(trials):
    """What the toy says."""
    yield compare("More cepstra are better", versus(trials, "mfcc24", "mfcc12"))
'''

TOY_NOTEBOOK = [
    "corpus = 'demo'\nout = None\nseeds = [0]",
    "import toy\nfrom spklib.suite.study import Study\n\n"
    "study = Study('toy_rates', toy.PAPER, parameters=dict(corpus=corpus, out=out, seeds=seeds))",
    "from spklib.experiment import run_trials\n\n"
    "table = run_trials(study.splits(), ['mfcc12', 'mfcc24'])\nstudy.show(toy.fig1, table)",
    "study.show(toy.claims, table)",
]


def test_reproduce_records_user_parameter_and_figure(copy_notebook, run_module, tmp_path):
    replacements = {"seeds = [0]": "bins = 5\nseeds = [0]"}
    copy_notebook("07_zhang_clean", "mine", replacements, [FIGURE])
    settings = [f"--set={pair}" for pair in ("bins=07", "speakers=2", "channels=4")]
    assert not run_module("spklib", "reproduce", "--only", "mine.ipynb", *settings).returncode
    directory = tmp_path / "figures/demo"
    for _ in ("as the run left it", "and rebuilt"):
        record = json.loads((directory / "run.json").read_text())["notebooks"]["07_zhang_clean"]
        assert record["parameters"]["bins"] == 7
        assert record["results"][-1] == "scores"
        page = (directory / "report.html").read_text()
        assert "bins = 7;" in page
        assert '<img alt="The true speaker&#39;s &lt;scores&gt;."' in page
        spklib.report(directory)


def test_reproduce_reports_user_defined_paper(run_module, write_notebook, tmp_path):
    write_demo_corpus(tmp_path / "voices", speaker_count=3, session_seconds=12)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/toy.py").write_text(TOY_PAPER)
    write_notebook("mine/toy", *TOY_NOTEBOOK)
    assert not run_module(
        "spklib", "reproduce", "--only=mine/toy.ipynb", "--corpus=voices"
    ).returncode
    directory = spklib.report(tmp_path / "figures/voices").parent  # here, where toy is unknown
    page = (directory / "report.html").read_text()
    for text in ("A toy paper on cepstra", "Nobody, Toy cepstra", 'id="toy_fig1"', "<b>Fig. 1."):
        assert text in page
    claims = read_csv(directory / "claims.csv")
    assert claims[["paper", "claim"]].to_numpy().tolist() == [["Toy", "More cepstra are better"]]


def test_find_notebooks_includes_new_notebook_in_its_group(copy_notebook, tmp_path, monkeypatch):
    original_names = {notebook.name for notebook in notebooks.find_notebooks("papers")}
    copy = copy_notebook("05_mildner_noise", "05b")
    monkeypatch.setattr(notebooks, "NOTEBOOK_DIRECTORY", spklib.init(tmp_path / "notebooks"))
    shutil.move(copy, notebooks.NOTEBOOK_DIRECTORY)
    assert "09_zhang_mismatch" in original_names
    assert {notebook.name for notebook in notebooks.find_notebooks("papers")} == {
        *original_names,
        "05b",
    }
    with pytest.raises(spklib.SpklibError, match="both name their Study '05_mildner_noise'"):
        spklib.reproduce(only="papers", out=tmp_path / "out")


@pytest.mark.parametrize(
    ("selector", "numbers"),
    [("table2", ["09"]), ("zhang_fig4", ["08"]), ("3", ["03"]), ("readings", ["10", "11"])],
)
def test_find_notebooks_matches_result_number_or_name(selector, numbers):
    assert [notebook.name[:2] for notebook in notebooks.find_notebooks(selector)] == numbers
