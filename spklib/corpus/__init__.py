"""Corpus loading from directories, manifests and built-in names, and seeded train/test splits."""

from spklib.corpus.corpus import Corpus
from spklib.corpus.protocol import MILDNER, ZHANG, Protocol
from spklib.corpus.recording import Recording
from spklib.corpus.sources import open_corpus, write_demo_corpus
from spklib.corpus.split import Split, Utterance, draw_split

__all__ = [
    "MILDNER",
    "ZHANG",
    "Corpus",
    "Protocol",
    "Recording",
    "Split",
    "Utterance",
    "draw_split",
    "open_corpus",
    "write_demo_corpus",
]
