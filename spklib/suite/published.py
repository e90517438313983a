"""The published run, as the notebooks display it beside their own results."""

from collections.abc import Iterable
from html import escape

from IPython.display import HTML, Image, display

from spklib._util.source import PACKAGE_DIRECTORY
from spklib.formatting import FormattedTable, format_effects, format_verdict
from spklib.suite.results import TABLE_KIND, get_recorded_table
from spklib.suite.run import read_records
from spklib.suite.verdicts import exclude_checks, make_verdict_tables

__all__ = ["show_verdicts"]

_WHEEL_DIRECTORY = PACKAGE_DIRECTORY / "published"
PUBLISHED_DIRECTORY = (
    _WHEEL_DIRECTORY
    if _WHEEL_DIRECTORY.is_dir()
    else PACKAGE_DIRECTORY.parent / "figures/librispeech"
)
PUBLISHED_LABEL = "Published run on LibriSpeech, not computed here."
_IMAGE_WIDTH_PIXELS = 715  # that of a notebook's own figures


def _format_paragraph(heading: str, text: str) -> HTML:
    return HTML(f"<p><b>{escape(heading)}</b> {escape(text)}</p>")


def show_published(names: Iterable[str]) -> None:
    """Display results by name, and the verdicts over all readings on any claims among them."""
    records = read_records(PUBLISHED_DIRECTORY).values()
    entries = {entry["name"]: entry for record in records for entry in record["results"]}
    claims = make_verdict_tables(records)["claims"]
    for name in filter(entries.__contains__, names):
        label = _format_paragraph(PUBLISHED_LABEL, entries[name]["caption"])
        if entries[name]["kind"] == TABLE_KIND:
            display(label, get_recorded_table(entries[name]))
        elif (path := PUBLISHED_DIRECTORY / f"{name}.png").exists():
            display(label, Image(path.read_bytes(), width=_IMAGE_WIDTH_PIXELS))
        for claim in claims[(claims["result"] == name) & (claims["readings"] != "")].itertuples():
            verdict = format_verdict(claim.verdict)
            agreement = f"Other readings that agree with the default: {claim.readings}."
            display(_format_paragraph(f"{claim.claim}: {verdict}.", agreement))


def show_verdicts() -> None:
    """Display the published run's verdict on each claim of the papers."""
    claims = make_verdict_tables(read_records(PUBLISHED_DIRECTORY).values())["claims"]
    if len(claims := exclude_checks(claims)):
        cells = claims[["paper", "claim"]].assign(verdict=claims["verdict"].map(format_verdict))
        cells["effect (95% interval)"] = format_effects(claims)
        display(
            _format_paragraph(PUBLISHED_LABEL, "The verdict on each claim."), FormattedTable(cells)
        )
