"""Speaker folds ("panels"): speaker-disjoint splits of a corpus that is larger than a protocol.

In a cross-session split, a speaker's trials are nearly all correct or nearly all incorrect,
depending on the training session. One fold therefore cannot resolve a difference of one or two
percentage points. More speakers can, if the training session rotates with the seed.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from spklib._util import SpklibError, compute_digest, make_rng
from spklib._util.errors import SplitError
from spklib.corpus.corpus import Corpus
from spklib.corpus.protocol import Protocol
from spklib.corpus.recording import Recording
from spklib.corpus.split import Split, draw_split

_MIN_TRIALS_PER_SPEAKER = 4  # from the non-training sessions: 40 s in Mildner's protocol


def _find_training_sessions(recordings: list[Recording], protocol: Protocol) -> list[str]:
    """Return a speaker's sessions that suffice for training and leave enough test speech."""
    durations: dict[str, float] = defaultdict(float)
    for recording in recordings:
        durations[recording.session] += recording.get_duration(protocol.remove_silence)
    max_seconds = sum(durations.values()) - _MIN_TRIALS_PER_SPEAKER * protocol.test_seconds
    return sorted(
        session
        for session, seconds in durations.items()
        if protocol.train_seconds <= seconds <= max_seconds
    )


def _draw_fold(
    corpus: Corpus, training_sessions: dict[str, str], protocol: Protocol, seed: int
) -> Split:
    """Draw a split of the speakers in `training_sessions`, which maps each to one session."""
    recordings = [
        replace(recording, role="train" if recording.session == session else "test")
        for speaker, session in sorted(training_sessions.items())
        for recording in corpus.speakers[speaker]
    ]
    split = draw_split(replace(corpus, recordings=tuple(recordings)), protocol, seed=seed)
    return replace(
        split,
        protocol=replace(split.protocol, split="cross-session"),
        held_out_recordings=tuple(
            recording
            for recording in corpus.recordings
            if recording.speaker not in training_sessions
        ),
    )


def draw_speaker_folds(
    corpus: Corpus,
    protocol: Protocol,
    *,
    seed: int = 0,
    fold_count: int | None = None,
    **sizes: Any,
) -> list[Split]:
    """Partition the speakers of a corpus into disjoint cross-session splits.

    Parameters
    ----------
    corpus : Corpus
        The recordings to draw from.
    protocol : Protocol
        The sizes of each fold.
    seed : int, optional
        Each seed reshuffles the speakers, and advances each speaker's training session by one.
    fold_count : int, optional
        By default as many as `corpus` allows, or one if `sizes` includes `speakers`.
    **sizes
        As for `draw_split`.

    Returns
    -------
    list of Split
        The folds, or the single result of `draw_split` if too few speakers qualify for one fold.

    Examples
    --------
    >>> from spklib.corpus import MILDNER, open_corpus
    >>> protocol = replace(MILDNER, speakers=2, train_seconds=20, test_seconds=2)
    >>> [len(fold.train) for fold in draw_speaker_folds(open_corpus("demo:5"), protocol)]
    [2, 2]
    """
    base_split = draw_split(corpus, protocol, seed=seed, **sizes)
    protocol = base_split.protocol
    fold_size = len(base_split.train)
    sessions_by_speaker = {
        speaker: sessions
        for speaker, recordings in corpus.speakers.items()
        if protocol.split == "cross-session"
        and (sessions := _find_training_sessions(recordings, protocol))
    }
    max_folds = len(sessions_by_speaker) // fold_size
    if fold_count and fold_count > max(max_folds, 1):
        raise SpklibError(
            f"{corpus.name} allows at most {max(max_folds, 1)} fold(s) of {fold_size} speakers; "
            f"got panels={fold_count}."
        )
    if not max_folds:
        return [base_split]

    def select_session(speaker: str) -> str:
        sessions = sessions_by_speaker[speaker]
        offset = make_rng(0, "first session", speaker).integers(len(sessions))
        return sessions[(offset + seed) % len(sessions)]

    shuffled = sorted(
        sessions_by_speaker, key=lambda speaker: compute_digest(seed, "panel", speaker)
    )
    folds = []
    for index in range(fold_count or (1 if sizes.get("speakers") else max_folds)):
        speakers = shuffled[index * fold_size : (index + 1) * fold_size]
        training_sessions = {speaker: select_session(speaker) for speaker in speakers}
        fold = _draw_fold(corpus, training_sessions, protocol, seed)
        if len(fold.trials) < (sizes.get("trials") or 0):
            raise SplitError(
                f"A speaker fold of {corpus.name} has only {len(fold.trials)} trials; "
                f"got trials={sizes['trials']}."
            )
        messages = {topic: text for topic, text in base_split.messages.items() if topic != "trials"}
        folds.append(replace(fold, messages=messages | fold.messages))
    return folds
