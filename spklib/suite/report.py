"""The report of a run, rebuilt from its tables: verdicts, results, departures and provenance."""

import base64
import json
from pathlib import Path
from typing import Any

import pandas as pd

from spklib._util import SpklibError
from spklib._util.files import write_text
from spklib._util.parallel import track_progress
from spklib.plots.differences import plot_claim_summary
from spklib.suite import run
from spklib.suite.article import render_article
from spklib.suite.registry import get_builtin_results
from spklib.suite.results import TABLE_KIND, ResultEntry, write_result
from spklib.suite.verdicts import exclude_checks, make_verdict_tables
from spklib.tables import read_csv, write_csv


def report(folder: str | Path, *, redraw: bool = True) -> Path:
    """Write a run's figures, verdicts, run.json and report.html from its tables, without audio.

    Parameters
    ----------
    folder : str or Path
        The directory of the run. A file in it that was edited stays, and the new version gets the
        suffix `-2`.
    redraw : bool
        Whether existing results of the built-in papers are computed again. Figures of signals, and
        user-defined results, never are.

    Returns
    -------
    Path
        The report.
    """
    directory = run.RunDirectory(Path(folder).expanduser())
    if not (records := run.read_records(directory.path)):
        raise SpklibError(
            f"{folder} contains no results of 'spklib reproduce' or of a sweep point."
        )
    with directory.stage_files(prune=True) as staging_directory:
        for notebook, record in track_progress(records.items(), "Report"):
            original = json.dumps(record)
            for entry in record["results"]:
                exists = entry["kind"] == TABLE_KIND or _find_image(directory, entry["name"])
                if entry.get("made_by") in get_builtin_results() and (redraw or not exists):
                    _redraw_result(entry, notebook, records, directory.path, staging_directory)
            if json.dumps(record) != original and not record.get("upgraded"):
                run.write_record(staging_directory, notebook, record)
        run.write_json(staging_directory / "run.json", _summarize_records(records))
        tables = make_verdict_tables(records.values())
        for name, table in tables.items():
            write_csv(table, staging_directory / f"{name}.csv")
        if len(claims := exclude_checks(tables["claims"]).dropna(subset="effect")):
            names = ", ".join(dict.fromkeys(item["corpus"]["name"] for item in records.values()))
            footnote = f"On {names}. The report says which noises are synthetic."
            figure = plot_claim_summary(claims, tables["claim_parts"], footnote)
            figure.save(staging_directory / "claims")

        def encode_image(name: str) -> str:
            staged_path = staging_directory / f"{Path(name).name}.png"
            path = staged_path if staged_path.exists() else _find_image(directory, name)
            return base64.b64encode(path.read_bytes()).decode() if path else ""

        page = render_article(directory.path, records, tables, encode_image)
        write_text(staging_directory / "report.html", page)
    return directory.path / directory.written_files["report.html"]


def _find_image(directory: run.RunDirectory, name: str) -> Path | None:
    """Return the PNG file of a result as spklib wrote it, or else as the user edited it."""
    name = f"{Path(name).name}.png"
    paths = (directory.path / directory.resolve_name(name), directory.path / name)
    return next(filter(Path.exists, paths), None)


def _redraw_result(
    entry: ResultEntry, notebook: str, records: dict[str, run.Record], source: Path, target: Path
) -> None:
    """Compute a result from its table in `source`, write it to `target`, and update its entry."""
    paper, result = get_builtin_results()[entry["made_by"]]
    record = records[notebook]
    if record["paper"]["name"] == paper.name:
        record["paper"] = paper.to_record()
    entry |= {"caption": result.caption, "label": result.label}
    paths = [run.get_table_path(source, notebook, entry["table"])] + [
        run.get_table_path(source, name, entry["table"])
        for name, other in records.items()
        if other.get("extends") == notebook
        and entry["table"] in other["tables"]
        and all(other[key] == record[key] for key in ("split_hash", "noises"))
    ]
    try:
        table = pd.concat(map(read_csv, paths), ignore_index=True)
        write_result(result(table.assign(draw=table.get("draw", ""))), entry, target)  # format 1
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise SpklibError(
            f"{entry['name']} cannot be computed from {paths[0]} ({type(error).__name__}: {error})"
            f". If that file is corrupt or was edited, delete it and run {notebook} again."
        ) from None


def _summarize_records(records: dict[str, run.Record]) -> dict[str, Any]:
    notebooks = {
        notebook: {key: value for key, value in record.items() if key != "paper"}
        | {"results": [entry["name"] for entry in record["results"]]}
        for notebook, record in records.items()
    }
    return {"format": run.FORMAT_VERSION, "notebooks": notebooks}
