"""Plots of filters and signals. They illustrate the methods, and are not results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.fft
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from numpy.lib.stride_tricks import sliding_window_view

from spklib import features
from spklib._util import Array
from spklib.features.gabor import (
    HALF_WIDTH_FRAMES,
    GaborFilter,
    apply_gabor_filter,
    make_gabor_kernels,
)
from spklib.plots.curves import add_style_legend
from spklib.plots.style import Plot, add_panels, apply_style, get_variant_style

__all__ = [
    "plot_gabor_filter_and_response",
    "plot_matrices",
    "plot_ranking",
    "plot_spectrograms",
    "plot_stft",
]

_FRAME_RATE_HZ = 100
_MAX_RANKED_SPEAKERS = 8  # in plot_ranking
_MAX_NAME_CHARACTERS = 18  # of a speaker name in plot_ranking
_DB_PER_LOG_POWER = 10 / np.log(10)  # converts natural-log power to dB


def _draw_spectrogram(
    axes: Axes, spectrum: Array, title: str, *, start_seconds: float = 0, **options: Any
) -> AxesImage:
    """Draw `spectrum`, shape (n_frames, n_bands), against time in seconds."""
    stop_seconds = start_seconds + len(spectrum) / _FRAME_RATE_HZ
    extent = (start_seconds, stop_seconds, -0.5, spectrum.shape[1] - 0.5)
    axes.set_title(title, loc="left")
    axes.set_ylabel("Mel band")
    axes.locator_params(axis="y", integer=True, nbins=5)
    return axes.imshow(spectrum.T, extent=extent, **options)


@apply_style
def plot_mel_filterbank(filterbank: Array, sample_rate: int) -> Plot:
    """Plot a mel filterbank, shape (n_bands, n_bins) (Mildner, Fig. 1)."""
    plot = Plot(2.4)
    axes = plot.subplots()
    frequencies = np.linspace(0, sample_rate / 2, filterbank.shape[1])
    for index, weights in enumerate(filterbank):
        axes.plot(frequencies, weights, color=("black", "0.55")[index % 2], linewidth=1)
    axes.set(xlabel="Frequency (Hz)", ylabel="Weight", xlim=(0, sample_rate / 2), ylim=(0, 1.05))
    return plot


def _draw_gabor_kernel(axes: Axes, gabor_filter: GaborFilter) -> AxesImage:
    title = (
        f"Band {gabor_filter.center_band:g}, {gabor_filter.temporal_frequency:g} Hz, "
        f"{gabor_filter.spectral_frequency:g} cycles a band"
    )
    axes.set_xlabel("Lag (s)")
    kernel = make_gabor_kernels([gabor_filter])[0]
    peak = np.abs(kernel).max()  # symmetric limits map zero to middle gray
    start = -(HALF_WIDTH_FRAMES + 0.5) / _FRAME_RATE_HZ
    return _draw_spectrogram(axes, kernel, title, start_seconds=start, vmin=-peak, vmax=peak)


@apply_style
def plot_gabor_filter(gabor_filter: GaborFilter) -> Plot:
    """Plot the real part of a Gabor filter; dark is high (Mildner, Fig. 2)."""
    plot = Plot(2.8)
    plot.colorbar(_draw_gabor_kernel(plot.subplots(), gabor_filter), label="Real part")
    return plot


def _draw_gabor_response(
    panels: Sequence[Axes], spectrum: Array, gabor_filter: GaborFilter
) -> list[AxesImage]:
    """Draw a spectrum, its filtered bands and their sum, and return the two images."""
    input_axes, filtered_axes, sum_axes = panels
    filtered = apply_gabor_filter(spectrum, gabor_filter)
    sum_axes.plot((np.arange(len(spectrum)) + 0.5) / _FRAME_RATE_HZ, filtered.sum(axis=1), "black")
    sum_axes.set_title("c) Summed over the bands", loc="left")
    sum_axes.set(xlabel="Time (s)", ylabel="G (dB)", xlim=(0, len(spectrum) / _FRAME_RATE_HZ))
    return [
        _draw_spectrogram(input_axes, spectrum, "a) Mel spectrogram"),
        _draw_spectrogram(filtered_axes, filtered, "b) Filtered"),
    ]


@apply_style
def plot_gabor_response(spectrum: Array, gabor_filter: GaborFilter) -> Plot:
    """Plot a log-mel spectrum, its filtered bands, and their sum (Mildner, Fig. 3)."""
    plot = Plot(4.6)
    for image in _draw_gabor_response(plot.subplots(3), spectrum, gabor_filter):
        plot.colorbar(image, label="dB", aspect=8, pad=0.02)
    return plot


def _make_fixed_layout_plot(height: float, footnote: str) -> Plot:
    """Return a plot for a widget to redraw. Automatic layout would double the drawing time."""
    plot = Plot(height).add_footnote(footnote)
    plot.set_layout_engine(None)
    return plot


@apply_style
def plot_gabor_filter_and_response(
    spectrum: Array, gabor_filter: GaborFilter, footnote: str = ""
) -> Plot:
    """Plot a Gabor filter above its response to a log-mel spectrum.

    Parameters
    ----------
    spectrum : array, shape (n_frames, n_bands)
        Log-mel spectrum at 100 frames per second.
    gabor_filter : GaborFilter
        The filter to draw and apply.
    footnote : str, optional
        Text below the subplots.

    Returns
    -------
    Plot
    """
    plot = _make_fixed_layout_plot(5.6, footnote)
    margins = {"left": 0.11, "right": 0.97, "bottom": 0.11, "top": 0.95, "hspace": 0.85}
    kernel_axes, *panels = plot.subplots(4, gridspec_kw=margins)
    _draw_gabor_kernel(kernel_axes, gabor_filter)
    _draw_gabor_response(panels, spectrum, gabor_filter)
    return plot


@apply_style
def plot_block_diagram() -> Plot:
    """Draw the steps from speech to the GTF-ICA feature matrix (Zhang, Fig. 1)."""
    plot = Plot(1.1)
    axes = plot.subplots()
    blocks = ("Gammatone\nfilterbank", "Logarithm", "Fourier\ntransform", "Magnitude", "ICA")
    for x, name in enumerate(blocks):
        axes.bar(x, 1, 0.72, -0.5, color="0.95", edgecolor="black")
        axes.text(x, 0, name, ha="center", va="center", size=8)
    for x, signal_name in enumerate(("Speech", "Y", "", "", "X", "W")):
        start, end = x - (0.64 if x else 0.95), x - 0.36
        axes.annotate("", (end, 0), (start, 0), arrowprops={"arrowstyle": "-|>", "color": "black"})
        axes.text((start + end) / 2, 0.15, signal_name, ha="center", size=8)
    axes.set(xlim=(-1, len(blocks) - 0.3), ylim=(-0.8, 0.8))
    axes.set_axis_off()
    return plot


@apply_style
def plot_gammatone_responses(impulse_responses: Array, sample_rate: int) -> Plot:
    """Plot each channel's gain, from responses of shape (n_samples, n_channels) (Zhang, Fig. 2)."""
    plot = Plot(2.8)
    axes = plot.subplots()
    frequencies = scipy.fft.rfftfreq(len(impulse_responses), 1 / sample_rate)
    for index, gain in enumerate(np.abs(scipy.fft.rfft(impulse_responses.T))):
        axes.semilogx(frequencies[1:], 20 * np.log10(gain[1:] + 1e-9), ("black", "0.55")[index % 2])
    axes.set_xticks(ticks := [100, 200, 500, 1000, 2000, 4000, 8000], map(str, ticks))
    axes.set(xlabel="Frequency (Hz)", ylabel="Gain (dB)", xlim=(50, sample_rate / 2), ylim=(-60, 3))
    return plot


