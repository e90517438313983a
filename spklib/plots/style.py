"""The plot style: colorblind-safe colors, with markers and line styles for grayscale print."""

import io
import textwrap
from collections.abc import Callable, Iterable, Mapping
from functools import cache, wraps
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text
from PIL import Image

from spklib._util.files import atomic_write

FIGURE_WIDTH_INCHES = 6.5  # the text width of a page
_FOOTNOTE_CHARACTERS_PER_INCH = 19
_DISPLAY_DPI = 110
_RC_PARAMS: Any = {
    "font.size": 9,
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "legend.frameon": False,
    "legend.handlelength": 3.0,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.5,
    "image.cmap": "Greys",
    "image.origin": "lower",
    "image.aspect": "auto",
    "image.interpolation": "nearest",
    "pdf.fonttype": 42,
}
# These override the user's settings, since a label may contain $, % or _.
_LITERAL_TEXT_RC_PARAMS = {"text.parse_math": False, "text.usetex": False}
_NO_LAYOUT_RC_PARAMS: Any = {"figure.autolayout": False, "figure.constrained_layout.use": False}
# Fonts shipped with Linux, macOS and Windows, for glyphs that the default font lacks, such as CJK.
_FALLBACK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK", "WenQuanYi", "Droid Sans Fallback", "PingFang"),
    *("Hiragino Sans", "Arial Unicode", "Microsoft YaHei", "Malgun Gothic"),
)
_LINE_STYLES = ("-", "--", "-.", ":")
_MARKERS = "os^DPvX<"
_SYSTEM_STYLES = {  # label in the paper, color (mostly Paul Tol's), marker and line style
    "mfcc12": ("MFCC", "#332288", "o", "-"),
    "mfcc12-delta": ("MFCC + Δ", "#44AA99", "s", "--"),
    "mfcc12-gabor": ("MFCC + Gabor", "#CC6677", "^", "-."),
    "mfcc12-delta-gabor": ("MFCC + Δ + Gabor", "#999933", "D", ":"),
    "gtf-ica": ("GTF-ICA", "#882255", "P", "-"),
    "lpcc24": ("LPCC", "#117733", "v", "--"),
    "mfcc24": ("MFCC", "#6699CC", "X", "-."),
    "plp24": ("PLP", "#DDAA33", "<", ":"),
    "noise-matched": ("noise-matched", "#000000", "*", "-"),
    "neural": ("neural", "#AA4499", "h", "-"),
    "gmm-ubm": ("GMM-UBM", "#661100", "s", "--"),
}
_USER_SYSTEM_COLORS = ("#EE7733", "#777777", "#0077BB", "#CC3311")
_USER_SYSTEM_STYLES = tuple(zip(_USER_SYSTEM_COLORS, "hp>d", _LINE_STYLES, strict=True))


def get_system_labels(systems: Iterable[str]) -> dict[str, str]:
    """Return each system's label in its paper, or all system names if any labels collide.

    The two papers' MFCC systems are told apart by their number of coefficients.

    Examples
    --------
    >>> get_system_labels(["mfcc12-delta", "custom"])
    {'mfcc12-delta': 'MFCC + Δ', 'custom': 'custom'}
    """
    labels = {name: _SYSTEM_STYLES[name][0] if name in _SYSTEM_STYLES else name for name in systems}
    if labels.keys() >= {"mfcc12", "mfcc24"}:
        labels |= {"mfcc12": "MFCC (12)", "mfcc24": "MFCC (24)"}
    return labels if len(set(labels.values())) == len(labels) else {name: name for name in labels}


@cache
def _find_fallback_fonts() -> list[str]:
    installed_fonts = sorted(fontManager.get_font_names())
    families = (
        [font for font in installed_fonts if font.startswith(name)] for name in _FALLBACK_FONTS
    )
    return [fonts[0] for fonts in families if fonts]


@cache
def _read_matplotlibrc_keys() -> set[str]:
    path = matplotlib.matplotlib_fname()
    return set(matplotlib.rc_params_from_file(path, use_default_template=False))


def _is_set_by_user(key: Any) -> bool:
    """Return whether an rcParam is in the user's matplotlibrc, or differs from its default."""
    is_default = matplotlib.rcParams[key] == matplotlib.rcParamsDefault[key]
    return not is_default or key in _read_matplotlibrc_keys()


