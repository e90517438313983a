"""Finding notebooks, and reading their parameters and their `Study` without a kernel."""

import ast
import difflib
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import nbformat

from spklib._util import SpklibError
from spklib._util.output_directory import OutputDirectory
from spklib._util.source import PACKAGE_DIRECTORY
from spklib.paper import Paper
from spklib.suite.study import CHECKED_KEY, GROUPS, UPGRADE_MESSAGE, Study

_WHEEL_DIRECTORY = PACKAGE_DIRECTORY / "notebooks"
NOTEBOOK_DIRECTORY = (
    _WHEEL_DIRECTORY if _WHEEL_DIRECTORY.is_dir() else PACKAGE_DIRECTORY.parent / "notebooks"
)
_GROUP_SELECTORS = {"papers": GROUPS[:1], "all": GROUPS[:2]}
_NO_PAPER = Paper("", "", lambda corpus, parameters, seed: [])  # for a notebook without a Study
_MAGIC_LINE = re.compile(r"^[%!].*", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Notebook:
    """A notebook's path, and the source of all its code, its parameters cell and its study cell."""

    path: Path
    code: str
    parameters_source: str
    study_source: str

    @property
    def name(self) -> str:
        """The file name without its suffix."""
        return self.path.stem

    def _execute_cell(self, source: str, namespace: dict[str, Any]) -> Study | None:
        """Execute a cell, without its magics, until it has made a `Study`."""
        sys.path.append(str(self.path.parent))  # a user's paper may be a module beside it
        try:
            for statement in ast.parse(_MAGIC_LINE.sub("", source)).body:
                exec(compile(ast.Module([statement]), self.path.name, "exec"), namespace)
                if studies := [value for value in namespace.values() if isinstance(value, Study)]:
                    return studies[0]
        except SpklibError:
            raise
        except Exception as error:  # it is the user's code
            raise SpklibError(
                f"In {self.path.name}, the parameters cell and the cell that makes the Study must "
                f"run without the other cells ({type(error).__name__}: {error})."
            ) from None
        finally:
            sys.path.pop()
        return None

    @cached_property
    def _namespace(self) -> dict[str, Any]:
        namespace = {CHECKED_KEY: True}
        # papermill would inject its values after a Study in this cell is created.
        if self._execute_cell(self.parameters_source, namespace):
            raise SpklibError(UPGRADE_MESSAGE)
        return namespace

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The variables that the parameters cell assigns."""
        values = self._namespace
        nodes = ast.walk(ast.parse(_MAGIC_LINE.sub("", self.parameters_source)))
        names = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        return {name: values[name] for name in values if name in names and name[0] != "_"}

    @cached_property
    def study(self) -> Study:
        """The study that it makes with its defaults."""
        return self.dry_run({})

    def dry_run(self, overrides: Mapping[str, Any]) -> Study:
        """Return the study that it will make with these values. Nothing is computed."""
        study = self._execute_cell(self.study_source, self._namespace | dict(overrides))
        if study is None:
            return Study(self.name, _NO_PAPER, parameters=self.defaults | dict(overrides))
        for name in study.paper.settings.model_fields.keys() & self.defaults:
            if name not in study.parameters.model_fields_set:
                raise SpklibError(
                    f"The parameter {name} of {self.path.name} would have no effect. Add "
                    f"{name}={name} to the parameters of its Study."
                )
        return study

    def convert_parameters(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Return values for some of its parameters, validated and converted for papermill."""
        settings = self.study.paper.settings.with_user_parameters(self.defaults).parse_values(
            overrides
        )
        return settings.model_dump(mode="json", include=set(overrides))

    def shows_result(self, suffix: str) -> bool:
        """Return whether it shows one of its paper's results whose name ends in `suffix`."""
        return any(
            re.search(rf"show\(\w+\.{result.function.__name__}\b", self.code)
            for result in self.study.paper.results.values()
            if result.name.endswith(suffix)
        )


def read_notebook(path: Path) -> Notebook:
    """Read a notebook's code cells."""
    try:
        cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    except (ValueError, AttributeError, LookupError, nbformat.ValidationError) as error:
        raise SpklibError(f"{path} is not a valid notebook: {error}") from None
    parameters = [cell.source for cell in cells if "parameters" in cell.metadata.get("tags", ())]
    studies = [cell.source for cell in cells if re.search(r"(?m)^[^#\n]*\bStudy\(", cell.source)]
    if studies and not parameters:
        raise SpklibError(f"{path} has no cell with the tag 'parameters'. Tag its first code cell.")
    code = "\n".join(cell.source for cell in cells)
    return Notebook(path.absolute(), code, "".join(parameters[:1]), "".join(studies[:1]))


def read_builtin_notebooks() -> list[Notebook]:
    """Return the notebooks that come with spklib."""
    return [read_notebook(path) for path in sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb"))]


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return a sentence with the choice that is nearest to a name, or else with all of them.

    >>> format_suggestion("chanels", ["order", "channels"])
    'Did you mean channels?'
    """
    choices = list(choices)
    matches = difflib.get_close_matches(name, choices, 1)
    return f"Did you mean {matches[0]}?" if matches else f"The choices are {', '.join(choices)}."


def select_notebooks(notebooks: Iterable[Notebook], selector: str) -> list[Notebook]:
    """Return the notebooks that match a group, a number, a part of a name, or a result."""
    notebooks = list(notebooks) if selector else []
    if selector in _GROUP_SELECTORS:
        return [n for n in notebooks if n.study.group in _GROUP_SELECTORS[selector]]
    if selector.isdecimal():
        return [n for n in notebooks if n.name.startswith(f"{int(selector):02}_")]
    by_name = [notebook for notebook in notebooks if selector in notebook.name]
    return by_name or [notebook for notebook in notebooks if notebook.shows_result(selector)]


def find_notebooks(*selectors: str | Path) -> list[Notebook]:
    """Return notebooks by path, or built-in ones by selectors, which commas may separate."""
    get_builtin_notebooks = cache(read_builtin_notebooks)
    notebooks = []
    for selector in map(str, selectors):
        for part in [selector] if Path(selector).expanduser().is_file() else selector.split(","):
            if (path := Path(part).expanduser()).is_file() and path.suffix == ".ipynb":
                notebooks.append(read_notebook(path))
                continue
            name = part.removesuffix(".ipynb").strip()
            if not (matches := select_notebooks(get_builtin_notebooks(), name)):
                suggestion = format_suggestion(name, (n.name for n in get_builtin_notebooks()))
                raise SpklibError(f"There is no notebook '{part}'. {suggestion}")
            notebooks += matches
    return list({notebook.path: notebook for notebook in notebooks}.values())


def init(folder: str | Path) -> Path:
    """Copy the built-in notebooks to a directory, to edit them.

    Parameters
    ----------
    folder : str or Path
        The directory. An edited notebook in it stays, and the new copy gets the suffix `-2`.

    Returns
    -------
    Path
        The directory.
    """
    directory = OutputDirectory(Path(folder).expanduser(), "init")
    with directory.stage_files() as staging_directory:
        for path in NOTEBOOK_DIRECTORY.glob("*.ipynb"):
            shutil.copyfile(path, staging_directory / path.name)
    return directory.path
