"""The one way in which results are written: locked, staged, and never over a user's file."""

import json
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from filecmp import cmp
from itertools import count
from pathlib import Path, PurePath
from typing import Any

from filelock import FileLock

from spklib._util.errors import SpklibError
from spklib._util.files import compute_checksum, write_text
from spklib._util.progress import log_message

KEEP_FILE = "KEEP"  # a directory with a file of this name accepts no new run
MANIFEST_FILE = ".spklib-manifest.json"
BACKUP_DIRECTORY = "previous"
UNKNOWN_CHECKSUM = ""  # of a file that a release without manifests wrote

# {"inputs": {owner: hash}, "files": {relative path: {"owner": str, "checksums": [str]}}}
Manifest = dict[str, dict[str, Any]]


def generate_numbered_names(stem: str, suffix: str = "") -> Iterator[str]:
    """Yield `stem`, `stem-2`, `stem-3` and so on, each followed by `suffix`."""
    return (f"{stem}-{number}{suffix}" if number > 1 else stem + suffix for number in count(1))


class OutputDirectory:
    """A directory whose manifest lists the owner and the checksum of each file written to it.

    A file is replaced or deleted only while it matches the manifest. In place of any other file,
    the new one gets the suffix `-2`, so neither an edit nor finished work is ever lost.

    Parameters
    ----------
    path : Path
    owner : str
        The notebook, sweep or command that writes. An empty owner may replace the files of all
        owners, as the report does.
    inputs : str
        A hash of the owner's inputs. Results of other inputs are never replaced.

    Attributes
    ----------
    written : dict
        The relative path of each file staged through this object, and the one that it was given.
    """

    def __init__(self, path: Path, owner: str = "", inputs: str = "") -> None:
        self.path = path
        self.owner = owner
        self.inputs = inputs
        self.written_files: dict[str, str] = {}

    def infer_manifest(self) -> Manifest:
        """Return the manifest of a directory that has none."""
        return {"inputs": {}, "files": {}}

    def read_manifest(self) -> Manifest:
        """Return the manifest."""
        try:
            return dict(json.loads((self.path / MANIFEST_FILE).read_bytes()))
        except FileNotFoundError, NotADirectoryError, ValueError:
            return self.infer_manifest()

    def _is_replaceable(self, manifest: Manifest, name: str) -> bool:
        path = self.path / name
        if not path.exists(follow_symlinks=False):
            return True
        entry = manifest["files"].get(name)
        if not (entry and path.is_file() and self.owner in ("", entry["owner"])):
            return False
        return not {UNKNOWN_CHECKSUM, compute_checksum(path)}.isdisjoint(entry["checksums"])

    def find_conflict(self, names: Collection[str] = ()) -> str | None:
        """Return why the owner cannot write a run with the files `names` here, or None."""
        manifest = self.read_manifest()
        if self.path.is_file():
            return "is a file"
        if (self.path / KEEP_FILE).exists():
            return f"is protected by the file {KEEP_FILE}"
        if manifest["inputs"].get(self.owner, self.inputs) != self.inputs:
            return f"contains results of {self.owner} from different inputs"
        for name in names:
            if not self._is_replaceable(manifest, name):
                return f"contains a {name} that was edited, or that spklib did not write"
        return None

    def check_conflicts(self, names: Collection[str] = ()) -> None:
        """Raise SpklibError if there is a conflict, before any work is done."""
        if conflict := self.find_conflict(names):
            raise SpklibError(f"{self.path} {conflict}. Choose another output directory.")

    def resolve_name(
        self, name: str, manifest: Manifest | None = None, reserved: Collection[str] = ()
    ) -> str:
        """Return `name` or, if that file may not be replaced, the first numbered name that may."""
        manifest = manifest or self.read_manifest()
        suffix = PurePath(name).suffix
        names = generate_numbered_names(name.removesuffix(suffix), suffix)
        return next(n for n in names if n not in reserved and self._is_replaceable(manifest, n))

    @contextmanager
    def stage_files(self, *, prune: bool = False) -> Iterator[Path]:
        """Yield a staging directory, whose files are moved into place if the block succeeds.

        With `prune`, the owner's files that are not in `written` are then deleted.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".staging-", dir=self.path) as directory:
            yield Path(directory)
            with FileLock(self.path / ".spklib.lock"):
                self._commit_files(Path(directory), prune)

    def _commit_files(self, staging_directory: Path, prune: bool) -> None:
        manifest = self.read_manifest()
        if self.inputs and manifest["inputs"].setdefault(self.owner, self.inputs) != self.inputs:
            self.check_conflicts()  # a run on other inputs has finished here in the meantime
        sources = {}
        for source in filter(Path.is_file, staging_directory.rglob("[!.]*")):
            name = source.relative_to(staging_directory).as_posix()
            is_identical = (self.path / name).is_file() and cmp(source, self.path / name, False)
            reserved = {target for other, target in self.written_files.items() if other != name}
            target = name if is_identical else self.resolve_name(name, manifest, reserved)
            if target != name:
                log_message(f"{self.path / name} is left as it is, and the new file is {target}.")
            entry = manifest["files"].setdefault(target, {"owner": self.owner, "checksums": []})
            entry["checksums"].append(compute_checksum(source))
            sources[target] = source
            self.written_files[name] = target
        self._write_manifest(manifest)  # with old and new checksums, in case a move fails
        for name, entry in list(manifest["files"].items()):
            path = self.path / name
            is_stale = (
                prune and entry["owner"] == self.owner and name not in self.written_files.values()
            )
            if (is_stale or name in sources) and UNKNOWN_CHECKSUM in entry["checksums"]:
                self._back_up(name)
            if name in sources:
                path.parent.mkdir(parents=True, exist_ok=True)
                sources[name].replace(path)
                del entry["checksums"][:-1]
            elif is_stale and self._is_replaceable(manifest, name):
                path.unlink(missing_ok=True)
                del manifest["files"][name]
        self._write_manifest(manifest)

    def _back_up(self, name: str) -> None:
        """Move a file that may have been edited to the backup directory."""
        if (self.path / name).exists():
            directories = map(self.path.joinpath, generate_numbered_names(BACKUP_DIRECTORY))
            backup = next(path / name for path in directories if not (path / name).exists())
            backup.parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).rename(backup)

    def _write_manifest(self, manifest: Manifest) -> None:
        write_text(self.path / MANIFEST_FILE, json.dumps(manifest, indent=1, sort_keys=True) + "\n")
