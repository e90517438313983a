"""Each audio format is decoded correctly, or rejected with an error that gives the cause."""

import os
import re
import tracemalloc

import av
import numpy as np
import pytest
import scipy.io.wavfile
import scipy.signal
import soundfile

from spklib import audio
from spklib._util import SpklibError
from spklib.audio.discovery import classify_files, find_audio_files
from spklib.audio.io import AudioFile

from helpers import synthesize_speech, write_audio

LOSSY_FILE_NAMES = ("aac.m4a", "opus.opus", "opus.webm", "untagged.mp3", "sphere-ulaw.sph")


@pytest.fixture(scope="module")
def formats_directory(shared_data_directory):
    return shared_data_directory / "formats"


def compute_max_correlation(first, second):
    peak = scipy.signal.correlate(first, second).max()
    return peak / np.linalg.norm(first) / np.linalg.norm(second)


def test_read_returns_documented_sample_rate_for_each_format(formats_directory):
    sources_text = (formats_directory / "SOURCES.md").read_text()
    rows = re.findall(r"^\| (\S+/\S+) \|.*?\|.*?\| (\d+) Hz", sources_text, re.MULTILINE)
    assert len(rows) == 47
    for name, sample_rate in rows:
        result = audio.read(formats_directory / name)
        assert result.samples.any(), name
        # An Opus file declares both an input and a decoding sample rate.
        assert result.sample_rate == int(sample_rate) or name.endswith(".opus"), name


def test_read_matches_reference_for_each_encoding(formats_directory):
    reference = scipy.io.wavfile.read(formats_directory / "derived/reference.wav")[1] / 32768
    for path in sorted((formats_directory / "derived").iterdir()):
        samples = audio.read(path, max_rate=16000).samples
        if path.name in LOSSY_FILE_NAMES:
            assert compute_max_correlation(samples, reference) > 0.95, path.name
        else:
            length = 16000 if "half" in path.name else 32000
            np.testing.assert_array_equal(samples, reference[:length], path.name)


@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
def test_read_matches_scipy_for_unusual_bit_depths_and_channel_counts(formats_directory):
    for path in sorted((formats_directory / "scipy").glob("*.wav")):
        if "ulaw" in path.name:  # SciPy does not decode it
            continue
        data = scipy.io.wavfile.read(path)[1]
        scale = 1 if data.dtype.kind == "f" else 2.0 ** (8 * data.itemsize - 1)
        expected = (data / scale - (data.dtype.kind == "u")).reshape(len(data), -1).mean(axis=1)
        np.testing.assert_allclose(audio.read(path).samples, expected, atol=1e-6, err_msg=path.name)


def write_sphere(path, coding, payload):
    fields = ["channel_count -i 1", "sample_rate -i 16000", "sample_count -i 256"]
    fields += ["sample_n_bytes -i 2", "sample_byte_format -s2 01"]
    fields += [f"sample_coding -s{len(coding)} {coding}", "end_head", ""]
    path.write_bytes("\n".join(["NIST_1A", "   1024", *fields]).encode().ljust(1024) + payload)
    return path


