"""Figures from tables and arrays, in one consistent style."""

from spklib.plots.curves import curves
from spklib.plots.style import Plot

__all__ = ["Plot", "curves"]
