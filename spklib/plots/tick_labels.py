"""Wrapping and rotation of x-axis labels, for any number and length of labels."""

from typing import Any

import matplotlib
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from spklib.formatting import wrap_label
from spklib.plots.style import Plot

_MARGIN_INCHES = 0.75  # reserved for the y-axis labels
_LABEL_GAP_INCHES = 0.08
_LINE_HEIGHT_INCHES_PER_POINT = 0.15 / 9
_MAX_VERTICAL_LINE_CHARACTERS = 30  # for a label rotated by 90 degrees


def _measure_width_inches(lines: list[str], size_key: Any = "xtick.labelsize") -> float:
    font = FontProperties(size=matplotlib.rcParams[size_key])
    measure_text = text_to_path.get_text_width_height_descent
    return max(measure_text(line, font, ismath=False)[0] for line in lines) / 72


def _wrap_to_width(
    label: str, max_width_inches: float, size_key: str = "xtick.labelsize"
) -> list[str] | None:
    """Wrap `label` in the fewest lines that fit the width. Return None if a word is too wide."""
    for character_count in range(len(label) + 1, 0, -1):
        lines = wrap_label(label, character_count)
        if _measure_width_inches(lines, size_key) <= max_width_inches:
            return lines
    return None


def wrap_axis_label(label: str, figure_width: float, column_count: int) -> str:
    """Wrap an axis label or a title to the width of one of `column_count` subplots."""
    max_width_inches = (figure_width - _MARGIN_INCHES) / column_count
    return "\n".join(_wrap_to_width(label, max_width_inches, "axes.labelsize") or [label])


def fit_tick_labels(plot: Plot, row_count: int, column_count: int) -> None:
    """Wrap the x-axis tick labels of a subplot grid, or rotate them if they still do not fit.

    The figure is enlarged by the size of the labels, so that the subplots keep their size.
    """
    figure_width = plot.get_figwidth()
    font = FontProperties(size=matplotlib.rcParams["xtick.labelsize"])
    line_height = _LINE_HEIGHT_INCHES_PER_POINT * font.get_size_in_points()
    subplot_width = (figure_width - _MARGIN_INCHES) / column_count
    max_label_height = 0.0
    for axes in plot.axes:
        labels = [tick_label.get_text() for tick_label in axes.get_xticklabels()]
        max_width_inches = subplot_width / len(labels) - _LABEL_GAP_INCHES
        candidates = (_wrap_to_width(label, max_width_inches) for label in labels)
        wrapped_labels = list(filter(None, candidates))
        is_horizontal = len(wrapped_labels) == len(labels)
        if is_horizontal:
            label_height = line_height * max(map(len, wrapped_labels))
        else:
            wrapped_labels = [wrap_label(label, _MAX_VERTICAL_LINE_CHARACTERS) for label in labels]
            label_height = max(map(_measure_width_inches, wrapped_labels))
            spacing = line_height * max(map(len, wrapped_labels)) + _LABEL_GAP_INCHES
            figure_width = max(figure_width, _MARGIN_INCHES + column_count * len(labels) * spacing)
        max_label_height = max(max_label_height, label_height)
        axes.set_xticklabels(map("\n".join, wrapped_labels), rotation=0 if is_horizontal else 90)
    added_height = row_count * (max_label_height - line_height)
    plot.set_size_inches(figure_width, plot.get_figheight() + added_height)
