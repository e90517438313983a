"""Multi-speaker detection, diarization and user-defined thresholds in `identify`."""

import json
import tracemalloc
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from spklib import SpklibError, audio, enroll, identify, save_model, waveform, workers
from spklib.audio import spool
from spklib.recognition.diarization import Diarizer, list_active_speakers, viterbi_decode
from spklib.recognition.windows import DetectedSpeech

from helpers import synthesize_speech, write_audio

SAMPLE_RATE = 16000
SPEAKERS = ("anna", "ben", "cleo", "dan")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("corpus")
    for speaker in SPEAKERS:
        write_audio(directory / speaker / "speech.wav", synthesize_speech(speaker, *range(5)))
    model = enroll(directory)  # its default threshold rejects short turns of synthetic speakers
    model = replace(model, parameters=model.parameters | {"threshold": np.array(4.0)})
    return {"noise-matched": model, "mfcc24": enroll(directory, "mfcc24")}


def get_speakers_at(result, seconds):
    return [turn.speaker for turn in result.turns if turn.start <= seconds < turn.end]


@given(arrays(float, (5, 3), elements=st.integers(-9, 9)), st.integers(0, 9))
def test_viterbi_decode_matches_exhaustive_search(scores, change_penalty):
    def compute_path_score(path):
        return scores[range(5), path].sum() - change_penalty * np.count_nonzero(np.diff(path))

    assert compute_path_score(viterbi_decode(scores, change_penalty)) == max(
        map(compute_path_score, product(range(3), repeat=5))
    )


@given(st.integers(4000, 500_000), st.booleans())
def test_make_windows_covers_speech_with_bounded_window_length(sample_count, overlap):
    intervals = np.array([[0, sample_count]])
    windows = DetectedSpeech(np.empty(sample_count), intervals, 8000).make_windows(5, overlap)
    assert (windows[0, 0], windows[-1, 1]) == (0, sample_count)
    assert all(previous[0] < current[0] <= previous[1] for previous, current in pairwise(windows))
    assert min(sample_count, 3.75 * 8000) - 1 <= np.ptp(windows, axis=1).min() <= 7.5 * 8000


@pytest.mark.parametrize(
    ("system", "threshold", "expected_known"),
    [
        ("noise-matched", None, [False, True]),
        ("mfcc24", None, [None, None]),
        ("mfcc24", -1e9, [False, True]),  # every score passes, so only `several` can reject
    ],
)
def test_identify_sets_several_only_for_multi_speaker_recording(
    models, system, threshold, expected_known, tmp_path
):
    meeting = np.r_[synthesize_speech("ben", 6, 7, 8), synthesize_speech("anna", 6, 7, 8, 9, 10)]
    files = [
        write_audio(tmp_path / "a.wav", meeting),
        write_audio(tmp_path / "b.wav", synthesize_speech("ben", *range(6, 14))),
    ]
    meeting_result, monologue_result = identify(models[system], files, threshold=threshold)
    assert meeting_result.several == ("anna", "ben")
    assert "several speakers (anna, ben)" in str(meeting_result)
    assert (monologue_result.speaker, monologue_result.several, monologue_result.turns) == (
        "ben",
        (),
        (),
    )
    assert [meeting_result.known, monologue_result.known] == expected_known


@pytest.mark.parametrize("system", ["noise-matched", "mfcc24"])
@pytest.mark.parametrize("sample_rate", [16000, 44100])
def test_identify_returns_turn_times_relative_to_file(models, system, sample_rate, rng, tmp_path):
    parts = [
        (None, np.zeros(7 * SAMPLE_RATE)),
        ("cleo", synthesize_speech("cleo", 6, 7)),
        ("dan", synthesize_speech("dan", 6, 7)),
        (None, rng.normal(0, 0.001, 9 * SAMPLE_RATE)),
        ("dan", synthesize_speech("dan", 8)),
        (None, np.zeros(5 * SAMPLE_RATE)),
        ("anna", synthesize_speech("anna", 6, 7)),
    ]
    signal = waveform.resample(
        np.concatenate([part for _, part in parts]), SAMPLE_RATE, sample_rate
    )
    (result,) = identify(
        models[system], write_audio(tmp_path / "a.wav", signal, sample_rate), timeline=True
    )
    boundaries = np.cumsum([0, *(len(part) / SAMPLE_RATE for _, part in parts)])
    for (speaker, _), (start, end) in zip(parts, pairwise(boundaries), strict=True):
        for time in (start + 1.5, end - 1.5):
            assert get_speakers_at(result, time) == [speaker] * bool(speaker)