def encode_shorten(samples):
    """Encode blocks of 256 samples as shorten version 2 does, with no prediction."""

    def encode_rice(value, bits):
        return "0" * (value >> bits) + "1" + (f"{value % (1 << bits):0{bits}b}" if bits else "")

    def encode_ulong(value):
        return encode_rice(value.bit_length(), 2) + encode_rice(value, value.bit_length())

    header = 5, 1, 256, 0, 0, 0  # 16-bit, mono, block size; no options
    stream = "".join(map(encode_ulong, header))
    for block in samples.reshape(-1, 256).tolist():
        stream += encode_rice(0, 2) + encode_rice(9, 3)
        stream += "".join(encode_rice(2 * x if x >= 0 else -2 * x - 1, 10) for x in block)
    stream += encode_rice(4, 2)
    stream += "0" * (-len(stream) % 32)
    return b"ajkg\x02" + int(stream, 2).to_bytes(len(stream) // 8)


def test_read_decodes_pcm_shorten_and_rejects_mu_law_shorten(tmp_path, rng):
    samples = rng.integers(-900, 900, 256 * 64)
    payload = encode_shorten(samples)
    pcm_path = write_sphere(tmp_path / "a.sph", "pcm,embedded-shorten-v2.00", payload)
    np.testing.assert_array_equal(audio.read(pcm_path).samples * 32768, samples)
    with pytest.raises(SpklibError, match="sph2pipe"):
        audio.read(write_sphere(tmp_path / "b.sph", "ulaw,embedded-shorten-v2.00", payload))


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b"shopping list\n" * 99, "not audio"), (b"#EXTM3U\na.wav\n", "not audio")],
)
def test_read_rejects_empty_and_non_audio_files(tmp_path, content, message):
    (tmp_path / "a.mp3").write_bytes(content)
    with pytest.raises(SpklibError, match=message):
        audio.read(tmp_path / "a.mp3")


def test_read_prefixes_path_to_audio_file_error(tmp_path):
    path = tmp_path / "a.wav"
    path.touch()
    with AudioFile(path) as file, pytest.raises(SpklibError, match=r"^The file is empty\.$"):
        file.read()
    with pytest.raises(SpklibError) as raised:
        audio.read(path)
    assert str(raised.value) == f"{path}: The file is empty."


def test_read_rejects_nan_samples_and_missing_file(tmp_path):
    soundfile.write(tmp_path / "a.wav", [0.1, np.nan] * 900, 16000, "FLOAT")
    with pytest.raises(SpklibError, match="NaN"):
        audio.read(tmp_path / "a.wav")
    with pytest.raises(SpklibError, match="cannot be opened"):
        audio.read(tmp_path / "b.wav")


def test_read_downmixes_or_selects_channel(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.tile([0.5, 0.25], (100, 1)), 16000)
    for channel, expected in [(None, 0.375), (1, 0.5), (2, 0.25)]:
        assert audio.read(tmp_path / "a.wav", channel=channel).samples[0] == expected
    with pytest.raises(SpklibError, match=r"from 1 to 2.*got channel=3"):
        audio.read(tmp_path / "a.wav", channel=3)


@pytest.mark.parametrize(
    ("shape", "sample_rate", "message"),
    [((10, 65), 8000, "65 channels"), (10, 400_000, "400000 Hz"), (110_000, 10, "3 hours")],
)
def test_read_rejects_file_that_exceeds_limit(tmp_path, shape, sample_rate, message):
    soundfile.write(tmp_path / "a.wav", np.zeros(shape), sample_rate)
    with pytest.raises(SpklibError, match=message):
        audio.read(tmp_path / "a.wav")


def test_read_peak_memory_is_bounded_by_resampled_size(tmp_path, rng):
    soundfile.write(tmp_path / "a.wav", rng.uniform(-1, 1, (48000 * 120, 2)), 48000)
    tracemalloc.start()
    samples = audio.read(tmp_path / "a.wav", max_rate=16000).samples
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(samples) == 16000 * 120
    assert peak_bytes < 2 * samples.nbytes


def read_speaker_channels(tmp_path, *channels, **options):
    path = write_audio(tmp_path / "a.wav", np.column_stack(channels))
    return audio.read(path, **options).speaker_channels


@pytest.mark.parametrize(("gain", "echo"), [(1, 0), (0.1, 0), (1, 0.2)])
def test_read_reports_speaker_channels_of_two_speaker_call(tmp_path, gain, echo):
    anna, ben = synthesize_speech("anna", 0), synthesize_speech("ben", 0)
    left, right = np.r_[anna, echo * ben], gain * np.r_[echo * anna, ben]
    assert read_speaker_channels(tmp_path, left, right) == (1, 2)
    assert read_speaker_channels(tmp_path, left, 0 * left, right) == (1, 3)
    assert read_speaker_channels(tmp_path, left, right, channel=2) == ()


