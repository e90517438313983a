"""Feature extraction functions. Time is the first axis of every feature array."""

from spklib.features.gabor import GaborFilter, gabor_features, make_gabor_kernels
from spklib.features.gammatone import compute_center_frequencies, gammatone, observation
from spklib.features.lpc import lpcc, make_bark_filterbank, plp
from spklib.features.mel import cepstra, deltas, log_mel, make_mel_filterbank, mfcc

__all__ = [
    "GaborFilter",
    "cepstra",
    "compute_center_frequencies",
    "deltas",
    "gabor_features",
    "gammatone",
    "log_mel",
    "lpcc",
    "make_bark_filterbank",
    "make_gabor_kernels",
    "make_mel_filterbank",
    "mfcc",
    "observation",
    "plp",
]
