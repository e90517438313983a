"""A run's directory: each notebook's tables, and the record of how they were computed."""

import json
import os
from collections.abc import Collection
from hashlib import sha256
from pathlib import Path
from typing import Any

from spklib._util import SpklibError
from spklib._util.files import write_text
from spklib._util.output_directory import (
    UNKNOWN_CHECKSUM,
    Manifest,
    OutputDirectory,
    generate_numbered_names,
)
from spklib.corpus import Corpus
from spklib.suite.migration import upgrade_record
from spklib.suite.results import TABLE_KIND, format_latex

FORMAT_VERSION = 2
STAGING_VARIABLE = "SPKLIB_STAGING"  # where a notebook writes if `reproduce` or `sweep` runs it
SUMMARY_FILES = (
    *("run.json", "report.html", "claims.png", "claims.pdf"),
    *("claims.csv", "claim_parts.csv", "claim_readings.csv", "questions.csv"),
)
_RESULT_SUFFIXES = (".pdf", ".png", ".csv", ".tex")
_RECORD_KEYS = {"parameters", "corpus", "splits", "notes", "tables", "results", "paper", "source"}

Record = dict[str, Any]


def get_base_directory() -> Path:
    """Return the working directory, or its parent if it is `notebooks`, as under nbval."""
    return Path.cwd().parent if Path.cwd().name == "notebooks" else Path.cwd()


def get_table_path(directory: Path, notebook: str, table: str) -> Path:
    """Return the path of one of a notebook's tables in a run's directory."""
    return directory / "tables" / notebook / f"{table}.csv.gz"


def write_json(path: Path, content: object) -> None:
    """Write a record, or the summary of all records."""
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def write_record(directory: Path, notebook: str, record: Record) -> None:
    """Write a notebook's record in a run's directory."""
    write_json(directory / "tables" / notebook / "record.json", record)


def read_records(directory: Path) -> dict[str, Record]:
    """Return the record of each notebook in a run's directory, in order of name."""
    records = {}
    for path in sorted(directory.glob("tables/*/record.json")):
        notebook = path.parent.name
        try:
            record = json.loads(path.read_bytes())
            is_supported = record["format"] <= FORMAT_VERSION
            records[notebook] = upgrade_record(notebook, record)
            if is_supported and not set(records[notebook]) >= _RECORD_KEYS:
                raise KeyError(_RECORD_KEYS)
        except ValueError, LookupError, TypeError:
            raise SpklibError(f"{path} is corrupt. Delete it and run {notebook} again.") from None
        if not is_supported:
            raise SpklibError(f"{path} has the newer format {record['format']}. Upgrade spklib.")
    return records


def hash_inputs(synthetic: bool, fingerprint: str) -> str:
    """Return what identifies a corpus in a manifest. The demo's size follows the parameters."""
    return "synthetic" if synthetic else fingerprint


class RunDirectory(OutputDirectory):
    """The output directory of notebooks. Each notebook is the owner of its files."""

    def infer_manifest(self) -> Manifest:
        """List the files of a run by 0.1.0 or 0.2.0, which wrote no manifest, from its records."""
        inputs = {}
        files: dict[str, Any] = {}
        for notebook, record in read_records(self.path).items():
            corpus = record["corpus"]
            inputs[notebook] = hash_inputs(corpus["synthetic"], corpus["fingerprint"])
            names = [f"tables/{notebook}/record.json", f"notebooks/{notebook}.ipynb"]
            names += [f"tables/{notebook}/{Path(name).name}.csv.gz" for name in record["tables"]]
            checksums = dict.fromkeys(names, UNKNOWN_CHECKSUM)
            for entry in record["results"]:
                stem = Path(entry["name"]).name
                checksums |= {stem + suffix: UNKNOWN_CHECKSUM for suffix in _RESULT_SUFFIXES}
                if entry["kind"] == TABLE_KIND:
                    checksums[f"{stem}.tex"] = sha256(format_latex(entry).encode()).hexdigest()
            files |= {
                name: {"owner": notebook, "checksums": [checksums[name]]} for name in checksums
            }
        if files and (self.path / "run.json").exists():
            files |= {
                name: {"owner": "", "checksums": [UNKNOWN_CHECKSUM]} for name in SUMMARY_FILES
            }
        return {"inputs": inputs, "files": files}

    def find_conflict(self, names: Collection[str] = ()) -> str | None:
        """Also reject a user's own summary file, and edited tables, which the report would read."""
        files = self.read_manifest()["files"]
        foreign_names = [name for name in SUMMARY_FILES if name not in files]
        table_names = [name for name in files if name.startswith(f"tables/{self.owner}/")]
        return super().find_conflict([*names, *foreign_names, *table_names])


def choose_directory(out: str | None, corpus: Corpus, notebook: str) -> RunDirectory:
    """Return `out`, or else the first of figures/CORPUS, CORPUS-2... that has no conflict."""
    inputs = hash_inputs(corpus.synthetic, corpus.fingerprint)
    if out:
        directory = RunDirectory(get_base_directory() / Path(out).expanduser(), notebook, inputs)
        directory.check_conflicts()
        return directory
    parent = get_base_directory() / Path(os.environ.get("SPKLIB_FIGURES", "figures")).expanduser()
    names = generate_numbered_names(corpus.name)
    return next(
        directory
        for directory in (RunDirectory(parent / name, notebook, inputs) for name in names)
        if not directory.find_conflict()
        and set(directory.read_manifest()["inputs"].values()) <= {inputs}
    )
