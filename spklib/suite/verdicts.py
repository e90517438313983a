"""A run's verdicts as tables, from the claims that its notebooks evaluated on real speech."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from spklib.suite.run import Record

_EFFECT_COLUMNS = ["effect", "ci_low", "ci_high"]
_COMMON_COLUMNS = ["paper", "claim", "verdict", *_EFFECT_COLUMNS, "unit"]
_DEFAULT_READINGS = ("", "default")
_READING_COLUMNS = [
    "detail",
    "reading",
    *(f"default_{name}" for name in ("verdict", *_EFFECT_COLUMNS)),
]


def _collect_claims(records: Iterable[Record]) -> pd.DataFrame:
    rows = [
        {"check": False}
        | row
        | {"paper": record["paper"]["name"], "result": entry["name"], "record": record}
        for record in records
        for entry in record["results"]
        if entry.get("counted") and entry.get("synthetic") is False
        for row in entry.get("claims", ())
    ]
    columns = [*_COMMON_COLUMNS, "detail", "part", "reading", "check", "result", "record"]
    types = dict.fromkeys(_EFFECT_COLUMNS, float) | {"check": bool}
    return pd.DataFrame(rows, columns=columns).astype(types)


def _is_same_experiment(first: Record, second: Record) -> bool:
    """Return whether two notebooks had the same corpus, and equal scalar parameters.

    Only then does a reading in one say anything about a verdict in the other.
    """
    shared_names = first["parameters"].keys() & second["parameters"].keys()
    pairs = [(first["parameters"][name], second["parameters"][name]) for name in shared_names]
    is_equal = all(value == other for value, other in pairs if not isinstance(value, list))
    return is_equal and first["corpus"]["fingerprint"] == second["corpus"]["fingerprint"]


def _match_readings(rows: pd.DataFrame) -> pd.DataFrame:
    """Join each other reading to the default in its own result, which has its orders and seeds.

    A reading with exactly the default's effect cannot affect that claim, and is left out.
    """
    is_default = rows["reading"].isin(_DEFAULT_READINGS)
    keys = ["result", "claim"]
    columns = ["verdict", *_EFFECT_COLUMNS]
    defaults = rows[is_default].set_index(keys)[columns].add_prefix("default_")
    readings = rows[~is_default].join(defaults, keys, "inner")
    differs = [readings[name] != readings[f"default_{name}"] for name in _EFFECT_COLUMNS]
    return readings[np.any(differs, axis=0)]


def _compare_with_readings(claim: pd.Series, readings: pd.DataFrame) -> pd.Series:
    """Count the other readings that agree with the default, and apply one that reverses it."""
    rows = readings[(readings["paper"] == claim["paper"]) & (readings["claim"] == claim["claim"])]
    disagreeing = rows[rows["verdict"] != rows["default_verdict"]]
    claim = claim.copy()
    if len(rows):
        claim["readings"] = f"{len(rows) - len(disagreeing)} of {len(rows)}"
    if len(counts := disagreeing["verdict"].value_counts(sort=False)):
        claim["readings"] += f" ({', '.join(f'{n} {name}' for name, n in counts.items())})"
    is_reversed = np.where(
        disagreeing["default_effect"] > 0, disagreeing["ci_high"] < 0, disagreeing["ci_low"] > 0
    )
    if is_reversed.any():
        claim["verdict"] = "depends on the reading"
    return claim


def exclude_checks(claims: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the table "claims" that are tallied: those that are not checks."""
    return claims[~claims["check"].astype(bool)]


def make_verdict_tables(records: Iterable[Record]) -> dict[str, pd.DataFrame]:
    """Return the papers' claims and checks, their parts and other readings, and our questions."""
    rows = _collect_claims(records)
    is_question = rows["claim"].astype(str).str.endswith("?")
    is_part = rows["part"] != ""
    is_default = rows["reading"] == ""
    claims = rows[~is_question & ~is_part & is_default]
    claims = claims.assign(readings="", default_verdict=claims["verdict"])
    readings = _match_readings(rows[~is_question & ~is_part])
    default_records = dict(zip(claims["claim"], claims["record"], strict=True))
    is_comparable = [
        claim in default_records and _is_same_experiment(record, default_records[claim])
        for claim, record in zip(readings["claim"], readings["record"], strict=True)
    ]
    readings = readings.loc[is_comparable]
    if len(claims):
        claims = claims.apply(_compare_with_readings, axis=1, args=(readings,))
    questions = rows.loc[is_question & ~is_part, [*_COMMON_COLUMNS, "detail"]]
    claim_columns = [*_COMMON_COLUMNS, "detail", "readings", "result", "default_verdict", "check"]
    return {
        "claims": claims[claim_columns],
        "claim_parts": rows.loc[~is_question & is_part & is_default, [*_COMMON_COLUMNS, "part"]],
        "claim_readings": readings[[*_COMMON_COLUMNS, *_READING_COLUMNS]],
        "questions": questions.rename(columns={"claim": "question", "verdict": "answer"}),
    }
