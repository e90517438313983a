import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from spklib.suite.notebooks import NOTEBOOK_DIRECTORY


@pytest.fixture
def run_module(tmp_path):
    """Return a function that runs a module in the test's directory, as from a terminal."""

    def run(*arguments, **variables):
        inherited = {name: v for name, v in os.environ.items() if name != "SPKLIB_FIGURES"}
        inherited["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        options = {"cwd": tmp_path, "env": inherited | variables, "capture_output": True}
        return subprocess.run([sys.executable, "-m", *arguments], text=True, **options)

    return run


@pytest.fixture
def copy_notebook(tmp_path):
    """Return a function that copies a built-in notebook, with replacements and further cells."""

    def copy(name, new_name, replacements=(), cells=()):
        notebook = nbformat.read(NOTEBOOK_DIRECTORY / f"{name}.ipynb", 4)
        for old, new in dict(replacements).items():
            assert any(old in cell.source for cell in notebook.cells)
            for cell in notebook.cells:
                cell.source = cell.source.replace(old, new)
        notebook.cells += map(nbformat.v4.new_code_cell, cells)
        nbformat.write(notebook, tmp_path / f"{new_name}.ipynb")
        return tmp_path / f"{new_name}.ipynb"

    return copy


@pytest.fixture
def write_notebook(tmp_path):
    """Return a function that writes a notebook whose first cell has the tag `parameters`."""

    def write(name, *sources, tags=("parameters",)):
        cells = [nbformat.v4.new_code_cell(source) for source in sources]
        cells[0].metadata.tags = list(tags)
        kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernelspec})
        nbformat.write(notebook, tmp_path / f"{name}.ipynb")
        return tmp_path / f"{name}.ipynb"

    return write


@pytest.fixture(scope="session")
def read_code():
    """Return a function that gives a built-in notebook's code cells, with some parameters set."""

    def read(number, *, tag=None, **values):
        (path,) = NOTEBOOK_DIRECTORY.glob(f"{number:02}_*.ipynb")
        cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
        for name, value in values.items():
            cells[0].source = re.sub(rf"(?m)^{name} = .*", f"{name} = {value!r}", cells[0].source)
        tagged = [cell for cell in cells[3:] if not tag or tag in cell.metadata.get("tags", ())]
        return [cell.source for cell in cells[:3] + tagged]

    return read


@pytest.fixture
def run_cells():
    """Return a function that runs cells in one IPython shell, and gives the last one's value."""
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))

    def run(*sources):
        for source in sources:
            result = shell.run_cell(source)
            result.raise_error()
        return result.result

    yield run
    shell.reset()
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()
