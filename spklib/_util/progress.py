"""Progress bars for a terminal or a notebook, which are cleared when they finish."""

import logging
import sys
import threading
from typing import Any

from tqdm import tqdm

from spklib._util.notebook import is_batch_mode, is_in_kernel


class _ProgressBar(tqdm):
    _lock = threading.RLock()  # the default is a semaphore, which starts a process to track it


class _NotebookProgressBar(_ProgressBar):
    """A bar that is a line of text. A widget would be saved, and be stale on reopening."""

    _handle: Any = None

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        from IPython.display import display

        text = str(self) if msg is None else msg
        content = {"text/plain": text} if text else {}
        if self._handle:
            self._handle.update(content, raw=True)
        elif text:
            self._handle = display(content, raw=True, display_id=True)
        return False  # nothing was written to the terminal's line


def make_progress_bar(*arguments: Any, disable: bool = False, **options: Any) -> tqdm:
    """Return a `tqdm` that shows after a second, and only on a terminal or in a live notebook."""
    is_interactive = (is_in_kernel() or sys.stderr.isatty()) and not is_batch_mode()
    bar_class = _NotebookProgressBar if is_in_kernel() else _ProgressBar
    return bar_class(
        *arguments, delay=1, leave=False, disable=disable or not is_interactive, **options
    )


def log_message(message: str) -> None:
    """Log a message on a line of its own, above any progress bar."""
    with _ProgressBar.external_write_mode(sys.stderr):
        logging.getLogger("spklib").warning("%s", message)
