"""Recordings: analyzing an entry's audio during a scan, and loading it for an experiment."""

import threading
from contextlib import nullcontext
from dataclasses import dataclass, field, fields
from pathlib import Path

import cachetools
import numpy as np

from spklib import waveform
from spklib._util import Array, SpklibError, compute_array_digest
from spklib._util.cache import lru_cache_arrays
from spklib.audio.bandwidth import estimate_sample_rate_from_energy
from spklib.audio.io import Audio, AudioFile
from spklib.corpus.listing import AudioSource, Entry
from spklib.corpus.synthetic import SyntheticUtterance

TimeInterval = tuple[float, float]  # start and stop, in seconds

# MP3 has no seek index, and shorten SPHERE can only be decoded from its start. In both, a segment's
# samples are independent of earlier reads. In AAC they are not, so results would depend on order.
_SLOW_SEEK_SUFFIXES = (".mp3", ".sph", ".wv1", ".wv2")
_MAX_OPEN_FILES = 4  # per thread


@dataclass(frozen=True, kw_only=True)
class Recording(Entry):
    """An audio file, or a segment of one, with its labels and the results of its analysis.

    Attributes
    ----------
    name : str
        The path relative to the corpus, with forward slashes. A segment's name includes its times,
        as in `a.wav#t=2,4.5`.
    source : Path or SyntheticUtterance
        The audio file, or the generator of a synthetic signal.
    speaker : str
        The speaker label.
    session : str
        The session label, or empty.
    role : {"train", "test", ""}
        The partition, if the corpus assigns one.
    channel : int or None
        The 1-based channel. None downmixes all channels.
    start : float
        The start of the segment in the file, in seconds.
    stop : float or None
        The end of the segment in the file, in seconds. None is the end of the file.
    sample_rate : int
        The effective sample rate in Hz: at most 16000, and 8000 for upsampled narrowband audio.
    duration_seconds : float
        The duration without digital silence and `omitted_intervals`.
    speech_seconds : float
        The part of `duration_seconds` that the energy-based VAD classifies as speech.
    digest : str
        A hash of the samples.
    omitted_intervals : tuple of (float, float)
        Intervals, in seconds from `start`, that another recording duplicates. They are never used.
    warning : str
        A recoverable defect of the file, such as truncation. Empty if there is none.
    stat_signature : tuple of int
        The size and timestamps of the file when it was scanned.
    """

    sample_rate: int
    duration_seconds: float
    speech_seconds: float
    digest: str
    omitted_intervals: tuple[TimeInterval, ...] = ()
    warning: str = ""
    stat_signature: tuple[int, ...] = field(default=(), compare=False, repr=False)

    def get_duration(self, remove_silence: bool) -> float:
        """Return the duration that is available to an experiment.

        Parameters
        ----------
        remove_silence : bool
            Whether the experiment removes non-speech frames.

        Returns
        -------
        float
            `speech_seconds` if `remove_silence` is true, and otherwise `duration_seconds`.
        """
        return self.speech_seconds if remove_silence else self.duration_seconds


def get_stat_signature(source: AudioSource) -> tuple[int, ...]:
    """Return a file's size, mtime and ctime, or an empty tuple if `source` has none."""
    if not isinstance(source, Path):
        return ()
    try:
        stat = source.stat()
    except OSError, ValueError:
        return ()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


class _AutoClosingAudioFile(AudioFile):
    def __del__(self) -> None:
        self.close()


class _OpenFiles(threading.local):
    """Each thread's most recently read files, for formats that are slow to open and seek."""

    def __init__(self) -> None:
        self.files: cachetools.LRUCache[object, AudioFile] = cachetools.LRUCache(_MAX_OPEN_FILES)

    def get_file(self, path: Path) -> AudioFile:
        """Return the open file for `path`, reopening it if it has been modified."""
        key = path, get_stat_signature(path)
        return self.files.setdefault(key, _AutoClosingAudioFile(path))  # it opens on the first read


_open_files = _OpenFiles()