@apply_style
def plot_matrices(matrices: Mapping[str, Array], colorbar_label: str) -> Plot:
    """Plot square matrices as heatmaps in one row.

    Parameters
    ----------
    matrices : mapping of str to array, shape (n_rows, n_rows)
        Matrices with values in [0, 1], by subplot title.
    colorbar_label : str
        Name of the plotted quantity.

    Returns
    -------
    Plot
    """
    plot = Plot(2.5)
    for axes, matrix in add_panels(plot, matrices, "Row", "Row"):
        image = axes.imshow(matrix, vmin=0, vmax=1, origin="upper", aspect="equal")
    plot.colorbar(image, ax=plot.axes, label=colorbar_label, shrink=0.75)
    return plot


@apply_style
def plot_noise_spectra(noises: Mapping[str, Array], sample_rate: int) -> Plot:
    """Plot the long-term spectra of signals of unit power."""
    plot = Plot(3.0)
    styles = {}
    axes = plot.subplots()
    frame_length = sample_rate // 16
    window = np.hanning(frame_length)
    frequencies = scipy.fft.rfftfreq(frame_length, 1 / sample_rate)
    for index, (name, signal) in enumerate(noises.items()):
        frames = signal[: len(signal) // frame_length * frame_length].reshape(-1, frame_length)
        density = 2 * (np.abs(scipy.fft.rfft(frames * window)) ** 2).mean(axis=0) / sample_rate
        styles[name] = get_variant_style(index, color=("black", "0.5")[index % 2], marker="")
        density_db = 10 * np.log10(density / (window @ window) + 1e-15)
        axes.semilogx(frequencies[1:-1], density_db[1:-1], **styles[name])
    axes.set_xticks(ticks := [20, 50, 100, 200, 500, 1000, 2000, 4000, 8000], map(str, ticks))
    axes.set(xlabel="Frequency (Hz)", ylabel="Power density (dB/Hz)", xlim=(16, sample_rate / 2))
    return add_style_legend(plot, styles)


@apply_style
def plot_spectrograms(spectrograms: Mapping[str, Array]) -> Plot:
    """Plot spectrograms in one column, on a shared color scale with a range of 65 dB.

    Parameters
    ----------
    spectrograms : mapping of str to array, shape (n_frames, n_bands)
        Natural-log band powers at 100 frames per second, by subplot title.

    Returns
    -------
    Plot
    """
    plot = Plot(0.5 + 1.3 * len(spectrograms))
    max_db = max(_DB_PER_LOG_POWER * spectrogram.max() for spectrogram in spectrograms.values())
    grid = plot.subplots(len(spectrograms), sharex=True, squeeze=False)[:, 0]
    for axes, (title, spectrogram) in zip(grid, spectrograms.items(), strict=True):
        image = _draw_spectrogram(
            axes, _DB_PER_LOG_POWER * spectrogram, title, vmin=max_db - 65, vmax=max_db
        )
    grid[-1].set_xlabel("Time (s)")
    plot.colorbar(image, ax=grid, label="dB")
    return plot


@apply_style
def plot_stft(signals: Mapping[str, Array], sample_rate: int) -> Plot:
    """Plot short-time Fourier transforms in one row, on a shared color scale with a range of 60 dB.

    Parameters
    ----------
    signals : mapping of str to array, shape (n_samples,)
        Waveforms by subplot title. Each is analyzed in Hann frames of 32 ms, one every 10 ms.
    sample_rate : int
        In Hz.

    Returns
    -------
    Plot
    """
    window = np.hanning(round(0.032 * sample_rate))
    levels_db = {}
    for title, signal in signals.items():
        frames = sliding_window_view(signal, len(window))[:: sample_rate // _FRAME_RATE_HZ]
        levels_db[title] = 20 * np.log10(np.abs(scipy.fft.rfft(frames * window)) + 1e-9)
    max_db = max(level_db.max() for level_db in levels_db.values())
    plot = Plot(2.1)
    for axes, level_db in add_panels(plot, levels_db, "Time (s)", "Frequency (kHz)", sharey=True):
        extent = (0, len(level_db) / _FRAME_RATE_HZ, 0, sample_rate / 2000)
        axes.imshow(level_db.T, extent=extent, vmin=max_db - 60, vmax=max_db)
    return plot


@apply_style
def plot_band_levels(panels: Mapping[str, Mapping[str, Array]]) -> Plot:
    """Plot natural-log band powers, shape (n_bands,), with several lines in each panel."""
    plot = Plot(3.0)
    styles = {}
    for axes, lines in add_panels(plot, panels, "Mel band", "Level (dB)", sharey=True):
        for index, (name, levels) in enumerate(lines.items()):
            color = ("black", "#CC6677", "#6699CC", "0.5")[index % 4]
            styles[name] = get_variant_style(index, color=color, marker="")
            axes.plot(_DB_PER_LOG_POWER * levels, **styles[name])
    return add_style_legend(plot, styles)


@apply_style
def plot_ranking(
    signal: Array,
    sample_rate: int,
    scores: Mapping[str, float],
    true_speaker: str,
    footnote: str = "",
) -> Plot:
    """Plot the spectrogram of a trial next to its highest speaker scores.

    Parameters
    ----------
    signal : array, shape (n_samples,)
        The trial's waveform.
    sample_rate : int
        In Hz.
    scores : mapping of str to float
        Score by speaker name. At most eight speakers are shown.
    true_speaker : str
        A key of `scores`. This speaker is always shown, in black.
    footnote : str, optional
        Text below the subplots.

    Returns
    -------
    Plot
    """
    plot = _make_fixed_layout_plot(2.6, footnote)
    spectrogram_axes = plot.add_axes((0.08, 0.27, 0.42, 0.63))
    score_axes = plot.add_axes((0.7, 0.27, 0.27, 0.63))
    spectrum = features.log_mel(
        signal, sample_rate, n_bands=32, frame_length=512, step=sample_rate // 100
    )
    _draw_spectrogram(
        spectrogram_axes, spectrum, f"{true_speaker} speaks", vmin=spectrum.max() - 32
    )
    spectrogram_axes.set_xlabel("Time (s)")
    ranking = sorted(scores, key=lambda name: -scores[name])
    names = ranking[:_MAX_RANKED_SPEAKERS]
    if true_speaker not in names:
        names = [*ranking[: _MAX_RANKED_SPEAKERS - 1], true_speaker]
    colors = ["black" if name == true_speaker else "0.7" for name in names]
    score_axes.scatter([scores[name] for name in names], range(len(names)), c=colors)
    labels = [f"{ranking.index(name) + 1}. {name[:_MAX_NAME_CHARACTERS]}" for name in names]
    score_axes.set_yticks(range(len(names)), labels, size=7)
    score_axes.set(xlabel="Score", title="Speakers, closest first", ylim=(len(names) - 0.5, -0.5))
    score_axes.locator_params(axis="x", nbins=3)
    score_axes.grid(axis="y")
    return plot
