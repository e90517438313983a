"""Discovering and reading audio files, whole or by segment."""

from spklib.audio.io import Audio, read

__all__ = ["Audio", "read"]
