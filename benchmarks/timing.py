"""Timing of function calls and of Python subprocesses."""

import os
import resource
import subprocess
import sys
import time
from typing import NamedTuple


class ProcessMeasurement(NamedTuple):
    """Wall-clock time, peak resident memory (on Linux) and standard output of a process."""

    seconds: float
    peak_megabytes: float
    output: str


def measure_call(function):
    """Call `function`, and return the elapsed seconds and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def measure_best_times(*functions, round_count=3):
    """Return each function's minimum time in seconds over interleaved rounds, after a warm-up."""
    times = [[measure_call(function)[0] for function in functions] for _ in range(1 + round_count)]
    return [min(seconds) for seconds in zip(*times[1:], strict=True)]


def measure_process(*arguments, **environment) -> ProcessMeasurement:
    """Run Python with `arguments` and additional environment variables, and measure it.

    A minimal launcher process starts it, since a child's peak RSS includes its parent's memory.
    """
    command = [sys.executable, "-S", __file__, sys.executable, *map(str, arguments)]
    output = subprocess.check_output(command, text=True, env=os.environ | environment)
    output, _, last_line = output.rstrip().rpartition("\n")
    seconds, peak_megabytes = map(float, last_line.split())
    return ProcessMeasurement(seconds, peak_megabytes, output)


if __name__ == "__main__":
    seconds, _ = measure_call(lambda: subprocess.run(sys.argv[1:], check=False))
    print(f"\n{seconds} {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024}")
