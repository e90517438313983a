"""Speaker diarization: decode the scores of a recording's windows into speaker turns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from spklib._util import Array
from spklib.models.threshold import compute_min_threshold
from spklib.recognition.windows import DetectedSpeech
from spklib.systems import Model

WINDOW_SECONDS = 5.0  # of the long windows, which decide who a file or a turn is attributed to
_MAX_PAUSE_SECONDS = 1.0  # within a turn
# Relative to the dominant speaker's duration. Below it, a speaker is usually a labelling error.
_MIN_DURATION_RATIO = 0.05

# Tuned on conversations assembled from LibriSpeech dev-other, in units of calibrated scores.
_SHORT_WINDOW_SECONDS = 1.5  # of the short windows, which locate speaker changes
_CHANGE_PENALTY = 2.0  # between short windows
_LONG_CHANGE_PENALTY = 2.5
_MAX_SCORE_DROP = 2.0  # below the upper quartile, for a long window that holds only one speaker
_REJECTION_MARGIN = 2.0  # below the threshold, since target speakers also have low-scoring windows
# Below the minimum threshold, for a turn to be reported as a non-target. A back end may set it.
_NONTARGET_MARGIN = 1.25
_TYPICAL_SCORE_MARGINS = 4  # as many of those margins below the speaker's score in the same file
_SCORE_UNCERTAINTY = 3.0  # of a turn of 1 s; it falls with the square root of the duration
_MIN_SPEAKER_SECONDS = 2.0  # less speech may be only an overlap or a speaker change


class Turn(NamedTuple):
    """A time interval attributed to one speaker.

    Attributes
    ----------
    start, end : float
        In seconds from the start of the file.
    speaker : str or None
        Name of the enrolled speaker, or None for a speaker who is not enrolled.
    """

    start: float
    end: float
    speaker: str | None


def viterbi_decode(scores: Array, change_penalty: float) -> Array:
    """Return the state sequence that maximizes the total score minus the transition penalties.

    `scores` has shape (n_windows, n_states), and each change of state costs `change_penalty`. The
    penalty prevents a single outlier window from forming a turn.

    >>> scores = np.array([[5, 0], [0, 1], [5, 0], [0, 5], [0, 5]])
    >>> viterbi_decode(scores, change_penalty=2).tolist()
    [0, 0, 0, 1, 1]
    """
    path_scores = np.array(scores, float)  # of the best path that ends in each (window, state)
    for row in range(1, len(path_scores)):
        previous_scores = path_scores[row - 1]
        path_scores[row] += np.maximum(previous_scores, previous_scores.max() - change_penalty)
    path = path_scores.argmax(axis=1)
    for row in range(len(path_scores) - 2, -1, -1):
        if path_scores[row, path[row + 1]] >= path_scores[row].max() - change_penalty:
            path[row] = path[row + 1]
    return path


def find_speaker_changes(scores: Array, nontarget_score: float, change_penalty: float) -> Array:
    """Return the indices of the windows at which the decoded speaker changes.

    Non-target speakers share one additional state, which has `nontarget_score` in every window.

    >>> scores = np.array([[5], [5], [-5], [-5], [5]])
    >>> find_speaker_changes(scores, nontarget_score=0, change_penalty=2).tolist()
    [2, 4]
    """
    state_scores = np.column_stack([scores, np.full(len(scores), nontarget_score)])
    return np.flatnonzero(np.diff(viterbi_decode(state_scores, change_penalty))) + 1


def compute_median_margin(scores: Array) -> float:
    """Return the median difference between a window's top two scores.

    It serves as the scale of uncalibrated scores.

    >>> compute_median_margin(np.array([[-40.0, -43.0, -50.0]]))
    3.0
    """
    top_scores = np.sort(scores)[:, -2:]
    return float(np.median(top_scores[:, -1] - top_scores[:, 0]))


def merge_turns(turns: Iterable[Turn]) -> tuple[Turn, ...]:
    """Merge consecutive turns of one speaker that are at most `_MAX_PAUSE_SECONDS` apart.

    >>> merge_turns([Turn(0, 2, "anna"), Turn(2.5, 4, "anna"), Turn(4, 5, None)])
    (Turn(start=0, end=4, speaker='anna'), Turn(start=4, end=5, speaker=None))
    """
    merged_turns: list[Turn] = []
    for turn in turns:
        last_turn = merged_turns[-1] if merged_turns else None
        if (
            last_turn
            and last_turn.speaker == turn.speaker
            and turn.start - last_turn.end <= _MAX_PAUSE_SECONDS
        ):
            merged_turns[-1] = last_turn._replace(end=turn.end)
        else:
            merged_turns.append(turn)
    return tuple(merged_turns)


def is_calibrated(model: Model) -> bool:
    """Return whether the scores of `model` have the scale on which the constants were tuned."""
    return "calibration" in model.parameters


def _compute_nontarget_limits(
    model: Model, threshold: float, scale: float, median_scores: Array
) -> Array:
    """Return the score below which a turn is a non-target's, for each closest speaker.

    A speaker who scores highly in most of the file makes a low score more conclusive.
    """
    margin = scale * getattr(model.system.back_end, "nontarget_margin", _NONTARGET_MARGIN)
    # A stricter threshold does not make a target's score any more typical of a non-target.
    min_threshold = compute_min_threshold(len(model.speakers)) if is_calibrated(model) else np.inf
    max_limit = min(threshold - _REJECTION_MARGIN * scale, min_threshold)
    limits = np.minimum(median_scores - _TYPICAL_SCORE_MARGINS * margin, max_limit)
    return np.maximum(limits, min(threshold, min_threshold) - margin)


@dataclass(frozen=True)
class Diarizer:
    """Divides one recording's speech into turns.

    `score_windows` maps windows, shape (n_windows, 2), to scores, shape (n_windows, n_speakers).
    """

    speech: DetectedSpeech
    model: Model
    score_windows: Callable[[Array], Array]

    def find_turns(self, long_scores: Array, exhaustive: bool) -> tuple[Turn, ...]:
        """Return the turns, given the scores of the long windows.

        Unless `exhaustive` is true, short windows are scored only within long windows that have a
        low score. The others take the score of their long window.
        """
        long_windows = self.speech.make_windows(WINDOW_SECONDS, overlap=False)
        windows = self.speech.make_windows(_SHORT_WINDOW_SECONDS, overlap=True)
        decode_turns = partial(self._decode_turns, np.median(long_scores, axis=0))
        if exhaustive:
            return decode_turns(windows, self.score_windows(windows), _CHANGE_PENALTY)
        if not is_calibrated(self.model):  # its scores may depend on the duration
            return decode_turns(long_windows, long_scores, _LONG_CHANGE_PENALTY)
        scores = long_scores[np.searchsorted(long_windows[:, 1], windows.mean(axis=1))]
        top_scores = scores.max(axis=1)
        min_score = np.quantile(top_scores, 0.75) - _MAX_SCORE_DROP
        is_low = top_scores < max(min_score, self.model.parameters["threshold"])
        scores[is_low] = self.score_windows(windows[is_low])
        return decode_turns(windows, scores, _CHANGE_PENALTY)

    def _decode_turns(
        self, median_scores: Array, windows: Array, scores: Array, penalty: float
    ) -> tuple[Turn, ...]:
        """Return the turns of accepted speakers and of clear non-targets, and omit the others."""
        scale = 1.0 if is_calibrated(self.model) else compute_median_margin(scores)
        threshold = -np.inf if self.model.threshold is None else self.model.threshold
        nontarget_score = threshold - _REJECTION_MARGIN * scale
        change_indices = find_speaker_changes(scores, nontarget_score, penalty * scale)
        limits = _compute_nontarget_limits(self.model, threshold, scale, median_scores)
        centers = windows.mean(axis=1)
        boundaries = (centers[change_indices - 1] + centers[change_indices]) / 2
        intervals = np.column_stack([np.r_[0, boundaries], np.r_[boundaries, len(self.speech)]])
        turns: list[Turn] = []
        for turn_scores, interval in zip(np.split(scores, change_indices), intervals, strict=True):
            seconds = np.ptp(interval) / self.speech.sample_rate
            mean_scores = turn_scores.mean(axis=0)
            if mean_scores.max() < threshold and seconds >= _MIN_SPEAKER_SECONDS:
                long_windows = self.speech.make_windows(WINDOW_SECONDS, False, interval)
                mean_scores = self.score_windows(long_windows).mean(axis=0)
            # The best score of each window, since the turn may span several target speakers.
            upper_bound = turn_scores.max(axis=1).mean() + _SCORE_UNCERTAINTY * scale / seconds**0.5
            closest = mean_scores.argmax()
            if mean_scores[closest] >= threshold:
                turns += self._make_turns(interval, self.model.speakers[closest])
            elif upper_bound < limits[closest] and seconds >= _MIN_SPEAKER_SECONDS:
                turns += self._make_turns(interval, None)
        if not any(turn.speaker for turn in turns):  # as the decision for the whole file
            turns = self._make_turns(np.array([0, len(self.speech)]), None)
        return merge_turns(turns)

    def _make_turns(self, interval: Array, speaker: str | None) -> list[Turn]:
        return [Turn(start, end, speaker) for start, end in self.speech.to_file_times(*interval)]


def list_active_speakers(turns: Sequence[Turn]) -> tuple[str | None, ...]:
    """Return the speakers by decreasing duration, without those who have too little speech.

    >>> list_active_speakers([Turn(0, 9, None), Turn(9, 10, "ben"), Turn(10, 40, "anna")])
    ('anna', None)
    """
    durations: dict[str | None, float] = {}
    for turn in turns:
        durations[turn.speaker] = durations.get(turn.speaker, 0) + turn.end - turn.start
    min_duration = max(
        _MIN_DURATION_RATIO * max(durations.values(), default=0), _MIN_SPEAKER_SECONDS
    )
    ranked_speakers = sorted(durations, key=durations.__getitem__, reverse=True)
    return tuple(speaker for speaker in ranked_speakers if durations[speaker] >= min_duration)
