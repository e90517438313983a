"""Comparison of `noise-matched` and `neural` with the papers' systems. It is not a replication."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import pandas as pd
from pydantic import Field

from spklib._util import Array, SpklibError
from spklib.claims import filter_rows
from spklib.corpus import ZHANG, Corpus, Split, draw_split
from spklib.formatting import (
    FormattedTable,
    format_condition_headings,
    format_intervals,
    pivot_table,
)
from spklib.models.encoder import ENCODER_CHECKSUM
from spklib.open_set import compute_det_curve, compute_error_rates
from spklib.paper import Paper
from spklib.papers import mildner, zhang
from spklib.plots import Plot, curves, signals, tables
from spklib.plots.style import get_system_labels
from spklib.settings import NoiseSourceList, OptionalPath, PathList, SnrDb, SpeakerCount, UniqueList
from spklib.statistics import compute_identification_rate, error_ratio, is_correct, rates
from spklib.systems import System
from spklib.systems.mildner import MILDNER_SYSTEMS
from spklib.systems.zhang import ZHANG_SYSTEMS

__all__ = [
    "PAPER",
    "draw_splits",
    "format_encoder_notes",
    "format_error_ratios",
    "format_open_set_errors",
    "format_rate_table",
    "plot_det_curves",
    "plot_noise_compensation",
    "plot_snr_rates",
]

PROPOSED_SYSTEM = "noise-matched"
COMPARED_SNRS_DB = (15, 5)
DEVELOPMENT_SUBSET = "dev-other"  # of LibriSpeech; used here only for babble noise
TEST_SUBSETS = ("test-clean", "train-clean-5")
CROSS_SESSION_TRIALS_PER_SPEAKER = 10
_NOISY_ROWS = {"variant": "noise"}  # clean enrollment, and noise on the trials


class Settings(zhang.Settings, mildner.ExampleFilterSettings):
    """The parameters of notebooks 12, 13 and 15."""

    more_noises: NoiseSourceList = Field([])
    snrs: UniqueList[SnrDb] = Field([0, 5, 15, 25])
    enrolled: UniqueList[SpeakerCount] | None = None
    snr: SnrDb = 10
    clips: PathList = Field([])
    model_file: OptionalPath = None
    rate: int | None = None
    neural: bool = False
    timeline: bool = False


def draw_splits(corpus: Corpus, parameters: Settings, seed: int) -> list[Split]:
    """Draw a split of Zhang's sizes. On LibriSpeech, exclude the development set's speakers.

    Parameters
    ----------
    corpus : Corpus
        The recordings to draw from.
    parameters : Settings
        Its sizes override Zhang's.
    seed : int
        Seeds the selection of speakers and recordings.

    Returns
    -------
    list of Split
        A single split.
    """
    if corpus.name == f"librispeech-{DEVELOPMENT_SUBSET}":
        raise SpklibError(
            f"noise-matched and neural were fitted to {DEVELOPMENT_SUBSET}, so it cannot test "
            "them. Use another subset, or select other notebooks, as with '--only papers'."
        )
    is_librispeech = corpus.name == "librispeech"
    test_corpus = corpus.select_directories(*TEST_SUBSETS) if is_librispeech else corpus
    protocol = zhang.DEMO_PROTOCOL if corpus.synthetic else ZHANG
    protocol = replace(protocol, speakers=min(len(test_corpus.speakers), ZHANG.speakers or 0))
    if parameters.split_by == "cross-session":
        protocol = replace(
            protocol, speakers=None, trials_per_speaker=CROSS_SESSION_TRIALS_PER_SPEAKER
        )
    split = draw_split(test_corpus, protocol, seed=seed, **parameters.sizes())
    if is_librispeech:
        babble_recordings = corpus.select_directories(DEVELOPMENT_SUBSET).recordings
        split = replace(split, held_out_recordings=babble_recordings)
    return [split]


def format_encoder_notes(neural_systems: Iterable[System]) -> list[str]:
    """Format a footnote for each system whose encoder is not the published file.

    Parameters
    ----------
    neural_systems : iterable of System
        Instances of the system `neural`.

    Returns
    -------
    list of str
        One sentence per such system, with the prefix of its encoder's checksum.
    """
    checksums = (str(system.settings["encoder"]) for system in neural_systems)
    return [
        f"The encoder of neural is not the published file, but {checksum[:19]}."
        for checksum in checksums
        if checksum != ENCODER_CHECKSUM
    ]


PAPER = Paper(
    "noise_matched",
    "Beyond the papers: noise-matched and neural",
    draw_splits,
    Settings,
    introduction="These systems are in neither paper, and are no part of the replication. "
    "noise-matched puts each speaker's model in the noise of each trial before comparing them. "
    "neural, where it was asked for, is a network that its makers trained on thousands of other "
    'voices. Both can answer "unknown", which is not authentication.',
)


@PAPER.result("Noise compensation", name="noise_matched_steps")
def plot_noise_compensation(spectra_by_component: Mapping[str, Mapping[str, Array]]) -> Plot:
    """Three classes of sound in one voice, as enrolled and as put in a trial's noise, beside the
    trial itself.
    """
    return signals.plot_band_levels(spectra_by_component)


@PAPER.result(
    "All systems in noise", name="noise_matched_snr", table="trials", shown_rows=_NOISY_ROWS
)
def plot_snr_rates(trials: pd.DataFrame) -> Plot:
    """Every system against the SNR of the trials, after clean enrolment."""
    values = rates(filter_rows(trials, **_NOISY_ROWS), ["system", "noise", "snr"])
    return curves(values, "snr", panels="noise")


@PAPER.result("All systems side by side", name="noise_matched_side_by_side", table="trials")
def format_rate_table(trials: pd.DataFrame) -> FormattedTable:
    """Every system on the same trials, after clean enrolment. A column with an SNR is the mean
    over all the noises.
    """
    clean_rows = filter_rows(trials, variant="clean")
    noisy_rows = filter_rows(trials, **_NOISY_ROWS)
    noisy_rows = noisy_rows.sort_values("snr", ascending=False, kind="stable")
    rows = pd.concat(
        [
            clean_rows.assign(heading="clean, " + clean_rows["split"]),
            noisy_rows.assign(heading=noisy_rows["snr"].map("{:g} dB".format)),
        ]
    )
    values = rates(rows, ["system", "heading"])
    values["text"] = format_intervals(values, "rate", "ci_low", "ci_high")
    cells = pivot_table(values, "system", "heading", "text")
    cells["system"] = cells["system"].map(get_system_labels(cells["system"]))
    return FormattedTable(cells, "Percent correct (95% interval).", values.drop(columns="text"))


def _iterate_comparisons(trials: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, str]]:
    """Yield each comparison's name, its trials, and the name of its reference system."""
    paper_systems = [*MILDNER_SYSTEMS, *ZHANG_SYSTEMS]
    is_test_noise_only = (trials["variant"] == "noise") & trials["snr"].isin(COMPARED_SNRS_DB)
    noisy_rows = trials[is_test_noise_only | (trials["variant"] == "mismatch")]
    noisy_rows = noisy_rows.drop_duplicates(["system", "condition", "seed", "trial"])
    for condition, rows in noisy_rows.groupby("condition", sort=False):
        paper_rows = rows[rows["system"].isin(paper_systems)]
        best_system = is_correct(paper_rows).groupby(paper_rows["system"]).mean().idxmax()
        yield str(condition), rows, str(best_system)
    for snr, rows in trials[is_test_noise_only].groupby("snr", sort=False):
        for system in sorted(set(rows["system"]) - {PROPOSED_SYSTEM, *paper_systems}):
            yield f"mean over noises, {snr:g} dB", rows, system
    for split, rows in filter_rows(trials, variant="clean").groupby("split", sort=False):
        yield f"clean, {split}", rows, zhang.MFCC


