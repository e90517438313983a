"""Verification with any system: a score depends only on its one enrollment and its one trial."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from spklib._util import Array, SpklibError
from spklib.models.search import search_filters
from spklib.systems.back_end import BackEnd, ModelParameters
from spklib.systems.gmm_ubm import GmmUbm
from spklib.systems.mildner import PROJECTIONS, SCALINGS, MildnerMixtures
from spklib.systems.neural import N_QUALITY_MEASURES, Neural
from spklib.systems.noise_matched import NoiseMatched
from spklib.systems.system import FrontEnd, System


def _embed_segments(front_end: FrontEnd, back_end: Neural, signal: Array, rate: int) -> Array:
    return back_end.condense(front_end(signal, rate))[:, N_QUALITY_MEASURES:]


def to_pair_system(system: System) -> System:
    """Return the form of `system` that scores pairs: for `neural`, the cosine of its embeddings."""
    back_end = system.back_end
    if isinstance(back_end, Neural):
        embed_segments = partial(_embed_segments, system.front_end, back_end)
        return System(system.name, embed_segments, "cosine", system.rate, system.remove_pauses)
    if isinstance(back_end, MildnerMixtures) and back_end.set_size:
        settings = back_end.projection, back_end.scaling
        if settings != (PROJECTIONS[0], SCALINGS[0]):
            raise SpklibError(
                f"{system.name} cannot score pairs with (projection, scaling)={settings}, which "
                "depend on all enrolled speakers. Use the default settings."
            )
    return system


def requires_background(back_end: BackEnd) -> bool:
    """Return whether `back_end` has yet to train a UBM, or to search for Gabor filters."""
    if isinstance(back_end, MildnerMixtures):
        return bool(back_end.set_size and not back_end.filters)
    return isinstance(back_end, GmmUbm) and not back_end.ubm


def fit_background(system: System, features: Sequence[Array], seed: int) -> System:
    """Return `system` with its UBM or Gabor filters trained on `features`, one per speaker."""
    back_end = system.back_end
    if isinstance(back_end, GmmUbm):
        return replace(system, back_end=back_end.with_background(features, seed))
    assert isinstance(back_end, MildnerMixtures)
    search = search_filters(features, back_end.set_size, seed=seed, frame_rate=back_end.frame_rate)
    filters = tuple(map(tuple, search.filters.tolist()))
    return replace(system, back_end=replace(back_end, filters=filters))


def pool_speaker(back_end: BackEnd, speaker: ModelParameters, seed: int) -> ModelParameters:
    """Return the enrollment that `score_pairs` takes, given one result of `learn`."""
    if isinstance(back_end, NoiseMatched):
        return {name: speaker[name] for name in ("voices", "movements")}
    return back_end.pool([speaker], seed)


def score_pairs(back_end: BackEnd, enrollments: list[ModelParameters], trial: Array) -> list[float]:
    """Score one trial against each of `enrollments`, as if no other speaker were enrolled."""
    if isinstance(back_end, NoiseMatched | GmmUbm):
        return back_end.score_pairs(enrollments, trial).tolist()
    return [float(back_end.score(model, iter([trial]))[0][0]) for model in enrollments]
