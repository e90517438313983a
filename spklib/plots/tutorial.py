"""Simple plots of arrays, for the worked examples in the notebooks. None is a result.

The parameter `panels` maps each subplot's title to its data.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize

from spklib._util import Array
from spklib.features.gabor import make_gabor_kernels
from spklib.plots.curves import LegendStyles, add_style_legend
from spklib.plots.style import Plot, add_panels, apply_style, get_variant_style

__all__ = [
    "plot_bars",
    "plot_decisions",
    "plot_filter_sets",
    "plot_heatmaps",
    "plot_lines",
    "plot_mixtures",
    "plot_running_scores",
    "plot_scatter",
    "plot_stages",
    "plot_strips",
]

_COLORS = ("black", "#CC6677", "#6699CC", "#999933")
_MAX_SCATTER_POINTS = 1500  # more would saturate the plot
_DIVERGING_COLORMAP = "RdBu_r"  # red is positive, blue negative, and white zero
_FILTERS_PER_ROW = 6
_TILE_WIDTH_FRAMES = 116  # a kernel's 101 lags and a margin
_TILE_HEIGHT_BANDS = 27  # a kernel's 19 bands and its label

Panels = Mapping[str, Mapping[str, Array]]


def _get_line_style(index: int) -> dict[str, Any]:
    color = _COLORS[index % len(_COLORS)]
    return {"color": color, "linestyle": get_variant_style(index)["linestyle"], "linewidth": 1}


@apply_style
def plot_lines(x: Array, panels: Panels, xlabel: str, ylabel: str, *, log: bool = False) -> Plot:
    """Plot labelled lines against a shared x-axis, in one column of subplots.

    Parameters
    ----------
    x : array, shape (n_points,)
        The x values of every line.
    panels : mapping of str to mapping of str to array, shape (n_points,)
        The y values, by subplot title and then by legend label. An empty label has no legend entry.
    xlabel, ylabel : str
        Axis labels.
    log : bool
        Whether the y-axis is logarithmic.

    Returns
    -------
    Plot

    Examples
    --------
    >>> x = np.linspace(0, 1, 50)
    >>> plot = plot_lines(x, {"Powers": {"square": x**2, "cube": x**3}}, "x", "y")
    """
    plot = Plot(1.2 + 1.15 * len(panels))
    styles: LegendStyles = {}
    grid = plot.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, lines) in zip(grid, panels.items(), strict=True):
        for name, y in lines.items():
            axes.plot(x, y, **styles.setdefault(name, _get_line_style(len(styles))))
        axes.set_title(title, loc="left")
        axes.set(ylabel=ylabel, yscale="log" if log else "linear")
        axes.margins(x=0)
    grid[-1].set_xlabel(xlabel)
    if np.issubdtype(np.asarray(x).dtype, np.integer):
        grid[-1].locator_params(axis="x", integer=True)
    return add_style_legend(plot, styles)


@apply_style
def plot_stages(panels: Mapping[str, tuple[Array, Array, str]]) -> Plot:
    """Plot the stages of a computation, with two subplots per row.

    Parameters
    ----------
    panels : mapping of str to tuple
        The tuple (x, y, xlabel) by subplot title. `x` and `y` have shape (n_points,). Points have
        markers if `x` has an integer dtype.

    Returns
    -------
    Plot
    """
    row_count = math.ceil(len(panels) / 2)
    plot = Plot(0.2 + 1.7 * row_count)
    for index, (title, (x, y, xlabel)) in enumerate(panels.items()):
        axes = plot.add_subplot(row_count, 2, index + 1)
        is_discrete = np.issubdtype(x.dtype, np.integer)
        axes.plot(x, y, "o-" if is_discrete else "-", color="black", linewidth=0.7, markersize=3)
        axes.locator_params(axis="x", integer=is_discrete, nbins=6)
        axes.set_title(title, loc="left")
        axes.set_xlabel(xlabel)
    return plot


@apply_style
def plot_heatmaps(
    panels: Mapping[str, Array], xlabel: str, ylabel: str, colorbar_label: str
) -> Plot:
    """Plot matrices in one row, on a shared color scale.

    The scale is gray if no value is negative, and otherwise red (positive) and blue (negative).

    Parameters
    ----------
    panels : mapping of str to array, shape (n_rows, n_columns)
        Matrices by subplot title.
    xlabel, ylabel : str
        Axis labels.
    colorbar_label : str
        Name of the plotted quantity.

    Returns
    -------
    Plot
    """
    plot = Plot(2.6)
    is_signed = any(matrix.min() < 0 for matrix in panels.values())
    max_magnitude = max(np.abs(matrix).max() for matrix in panels.values())
    norm = CenteredNorm(halfrange=max_magnitude) if is_signed else Normalize(0, max_magnitude)
    colormap = _DIVERGING_COLORMAP if is_signed else None
    for axes, matrix in add_panels(plot, panels, xlabel, ylabel):
        image = axes.imshow(matrix, colormap, norm, origin="upper")
        axes.locator_params(integer=True, nbins=5)
    plot.colorbar(image, ax=plot.axes, label=colorbar_label)
    return plot


def _draw_points(axes: Axes, points: Array, color: str) -> None:
    subsample = points[:: math.ceil(len(points) / _MAX_SCATTER_POINTS)]
    axes.plot(*subsample.T, ".", color=color, markersize=3, markeredgewidth=0, alpha=0.45)


def _draw_ellipse(axes: Axes, mean: Array, covariance: Array, **style: Any) -> None:
    """Draw a Gaussian's mean and its contour at two standard deviations."""
    angles = np.linspace(0, 2 * np.pi, 100)
    outline = 2 * np.linalg.cholesky(covariance) @ [np.cos(angles), np.sin(angles)]
    axes.plot(*(mean[:, None] + outline), **style)
    axes.plot(*mean, "+", color=style["color"], markersize=9, markeredgewidth=1.6)


