"""Routing each `--set` and each entry of `--config` to the notebooks that it addresses."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from spklib._util import SpklibError
from spklib.suite.notebooks import Notebook, find_notebooks, format_suggestion, select_notebooks


def read_config(path: str | Path) -> dict[str, Any]:
    """Read `NAME: VALUE` lines, and `NOTEBOOK:` blocks of them, as `--set` would give them."""
    try:  # values stay strings, as on the command line
        config = yaml.load(Path(path).expanduser().read_bytes(), yaml.BaseLoader) or {}
    except yaml.YAMLError as error:
        raise SpklibError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(config, dict):
        raise SpklibError(f"{path} must contain lines of the form 'name: value'.")
    values: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict):
            values |= {f"{key}.{name}": nested_value for name, nested_value in value.items()}
        else:
            values[key] = value
    return values


def _select_scope(notebooks: Sequence[Notebook], key: str) -> list[Notebook]:
    """Return the notebooks that a key, NAME or NOTEBOOK.NAME, addresses."""
    if not (scope := key.rpartition(".")[0]):
        return list(notebooks)
    if not (matches := [n for part in scope.split(",") for n in select_notebooks(notebooks, part)]):
        find_notebooks(scope)  # rejects a misspelt notebook
    return matches


def find_recipients(notebooks: Sequence[Notebook], key: str) -> list[Notebook]:
    """Return the addressed notebooks that have a key's parameter. There must be at least one."""
    name = key.rpartition(".")[2]
    if not (candidates := _select_scope(notebooks, key)):
        raise SpklibError(f"{key} is for a notebook that is not being run.")
    if recipients := [notebook for notebook in candidates if name in notebook.defaults]:
        return recipients
    choices = dict.fromkeys(other for notebook in candidates for other in notebook.defaults)
    scope = candidates[0].name if len(candidates) == 1 else "the notebooks being run"
    advice = format_suggestion(name, choices) if choices else "No cell has the tag 'parameters'."
    raise SpklibError(f"{name} is not a parameter of {scope}. {advice}")


def assign_parameters(
    notebooks: Sequence[Notebook],
    settings: Mapping[str, Any] | None = None,
    config: str | Path | None = None,
    **options: object,
) -> dict[Notebook, dict[str, Any]]:
    """Return each notebook's validated overrides.

    `settings` override the file `config`, and `options` (corpus and out) override both.
    """
    file_values = read_config(config) if config else {}
    sources = (
        {key: value for key, value in file_values.items() if _select_scope(notebooks, key)},
        settings or {},
        {name: value for name, value in options.items() if value is not None},
    )
    overrides: dict[Notebook, dict[str, Any]] = {notebook: {} for notebook in notebooks}
    for values in sources:
        for key in sorted(values, key=lambda key: "." in key):  # the more specific key wins
            for notebook in notebooks:
                if key == "out" or notebook in find_recipients(notebooks, key):
                    overrides[notebook][key.rpartition(".")[2]] = values[key]
                elif key == "corpus":
                    find_recipients([notebook], key)  # it must not run on its default corpus
    return {notebook: notebook.convert_parameters(overrides[notebook]) for notebook in notebooks}
