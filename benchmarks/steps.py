"""Time each operation against its reference, on one thread: python -m benchmarks.steps."""

import argparse
import tracemalloc
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.cases import CASE_GENERATORS, BenchmarkCase, BenchmarkInputs
from benchmarks.timing import measure_call
from spklib.corpus import open_corpus

MAX_RELATIVE_ERROR = 0.01  # above this, the two implementations are not equivalent
SECONDS_PER_CASE = 2.0  # time budget for the repetitions
MAX_REFERENCE_SECONDS = 5.0  # a slower reference is neither repeated nor traced for its memory


def measure_peak_megabytes(function) -> float:
    tracemalloc.start()
    function()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes / 1e6


def run_case(case: BenchmarkCase, matmul_flops: float) -> str:
    """Time both implementations alternately, and return a Markdown row with their minimum times."""
    case.run_spklib()
    case.run_reference()  # warm-up, which includes JIT compilation
    spklib_seconds, result = measure_call(case.run_spklib)
    reference_seconds, expected = measure_call(case.run_reference)
    error = case.compute_error and case.compute_error(result, expected)
    if error and not error < MAX_RELATIVE_ERROR:
        raise SystemExit(
            f"{case.operation}, {case.input_description}: the relative error is {error:.2g}, and "
            f"must be below {MAX_RELATIVE_ERROR}."
        )
    is_fast = reference_seconds < MAX_REFERENCE_SECONDS
    for _ in range(min(50, max(int(SECONDS_PER_CASE / reference_seconds), 2 * is_fast))):
        spklib_seconds = min(spklib_seconds, measure_call(case.run_spklib)[0])
        reference_seconds = min(reference_seconds, measure_call(case.run_reference)[0])
    reference_memory = "not measured"
    if reference_seconds < MAX_REFERENCE_SECONDS:
        reference_memory = f"{measure_peak_megabytes(case.run_reference):.1f}"
    cells = (
        case.operation,
        case.reference_name,
        case.input_description,
        f"{spklib_seconds * 1e3:.2f}",
        f"{reference_seconds * 1e3:.1f}",
        f"**{reference_seconds / spklib_seconds:.1f}**",
        "time only" if error is None else f"{error:.0e}",
        f"{measure_peak_megabytes(case.run_spklib):.1f} / {reference_memory}",
        f"{case.flops / spklib_seconds / matmul_flops:.0%}" if case.flops else "",
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default="librispeech")
    parser.add_argument("--only", nargs="+", choices=CASE_GENERATORS, default=CASE_GENERATORS)
    arguments = parser.parse_args()
    inputs = BenchmarkInputs(open_corpus(arguments.corpus))
    warnings.simplefilter("ignore")  # scikit-learn warns of non-convergence at max_iter
    with threadpool_limits(1):
        matrix = np.ones((2000, 2000), np.float32)
        matmul_seconds = min(measure_call(lambda: matrix @ matrix)[0] for _ in range(5))
        matmul_flops = 2 * 2000**3 / matmul_seconds
        print(f"One thread multiplies float32 matrices at {matmul_flops / 1e9:.0f} GFLOP/s.\n")
        print(
            "| Operation | Reference | Input | spklib (ms) | Reference (ms) | Ratio "
            "| Relative error | Peak MB, spklib / reference | Of matmul throughput |"
        )
        print("|---" * 9 + "|")
        for operation in arguments.only:
            for case in CASE_GENERATORS[operation](inputs):
                print(run_case(case, matmul_flops), flush=True)


if __name__ == "__main__":
    main()
