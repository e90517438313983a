"""Time `spklib identify` on one clip, from process start to exit, against another checkout.

    git worktree add ../earlier 53f27c7  # 0.2.0
    python -m benchmarks.single_clip ../earlier

Each version enrolls the same four speakers, and then identifies the same clip in interleaved
rounds. A warm-up round writes the bytecode and compiles the numba kernels.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.end_to_end import write_split
from benchmarks.reproduce_time import CURRENT_CHECKOUT, get_child_cpu_seconds
from benchmarks.timing import measure_call
from spklib.corpus import ZHANG, draw_split, open_corpus


def measure_command(checkout, directory, *arguments):
    """Run a command of `checkout` in `directory`, and return its elapsed and CPU seconds."""
    environment = os.environ | {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-m", "spklib", *arguments]
    start_cpu_seconds = get_child_cpu_seconds()
    seconds, process = measure_call(
        lambda: subprocess.run(
            command, cwd=directory, env=environment, capture_output=True, text=True
        )
    )
    if process.returncode:
        sys.exit(f"spklib {arguments[0]} of {checkout} failed:\n{process.stdout}{process.stderr}")
    return seconds, get_child_cpu_seconds() - start_cpu_seconds


def format_comparison(earlier_seconds, current_seconds):
    """Return three cells: each version's median and range, and the ratio of the medians."""
    cells = [
        f"{median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})"
        for seconds in (earlier_seconds, current_seconds)
    ]
    return " | ".join([*cells, f"**{median(earlier_seconds) / median(current_seconds):.2f}**"])


def compare_checkouts(checkouts, system, corpus_directory, clip, round_count):
    """Print the rows of one system."""
    directory = corpus_directory.parent
    models = [f"{system}-{index}.npz" for index in range(len(checkouts))]
    versions = list(zip(checkouts, models, strict=True))
    for checkout, model in versions:
        options = ["--system", system, "--out", model]
        measure_command(checkout, directory, "enroll", corpus_directory, *options)
    _warm_up, *rounds = (
        [
            measure_command(checkout, directory, "identify", model, clip)
            for checkout, model in versions
        ]
        for _ in range(1 + round_count)
    )
    for index, measure in enumerate(["Elapsed", "CPU"]):
        seconds = ([run[index] for run in runs] for runs in zip(*rounds, strict=True))
        print(f"| `{system}` | {measure} | {format_comparison(*seconds)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("earlier", type=Path, help="a checkout of an earlier release")
    parser.add_argument("--corpus", default="librispeech:dev-clean")
    parser.add_argument("--systems", nargs="+", default=["neural", "noise-matched"])
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    if not (arguments.earlier / "spklib").is_dir():
        parser.error(f"{arguments.earlier} is not a checkout of spklib.")
    checkouts = [arguments.earlier.resolve(), CURRENT_CHECKOUT]
    split = draw_split(open_corpus(arguments.corpus), replace(ZHANG, speakers=4))
    with tempfile.TemporaryDirectory() as directory:
        corpus_directory, trial_directory = write_split(split, Path(directory))
        clip = min(trial_directory.iterdir())
        print("| System | Time | Earlier, s | Current, s | Ratio |\n" + "|---" * 5 + "|")
        for system in arguments.systems:
            compare_checkouts(checkouts, system, corpus_directory, clip, arguments.rounds)


if __name__ == "__main__":
    main()
