"""Times in a container are those that a player shows."""

import av
import numpy as np
import pytest

from spklib import audio, enroll, identify

from helpers import synthesize_speech, write_audio

SAMPLE_RATE = 16000


def encode_segments(path, codec, segments_by_start):
    """Write one track with each signal at its start time in seconds."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, SAMPLE_RATE, layout="mono")
        for start, samples in segments_by_start.items():
            for offset in range(0, len(samples), 320):
                block = samples[None, offset : offset + 320].astype(np.float32)
                frame = av.AudioFrame.from_ndarray(block, "flt", "mono")
                frame.sample_rate = SAMPLE_RATE
                frame.pts = start * SAMPLE_RATE + offset
                file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


@pytest.mark.parametrize("first_start", [0, 3])
def test_read_fills_gaps_and_late_start_with_silence(tmp_path, rng, first_start):
    signal = rng.uniform(-0.5, 0.5, 2 * SAMPLE_RATE)
    path = encode_segments(tmp_path / "a.mkv", "pcm_f32le", {first_start: signal, 20: signal})
    expected = np.zeros((22, SAMPLE_RATE), np.float32)
    expected[first_start : first_start + 2] = expected[20:] = signal.reshape(2, -1)
    np.testing.assert_array_equal(audio.read(path).samples, expected.ravel())
    for start, stop in [(0, 4), (2, 5), (10, 12), (19, 21), (21, 22)]:
        samples = audio.read(path, start=start, stop=stop).samples
        np.testing.assert_array_equal(samples, expected[start:stop].ravel())


@pytest.mark.parametrize(
    ("name", "codec", "start"),
    [
        ("a.mp3", "mp3", 0),
        ("a.m4a", "aac", 0),
        ("a.mkv", "aac", 0),
        ("a.webm", "libopus", 0),
        ("a.ts", "aac", 600),
    ],
)
def test_read_adds_no_silence_to_continuous_audio(tmp_path, name, codec, start):
    path = encode_segments(tmp_path / name, codec, {start: synthesize_speech("anna", 0)})
    with av.open(str(path)) as file:
        expected = np.concatenate([frame.to_ndarray()[0] for frame in file.decode()])
    np.testing.assert_array_equal(audio.read(path).samples, expected)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.opus", "libopus"), ("a.m4a", "aac"), ("a.ts", "aac")]
)
def test_read_duration_includes_gap_in_lossy_formats(tmp_path, name, codec):
    signal = synthesize_speech("anna", 0)[: 2 * SAMPLE_RATE]
    result = audio.read(encode_segments(tmp_path / name, codec, {0: signal, 20: signal}))
    assert len(result.samples) / result.sample_rate == pytest.approx(22, abs=0.15)
    assert not result.warning


def test_read_ignores_timestamp_beyond_duration_limit(tmp_path):
    signal = np.full(SAMPLE_RATE, 0.5)
    path = encode_segments(tmp_path / "a.mkv", "pcm_f32le", {0: signal, 10**7: signal})
    np.testing.assert_array_equal(audio.read(path).samples, np.r_[signal, signal])


def test_identify_timeline_includes_timestamp_gap(tmp_path):
    for speaker in ("anna", "ben"):
        write_audio(tmp_path / "corpus" / speaker / "a.wav", synthesize_speech(speaker, *range(5)))
    segments = {0: synthesize_speech("anna", 5, 6), 30: synthesize_speech("ben", 5, 6)}
    path = encode_segments(tmp_path / "a.webm", "libopus", segments)
    (result,) = identify(enroll(tmp_path / "corpus", "mfcc24"), [path], timeline=True)
    assert result.turns[-1].speaker == "ben"
    assert result.turns[-1].end == pytest.approx(30 + len(segments[30]) / SAMPLE_RATE, abs=1)
