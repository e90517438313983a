"""Time `spklib reproduce` against a checkout of an earlier release.

    git worktree add ../earlier 53f27c7  # 0.2.0; 76685eb is 0.1.0
    python -m benchmarks.reproduce_time ../earlier

Both versions run in this interpreter, on all cores, with separate empty cache and output
directories. A warm-up run compiles the numba kernels, since that happens once per installation.
Memory is the peak total of the process tree, with shared pages counted once (PSS, on Linux).
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

CURRENT_CHECKOUT = Path(__file__).parents[1]
WARM_UP_OPTIONS = ["--only", "03", "--only", "07", "--only", "12", "--set", "speakers=3"]
FULL_SIZE_OPTIONS = ["--corpus", "librispeech", "--only", "papers", "--set", "seeds=0"]


@dataclass(frozen=True)
class ResourceUsage:
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure_tree_megabytes(root_process):
    """Return the total memory of `root_process` and its descendants."""
    total_bytes = 0
    for process in [root_process, *root_process.children(recursive=True)]:
        with suppress(psutil.Error):  # the process has exited
            memory = process.memory_full_info()
            total_bytes += getattr(memory, "pss", memory.rss)
    return total_bytes / 2**20


def get_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def get_full_size_options(checkout):
    """Return the options for a full-size run of `checkout` with one speaker fold.

    Release 0.1.0 has no parameter `panels`, and always runs one fold.
    """
    has_panels = (checkout / "spklib/corpus/panels.py").exists()
    return [*FULL_SIZE_OPTIONS, "--set", "panels=1"] if has_panels else FULL_SIZE_OPTIONS


def measure_reproduce(checkout, working_directory, options=()):
    """Run `spklib reproduce` of `checkout`, with its cache and results in `working_directory`."""
    working_directory.mkdir(parents=True, exist_ok=True)
    environment = {"PYTHONPATH": str(checkout), "SPKLIB_CACHE": str(working_directory / "cache")}
    arguments = [sys.executable, "-m", "spklib", "reproduce", "--out", "results", *options]
    start_cpu_seconds = get_child_cpu_seconds()
    start_time = time.perf_counter()
    process = psutil.Popen(
        arguments, cwd=working_directory, env=os.environ | environment, stdout=subprocess.DEVNULL
    )
    peak_megabytes = 0
    while process.poll() is None:
        peak_megabytes = max(peak_megabytes, measure_tree_megabytes(process))
        with suppress(psutil.TimeoutExpired):
            process.wait(2)  # poll rarely, since reading the memory maps slows the process
    seconds = time.perf_counter() - start_time
    if process.returncode:
        sys.exit(f"spklib reproduce of {checkout} exited with status {process.returncode}.")
    return ResourceUsage(seconds, get_child_cpu_seconds() - start_cpu_seconds, peak_megabytes)


def print_row(label, earlier, current):
    cells = [
        label,
        f"{earlier.seconds:.1f} / {current.seconds:.1f}",
        f"**{earlier.seconds / current.seconds:.1f}**",
        f"{earlier.cpu_seconds:.0f} / {current.cpu_seconds:.0f}",
        f"{earlier.megabytes:.0f} / {current.megabytes:.0f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("earlier", type=Path, help="a checkout of 76685eb or 53f27c7")
    parser.add_argument("--demo-only", action="store_true", help="skip the LibriSpeech run")
    arguments = parser.parse_args()
    earlier_checkout = arguments.earlier.resolve()
    if not (earlier_checkout / "spklib").is_dir():
        parser.error(f"{earlier_checkout} is not a checkout of spklib.")
    checkouts = {"earlier": earlier_checkout, "current": CURRENT_CHECKOUT}

    with tempfile.TemporaryDirectory() as temporary_directory:

        def measure_both_versions(name, get_options=lambda checkout: ()):
            return [
                measure_reproduce(
                    checkout, Path(temporary_directory, name, version), get_options(checkout)
                )
                for version, checkout in checkouts.items()
            ]

        measure_both_versions("warm-up", lambda checkout: WARM_UP_OPTIONS)
        print("| Workload | Seconds, earlier / current | Ratio | CPU seconds | Peak MB |")
        print("|---|---|---|---|---|")
        print_row("Demo, cold cache", *measure_both_versions("demo"))
        print_row("Demo, warm cache", *measure_both_versions("demo"))
        if not arguments.demo_only:
            print_row(
                "Both papers at full size", *measure_both_versions("full", get_full_size_options)
            )


if __name__ == "__main__":
    main()
