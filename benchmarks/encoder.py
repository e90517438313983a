"""Time `identify` with `neural` against a loop over sherpa-onnx: python -m benchmarks.encoder.

Requires the extra `bench`. Both programs use the file in SPKLIB_ENCODER, or else the published one.
"""

import argparse
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.end_to_end import parse_identification_rate, write_split
from benchmarks.timing import measure_process
from spklib import download_encoder
from spklib.corpus import ZHANG, draw_split, open_corpus

SHERPA_SCRIPT = Path(__file__).with_name("sherpa_loop.py")


def compare_programs(
    spklib_model: Path, sherpa_model: Path, trial_directory: Path, round_count: int
) -> None:
    """Print one row per program, from its fastest round."""
    sherpa_arguments = [SHERPA_SCRIPT, "identify", trial_directory, sherpa_model]
    commands: dict[str, list] = {
        "spklib": ["-m", "spklib", "identify", spklib_model, trial_directory, "--json"],
        "sherpa-onnx": [*sherpa_arguments, 1],  # its default thread count
        "sherpa-onnx, one thread per core": [*sherpa_arguments, os.cpu_count()],
    }
    rounds = [
        [measure_process(*command) for command in commands.values()] for _ in range(round_count)
    ]
    fastest_runs = [min(runs) for runs in zip(*rounds, strict=True)]
    trial_count = len(list(trial_directory.iterdir()))
    for program, (seconds, megabytes, output) in zip(commands, fastest_runs, strict=True):
        ratio = "" if program == "spklib" else f"**{seconds / fastest_runs[0].seconds:.1f}**"
        identification_rate = parse_identification_rate(output)
        cells = f"{seconds:.1f} | {megabytes:.0f} | {identification_rate:.1f} | {ratio}"
        print(f"| {trial_count} | {program} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default="librispeech")
    corpus = open_corpus(parser.parse_args().corpus)
    os.environ["SPKLIB_ENCODER"] = os.environ.get("SPKLIB_ENCODER") or str(download_encoder())
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # spklib also disables it
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        split = draw_split(corpus, replace(ZHANG, trials_per_speaker=10))
        corpus_directory, trial_directory = write_split(split, directory)
        single_trial_directory = directory / "single-trial"
        single_trial_directory.mkdir()
        shutil.copy(min(trial_directory.iterdir()), single_trial_directory)
        spklib_model = directory / "spklib.npz"
        sherpa_model = directory / "sherpa.npz"
        measure_process(
            "-m", "spklib", "enroll", corpus_directory, "--out", spklib_model, "--system", "neural"
        )
        measure_process(SHERPA_SCRIPT, "enroll", corpus_directory, sherpa_model, os.cpu_count())

        print("| Clips | Program | Seconds | Peak MB | Rate (%) | Ratio |\n" + "|---" * 6 + "|")
        compare_programs(spklib_model, sherpa_model, single_trial_directory, round_count=5)
        compare_programs(spklib_model, sherpa_model, trial_directory, round_count=1)


if __name__ == "__main__":
    main()