def test_identify_labels_real_nontarget_turns_as_none(small_librispeech_corpus, tmp_path):
    signals = {}
    for speaker, recordings in list(small_librispeech_corpus.speakers.items())[:5]:
        session = recordings[0].session
        paths = [recording.source for recording in recordings if recording.session == session]
        signals[speaker] = np.concatenate([audio.read(path).samples for path in paths])
    for speaker in list(signals)[:4]:
        write_audio(
            tmp_path / "corpus" / speaker / "speech.wav", signals[speaker][: 20 * SAMPLE_RATE]
        )
    turn_signals = [signal[-9 * SAMPLE_RATE :] for signal in signals.values()]
    meeting = write_audio(tmp_path / "a.wav", np.concatenate(turn_signals))
    (result,) = identify(enroll(tmp_path / "corpus"), meeting, timeline=True)
    expected_speakers = np.repeat([*list(signals)[:4], None], 9)
    predicted_labels = [get_speakers_at(result, second + 0.5) for second in range(45)]
    pairs = zip(predicted_labels, expected_speakers, strict=True)
    assert np.mean([labels == [speaker] for labels, speaker in pairs if labels]) > 0.8


def decode_speakers(model, turns, timeline):
    """Diarize (seconds, scores) turns. A window has the mean scores of the turns that it covers."""
    scores = np.repeat([row for _, row in turns], [round(100 * time) for time, _ in turns], axis=0)
    intervals = np.array([[0, len(scores)]])
    speech = DetectedSpeech(np.empty(len(scores)), intervals, 100)

    def score_windows(windows):
        return np.reshape([scores[start:stop].mean(axis=0) for start, stop in windows], (-1, 4))

    long_scores = score_windows(speech.make_windows(5, overlap=False))
    turns = Diarizer(speech, model, score_windows).find_turns(long_scores, exhaustive=timeline)
    return set(list_active_speakers(turns))


@pytest.mark.parametrize("timeline", [False, True])
@pytest.mark.parametrize(
    ("seconds", "score", "is_reported"),
    [(3, -8, True), (10, -2, True), (1, -8, False), (3, -1, False), (10, 0.5, False)],
)
def test_find_turns_reports_nontarget_only_if_long_and_low_enough(
    models, seconds, score, is_reported, timeline
):
    turns = [(15, [14, -8, -8, -8]), (seconds, [score] * 4), (15, [-8, 14, -8, -8])]
    expected_speakers = {"anna", "ben", None} if is_reported else {"anna", "ben"}
    assert decode_speakers(models["noise-matched"], turns, timeline) == expected_speakers


@given(st.floats(0, 30))
def test_find_turns_detects_3_seconds_of_nontarget_at_any_offset(models, offset_seconds):
    target_scores = [14, -8, -8, -8]
    turns = [(offset_seconds, target_scores), (3, [-8] * 4), (30 - offset_seconds, target_scores)]
    assert decode_speakers(models["noise-matched"], turns, timeline=False) == {"anna", None}


@pytest.mark.parametrize("timeline", [False, True])
@pytest.mark.parametrize(("score", "expected_speakers"), [(4.5, {"anna"}), (9, {"anna", None})])
def test_find_turns_judges_nontarget_relative_to_dominant_speaker(
    models, score, expected_speakers, timeline
):
    turns = [(30, [score, -8, -8, -8]), (4, [-1, -8, -8, -8])]
    assert decode_speakers(models["noise-matched"], turns, timeline) == expected_speakers


@pytest.mark.parametrize("offset_seconds", [13.5, 15, 30])
def test_identify_detects_3_seconds_of_second_speaker_in_33(models, offset_seconds, tmp_path):
    first = synthesize_speech("anna", *range(6, 15))[: 30 * SAMPLE_RATE]
    second = synthesize_speech("ben", 6)[: 3 * SAMPLE_RATE]
    signal = np.insert(first, round(offset_seconds * SAMPLE_RATE), second)
    (result,) = identify(models["noise-matched"], write_audio(tmp_path / "a.wav", signal))
    assert result.several == ("anna", "ben")


