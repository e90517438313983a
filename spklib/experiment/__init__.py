"""Experiments that run systems on splits and return trial, search and correlation tables."""

from spklib.experiment.conditions import CLEAN, Condition
from spklib.experiment.correlations import run_correlations
from spklib.experiment.searches import make_search_table, run_search
from spklib.experiment.trials import enroll_split, get_split_columns, run_trials

__all__ = [
    "CLEAN",
    "Condition",
    "enroll_split",
    "get_split_columns",
    "make_search_table",
    "run_correlations",
    "run_search",
    "run_trials",
]