@PAPER.result("Error ratios", name="noise_matched_targets", table="trials")
def format_error_ratios(trials: pd.DataFrame) -> FormattedTable:
    """The errors of noise-matched as a share of a rival's. In each noise the rival is whichever of
    the papers' systems did best on those very trials. Any other system, such as neural, is met over
    all the noises together. A ratio below one means fewer errors.
    """
    records = []
    for name, rows, reference_system in _iterate_comparisons(trials):
        proposed_rows = filter_rows(rows, system=PROPOSED_SYSTEM)
        reference_rows = filter_rows(rows, system=reference_system)
        proposed_rate = compute_identification_rate(proposed_rows)
        reference_rate = compute_identification_rate(reference_rows).effect
        ratio = error_ratio(proposed_rows, reference_rows)
        records.append((name, reference_system, *proposed_rate, reference_rate, *ratio))
    columns = ["condition", "against", "rate", "rate_low", "rate_high", "other_rate"]
    values = pd.DataFrame(records, columns=[*columns, "error_ratio", "ci_low", "ci_high"])
    reference_labels = values["against"].map(get_system_labels(trials["system"].unique()))
    cells = {
        "condition": values["condition"],
        f"{PROPOSED_SYSTEM} (%)": format_intervals(values, "rate", "rate_low", "rate_high"),
        "rival (%)": reference_labels + " " + values["other_rate"].map("{:.1f}".format),
        "ratio of errors": format_intervals(
            values, "error_ratio", "ci_low", "ci_high", format_spec=".2f"
        ),
    }
    return FormattedTable(
        pd.DataFrame(cells), "Noise in training / on the trials. 95% intervals.", values
    )


@PAPER.result("Open-set errors", name="noise_matched_strangers", table="strangers")
def format_open_set_errors(trials: pd.DataFrame) -> FormattedTable:
    """Errors at the default threshold. Speakers who are not enrolled are strangers."""
    values = compute_error_rates(trials)
    cells = values[["system", "split", "condition", "enrolled"]].astype(str)
    titles = {"accepted": "strangers accepted (%)", "refused": "enrolled refused (%)"}
    for name, title in titles.items():
        cells[title] = format_intervals(values, name, f"{name}_low", f"{name}_high")
    cells["equal error rate (%)"] = values["equal_error_rate"].map("{:.1f}".format)
    return FormattedTable(cells, "95% intervals.", values)


@PAPER.result("DET curves", name="noise_matched_det", table="strangers")
def plot_det_curves(trials: pd.DataFrame) -> Plot:
    """The two errors of noise-matched at every threshold. Markers show the default one."""
    trials = filter_rows(trials, system=PROPOSED_SYSTEM)
    by = ["split", "condition", "enrolled"]
    point_tables = [compute_error_rates(trials).assign(chosen=True)]
    for labels, rows in trials.groupby(by, sort=False):
        false_accept_rates, false_reject_rates = compute_det_curve(rows)
        points = pd.DataFrame({"accepted": false_accept_rates, "refused": false_reject_rates})
        group_labels = dict(zip(by, labels, strict=True))
        point_tables.append(points.round(1).drop_duplicates().assign(**group_labels, chosen=False))
    values = pd.concat(point_tables, ignore_index=True)
    headings, _ = format_condition_headings(values["condition"])
    variant = values["split"] + ", " + values["condition"].map(headings)
    return tables.plot_det_curves(values.assign(variant=variant)).attach_values(values)
