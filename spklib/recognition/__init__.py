"""Speaker enrollment, open-set identification and diarization of audio files."""

from spklib.recognition.diarization import Turn
from spklib.recognition.enrollment import enroll
from spklib.recognition.identification import identify
from spklib.recognition.results import IdentificationResult, IdentificationResults

__all__ = ["IdentificationResult", "IdentificationResults", "Turn", "enroll", "identify"]
