"""Specialized plots of result tables that `curves` cannot draw."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm

from spklib._util import SpklibError
from spklib.noise.generators import NOISE_GENERATORS
from spklib.plots.curves import AXIS_LABELS, add_style_legend, draw_intervals, draw_lines
from spklib.plots.det import set_det_ticks, to_normal_deviate
from spklib.plots.style import (
    Plot,
    add_panels,
    apply_style,
    get_system_labels,
    get_system_style,
    get_variant_style,
)

_MAX_LABELED_SPEAKERS = 45  # more tick labels are illegible
_NOISE_COLORS = ("#0077BB", "#EE7733", "#009988", "#AA3377")
_MAX_CORRELATION = 0.998  # upper limit of the log-distance scale, which diverges at 1


@apply_style
def plot_search_traces(values: pd.DataFrame) -> Plot:
    """Plot separability J against iteration for each set size, with any confidence band."""
    plot = Plot()
    styles = {}
    axes = plot.subplots()
    for index, (set_size, trace) in enumerate(values.groupby("set_size")):
        color = ("black", "0.45", "0.65")[index % 3]
        styles[f"{set_size} filters"] = style = get_variant_style(index, color=color)
        x = trace["iteration"]
        axes.fill_between(x, trace["ci_low"], trace["ci_high"], color=color, alpha=0.15, lw=0)
        axes.plot(x, trace["separability"], markevery=max(1, len(trace) // 10), **style)
    axes.set(xlabel=AXIS_LABELS["iteration"], ylabel=AXIS_LABELS["separability"])
    axes.grid(axis="y")
    return add_style_legend(plot, styles)


@apply_style
def plot_separability_and_rate(values: pd.DataFrame) -> Plot:
    """Plot separability J and the test identification rate against the search iteration."""
    plot = Plot(3.2)
    bounds = {"ci_low": values["separability_low"], "ci_high": values["separability_high"]}
    panels = {"separability": values.assign(**bounds), "rate": values}
    for axes, (y, table) in zip(plot.subplots(1, 2), panels.items(), strict=True):
        styles = draw_lines(axes, table, "iteration", y, "variant")
        axes.set(xlabel=AXIS_LABELS["iteration"], ylabel=AXIS_LABELS[y])
    return add_style_legend(plot, styles)


@apply_style
def plot_modulation_plane(filters: pd.DataFrame) -> Plot:
    """Plot the modulation frequencies of the initial and final filters of each search."""
    plot = Plot(3.2)
    panels = dict(list(filters.groupby("variant", sort=False)))
    styles: dict[str, dict[str, Any]] = {
        "random start": {"color": "0.6", "marker": "x", "linestyle": ""},
        "after the search": get_system_style("mfcc12-gabor") | {"linestyle": ""},
    }
    labels = "Temporal frequency (Hz)", "Spectral frequency (cycles a band)"
    for axes, variant_filters in add_panels(plot, panels, *labels, sharex=True, sharey=True):
        for is_final, style in enumerate(styles.values()):
            points = variant_filters[(variant_filters["iteration"] > 0) == is_final]
            axes.plot(points["temporal"], points["spectral"], **style)
        axes.set_xscale("symlog", linthresh=2, linscale=0.4)
        axes.set_xticks(ticks := [-50, -10, -2, 0, 2, 10, 50], map(str, ticks))
        axes.minorticks_off()
    return add_style_legend(plot, styles)


@apply_style
def plot_correlations(values: pd.DataFrame, min_correlation: float) -> Plot:
    """Plot correlation against SNR for one noise, with any controls as labelled lines.

    The y-axis is -log10(1 - correlation), which separates 0.9 from 0.99. It starts at
    `min_correlation` or 0.5, whichever is lower.
    """
    plot = Plot(3.8)
    axes = plot.subplots()
    value_columns = ["correlation", "ci_low", "ci_high"]
    scaled = values.assign(**{name: _to_log_distance(values[name]) for name in value_columns})
    noisy_rows = scaled[scaled["control"] == ""]
    styles = draw_lines(axes, noisy_rows, "snr", "correlation", "system")
    ticks = np.array([0, 0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, _MAX_CORRELATION])
    tick_labels = [*(f"{tick:g}" for tick in ticks[:-1]), f"≥ {ticks[-1]:g}"]
    axes.set_yticks(_to_log_distance(ticks), tick_labels)
    axes.set_ylim(_to_log_distance(min(min_correlation, 0.5)) - 0.05, _to_log_distance(1.0) + 0.05)
    axes.set(xlabel=AXIS_LABELS["snr"], ylabel=AXIS_LABELS["correlation"])
    axes.set_title(f"Noise: {noisy_rows['noise'].iloc[0]}")
    transform = axes.get_yaxis_transform()
    text_style: dict[str, Any] = {"size": 7, "va": "center"}
    next_label_y = -np.inf  # lowest position that does not overlap the previous label
    for control in scaled[scaled["control"] != ""].sort_values("correlation").itertuples():
        color = get_system_style(control.system)["color"]
        axes.axhline(control.correlation, color=color, linewidth=0.7, linestyle=(0, (1, 2)))
        label_y = max(control.correlation, next_label_y)
        next_label_y = label_y + 0.21
        label = control.control.replace(", ", ",\n")
        arrow = {"arrowstyle": "-", "color": color, "lw": 0.5, "relpos": (0, 0.5)}
        start, end = (1.04, label_y), (1, control.correlation)
        axes.annotate(label, end, start, transform, arrowprops=arrow, **text_style)
    if np.isfinite(next_label_y):
        title = "Controls for GTF-ICA:"
        axes.text(1.04, next_label_y, title, transform=transform, weight="bold", **text_style)
    return add_style_legend(plot, styles)


def _to_log_distance(correlation: Any) -> Any:
    """Return -log10(1 - correlation), clipped: 1 for 0.9, and 2 for 0.99."""
    return -np.log10(1 - np.minimum(correlation, _MAX_CORRELATION))


@apply_style
def plot_confusion_matrix(trials: pd.DataFrame, system: str) -> Plot:
    """Plot the confusion matrix of `system`, in percent of each speaker's trials."""
    if not (trials["system"] == system).any():
        systems = ", ".join(trials["system"].unique())
        raise SpklibError(
            f"system must be one of {systems}; got system={system!r}, which has no trials."
        )
    groups = trials[trials["system"] == system].groupby(["system", "speaker", "decision"])
    counts = groups.size().reset_index(name="trials")
    speakers = sorted({*counts["speaker"], *counts["decision"]})
    table = counts.pivot(index="speaker", columns="decision", values="trials")
    table = table.reindex(index=speakers, columns=speakers).fillna(0)
    plot = Plot(5.4)
    axes = plot.subplots()
    percentages = 100 * table.div(table.sum(axis=1), axis=0)
    image = axes.imshow(percentages, norm=PowerNorm(0.5, 0, 100), origin="upper", aspect="equal")
    if len(speakers) <= _MAX_LABELED_SPEAKERS:
        axes.set_xticks(range(len(speakers)), speakers, rotation=90, size=6)
        axes.set_yticks(range(len(speakers)), speakers, size=6)
    else:
        axes.set(xticks=[], yticks=[])
    axes.set(xlabel="Decision", ylabel="True speaker", title=get_system_labels([system])[system])
    axes.spines[:].set_visible(True)
    plot.colorbar(image, label="Share of the speaker's trials (%)", shrink=0.7)
    return plot.attach_values(counts)