def test_read_reports_no_speaker_channels_for_single_speaker(tmp_path, rng):
    anna = synthesize_speech("anna", 0, 1)
    rir = 0.03 * rng.standard_normal(4000) * np.exp(-np.arange(4000) / 800)
    reverberant = scipy.signal.fftconvolve(anna, np.r_[np.zeros(150), rir])[: len(anna)]
    white_noise = 0.01 * rng.standard_normal(len(anna))
    for other in (anna, -anna, 0 * anna, reverberant, white_noise):
        assert read_speaker_channels(tmp_path, anna, other) == ()


def encode_tracks(
    path,
    container,
    codec,
    *tracks,
    sample_rate=16000,
    default_index=0,
    muxer_options=None,
    **options,
):
    """Write mono tracks with FFmpeg."""
    with av.open(str(path), "w", format=container, options=muxer_options) as file:
        streams = [
            file.add_stream(codec, sample_rate, layout="mono", options=options) for _ in tracks
        ]
        streams[default_index].disposition = av.stream.Disposition.default.value
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
            frame.sample_rate = sample_rate
            frame.pts = 0
            file.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def test_find_audio_files_and_read_ignore_macos_metadata(tmp_path):
    for name in ("a.mp3", "B.Mp3", "__MACOSX/a.mp3"):
        write_audio(tmp_path / name, synthesize_speech("anna", 0)[:32000])
    (tmp_path / "._a.mp3").write_bytes(b"\0\5\x16\7\0\2\0\0Mac OS X".ljust(4096, b"\0"))
    assert {path.name for path in find_audio_files(tmp_path)} == {"a.mp3", "B.Mp3"}
    assert len(audio.read(tmp_path / "a.mp3").samples) == 32000


@pytest.mark.parametrize(
    ("name", "container", "codec"),
    [
        ("a.qta", "mov", "aac"),
        ("a.m4a", "ipod", "aac"),
        ("a.weba", "webm", "libopus"),
        ("a.mkv", "matroska", "flac"),
        ("a.ts", "mpegts", "aac"),
        ("a.2027", "mp3", "mp3"),
        ("no extension", "wav", "pcm_s24le"),
    ],
)
def test_classify_files_and_read_detect_format_from_content(tmp_path, name, container, codec):
    anna = synthesize_speech("anna", 0)
    path = encode_tracks(tmp_path / name, container, codec, anna)
    (tmp_path / "a.txt").write_text("words")
    (tmp_path / "a.log").write_text("words", "utf-16")  # its BOM matches the MP3 sync word
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic".ljust(99, b"\0"))
    assert classify_files(tmp_path) == ([path], {".txt": 1, ".log": 1, ".heic": 1})
    samples = audio.read(path, max_rate=16000).samples
    assert compute_max_correlation(samples, anna) > 0.9
    segment = audio.read(path, max_rate=16000, start=2, stop=3).samples
    assert len(segment) == 16000
    assert compute_max_correlation(segment, samples[32000:48000]) > 0.98


@pytest.mark.parametrize(
    "options",
    [
        {"muxer_options": {"write_xing": "0"}, "flags": "+qscale", "global_quality": "472"},
        {"b": "24k"},
    ],
    ids=["VBR without Xing header", "low bitrate"],
)
def test_read_mp3_matches_ffmpeg_and_prints_nothing(tmp_path, capfd, rng, options):
    signal = np.r_[rng.uniform(-0.5, 0.5, 8000), synthesize_speech("anna", *range(5))]
    path = encode_tracks(tmp_path / "a.mp3", "mp3", "mp3", signal, **options)
    with av.open(str(path)) as file:
        expected = np.concatenate([frame.to_ndarray()[0] for frame in file.decode()])
    np.testing.assert_array_equal(audio.read(path).samples, expected)
    assert len(expected) >= len(signal)
    assert capfd.readouterr() == ("", "")


