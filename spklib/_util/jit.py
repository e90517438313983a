"""Compiling kernels with numba, which is imported only once a kernel is called."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, update_wrapper
from typing import Any

import cachetools

from spklib._util.source import get_source_hash, is_source_modified


@cachetools.cached({}, condition=threading.Condition())  # so that all threads get the same one
def _make_dispatcher(function: Callable[..., Any]) -> Any:
    """Return numba's dispatcher for `function`, with a cache on disk if possible.

    numba detects an edit only to the function's own file, though it inlines the kernels and
    constants of others. It indexes its cache by the function's name, so the name gains a hash of
    the function's package and of `_util`.
    """
    import numba

    sources = (function.__module__.split(".")[1], "_util")
    function.__qualname__ += f"_{get_source_hash(sources)}"
    dispatcher = numba.njit(function, nogil=True, fastmath=True, error_model="numpy")
    if not is_source_modified(sources):
        with suppress(RuntimeError):  # numba found no writable directory
            dispatcher.enable_caching()
    return dispatcher


class _Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    @cached_property
    def dispatcher(self) -> Any:
        return _make_dispatcher(self.function)

    @property
    def _numba_type_(self) -> Any:
        """The type by which numba compiles a call from another kernel."""
        return self.dispatcher._numba_type_

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.dispatcher(*arguments, **options)


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on its first call, and keep the machine code on disk if possible."""
    return update_wrapper(_Kernel(function), function)
