"""Features and speaker labels of a corpus, as arrays for other libraries."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from spklib._util import Array
from spklib._util.parallel import parallel_map
from spklib.corpus import Corpus, Recording, Utterance, open_corpus
from spklib.corpus.split import find_common_sample_rate, to_segments
from spklib.experiment.feature_cache import FeatureRequest
from spklib.noise import make_chain
from spklib.noise.parser import TransformSpec
from spklib.systems import System, get_system
from spklib.systems.system import FrontEnd


class ExtractedFeatures(NamedTuple):
    """The arrays that scikit-learn calls X, y and groups.

    Attributes
    ----------
    features : array, shape (n_rows, n_features)
    speakers : array of str, shape (n_rows,)
    recordings : array of int, shape (n_rows,)
        Each row's index in `corpus.recordings`. Keep a recording within one partition of a split.
    """

    features: Array
    speakers: Array
    recordings: Array


def extract_features(
    corpus: Corpus | str | Path,
    front_end: FrontEnd | System | str = "mfcc24",
    *,
    per_recording: bool = False,
    condition: TransformSpec = None,
    seed: int = 0,
) -> ExtractedFeatures:
    """Compute the features of every recording in a corpus, with one row per frame.

    Parameters
    ----------
    corpus : Corpus, str or Path
        A corpus, or any source that `open_corpus` accepts.
    front_end : callable, System or str
        A function (signal, sample_rate) -> array of shape (n_frames, n_features), a system, or a
        system's name. Only a system's front end is run; for Mildner's systems it returns the
        log-mel spectrum.
    per_recording : bool
        Whether to return one row per recording instead: the mean of its frames, concatenated with
        their standard deviation.
    condition : str, Noise, callable or list of these, optional
        Transforms applied before extraction, such as `"white:10+telephone"`; see `make_chain`.
    seed : int
        Random seed for `condition`.

    Returns
    -------
    features : array, shape (n_rows, n_features)
        With `per_recording`, the shape is (n_recordings, 2 * n_features).
    speakers : array of str, shape (n_rows,)
        The speaker of each row.
    recordings : array of int, shape (n_rows,)
        The index of each row's recording in `corpus.recordings`, for use as cross-validation
        groups. The three arrays are the fields of a named tuple.

    Examples
    --------
    >>> features, speakers, recordings = extract_features("demo:2", per_recording=True)
    >>> features.shape, speakers[0]
    ((40, 48), 'synthetic-001')
    """
    system = System("the front end", front_end) if callable(front_end) else get_system(front_end)
    # All speakers are extracted, so none is held out for babble noise.
    chain = make_chain(condition).with_babble_speakers(())
    corpus = open_corpus(corpus)
    sample_rate, messages = find_common_sample_rate(corpus.recordings)
    corpus.log_summary(*messages.values())
    system = system.limit_sample_rate(sample_rate)

    def compute_rows(recording: Recording) -> Array:
        utterance = Utterance(recording.speaker, to_segments([recording]))
        frames = FeatureRequest(system, utterance, chain, seed, "train").compute_features()
        return (
            np.hstack([frames.mean(axis=0), frames.std(axis=0)])[None] if per_recording else frames
        )

    blocks = parallel_map(compute_rows, corpus.recordings, "Features")
    recording_indices = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
    speakers = np.array([recording.speaker for recording in corpus.recordings], dtype=object)
    return ExtractedFeatures(np.concatenate(blocks), speakers[recording_indices], recording_indices)
