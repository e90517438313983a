"""Upgrading the records of earlier releases in memory. Their files are not modified."""

from typing import Any

from spklib.suite.provenance import SYNTHETIC_WARNING
from spklib.suite.registry import get_builtin_results

_FORMAT_1_NOTE = (
    "Run by spklib 0.1.0, whose GTF-ICA dropped the DC bin and whose synthetic noises differed."
)
_EXTENDED_NOTEBOOKS = {"resemblyzer": "12_noise_matched"}  # a benchmark added rows to that table


def upgrade_record(notebook: str, record: dict[str, Any]) -> dict[str, Any]:
    """Return a record in the current format."""
    if record["format"] == 1:
        record = _upgrade_format_1(notebook, record)
    if record.pop("superseded", None):  # 0.2.0 stored the corpus once for all results
        corpus = {"corpus": record["corpus"]["name"], "synthetic": record["corpus"]["synthetic"]}
        record["results"] = [entry | corpus for entry in record["results"]]
    return record


def _upgrade_format_1(notebook: str, record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 listed results by name only, and its report computed claims from the tables."""
    builtin_results = get_builtin_results()
    names = list(record["results"])
    for name, (_, result) in reversed(builtin_results.items()):
        if result.about and result.about.name in record["results"]:
            names.insert(names.index(result.about.name) + 1, name)
    notes = record["notes"] + [_FORMAT_1_NOTE] * bool(record["tables"])
    sentences = [SYNTHETIC_WARNING] * record["corpus"]["synthetic"]
    if record["splits"]:
        sentences.append(f"{record['splits'][0]}; {len(record['parameters']['seeds'])} seed(s).")
    entries = []
    for name in names:
        entry = {"name": name, "kind": "figure", "small_print": " ".join(sentences + notes)}
        if name in builtin_results:
            result = builtin_results[name][1]
            entry |= result.to_record()
            if result.table_name in record["tables"]:
                entry |= {"made_by": name, "table": result.table_name, "kind": None}
        entries.append(entry)
    papers = [builtin_results[name][0].to_record() for name in names if name in builtin_results]
    return record | {
        "upgraded": True,
        "paper": papers[0] if papers else None,
        "group": "papers",
        "results": entries,
        "superseded": True,
        "extends": _EXTENDED_NOTEBOOKS.get(notebook),
        "notes": notes,
    }
