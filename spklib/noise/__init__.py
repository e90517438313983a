"""Signal transforms: additive noise, reverberation, a telephone channel, or a user function."""

from spklib.noise.mixing import Noise, make_noise, mix
from spklib.noise.parser import make_chain
from spklib.noise.reverb import make_room

__all__ = ["Noise", "make_chain", "make_noise", "make_room", "mix"]
