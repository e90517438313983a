"""Plots of values with confidence intervals against one variable, as used for most results."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from spklib.formatting import format_condition_headings
from spklib.plots.style import (
    Plot,
    apply_style,
    get_figure_width,
    get_system_labels,
    get_system_style,
    get_variant_style,
)
from spklib.plots.tick_labels import fit_tick_labels, wrap_axis_label

LegendStyles = dict[str, dict[str, Any]]  # Line2D properties by legend label

AXIS_LABELS = {
    "rate": "Identification rate (%)",
    "correlation": "Correlation with clean",
    "separability": "Separability J",
    "order": "Model order (Gaussians)",
    "snr": "SNR (dB)",
    "train_snr": "SNR of the training speech (dB)",
    "set_size": "Gabor filters in the set",
    "trial_seconds": "Length of a trial (s)",
    "iteration": "Iterations of the search",
}
_MIN_TWO_COLUMN_INCHES = 4.5
_ORDINAL_COLUMNS = ("order", "trial_seconds", "iteration")


def draw_intervals(axes: Axes, x: Any, rows: pd.DataFrame, color: str, **style: Any) -> None:
    """Draw the confidence interval of each of `rows` as a vertical bar at `x`."""
    axes.vlines(x, rows["ci_low"], rows["ci_high"], color, **style)


def draw_lines(
    axes: Axes,
    values: pd.DataFrame,
    x: str,
    y: str,
    line_column: str,
    *,
    error_bars: bool = True,
    use_paper_labels: bool = True,
) -> LegendStyles:
    """Draw one line per value of `line_column`, and return the styles for a legend.

    The system determines the color. Lines are offset horizontally so that error bars do not
    overlap. If column `x` is categorical, the points are not connected.
    """
    is_numeric = pd.api.types.is_numeric_dtype(values[x])
    ticks = sorted(values[x].unique()) if is_numeric else list(values[x].unique())
    is_linear_scale = is_numeric and x not in _ORDINAL_COLUMNS
    x_values = ticks if is_linear_scale else list(range(len(ticks)))
    tick_positions = dict(zip(ticks, x_values, strict=True))
    tick_spacing = min(np.diff(x_values), default=1)
    groups = values.groupby(line_column, sort=False)
    max_spread = 0.45 if is_numeric else 0.7  # as a fraction of the tick spacing
    offset_step = tick_spacing * min(0.1, max_spread / len(groups)) * error_bars
    labels = get_system_labels(values["system"].unique())
    styles = {}
    for index, (name, rows) in enumerate(groups):
        rows = rows.assign(position=rows[x].map(tick_positions)).sort_values("position")
        positions = rows["position"] + (index - (len(groups) - 1) / 2) * offset_step
        style = get_system_style(rows["system"].iloc[0], index)
        if line_column == "system":
            styles[labels[str(name)] if use_paper_labels else str(name)] = style
        else:
            style |= get_variant_style(index)
            styles[str(name)] = style
        if not is_numeric:
            style["linestyle"] = ""
        if error_bars:
            draw_intervals(axes, positions, rows, style["color"], lw=0.7, alpha=0.6)
        axes.plot(positions, rows[y], **style)
    tick_labels = [f"{tick:g}" if is_numeric else str(tick) for tick in ticks]
    axes.set_xticks(x_values, tick_labels)
    axes.set_xlim(x_values[0] - tick_spacing / 2, x_values[-1] + tick_spacing / 2)
    axes.grid(axis="y")
    return styles


def add_style_legend(plot: Plot, styles: LegendStyles) -> Plot:
    """Add a legend of the line styles that have a label, if any has."""
    if labels := list(filter(None, styles)):
        plot.add_legend([Line2D([], [], **styles[label]) for label in labels], labels)
    return plot


@apply_style
def curves(
    values: pd.DataFrame,
    x: str,
    y: str = "rate",
    *,
    lines: str = "system",
    panels: str | None = None,
    use_paper_labels: bool = True,
    width: float | None = None,
) -> Plot:
    """Plot a table, such as a result of `rates`, with its 95% confidence intervals.

    Parameters
    ----------
    values : DataFrame
        A table with the columns `system`, `ci_low` and `ci_high`, and those named by `x` and `y`.
    x : str
        Column for the x-axis. Points are connected only if it is numeric: to connect the SNRs of
        one noise, group the table by `system` and `snr`.
    y : str
        Column for the y-axis.
    lines : str
        Column with one line per value.
    panels : str, optional
        Column with one subplot per value.
    use_paper_labels : bool
        Whether the legend labels each system as its paper does, instead of by its name in `values`.
    width : float, optional
        In inches. The default is the width in the rcParam `figure.figsize` if that is set, and
        otherwise 6.5. Below 4.5 inches, the subplots form one column.

    Returns
    -------
    Plot
        The figure, with `values` attached.

    Examples
    --------
    >>> rates = {"rate": [80, 90], "ci_low": [70, 85], "ci_high": [88, 94]}
    >>> plot = curves(pd.DataFrame({"system": "custom", "snr": [5, 15], **rates}), "snr")
    """
    styles: LegendStyles = {}
    table, xlabel = values, AXIS_LABELS.get(x, x)
    if x == "condition":
        headings, xlabel = format_condition_headings(values[x])
        table = values.assign(condition=values[x].map(headings))
    groups = list(table.groupby(panels, sort=False)) if panels else [("", table)]
    width = get_figure_width(width)
    is_wide = width >= _MIN_TWO_COLUMN_INCHES
    column_count = min(len(groups), 2 if is_wide else 1)
    row_count = math.ceil(len(groups) / column_count)
    plot = Plot((1.3 if is_wide else 1.0) + 2.1 * row_count, width)
    grid = plot.subplots(row_count, column_count, sharey=True, squeeze=False)
    xlabel = wrap_axis_label(xlabel, width, column_count)
    for index, (axes, (title, panel)) in enumerate(zip(grid.flat, groups, strict=False)):
        styles |= draw_lines(axes, panel, x, y, lines, use_paper_labels=use_paper_labels)
        axes.set_title(wrap_axis_label(str(title), width, column_count))
        axes.set_xlabel(xlabel if index >= len(groups) - column_count else "")
        axes.set_ylabel("" if index % column_count else AXIS_LABELS.get(y, y))
    for axes in grid.flat[len(groups) :]:
        axes.remove()
    if not pd.api.types.is_numeric_dtype(values[x]):
        fit_tick_labels(plot, row_count, column_count)
    return add_style_legend(plot, styles).attach_values(values)
