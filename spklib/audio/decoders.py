"""Decoding a file into blocks of samples, with libsndfile where it is exact, or else FFmpeg."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, lru_cache
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile

from spklib._util import Array, SpklibError

MAX_DURATION_SECONDS = 3 * 3600
MAX_CHANNELS = 64
MAX_SAMPLE_RATE = 384_000
MPEG_HEADER_PATTERN = rb"ID3|\xff[\xe0-\xff]"  # a tag, or the sync word of an MP3 or AAC frame

_BLOCK_SAMPLES = 1 << 17
_UNKNOWN_FRAMES = 1 << 62  # libsndfile's frame count is above this for a streamed FLAC file
_UNKNOWN_BYTES = 0x7F00_0000  # encoders that write to a pipe declare a size of about 2 or 4 GB
_CHUNK_SIZE_PATTERN = re.compile(r"^ *(?:data|SSND|Riff size) *: (\d+) \(should be (\d+)\)", re.M)
_PREROLL_SECONDS = 1.0  # decoded before a segment, since a lossy frame depends on earlier ones
_MAX_JITTER_SECONDS = 0.1  # a smaller timestamp offset is rounding or codec delay, not a gap
_ZERO_BASED_CONTAINERS = {"matroska", "mov"}  # others are played from their first timestamp
# FFmpeg estimates the timestamps of other containers from their packets.
_TIMESTAMPED_CONTAINERS = _ZERO_BASED_CONTAINERS | {"asf", "avi", "flv", "mpeg", "mpegts", "ogg"}
# FFmpeg may open these containers only: a playlist with an audio suffix would open other files.
_ALLOWED_CONTAINERS = (
    "wav,w64,flac,nistsphere,mp3,ogg,aiff,au,caf,mov,aac,matroska,amr,asf,"
    "avi,flv,mpeg,mpegts,ac3,eac3,wv,ape,tta"
)


def validate_audio_limits(sample_rate: int, channel_count: int, duration_seconds: float) -> None:
    """Raise SpklibError if the sample rate, channel count or duration exceeds its limit."""
    if not 0 < sample_rate <= MAX_SAMPLE_RATE:
        raise SpklibError(
            f"The sample rate must be from 1 to {MAX_SAMPLE_RATE} Hz; got {sample_rate} Hz."
        )
    if channel_count > MAX_CHANNELS:
        raise SpklibError(f"The file has {channel_count} channels; the limit is {MAX_CHANNELS}.")
    if duration_seconds > MAX_DURATION_SECONDS:
        raise SpklibError(
            f"The duration exceeds the limit of {MAX_DURATION_SECONDS // 3600} hours. "
            "Split the file."
        )


class Decoder(ExitStack):
    """A decoder for one file at `sample_rate` Hz, which holds its resources until it is closed.

    `warning` describes any recoverable defect.
    """

    sample_rate: int
    warning: str = ""

    def read_blocks(self, start: float, stop: float | None) -> Iterator[Array]:
        """Yield the samples from `start` to `stop` seconds, shape (n_samples, n_channels)."""
        raise NotImplementedError

    def _to_sample_range(self, start: float, stop: float | None) -> tuple[int, float]:
        stop_sample = math.inf if stop is None else round(stop * self.sample_rate)
        return round(start * self.sample_rate), stop_sample


class _LibsndfileDecoder(Decoder):
    def __init__(self, sound_file: soundfile.SoundFile) -> None:
        super().__init__()
        self.sound_file = self.enter_context(sound_file)
        self.sample_rate = sound_file.samplerate
        if match := _CHUNK_SIZE_PATTERN.search(sound_file.extra_info):  # libsndfile's header log
            declared_bytes, actual_bytes = map(int, match.groups())
            if actual_bytes < declared_bytes < _UNKNOWN_BYTES:
                percent = 100 * actual_bytes // declared_bytes
                self.warning = f"The file is truncated at {percent}% of its declared length."

    def read_blocks(self, start: float, stop: float | None) -> Iterator[Array]:
        file = self.sound_file
        validate_audio_limits(self.sample_rate, file.channels, file.frames / self.sample_rate)
        position, end = self._to_sample_range(start, stop)
        end = min(end, file.frames)
        try:
            if position < end and position != file.tell():
                file.seek(position)
            while position < end:
                block = file.read(
                    min(_BLOCK_SAMPLES, end - position), dtype="float32", always_2d=True
                )
                if not len(block):
                    self.warning = f"The file is truncated at {position / self.sample_rate:.1f} s."
                    return
                position += len(block)
                yield block
        except soundfile.LibsndfileError as error:
            raise SpklibError(f"The file is corrupt ({error.error_string}).") from None


@contextmanager
def _translate_ffmpeg_errors() -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise SpklibError(f"The file is not audio, or is corrupt ({error.strerror}).") from None


def _open_container(file: BinaryIO) -> Any:
    import av

    file.seek(0)
    return av.open(file, "r", options={"format_whitelist": _ALLOWED_CONTAINERS})


class _TrackDecoder(Decoder):
    """A decoder for one audio track, on the container's timeline: gaps are filled with silence."""

    def __init__(self, file: BinaryIO, track_index: int) -> None:
        super().__init__()
        self.file = file
        self.track_index = track_index
        self._reopen_container()
        self._validate_duration()
        frames = self._decode_frames()
        first_frame = next(frames, None)
        self.is_empty = first_frame is None
        self.pending_frames = chain([first_frame], frames)
        self.is_first_read = True
        self.sample_rate = (first_frame or self.stream).sample_rate
        self.layout = (first_frame or self.stream).layout
        self.format_name = self.container.format.name.split(",")[0]
        self.start_time = self._find_start_time((first_frame and first_frame.time) or 0.0)

    def _find_start_time(self, first_frame_time: float) -> float:
        """Return the timestamp, in seconds, that a player shows as 0."""
        start_time = (self.container.start_time or 0) / 1e6  # the minimum over all streams
        if self.format_name in _ZERO_BASED_CONTAINERS and start_time < MAX_DURATION_SECONDS:
            start_time = 0.0
        is_late = _MAX_JITTER_SECONDS < first_frame_time - start_time < MAX_DURATION_SECONDS
        if is_late and self.format_name in _TIMESTAMPED_CONTAINERS:
            return start_time
        return first_frame_time

    def _reopen_container(self) -> None:
        self.close()
        self.container: Any = self.enter_context(_open_container(self.file))
        self.stream = self.container.streams.audio[self.track_index]

    def _validate_duration(self) -> None:
        # The container's duration is only an estimate for some MP3 files.
        if (self.container.duration or 0) > MAX_DURATION_SECONDS * 1e6:
            ticks = sum(packet.duration or 0 for packet in self.container.demux(self.stream))
            validate_audio_limits(MAX_SAMPLE_RATE, 1, ticks * self.stream.time_base)
            self._reopen_container()

    def _decode_frames(self) -> Iterator[Any]:
        """Yield frames from the current position, skipping invalid packets as ffmpeg does."""
        import av

        for packet in self.container.demux(self.stream):
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                self.warning = "Packets that cannot be decoded were skipped."

    @cached_property
    def _all_frames(self) -> list[Any]:
        self._reopen_container()
        return list(self._decode_frames())

    def _seek_frames(self, start: float) -> tuple[Iterable[Any], float]:
        """Return frames that begin at or before `start`, and their start time in seconds."""
        is_first_read, self.is_first_read = self.is_first_read, False
        if is_first_read and start <= _PREROLL_SECONDS:
            return self.pending_frames, 0.0
        if self.stream.codec_context.name == "shorten":  # not seekable
            return self._all_frames, 0.0
        if start > _PREROLL_SECONDS:
            ticks = int((self.start_time + start - _PREROLL_SECONDS) / self.stream.time_base)
            self.container.seek(ticks, stream=self.stream)
            frames = self._decode_frames()
            first_frame = next(frames, None)
            if first_frame is None:
                return [], start
            if first_frame.time is not None and first_frame.time - self.start_time <= start:
                return chain([first_frame], frames), first_frame.time - self.start_time
        self._reopen_container()
        return self._decode_frames(), 0.0

    def _accumulate_gaps(self, frames: Iterable[Any], time: float) -> Iterator[tuple[float, Any]]:
        """Yield each frame with the total duration of the gaps between `time` and it, in seconds.

        A timestamp is corrupt, and ignored, if it exceeds the duration limit or the next timestamp.
        """
        total_gap = 0.0
        is_timestamped = self.format_name in _TIMESTAMPED_CONTAINERS
        padded_frames: Iterable[Any] = chain(frames, [None])
        for frame, next_frame in pairwise(padded_frames):
            if is_timestamped and frame.time is not None:
                frame_time = frame.time - self.start_time
                is_outlier = next_frame and (next_frame.time or math.inf) < frame.time
                if (
                    time + _MAX_JITTER_SECONDS < frame_time < MAX_DURATION_SECONDS
                    and not is_outlier
                ):
                    total_gap += frame_time - time
                    time = frame_time
            yield total_gap, frame
            time += frame.samples / frame.sample_rate

    def _convert_to_blocks(
        self, frames: Iterable[Any], time: float, block_size: int
    ) -> Iterator[Array]:
        """Yield float32 blocks from `time` seconds, at `self.sample_rate` and in `self.layout`."""
        import av

        def get_group_key(item: tuple[float, Any]) -> tuple[Any, ...]:
            total_gap, frame = item
            return total_gap, frame.sample_rate, frame.layout.name, frame.format.name

        filled_samples = 0
        for (total_gap, *_), group in groupby(self._accumulate_gaps(frames, time), get_group_key):
            while count := min(round(total_gap * self.sample_rate) - filled_samples, block_size):
                yield np.zeros((count, self.layout.nb_channels), np.float32)
                filled_samples += count
            resampler = av.AudioResampler(
                "flt", self.layout, self.sample_rate, frame_size=block_size
            )
            for _, frame in chain(group, [(total_gap, None)]):
                for block in resampler.resample(frame):
                    yield block.to_ndarray().reshape(block.samples, -1)

    def read_blocks(self, start: float, stop: float | None) -> Iterator[Array]:
        if self.is_empty:
            return
        begin, end = self._to_sample_range(start, stop)
        with _translate_ffmpeg_errors():
            frames, first_frame_time = self._seek_frames(start)
            position = round(first_frame_time * self.sample_rate)
            for block in self._convert_to_blocks(
                frames, first_frame_time, int(min(_BLOCK_SAMPLES, max(end - position, 0) + 1))
            ):
                samples = block[max(begin - position, 0) : int(min(end - position, len(block)))]
                if len(samples):
                    yield samples
                position += len(block)
                if position >= end:
                    return