def _get_rc_params() -> Any:
    """Return this style, with the user's value for each rcParam that they have set."""
    current = matplotlib.rcParams
    style = _RC_PARAMS | {key: current[key] for key in _RC_PARAMS if _is_set_by_user(key)}
    fonts = dict.fromkeys([*current["font.family"], *_find_fallback_fonts()])
    return style | _LITERAL_TEXT_RC_PARAMS | {"font.family": list(fonts)}


def get_figure_width(width: float | None = None) -> float:
    """Return `width`, or else that of the user's `figure.figsize`, or else 6.5 inches."""
    user_width = _is_set_by_user("figure.figsize") and matplotlib.rcParams["figure.figsize"][0]
    return width or user_width or FIGURE_WIDTH_INCHES


def get_variant_style(index: int, **overrides: Any) -> dict[str, Any]:
    """Return a marker and line style that distinguish lines of the same color."""
    line_style = _LINE_STYLES[index % len(_LINE_STYLES)]
    return {"marker": _MARKERS[index % len(_MARKERS)], "linestyle": line_style} | overrides


def get_system_style(system: str, index: int = 0) -> dict[str, Any]:
    """Return a system's color, marker and line style. `index` selects one for a user's system."""
    user_style = _USER_SYSTEM_STYLES[index % len(_USER_SYSTEM_STYLES)]
    _, color, marker, line_style = _SYSTEM_STYLES.get(system, (system, *user_style))
    marker_size = {"*": 8, "P": 6, "X": 5.5}.get(marker, 4.5)
    marker_size *= _get_rc_params()["lines.markersize"] / _RC_PARAMS["lines.markersize"]
    return {"color": color, "marker": marker, "linestyle": line_style, "markersize": marker_size}


