"""A pretrained speaker encoder in an ONNX file: download, loading and inference."""

import hashlib
import importlib.util
import logging
import os
import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from spklib._util import Array, SpklibError
from spklib._util.dependencies import make_missing_package_error
from spklib._util.download import get_data_directory, verify_checksum
from spklib.features.fbank import N_BANDS

log = logging.getLogger("spklib")

# CAM++ by 3D-Speaker (Apache-2.0), exported to ONNX by the sherpa-onnx project.
ENCODER_REPOSITORY = "csukuangfj/speaker-embedding-models"
ENCODER_REVISION = "0743f301363dec56491a490f6d6cbc9d67f9a3bf"
ENCODER_FILE_NAME = "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
ENCODER_CHECKSUM = "sha256:aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2"
# The lower bound in pyproject.toml. Versions up to 1.28 silently change CAM++'s embeddings.
MIN_ONNXRUNTIME_VERSION = "1.32"
_SIGNATURE_FRAMES = 200


def download_encoder() -> Path:
    """Download the published encoder (28 MB), unless it is in the data directory already.

    `HF_ENDPOINT` and `HF_HUB_OFFLINE` are honoured. No access token is sent.

    Returns
    -------
    Path
        The ONNX file, whose checksum has been verified.

    Raises
    ------
    SpklibError
        If the download fails, or an existing file has the wrong checksum.
    """
    path = get_data_directory() / ENCODER_FILE_NAME
    if path.exists():
        verify_checksum(path, ENCODER_CHECKSUM)
        return path
    log.warning("Downloading the CAM++ encoder (28 MB, Apache-2.0) to %s.", path.parent)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read on import
    from huggingface_hub import hf_hub_download

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=path.parent) as staging_directory:
            temporary_path = hf_hub_download(
                ENCODER_REPOSITORY,
                ENCODER_FILE_NAME,
                revision=ENCODER_REVISION,
                local_dir=staging_directory,
                endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None,
                token=False,
            )
            verify_checksum(Path(temporary_path), ENCODER_CHECKSUM, discard=True)
            return Path(temporary_path).replace(path)
    except Exception as error:  # the errors of the hub and of its transports share no base class
        reason = " ".join(str(error.__cause__ or error).split())  # the cause has the HTTP status
        raise SpklibError(
            f"{ENCODER_FILE_NAME} could not be downloaded from {ENCODER_REPOSITORY} ({reason}). "
            f"Download it manually into {path.parent}, set SPKLIB_ENCODER to another ONNX file, "
            "or use the system noise-matched, which needs no download."
        ) from error


def _parse_version(version: str) -> list[int]:
    return [int(component) for component in re.findall(r"\d+", version)]


def _import_onnxruntime() -> ModuleType:
    """Return onnxruntime with telemetry disabled. Raise SpklibError if it is missing or too old."""
    if not importlib.util.find_spec("onnxruntime"):
        raise make_missing_package_error(
            "The system neural",
            "onnxruntime",
            "Install spklib's 'neural' extra, or run 'pip install onnxruntime'.",
        )
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # telemetry is enabled by default
    import onnxruntime

    if _parse_version(onnxruntime.__version__) < _parse_version(MIN_ONNXRUNTIME_VERSION):
        raise SpklibError(
            f"The system neural requires onnxruntime {MIN_ONNXRUNTIME_VERSION} or later, because "
            f"some older versions compute incorrect embeddings; {onnxruntime.__version__} is "
            "installed. Run 'pip install --upgrade onnxruntime'."
        )
    onnxruntime.disable_telemetry_events()
    return onnxruntime


@contextmanager
def _explain_encoder_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnxruntime's errors share no base class
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise SpklibError(
            f"The encoder {path} cannot be used ({cause.removesuffix('.')}). It must be an "
            f"ONNX model that maps (batch, frames, {N_BANDS}) to (batch, dimensions)."
        ) from None


class Encoder:
    """A network that maps a log-mel filterbank to a speaker embedding.

    The network is loaded in another thread, while the caller reads audio and detects its speech.

    Attributes
    ----------
    checksum : str
        The SHA-256 hash of the ONNX file.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with _explain_encoder_errors(path):
            content = path.read_bytes()
        executor = ThreadPoolExecutor(1)
        self._session = executor.submit(self._create_session, _import_onnxruntime(), content)
        executor.shutdown(wait=False)
        self.checksum = f"sha256:{hashlib.sha256(content).hexdigest()}"

    def _create_session(self, onnxruntime: ModuleType, content: bytes) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # utterances are encoded in parallel instead
        options.log_severity_level = 4  # fatal only, because errors are raised as exceptions
        with _explain_encoder_errors(self._path):
            return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])

    @cached_property
    def signature(self) -> Array:
        """The embedding of a fixed input. It identifies the network across different exports."""
        self._session.result()  # a failure to load has been explained already
        phases = np.outer(np.arange(_SIGNATURE_FRAMES), np.arange(N_BANDS) + 1) / 100
        with _explain_encoder_errors(self._path):
            return self(np.sin(phases))

    def __call__(self, fbank: Array) -> Array:
        """Return the unit-norm embedding of `fbank`, shape (n_frames, 80)."""
        session = self._session.result()
        centered_fbank = (fbank - fbank.mean(axis=0)).astype(np.float32)
        (embedding,) = session.run(None, {session.get_inputs()[0].name: centered_fbank[None]})[0]
        if embedding.ndim != 1:
            raise SpklibError(f"The embedding must be a vector; got shape {embedding.shape}.")
        return embedding / np.linalg.norm(embedding)


def get_encoder(checksum: str = "") -> Encoder:
    """Return the encoder that `SPKLIB_ENCODER` names, or else the published one.

    If `checksum` is given, any other file is an error: embeddings of different encoders cannot be
    compared. Otherwise no model has been enrolled with the file, so it is tested on one input.
    """
    configured_path = os.environ.get("SPKLIB_ENCODER", "")
    if configured_path or checksum in ("", ENCODER_CHECKSUM):  # otherwise a download cannot match
        encoder = _load_encoder(configured_path)
        if not checksum:
            _ = encoder.signature  # raises SpklibError for an invalid network
        if checksum in ("", encoder.checksum):
            return encoder
    remedy = (
        "unset SPKLIB_ENCODER"
        if checksum == ENCODER_CHECKSUM
        else "set SPKLIB_ENCODER to that file"
    )
    raise SpklibError(
        f"The model was enrolled with another encoder ({checksum[:19]}...); {remedy}, "
        "or enroll again."
    )


@cache
def _load_encoder(configured_path: str) -> Encoder:
    _import_onnxruntime()  # raises before the download
    return Encoder(Path(configured_path).expanduser() if configured_path else download_encoder())
