"""Time and memory of commands at two input sizes, 10x apart: python -m benchmarks.scaling."""

import argparse
import tempfile
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import soundfile

from benchmarks.end_to_end import write_split
from benchmarks.timing import measure_process
from spklib.corpus import ZHANG, Utterance, draw_split, open_corpus

SAMPLE_RATE = 16_000
CONDITIONS = ("clean", "babble:10", "room:0.5", "telephone")


def compare_workloads(label: str, small_arguments: Sequence, large_arguments: Sequence) -> None:
    """Run spklib with each argument list and the cache disabled, and print a Markdown row."""
    small_run, large_run = (
        measure_process("-m", "spklib", *arguments, SPKLIB_CACHE="off")
        for arguments in (small_arguments, large_arguments)
    )
    ratio = large_run.seconds / small_run.seconds
    memory = f"{small_run.peak_megabytes:.0f} / {large_run.peak_megabytes:.0f}"
    memory += f" | **{large_run.peak_megabytes / small_run.peak_megabytes:.2f}**"
    cells = f"{small_run.seconds:.1f} / {large_run.seconds:.1f} | **{ratio:.1f}** | {memory}"
    print(f"| {label} | {cells} |", flush=True)


def write_manifest(corpus, speakers: Sequence[str], path: Path) -> Path:
    """Write a manifest of `speakers`, so that the corpus scan also scales with their number."""
    rows = [
        f"{recording.source},{speaker},{recording.session}"
        for speaker in speakers
        for recording in corpus.speakers[speaker]
    ]
    path.write_text("\n".join(["path,speaker,session", *rows]))
    return path


def write_meeting(turns: Sequence[Utterance], minutes: int, path: Path) -> Path:
    """Write the cyclic concatenation of `turns`, truncated to `minutes`."""
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, channels=1) as file:
        for turn in cycle(turns):
            signal = turn.load_signal(SAMPLE_RATE)[: minutes * 60 * SAMPLE_RATE - file.frames]
            if not len(signal):
                break
            file.write(0.9 * signal / abs(signal).max())
    return path


def measure_evaluation(corpus, directory: Path) -> None:
    speakers = [utterance.speaker for utterance in draw_split(corpus, ZHANG).train]
    options = ["--split=same-session", *(f"--condition={spec}" for spec in CONDITIONS)]
    manifests = [
        write_manifest(corpus, speakers[:speaker_count], directory / f"{speaker_count}.csv")
        for speaker_count in (10, 100)
    ]
    compare_workloads(
        "`evaluate`, 10 / 100 speakers", *(["evaluate", path, *options] for path in manifests)
    )


def measure_diarization(corpus, directory: Path) -> None:
    split = draw_split(corpus.select_directories("test-clean"), ZHANG, speakers=4, trials=48)
    corpus_directory, _ = write_split(split, directory)
    turns = [split.trials[index] for start in range(12) for index in range(start, 48, 12)]
    meetings = [
        write_meeting(turns, minutes, directory / f"{minutes}.flac") for minutes in (18, 180)
    ]
    model_path = directory / "model.npz"
    for system in ("noise-matched", "neural"):
        measure_process(
            "-m", "spklib", "enroll", corpus_directory, "--out", model_path, "--system", system
        )
        commands = (["identify", model_path, meeting, "--timeline"] for meeting in meetings)
        compare_workloads(f"`identify --timeline` with `{system}`, 18 / 180 minutes", *commands)


if __name__ == "__main__":
    benchmarks = {"evaluate": measure_evaluation, "timeline": measure_diarization}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=benchmarks, default=benchmarks)
    selected_names = parser.parse_args().parts
    librispeech = open_corpus("librispeech")
    print("| Workload | Seconds | Ratio | Peak MB | Ratio |\n" + "|---" * 5 + "|")
    for name in selected_names:
        with tempfile.TemporaryDirectory() as temporary_directory:
            benchmarks[name](librispeech, Path(temporary_directory))
