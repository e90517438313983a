"""A copy of the package that a test may edit, as a user would."""

import os
import shutil
import subprocess
import sys
import textwrap

import pytest

from spklib._util.source import PACKAGE_DIRECTORY


class PackageCopy:
    """The package in another directory, with a cache of its own."""

    def __init__(self, directory):
        self.directory = directory
        self.package_directory = shutil.copytree(PACKAGE_DIRECTORY, directory / "spklib")

    def append_source(self, name, code):
        """Add code to the end of a file of the package, which may be new."""
        with (self.package_directory / name).open("a", encoding="utf-8") as file:
            file.write("\n" + textwrap.dedent(code) + "\n")

    def run_code(self, code, **variables):
        """Run code in a new process, and return the words that it prints. stderr must be empty."""
        paths = {"PYTHONPATH": str(self.directory), "SPKLIB_CACHE": str(self.directory / "cache")}
        environment = os.environ | paths | variables
        environment.pop("NUMBA_CACHE_DIR", None)
        process = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            cwd=self.directory,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert (process.returncode, process.stderr) == (0, "")
        return process.stdout.split()


@pytest.fixture
def package_copy(tmp_path):
    return PackageCopy(tmp_path)
