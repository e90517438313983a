"""Compiled code is kept between runs, but never past an edit, and never at the cost of a run."""

import shutil

CALLER = """
    from spklib._util.jit import compile_kernel
    from spklib.models.block_kernels import round_up_to_tiles

    @compile_kernel
    def count_rows():
        return round_up_to_tiles(1)
"""
RUN_CALLER = (
    "from spklib.models.toy import count_rows as f; print(f(), len(f.dispatcher.stats.cache_hits))"
)


def test_compile_kernel_recompiles_after_edit_to_callee(package_copy):
    package_copy.append_source("models/toy.py", CALLER)
    assert package_copy.run_code(RUN_CALLER) == ["5", "0"]
    assert package_copy.run_code(RUN_CALLER) == ["5", "1"]
    package_copy.append_source("models/block_kernels.py", "TILE_SIZE = 7")
    assert package_copy.run_code(RUN_CALLER) == ["7", "0"]


def test_compile_kernel_works_without_writable_directory(package_copy):
    """A file occupies each cache directory's path, since permissions do not stop root."""
    package_copy.append_source("models/toy.py", CALLER)
    for directory in {path.parent for path in package_copy.package_directory.rglob("*.py")}:
        shutil.rmtree(directory / "__pycache__", ignore_errors=True)
        (directory / "__pycache__").touch()
    home_path = package_copy.directory / "home"
    home_path.touch()
    variables = {"HOME": str(home_path), "XDG_CACHE_HOME": str(home_path), "SPKLIB_CACHE": ""}
    assert package_copy.run_code(f"import spklib.recognition; {RUN_CALLER}", **variables) == [
        "5",
        "0",
    ]
