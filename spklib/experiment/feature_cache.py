"""Caching for experiments: features in memory, and results on disk."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from spklib._util import Array, SpklibError
from spklib._util.cache import get_or_compute, lru_cache_arrays
from spklib.corpus import Utterance
from spklib.corpus.listing import format_truncated_list
from spklib.noise.transforms import TransformChain
from spklib.systems import System
from spklib.systems.system import FeatureLoader


@dataclass(frozen=True)
class FeatureRequest:
    """A picklable request for an utterance's features, which any worker can compute."""

    system: System
    utterance: Utterance
    chain: TransformChain | None
    seed: int
    partition: str  # "train" or "test"

    def load_signals(self) -> tuple[Array, Array]:
        """Return the transformed signal, and the reference signal for silence detection."""
        sample_rate = self.system.rate
        clean = self.utterance.load_signal(sample_rate)
        if not self.chain:
            return clean, clean
        transformed = self.chain.apply(
            clean,
            sample_rate,
            seed=self.seed,
            partition=self.partition,
            utterance_digest=self.utterance.digest,
        )
        return transformed, clean if len(clean) == len(transformed) else transformed

    def compute_features(self) -> Array:
        """Compute the features, bypassing the cache. An error names the audio files."""
        try:
            return self._apply_front_end(*self.load_signals())
        except SpklibError as error:
            file_names = dict.fromkeys(
                segment.recording.name for segment in self.utterance.segments
            )
            location = format_truncated_list(list(file_names), 2)
            raise SpklibError(f"{location}: {error}") from error.__cause__

    def _apply_front_end(self, signal: Array, clean: Array) -> Array:
        system = self.system
        if self.utterance.remove_silence:  # silence was removed when the signal was loaded
            system = replace(system, remove_pauses=False)
        compute_features = (
            system.compute_features if self.partition == "train" else system.compute_trial_features
        )
        return compute_features(signal, clean=clean)

    def get_cache_key(self) -> tuple[object, ...]:
        """Return a key that omits the back end, so that all model orders share features."""
        system = self.system
        condense = getattr(system.back_end, "condense", None)
        front_end_key = (system.front_end, system.rate, system.remove_pauses, condense)
        return *front_end_key, self.utterance.digest, self.chain or None, self.seed


# One cache per partition, so that GTF-ICA's large training features do not evict those of trials.
_FEATURE_CACHES = {
    partition: lru_cache_arrays(megabytes=100, key=FeatureRequest.get_cache_key)(
        FeatureRequest.compute_features
    )
    for partition in ("train", "test")
}


def _get_cached_features(request: FeatureRequest) -> Array:
    """Call one of `_FEATURE_CACHES`, which cannot themselves be pickled for Dask."""
    return _FEATURE_CACHES[request.partition](request)


def make_feature_loaders(
    system: System,
    utterances: Iterable[Utterance],
    chain: TransformChain | None,
    seed: int,
    partition: str,
) -> list[FeatureLoader]:
    """Return a feature loader per utterance. Only built-in features are cached in memory."""
    get_features = (
        _get_cached_features if is_builtin(system, chain) else FeatureRequest.compute_features
    )
    return [
        partial(get_features, FeatureRequest(system, utterance, chain, seed, partition))
        for utterance in utterances
    ]


def get_utterance_keys(utterances: Iterable[Utterance]) -> list[tuple[str, str]]:
    """Return the speaker and digest of each utterance, for use in a cache key."""
    return [(utterance.speaker, utterance.digest) for utterance in utterances]


def is_builtin(system: System, *chains: TransformChain | None) -> bool:
    """Return whether no user-defined code is involved, which a cache key could not identify."""
    return system.is_builtin and all(chain.is_builtin for chain in chains if chain)


def get_or_compute_result[Result](
    system: System,
    key: tuple[object, ...],
    compute: Callable[[], Result],
    *chains: TransformChain | None,
) -> Result:
    """Return `compute()`, from the disk cache if possible. User-defined code is never cached.

    `chains` must list every transform chain that `compute` applies; they are added to `key`.
    """
    if not is_builtin(system, *chains):
        return compute()
    return get_or_compute((system, *key, *chains), compute)
