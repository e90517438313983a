"""The corpus scan, which every command and notebook uses to build a corpus from a listing."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from spklib._util import SpklibError, compute_digest
from spklib._util.cache import get_or_compute
from spklib._util.parallel import parallel_map
from spklib.audio.io import AudioFile
from spklib.corpus.corpus import Corpus
from spklib.corpus.duplicates import FingerprintedRecording, remove_duplicates
from spklib.corpus.fingerprint import compute_fingerprint
from spklib.corpus.listing import Entry, Listing, escape_invalid_bytes
from spklib.corpus.recording import (
    Recording,
    analyze_recording,
    get_stat_signature,
    read_entry_audio,
)

_MIN_BANDWIDTH_TEST_SECONDS = 2.0  # this much speech reliably includes a fricative or a plosive

_ScanResult = FingerprintedRecording | str  # a str is the error message of an unusable entry


def _analyze_entries(entries: list[Entry]) -> Iterator[_ScanResult]:
    """Analyze and fingerprint `entries`, opening each file once for all of its segments."""
    for source, source_entries in groupby(entries, lambda entry: entry.source):
        with AudioFile(source) if isinstance(source, Path) else nullcontext() as file:
            for entry in source_entries:
                try:
                    audio = read_entry_audio(entry, file)
                    recording = analyze_recording(entry, audio)
                    yield recording, compute_fingerprint(audio.samples, audio.sample_rate)
                except SpklibError as error:
                    yield str(error)


def _is_cacheable(result: _ScanResult) -> bool:
    return not isinstance(result, str) and not result[0].warning


def _scan_batch(entries: list[Entry]) -> dict[Entry, _ScanResult]:
    """Analyze `entries` through the cache. Failures are not cached, since they may be transient."""
    results: dict[Entry, _ScanResult] = {}

    def compute_cacheable_results() -> list[_ScanResult | None]:
        results.update(zip(entries, _analyze_entries(entries), strict=True))
        return [results[entry] if _is_cacheable(results[entry]) else None for entry in entries]

    key = ("scan", compute_digest([(entry, get_stat_signature(entry.source)) for entry in entries]))
    cached = get_or_compute(key, compute_cacheable_results)
    results.update((entry, result) for entry, result in zip(entries, cached, strict=True) if result)
    uncached = [entry for entry in entries if entry not in results]
    results.update(zip(uncached, _analyze_entries(uncached), strict=True))
    return results


def _make_batches(entries: list[Entry]) -> list[list[Entry]]:
    """Group whole files by session and segments by file. Each batch is sorted by start time."""
    batches = defaultdict(list)
    for entry in entries:
        key = entry.source if entry.is_segment else (entry.speaker, entry.session)
        batches[key].append(entry)
    return [sorted(batch, key=lambda entry: entry.start) for batch in batches.values()]


def _get_sort_key(entry: Entry) -> tuple[str, str, str]:
    return entry.speaker, entry.session, entry.name


def _propagate_sample_rates(recordings: list[Recording]) -> list[Recording]:
    """Assign each short segment the maximum `sample_rate` of its speaker in the same file.

    An isolated vowel is classified as narrowband, and would lower the sample rate of all speakers.
    """
    get_key = attrgetter("source", "channel", "speaker")
    ascending = sorted(recordings, key=attrgetter("sample_rate"))
    max_sample_rates = {get_key(recording): recording.sample_rate for recording in ascending}
    return [
        replace(recording, sample_rate=max_sample_rates[get_key(recording)])
        if recording.duration_seconds < _MIN_BANDWIDTH_TEST_SECONDS
        else recording
        for recording in recordings
    ]


def scan_listing(name: str, listing: Listing) -> Corpus:
    """Read every entry of `listing`, and return the corpus without unusable or duplicate ones."""
    skip_reasons = dict(listing.skipped_files)
    skip_reasons |= {
        entry.name: "The role 'dev' is used for neither training nor test."
        for entry in listing.entries
        if entry.role == "dev"
    }
    entries = sorted((entry for entry in listing.entries if entry.role != "dev"), key=_get_sort_key)
    results: dict[Entry, _ScanResult] = {}
    for batch_results in parallel_map(_scan_batch, _make_batches(entries), "Scanning"):
        results |= batch_results
    valid_results = []
    for entry in entries:
        if isinstance(result := results[entry], str):
            skip_reasons[entry.name] = result
        else:
            valid_results.append(result)
    key = compute_digest([(recording, recording.stat_signature) for recording, _ in valid_results])
    deduplicated = get_or_compute(("duplicates", key), lambda: remove_duplicates(valid_results))
    skipped_files = sorted((skip_reasons | deduplicated.skipped_files).items())
    recordings = sorted(_propagate_sample_rates(deduplicated.recordings), key=_get_sort_key)
    if not recordings:
        examples = "".join(f" {file}: {reason}" for file, reason in skipped_files[:3])
        raise SpklibError(
            f"None of the {len(skipped_files)} files of {name} can be used.{examples}"
        )
    warnings = [
        (recording.name, recording.warning) for recording in recordings if recording.warning
    ]
    suffix_counts = sorted(
        listing.ignored_file_counts.items(), key=lambda item: (-item[1], item[0])
    )
    speakers = {recording.speaker for recording in recordings}
    return Corpus(
        name,
        listing.layout,
        tuple(recordings),
        duplicates=tuple(sorted(deduplicated.duplicates)),
        skipped_files=tuple(skipped_files),
        speakers_without_audio=tuple(sorted({entry.speaker for entry in entries} - speakers)),
        file_warnings=tuple(sorted(warnings + deduplicated.file_warnings)),
        ignored_file_counts=tuple(
            (escape_invalid_bytes(suffix), count) for suffix, count in suffix_counts
        ),
        unused_columns=tuple(listing.unused_columns),
        messages=tuple(listing.messages),
    )
