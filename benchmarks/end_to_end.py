"""Time end-to-end enrollment and identification: python -m benchmarks.end_to_end."""

import argparse
import json
import statistics
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import soundfile
from threadpoolctl import threadpool_limits

from benchmarks.timing import ProcessMeasurement, measure_best_times, measure_call, measure_process
from spklib import workers
from spklib.corpus import ZHANG, draw_split, open_corpus
from spklib.corpus.sources import make_demo_corpus
from spklib.systems import SYSTEMS

BASELINE_SCRIPT = Path(__file__).with_name("baseline_script.py")
ROUND_COUNT = 3


class RunMeasurement(NamedTuple):
    """The measurements of an enrollment process and the subsequent identification process."""

    enrollment: ProcessMeasurement
    identification: ProcessMeasurement

    @property
    def total_seconds(self) -> float:
        return self.enrollment.seconds + self.identification.seconds

    def format_cells(self) -> str:
        enrollment, identification = self
        return (
            f"{enrollment.seconds:.1f} | {identification.seconds:.1f} | "
            f"{max(enrollment.peak_megabytes, identification.peak_megabytes):.0f} | "
            f"{parse_identification_rate(identification.output):.1f}"
        )


def write_split(split, directory: Path) -> tuple[Path, Path]:
    """Write `split` as FLAC files, and return the corpus directory and the trial directory."""
    corpus_directory, trial_directory = directory / "corpus", directory / "trials"
    files = [
        (corpus_directory / utterance.speaker / "speech.flac", utterance)
        for utterance in split.train
    ]
    files += [
        (trial_directory / f"{trial.speaker}.{index}.flac", trial)
        for index, trial in enumerate(split.trials)
    ]
    for file, utterance in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        signal = utterance.load_signal(16000)
        soundfile.write(file, 0.9 * signal / abs(signal).max(), 16000)
    return corpus_directory, trial_directory


def parse_identification_rate(output: str) -> float:
    """Return the identification rate, in percent, of JSON results. An error counts as incorrect."""
    records = json.loads(output)
    correct_count = 0
    for record in records:
        file_name = Path(record["file"]).name
        correct_count += file_name.split(".")[0] == record.get("speaker")
        if "error" in record:
            print(f"{file_name}: {record['error']}", file=sys.stderr)
    return 100 * correct_count / len(records)


def measure_spklib(corpus_directory: Path, trial_directory: Path, system: str) -> RunMeasurement:
    model_path = corpus_directory.with_name("model.npz")
    arguments = ["enroll", corpus_directory, "--out", model_path, "--system", system]
    return RunMeasurement(
        measure_process("-m", "spklib", *arguments, SPKLIB_CACHE="off"),
        measure_process("-m", "spklib", "identify", model_path, trial_directory, "--json"),
    )


def measure_baseline(
    corpus_directory: Path, trial_directory: Path, *options: str
) -> RunMeasurement:
    model_path = corpus_directory.with_name("model.joblib")
    return RunMeasurement(
        measure_process(BASELINE_SCRIPT, "enroll", corpus_directory, model_path, *options),
        measure_process(BASELINE_SCRIPT, "identify", trial_directory, model_path, *options),
    )


def format_spread(values: list[float]) -> str:
    return f"{statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def compare_with_baseline(corpus: str) -> None:
    """Print each program's median round, with the spread of its total time and of its ratio.

    The ratio is a script's total time divided by that of spklib in the same round.
    """
    programs = {
        "spklib": partial(measure_spklib, system="mfcc24"),
        "script with VAD": lambda *paths: measure_baseline(*paths, "--vad"),
        "script without VAD": measure_baseline,
    }
    print(
        "| Speakers, trials | Program | Enroll (s) | Identify (s) | Peak MB | Rate (%) "
        "| Total (s) | Ratio |"
    )
    print("|---" * 8 + "|")
    for speaker_count in (10, 100):
        protocol = replace(ZHANG, speakers=speaker_count, trials_per_speaker=10)
        split = draw_split(open_corpus(corpus), protocol)
        with tempfile.TemporaryDirectory() as directory:
            paths = write_split(split, Path(directory))
            rounds = [
                {name: measure(*paths) for name, measure in programs.items()}
                for _ in range(ROUND_COUNT)
            ]
        size = f"{len(split.train)}, {len(split.trials)}"
        for name in programs:
            runs = sorted((row[name] for row in rounds), key=lambda run: run.total_seconds)
            ratios = [row[name].total_seconds / row["spklib"].total_seconds for row in rounds]
            cells = (
                runs[ROUND_COUNT // 2].format_cells(),
                format_spread([run.total_seconds for run in runs]),
                "" if name == "spklib" else f"**{format_spread(ratios)}**",
            )
            print(f"| {size} | {name} | {' | '.join(cells)} |", flush=True)


def measure_scaling(corpus: str) -> None:
    print(
        "| Synthetic speakers, trials | System | Enroll (s) | Identify (s) | Peak MB | Rate (%) |"
    )
    print("|---" * 6 + "|")
    for speaker_count in (63, 630):
        protocol = replace(ZHANG, speakers=speaker_count, trials_per_speaker=1)
        split = draw_split(make_demo_corpus(speaker_count), protocol)
        with tempfile.TemporaryDirectory() as directory:
            paths = write_split(split, Path(directory))
            for system in ("mfcc24", "gtf-ica", "mfcc12-gabor", "noise-matched"):
                cells = measure_spklib(*paths, system).format_cells()
                print(f"| {speaker_count}, {speaker_count} | {system} | {cells} |", flush=True)


def measure_system_costs(corpus: str) -> None:
    split = draw_split(open_corpus(corpus), ZHANG)
    print(f"{split}; one thread.\n")
    print("| System | Enroll a speaker (ms) | Score a trial (ms) |\n|---|---|---|")
    for system in SYSTEMS.values():
        signals = {
            utterance.speaker: utterance.load_signal(system.rate) for utterance in split.train
        }
        trials = [trial.load_signal(system.rate) for trial in split.trials[::6]]
        with threadpool_limits(1), workers(jobs=1):
            enrollment_seconds, model = measure_call(partial(system.enroll, signals))
            (scoring_seconds,) = measure_best_times(partial(model.score, trials))
        ms_per_speaker = 1e3 * enrollment_seconds / len(signals)
        ms_per_trial = 1e3 * scoring_seconds / len(trials)
        print(f"| {system.name} | {ms_per_speaker:.0f} | {ms_per_trial:.1f} |", flush=True)


if __name__ == "__main__":
    benchmarks = {
        "script": compare_with_baseline,
        "costs": measure_system_costs,
        "scaling": measure_scaling,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default="librispeech")
    parser.add_argument("--parts", nargs="+", choices=benchmarks, default=benchmarks)
    arguments = parser.parse_args()
    for name in arguments.parts:
        benchmarks[name](arguments.corpus)
        print()