@pytest.mark.parametrize("timeline", [False, True])
def test_identify_reports_no_nontarget_in_meeting_with_overlap(models, timeline, tmp_path):
    signal = np.zeros(SAMPLE_RATE)
    for index, speaker in enumerate(SPEAKERS * 2):
        turn = synthesize_speech(speaker, 6 + index)
        signal = np.pad(signal, (0, len(turn) - SAMPLE_RATE))  # an overlap of 1 s
        signal[-len(turn) :] += turn / 2
    path = write_audio(tmp_path / "a.wav", signal)
    assert set(identify(models["noise-matched"], path, timeline=timeline)[0].several) == {*SPEAKERS}


def test_identify_command_applies_timeline_and_threshold_options(models, run_cli, tmp_path):
    save_model(models["noise-matched"], tmp_path / "model")
    clip = write_audio(
        tmp_path / "a.wav",
        np.r_[synthesize_speech("ben", 6, 7), synthesize_speech("anna", 6, 7, 8)],
    )

    def run_identify(*options):
        return json.loads(run_cli("identify", tmp_path / "model", clip, "--json", *options).out)[0]

    assert "turns" not in run_identify()
    turns = run_identify("--timeline")["turns"]
    assert [list(turn) for turn in turns] == [["start", "end", "speaker"]] * 2
    assert [turn["speaker"] for turn in turns] == ["ben", "anna"]
    assert [turn["speaker"] for turn in run_identify("--timeline", "--threshold=99")["turns"]] == [
        None
    ]
    lines = run_cli("identify", tmp_path / "model", clip, "--timeline").out.splitlines()
    assert [line.split()[-1] for line in lines[1:]] == ["ben", "anna"]


@pytest.mark.parametrize("system", ["noise-matched", "mfcc24"])
def test_identify_applies_threshold_to_open_and_closed_set_systems(models, system, tmp_path):
    clip = write_audio(tmp_path / "a.wav", synthesize_speech("ben", 6))
    _, top_score = identify(models[system], clip)[0].ranking[0]
    assert identify(models[system], clip, threshold=top_score - 0.01)[0].known is True
    assert identify(models[system], clip, threshold=top_score + 0.01)[0].known is False


@pytest.mark.parametrize("threshold", [float("nan"), float("inf"), "0.5", True])
def test_identify_raises_for_invalid_threshold(models, threshold):
    with pytest.raises(SpklibError, match="finite number"):
        identify(models["mfcc24"], "a.wav", threshold=threshold)


@pytest.mark.parametrize(("sample_rate", "channel_count"), [(16000, 1), (8000, 2)])
def test_identify_memory_does_not_grow_with_duration(
    sample_rate, channel_count, monkeypatch, tmp_path
):
    monkeypatch.setattr(spool, "_MAX_MEMORY_BYTES", 1)
    monkeypatch.setattr(waveform, "BLOCK_SAMPLES", 1 << 15)
    for speaker in SPEAKERS[:2]:
        write_audio(tmp_path / "corpus" / speaker / "a.wav", synthesize_speech(speaker, 0, 1, 2))
    model = enroll(tmp_path / "corpus", "mfcc24", rate=sample_rate)
    anna, ben = (synthesize_speech(speaker, 6, 7) for speaker in SPEAKERS[:2])
    call = np.c_[np.r_[anna, ben / 30], np.r_[anna / 30, ben]]
    signal = waveform.resample(call if channel_count == 2 else call.sum(axis=1), 16000, sample_rate)

    def measure_peak_bytes(repeat_count):
        path = write_audio(tmp_path / "a.wav", np.concatenate([signal] * repeat_count), sample_rate)
        tracemalloc.start()
        try:
            with workers(jobs=1):
                results = identify(model, path, timeline=True)
            assert [len(result.turns) >= repeat_count for result in results] == [
                True
            ] * channel_count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_bytes(1)  # loads the kernels
    # One copy of the additional samples, as float32, would take 4 bytes for each.
    assert measure_peak_bytes(9) - measure_peak_bytes(3) < 6 * len(signal)