class _FFmpegDecoder(Decoder):
    """A decoder whose channels are those of all audio tracks, in the container's order."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        with _translate_ffmpeg_errors(), ExitStack() as stack:
            self.tracks: list[_TrackDecoder] = []
            for index in self._find_decodable_tracks(file):
                # Each track needs its own file position.
                track_file = stack.enter_context(Path(file.name).open("rb", buffering=0))
                self.tracks.append(stack.enter_context(_TrackDecoder(track_file, index)))
            sample_rates = [track.sample_rate for track in self.tracks if not track.is_empty]
            if not sample_rates:
                raise SpklibError("The file has no samples, or its header declares none.")
            self.sample_rate = max(sample_rates)
            for track in self.tracks:
                track.sample_rate = self.sample_rate
            channel_count = sum(track.layout.nb_channels for track in self.tracks)
            validate_audio_limits(self.sample_rate, channel_count, 0)
            self.push(stack.pop_all())

    def _find_decodable_tracks(self, file: BinaryIO) -> list[int]:
        with _open_container(file) as container:
            streams = container.streams.audio
            if not streams:
                raise SpklibError("The file has no audio stream.")
            indices = [index for index, stream in enumerate(streams) if stream.codec_context]
            if not indices and container.format.name == "nistsphere":
                raise SpklibError("The file is mu-law shorten SPHERE. Convert it with sph2pipe.")
            if not indices:
                raise SpklibError("The file's codec has no decoder. Convert the file to WAV.")
            if len(indices) < len(streams):
                self.warning = "Audio tracks whose codec has no decoder were skipped."
        validate_audio_limits(MAX_SAMPLE_RATE, len(indices), 0)
        return indices

    def read_blocks(self, start: float, stop: float | None) -> Iterator[Array]:
        readers = [track.read_blocks(start, stop) for track in self.tracks]
        buffers = [np.zeros((0, track.layout.nb_channels), np.float32) for track in self.tracks]
        while True:
            buffers = [
                buffer if len(buffer) else next(reader, buffer)
                for buffer, reader in zip(buffers, readers, strict=True)
            ]
            for track in self.tracks:
                self.warning = track.warning or self.warning
            count = min(filter(None, map(len, buffers)), default=0)
            if not count:
                return
            yield np.hstack(
                [  # a track that has ended is padded with silence
                    buffer[:count]
                    if len(buffer)
                    else np.zeros((count, buffer.shape[1]), np.float32)
                    for buffer in buffers
                ]
            )
            buffers = [buffer[count:] for buffer in buffers]


@lru_cache(maxsize=256)  # a long file is opened once for each of its segments
def _is_continuous_single_track(path: str, stat_signature: tuple[int, int]) -> bool:
    """Return whether a file has at most one audio track, and no gap in its packets' timestamps."""
    import av

    with (
        suppress(av.FFmpegError),
        Path(path).open("rb") as file,
        _open_container(file) as container,
    ):
        if len(streams := container.streams.audio) != 1:
            return not streams
        max_jitter = _MAX_JITTER_SECONDS / streams[0].time_base
        packets = (packet for packet in container.demux(streams[0]) if packet.pts is not None)
        return all(
            second.pts - first.pts - (first.duration or 0) <= max_jitter
            for first, second in pairwise(packets)
        )
    return True