@apply_style
def plot_published_comparison(values: pd.DataFrame) -> Plot:
    """Plot measured and published rates, with one subplot per system and one marker per noise.

    Parameters
    ----------
    values : DataFrame
        The columns system, noise, column (of the paper's table), rate, ci_low, ci_high and
        paper_rate. The nth synthetic noise (hollow marker) and the nth other noise (filled marker)
        share a color.
    """
    systems = values.groupby("system", sort=False)
    columns = list(values["column"].unique())
    noises = list(values["noise"].unique())
    labels = get_system_labels(values["system"].unique())
    plot = Plot(0.9 + 2.1 * math.ceil(len(systems) / 2))
    grid = plot.subplots(math.ceil(len(systems) / 2), 2, sharey=True, squeeze=False)
    styles: dict[str, dict[str, Any]] = {}
    for noise in noises:
        is_synthetic = noise in NOISE_GENERATORS
        index = sum((other_noise in NOISE_GENERATORS) == is_synthetic for other_noise in styles)
        color = _NOISE_COLORS[index % len(_NOISE_COLORS)]
        fill = "white" if is_synthetic else None
        styles[noise] = get_variant_style(index, color=color, linestyle="", markerfacecolor=fill)
    for axes, (system, panel) in zip(grid.flat, systems, strict=False):
        for noise, rows in panel.groupby("noise", sort=False):
            offset = (noises.index(noise) - (len(noises) - 1) / 2) * 0.6 / len(noises)
            positions = rows["column"].map(columns.index) + offset
            draw_intervals(axes, positions, rows, styles[str(noise)]["color"], lw=0.7)
            axes.plot(positions, rows["rate"], **styles[str(noise)])
        x = panel["column"].map(columns.index)
        axes.hlines(panel["paper_rate"], x - 0.38, x + 0.38, "black", linewidth=1.6, zorder=1)
        tick_labels = [column.replace(" / ", " /\n") for column in columns]
        axes.set_xticks(range(len(columns)), tick_labels, size=8)
        axes.set(title=labels[str(system)], ylim=(0, 100), xlim=(-0.5, len(columns) - 0.5))
        axes.grid(axis="y")
    for axes in grid.flat[len(systems) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel(AXIS_LABELS["rate"])
    grid[-1, 0].set_xlabel("SNR in training / on the trials")
    return add_style_legend(plot, styles | {"the paper's": {"color": "black", "linewidth": 1.6}})


@apply_style
def plot_det_curves(values: pd.DataFrame) -> Plot:
    """Plot DET curves on normal-deviate axes. A marker shows the model's operating point."""
    plot = Plot(3.3)
    styles = {}
    panels = {f"{count} enrolled": rows for count, rows in values.groupby("enrolled")}
    variants = list(values["variant"].unique())
    labels = "Strangers accepted (%)", "Enrolled speakers refused (%)"
    for axes, panel in add_panels(plot, panels, *labels, sharex=True, sharey=True):
        for name, rows in panel.groupby("variant", sort=False):
            styles[str(name)] = style = get_variant_style(variants.index(name), color="black")
            curve = to_normal_deviate(rows[~rows["chosen"]][["accepted", "refused"]])
            axes.plot(*curve.T, color="black", linestyle=style["linestyle"], lw=0.9)
            (x, x_low, x_high), (y, y_low, y_high) = (
                to_normal_deviate(rows[rows["chosen"]][[rate, f"{rate}_low", f"{rate}_high"]]).T
                for rate in ("accepted", "refused")
            )
            axes.hlines(y, x_low, x_high, "0.6")
            axes.vlines(x, y_low, y_high, "0.6")
            axes.plot(x, y, **style)
        set_det_ticks(axes, [0.2, 1, 5, 20, 50, 80])
    return add_style_legend(plot, styles)
