"""Plots: literal rendering of names, font fallback, rcParams, print sizes and invalid input."""

import io
import re

import matplotlib
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.font_manager import fontManager
from matplotlib.image import imread

from spklib import SpklibError
from spklib.plots import curves, style, tables
from spklib.plots.det import plot_system_det_curves


@pytest.fixture
def chinese_font(tmp_path, monkeypatch):
    """Register, for one test, a font whose only glyph is a triangle mapped to 王."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((500, 700))
    pen.lineTo((1000, 0))
    pen.closePath()
    glyphs = dict.fromkeys((".notdef", "wang"), pen.glyph())
    font = FontBuilder(1000)
    font.setupGlyphOrder(list(glyphs))
    font.setupCharacterMap({ord("王"): "wang"})
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "WenQuanYi Test", "styleName": "Regular"})
    font.setupOS2()
    font.setupPost()
    font.save(tmp_path / "font.ttf")
    monkeypatch.setattr(fontManager, "ttflist", list(fontManager.ttflist))
    fontManager.addfont(tmp_path / "font.ttf")
    style._find_fallback_fonts.cache_clear()
    yield
    style._find_fallback_fonts.cache_clear()


@pytest.mark.filterwarnings("error:Glyph")
def test_plot_confusion_matrix_renders_chinese_name_with_fallback_font(chinese_font, tmp_path):
    trials = pd.DataFrame({"system": "s", "speaker": ["王", r"$\oops"], "decision": "王"})
    tables.plot_confusion_matrix(trials, "s").add_footnote("王").save(tmp_path / "confusion")
    assert (tmp_path / "confusion.pdf").stat().st_size


def test_plot_confusion_matrix_raises_for_missing_system():
    trials = pd.DataFrame({"system": "mfcc24", "speaker": ["a", "b"], "decision": "a"})
    with pytest.raises(SpklibError, match="one of mfcc24; got system='gtf-ica'"):
        tables.plot_confusion_matrix(trials, "gtf-ica")


def make_rates(system_count=8, condition_count=4):
    conditions = ["clean", "clean / factory-like 10 dB", "clean / telephone", "clean / room 0.5 s"]
    rows = [
        (f"mfcc12-delta-gabor-{index}", condition, 50, 40, 60)
        for index in range(system_count)
        for condition in conditions[:condition_count]
    ]
    return pd.DataFrame(rows, columns=["system", "condition", "rate", "ci_low", "ci_high"])


@pytest.mark.parametrize("font_size", [7, 9, 11])
def test_column_wide_figures_keep_all_text_inside(font_size, rng):
    scores = {name: rng.normal([[1], [0]], 1, (2, 50)) for name in make_rates().system}
    with matplotlib.rc_context({"font.size": font_size}):
        plots = curves(make_rates(), "condition", width=3.15), plot_system_det_curves(scores, 3.15)
        for plot in plots:
            plot.draw_without_rendering()
            box = plot.get_tightbbox()
            assert plot.get_figwidth() == 3.15
            assert 0 <= box.x0 < box.x1 <= 3.15
            assert 0 <= box.y0 < box.y1 <= plot.get_figheight()
            assert plot.axes[0].bbox.height / plot.dpi > 1.4


def test_curves_follows_user_rc_params_and_keeps_text_literal():
    rc_params = {"font.size": 7, "font.family": "serif", "lines.linewidth": 3, "text.usetex": True}
    with matplotlib.rc_context(rc_params | {"figure.figsize": (4, 3)}):
        plot = curves(make_rates(), "condition")
    label = plot.axes[0].yaxis.label
    assert (label.get_size(), label.get_family()[0], label.get_usetex()) == (7, "serif", False)
    assert (plot.get_figwidth(), plot.axes[0].lines[0].get_linewidth()) == (4, 3)
    assert curves(make_rates(), "condition").axes[0].yaxis.label.get_size() == 9


def test_save_draws_caption_in_png_only(tmp_path):
    with matplotlib.rc_context({"pdf.compression": 0}):
        for name, caption in {"plain": "", "captioned": "A caption."}.items():
            curves(make_rates(1, 1), "condition").save(tmp_path / name, caption)
    plain, captioned = (
        re.findall(rb"(?s)stream\n.*?endstream", (tmp_path / f"{name}.pdf").read_bytes())[0]
        for name in ("plain", "captioned")
    )
    assert plain == captioned
    assert len(imread(tmp_path / "captioned.png")) > len(imread(tmp_path / "plain.png"))


def test_saved_plot_is_displayed_without_drawing_until_it_is_modified(tmp_path):
    expected = imread(io.BytesIO(curves(make_rates(2, 2), "condition")._repr_png_()))
    plot = curves(make_rates(2, 2), "condition")
    plot.save(tmp_path / "rates")
    draw_events = []
    plot.canvas.mpl_connect("draw_event", draw_events.append)
    actual = imread(io.BytesIO(plot._repr_png_()))
    assert actual.shape[:2] == pytest.approx(expected.shape[:2], abs=1)
    assert actual[..., :3].mean() == pytest.approx(expected[..., :3].mean(), abs=0.005)
    assert not draw_events
    plot.axes[0].get_xticklabels()[0].set_rotation(45)
    assert plot._repr_png_() == plot._repr_png_()
    assert len(draw_events) == 2


def test_save_embeds_one_truetype_font(tmp_path):
    curves(make_rates(1, 1), "condition").save(tmp_path / "rates")  # "Identification" has an fi
    assert (tmp_path / "rates.pdf").read_bytes().count(b"/CIDFontType2") == 1
