"""Training a UBM, or searching for Gabor filters, on a background corpus."""

import logging
import operator
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from spklib._util import SpklibError, compute_digest, make_rng
from spklib._util.cache import get_or_compute
from spklib._util.parallel import parallel_map, single_blas_thread
from spklib.corpus import Corpus, Recording, Utterance, open_corpus
from spklib.corpus.duplicates import find_audio_overlaps
from spklib.corpus.fingerprint import Fingerprint, compute_fingerprint
from spklib.corpus.listing import Entry, format_truncated_list
from spklib.corpus.recording import read_entry_audio
from spklib.corpus.split import to_segments
from spklib.experiment.feature_cache import make_feature_loaders
from spklib.systems import System
from spklib.systems.pairs import fit_background, requires_background

log = logging.getLogger("spklib")

MAX_BACKGROUND_SECONDS = 3600
MAX_BACKGROUND_SPEAKERS = 360
_MIN_COPY_SECONDS = 1.0  # or half of a shorter recording; less can match by chance

Fingerprints = dict[Entry, Fingerprint]


def open_background(source: Corpus | str | Path | None, systems: list[System]) -> Corpus | None:
    """Open the background corpus, or raise SpklibError if none of `systems` would use it."""
    if source is None:
        return None
    if not any(requires_background(system.back_end) for system in systems):
        raise SpklibError(
            "background requires a system with the back end gmm-ubm, or with a search for Gabor "
            f"filters; got the systems {', '.join(system.name for system in systems)}."
        )
    corpus = open_corpus(source)
    corpus.log_summary()
    return corpus


def _has_overlap(first: Entry, second: Entry) -> bool:
    """Return whether two entries of one file have samples in common."""
    channels = {first.channel, second.channel}
    stops = [entry.stop for entry in (first, second) if entry.stop is not None]
    is_simultaneous = all(max(first.start, second.start) < stop for stop in stops)
    return is_simultaneous and (len(channels) == 1 or None in channels)


def validate_background(corpus: Corpus, tests: Collection[Entry], digests: Collection[str]) -> None:
    """Reject a background that overlaps `tests` in a file, or has one of their sample `digests`."""
    tests_by_path: dict[Path, list[Entry]] = {}
    for entry in tests:
        if isinstance(entry.source, Path):
            tests_by_path.setdefault(entry.source.resolve(), []).append(entry)

    def is_trial(recording: Recording) -> bool:
        source = recording.source
        entries = tests_by_path.get(source.resolve(), []) if isinstance(source, Path) else []
        return recording.digest in digests or any(_has_overlap(recording, test) for test in entries)

    _reject_trials(corpus, [recording for recording in corpus.recordings if is_trial(recording)])


def _reject_trials(corpus: Corpus, trials: Iterable[Entry]) -> None:
    if names := sorted(entry.name for entry in trials):
        raise SpklibError(
            f"The background must contain no trial, but {corpus.name} has "
            f"{format_truncated_list(names, 2)}. Use a corpus of other speakers."
        )


def fingerprint_utterances(utterances: Iterable[Utterance]) -> Fingerprints:
    """Return the fingerprint of each recording that `utterances` are cut from."""
    recordings = list(dict.fromkeys(s.recording for item in utterances for s in item.segments))

    def fingerprint_recording(recording: Recording) -> Fingerprint:
        audio = read_entry_audio(recording)
        return compute_fingerprint(audio.samples, audio.sample_rate)

    key = "fingerprints", compute_digest([(item, item.stat_signature) for item in recordings])
    fingerprints = get_or_compute(key, lambda: parallel_map(fingerprint_recording, recordings))
    return dict(zip(recordings, fingerprints, strict=True))


def find_copies(candidates: Fingerprints, tests: Fingerprints) -> set[Entry]:
    """Return the `candidates` that share audio with one of `tests`, even if it was re-encoded."""
    entries = [*tests, *candidates]
    # Different speaker labels select the stricter comparison, which a similar vowel does not pass.
    relabeled = [
        (replace(entry, speaker="<background>"), item) for entry, item in candidates.items()
    ]
    items: list[Any] = [*tests.items(), *relabeled]
    copies = set()
    for i, j, (start, stop), _ in find_audio_overlaps(items):
        min_seconds = min(_MIN_COPY_SECONDS, *(items[k][1].duration_seconds / 2 for k in (i, j)))
        if i < len(tests) <= j and stop - start >= min_seconds:
            copies.add(entries[j])
    return copies


def _draw_utterances(corpus: Corpus, sample_rate: int, seed: int) -> list[Utterance]:
    """Return one utterance per speaker, of randomly ordered recordings, within the limits."""
    rng = make_rng(seed, "background")
    recordings_by_speaker: dict[str, list[Recording]] = {}
    for index in rng.permutation(len(corpus.recordings)):
        if (recording := corpus.recordings[index]).sample_rate >= sample_rate:
            recordings_by_speaker.setdefault(recording.speaker, []).append(recording)
    if len(recordings_by_speaker) < 2:
        raise SpklibError(
            f"The background must have at least two speakers with the bandwidth of {sample_rate} "
            f"Hz audio; {corpus.name} has {len(recordings_by_speaker)}."
        )
    speakers = list(recordings_by_speaker.items())[:MAX_BACKGROUND_SPEAKERS]
    seconds = MAX_BACKGROUND_SECONDS // len(speakers)
    return [Utterance(name, to_segments(items)).truncate_to(seconds) for name, items in speakers]


def train_on_background(
    systems: Sequence[System], corpus: Corpus, tests: Fingerprints, sample_rate: int, seed: int
) -> list[System]:
    """Return `systems`, with those that require a background trained at `sample_rate` or less.

    Raises SpklibError if a drawn recording is a copy of one of `tests`.
    """

    def train_system(system: System) -> System:
        system = system.limit_sample_rate(sample_rate)
        utterances = _draw_utterances(corpus, system.rate, seed)
        _reject_trials(corpus, find_copies(fingerprint_utterances(utterances), tests))
        seconds = sum(stop - start for item in utterances for _, start, stop in item.segments)
        log.warning(
            "The background of %s is %.0f s of %d speakers in %s.",
            *(system.name, seconds, len(utterances), corpus.name),
        )
        loaders = make_feature_loaders(system, utterances, None, seed, "train")
        features = parallel_map(operator.call, loaders, f"Background ({system.name})")
        with single_blas_thread:
            return fit_background(system, features, seed)

    return [
        train_system(system) if requires_background(system.back_end) else system
        for system in systems
    ]
