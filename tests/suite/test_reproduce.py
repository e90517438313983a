"""Whole runs through papermill: their outputs, special characters in names, and failures."""

import json
import shutil

import pandas as pd
import pytest

import spklib
from spklib._util.source import PACKAGE_DIRECTORY
from spklib.corpus.sources import write_demo_corpus
from spklib.tables import read_csv, write_csv

SMALL_SETTINGS = {"iterations": 20, "orders": "4,8", "snrs": "5,25", "channels": 8, "order": 8}
SMALL_SETTINGS |= {
    "correlated_speakers": 2,
    "set_sizes": "12,14",
    "train_seconds": 6,
    "test_seconds": 2,
}
FIGURES = [f"mildner_fig{n}" for n in range(1, 8)] + [f"zhang_fig{n}" for n in range(1, 7)]


@pytest.fixture(scope="module")
def corpus_path(tmp_path_factory):
    """Synthetic speech as files, which spklib cannot tell from real ones."""
    return write_demo_corpus(
        tmp_path_factory.mktemp("speech") / "voices", speaker_count=6, session_seconds=15
    )


@pytest.fixture(scope="module")
def run_directory(corpus_path, tmp_path_factory):
    return spklib.reproduce(
        corpus_path, out=tmp_path_factory.mktemp("run"), only="papers", settings=SMALL_SETTINGS
    )


def test_reproduce_writes_all_outputs(run_directory, corpus_path, read_files):
    names = [f"{figure}.{suffix}" for figure in [*FIGURES, "claims"] for suffix in ("pdf", "png")]
    names += [f"{figure}.csv" for figure in FIGURES[3:7] + FIGURES[9:]]
    names += [f"zhang_table{n}.{suffix}" for n in (1, 2) for suffix in ("csv", "tex")]
    assert set(read_files(run_directory)) >= {*names, "claims.csv", "report.html", "run.json"}
    assert len(list(run_directory.glob("notebooks/*.ipynb"))) == 10
    assert read_csv(run_directory / "claims.csv")["paper"].value_counts().to_dict() == {
        "Mildner": 10,
        "Zhang": 4,
    }
    assert "Speakers: 6, not 100" in (run_directory / "zhang_table1.tex").read_text()
    text = (run_directory / "run.json").read_text() + (run_directory / "report.html").read_text()
    assert str(corpus_path.parent) not in text
    assert str(run_directory) not in text


def test_reproduce_saves_disjoint_splits(run_directory):
    paths = list(run_directory.glob("tables/*/splits.csv.gz"))
    assert len(paths) == 7
    for path in paths:
        assert read_csv(path).groupby("file")["role"].nunique().max() == 1


def test_report_rebuilds_identical_files_from_tables(run_directory, tmp_path, read_files):
    copy = shutil.copytree(run_directory, tmp_path / "copy")
    for name in ("mildner_fig5.png", "zhang_table2.tex", "claims.csv", "report.html"):
        (copy / name).unlink()
    spklib.report(copy)
    original_files = read_files(run_directory)
    assert [
        name for name, content in read_files(copy).items() if content != original_files[name]
    ] == []


@pytest.mark.parametrize(
    "corruption", ["truncated", "flipped", "a column gone", "no rows", "record"]
)
def test_report_names_corrupt_table(run_directory, tmp_path, corruption):
    shutil.copytree(run_directory / "tables/07_zhang_clean", tmp_path / "tables/07_zhang_clean")
    path = tmp_path / "tables/07_zhang_clean/trials.csv.gz"
    data = path.read_bytes()
    table = read_csv(path)
    if corruption == "record":
        path.with_name("record.json").write_text('{"format": 2}')
    elif corruption in ("truncated", "flipped"):
        path.write_bytes(data[:99] + data[:99:-1] * (corruption == "flipped"))
    else:
        write_csv(table[:0] if corruption == "no rows" else table.drop(columns="decision"), path)
    with pytest.raises(spklib.SpklibError, match=r"07_zhang_clean.*un 07_zhang_clean again"):
        spklib.report(tmp_path)


def test_reproduce_names_failed_notebook_and_keeps_earlier_results(
    run_directory, corpus_path, run_cli, copy_notebook, tmp_path, read_files
):
    failing_notebook = copy_notebook("07_zhang_clean", "broken", cells=["1 / 0"])
    copy = shutil.copytree(run_directory, tmp_path / "copy")
    settings = ["--set", "speakers=2", "--set", "channels=4", "--corpus", corpus_path]
    result = run_cli("reproduce", "--only", failing_notebook, "--out", copy, *settings)
    assert "broken failed: ZeroDivisionError" in result.status
    (copy / "notebooks/broken.failed.ipynb").unlink()
    assert read_files(copy) == read_files(run_directory)


