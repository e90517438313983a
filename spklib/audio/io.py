"""Reading an audio file, or segments of it, as mono samples at a limited sample rate."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spklib import waveform
from spklib._util import Array, SpklibError
from spklib.audio.channels import compute_channel_rms, find_speaker_channels, to_mono
from spklib.audio.decoders import MAX_SAMPLE_RATE, Decoder, open_decoder, validate_audio_limits

_MAX_OVERSHOOT_SECONDS = 0.5  # of a segment past the end of its file, as in Kaldi


@dataclass(frozen=True)
class Audio:
    """Mono audio, as returned by `read`.

    Attributes
    ----------
    samples : float32 array, shape (n_samples,)
        The signal, with full scale at 1.
    sample_rate : int
        In Hz.
    speaker_channels : tuple of int
        The 1-based channels that contain different speakers, as in a two-channel telephone call.
        `samples` is then their downmix. Empty if there is one speaker or a channel was selected.
    warning : str
        A recoverable defect of the file, such as truncation. Empty if there is none.
    """

    samples: Array
    sample_rate: int
    speaker_channels: tuple[int, ...] = ()
    warning: str = ""


def _concatenate_blocks(blocks: Iterable[Array]) -> Array:
    buffer = bytearray()  # grows in place, so memory holds only one copy of a long file
    for block in blocks:
        buffer += block.data
    return np.frombuffer(buffer, np.float32)


class AudioFile(ExitStack):
    """A context manager that opens an audio file once, to read any number of segments."""

    def __init__(self, path: str | Path) -> None:
        super().__init__()
        self.path = Path(path)

    @cached_property
    def _decoder(self) -> Decoder:
        # A file object: given a path, libsndfile would read a macOS "._" file as a resource fork.
        file = self.enter_context(self.path.open("rb", buffering=0))
        return self.enter_context(open_decoder(file))

    def read(
        self,
        *,
        max_rate: int = MAX_SAMPLE_RATE,
        channel: int | None = None,
        start: float = 0.0,
        stop: float | None = None,
        concatenate: Callable[[Iterable[Array]], Any] = _concatenate_blocks,
    ) -> Audio:
        """Read the file or a segment of it, as `audio.read` does, but omit the path from errors.

        `concatenate` makes `samples` from the mono blocks. `SpooledSignal` keeps them on disk.
        """
        envelopes = []

        def read_mono_blocks(decoder: Decoder) -> Iterator[Array]:
            sample_count = 0
            for block in decoder.read_blocks(start, stop):
                sample_count += len(block)
                validate_audio_limits(
                    decoder.sample_rate, block.shape[1], sample_count / decoder.sample_rate
                )
                if not np.isfinite(block).all():
                    raise SpklibError("The file contains NaN or infinite samples.")
                if channel is None and block.shape[1] > 1:
                    envelopes.append(compute_channel_rms(block, decoder.sample_rate))
                yield to_mono(block, channel)

        try:
            decoder = self._decoder
            sample_rate = min(decoder.sample_rate, max_rate)
            samples = concatenate(
                waveform.resample_blocks(
                    read_mono_blocks(decoder), decoder.sample_rate, sample_rate
                )
            )
        except OSError as error:
            raise SpklibError(f"The file cannot be opened ({error.strerror}).") from None
        except UnicodeEncodeError:
            raise SpklibError(
                "The file name cannot be encoded in this locale. Use a UTF-8 locale."
            ) from None
        overshoot_seconds = 0 if stop is None else stop - start - len(samples) / sample_rate
        if overshoot_seconds > _MAX_OVERSHOOT_SECONDS or (start and not len(samples)):
            raise SpklibError(
                f"The file ends before this segment does (start={start}, stop={stop}). "
                "Times must be in seconds."
            )
        if not len(samples):
            raise SpklibError("The file has no samples, or its header declares none.")
        channels = find_speaker_channels(np.hstack(envelopes)) if envelopes else ()
        return Audio(samples, sample_rate, channels, decoder.warning)


def read(
    path: str | Path,
    *,
    max_rate: int = MAX_SAMPLE_RATE,
    channel: int | None = None,
    start: float = 0.0,
    stop: float | None = None,
) -> Audio:
    """Read an audio file, or a segment of it, as mono samples.

    Parameters
    ----------
    path : str or Path
        The file. Its format is detected from its content, not from its extension.
    max_rate : int, optional
        Maximum sample rate in Hz. A file with a higher one is resampled, block by block.
    channel : int, optional
        The 1-based channel to read. The channels of all audio tracks are numbered consecutively.
        By default all channels are downmixed.
    start, stop : float, optional
        The segment to read, in seconds. The rest of the file is not decoded. By default the whole
        file is read.

    Returns
    -------
    Audio
        The float32 `samples`, shape (n_samples,), with their `sample_rate` in Hz.

    Raises
    ------
    SpklibError
        If the file cannot be opened or decoded, exceeds a limit, or lacks the requested channel or
        segment. The message begins with `path`.

    Examples
    --------
    >>> import soundfile, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     soundfile.write(f"{directory}/a.wav", np.zeros(96_000), 48_000)
    ...     read(f"{directory}/a.wav", max_rate=16_000, start=0.5, stop=1.5).samples.shape
    (16000,)
    """
    try:
        with AudioFile(path) as file:
            return file.read(max_rate=max_rate, channel=channel, start=start, stop=stop)
    except SpklibError as error:
        raise SpklibError(f"{path}: {error}") from None
