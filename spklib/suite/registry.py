"""The built-in papers: every module of `spklib.papers` that defines `PAPER`."""

import pkgutil
from functools import cache
from importlib import import_module

from spklib import papers
from spklib.paper import Paper, Result


@cache
def get_builtin_results() -> dict[str, tuple[Paper, Result]]:
    """Return their results by name. These can be redrawn from a table, without a notebook."""
    names = (f"{papers.__name__}.{module.name}" for module in pkgutil.iter_modules(papers.__path__))
    modules = [module for module in map(import_module, names) if hasattr(module, "PAPER")]
    return {
        name: (module.PAPER, result)
        for module in modules
        for name, result in module.PAPER.results.items()
    }