def test_read_resamples_aac_stream_with_changing_sample_rate(tmp_path):
    ben = synthesize_speech("ben", 0)
    first = encode_tracks(tmp_path / "1.aac", "adts", "aac", synthesize_speech("anna", 0))
    upsampled = scipy.signal.resample_poly(ben, 2, 1)
    second = encode_tracks(tmp_path / "2.aac", "adts", "aac", upsampled, sample_rate=32000)
    (tmp_path / "both.aac").write_bytes(first.read_bytes() + second.read_bytes())
    result = audio.read(tmp_path / "both.aac")
    assert result.sample_rate == 16000
    assert compute_max_correlation(result.samples[len(audio.read(first).samples) :], ben) > 0.9


@pytest.mark.parametrize("default_index", [0, 1])
def test_read_treats_tracks_as_channels(tmp_path, default_index):
    anna, ben = synthesize_speech("anna", 0), synthesize_speech("ben", 0)
    tracks = anna, np.r_[0 * anna, ben]
    path = encode_tracks(
        tmp_path / "a.mkv", "matroska", "flac", *tracks, default_index=default_index
    )
    assert audio.read(path).speaker_channels == (1, 2)
    for channel, expected in [(1, np.r_[anna, 0 * ben]), (2, tracks[1])]:
        np.testing.assert_allclose(audio.read(path, channel=channel).samples, expected, atol=1e-4)


@pytest.mark.parametrize(("container", "codec"), [("matroska", "flac"), ("ogg", "libopus")])
def test_read_ignores_idle_first_track(tmp_path, container, codec):
    anna = synthesize_speech("anna", 0)
    path = encode_tracks(tmp_path / "a", container, codec, 0 * anna, anna)
    result = audio.read(path, max_rate=16000)
    assert result.speaker_channels == ()
    assert compute_max_correlation(result.samples, anna) > 0.9


@pytest.mark.parametrize("container", ["WAV", "AIFF", "RF64"])
def test_read_returns_warning_for_truncated_file(tmp_path, container):
    path = tmp_path / "a.wav"
    soundfile.write(path, synthesize_speech("anna", 0)[:32000], 16000, format=container)
    assert not audio.read(path).warning
    os.truncate(path, path.stat().st_size - 32000)
    result = audio.read(path)
    assert len(result.samples) == 16000
    assert result.warning == "The file is truncated at 50% of its declared length."


@pytest.mark.parametrize("size", [0, 0xFFFF_FFFF])
def test_read_returns_all_samples_of_wav_with_unknown_size(tmp_path, size):
    soundfile.write(tmp_path / "a.wav", synthesize_speech("anna", 0)[:32000], 16000)
    content = bytearray((tmp_path / "a.wav").read_bytes())
    content[4:8] = content[40:44] = size.to_bytes(4, "little")
    (tmp_path / "a.wav").write_bytes(content)
    result = audio.read(tmp_path / "a.wav")
    assert (len(result.samples), result.warning) == (32000, "")


def test_read_decodes_sphere_with_wav_suffix_and_8_bit_wav(tmp_path, rng):
    samples = rng.integers(-100, 100, 256) * 256
    sphere_path = write_sphere(tmp_path / "SA1.WAV", "pcm", samples.astype("<i2").tobytes())
    scipy.io.wavfile.write(tmp_path / "a.wav", 8000, (samples // 256 + 128).astype(np.uint8))
    for path in (sphere_path, tmp_path / "a.wav"):
        np.testing.assert_array_equal(audio.read(path).samples * 32768, samples)


def test_audio_file_reads_segments_of_unseekable_format_in_any_order(tmp_path, rng):
    samples = rng.integers(-900, 900, 256 * 200)
    path = write_sphere(tmp_path / "a.sph", "pcm,embedded-shorten-v2.00", encode_shorten(samples))
    with AudioFile(path) as file:
        for start in (2, 0, 1):
            segment = file.read(start=start, stop=start + 1).samples * 32768
            np.testing.assert_array_equal(segment, samples[16000 * start :][:16000])