@apply_style
def plot_scatter(panels: Panels, xlabel: str, ylabel: str, *, draw_ellipses: bool = False) -> Plot:
    """Plot labelled sets of points, in one row of subplots.

    Parameters
    ----------
    panels : mapping of str to mapping of str to array, shape (n_points, 2)
        Points by subplot title and then by legend label. Large sets are subsampled.
    xlabel, ylabel : str
        Axis labels.
    draw_ellipses : bool
        Whether to draw each set's mean and its covariance ellipse at two standard deviations.

    Returns
    -------
    Plot
    """
    plot = Plot(3.0 if draw_ellipses else 2.4)
    styles: LegendStyles = {}
    for axes, point_sets in add_panels(plot, panels, xlabel, ylabel):
        for name, points in point_sets.items():
            style = styles.setdefault(name, _get_line_style(len(styles)))
            _draw_points(axes, points, style["color"])
            if draw_ellipses:
                _draw_ellipse(axes, points.mean(axis=0), np.cov(points.T), **style)
        if not draw_ellipses:  # preserve the shape of the distribution
            axes.set_aspect("equal", "datalim")
    return add_style_legend(plot, styles)


@apply_style
def plot_mixtures(points: Array, panels: Mapping[str, Sequence[Array]]) -> Plot:
    """Plot the components of two-dimensional Gaussian mixtures over cepstral frames.

    Parameters
    ----------
    points : array, shape (n_frames, 2)
        The cepstral coefficients C(1) and C(2).
    panels : mapping of str to sequence of array
        Mixtures by subplot title. Each has weights, shape (n_components,), then means and
        variances, shape (n_components, 2). An ellipse's line width increases with its weight.

    Returns
    -------
    Plot
    """
    plot = Plot(2.8)
    margins = 0.15 * np.ptp(points, axis=0)
    xlim, ylim = zip(points.min(axis=0) - margins, points.max(axis=0) + margins, strict=True)
    for axes, mixture in add_panels(plot, panels, "C(1)", "C(2)", sharex=True, sharey=True):
        _draw_points(axes, points, "0.3")
        for weight, mean, variance in zip(*mixture, strict=True):
            _draw_ellipse(axes, mean, np.diag(variance), color=_COLORS[1], lw=0.3 + 4 * weight)
        axes.set(xlim=xlim, ylim=ylim)
    return plot


@apply_style
def plot_bars(values: Mapping[str, float], highlighted_name: str, xlabel: str, ylabel: str) -> Plot:
    """Plot a bar chart with one highlighted bar.

    Parameters
    ----------
    values : mapping of str to float
        Bar heights by name.
    highlighted_name : str
        The key of the bar that is black. The others are gray.
    xlabel, ylabel : str
        Axis labels.

    Returns
    -------
    Plot
    """
    plot = Plot(2.3)
    axes = plot.subplots()
    colors = ["black" if name == highlighted_name else "0.7" for name in values]
    axes.bar(list(values), list(values.values()), 0.6, color=colors)
    axes.set(xlabel=xlabel, ylabel=ylabel)
    return plot


@apply_style
def plot_strips(values: Mapping[str, Array], xlabel: str) -> Plot:
    """Plot each group of values as a row of points, with a bar at its mean.

    Parameters
    ----------
    values : mapping of str to array, shape (n_values,)
        The values by group name, from top to bottom.
    xlabel : str
        Label of the x-axis.

    Returns
    -------
    Plot
    """
    plot = Plot(0.7 + 0.35 * len(values))
    axes = plot.subplots()
    for name, x in values.items():
        axes.plot(x, [name] * len(x), "o", color="black", alpha=0.45, markeredgewidth=0)
        axes.plot([x.mean()], [name], "|", color=_COLORS[1], markersize=18, markeredgewidth=2.5)
    axes.set(xlabel=xlabel, ylim=(len(values) - 0.5, -0.5))
    return plot


