"""The report's page: an abstract; each paper's results, verdicts and explanation; an appendix."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from spklib._util import SpklibError
from spklib.formatting import format_effect, format_verdict
from spklib.suite import run
from spklib.suite.provenance import SYNTHETIC_WARNING, describe_sessions
from spklib.suite.published import PUBLISHED_DIRECTORY
from spklib.suite.registry import get_builtin_results
from spklib.suite.results import TABLE_KIND, ResultEntry, get_recorded_table
from spklib.suite.verdicts import exclude_checks
from spklib.tables import read_csv

FINDINGS_FILE = "findings.txt"


@dataclass
class _Chapter:
    """A paper's record, its protocol as it was run, and its result entries by section."""

    paper: dict[str, Any]
    protocol: str = ""
    sections: dict[str, list[ResultEntry]] = field(default_factory=dict)


def render_article(
    directory: Path,
    records: Mapping[str, run.Record],
    tables: Mapping[str, pd.DataFrame],
    encode_image: Callable[[str], str],
) -> str:
    """Return the HTML page of a run, from its records and its `make_verdict_tables`.

    `encode_image` returns the base64 of a result's PNG file, or "" if it has none.
    """
    entries = {entry["name"]: entry for record in records.values() for entry in record["results"]}
    abstract, comments = _read_findings(directory / FINDINGS_FILE, entries)
    corpora = {record["corpus"]["fingerprint"]: record["corpus"] for record in records.values()}
    published_report = PUBLISHED_DIRECTORY / "report.html"
    has_link = published_report.exists() and published_report.anchor == directory.absolute().anchor
    template = files(__package__).joinpath("report.html.j2").read_text(encoding="utf-8")
    return jinja2.Template(template, autoescape=True).render(
        **{name: table.to_dict("records") for name, table in tables.items()},
        abstract=abstract or _count_verdicts(tables["claims"]),
        comments=comments,
        chapters=_make_chapters(directory, records),
        evidence={name: _find_evidence(name, entries) for name in tables["claims"]["result"]},
        records=records,
        corpora=list(corpora.values()),
        published_link=has_link and Path(os.path.relpath(published_report, directory)).as_posix(),
        synthetic_warning=SYNTHETIC_WARNING,
        table_kind=TABLE_KIND,
        encode_image=encode_image,
        format_table=lambda entry: get_recorded_table(entry)._repr_html_(),
        format_effect=format_effect,
        format_verdict=format_verdict,
    )


def _read_findings(path: Path, names: Collection[str]) -> tuple[list[str], dict[str, str]]:
    """Return the author's paragraphs: the abstract, and those that begin with a result's name."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines() if path.exists() else []
    except UnicodeDecodeError:
        raise SpklibError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    abstract = []
    comments: dict[str, str] = {}
    for line in filter(str.strip, lines):
        name, _, text = line.partition(":")
        if name in names:
            comments[name] = comments.get(name, "") + text
        else:
            abstract.append(line)
    return abstract, comments


def _count_verdicts(claims: pd.DataFrame) -> list[str]:
    sentences = []
    for paper, rows in exclude_checks(claims).groupby("paper", sort=False):
        counts = Counter(map(format_verdict, rows["verdict"]))
        tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
        sentences.append(f"Verdicts on {paper}'s claims: {tally}.")
    return sentences


def _find_evidence(name: str, entries: Mapping[str, ResultEntry]) -> ResultEntry:
    """Return the entry of the figure or table that a result's claims are about, or else its own."""
    _, result = get_builtin_results().get(name, (None, None))
    return entries.get(result.about.name if result and result.about else name, entries[name])


def _select_section(entry: ResultEntry, group: str) -> str:
    _, result = get_builtin_results().get(entry["name"], (None, None))
    if result and result.section:
        return result.section
    is_listed_as_verdict = result and "claims" in entry
    return "appendix" if is_listed_as_verdict or (result and group != "papers") else "results"


def _describe_protocol(first_split: str, segments: pd.DataFrame) -> str:
    split_count = len(segments.groupby(list(segments.columns.intersection(["seed", "draw"]))))
    speaker_count = segments["speaker"].nunique()
    total = f"{split_count} splits, of {speaker_count} speakers in all. The first is "
    return f"{total if split_count > 1 else ''}{first_split}. {describe_sessions(segments)}"


def _make_chapters(directory: Path, records: Mapping[str, run.Record]) -> list[_Chapter]:
    chapters: dict[str, _Chapter] = {}
    for notebook, record in records.items():
        paper = record["paper"] or {"title": "Other results"}
        for entry in record["results"]:
            chapter = chapters.setdefault(paper["title"], _Chapter(paper))
            chapter.sections.setdefault(_select_section(entry, record["group"]), []).append(entry)
            splits_path = run.get_table_path(directory, notebook, "splits")
            if not chapter.protocol and record["splits"] and splits_path.exists():
                chapter.protocol = _describe_protocol(record["splits"][0], read_csv(splits_path))
    return list(chapters.values())