def apply_style[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Decorate `function` to draw in this style, without changing the global rcParams."""

    @wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with matplotlib.rc_context(_get_rc_params()):
            return function(*args, **kwargs)

    return wrapper


class Plot(Figure):
    """A matplotlib figure that displays in a notebook without pyplot.

    Parameters
    ----------
    height : float
        In inches.
    width : float
        In inches.

    Attributes
    ----------
    values : DataFrame or None
        The plotted data, if they come from a table.
    """

    def __init__(self, height: float = 3.4, width: float = FIGURE_WIDTH_INCHES) -> None:
        super().__init__((width, height), layout="constrained")
        FigureCanvasAgg(self)  # keeps its renderer, and thus the measured size of each text
        self.values: pd.DataFrame | None = None
        self._saved_png: bytes | None = None

    def attach_values(self, values: pd.DataFrame) -> Plot:
        """Store the plotted data in `values`, so that they can be saved with the figure.

        Parameters
        ----------
        values : DataFrame
            The table from which the figure was drawn.

        Returns
        -------
        Plot
            This figure.
        """
        self.values = values
        return self

    def add_legend(self, handles: list[Any], labels: list[str]) -> None:
        """Add a legend above the subplots, with as many columns as fit the width.

        Parameters
        ----------
        handles : list of matplotlib artists
            The legend's symbols.
        labels : list of str
            One label per handle.
        """
        column_count = 4 if sum(map(len, labels)) < 60 else 3 if max(map(len, labels)) < 24 else 2
        column_count = (
            2 if (len(labels), column_count) == (4, 3) else min(column_count, len(labels))
        )
        options: dict[str, Any] = {"loc": "outside upper center", "columnspacing": 1.4}
        legend = self.legend(handles, labels, ncols=column_count, **options)
        initial_height = legend.get_window_extent().height
        while column_count > 1 and legend.get_window_extent().width > self.bbox.width:
            legend.remove()
            column_count -= 1
            legend = self.legend(handles, labels, ncols=column_count, **options)
        added_height = legend.get_window_extent().height - initial_height
        self.set_figheight(self.get_figheight() + added_height / self.dpi)

    @apply_style
    def add_footnote(self, text: str) -> Plot:
        """Add a footnote below the subplots, and increase the figure height to fit it.

        Parameters
        ----------
        text : str
            Wrapped to the figure width. An empty string adds nothing.

        Returns
        -------
        Plot
            This figure.
        """
        if lines := textwrap.wrap(text, round(_FOOTNOTE_CHARACTERS_PER_INCH * self.get_figwidth())):
            height = self.get_figheight() + (footnote_height := 0.12 * len(lines) + 0.06)
            self.set_figheight(height)
            self.set_layout_engine(
                "constrained", rect=(0, footnote_height / height, 1, 1 - footnote_height / height)
            )
            style: dict[str, Any] = {"size": 6.5, "color": "0.3", "parse_math": False}
            self.add_artist(Text(0.01, 0.04 / height, "\n".join(lines), va="bottom", **style))
        return self

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        """Save the figure in this style, and freeze its layout.

        Parameters
        ----------
        *args, **kwargs
            Passed to `matplotlib.figure.Figure.savefig`.
        """
        self._saved_png = None  # drawing resets the flags that show whether it is outdated
        with matplotlib.rc_context(_get_rc_params() | _NO_LAYOUT_RC_PARAMS):
            super().savefig(*args, **kwargs)
            self.set_layout_engine(None)  # any engine, even "none", makes later saves draw twice

    def save(self, stem: str | Path, caption: str = "") -> None:
        """Save the figure as PDF and PNG.

        Parameters
        ----------
        stem : str or Path
            Output path, to which ".pdf" and ".png" are appended.
        caption : str
            Added as a footnote after the PDF is written, so that only the PNG shows it. The PDF,
            which a document captions, holds it as metadata.
        """
        for text in self.findobj(Text):  # a ligature makes matplotlib embed its font a second time
            text.set_fontfeatures(text.get_fontfeatures() or ["-liga"])
        _write_figure(self, f"{stem}.pdf", {"CreationDate": None, "Subject": caption or None})
        _write_figure(self.add_footnote(caption), f"{stem}.png", {})
        self._saved_png = Path(f"{stem}.png").read_bytes()
        for artist in self.findobj():
            artist.stale = False

    def _repr_png_(self) -> bytes:
        """Scale the saved PNG if no artist has changed since, which is faster than drawing."""
        buffer = io.BytesIO()
        if self._saved_png and not any(artist.stale for artist in self.findobj()):
            image = Image.open(io.BytesIO(self._saved_png))
            scale = _DISPLAY_DPI / image.info["dpi"][0]
            size = round(image.width * scale), round(image.height * scale)
            scaled = image.convert("RGB").resize(size, Image.Resampling.HAMMING)
            scaled.quantize(method=Image.Quantize.MAXCOVERAGE).save(buffer, "png")  # 1/3 the size
        else:
            self._freeze_display_layout()
            self.savefig(buffer, format="png", dpi=_DISPLAY_DPI)
        return buffer.getvalue()

    def _freeze_display_layout(self) -> None:
        """Compute the layout without the extra draw in which `savefig` computes it."""
        if engine := self.get_layout_engine():
            original_dpi = self.dpi
            with matplotlib.rc_context(_get_rc_params() | _NO_LAYOUT_RC_PARAMS):
                self.set_dpi(_DISPLAY_DPI)
                engine.execute(self)
                self.set_dpi(original_dpi)
                self.set_layout_engine(None)


def add_panels[Data](
    plot: Plot, panels: Mapping[Any, Data], xlabel: str, ylabel: str, **options: Any
) -> list[tuple[Axes, Data]]:
    """Add a row of subplots, titled with the keys of `panels`, and pair each with its value.

    `options` are passed to `Figure.subplots`.
    """
    grid = plot.subplots(1, len(panels), squeeze=False, **options)[0]
    for axes, title in zip(grid, panels, strict=True):
        axes.set(title=title, xlabel=xlabel)
    grid[0].set_ylabel(ylabel)
    return list(zip(grid, panels.values(), strict=True))


def _write_figure(figure: Figure, path: str, metadata: dict[str, Any]) -> None:
    dpi = matplotlib.rcParams["savefig.dpi"] if _is_set_by_user("savefig.dpi") else 200
    with atomic_write(Path(path)) as temporary_path:
        figure.savefig(temporary_path, dpi=dpi, metadata=metadata)


def save_figure(figure: Figure, stem: str | Path) -> None:
    """Write any matplotlib figure to `stem`.pdf and `stem`.png, without a creation date."""
    if isinstance(figure, Plot):
        figure.save(stem)
    else:
        _write_figure(figure, f"{stem}.pdf", {"CreationDate": None})
        _write_figure(figure, f"{stem}.png", {})
