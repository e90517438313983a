"""Writing a notebook's results together with their tables and its record."""

import os
import platform
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import spklib
from spklib._util import SpklibError, compute_digest
from spklib._util.cache import get_library_versions
from spklib._util.source import get_source_hash
from spklib.corpus import Split
from spklib.experiment.trials import get_split_columns
from spklib.formatting import FormattedTable
from spklib.suite import run
from spklib.suite.report import report
from spklib.suite.results import ResultEntry, move_index_to_columns, write_result
from spklib.tables import read_csv, write_csv

_SPLIT_COLUMNS = ("split", "draw", "synthetic")
_SCORE_DECIMALS = dict.fromkeys(("best_score", "true_score", "threshold"), 3)


def validate_name(name: str) -> str:
    """Return the name of a study or a result, if it can be part of a file name."""
    if not re.fullmatch(r"\w[\w .+-]*", name):
        raise SpklibError(f"A name may contain only letters, digits, _ and -; got {name!r}.")
    return name


class Recorder:
    """Commits each result of a notebook to its directory, with the record so far.

    Under `reproduce` or `sweep` it commits to their staging directory instead, so that a notebook
    that fails replaces nothing.
    """

    def __init__(self, directory: run.RunDirectory, description: dict[str, Any]) -> None:
        self._final_path = directory.path
        self._notebook = directory.owner
        if staging_path := os.environ.get(run.STAGING_VARIABLE):
            directory = run.RunDirectory(Path(staging_path), directory.owner)
        self._directory = directory
        self._splits: dict[str, Split] = {}
        self._tables: dict[str, pd.DataFrame] = {}
        self._table_files: dict[str, bytes] = {}  # most tables are shown several times
        self._entries: dict[str, ResultEntry] = {}
        self._is_finished = False
        versions = {"python": platform.python_version(), "spklib": spklib.__version__}
        self._description = description | {
            "source": get_source_hash(),
            "versions": versions | get_library_versions(),
        }

    def add_result(
        self,
        entry: ResultEntry,
        draw: Callable[[Any], Any],
        table: pd.DataFrame | None = None,
        splits: Sequence[Split] = (),
    ) -> Figure | FormattedTable:
        """Write the result of `draw(table)`, and store the table and its splits.

        A result that the report can redraw is drawn from the table as stored, so that both agree.
        """
        key = validate_name(entry["name"])
        if key in self._find_reserved_names():  # the other notebook's claims are the paper's
            entry |= {"name": f"{self._notebook}-{key}", "counted": False}
        self._splits |= {split.origin_id: split for split in splits}
        with self._directory.stage_files() as staging_directory:
            if table is not None:
                stored_table = self._store_table(key, entry, table, staging_directory)
                table = stored_table if "made_by" in entry else table
            output = write_result(draw(table), entry, staging_directory)
            self._entries[key] = entry
            self._write_record(staging_directory)
        if self._is_finished:
            self.finalize_record()
        return output

    def _find_reserved_names(self) -> set[str]:
        """Return the names of the report's files, and of other notebooks' results."""
        records = run.read_records(self._final_path)
        records.pop(self._notebook, None)
        names = {entry["name"] for record in records.values() for entry in record["results"]}
        return names | {Path(name).stem for name in run.SUMMARY_FILES}

    def _store_table(
        self, key: str, entry: ResultEntry, table: pd.DataFrame, directory: Path
    ) -> pd.DataFrame:
        """Write a table, under the result's name if another result has one of its own name."""
        table = move_index_to_columns(table).round(_SCORE_DECIMALS)
        names_in_use = [other.get("table") for name, other in self._entries.items() if name != key]
        is_encoded = entry["table"] in self._tables and table.equals(self._tables[entry["table"]])
        if entry["table"] in names_in_use and not is_encoded:
            entry["table"] = key
        name = entry["table"]
        path = run.get_table_path(directory, self._notebook, name)
        if is_encoded:
            path.parent.mkdir(parents=True)
            path.write_bytes(self._table_files[name])
        else:
            write_csv(table, path)
            self._tables[name], self._table_files[name] = table, path.read_bytes()
        return read_csv(path)

    def _write_record(self, directory: Path) -> None:
        entries = list(self._entries.values())
        splits = list(self._splits.values())
        table_names = [entry["table"] for entry in entries if "table" in entry]
        if splits:
            table_names.insert(0, "splits")
            tables = (
                split.to_dataframe().assign(
                    **{name: get_split_columns(split)[name] for name in _SPLIT_COLUMNS}
                )
                for split in splits
            )
            write_csv(pd.concat(tables), run.get_table_path(directory, self._notebook, "splits"))
        split_notes = [note for split in splits for note in split.messages.values()]
        record = {
            "format": run.FORMAT_VERSION,
            **self._description,
            "splits": list(dict.fromkeys(map(str, splits))),
            "notes": list(dict.fromkeys([*split_notes, *self._description["notes"]])),
            "split_hash": compute_digest(
                [u.digest for split in splits for u in split.train + split.trials]
            ),
            "tables": list(dict.fromkeys(table_names)),
            "results": entries,
        }
        run.write_record(directory, self._notebook, record)

    def finalize_record(self) -> list[str]:
        """Delete what only an earlier run wrote, update any report, and return the result names."""
        self._is_finished = True
        with self._directory.stage_files(prune=True) as staging_directory:
            self._write_record(staging_directory)
        if (self._directory.path / "run.json").exists():
            report(self._directory.path, redraw=False)
        return [entry["name"] for entry in self._entries.values()]
