"""A process that imports the libraries once, and forks a kernel for each notebook.

Those imports take longer than most notebooks of the demo. The server runs no cell, so a kernel
inherits nothing from another notebook. The fork server of `multiprocessing` is not used, since it
imports the user's script again, and is shared with any pool of theirs. Standard input is the
connection to `kernels.KernelLauncher`.
"""

import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

import numba
import numpy as np
import pandas as pd
from ipykernel.kernelapp import IPKernelApp

from spklib._util.notebook import install_log_handler
from spklib.suite.registry import get_builtin_results

# Neither pyplot nor ipywidgets, which attach themselves to the kernel when they are imported.
_PRELOADED_MODULES = (
    "ipykernel.debugger",
    "joblib",
    "matplotlib.backends.backend_agg",
    "matplotlib.backends.backend_pdf",
    "spklib.suite.study",
)
_NOTEBOOK_MAX_COLUMNS = 20  # the default of pandas if it is imported in a kernel


def _preload_libraries() -> None:
    for name in _PRELOADED_MODULES:
        import_module(name)
    get_builtin_results()  # imports the papers
    numba.njit(lambda: None)()  # numba loads its compiler on the first call
    gc.freeze()  # a collection would copy the pages that the kernels share


def _fork_kernels(connection: Connection) -> Any:
    """Answer each request with the PID of a new process. Only that process returns, with it.

    When `connection` closes, all are killed. They are reaped only then, so that no other process
    can get a PID that the client still has.
    """
    pids = []
    with connection, suppress(EOFError, ConnectionError):
        while request := connection.recv():
            if not (pid := os.fork()):
                return request
            pids.append(pid)
            os.setpgid(pid, pid)  # so that a signal reaches the kernel's own subprocesses too
            connection.send(pid)
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    os._exit(0)  # there is nothing to flush, and unloading the libraries is slow


def _run_kernel(arguments: list[str], variables: dict[str, str]) -> None:
    """Run ipykernel, in the state in which a new interpreter with `variables` would run it."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    os.environ.update(variables)
    sys.path[:0] = variables["PYTHONPATH"].split(os.pathsep)
    sys.argv[1:] = [*arguments, f"--IPKernelApp.parent_handle={os.getppid()}"]
    np.random.seed()  # noqa: NPY002
    pd.set_option("display.max_columns", _NOTEBOOK_MAX_COLUMNS)
    install_log_handler()
    IPKernelApp.launch_instance()


if __name__ == "__main__":
    _preload_libraries()
    _run_kernel(*_fork_kernels(Connection(os.dup(sys.stdin.fileno()))))
