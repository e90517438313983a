"""Running independent work on several cores, or on a Dask cluster."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from typing import Any

from threadpoolctl import ThreadpoolController

from spklib._util import SpklibError
from spklib._util.cache import client_cache_setting, get_cache_setting
from spklib._util.progress import make_progress_bar
from spklib._util.source import NUMERICAL_SOURCES, get_source_hash

ALL_CORES = -1  # joblib's convention
CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 30 * 24 * 3600  # workers may wait in a cluster's queue for days

# What `workers` has set in place of the environment variables SPKLIB_JOBS and SPKLIB_SCHEDULER.
_overrides: ContextVar[dict[str, str]] = ContextVar("overrides")
_is_worker = ContextVar("is_worker", default=False)


@contextmanager
def workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[None]:
    """Run a block on a number of cores, or on a Dask cluster.

    The setting applies to the calling thread, and to the notebooks that it runs.

    Parameters
    ----------
    jobs : int, optional
        Number of cores, or -1 for all. The default is `SPKLIB_JOBS`, or else all.
    scheduler : str, optional
        Address of a Dask scheduler. Work waits until it has a worker.

    Examples
    --------
    >>> with workers(jobs=2):
    ...     parallel_map(abs, [-1, 2, -3])
    [1, 2, 3]
    """
    values = {"SPKLIB_JOBS": jobs, "SPKLIB_SCHEDULER": scheduler}
    overrides = {name: str(value) for name, value in values.items() if value is not None}
    with _overrides.set(_overrides.get({}) | overrides):
        _get_job_limit()  # invalid settings are rejected before any work is done
        _connect_to_scheduler(get_worker_setting("SPKLIB_SCHEDULER"))
        yield


def get_worker_setting(variable: str) -> str:
    """Return the value that `workers`, or else the environment, gives a variable; or ""."""
    return _overrides.get({}).get(variable, os.environ.get(variable, ""))


@cache
def _count_cores() -> int:
    import joblib  # unlike os.process_cpu_count, it honours a container's CPU quota

    return joblib.cpu_count()


def _get_job_limit() -> int | None:
    """Return the number of cores that was set, or None for all."""
    jobs = get_worker_setting("SPKLIB_JOBS")
    if jobs in ("", str(ALL_CORES)):
        return None
    if not (jobs.isdecimal() and int(jobs)):
        raise SpklibError(f"jobs must be at least 1, or -1 for all cores; got jobs={jobs}.")
    return int(jobs)


def get_job_count(process_count: int = 1) -> int:
    """Return the number of worker threads for each of `process_count` concurrent processes.

    An explicit limit is divided among them. Otherwise each may use any core that is idle.
    """
    limit = _get_job_limit()
    return max(1, limit // process_count) if limit else _count_cores()


@cache
def _connect_to_scheduler(address: str) -> Any:
    if not address:
        return None
    try:
        from distributed import Client

        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except ImportError:
        raise SpklibError(
            f"scheduler={address!r} requires Dask. Install spklib's 'cluster' extra."
        ) from None
    except (OSError, ValueError) as error:
        raise SpklibError(f"No Dask scheduler responds at {address}: {error}") from None
    if not client.nthreads():
        logging.getLogger("spklib").warning(
            "The Dask scheduler at %s has no worker yet; work will wait for one.", address
        )
    return client


@lru_cache(1)
def _find_thread_pools(module_count: int) -> ThreadpoolController:
    """Find the libraries that have thread pools. That is slow, and only an import adds one."""
    return ThreadpoolController()


class _BlasLimit:
    """Limits BLAS to one thread while any thread is inside the `with` block.

    More threads would exceed `workers`, and would sum products in another order, so that results
    would depend on their number. The limit is process-wide, so it is reference-counted.
    """

    lock = threading.Lock()
    limit = ExitStack()
    user_count = 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.user_count:
                self.limit.enter_context(_find_thread_pools(len(sys.modules)).limit(limits=1))
            self.user_count += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.user_count -= 1
            if not self.user_count:
                self.limit.close()


single_blas_thread = _BlasLimit()


def track_progress[Item](
    items: Iterable[Item], label: str, total: int | None = None
) -> Iterable[Item]:
    """Show a progress bar on a terminal or in a live notebook, once a loop has run for a second."""
    return make_progress_bar(items, desc=label, total=total, disable=not label)


def _run_dask_task(source_hash: str, cache_setting: str, function: Any, item: object) -> Any:
    """Run one task on a Dask worker, with the cache of the process that sent it."""
    if get_source_hash(NUMERICAL_SOURCES) != source_hash:
        raise SpklibError(
            "A Dask worker runs different spklib source than this process. Install the same "
            "version everywhere, and after an edit restart both the workers and this process."
        )
    with client_cache_setting.set(cache_setting), _is_worker.set(True), single_blas_thread:
        return function(item)


def _map_in_workers(function: Callable[[Any], Any], items: Sequence[Any]) -> Generator[Any]:
    """Yield results from Dask, or from threads: the numerical kernels release the GIL.

    joblib's thread backend polls for results every 10 ms, which is longer than many tasks take.
    """
    if client := _connect_to_scheduler(get_worker_setting("SPKLIB_SCHEDULER")):
        import joblib

        source_hash = get_source_hash(NUMERICAL_SOURCES)
        task = joblib.delayed(partial(_run_dask_task, source_hash, get_cache_setting(), function))
        with joblib.parallel_config(
            "dask", client=client, n_jobs=ALL_CORES, wait_for_workers_timeout=WORKER_TIMEOUT_SECONDS
        ):
            yield from joblib.Parallel(return_as="generator")(map(task, items))
        return
    thread_count = get_job_count() if len(items) > 1 else 1
    executor = ThreadPoolExecutor(thread_count, initializer=_is_worker.set, initargs=(True,))
    try:
        yield from executor.map(function, items)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], label: str = ""
) -> list[Result]:
    """Apply a function to each item, with one BLAS thread per worker, and keep their order.

    `label` names the progress bar; without it there is none. A nested call runs serially.
    """
    if _is_worker.get():
        return [function(item) for item in items]
    with single_blas_thread, closing(_map_in_workers(function, items)) as results:
        return list(track_progress(results, label, len(items)))