@apply_style
def plot_running_scores(
    times: Array, scores: Array, decision_index: int, true_index: int, ylabel: str
) -> Plot:
    """Plot each speaker's running score during a trial, and mark the decision.

    Parameters
    ----------
    times : array, shape (n_frames,)
        Frame times in seconds.
    scores : array, shape (n_speakers, n_frames)
        Each speaker's score up to each frame.
    decision_index, true_index : int
        The rows of `scores` for the identified speaker and the true speaker.
    ylabel : str
        Label of the y-axis.

    Returns
    -------
    Plot
    """
    plot = Plot(2.8)
    axes = plot.subplots()
    styles: LegendStyles = {
        "the true speaker": {"color": "black", "linewidth": 1.6},
        "the others": {"color": "0.7", "linewidth": 0.8},
        "the decision": {"color": _COLORS[1], "marker": "o", "linestyle": ""},
    }
    axes.plot(times, scores.T, **styles["the others"])
    axes.plot(times, scores[true_index], **styles["the true speaker"])
    axes.plot(times[-1], scores[decision_index, -1], **styles["the decision"])
    axes.set(xlabel="Time (s)", ylabel=ylabel)
    return add_style_legend(plot, styles)


@apply_style
def plot_filter_sets(panels: Mapping[str, Array], frame_rate: float) -> Plot:
    """Plot sets of Gabor filters, sorted by increasing absolute temporal frequency.

    Each kernel is an image of lags by mel bands, with its own color scale, below its temporal
    frequency.

    Parameters
    ----------
    panels : mapping of str to array, shape (n_filters, 3)
        Filter sets by subplot title. The columns are the center band, the temporal frequency in Hz
        and the spectral frequency in cycles per band.
    frame_rate : float
        Frames per second.

    Returns
    -------
    Plot
    """
    row_count = math.ceil(max(map(len, panels.values())) / _FILTERS_PER_ROW)
    plot = Plot(0.4 + len(panels) * (0.3 + 0.7 * row_count))
    lag_ticks, band_ticks = [-40, 0, 40], [0, 9, 18]
    x_offsets = _TILE_WIDTH_FRAMES * np.arange(_FILTERS_PER_ROW)
    y_offsets = -_TILE_HEIGHT_BANDS * np.arange(row_count)
    grid = plot.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, filters) in zip(grid, panels.items(), strict=True):
        sorted_filters = filters[np.abs(filters[:, 1]).argsort()]
        for index, kernel in enumerate(make_gabor_kernels(sorted_filters, frame_rate=frame_rate)):
            row, column = divmod(index, _FILTERS_PER_ROW)
            x, y = x_offsets[column], y_offsets[row]
            peak = np.abs(kernel).max()
            extent = (x - 50.5, x + 50.5, y - 0.5, y + 18.5)
            axes.imshow(kernel.T, extent=extent, vmin=-peak, vmax=peak)
            axes.text(x, y + 19, f"{sorted_filters[index, 1]:.1f} Hz", ha="center", va="bottom")
        axes.set_xticks(np.add.outer(x_offsets, lag_ticks).ravel(), lag_ticks * _FILTERS_PER_ROW)
        axes.set_yticks(np.add.outer(y_offsets, band_ticks).ravel(), band_ticks * row_count)
        axes.set(xlim=(-53, x_offsets[-1] + 53), ylim=(y_offsets[-1] - 1, 25), ylabel="Mel band")
        axes.set_title(title, loc="left")
        axes.spines[:].set_visible(False)
    grid[-1].set_xlabel("Lag (frames)")
    return plot


@apply_style
def plot_decisions(is_correct: Mapping[str, Array]) -> Plot:
    """Plot one row of trials per system, with incorrect decisions in black.

    Parameters
    ----------
    is_correct : mapping of str to array of bool, shape (n_trials,)
        Whether each decision is correct, by system name.

    Returns
    -------
    Plot
    """
    plot = Plot(0.8 + 0.3 * len(is_correct))
    axes = plot.subplots()
    axes.imshow(np.where(list(is_correct.values()), 0.1, 1), vmin=0, vmax=1, origin="upper")
    axes.set_yticks(range(len(is_correct)), list(is_correct))
    axes.set_yticks(np.arange(len(is_correct) - 1) + 0.5, minor=True)
    axes.grid(axis="y", which="minor", color="white", linewidth=3)
    axes.set_axisbelow(False)
    axes.tick_params(axis="y", which="both", length=0)
    axes.set_xlabel("Trial (black is wrong)")
    return plot
