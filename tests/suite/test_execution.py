"""Each notebook runs in a fresh kernel, and papers run in parallel."""

import os
import signal
import threading

import nbformat
import psutil
import pytest
from jupyter_client.channels import HBChannel

import spklib
from spklib import SpklibError
from spklib.suite import kernels
from spklib.suite.run import read_records

STUDY = """
from spklib.papers import {paper}
from spklib.suite.study import Study
study = Study("{name}", {paper}.PAPER, parameters=dict(corpus=corpus, out=out))
"""
SAVE = "import pandas as pd\nstudy.save(study.notebook, pd.DataFrame({'a': [1]}))\nstudy.finish()"
WRITE_PID = "import os, pathlib\npathlib.Path(study.notebook).write_text(str(os.getpid()))"
WAIT_FOR_FILE = """
import pathlib, time
for _ in range(1200):
    if pathlib.Path("{}").exists():
        break
    time.sleep(0.05)
else:
    raise TimeoutError
"""


@pytest.fixture
def write_study(write_notebook, tmp_path, monkeypatch):
    """Return a function that writes a notebook with a study, and with further cells."""
    monkeypatch.chdir(tmp_path)
    return lambda name, *sources, paper="zhang": write_notebook(
        name, "corpus = 'demo:2'\nout = None", STUDY.format(name=name, paper=paper), *sources
    )


@pytest.fixture
def default_sigint():
    """Let Ctrl-C work as on a terminal. A shell's background jobs ignore it."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


def find_kernels():
    children = psutil.Process().children(recursive=True)
    names = {"ipykernel_launcher", "spklib.suite.fork_server"}
    return [child for child in children if names.intersection(child.cmdline())]


@pytest.mark.parametrize("can_fork", sorted({False, kernels.CAN_FORK}))
def test_reproduce_runs_papers_in_parallel_in_fresh_kernels(
    write_study, tmp_path, monkeypatch, can_fork
):
    monkeypatch.setattr(kernels, "CAN_FORK", can_fork)
    check_jobs = "from spklib._util.parallel import get_job_count\nassert get_job_count() == 3"
    notebooks = [
        write_study("a", WRITE_PID, WAIT_FOR_FILE.format("c"), SAVE),
        write_study("b", check_jobs, WRITE_PID, SAVE),
        write_study("c", WRITE_PID, WAIT_FOR_FILE.format("b"), SAVE, paper="mildner"),
    ]
    with spklib.workers(jobs=6):
        records = read_records(spklib.reproduce(out="out", only=notebooks))
    assert len({(tmp_path / name).read_text() for name in "abc"}) == 3
    assert [record["results"][0]["name"] for record in records.values()] == [*"abc"]
    assert not find_kernels()


@pytest.mark.parametrize("error_type", [SpklibError, KeyboardInterrupt])
def test_reproduce_kills_kernels_on_error_and_keeps_finished_results(
    write_study, tmp_path, default_sigint, error_type
):
    interrupt = f"import os, signal\nos.kill({os.getpid()}, signal.SIGINT)"
    ending = ["1 / 0"] if error_type is SpklibError else [interrupt, WAIT_FOR_FILE.format("never")]
    notebooks = [
        write_study("a", SAVE),
        write_study("b", SAVE, WRITE_PID, WAIT_FOR_FILE.format("never")),
        write_study("c", WAIT_FOR_FILE.format("b"), *ending, paper="mildner"),
    ]
    message = "c failed: ZeroDivision" if error_type is SpklibError else None
    with spklib.workers(jobs=2), pytest.raises(error_type, match=message):
        spklib.reproduce(out="out", only=notebooks)
    assert not find_kernels()
    assert not psutil.pid_exists(int((tmp_path / "b").read_text()))
    assert list(read_records(tmp_path / "out")) == ["a"]
    assert (tmp_path / "out/report.html").exists()
    assert not [*tmp_path.glob("out/.staging*"), *tmp_path.glob("out/notebooks/b*")]


@pytest.mark.skipif(not kernels.CAN_FORK, reason="kernels are forked only on Linux")
def test_forked_kernel_matches_new_interpreter_and_inherits_no_state(
    write_study, tmp_path, monkeypatch, capfd
):
    (tmp_path / "neighbor.py").write_text("VALUE = 7")
    sources = [
        "import logging, os, sys, neighbor, numpy as np, pandas as pd, spklib",
        "print(neighbor.VALUE, hasattr(spklib, 'marker'), 'MARKER' in os.environ)",
        "spklib.marker = os.environ['MARKER'] = 'set'",
        "logging.getLogger('spklib').warning('A message')",
        "pd.DataFrame(np.eye(30))",
        "pd.Series([1, 2]).plot();",
        "open('draws', 'a').write(f'{np.random.randint(2**31 - 1)}\\n');",
    ]
    outputs = []
    for can_fork, names in ((False, "a"), (True, "bc")):
        monkeypatch.setattr(kernels, "CAN_FORK", can_fork)
        out = spklib.reproduce(out="out", only=[write_study(name, *sources) for name in names])
        for name in names:
            cells = nbformat.read(out / f"notebooks/{name}.ipynb", 4).cells
            outputs.append([cell.outputs for cell in cells])
    assert "image/png" in outputs[0][-2][0].data
    assert outputs[0] == outputs[1] == outputs[2]
    assert len(set((tmp_path / "draws").read_text().split())) == 3
    assert "debugger" not in capfd.readouterr().err.lower()


def test_reproduce_leaves_no_client_threads(write_study):
    spklib.reproduce(out="out", only=write_study("a"))
    assert not [thread for thread in threading.enumerate() if isinstance(thread, HBChannel)]


def test_reproduce_reports_dead_kernel(write_study):
    notebook = write_study("a", "import os\nos._exit(1)")
    with pytest.raises(SpklibError, match="a failed: its kernel died"):
        spklib.reproduce(out="out", only=notebook)
    assert not find_kernels()