def read_entry_audio(entry: Entry, file: AudioFile | None = None) -> Audio:
    """Return the untrimmed, unnormalized audio of `entry`, at no more than 16 kHz.

    `file` is the entry's source, if the caller keeps it open to read several segments.
    """
    source, max_rate = entry.source, waveform.WIDEBAND_SAMPLE_RATE
    if isinstance(source, SyntheticUtterance):
        stop = None if entry.stop is None else round(entry.stop * max_rate)
        return Audio(source.synthesize_signal()[round(entry.start * max_rate) : stop], max_rate)
    if not file and entry.is_segment and source.suffix.lower() in _SLOW_SEEK_SUFFIXES:
        file = _open_files.get_file(source)
    with nullcontext(file) if file else AudioFile(source) as open_file:
        return open_file.read(
            max_rate=max_rate, channel=entry.channel, start=entry.start, stop=entry.stop
        )


def _remove_intervals(audio: Audio, intervals: tuple[TimeInterval, ...]) -> Array:
    if not intervals:
        return audio.samples
    boundaries = np.round(np.ravel(intervals) * audio.sample_rate).astype(int)
    return np.concatenate(np.split(audio.samples, boundaries)[::2])


def analyze_recording(
    entry: Entry, audio: Audio, omitted_intervals: tuple[TimeInterval, ...] = ()
) -> Recording:
    """Return the `Recording` for `entry` and its `audio`, or raise SpklibError if it is invalid."""
    if audio.speaker_channels:
        raise SpklibError(
            f"Channels {' and '.join(map(str, audio.speaker_channels))} contain different "
            f"speakers. Select the channel for speaker={entry.speaker!r} in a manifest with the "
            "columns path, speaker and channel."
        )
    sample_rate = audio.sample_rate
    samples = waveform.trim_recording(_remove_intervals(audio, omitted_intervals), sample_rate)[:]
    signal = waveform.normalize_rms(samples)
    speech_frame_count = int(waveform.detect_speech_frames(signal, sample_rate).sum())
    speech_sample_count = speech_frame_count * round(waveform.FRAME_SECONDS * sample_rate)
    return Recording(
        **{attribute.name: getattr(entry, attribute.name) for attribute in fields(Entry)},
        sample_rate=estimate_sample_rate_from_energy(signal, sample_rate),
        duration_seconds=len(signal) * 100 // sample_rate / 100,
        speech_seconds=speech_sample_count * 100 // sample_rate / 100,
        digest=compute_array_digest(samples),
        omitted_intervals=omitted_intervals,
        warning=audio.warning,
        stat_signature=get_stat_signature(entry.source),
    )


def _is_unchanged(recording: Recording, samples: Array, sample_rate: int) -> bool:
    """Return whether `samples` match the scan, allowing for rounding differences between CPUs."""
    is_same_file = get_stat_signature(recording.source) == recording.stat_signature
    duration_error = abs(len(samples) / sample_rate - recording.duration_seconds)
    if is_same_file and duration_error < waveform.MIN_DURATION_SECONDS:
        return True
    return compute_array_digest(samples) == recording.digest


@lru_cache_arrays(megabytes=720)  # a file of the maximum duration, at 16 kHz
def load_recording(recording: Recording, sample_rate: int, remove_silence: bool = False) -> Array:
    """Return a recording's samples at `sample_rate` Hz, read-only, with zero mean and unit RMS.

    Examples
    --------
    >>> from spklib.corpus import open_corpus
    >>> signal = load_recording(open_corpus("demo:3").recordings[0], 16_000)
    >>> round(float(signal.std()), 3)
    1.0
    """
    try:
        audio = read_entry_audio(recording)
        samples = _remove_intervals(audio, recording.omitted_intervals)
        samples = waveform.trim_recording(samples, audio.sample_rate)[:]
        if not _is_unchanged(recording, samples, audio.sample_rate):
            raise SpklibError("The file has changed since the scan. Open the corpus again.")
    except SpklibError as error:
        raise SpklibError(f"{recording.name}: {error}") from None
    signal = waveform.normalize_rms(samples)
    if remove_silence:
        signal = waveform.normalize_rms(waveform.remove_silence(signal, audio.sample_rate))
    signal = waveform.resample(signal, audio.sample_rate, sample_rate)
    signal.flags.writeable = False
    return signal
