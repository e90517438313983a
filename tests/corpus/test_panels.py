"""Speaker folds are disjoint, and the training session rotates with the seed."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spklib import SpklibError, open_corpus
from spklib.corpus import MILDNER
from spklib.corpus.panels import draw_speaker_folds

PROTOCOL = replace(MILDNER, speakers=3, train_seconds=20, test_seconds=2, trials_per_speaker=4)


@pytest.fixture(scope="module")
def corpus():
    return open_corpus("demo:7")


def get_training_sessions(folds):
    return {
        utterance.speaker: {segment.recording.session for segment in utterance.segments}
        for fold in folds
        for utterance in fold.train
    }


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_draw_speaker_folds_is_disjoint_and_rotates_training_session(corpus, seed):
    folds = draw_speaker_folds(corpus, PROTOCOL, seed=seed)
    sessions = get_training_sessions(folds)
    assert [len(fold.train) for fold in folds] == [3, 3]
    assert len(sessions) == 6
    for fold in folds:
        assert fold.protocol.split == "cross-session"
        assert fold.to_dataframe().groupby(["speaker", "session"]).role.nunique().max() == 1
    next_sessions = get_training_sessions(draw_speaker_folds(corpus, PROTOCOL, seed=seed + 1))
    assert all(
        not sessions[speaker] & next_sessions[speaker]
        for speaker in set(sessions) & set(next_sessions)
    )


def test_draw_speaker_folds_maximizes_fold_count_and_covers_all_speakers(corpus):
    assert len(draw_speaker_folds(corpus, replace(PROTOCOL, speakers=2))) == 3
    sessions_by_seed = [
        get_training_sessions(draw_speaker_folds(corpus, PROTOCOL, seed=seed)) for seed in range(4)
    ]
    assert set().union(*sessions_by_seed) == set(corpus.speakers)


def test_draw_speaker_folds_returns_fold_count_or_raises(corpus):
    assert len(draw_speaker_folds(corpus, PROTOCOL, speakers=2)) == 1
    assert len(draw_speaker_folds(corpus, PROTOCOL, speakers=2, fold_count=2)) == 2
    with pytest.raises(SpklibError, match=r"2 fold\(s\) of 3 speakers; got panels=3"):
        draw_speaker_folds(corpus, PROTOCOL, fold_count=3)
