"""A signal in a temporary file, so that memory use does not grow with its duration."""

import tempfile
import threading
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from spklib._util import Array, SpklibError
from spklib.waveform import BLOCK_SAMPLES

_MAX_MEMORY_BYTES = 1 << 23  # 131 s at 16 kHz
_SAMPLE_BYTES = 4


class SpooledSignal:
    """The concatenation of float32 `blocks`, which moves to a temporary file once it is long.

    A memory map would not do, since the pages that have been read count as resident memory.
    """

    def __init__(self, blocks: Iterable[Array]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()  # guards the file position
        self._length = 0
        for block in blocks:
            self._write_block(self._length, block)
            self._length += len(block)

    def _write_block(self, start: int, block: Array) -> None:
        try:
            with self._lock:
                self._file.seek(start * _SAMPLE_BYTES)
                self._file.write(np.ascontiguousarray(block, np.float32).data)
                self._file.flush()
        except OSError as error:
            raise SpklibError(
                f"The decoded audio cannot be written to {tempfile.gettempdir()} "
                f"({error.strerror}). Set TMPDIR to a directory with 0.25 GB free per hour."
            ) from None

    def mute_interval(self, start: int, stop: int) -> None:
        """Set the samples from `start` to `stop` to zero."""
        stop = min(stop, len(self))
        for offset in range(start, stop, BLOCK_SAMPLES):
            self._write_block(offset, np.zeros(min(BLOCK_SAMPLES, stop - offset), np.float32))

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, key: slice) -> Array:
        start, stop, _ = key.indices(len(self))
        samples = np.empty(max(stop - start, 0), np.float32)
        with self._lock:
            self._file.seek(start * _SAMPLE_BYTES)
            self._file.readinto(samples.data)
        return samples

    def __reduce__(self) -> tuple[Any, ...]:
        return SpooledSignal, ([self[:]],)  # a Dask worker cannot read this process's file
