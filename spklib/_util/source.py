"""A hash of the package's source, under which results and compiled kernels are cached."""

from functools import cache
from pathlib import Path

from spklib._util.files import compute_checksum
from spklib._util.hashing import compute_digest

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# These compute every cached result. Editing a plot or a paper invalidates nothing.
NUMERICAL_SOURCES = (
    *("_util", "audio", "corpus", "experiment", "features", "models", "noise", "systems"),
    "waveform.py",
)

# Each file's path, modification time and checksum at the first import of spklib.
_SNAPSHOT = {
    path.relative_to(PACKAGE_DIRECTORY).as_posix(): (
        path,
        path.stat().st_mtime_ns,
        compute_checksum(path),
    )
    for path in sorted(PACKAGE_DIRECTORY.rglob("*"))
    if path.suffix in (".py", ".npz") and path.is_file()
}


@cache
def get_source_hash(prefixes: tuple[str, ...] = ("",)) -> str:
    """Return a hash of the files, as first imported, whose relative paths have these prefixes."""
    return compute_digest(
        [(name, file[2]) for name, file in _SNAPSHOT.items() if name.startswith(prefixes)]
    )


def is_source_modified(prefixes: tuple[str, ...]) -> bool:
    """Return whether any of those files has been written since spklib was first imported."""
    try:
        return any(
            path.stat().st_mtime_ns != modification_time
            for name, (path, modification_time, _) in _SNAPSHOT.items()
            if name.startswith(prefixes)
        )
    except FileNotFoundError:
        return True