def test_reproduce_uses_cell_values_and_gives_synthetic_speech_no_verdict(
    copy_notebook, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    replacements = {"out = None": 'out = "mine"', 'corpus = "demo"': 'corpus = "demo:2"'}
    out = spklib.reproduce(
        only=copy_notebook("07_zhang_clean", "e", replacements), settings={"channels": 4}
    )
    assert out == tmp_path / "mine"
    assert "Set: channels = 4." in (out / "zhang_table1.tex").read_text()
    assert read_csv(out / "claims.csv").empty
    assert read_csv(out / "zhang_table1.csv")["synthetic"].all()
    assert not read_csv(out / "zhang_table1_claims.csv")["verdict"].any()
    for name in ("report.html", "zhang_table1.tex"):
        assert "Synthetic voices: no evidence" in (out / name).read_text()


def test_reproduce_escapes_names_and_ignores_user_kernel_spec(tmp_path, monkeypatch):
    corpus_path = write_demo_corpus(
        tmp_path / "<i>$x_{1}$ & 'é'", speaker_count=3, session_seconds=30
    )
    for directory, name in zip(
        sorted(corpus_path.iterdir()), ("=1+1", "<b>Zoë", r"$\oops_$"), strict=True
    ):
        directory.rename(corpus_path / name)
    (kernel := tmp_path / "jupyter/kernels/python3").mkdir(parents=True)
    spec = {"argv": ["another-python"], "display_name": "", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    out = spklib.reproduce(corpus_path, out=tmp_path / "{out}", only="07", settings={"channels": 8})
    page = (out / "report.html").read_text()
    assert "&lt;i&gt;$x_{1}$ &amp;" in page
    assert "<i>$" not in page
    assert r"\$x\_\{1\}\$ \&" in (out / "zhang_table1.tex").read_text()
    assert ",'=1+1," in (out / "zhang_confusion.csv").read_text()


def test_sweep_reports_failed_point_and_keeps_earlier_table(run_cli, tmp_path):
    options = ["--set", "speakers=2", "--out", tmp_path]
    result = run_cli("sweep", "07", "--grid", "channels=04,1", *options)
    table = pd.read_csv(first_output := result.out.strip())
    assert result.status == 1
    assert table.groupby("channels")["rate"].count().to_dict() == {1: 0, 4: 4}
    assert table["error"].dropna().str.contains("channels cannot be").tolist() == [True]

    second_output = run_cli("sweep", "07", "--grid", "07.channels=6", *options).out.strip()
    assert set(pd.read_csv(second_output)["channels"]) == {6}
    pd.testing.assert_frame_equal(pd.read_csv(first_output), table)


def test_papermill_fails_on_misspelt_parameter(run_module, tmp_path):
    spklib.init(tmp_path / "notebooks")
    result = run_module(
        "papermill", "notebooks/07_zhang_clean.ipynb", "o.ipynb", "-p", "chanels", "8"
    )
    assert result.returncode
    assert "Did you mean channels?" in result.stderr
    assert not (tmp_path / "figures").exists()


def test_nbval_matches_papermill_and_detects_changed_computation(run_module, tmp_path, read_files):
    name = "notebooks/01_mildner_features.ipynb"
    spklib.init(tmp_path / "notebooks")
    assert not run_module("papermill", name, "out.ipynb", "-p", "centre", "9").returncode
    first_output = read_files((tmp_path / "figures").rename(tmp_path / "first") / "demo")
    nbval = ["pytest", "--nbval-lax", "--nbval-current-env", name]
    assert not run_module(*nbval).returncode
    nbval_files = read_files(tmp_path / "figures/demo")
    assert {n for n in first_output if first_output[n] != nbval_files[n]} <= {
        "tables/01_mildner_features/record.json"
    }

    edited_module = (
        shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "changed/spklib") / "features/gabor.py"
    )
    edited_module.write_text(edited_module.read_text().replace("sigma = 0.5 /", "sigma = 0.6 /"))
    result = run_module(*nbval, PYTHONPATH=str(tmp_path / "changed"))
    assert result.returncode == 1
    assert "Cell outputs differ" in result.stdout
