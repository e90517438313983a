"""Caching results: on disk between runs, and in memory within one."""

import os
import pickle
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cachetools
import platformdirs
from cachetools.keys import hashkey

from spklib._util.hashing import compute_digest
from spklib._util.source import NUMERICAL_SOURCES, get_source_hash, is_source_modified

MAX_CACHE_BYTES = 2 << 30
NUMERICAL_LIBRARIES = ("numpy", "scipy", "numba", "soundfile", "soxr", "av", "pandas")

# On a Dask worker: `get_cache_setting()` of the process that sent the task.
client_cache_setting = ContextVar("client_cache_setting", default="")


def get_cache_setting() -> str:
    """Return `SPKLIB_CACHE`: an absolute directory, "off", or "" if it is not set."""
    setting = client_cache_setting.get() or os.environ.get("SPKLIB_CACHE", "")
    return setting if setting in ("", "off") else str(Path(setting).absolute())


def get_or_compute[Result](key: object, compute: Callable[[], Result]) -> Result:
    """Return `compute()`, from disk if the same code and libraries have computed `key` before.

    The repr of `key` must identify all other inputs. The cache is bypassed once a numerical source
    file has been edited, since the process may then run a mixture of old and new code.
    """
    cached_call = _open_cache(get_cache_setting())
    if cached_call is None or is_source_modified(NUMERICAL_SOURCES):
        return compute()
    entry = compute_digest(get_source_hash(NUMERICAL_SOURCES), get_library_versions(), key)
    try:
        return pickle.loads(zlib.decompress(cached_call(entry, compute)))
    except zlib.error:  # the entry is corrupt
        return pickle.loads(zlib.decompress(cached_call.call(entry, compute)[0]))


def _serialize_result(entry: str, compute: Callable[[], object]) -> bytes:
    return zlib.compress(pickle.dumps(compute()), level=0)  # for zlib's checksum


@cache
def _open_cache(setting: str) -> Any:
    """Return the cached `_serialize_result`, or None if the cache is off or not writable."""
    import joblib

    if setting != "off":
        with suppress(OSError):
            directory = Path(setting or platformdirs.user_cache_dir("spklib"), "spklib-results")
            memory = joblib.Memory(directory, verbose=0)
            memory.reduce_size(MAX_CACHE_BYTES)
            return memory.cache(_serialize_result, ignore=["compute"])
    return None


@cache
def get_library_versions() -> dict[str, str]:
    """Return the version of each library that numerical results depend on."""
    return {name: version(name) for name in NUMERICAL_LIBRARIES}


def lru_cache_arrays(megabytes: int, key: Callable[..., Any] = hashkey) -> Callable[[Any], Any]:
    """Return a decorator that keeps a function's most recent arrays, up to a total size."""
    arrays: Any = cachetools.LRUCache(megabytes << 20, getsizeof=lambda array: array.nbytes)
    return cachetools.cached(arrays, key, condition=threading.Condition())
