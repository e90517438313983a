"""Display formatting of tables: values with confidence intervals, and claims with verdicts."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from html import escape

import numpy as np
import pandas as pd

from spklib._util import disable_mathjax
from spklib.claims import MAX_REQUIRED_SPEAKERS, Claim
from spklib.experiment.conditions import CLEAN, parse_condition_name
from spklib.statistics import EQUIVALENCE_MARGIN_POINTS, MIN_INTERVAL_SPEAKERS, rates

__all__ = ["FormattedTable", "compare_with_demo_rates"]

_FORMAT_SPEC_BY_UNIT = {"points": "+.1f", "%": ".1f", "correlation": "+.3f"}
_ANSWER_BY_VERDICT = {"reproduced": "yes", "contradicted": "no", "inconclusive": "unclear"}
_RATE_TOLERANCE_POINTS = 3  # more than one of the demo's 40 trials
_MAX_WORD_CHARACTERS = 24  # a longer word, such as a file name, is split
_NO_BREAK_PATTERN = r"\([^()<]* to [^()<]*\)|\d (dB|s)\b"


@dataclass(frozen=True)
class FormattedTable:
    """A table of formatted strings, which displays as HTML in a notebook.

    Attributes
    ----------
    cells : DataFrame
        The displayed strings.
    footnote : str
        Text displayed below the table.
    values : DataFrame, optional
        The unformatted numeric values.
    """

    cells: pd.DataFrame
    footnote: str = ""
    values: pd.DataFrame | None = None

    def add_footnote(self, text: str) -> FormattedTable:
        """Return a copy with text appended to its footnote.

        Parameters
        ----------
        text : str
            Appended after a space.

        Returns
        -------
        FormattedTable
        """
        return replace(self, footnote=f"{self.footnote} {text}".strip())

    def _repr_html_(self) -> str:
        html = self.cells.to_html(index=False, border=0, justify="left")
        html = re.sub(_NO_BREAK_PATTERN, lambda match: match[0].replace(" ", "&nbsp;"), html)
        return disable_mathjax(f"{html}<p><small>{escape(self.footnote)}</small></p>")

    def __repr__(self) -> str:
        return f"{self.cells.to_string(index=False)}\n{self.footnote}"


def format_interval(value: float, low: float, high: float, format_spec: str = ".1f") -> str:
    """Format `value`, followed by its interval unless `low` is NaN.

    Examples
    --------
    >>> format_interval(2, -0.04, 3.96, "+.1f")
    '+2.0 (+0.0 to +4.0)'
    """
    format_spec = format_spec.replace(".", "z.")
    if np.isnan(value):
        return "undefined"
    interval = "" if np.isnan(low) else f" ({low:{format_spec}} to {high:{format_spec}})"
    return f"{value:{format_spec}}{interval}".replace("inf", "∞")


def format_intervals(values: pd.DataFrame, *columns: str, format_spec: str = ".1f") -> list[str]:
    """Format each row of three `columns`: a value, its lower bound and its upper bound."""
    return [
        format_interval(value, low, high, format_spec)
        for value, low, high in values[list(columns)].to_numpy()
    ]


def format_effect(effect: float, low: float, high: float, unit: str) -> str:
    """Format an effect with its interval and unit, at the precision of that unit."""
    if np.isnan(effect):
        unit = ""
    format_spec = _FORMAT_SPEC_BY_UNIT.get(unit, "+.2f")
    return f"{format_interval(effect, low, high, format_spec)} {unit}".strip()


def format_verdict(verdict: str) -> str:
    """Return a verdict as it is displayed: "no effect" is only as precise as its margin."""
    margin = f" above {EQUIVALENCE_MARGIN_POINTS:g} points"
    return verdict + margin * (verdict == "no effect")


def format_effects(rows: pd.DataFrame) -> list[str]:
    """Return `format_effect` of each row of a table of claims."""
    return [format_effect(*row) for row in rows[["effect", "ci_low", "ci_high", "unit"]].to_numpy()]


def pivot_table(values: pd.DataFrame, rows: str, columns: str, cells: str) -> pd.DataFrame:
    """Pivot a table of strings, keeping rows and columns in order of first appearance."""
    table = values.pivot(index=rows, columns=columns, values=cells)
    table = table.reindex(index=values[rows].unique(), columns=values[columns].unique())
    return table.fillna("").rename_axis(columns=None).reset_index()


def wrap_label(label: str, width: int) -> list[str]:
    """Wrap `label` to about `width` characters, never between a number and its unit.

    Examples
    --------
    >>> wrap_label("white 10 dB + telephone", 8)
    ['white', '10 dB +', 'telephone']
    """
    no_break_space = "\N{NO-BREAK SPACE}"
    split_label = re.sub(rf"(\S{{{_MAX_WORD_CHARACTERS}}})(?=\S)", r"\1 ", label)
    protected_label = re.sub(r"(?<=\d) (?=(dB|s)\b)", no_break_space, split_label)
    lines = textwrap.wrap(protected_label, width, break_long_words=False, break_on_hyphens=False)
    return [line.replace(no_break_space, " ") for line in lines] or [""]


def format_condition_headings(conditions: Iterable[str]) -> tuple[dict[str, str], str]:
    """Return the heading of each condition label, and a title that explains the headings.

    If all training speech is clean, the title states this and the headings omit it.

    Examples
    --------
    >>> format_condition_headings(["clean", "clean / telephone"])[0]
    {'clean': 'clean', 'clean / telephone': 'telephone'}
    """
    parts = {name: parse_condition_name(name) for name in conditions}
    train_names = {train_name for train_name, _ in parts.values()}
    if train_names <= {str(CLEAN)}:
        test_names = {name: test_name for name, (_, test_name) in parts.items()}
        return test_names, "Condition of the trials, after training on clean speech"
    has_train_and_test = any(test_name != name for name, (_, test_name) in parts.items())
    title = "Condition (training / trials)" if has_train_and_test else "Condition"
    return {name: name for name in parts}, title


def _format_verdict_detail(claim: Claim) -> str:
    """Format the number of reproduced parts and the number of speakers required."""
    details = []
    if len(claim.parts) > 1:
        reproduced_count = sum(part.verdict == "reproduced" for part in claim.parts.values())
        details.append(f"{reproduced_count} of {len(claim.parts)} parts")
        if claim.corrected_part_count < reproduced_count < len(claim.parts):
            details[-1] += f", {claim.corrected_part_count} after Holm's correction"
    if claim.required_speaker_count == MIN_INTERVAL_SPEAKERS:
        details.append(f"an interval needs {MIN_INTERVAL_SPEAKERS} speakers")
    elif claim.required_speaker_count:
        qualifier = "over" if claim.required_speaker_count == MAX_REQUIRED_SPEAKERS else "about"
        rounded_count = float(f"{claim.required_speaker_count:.2g}")
        details.append(f"needs {qualifier} {rounded_count:,.0f} speakers")
    return "; ".join(details)


def make_claim_table(claims: Iterable[Claim]) -> pd.DataFrame:
    """Return one row per claim, with an empty `part`, and one per part of a multi-part claim."""
    rows = []
    for claim in claims:
        answers = _ANSWER_BY_VERDICT if claim.statement.endswith("?") else {}
        results = [("", claim.verdict, claim.pooled_result, _format_verdict_detail(claim))]
        if len(claim.parts) > 1:
            results += [(name, part.verdict, part, "") for name, part in claim.parts.items()]
        for name, verdict, result, detail in results:
            labels = claim.variant, claim.statement, name, answers.get(verdict, verdict)
            rows.append((*labels, *result.effect, result.unit, detail, claim.is_check))
    columns = ["reading", "claim", "part", "verdict", "effect", "ci_low", "ci_high", "unit"]
    return pd.DataFrame(rows, columns=[*columns, "detail", "check"])


def format_claim_table(rows: pd.DataFrame, *, include_verdicts: bool = True) -> FormattedTable:
    """Format a `make_claim_table` result: each claim above its parts, or one row per variant.

    If `include_verdicts` is false, as for synthetic speech, only the effects are shown.
    """
    if not include_verdicts:
        rows = rows.assign(verdict="", detail="")
    formatted = rows.assign(effect=format_effects(rows))
    formatted["verdict"] = formatted["verdict"].map(format_verdict)
    formatted["verdict"] += formatted["detail"].map(lambda detail: detail and f" ({detail})")
    if (rows["reading"] != "").any():
        pooled_rows = formatted[formatted["part"] == ""]
        text = (pooled_rows["verdict"] + ": " + pooled_rows["effect"]).str.removeprefix(": ")
        pooled_rows = pooled_rows.assign(
            text=text, variant=pooled_rows["reading"].replace("", "default")
        )
        return FormattedTable(
            pivot_table(pooled_rows, "variant", "claim", "text"), "Effects (95% interval).", rows
        )
    formatted.loc[formatted["part"] != "", "claim"] = ""
    has_parts = bool((rows["part"] != "").any())
    columns = ["claim", *["part"] * has_parts, "effect", *["verdict"] * include_verdicts]
    return FormattedTable(
        formatted[columns].rename(columns={"effect": "effect (95% interval)"}), values=rows
    )


def compare_with_demo_rates(trials: pd.DataFrame, expected_rates: Mapping[str, float]) -> str:
    """Report whether each system's identification rate matches the demo's default result.

    Notebooks print this string for nbval to check. Exact rates are unsuitable, because
    floating-point rounding differs between processors and can change a close decision.

    Parameters
    ----------
    trials : DataFrame
        A trial table.
    expected_rates : mapping of str to float
        Each system's rate on the demo corpus with the default parameters, in percent.

    Returns
    -------
    str
        A fixed sentence if every rate is within 3 percentage points of its expected value, and
        otherwise the actual rates.

    Examples
    --------
    >>> trials = pd.DataFrame({"system": "a", "speaker": ["x", "y"], "decision": "x"})
    >>> compare_with_demo_rates(trials, {"a": 49})
    'Each rate is within 3 points of that.'
    >>> compare_with_demo_rates(trials, {"a": 60})
    'Here: a 50%.'
    """
    actual_rates = rates(trials, ["system"]).set_index("system")["rate"]
    if ((actual_rates - pd.Series(expected_rates)).abs() <= _RATE_TOLERANCE_POINTS).all():
        return f"Each rate is within {_RATE_TOLERANCE_POINTS} points of that."
    rate_texts = (f"{system} {rate:.0f}%" for system, rate in actual_rates.items())
    return f"Here: {', '.join(rate_texts)}."
