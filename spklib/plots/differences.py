"""Plots of paired differences, which resolve effects much smaller than a rate's interval."""

import math
import textwrap
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from spklib.formatting import format_verdict
from spklib.plots.curves import draw_intervals
from spklib.plots.style import Plot, apply_style, get_system_style, get_variant_style
from spklib.statistics import EQUIVALENCE_MARGIN_POINTS

_RATE_AXIS_LABEL = "Difference in rate (points)"
_FOREST_COLUMNS = 3
_VERDICT_COLORS = {
    "reproduced": "#117733",
    "partly": "#997700",
    "depends on the reading": "#997700",
    "no effect": "#004488",
    "contradicted": "#BB2244",
}


def _draw_zero_line(axes: Axes, *, is_vertical: bool, has_margin: bool = True) -> None:
    """Draw the line of no difference, in a gray band for the equivalence margin."""
    draw_band = axes.axvspan if is_vertical else axes.axhspan
    draw_line = axes.axvline if is_vertical else axes.axhline
    if has_margin:
        draw_band(-EQUIVALENCE_MARGIN_POINTS, EQUIVALENCE_MARGIN_POINTS, color="0.94", zorder=0)
    draw_line(0, color="0.3", linewidth=0.7, zorder=1)


def draw_differences(axes: Axes, values: pd.DataFrame, x: str) -> None:
    """Draw each comparison's effects and intervals against column `x`, in table order.

    `values` has the columns comparison, system, effect, ci_low and ci_high. The system determines
    the color. A gray band marks the equivalence margin.
    """
    ticks = list(values[x].unique())
    groups = values.groupby("comparison", sort=False)
    for index, (name, rows) in enumerate(groups):
        positions = rows[x].map(ticks.index) + (index - (len(groups) - 1) / 2) * 0.17
        style = get_system_style(rows["system"].iloc[0]) | get_variant_style(index, linestyle="")
        draw_intervals(axes, positions, rows, style["color"], linewidth=1)
        axes.plot(positions, rows["effect"], label=str(name), **style)
    handles = list(axes.lines)
    _draw_zero_line(axes, is_vertical=False)
    axes.set_xticks(range(len(ticks)), map(str, ticks))
    axes.set_ylabel("Paired difference (points)")
    position: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
    axes.legend(handles=handles, fontsize=7.5, handlelength=1, labelspacing=0.2, **position)


@apply_style
def plot_forest(claims: pd.DataFrame) -> Plot:
    """Plot the effects of a `make_claim_table` result: a subplot per claim, a row per variant."""
    claims = claims[claims["part"] == ""]
    variants = list(claims["reading"].unique())
    groups = claims.groupby("claim", sort=False)
    row_count = math.ceil(len(groups) / _FOREST_COLUMNS)
    plot = Plot(0.3 + row_count * (0.8 + 0.17 * len(variants)))
    grid = plot.subplots(row_count, _FOREST_COLUMNS, sharex=True, sharey=True, squeeze=False)
    for axes, (statement, rows) in zip(grid.flat, groups, strict=False):
        positions = rows["reading"].map(variants.index)
        axes.hlines(positions, rows["ci_low"], rows["ci_high"], "black", linewidth=1)
        axes.plot(rows["effect"], positions, "o", color="black", markersize=3.5)
        _draw_zero_line(axes, is_vertical=True)
        axes.set_title(textwrap.fill(str(statement), 28), size=8)
    grid[0, 0].set_yticks(range(len(variants)), variants)
    grid[0, 0].set_ylim(len(variants) - 0.5, -0.5)
    grid[-1, _FOREST_COLUMNS // 2].set_xlabel(_RATE_AXIS_LABEL)
    return plot


@apply_style
def plot_claim_summary(claims: pd.DataFrame, parts: pd.DataFrame, footnote: str = "") -> Plot:
    """Plot every claim's effect, interval and verdict, with one subplot per paper and unit.

    `claims` and `parts` have the format of a run's claims.csv and claim_parts.csv.
    """
    claims = claims.assign(rank=claims["unit"] != "points").sort_values("rank", kind="stable")
    panels = [
        (paper, unit, panel)
        for paper, rows in sorted(claims.groupby("paper"), key=lambda pair: pair[1].index.min())
        for unit, panel in rows.groupby("unit", sort=False)
    ]
    heights = [len(panel) for _, _, panel in panels]
    plot = Plot(0.33 * sum(heights) + 0.45 * len(panels), 8.5)
    grid = plot.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (paper, unit, panel) in zip(grid, panels, strict=True):
        text_style = {"transform": axes.get_yaxis_transform(), "va": "center", "size": 8}
        for y, claim in enumerate(panel.itertuples()):
            color = _VERDICT_COLORS.get(claim.verdict, "0.35")
            effects = parts["effect"][(parts["claim"] == claim.claim) & (parts["unit"] == unit)]
            axes.plot(effects, [y] * len(effects), "|", color="0.6", markersize=7)
            axes.hlines(y, claim.ci_low, claim.ci_high, color, linewidth=1.8)
            axes.plot(claim.effect, y, "o", color=color)
            verdict = format_verdict(claim.verdict)
            if "parts" in claim.detail:
                verdict += f"\n({claim.detail.split(';')[0].removesuffix("'s correction")})"
            axes.text(1.02, y, verdict, color=color, **text_style)
        _draw_zero_line(axes, is_vertical=True, has_margin=unit == "points")
        statements = [textwrap.fill(f"{paper}: {text}", 58) for text in panel["claim"]]
        axes.set_yticks(range(len(panel)), statements, size=8)
        axes.set_ylim(len(panel) - 0.5, -0.5)
        xlabel = _RATE_AXIS_LABEL if unit == "points" else f"Difference in {unit}"
        axes.set_xlabel(xlabel, size=7.5, labelpad=1)
        axes.tick_params(left=False)
        axes.tick_params(axis="x", labelsize=7.5)
        axes.spines["left"].set_visible(False)
    return plot.add_footnote(
        "Dots are effects, with 95% intervals. Grey ticks are a claim's parts, its single "
        "comparisons; the counts are of those that support it, before and after Holm's correction "
        "for their number. "
        f"The grey band marks differences of under two points. {footnote}"
    )
