"""Time Mildner's Fig. 5 and Zhang's Table 2 at full size: python -m benchmarks.papers.

spklib, with no result cache, and `peer_systems` run once each, on all cores and on the same split,
noises and seed. Both times include loading the audio and adding the noise, for which both use
spklib. Neither includes the corpus scan or compilation.
"""

import argparse
import os
from functools import partial

import numpy as np

from benchmarks import peer_systems
from benchmarks.timing import measure_call
from spklib._util.parallel import parallel_map
from spklib.corpus import MILDNER, ZHANG, draw_split, open_corpus
from spklib.experiment import run_trials
from spklib.experiment.feature_cache import FeatureRequest
from spklib.noise import make_noise
from spklib.papers import mildner, zhang
from spklib.statistics import rates
from spklib.systems import get_system


def load_signals(split, system_name, partition, chain=None):
    """Return the signals that the system's front end receives, apart from their level."""
    utterances = split.train if partition == "train" else split.trials
    requests = [
        FeatureRequest(get_system(system_name), utterance, chain, split.seed, partition)
        for utterance in utterances
    ]
    return [signal for signal, _ in parallel_map(FeatureRequest.load_signals, requests)]


def compute_rate(split, scores):
    decisions = [split.train[index].speaker for index in np.argmax(scores, axis=1)]
    return 100 * np.mean(np.equal(decisions, [trial.speaker for trial in split.trials]))


def run_fig5(split):
    """Return the rate of each system and order."""
    parameters = mildner.Settings(orders=mildner.DEFAULT_ORDERS)
    filters = mildner.run_filter_search(split, parameters).filters
    trials = run_trials(split, mildner.make_systems(split, parameters, filters))
    return rates(trials, ["system", "order"]).set_index(["system", "order"])["rate"].to_dict()


def run_peer_fig5(split):
    signals = (load_signals(split, "mfcc12", partition) for partition in ("train", "test"))
    scores = peer_systems.score_mildner_systems(*signals, mildner.DEFAULT_ORDERS)
    return {cell: compute_rate(split, cell_scores) for cell, cell_scores in scores.items()}


def make_table2_conditions():
    return zhang.make_mismatch_conditions(zhang.Settings().mismatches, make_noise("factory"))


def run_table2(split):
    """Return the rate of each system and condition."""
    trials = run_trials(
        split, zhang.make_systems(split, zhang.Settings()), make_table2_conditions()
    )
    columns = ["system", "condition"]
    return rates(trials, columns).set_index(columns)["rate"].to_dict()


def run_peer_table2(split):
    """Enroll once for each training condition, and compute features once for each test one."""
    load = partial(load_signals, split, "gtf-ica")
    conditions = make_table2_conditions()
    models = {
        chain: peer_systems.enroll_zhang_systems(load("train", chain))
        for chain in {condition.train for condition in conditions}
    }
    features = {
        chain: peer_systems.compute_zhang_features(load("test", chain))
        for chain in {condition.test for condition in conditions}
    }
    return {
        (name, str(condition)): compute_rate(split, scores)
        for condition in conditions
        for name, scores in peer_systems.score_zhang_systems(
            models[condition.train], features[condition.test]
        ).items()
    }


def compare_implementations(label, protocol, run_spklib, run_peer, corpus):
    split = draw_split(corpus, protocol)
    warm_up_split = draw_split(open_corpus("demo:3"), protocol)
    os.environ["SPKLIB_CACHE"] = "off"
    run_spklib(warm_up_split)
    run_peer(warm_up_split)
    seconds, spklib_rates = measure_call(partial(run_spklib, split))
    peer_seconds, peer_rates = measure_call(partial(run_peer, split))
    if spklib_rates.keys() != peer_rates.keys():
        raise SystemExit(
            f"{label}: spklib ran {list(spklib_rates)}, and the peers {list(peer_rates)}."
        )
    pairs = np.array([(spklib_rates[cell], peer_rates[cell]) for cell in spklib_rates])
    cells = (
        label,
        f"{seconds:.1f} / {peer_seconds:.1f}",
        f"**{peer_seconds / seconds:.1f}**",
        "{:.1f} / {:.1f}".format(*pairs.mean(axis=0)),
        f"{np.ptp(pairs, axis=1).max():.1f}",
    )
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    benchmarks = {
        "fig5": ("Fig. 5", MILDNER, run_fig5, run_peer_fig5),
        "table2": ("Table 2", ZHANG, run_table2, run_peer_table2),
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--corpus", default="librispeech")
    parser.add_argument("--parts", nargs="+", choices=benchmarks, default=benchmarks)
    arguments = parser.parse_args()
    opened_corpus = open_corpus(arguments.corpus)
    print("| Result | Seconds, spklib / peers | Ratio | Mean rate (%) | Largest difference |")
    print("|---" * 5 + "|")
    for name in arguments.parts:
        compare_implementations(*benchmarks[name], opened_corpus)
