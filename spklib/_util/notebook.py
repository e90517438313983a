"""Detecting a notebook kernel, logging to its standard output, and escaping text for it."""

import logging
import os
import sys


def is_in_kernel() -> bool:
    """Return whether this process is a notebook's kernel."""
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    return hasattr(shell, "kernel")


def is_batch_mode() -> bool:
    """Return whether notebooks run in batch, so that no widget or progress bar is shown."""
    return "SPKLIB_BATCH" in os.environ


class _StdoutHandler(logging.Handler):
    """Prints log messages to stdout. The default is stderr, which JupyterLab shows in red."""

    def emit(self, record: logging.LogRecord) -> None:
        if not logging.getLogger().handlers:  # otherwise the user has configured logging
            print(self.format(record))


def install_log_handler() -> None:
    """Send the library's log messages to a cell's standard output."""
    logging.getLogger("spklib").addHandler(_StdoutHandler())


def disable_mathjax(html: str) -> str:
    """Wrap HTML so that MathJax does not typeset names that contain $."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