def open_decoder(file: BinaryIO) -> Decoder:
    """Return the decoder for an unbuffered binary file, chosen by its content.

    FFmpeg decodes MP3, since libsndfile only estimates its length, corrupts it when reading in
    blocks, and prints to the terminal. It also decodes Ogg with several tracks or timestamp gaps,
    which libsndfile ignores.
    """
    if not (header := file.read(3)):
        raise SpklibError("The file is empty.")
    if re.match(MPEG_HEADER_PATTERN, header):
        return _FFmpegDecoder(file)
    if header == b"Ogg":
        stat = os.fstat(file.fileno())
        if not _is_continuous_single_track(file.name, (stat.st_size, stat.st_mtime_ns)):
            return _FFmpegDecoder(file)
    file.seek(0)
    try:
        # libsndfile reads a file descriptor without the GIL, and closes it.
        sound_file = soundfile.SoundFile(os.dup(file.fileno()))
    except soundfile.LibsndfileError:
        return _FFmpegDecoder(file)
    if (
        0 < sound_file.frames < _UNKNOWN_FRAMES
        and sound_file.seekable()
        and "MPEG" not in sound_file.subtype
    ):
        return _LibsndfileDecoder(sound_file)
    sound_file.close()
    return _FFmpegDecoder(file)  # the header may declare no length although the file has samples
