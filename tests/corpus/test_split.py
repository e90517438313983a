from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spklib._util import SpklibError
from spklib.corpus import MILDNER, ZHANG, Corpus, Recording, draw_split, open_corpus

from helpers import synthesize_speech


def make_corpus(speakers):
    """Make a corpus without audio from durations, nested by speaker, session and recording."""
    recordings = [
        Recording(
            name := f"{speaker}/{session}/{index}.wav",
            Path(name),
            str(speaker),
            str(session),
            sample_rate=16000,
            duration_seconds=seconds,
            speech_seconds=round(0.8 * seconds, 2),
            digest=name,
        )
        for speaker, sessions in enumerate(speakers)
        for session, durations in enumerate(sessions)
        for index, seconds in enumerate(durations)
    ]
    return Corpus("stub", "manifest", tuple(recordings))


DURATION_STRATEGY = st.integers(50, 4000).map(lambda centiseconds: centiseconds / 100)
SESSION_STRATEGY = st.lists(DURATION_STRATEGY, min_size=2, max_size=8)
SPEAKER_STRATEGY = st.lists(SESSION_STRATEGY, min_size=1, max_size=3).map(
    lambda sessions: [[15.0, 15.0], *sessions]
)


@settings(max_examples=100)
@given(
    st.lists(SPEAKER_STRATEGY, min_size=2, max_size=5),
    st.sampled_from([MILDNER, ZHANG]),
    st.integers(),
)
def test_draw_split_uses_disjoint_recordings_and_segments(speakers, protocol, seed):
    split = draw_split(make_corpus(speakers), protocol, seed=seed)
    table, fitted = split.to_dataframe(), split.protocol
    assert table.groupby("file").role.nunique().max() == 1
    for _, rows in table.sort_values("start").groupby("file"):
        assert all(first.stop <= second.start for first, second in pairwise(rows.itertuples()))
    seconds = (table.stop - table.start).groupby([table.role, table.number]).sum()
    np.testing.assert_allclose(seconds["train"], fitted.train_seconds, atol=1e-4)
    np.testing.assert_allclose(seconds["test"], fitted.test_seconds, atol=1e-4)
    if fitted.split == "cross-session":
        assert table.groupby(["speaker", "session"]).role.nunique().max() == 1
    if fitted.split == "same-session":
        assert table.groupby("speaker").session.nunique().max() == 1
    assert all(
        segment.recording.speaker == trial.speaker
        for trial in split.trials
        for segment in trial.segments
    )


def test_draw_split_keeps_protocol_sizes_and_is_determined_by_seed():
    corpus = make_corpus([[[10.0] * 25] * 2] * 110)
    mildner, zhang = draw_split(corpus, MILDNER), draw_split(corpus, ZHANG)
    assert "cross-session split: 26 speakers, 90 s of training, 400 trials of 10 s" in str(mildner)
    assert "same-session split: 100 speakers, 18 s of training, 300 trials of 5 s" in str(zhang)
    assert not mildner.messages | zhang.messages
    assert draw_split(corpus, MILDNER) == mildner != draw_split(corpus, MILDNER, seed=1)
    held_out_speakers = {recording.speaker for recording in zhang.held_out_recordings}
    assert not held_out_speakers & {utterance.speaker for utterance in zhang.train}


@pytest.mark.parametrize(
    ("durations", "expected_sizes"),
    [
        ([6.0] * 6, (9, 18, 5)),
        ([6.0] * 4, (3, 18, 5)),
        ([6.0] * 3, (3, 12, 5)),
        ([10, 3], (3, 10, 3)),
    ],
)
def test_draw_split_reduces_protocol_in_order_and_reports_it(durations, expected_sizes):
    split = draw_split(make_corpus([[durations]] * 3), ZHANG)
    fitted = split.protocol
    assert (len(split.trials), fitted.train_seconds, fitted.test_seconds) == expected_sizes
    assert fitted.split == "by-recording"
    assert split.messages["speakers"] == "Speakers: 3, not 100."
    assert ("train_seconds" in split.messages) == (expected_sizes[1] < 18)


@pytest.mark.parametrize(
    ("speakers", "sizes", "message"),
    [
        ([[[30, 30]]], {}, r"one speaker, 0 \(60.0 s"),
        ([[[30, 30]], [[4, 4]]], {}, r"Too little speech: 1 \(8.0 s"),
        ([[[30, 30]]] * 2, {"train_seconds": 50}, "can provide 50 s"),
        ([[[30, 30]]] * 2, {"speakers": 3}, "3 speakers are needed, and 2"),
        ([[[30, 30]]] * 2, {"trials": 99}, r"at most \d+ trials; got trials=99"),
        ([[[30, 30]]] * 2, {"split": "cross-session"}, "two sessions"),
        ([[[30, 30]]] * 2, {"test_seconds": -1}, "at least 0.5; got test_seconds=-1"),
    ],
)
def test_draw_split_rejects_unsatisfiable_sizes(speakers, sizes, message):
    with pytest.raises(SpklibError, match=message):
        draw_split(make_corpus(speakers), ZHANG, **sizes)


def test_draw_split_follows_recording_roles():
    corpus = make_corpus([[[20.0], [20.0]]] * 2)
    recordings = tuple(
        replace(recording, role=("test", "train")[int(recording.session)])
        for recording in corpus.recordings
    )
    for seed in range(4):
        table = draw_split(replace(corpus, recordings=recordings), ZHANG, seed=seed).to_dataframe()
        assert set(zip(table.role, table.session, strict=True)) == {("test", "0"), ("train", "1")}


def test_draw_split_uses_8khz_when_one_speaker_is_narrowband():
    corpus = make_corpus([[[20.0, 20.0]]] * 2)
    recordings = tuple(
        replace(recording, sample_rate=8000) if recording.speaker == "1" else recording
        for recording in corpus.recordings
    )
    split = draw_split(replace(corpus, recordings=recordings), ZHANG)
    assert split.sample_rate == 8000
    assert "8000 Hz" in split.messages["sample_rate"]


@pytest.mark.parametrize("protocol", [MILDNER, ZHANG])
def test_draw_split_excludes_timit_duplicates_and_sa_sentences_from_trials(write_audio, protocol):
    for speaker in ("FCJF0", "MCPM0"):
        for index, sentence in enumerate(["SA1", "SA2", "SI1", "SX2", "SX3", "SX4", "SX5"]):
            for suffix in (".WAV", ".WAV.wav"):
                root = write_audio(
                    f"TRAIN/DR1/{speaker}/{sentence}{suffix}", synthesize_speech(speaker, index)
                )
    for seed in range(3):
        table = draw_split(open_corpus(root), protocol, seed=seed).to_dataframe()
        roles = defaultdict(set)
        for file, role in zip(table.file, table.role, strict=True):
            roles[file.split(".")[0]].add(role)
        assert all(len(file_roles) == 1 for file_roles in roles.values())
        assert not table[table.role == "test"].file.str.contains("/SA").any()
